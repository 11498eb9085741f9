"""The timing part of `gpu_check`: the default learner on the card, profiled, and beside Numba."""

import argparse
import copy
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import polars as pl
import scipy.sparse

from benchmarks import datasets
from benchmarks.gpu_profile import profile, tracing, wait
from benchmarks.gpu_results import FAILED, NOT_RUN, Results
from gpurules import RuleClassifier
from gpurules.backends.arrays.device import HOST, Device
from gpurules.backends.arrays.threads import thread_count
from gpurules.backends.cuda import backend as cuda_backend
from gpurules.backends.cuda.device import CudaDevice
from gpurules.bench.timing import (
    WARM_UP,
    OutOfTime,
    Size,
    Timing,
    hardware,
    same_rules,
    time_fits,
    time_limit,
)
from gpurules.encoding import inputs
from gpurules.rule_set import RuleSet

TABLE_SIZE = 100
CHECKED_ROWS = 10_000
N_THREADS = min(16, thread_count(None))
SHARE_OF_A_FIT = 1 / 3
"""Of the whole time, so that one slow fit cannot crowd out the rest."""
REPEATED_UNDER_SECONDS = 10
IMDB_ROWS, BYTES_A_REVIEW = 25_000, 1300

Figures = dict[str, Any]
Load = Callable[[], tuple[Any, Any]]


@dataclass(eq=False)
class Work:
    """A fit from data on the host, so reading, encoding and the upload are in its time."""

    name: str
    make: Callable[[], Load]
    """Makes the data, untimed. What it returns gives ``X`` and ``y``, and is timed."""
    max_size: int | None = None
    goals: Figures = field(default_factory=dict)
    job_size: int | None = None
    """As for `selection.GPU_FROM_SIZE`."""
    timings: dict[str, Timing] = field(default_factory=dict)
    fitted: dict[str, RuleClassifier] = field(default_factory=dict)

    @cached_property
    def load(self) -> Load:
        return self.make()

    def fit(self, backend: str) -> RuleSet:
        learner = RuleClassifier(max_size=self.max_size, backend=backend, n_jobs=N_THREADS)
        self.fitted[backend] = learner.fit(*self.load())
        return learner.rules_


def text(n_bytes: int, folder: Path, **settings: Any) -> Work:
    has_data = "GPURULES_DATA" in os.environ and (datasets.folder() / datasets.IMDB).exists()

    def make() -> Load:
        n_rows = min(IMDB_ROWS, n_bytes // BYTES_A_REVIEW)
        reviews = datasets.reviews("train") if has_data else datasets.generated_reviews(n_rows)
        path = folder / f"{n_bytes}.parquet"
        datasets.joined_halves(reviews, n_bytes).write_parquet(path)
        return lambda: tuple(pl.read_parquet(path))

    name = f"{n_bytes / 1e6:g} MB of {'IMDB' if has_data else 'generated'} text from Parquet"
    return Work(name, make, **settings)


def table(n_rows: int, max_size: int = TABLE_SIZE, **settings: Any) -> Work:
    def make() -> Load:
        data = datasets.measurements(n_rows)
        return lambda: data

    return Work(f"a table of {n_rows:,} x 30", make, max_size, **settings)


def corpus(size: Size, device: Device, **settings: Any) -> Work:
    def make() -> Load:
        generated = size.corpus(device)
        data = generated.to_scipy(), generated.labels
        return lambda: data

    name = f"{size.n_entries:,} entries, {size.n_classes} classes"
    return Work(name, make, job_size=size.n_entries * (size.n_classes - 1), **settings)


class Plan(NamedTuple):
    small: list[Work]
    """Quick on both sides, so the rules are compared early. They also compile the kernels."""
    large: list[Work]
    further: list[Work]


def full_plan(device: Device, folder: Path) -> Plan:
    largest = Size.of(10**9)._replace(n_classes=100)
    text_goals = {"seconds": 3, "times faster than numba": 10}
    return Plan(
        [text(30 * 10**6, folder), table(10**6), corpus(Size.of(10**7), device)],
        [
            text(10**9, folder, goals=text_goals),
            table(10**7, goals={"seconds": 1.5}),
            corpus(largest, device, goals={"seconds": 4}),
        ],
        [corpus(Size.of(n_entries), device) for n_entries in (10**8, 10**6)],
    )


def toy_plan(device: Device, folder: Path) -> Plan:
    small = [text(20_000, folder, max_size=2), table(60, 2), corpus(WARM_UP, device, max_size=2)]
    return Plan(small, [corpus(Size(3000, 200, 3), device, max_size=2, goals={"seconds": 4})], [])


Step = Callable[[Work, CudaDevice, float], Figures]


def first_fit(work: Work, device: CudaDevice, cap: float) -> Figures:
    """It compiles or loads the kernels that the later fits use."""
    figures = {}
    for backend in ("cupy", "numba"):
        began = time.perf_counter()
        with time_limit(cap):
            work.fit(backend)
        figures[f"seconds on {backend}"] = round(time.perf_counter() - began, 3)
    return figures


def on_the_card(work: Work, device: CudaDevice, cap: float) -> Figures:
    traces = []

    def traced() -> RuleSet:
        with tracing(device) as trace:
            traces.append(trace)
            return work.fit("cupy")

    figures = _timed(work, "cupy", traced, cap)
    if not work.timings["cupy"].capped:
        figures["steps"] = len(traces[-1].step_starts)
        figures["host microseconds a step"] = traces[-1].host_microseconds_a_step()
    return figures | ({"an H100's goals": work.goals} if work.goals else {})


def profiled(work: Work, device: CudaDevice, cap: float) -> Figures:
    return profile(device, partial(work.fit, "cupy"), cap)


def on_numba(work: Work, device: CudaDevice, cap: float) -> Figures:
    figures = _timed(work, "numba", partial(work.fit, "numba"), cap)
    card, numba = work.timings.get("cupy"), work.timings["numba"]
    if card is None or card.capped:
        return figures
    ratio = float(f"{numba.seconds / card.seconds:.3g}")
    figures["times faster than numba"] = f"more than {ratio}" if numba.capped else ratio
    return figures | {"same rules": same_rules([card, numba])}


def prediction(work: Work, device: CudaDevice, cap: float) -> Figures:
    """Of the training rows; the second of two runs. A matrix is on the card beforehand."""
    if "cupy" not in work.fitted:
        raise OutOfTime
    learner, (X, _) = work.fitted["cupy"], work.load()
    with time_limit(cap), ExitStack() as stack:
        expected = copy.copy(learner).set_params(backend="numpy").predict(X[:CHECKED_ROWS])
        if scipy.sparse.issparse(X):
            arrays = {key: device.upload(getattr(X, key)) for key in ("indptr", "indices", "data")}
            X = _CompressedRows(format="csr", shape=X.shape, **arrays)
            stack.enter_context(mock.patch.object(inputs, "device_of", return_value=device))
        for _ in range(2):
            began = time.perf_counter()
            labels = learner.predict(X)
            wait(device)
            seconds = time.perf_counter() - began
    labels = labels if isinstance(labels, np.ndarray) else device.download(labels)
    is_same = np.array_equal(labels[:CHECKED_ROWS], expected)
    return {"rows a second": float(f"{len(labels) / seconds:.3g}"), "same labels": is_same}


class _CompressedRows(SimpleNamespace):
    """CuPy's own would hold a float for each entry, and the emulator has none."""

    def tocsr(self) -> "_CompressedRows":
        return self


def _timed(work: Work, backend: str, fit: Callable[[], RuleSet], cap: float) -> Figures:
    timing = time_fits(fit, cap)
    # A fit at a new size may compile kernels. `time_fits` repeats only the quickest.
    if len(timing.models) == 1 and timing.seconds < REPEATED_UNDER_SECONDS:
        timing = min(timing, time_fits(fit, cap), key=lambda run: run.seconds)
    work.timings[backend] = timing
    return {"seconds": f"more than {cap:.3g}" if timing.capped else round(timing.seconds, 3)}


def schedule(plan: Plan) -> dict[str, tuple[Work, Step]]:
    """By name, the most telling first."""
    rounds: list[tuple[list[Work], list[Step]]] = [
        (plan.small, [first_fit, on_the_card, on_numba]),
        (plan.large, [on_the_card, profiled]),
        (plan.small, [prediction, profiled]),
        (plan.large, [on_numba, prediction]),
        (plan.further, [on_the_card, on_numba]),
    ]
    return {
        f"{work.name}, {step.__name__.replace('_', ' ')}": (work, step)
        for works, steps in rounds
        for work in works
        for step in steps
    }


def switch_over(works: Iterable[Work], start_up: float) -> int | None:
    """The least job at which the GPU was seen to repay its start-up."""
    compared = (work for work in works if work.job_size and len(work.timings) == 2)
    return min(
        (
            work.job_size
            for work in compared
            if not work.timings["cupy"].capped
            and work.timings["numba"].seconds - work.timings["cupy"].seconds > start_up
        ),
        default=None,
    )


def measure(plan: Plan, device: CudaDevice, results: Results, seconds: float) -> None:
    """`gpu_check` stops this process when the time is up, so what is not reached stays not run."""
    steps = schedule(plan)
    results.save(dict.fromkeys(steps, NOT_RUN))
    for name, (work, step) in steps.items():
        try:
            work.load  # noqa: B018 - the data is made before any clock starts
            results.announce(name, step(work, device, SHARE_OF_A_FIT * seconds))
        except OutOfTime:
            results.announce(name, NOT_RUN)
        except MemoryError as error:
            results.announce(name, f"{NOT_RUN}: {error}")
        except Exception:
            results.announce(name, {FAILED: traceback.format_exc().splitlines()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, help="without it, only Numba compiles")
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--emulator", action="store_true")
    options = parser.parse_args()
    make_plan = toy_plan if options.emulator else full_plan
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if options.output is None:
            for work in make_plan(HOST, folder).small:
                work.fit("numba")
            return
        if options.emulator:
            from tests.cuda.devices import EmulatedDevice, as_the_gpu

            stack.enter_context(as_the_gpu(EmulatedDevice(may_wait=True)))
        results, began = Results(options.output), time.perf_counter()
        available, reason = cuda_backend.probe(None)
        if not available:
            sys.exit(reason)
        start_up, device = time.perf_counter() - began, cuda_backend.gpu(None)
        results.announce("seconds to start the GPU", round(start_up, 3))
        results.announce("host", f"{hardware()}; fits have {N_THREADS} threads")
        plan = make_plan(device, folder)
        measure(plan, device, results, options.seconds)
        works = [work for stage in plan for work in stage]
        results.announce("size from which the GPU wins", switch_over(works, start_up))


if __name__ == "__main__":
    main()
