"""The items in order of falling frequency, which the tiers and the columns both follow."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.arrays.threads import ThreadPool, even_bounds
from gpurules.backends.numba.kernels import kernel

RARE = 64  # rows
RAREST, STEEPNESS, MOST_TIERS = 3, 8, 8
"""The last tier's items are in at most 3 rows, and each tier before it allows 8 times as many."""
TIER_LIMITS = tuple(RAREST * STEEPNESS**step for step in range(MOST_TIERS - 1))
LIMITS = np.array(sorted({*range(RARE + 1), *TIER_LIMITS, 2**31}))
"""An item of *level* k is in at most ``LIMITS[k]`` rows. A table column has the highest level."""
WORK_AN_ENTRY = 8  # to count it here, and then to move it into a tier or a column


class FrequencyOrder(NamedTuple):
    """Items are sorted by falling level, and then keep their order. Each has a *position*."""

    position_of: HostArray
    item_at: HostArray
    offsets: HostArray
    """By position: the entries of all the items before it."""
    shares: list[int]
    """The rows between two of these are a thread's share."""
    cursors: HostArray
    """``[shares, items]``: where each share's rows begin in each column. `Columns` uses them up."""
    n_items: HostArray
    """By level."""
    n_entries: HostArray
    """``[shares, levels]``."""

    @classmethod
    def of(cls, matrix: ItemMatrix, threads: ThreadPool) -> "FrequencyOrder":
        n_items, n_levels = matrix.n_items, len(LIMITS)
        n_shares = share_count(threads, WORK_AN_ENTRY * matrix.n_entries, n_items)
        shares = even_bounds(matrix.n_rows, n_shares)
        entries = np.split(matrix.items.view(np.uint32), matrix.offsets[shares[1:-1]])
        counts = np.zeros((n_shares, n_items), np.uint32 if matrix.n_entries < 2**32 else np.int64)
        threads.run(lambda k: count_items(entries[k], counts[k]), n_shares)
        levels = np.zeros(n_items, np.uint8)
        for run in matrix.runs:
            levels[run.start : run.stop] = n_levels - 1
        places = (*np.empty((2, n_items), np.int32), np.empty(n_items + 1, np.int64))
        sizes = np.zeros((1 + n_shares, n_levels), np.int64)
        counting_sort(counts, levels, sizes, np.empty((2, n_levels), np.int64), *places)
        return cls(places[0], places[1], places[2], shares, counts, sizes[0], sizes[1:])


def share_count(threads: ThreadPool, n_entries: int, n_items: int) -> int:
    """Each share of the rows needs a number an item, which one thread then has to go through."""
    return threads.count_for(n_entries, entries_each=4 * n_items)


@kernel
def count_items(items: HostArray, counts: HostArray) -> None:
    for item in items:
        counts[item] += 1


@kernel
def counting_sort(
    counts: HostArray,
    levels: HostArray,
    sizes: HostArray,
    firsts: HostArray,
    position_of: HostArray,
    item_at: HostArray,
    offsets: HostArray,
) -> None:
    """``counts`` become cursors. ``sizes`` gets each level's items, and its entries by share."""
    n_shares, n_items = np.uint64(len(counts)), np.uint64(len(levels))
    for item in range(n_items):
        frequency = 0
        for share in range(n_shares):
            frequency += counts[share, item]
        level = np.uint64(max(min(frequency, RARE), levels[item]))
        while frequency > LIMITS[level]:
            level += np.uint64(1)
        levels[item] = level
        sizes[0, level] += 1
        for share in range(n_shares):
            sizes[share + np.uint64(1), level] += counts[share, item]
    position, entry = 0, 0
    for k in range(len(LIMITS) - 1, -1, -1):
        firsts[0, k], firsts[1, k] = position, entry
        position += sizes[0, k]
        for line in range(1, len(sizes)):
            entry += sizes[line, k]
    offsets[n_items] = entry
    for item in range(n_items):
        place, cursor = np.uint64(firsts[0, levels[item]]), firsts[1, levels[item]]
        position_of[item], item_at[place], offsets[place] = place, item, cursor
        for share in range(n_shares):
            counts[share, item], cursor = cursor, cursor + counts[share, item]
        firsts[0, levels[item]] += 1
        firsts[1, levels[item]] = cursor
