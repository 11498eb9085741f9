"""Histograms of gradients: how a shard gets them from its local backend, and their sum."""

from collections.abc import Sequence

import numpy as np

from gpurules.backends.contract import AdditiveModel, Backend, Histogram
from gpurules.backends.device import Array, HostArray
from gpurules.backends.layout import Layout


def histograms(backend: Backend, model: AdditiveModel, covers: HostArray) -> list[Histogram]:
    """One for each cover, on the host."""
    found = []

    def keep(layout: Layout, histogram: Histogram, _: slice) -> Array:
        job, item, counts, totals = map(layout.device.download, histogram)
        for number, own in enumerate(totals):
            (at,) = np.nonzero((job == number) & (counts[:, -1] != 0))
            found.append(Histogram(np.zeros_like(at), item[at], counts[at], own[None].copy()))
        return histogram.totals

    backend.reduce_gradients(model, covers, keep)
    return found


def add_up(by_shard: Sequence[Histogram]) -> Histogram:
    item, place = np.unique(np.concatenate([own.item for own in by_shard]), return_inverse=True)
    counts = np.zeros((len(item), 4), np.int64)
    np.add.at(counts, place, np.concatenate([own.counts for own in by_shard]))
    return Histogram(np.zeros_like(item), item, counts, sum(own.totals for own in by_shard))
