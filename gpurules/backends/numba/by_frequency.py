"""Two copies of the sparse matrix with the frequent items first, so that a search can stop early.

A rare item can change only a few rows, which bounds its score. A search therefore goes from the
frequent items to the rare ones, and stops as soon as no rarer item could beat the best so far.

`Tiers` holds the matrix by row, cut into tiers of items whose counters fit the cache. The search of
a large cover mostly ends after the first tier, whatever the size of the vocabulary. `Columns` is
the transposed matrix. Both follow one `FrequencyOrder`.
"""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.arrays.threads import ThreadPool, even_bounds
from gpurules.backends.numba.intrinsics import local, prefetch
from gpurules.backends.numba.kernels import ONE, fill, kernel

RARE = 64
"""Up to this many rows, items are sorted by their exact frequency."""
RAREST, STEEPNESS, MOST_TIERS = 3, 8, 8
"""The last tier's items are in at most 3 rows, and each tier before it allows 8 times as many."""
TIER_LIMITS = tuple(RAREST * STEEPNESS**step for step in range(MOST_TIERS - 1))
LIMITS = np.array(sorted({*range(RARE + 1), *TIER_LIMITS, 2**31}))
"""An item of *level* k is in at most ``LIMITS[k]`` rows. A table column has the highest level."""
WORK_AN_ENTRY = 8
"""An entry is counted once, and then moved into a tier or a column."""
FIRST_TIER_ITEMS = 2048
"""The first tier has at least this many items, if there are so many."""
UNTIERED_ITEMS = 8192
"""A matrix with at most this many terms is not cut into tiers."""
NARROW_ITEMS = 2**16
AHEAD = 24
"""The transposition prefetches this many entries ahead."""
ENTRIES_A_CHUNK = 2**16


class FrequencyOrder(NamedTuple):
    """The items sorted stably by falling level. An item's index in it is its *position*."""

    position_of: HostArray
    item_at: HostArray
    offsets: HostArray
    """For each position, the number of entries of all the items before it."""
    shares: list[int]
    """The bounds of each thread's share of the rows."""
    cursors: HostArray
    """``[shares, items]``: where each share's rows begin in a column. `Columns` advances them."""
    n_items: HostArray
    """The number of items at each level."""
    n_entries: HostArray
    """The number of entries, as ``[shares, levels]``."""

    @classmethod
    def of(cls, matrix: ItemMatrix, threads: ThreadPool) -> "FrequencyOrder":
        n_items, n_levels = matrix.n_items, len(LIMITS)
        # Each share has a count for every item, and one thread has to add those up.
        n_shares = threads.count_for(WORK_AN_ENTRY * matrix.n_entries, entries_each=4 * n_items)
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
    """Sort the items by level, and turn ``counts`` into `FrequencyOrder.cursors`.

    ``sizes`` gets the number of items at each level, and then each share's entries at each level.
    """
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


class Tiers(NamedTuple):
    """The rows' items by tier. A tier numbers its items from 0. Tier 0 has all the table columns.

    Each tier numbers its items from 0, and tier 0 has all table columns.
    """

    offsets: HostArray
    """int64 ``[tiers, rows + 1]``. They index ``narrow`` followed by ``entries``."""
    narrow: HostArray
    """The entries of the first tiers as uint16, for as long as a tier's items fit 16 bits."""
    entries: HostArray
    """The other entries. As uint32, they spare each access Numba's test for a negative index."""
    starts: HostArray
    """Item ``k`` of tier ``t`` has the *position* ``starts[t] + k``."""
    item_at: HostArray
    most_rows: HostArray
    """For each tier, the highest frequency of an item in it or in a later tier."""


def whole(matrix: ItemMatrix) -> Tiers:
    """View the matrix as a single tier, without copying it."""
    starts, items = np.array([0, matrix.n_items]), np.arange(matrix.n_items, dtype=np.int32)
    offsets, entries = matrix.offsets[None, :], matrix.items.view(np.uint32)
    return Tiers(offsets, np.zeros(0, np.uint16), entries, starts, items, np.array([matrix.n_rows]))


def has_tiers(matrix: ItemMatrix) -> bool:
    """Whether the matrix has so many terms that cutting it into tiers pays."""
    return matrix.n_items - sum(run.stop - run.start for run in matrix.runs) > UNTIERED_ITEMS


def tiered(matrix: ItemMatrix, order: FrequencyOrder, threads: ThreadPool) -> Tiers:
    """Copy the matrix into tiers. Terms that are in no row are left out."""
    offsets, items, rows = matrix.offsets, matrix.items.view(np.uint32), order.shares
    items_above = order.n_items.sum() - np.cumsum(order.n_items)
    limits = [n for n in TIER_LIMITS[::-1] if items_above[n == LIMITS][0] >= FIRST_TIER_ITEMS]
    most_rows = np.array([LIMITS[-1], *limits])
    levels = np.searchsorted(LIMITS, [*most_rows, 0])
    starts, sizes = items_above[levels], -np.diff(np.cumsum(order.n_entries, axis=1)[:, levels]).T
    firsts = (np.cumsum(sizes) - sizes.ravel()).reshape(sizes.shape)
    by_tier = np.empty((len(most_rows), matrix.n_rows + 1), np.int64)
    by_tier[:, 0] = firsts[:, 0]
    # An entry's width is counted in 16-bit halves.
    widths = 1 + np.maximum.accumulate(np.diff(starts) > NARROW_ITEMS)
    n_narrow = int(sizes[widths == 1].sum())
    first_wide = n_narrow + n_narrow % 2
    halves = np.empty(first_wide + 2 * (len(items) - n_narrow), np.uint16)
    entries = (halves[:n_narrow], halves[first_wide:].view(np.uint32))
    tiers = Tiers(by_tier, *entries, starts, order.item_at, most_rows)
    # Entry e of tier t starts at half number ``widths[t] * e + shifts[t]``.
    shifts = (widths - 1) * (first_wide - 2 * n_narrow)

    def deal(k: int) -> None:
        places = (halves, widths * firsts[:, k] + shifts, widths, shifts)
        data = (offsets, items, rows[k], rows[k + 1], order.position_of, starts, by_tier)
        deal_entries(*data, *places)

    threads.run(deal, len(rows) - 1)
    return tiers


@kernel
def deal_entries(
    offsets: HostArray,
    items: HostArray,
    first_row: int,
    stop_row: int,
    position_of: HostArray,
    tier_starts: HostArray,
    by_tier: HostArray,
    halves: HostArray,
    firsts: HostArray,
    widths: HostArray,
    shifts: HostArray,
) -> None:
    """Copy each entry of some rows into its tier, and fill in the offsets ``by_tier``."""
    starts, cursors = local((MOST_TIERS,), np.int32), local((MOST_TIERS,), np.int64)
    places, n_tiers = local((4096,), np.int32), len(firsts)
    for tier in range(MOST_TIERS):
        starts[tier] = tier_starts[tier] if tier < n_tiers else 2**31 - 1
        cursors[tier] = firsts[tier] if tier < n_tiers else 0
    for row in range(first_row, stop_row):
        for first in range(offsets[row], offsets[row + 1], len(places)):
            # Looking up a whole stretch of positions first lets their cache misses overlap.
            size = min(len(places), offsets[row + 1] - first)
            for k in range(size):
                places[k] = position_of[items[np.uint64(first + k)]]
            for k in range(size):
                tier_of = np.uint64(0)
                for later in range(1, MOST_TIERS):
                    tier_of += np.uint64(places[k] >= starts[later])
                item, at = places[k] - starts[tier_of], cursors[tier_of]
                cursors[tier_of] = at + widths[tier_of]
                # The halves are little-endian. In a narrow tier the low half overwrites the high
                # one, which saves a branch.
                halves[np.uint64(at + widths[tier_of] - 1)] = item >> 16
                halves[np.uint64(at)] = item & 0xFFFF
        for tier in range(n_tiers):
            by_tier[tier, row + 1] = cursors[tier] - shifts[tier] >> widths[tier] - 1


class Columns:
    """The transposed matrix. Position p has the sorted rows ``rows[offsets[p]:offsets[p + 1]]``."""

    def __init__(self, matrix: ItemMatrix, order: FrequencyOrder, threads: ThreadPool) -> None:
        self.position_of, self.item_at, self.offsets = order[:3]
        self._threads, items = threads, matrix.items.view(np.uint32)
        self.rows = np.empty_like(items)

        def work(k: int) -> None:
            first, stop = order.shares[k : k + 2]
            transpose(matrix.offsets, items, first, stop, order.cursors[k], self.rows)

        threads.run(work, len(order.cursors))
        entries = np.append(np.arange(0, len(items), ENTRIES_A_CHUNK), len(items))
        self.chunks = np.unique(np.searchsorted(self.offsets, entries))
        """The bounds of the chunks of columns, which threads claim one at a time."""

    def spans(self, items: HostArray) -> HostArray:
        """Where the rows of each item start and stop."""
        return self.offsets[self.position_of[items, None] + np.arange(2)]

    def mark(self, masks: HostArray, ranges: HostArray) -> None:
        sizes = np.diff(self.spans(ranges[:, 1]))[:, 0] * (ranges[:, 2] - ranges[:, 1])
        work = 2 * int(sizes.sum()) + len(ranges) * masks.shape[1]
        data = (self.position_of, self.offsets, self.rows, masks)
        self._threads.split(lambda a, b: mark(*data, ranges[a:b]), len(ranges), work)

    def weigh(self, items: HostArray, groups: HostArray, weights: HostArray) -> HostArray:
        """The weight of each item's rows in each of two disjoint masks, as ``[items, 2]``."""
        totals = np.zeros((len(items), 2), np.int64)
        weigh(self.spans(items), self.rows, groups, weights, totals)
        return totals


@kernel
def transpose(
    offsets: HostArray,
    items: HostArray,
    first_row: int,
    stop_row: int,
    cursors: HostArray,
    rows: HostArray,
) -> None:
    last = len(items) - 1
    for row in range(first_row, stop_row):
        for entry in range(offsets[row], offsets[row + 1]):
            prefetch(cursors, items[np.uint64(min(entry + 2 * AHEAD, last))])
            prefetch(rows, cursors[items[np.uint64(min(entry + AHEAD, last))]])
            item = items[np.uint64(entry)]
            rows[np.uint64(cursors[item])] = row
            cursors[item] += 1


@kernel
def mark(
    position_of: HostArray, offsets: HostArray, rows: HostArray, masks: HostArray, ranges: HostArray
) -> None:
    for line in range(len(ranges)):
        mask = masks[ranges[line, 0]]
        fill(mask, 0)
        for item in range(ranges[line, 1], ranges[line, 2]):
            at = position_of[item]
            for entry in range(np.uint64(offsets[at]), np.uint64(offsets[at + 1])):
                row = np.uint64(rows[entry])
                mask[row >> np.uint64(6)] |= ONE << (row & np.uint64(63))


@kernel
def weigh(
    spans: HostArray, rows: HostArray, groups: HostArray, weights: HostArray, totals: HostArray
) -> None:
    for k in range(len(spans)):
        for row in rows[spans[k, 0] : spans[k, 1]]:
            in_first, in_second = groups[0, row >> 6], groups[1, row >> 6]
            if (in_first | in_second) >> np.uint64(row & 63) & ONE:
                totals[k, in_second >> np.uint64(row & 63) & ONE] += weights[row]
