"""The entries that a fit visits, and a bare loop to hold that against."""

from pathlib import Path
from unittest import mock

import numba
import numpy as np

from benchmarks.speed import storage
from benchmarks.speed.programs import Fit, Report
from gpurules.backends.numba_backend import NumbaBackend


class CountedFit(Fit):
    """Only the entries that a kernel really reads count, not those that a bound spares it."""

    def report(self) -> Report:
        with mock.patch.object(NumbaBackend, "close", autospec=True) as close:
            self.run()
        (backend,) = close.call_args.args
        backend.close()
        return super().report() | {"entries": backend.n_visited}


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
