"""Samples of rows that every backend draws alike, because they come from hashes.

A stratified sample depends only on a seed and on the order of the rows.

A *sketch* is a bottom-k sample of distinct rows: those with the smallest hashes. It has a line
(hash, weight, number of copies) for each, sorted by hash. It depends on neither the order of the
rows nor their shards. No array's shape depends on the data, so nothing here waits for a GPU.
"""

from collections.abc import Iterable

import numpy as np

from gpurules.backends.arrays.device import Array, Device, HostArray

_GOLDEN, _FIRST, _SECOND = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
MIXERS = (_GOLDEN, _FIRST, _SECOND, 30, 27, 31)
N_HASHES = 2**62
"""Every hash is less than this. The line (N_HASHES, 0, 0) pads a sketch."""


def mix(x: Array, mixers: tuple[Array, ...] = MIXERS) -> Array:
    """The SplitMix64 hash of uint64. Numba needs the constants as uint64 too."""
    golden, first, second, shift_1, shift_2, shift_3 = mixers
    x = x * golden
    x = (x ^ (x >> shift_1)) * first
    x = (x ^ (x >> shift_2)) * second
    return x ^ (x >> shift_3)


def stratified_sample(device: Device, flags: Array, seed: int, one_in: int, before: int) -> Array:
    """Cut the flagged rows, in order, into strata of ``one_in`` rows, and draw one from each.

    The sample's size is exact to one row. ``before`` flagged rows lie in earlier partitions.
    """
    xp = device.xp
    number = xp.astype(xp.cumulative_sum(xp.astype(flags, xp.int64)) + (before - 1), xp.uint64)
    drawn = (mix(number // one_in + seed) >> 32) * one_in >> 32
    return flags & (number % one_in == drawn)


def hash_items(xp: Array, items: Array) -> Array:
    """The uint64 hash of each item. A row's *sum* adds up those of its items."""
    return mix(xp.astype(items, xp.uint64) + 1)


def hash_sums(xp: Array, sums: Array) -> Array:
    """The int64 hashes of the rows that have these sums."""
    return xp.astype(mix(sums + 1) >> 2, xp.int64)


def sketch(device: Device, sums: Array, weights: Array, masks: Iterable[Array], size: int) -> Array:
    """The sketches of several masks, end to end. Each mask is given as a flag for each row."""
    xp, n_rows = device.xp, sums.shape[0]
    hashes = hash_sums(xp, sums)
    order = xp.argsort(hashes, stable=False)
    hashes, weights = xp.take(hashes, order), xp.astype(xp.take(weights, order), xp.int64)
    # Copies of a row are added up at the index of the first. One extra index stays empty, as
    # padding.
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
    """Merge the sketches of each shard into those of all the rows."""
    by_mask = np.concatenate([lines.reshape(-1, size, 3) for lines in by_shard], axis=1)
    result = np.tile([N_HASHES, 0, 0], (*by_mask.shape[:2], 1))
    for lines, total in zip(by_mask, result, strict=True):
        hashes, at = np.unique(lines[:, 0], return_inverse=True)
        total[: len(hashes), 0] = hashes
        np.add.at(total[:, 1:], at, lines[:, 1:])
    return result[:, :size].reshape(-1, 3)
