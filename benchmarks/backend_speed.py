"""The same fit on every backend, over generated corpora: the timings of `gpu_check`."""

import signal
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from benchmarks.corpora import Corpus, generate
from gpurules import NegationRuleClassifier
from gpurules.backends.cuda_backend import CudaBackend
from gpurules.backends.cuda_device import CudaDevice
from gpurules.backends.engine import Engine
from gpurules.backends.jobs import Jobs
from gpurules.backends.matrix import Labels, Weights


class Size(NamedTuple):
    n_entries: int
    n_terms: int
    n_classes: int


SIZES = (Size(10**6, 50_000, 20), Size(10**7, 250_000, 20), Size(10**8, 10**6, 20))
TOY_SIZES = (Size(4000, 300, 2), Size(8000, 400, 3))
MOST_SECONDS = {"cupy": 40, "numba": 60, "numpy": 20}
NOISE = 0.001  # each wrong label costs a rule of its own
LONG_FIT_SECONDS = 2  # a shorter fit is timed three times


class OutOfTime(Exception):
    pass


@dataclass
class Fit:
    seconds: float
    rules: str
    n_steps: int
    host_seconds: float
    """From the first step to the last, less the waits for downloads."""


def compare(
    device: CudaDevice, sizes: Sequence[Size], deadline: float
) -> Iterator[tuple[Size, dict[str, Any]]]:
    """Fits start from a SciPy matrix, so the GPU's time includes the upload."""
    warm_up = generate(*TOY_SIZES[0])
    for backend in MOST_SECONDS:
        timed_fit(backend, warm_up.to_scipy(), warm_up.labels, device)
    for size in sizes:
        if time.monotonic() > deadline:
            return
        corpus = generate(*size, noise=NOISE, device=device)
        yield size, _compare_on(corpus, device, deadline)


def _compare_on(corpus: Corpus, device: CudaDevice, deadline: float) -> dict[str, Any]:
    X, rules = corpus.to_scipy(), {}
    results: dict[str, Any] = {
        "rows, terms and classes": f"{X.shape[0]:,} x {X.shape[1]:,}, {len(corpus.planted)}",
        "entries counted a second": float(f"{counting_rate(corpus, device):.3g}"),
    }
    for backend, most in MOST_SECONDS.items():
        seconds = min(most, deadline - time.monotonic())
        if seconds < 1:
            results[backend] = "not run: no time was left"
            continue
        try:
            with time_limit(seconds):
                fits = [timed_fit(backend, X, corpus.labels, device)]
        except OutOfTime:
            results[backend] = f"more than {int(seconds)} s"
            continue
        if fits[0].seconds < LONG_FIT_SECONDS:
            fits += [timed_fit(backend, X, corpus.labels, device) for _ in range(2)]
        fit = sorted(fits, key=lambda fit: fit.seconds)[len(fits) // 2]
        rules[backend] = {fit.rules for fit in fits}
        results[backend] = {"seconds": round(fit.seconds, 3), "steps": fit.n_steps}
        if backend == "cupy":
            results[backend]["host microseconds a step"] = round(
                1e6 * fit.host_seconds / fit.n_steps
            )
    results["same rules"] = _agreement(rules)
    return results


def _agreement(rules: dict[str, set[str]]) -> bool | None:
    """None if the GPU's rules had no other backend's to be compared with."""
    if len(set().union(*rules.values())) > 1:
        return False
    return True if "cupy" in rules and len(rules) > 1 else None


def timed_fit(backend: str, X: Any, y: Any, device: CudaDevice) -> Fit:
    answer, download = Engine.answer, type(device).download
    step_starts: list[float] = []
    waits: list[float] = []

    def timed_answer(engine: Engine, requests: Any) -> Any:
        step_starts.append(time.perf_counter())
        return answer(engine, requests)

    def timed_download(device: CudaDevice, array: Any) -> Any:
        start = time.perf_counter()
        result = download(device, array)
        if step_starts:
            waits.append(time.perf_counter() - start)
        return result

    with (
        mock.patch.object(Engine, "answer", timed_answer),
        mock.patch.object(type(device), "download", timed_download),
    ):
        start = time.perf_counter()
        model = NegationRuleClassifier(backend=backend).fit(X, y)
        seconds = time.perf_counter() - start
    host_seconds = step_starts[-1] - step_starts[0] - sum(waits[:-1])
    return Fit(seconds, str(model.rules_), len(step_starts), host_seconds)


def counting_rate(corpus: Corpus, device: CudaDevice) -> float:
    """Entries a second in one cover of all rows, with the listing of its rows and one download."""
    matrix = corpus.matrix
    labels = Labels(np.arange(matrix.n_rows), corpus.labels, len(corpus.planted))
    first_class_and_rest = Jobs(np.array([[0, 2, 3, 0]], np.int32), n_groups=2)
    rates = []
    with device.active():
        backend = CudaBackend(matrix, labels, Weights(np.ones(matrix.n_rows, np.int32)), device)
        for _ in range(9):
            start = time.perf_counter()
            n_entries = device.download(backend.count(first_class_and_rest))[-1, 2]
            rates.append(n_entries / (time.perf_counter() - start))
    return float(statistics.median(rates))


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise OutOfTime

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
