"""Timing the same fit, under a time limit, on every backend that can run here."""

import _thread
import platform
import signal
import statistics
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from joblib import cpu_count
from sklearn.base import clone

from gpurules.backends.arrays.device import HOST, Device
from gpurules.backends.engine.selection import survey
from gpurules.bench.corpora import Corpus, generate
from gpurules.errors import RuleWarning
from gpurules.rule_set import RuleSet

LONG_FIT_SECONDS = 2
"""A shorter fit is timed three times."""
NOISE = 0.001
"""Few generated labels are wrong, since a learner may spend a rule on each wrong one."""


class OutOfTime(Exception):
    pass


class Timing(NamedTuple):
    seconds: float
    """The median time of the fits or, if the first was stopped, the time limit."""
    models: tuple[RuleSet, ...]
    """The rules of each fit that finished."""

    @property
    def capped(self) -> bool:
        return not self.models


def time_fits(fit: Callable[[], RuleSet], cap: float) -> Timing:
    try:
        with time_limit(cap):
            runs = [_timed(fit)]
    except OutOfTime:
        return Timing(cap, ())
    if runs[0][0] < LONG_FIT_SECONDS:
        runs += [_timed(fit), _timed(fit)]
    seconds, models = zip(*runs, strict=True)
    return Timing(statistics.median(seconds), models)


def same_rules(timings: Iterable[Timing]) -> bool | None:
    """Say whether all fits gave the same rules, or None if fewer than two timings have any."""
    finished = [timing.models for timing in timings if not timing.capped]
    if any(model != finished[0][0] for models in finished for model in models):
        return False
    return True if len(finished) > 1 else None


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `OutOfTime` in the main thread, once the call that it is in returns to Python."""

    def interrupt(*_: object) -> None:
        raise OutOfTime

    # Windows has no alarm, so a timer simulates a signal that every system has.
    previous = signal.signal(signal.SIGABRT, interrupt)
    timer = threading.Timer(
        min(seconds, threading.TIMEOUT_MAX), _thread.interrupt_main, [signal.SIGABRT]
    )
    try:
        timer.start()
        yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGABRT, previous)


def _timed(fit: Callable[[], RuleSet]) -> tuple[float, RuleSet]:
    start = time.perf_counter()
    model = fit()
    return time.perf_counter() - start, model


class Size(NamedTuple):
    """The shape of a generated corpus. An entry is one term of one document."""

    n_entries: int
    n_terms: int
    n_classes: int

    @classmethod
    def of(cls, n_entries: int) -> "Size":
        """The corpus has twenty classes, and its vocabulary grows with it by Heaps' law."""
        return cls(n_entries, round(50_000 * (n_entries / 10**6) ** 0.65), 20)

    def corpus(self, device: Device = HOST) -> Corpus:
        return generate(*self, noise=NOISE, device=device)


WARM_UP = Size(4000, 300, 2)


class Contender(NamedTuple):
    """A backend to time, with its number of threads."""

    backend: str
    n_jobs: int | None = None

    def __str__(self) -> str:
        if self.n_jobs is None:
            return self.backend
        return f"{self.backend}, {self.n_jobs} thread{'' if self.n_jobs == 1 else 's'}"

    def fit(self, estimator: Any, X: Any, y: Any, **extras: Any) -> RuleSet:
        copy = clone(estimator).set_params(backend=self.backend, n_jobs=self.n_jobs)
        rules: RuleSet = copy.fit(X, y, **extras).rules_
        return rules

    def warm_up(self, estimator: Any) -> None:
        """Compile or load the kernels, so that this does not count against the time limit."""
        corpus = WARM_UP.corpus()
        with warnings.catch_warnings(action="ignore", category=RuleWarning):
            self.fit(estimator, corpus.to_scipy(), corpus.labels)


def contenders() -> list[Contender]:
    """List those that can run here, of NumPy, Numba on 1, 2, 4, ... and all cores, and CuPy."""
    cores = int(cpu_count())
    threads = sorted({cores, *(2**power for power in range(cores.bit_length()))})
    every = [Contender("numpy"), *(Contender("numba", n) for n in threads), Contender("cupy")]
    available = {backend.name for backend in survey() if backend.available}
    return [contender for contender in every if contender.backend in available]


def compare(
    estimator: Any, X: Any, y: Any, cap: float, **extras: Any
) -> Iterator[tuple[Contender, Timing]]:
    """Time each contender. The data starts on the host, so a GPU's time includes the upload."""
    for contender in contenders():
        contender.warm_up(estimator)
        yield contender, time_fits(partial(contender.fit, estimator, X, y, **extras), cap)


def fastest_device() -> Device:
    """Corpora are generated on the GPU if there is one."""
    if Contender("cupy") not in contenders():
        return HOST
    from gpurules.backends.cuda.backend import gpu

    return gpu(None)


def hardware() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):  # Only Linux names the model, and not for every CPU.
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line for line in lines if "model name" in line).partition(":")[2].strip()
    cards = [found.detail for found in survey() if found.name == "cupy" and found.available]
    return "; ".join([f"{processor}, {cpu_count()} cores", *cards])
