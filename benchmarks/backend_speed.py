"""What `gpu_check` measures: the backend comparison, the GPU's own figures, and their targets."""

import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from gpurules.backends.contract import Jobs
from gpurules.backends.cuda.backend import CudaBackend
from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.engine import Engine
from gpurules.backends.matrix import Labels, Weights
from gpurules.backends.numba.threads import thread_count
from gpurules.bench.comparison import WARM_UP, Contender, Size
from gpurules.bench.corpora import Corpus
from gpurules.bench.timing import Timing, same_rules, time_fits
from gpurules.estimators import DEFAULT_LEARNER, LEARNERS
from gpurules.rule_set import RuleSet

SIZES = tuple(map(Size.of, (10**6, 10**7, 10**8)))
TOY_SIZES = (WARM_UP, Size(8000, 400, 3))
MOST_SECONDS = {"cupy": 40, "numba": 60, "numpy": 20}
MOST_THREADS = 16
H100_TARGETS = {
    "entries counted a second": 1e11,
    "times faster than numba": 10,
    "times faster than numpy": 100,
}


class Trace(NamedTuple):
    step_starts: list[float]
    waits: list[float]

    def host_microseconds_a_step(self) -> int:
        """From the first step to the last, less the waits for downloads."""
        seconds = self.step_starts[-1] - self.step_starts[0] - sum(self.waits[:-1])
        return round(1e6 * seconds / len(self.step_starts))


def contender(backend: str) -> Contender:
    return Contender(backend, min(MOST_THREADS, thread_count(None)) if backend == "numba" else None)


def compare(
    device: CudaDevice, sizes: Sequence[Size], deadline: float
) -> Iterator[tuple[Size, dict[str, Any]]]:
    """The default learner. Fits start from a SciPy matrix, so the upload is in the GPU's time."""
    for backend in MOST_SECONDS:
        contender(backend).warm_up(LEARNERS[DEFAULT_LEARNER]())
    for size in sizes:
        if time.monotonic() > deadline:
            return
        yield size, _compare_on(size.corpus(device), device, deadline)


def beside_targets(measured: dict[str, Any]) -> dict[str, str]:
    return {
        name: f"{measured.get(name, 'not measured')}; the target is {target:g}"
        for name, target in H100_TARGETS.items()
    }


def switch_over(measured: dict[Size, dict[str, Any]], start_up: float) -> int | None:
    """The least job, sized as for `selection.GPU_FROM_SIZE`, where the GPU repays its start-up."""
    for size, results in measured.items():
        if results.get("seconds saved over numba", 0) > start_up:
            return size.n_entries * (size.n_classes - 1)
    return None


def _compare_on(corpus: Corpus, device: CudaDevice, deadline: float) -> dict[str, Any]:
    X, timings = corpus.to_scipy(), {}
    results: dict[str, Any] = {
        "rows, terms and classes": f"{X.shape[0]:,} x {X.shape[1]:,}, {len(corpus.planted)}",
        "entries counted a second": float(f"{counting_rate(corpus, device):.3g}"),
    }
    for backend, most in MOST_SECONDS.items():
        cap = int(min(most, deadline - time.monotonic()))
        if cap < 1:
            results[backend] = "not run: no time was left"
        else:
            timings[backend], results[backend] = _measure(backend, X, corpus.labels, device, cap)
    agreement = same_rules(timings.values())
    if "cupy" not in timings or timings["cupy"].capped:
        # That the CPU backends agree says nothing of the card.
        return results | {"same rules": False if agreement is False else None}
    return results | _gains(timings.pop("cupy"), timings) | {"same rules": agreement}


def _measure(backend: str, X: Any, y: Any, device: CudaDevice, cap: int) -> tuple[Timing, Any]:
    traces = []

    def fit() -> RuleSet:
        with _tracing(device) as trace:
            traces.append(trace)
            return contender(backend).fit(LEARNERS[DEFAULT_LEARNER](), X, y)

    timing = time_fits(fit, cap)
    if timing.capped:
        return timing, f"more than {cap} s"
    figures = {"seconds": round(timing.seconds, 3), "steps": len(traces[-1].step_starts)}
    if backend == "cupy":
        figures["host microseconds a step"] = traces[-1].host_microseconds_a_step()
    return timing, figures


def _gains(gpu: Timing, others: dict[str, Timing]) -> dict[str, Any]:
    gains: dict[str, Any] = {}
    for backend, timing in others.items():
        ratio = float(f"{timing.seconds / gpu.seconds:.3g}")
        gains[f"times faster than {backend}"] = f"more than {ratio}" if timing.capped else ratio
    if "numba" in others:
        gains["seconds saved over numba"] = round(others["numba"].seconds - gpu.seconds, 3)
    return gains


@contextmanager
def _tracing(device: CudaDevice) -> Iterator[Trace]:
    answer, download, trace = Engine.answer, type(device).download, Trace([], [])

    def timed_answer(engine: Engine, requests: Any) -> Any:
        trace.step_starts.append(time.perf_counter())
        return answer(engine, requests)

    def timed_download(device: CudaDevice, array: Any) -> Any:
        start = time.perf_counter()
        result = download(device, array)
        if trace.step_starts:
            trace.waits.append(time.perf_counter() - start)
        return result

    with (
        mock.patch.object(Engine, "answer", timed_answer),
        mock.patch.object(type(device), "download", timed_download),
    ):
        yield trace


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
