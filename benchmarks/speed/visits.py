"""Where a fit's time goes: the entries that it visits, beside a bare loop, and the host."""

import time
from pathlib import Path
from typing import Any
from unittest import mock

import numba
import numpy as np

from benchmarks.speed import storage
from benchmarks.speed.programs import Fit, Report
from gpurules.backends.engine import Engine
from gpurules.backends.numba.backend import NumbaBackend

OPERATIONS = ("__init__", "mark", "combine", "weigh", "reduce", "update_scores")


class CountedFit(Fit):
    """Only the entries that a kernel really reads count, not those that a bound spares it."""

    def report(self) -> Report:
        with mock.patch.object(NumbaBackend, "close", autospec=True) as close:
            self.run()
        (backend,) = close.call_args.args
        backend.close()
        return super().report() | {"entries": backend.n_visited}


class HostTime(Fit):
    """What a fit spends between a backend's operations, which no faster backend can save."""

    def report(self) -> Report:
        inside, steps = [], []

        def timed(operation: Any, times: list[float]) -> Any:
            def wrapper(*arguments: Any) -> Any:
                start = time.perf_counter()
                result = operation(*arguments)
                times.append(time.perf_counter() - start)
                return result

            return wrapper

        operations = {name: timed(getattr(NumbaBackend, name), inside) for name in OPERATIONS}
        with (
            mock.patch.multiple(NumbaBackend, **operations),
            mock.patch.object(Engine, "answer", timed(Engine.answer, steps)),
        ):
            start = time.perf_counter()
            self.run()
            outside = time.perf_counter() - start - sum(inside)
        return super().report() | {"steps": len(steps), "host_seconds": outside}


class BareLoop:
    """Counts every item of the matrix once, with no masks, weights or scores."""

    def __init__(self, folder: Path) -> None:
        X = storage.features(folder, "train")
        self.items, self.counts = X.indices.view(np.uint32), np.zeros(X.shape[1], np.int32)
        self.run()

    def run(self) -> None:
        _count(self.items, self.counts)

    def report(self) -> Report:
        return {"entries": len(self.items)}


@numba.njit
def _count(items: np.ndarray, counts: np.ndarray) -> None:
    for item in items:
        counts[item] += 1
