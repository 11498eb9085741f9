"""How a shard gets `Counts` from its local backend."""

from collections.abc import Iterator

import numpy as np

from gpurules.backends.contract import Jobs
from gpurules.backends.dask.counts import Counts
from gpurules.backends.device import HostArray
from gpurules.backends.layout import NONE
from gpurules.backends.reference.local import LocalBackend

CELLS_A_PASS = 2**22
NO_ROWS = 1  # the complement of slot 0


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


def heaviest(backend: LocalBackend, jobs: Jobs, size: int) -> Iterator[list[Counts]]:
    """`thinned` for two-sided jobs on terms alone. A tuned backend need not count the rare ones."""
    # Against no negatives, a side's terms are shortlisted by their weight.
    table, size = np.repeat(jobs.table, 2, axis=0), min(size, backend.n_items + 1)
    table[:, 1], table[:, 2] = jobs.groups.ravel(), NO_ROWS
    by_weight = MostUnbalanced(np.ones(len(table)), Listing(size, False), 1.0)
    listed, totals = backend.fetch([backend.reduce(Jobs(table, 2), by_weight), backend.weigh(jobs)])

    def counts_of(terms: HostArray, total: int) -> Counts:
        item, counts, _ = terms[terms[:, 0] != NONE].T
        unsent = counts.min() if len(item) == size else 0
        # Past 2**48 units, rounding may swap neighbours in the list.
        return Counts.narrowed(item, counts, total, unsent + (unsent >> 48))

    for sides, own in zip(listed.reshape(-1, 2, size, 3), totals, strict=True):
        yield list(map(counts_of, sides, own))
