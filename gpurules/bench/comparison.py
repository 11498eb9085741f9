"""The same fit on every backend that can run here."""

import platform
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from joblib import cpu_count
from sklearn.base import clone

from gpurules.backends.arrays.device import HOST, Device
from gpurules.backends.engine.selection import survey
from gpurules.bench.corpora import Corpus, generate
from gpurules.bench.timing import Timing, time_fits
from gpurules.errors import RuleWarning
from gpurules.rule_set import RuleSet

NOISE = 0.001  # a learner may spend a rule on each wrong label


class Size(NamedTuple):
    n_entries: int
    n_terms: int
    n_classes: int

    @classmethod
    def of(cls, n_entries: int) -> "Size":
        """Twenty classes, and a vocabulary that grows with the corpus as in Heaps' law."""
        return cls(n_entries, round(50_000 * (n_entries / 10**6) ** 0.65), 20)

    def corpus(self, device: Device = HOST) -> Corpus:
        return generate(*self, noise=NOISE, device=device)


WARM_UP = Size(4000, 300, 2)


class Contender(NamedTuple):
    backend: str
    n_jobs: int | None = None

    def __str__(self) -> str:
        if self.n_jobs is None:
            return self.backend
        return f"{self.backend}, {self.n_jobs} thread{'' if self.n_jobs == 1 else 's'}"

    def fit(self, estimator: Any, X: Any, y: Any, **extras: Any) -> RuleSet:
        own = clone(estimator).set_params(backend=self.backend, n_jobs=self.n_jobs)
        rules: RuleSet = own.fit(X, y, **extras).rules_
        return rules

    def warm_up(self, estimator: Any) -> None:
        """Compile or load the kernels, so that no cap is spent on that."""
        corpus = WARM_UP.corpus()
        with warnings.catch_warnings(action="ignore", category=RuleWarning):
            self.fit(estimator, corpus.to_scipy(), corpus.labels)


def contenders() -> list[Contender]:
    """NumPy, Numba on 1, 2, 4, ... and all cores, and CuPy: whichever can run here."""
    cores = int(cpu_count())
    threads = sorted({cores, *(2**power for power in range(cores.bit_length()))})
    every = [Contender("numpy"), *(Contender("numba", n) for n in threads), Contender("cupy")]
    available = {backend.name for backend in survey() if backend.available}
    return [contender for contender in every if contender.backend in available]


def compare(
    estimator: Any, X: Any, y: Any, cap: float, **extras: Any
) -> Iterator[tuple[Contender, Timing]]:
    """Fits start from data on the host, so the GPU's time includes the upload."""
    for contender in contenders():
        contender.warm_up(estimator)
        yield contender, time_fits(partial(contender.fit, estimator, X, y, **extras), cap)


def fastest_device() -> Device:
    """Where to generate corpora: on the GPU if there is one."""
    if Contender("cupy") not in contenders():
        return HOST
    from gpurules.backends.cuda.backend import gpu

    return gpu(None)


def hardware() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):  # only Linux names the model, and not on every CPU
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line for line in lines if "model name" in line).partition(":")[2].strip()
    cards = [found.detail for found in survey() if found.name == "cupy" and found.available]
    return "; ".join([f"{processor}, {cpu_count()} cores", *cards])
