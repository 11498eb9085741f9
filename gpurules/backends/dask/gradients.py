"""How a shard gets sums of gradients from its local backend."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.contract import NONE, AdditiveModel, Backend, Histogram, Layout
from gpurules.backends.reductions.gains import WEIGHT, BestGains, split_gain
from gpurules.backends.reductions.partial import Recentred


class Listed(NamedTuple):
    """The terms of highest gain in one shard's rows, for a batch of jobs."""

    key: HostArray
    """``job * n_items + item``."""
    counts: HostArray
    excess: HostArray
    """Its gain, less its job's ``unlisted``."""
    unlisted: HostArray
    """By job: the most that any other term gains."""


def histograms(backend: Backend, model: AdditiveModel, covers: HostArray) -> list[Histogram]:
    """One for each cover, on the host."""
    found = []

    def keep(layout: Layout, histogram: Histogram, _: slice) -> Array:
        job, item, counts, totals = map(layout.device.download, histogram)
        starts = np.searchsorted(job, np.arange(len(totals) + 1))
        for start, stop, own in zip(starts, starts[1:], totals, strict=False):
            at = start + np.flatnonzero(counts[start:stop, WEIGHT])
            only_job = np.zeros(len(at), np.int8)
            found.append(Histogram(only_job, item[at].astype(np.int32), counts[at], own[None]))
        return histogram.totals

    backend.reduce_gradients(model, covers, keep)
    return found


def listed(
    backend: Backend, model: AdditiveModel, covers: HostArray, best: BestGains, shifts: HostArray
) -> Listed:
    """``shifts`` are added to the gradients of the covers."""
    layout, added = backend.layout, np.zeros((len(covers), 4), np.int64)
    # One more unit of weight, or a term in all of this shard's rows would not be offered.
    added[:, 0], added[:, WEIGHT] = shifts, 1
    result = backend.reduce_gradients(model, covers, Recentred(best, added))
    lines = backend.device.download(result).reshape(len(covers), 1 + best.size, 5)
    job, rank = np.nonzero(lines[..., 0] != NONE)
    item, counts, totals = lines[job, rank, 0] >> 1, lines[job, rank, 1:], lines[job, 0, 1:]
    gains = split_gain(np.log, best.prior, best.sums(np, counts), best.sums(np, totals))
    unlisted = np.full(len(covers), float(best.least))
    unlisted[job[rank == best.size]] = gains[rank == best.size]
    at = ~layout.in_run[item]
    excess = gains - unlisted[job]
    return Listed((job * layout.n_items + item)[at], counts[at], excess[at], unlisted)
