"""A sample of the distinct rows of a mask: those of the smallest hashes, as in a bottom-k sketch.

A sketch has a line (hash, weight, rows) for each distinct row, by rising hash. It depends on
neither the order of the rows nor their shards. No shape depends on the data, so nothing here
waits for a GPU.
"""

from collections.abc import Iterable

import numpy as np

from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.backends.arrays.sampling import mix

N_HASHES = 2**62
"""Every hash is less. The line (N_HASHES, 0, 0) pads a sketch."""


def hash_items(xp: Array, items: Array) -> Array:
    """A row's *sum* adds up these uint64 values of its items."""
    return mix(xp.astype(items, xp.uint64) + 1)


def hash_sums(xp: Array, sums: Array) -> Array:
    """The int64 hashes of the rows that have these sums."""
    return xp.astype(mix(sums + 1) >> 2, xp.int64)


def sketch(device: Device, sums: Array, weights: Array, masks: Iterable[Array], size: int) -> Array:
    """The sketches of some masks, end to end. Each mask is given as a flag for each row."""
    xp, n_rows = device.xp, sums.shape[0]
    hashes = hash_sums(xp, sums)
    order = xp.argsort(hashes, stable=False)
    hashes, weights = xp.take(hashes, order), xp.astype(xp.take(weights, order), xp.int64)
    # Equal rows are added up in the place of the first. One more place stays empty, as padding.
    first = xp.astype(xp.searchsorted(hashes, hashes), xp.int64)
    hashes, sketches = xp.concat([hashes, device.full(1, N_HASHES, xp.int64)]), []
    for flags in masks:
        is_member = xp.astype(xp.take(flags, order), xp.int64)
        totals, counts = (device.zeros(n_rows + 1, xp.int64) for _ in range(2))
        device.scatter_add(totals, first, is_member * weights)
        device.scatter_add(counts, first, is_member)
        ranks = xp.cumulative_sum(xp.astype(counts[:-1] > 0, xp.int64))
        at = xp.searchsorted(ranks, device.arange(size) + 1)
        sketches.append(xp.stack([xp.take(a, at) for a in (hashes, totals, counts)], axis=1))
    return xp.concat(sketches)


def merged(by_shard: Iterable[HostArray], size: int) -> HostArray:
    """The sketches of all the rows, from those of each shard."""
    by_mask = np.concatenate([lines.reshape(-1, size, 3) for lines in by_shard], axis=1)
    result = np.tile([N_HASHES, 0, 0], (*by_mask.shape[:2], 1))
    for lines, total in zip(by_mask, result, strict=True):
        hashes, at = np.unique(lines[:, 0], return_inverse=True)
        total[: len(hashes), 0] = hashes
        np.add.at(total[:, 1:], at, lines[:, 1:])
    return result[:, :size].reshape(-1, 3)
