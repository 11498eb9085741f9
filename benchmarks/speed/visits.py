"""The entries that a fit visits, and a bare loop to hold that against."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numba
import numpy as np

from benchmarks.speed import storage
from benchmarks.speed.programs import Fit, Report
from gpurules.backends.jobs import Jobs
from gpurules.backends.numba_backend import NumbaBackend
from gpurules.backends.numba_kernels import intersect

COUNTING_OPERATIONS = ("tally", "best", "best_split")


class CountedFit(Fit):
    def report(self) -> Report:
        with counting_visits() as visits:  # in a fit of its own, since counting them takes time
            self.run()
        return super().report() | {"entries": sum(visits)}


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


@contextmanager
def counting_visits() -> Iterator[list[int]]:
    """Yields a list that gains, at each counting operation, the entries of the rows it counts."""
    visits: list[int] = []

    def counted(operation: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(backend: NumbaBackend, jobs: Jobs, *arguments: Any) -> Any:
            visits.append(_entries(backend, jobs))
            return operation(backend, jobs, *arguments)

        return wrapper

    with ExitStack() as stack:
        for name in COUNTING_OPERATIONS:
            wrapper = counted(getattr(NumbaBackend, name))
            stack.enter_context(mock.patch.object(NumbaBackend, name, wrapper))
        yield visits


def _entries(backend: NumbaBackend, jobs: Jobs) -> int:
    lengths, mask, total = np.diff(backend.offsets), np.empty_like(backend.masks[0]), 0
    for slot, cover, groups in zip(jobs.weight_slots, jobs.covers, jobs.groups, strict=True):
        visited = lengths * (backend.weights[slot] != 0)  # a kernel may skip a row of weight 0
        for group in groups:
            intersect(backend.masks, np.append(cover, group), 0, mask)
            rows = np.unpackbits(mask.view(np.uint8), count=len(lengths), bitorder="little")
            total += int(visited @ rows)
    return total


@numba.njit
def _count(items: np.ndarray, counts: np.ndarray) -> None:
    for item in items:
        counts[item] += 1
