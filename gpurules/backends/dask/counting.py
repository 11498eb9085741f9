"""How a shard gets `Counts` from its local backend."""

from collections.abc import Iterator

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.contract import Jobs
from gpurules.backends.dask.counts import Counts
from gpurules.backends.reference.local import LocalBackend

CELLS_A_PASS = 2**22


def touched(backend: LocalBackend, jobs: Jobs, wanted: HostArray | None) -> Iterator[list[Counts]]:
    """For each job and group: all of the items that its rows have, or those that are flagged."""
    for part in jobs.parts(max(1, CELLS_A_PASS // max(jobs.n_groups * backend.n_items, 1))):
        job, item, counts, totals = map(backend.device.download, backend.histogram(jobs.part(part)))
        kept = counts != 0 if wanted is None else (counts != 0) & wanted[item][:, None]
        starts = np.searchsorted(job, np.arange(len(totals) + 1))
        for start, stop, own in zip(starts, starts[1:], totals, strict=False):
            lines = [start + np.flatnonzero(flags) for flags in kept[start:stop].T]
            yield [
                Counts.narrowed(item[at], counts[at, g], own[g], 0) for g, at in enumerate(lines)
            ]


def thinned(counts: Counts, size: int, in_run: HostArray) -> Counts:
    """All table columns, and at most ``size`` terms: the heaviest."""
    is_term = ~in_run[counts.item]
    if np.count_nonzero(is_term) <= size:
        return counts
    unsent = np.partition(counts.counts[is_term], -size - 1)[-size - 1]
    kept = ~is_term | (counts.counts > unsent)
    return Counts(counts.item[kept], counts.counts[kept], counts.total, int(unsent))
