"""The matrix cut into tiers of items, from the most frequent to the rarest.

A tier's counters stay in the cache, and a rare item can change only few rows. So a search goes
through the tiers in turn, and stops as soon as no rarer item could beat the best so far. On large
covers that is after the first, and the size of the vocabulary does not matter.
"""

from typing import NamedTuple

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.layout import NONE
from gpurules.backends.matrix import ItemMatrix
from gpurules.backends.numba_kernels import ONE, compiled
from gpurules.backends.numba_threads import Threads, even_bounds

FIRST_TIER_ITEMS = 2048  # at least, where there are so many
UNTIERED_ITEMS = 8192
RAREST, STEEPNESS, MOST_TIERS = 3, 8, 8
"""The last tier's items are in at most 3 rows, and each tier before it allows 8 times as many."""


class Tiers(NamedTuple):
    """Tier ``t`` numbers its items from 0, in the matrix's order. Tier 0 has all table columns."""

    offsets: HostArray
    """int64 ``[tiers, rows + 1]``, into ``entries``."""
    entries: HostArray
    """uint32: unsigned indices spare every access Numba's test for a negative one."""
    starts: HostArray
    """Item ``k`` of tier ``t`` has the *position* ``starts[t] + k``."""
    item_at: HostArray
    most_rows: HostArray
    """By tier: the most rows that one of its items, or of a later tier's, is in."""


def whole(matrix: ItemMatrix) -> Tiers:
    """One tier, with no copy."""
    starts, items = np.array([0, matrix.n_items]), np.arange(matrix.n_items, dtype=np.int32)
    offsets, entries = matrix.offsets[None, :], matrix.items.view(np.uint32)
    return Tiers(offsets, entries, starts, items, np.array([matrix.n_rows]))


def tiered(matrix: ItemMatrix, threads: Threads) -> tuple[Tiers, HostArray]:
    """The tiers, and each item's position, which is NONE if no row has it."""
    n_terms = matrix.n_items - sum(run.stop - run.start for run in matrix.runs)
    if n_terms <= UNTIERED_ITEMS:
        tiers = whole(matrix)
        return tiers, tiers.item_at
    offsets, items = matrix.offsets, matrix.items.view(np.uint32)
    n_shares = _n_shares(threads, matrix.n_entries, n_terms)
    rows = even_bounds(matrix.n_rows, n_shares)
    frequencies = np.zeros((n_shares, matrix.n_items), np.uint32)

    def count(k: int) -> None:
        count_items(items[offsets[rows[k]] : offsets[rows[k + 1]]], frequencies[k])

    threads.run(count, n_shares)
    runs = np.array(matrix.runs, np.int64).reshape(-1, 4)
    position_of, item_at = np.empty((2, matrix.n_items), np.int32)
    starts, most_rows, sizes = arrange(frequencies, runs, FIRST_TIER_ITEMS, position_of, item_at)
    firsts = (np.cumsum(sizes) - sizes.ravel()).reshape(sizes.shape)
    by_tier = np.empty((len(most_rows), matrix.n_rows + 1), np.int64)
    by_tier[:, 0] = firsts[:, 0]
    tiers = Tiers(by_tier, np.empty_like(items), starts, item_at, most_rows)

    def deal(k: int) -> None:
        cursors = firsts[:, k].copy()
        deal_entries(offsets, items, rows[k], rows[k + 1], position_of, tiers, cursors)

    threads.run(deal, n_shares)
    return tiers, position_of


def _n_shares(threads: Threads, n_entries: int, n_items: int) -> int:
    """Each share of the rows needs a number an item, which must stay small beside the entries."""
    return min(threads.worth(n_entries), 1 + n_entries // (4 * n_items + 1))


@compiled
def count_items(items: HostArray, frequencies: HostArray) -> None:
    for item in items:
        frequencies[item] += 1


@compiled
def arrange(
    frequencies: HostArray, runs: HostArray, least: int, position_of: HostArray, item_at: HostArray
) -> tuple[HostArray, HostArray, HostArray]:
    """Fill in the positions. Returns the tiers' starts, most rows, and entries by share."""
    levels, level_sizes = np.empty(len(item_at), np.int8), np.zeros(MOST_TIERS + 1, np.int64)
    for item in range(len(levels)):
        frequency, level = 0, 0
        for share in range(len(frequencies)):
            frequency += frequencies[share, item]
        for step in range(MOST_TIERS - 1):
            level += frequency > RAREST * STEEPNESS**step
        levels[item] = level + (frequency > 0)
        level_sizes[levels[item]] += 1
    top = MOST_TIERS
    while top > 1 and level_sizes[top:].sum() < least:
        top -= 1
    for run in range(len(runs)):
        levels[runs[run, 0] : runs[run, 1]] = top

    # The items that no row has make one more tier, which is left out.
    starts, sizes = np.zeros(top + 2, np.int64), np.zeros((top + 1, len(frequencies)), np.int64)
    for item in range(len(levels)):
        tier = levels[item] = max(top - levels[item], 0)
        starts[tier + 1] += 1
        for share in range(len(frequencies)):
            sizes[tier, share] += frequencies[share, item]
    for tier in range(top + 1):
        starts[tier + 1] += starts[tier]
    cursors = starts.copy()
    for item in range(len(levels)):
        position = cursors[levels[item]]
        cursors[levels[item]] += 1
        position_of[item], item_at[position] = position if levels[item] < top else NONE, item
    most_rows = np.full(top, 2**31)
    for tier in range(1, top):
        most_rows[tier] = RAREST * STEEPNESS ** (top - 1 - tier)
    return starts[:-1], most_rows, sizes[:-1]


@compiled
def deal_entries(
    offsets: HostArray,
    items: HostArray,
    first_row: int,
    stop_row: int,
    position_of: HostArray,
    tiers: Tiers,
    cursors: HostArray,
) -> None:
    by_tier, entries = tiers.offsets, tiers.entries
    starts = np.full(MOST_TIERS, 2**31 - 1, np.int32)
    for tier in range(len(cursors)):
        starts[tier] = tiers.starts[tier]
    places = np.empty(4096, np.int32)
    for row in range(first_row, stop_row):
        for first in range(offsets[row], offsets[row + 1], len(places)):
            # Looking a stretch up first lets its cache misses overlap.
            size = min(len(places), offsets[row + 1] - first)
            for k in range(size):
                places[k] = position_of[items[np.uint64(first + k)]]
            for k in range(size):
                own = np.uint64(0)
                for later in range(1, MOST_TIERS):
                    own += np.uint64(places[k] >= starts[later])
                entries[np.uint64(cursors[own])] = places[k] - starts[own]
                cursors[own] += 1
        for tier in range(len(cursors)):
            by_tier[tier, row + 1] = cursors[tier]


class Columns:
    """The tiers by column, each made when it is first needed: the rare ones may never be."""

    def __init__(self, tiers: Tiers, position_of: HostArray, threads: Threads) -> None:
        self._tiers, self._position_of, self._threads = tiers, position_of, threads
        n_tiers, n_positions = len(tiers.most_rows), int(tiers.starts[-1])
        self._is_made = np.zeros(n_tiers, np.bool_)
        # Each thread transposes its own share of the rows, into bounds of its own.
        n_entries = len(tiers.entries)
        n_shares = _n_shares(threads, n_entries, n_positions)
        self._bounds = np.zeros((n_shares, n_positions + 2 * n_tiers), np.int64)
        self._rows = np.empty(n_entries, np.uint32)

    def mark(self, masks: HostArray, ranges: HostArray) -> None:
        columns = (self._position_of, self._tiers.starts, self._is_made, self._bounds, self._rows)
        while (lacking := mark(masks, ranges, *columns)) != NONE:
            self._make(lacking)

    def weigh(self, items: HostArray, groups: HostArray, weights: HostArray) -> HostArray:
        """``[items, groups]``: the weight of the rows of each item in each of two masks."""
        positions, totals = self._position_of[items], np.zeros((len(items), 2), np.int64)
        tiers = np.searchsorted(self._tiers.starts, positions, side="right") - 1
        for tier in set(tiers[positions != NONE].tolist()):
            if not self._is_made[tier]:
                self._make(tier)
        firsts = np.where(positions == NONE, NONE, positions + 2 * tiers)
        weigh_columns(firsts, self._bounds, self._rows, groups, weights, totals)
        return totals

    def _make(self, tier: int) -> None:
        offsets, entries, starts, *_ = self._tiers
        rows = even_bounds(offsets.shape[1] - 1, len(self._bounds))
        own = slice(starts[tier] + 2 * tier, starts[tier + 1] + 2 * tier + 2)

        def work(k: int) -> None:
            transpose(
                offsets[tier], entries, rows[k], rows[k + 1], self._bounds[k, own], self._rows
            )

        self._threads.run(work, len(self._bounds))
        self._is_made[tier] = True


@compiled
def transpose(
    offsets: HostArray,
    entries: HostArray,
    first_row: int,
    stop_row: int,
    bounds: HostArray,
    rows: HostArray,
) -> None:
    """A counting sort. ``bounds`` starts as zeros, with one spare element at the end."""
    for entry in entries[offsets[first_row] : offsets[stop_row]]:
        bounds[entry + 2] += 1
    bounds[0] = bounds[1] = offsets[first_row]
    for item in range(2, len(bounds)):
        bounds[item] += bounds[item - 1]
    for row in range(first_row, stop_row):
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            cursor = entries[at] + ONE
            rows[np.uint64(bounds[cursor])] = row
            bounds[cursor] += 1


@compiled
def mark(
    masks: HostArray,
    ranges: HostArray,
    position_of: HostArray,
    starts: HostArray,
    is_made: HostArray,
    bounds: HostArray,
    rows: HostArray,
) -> int:
    """See `ArrayBackend.mark`. Returns a tier that has to be transposed first, or NONE."""
    for line in range(len(ranges)):
        mask, position = masks[ranges[line, 0]], position_of[ranges[line, 1]]
        for word in range(len(mask)):
            mask[word] = 0
        if position == NONE:
            continue
        tier = 0
        while position >= starts[tier + 1]:
            tier += 1
        if not is_made[tier]:
            return tier
        first = position + 2 * tier
        for own in bounds:
            for row in rows[own[first] : own[first + ranges[line, 2] - ranges[line, 1]]]:
                mask[row >> 6] |= ONE << np.uint64(row & 63)
    return NONE


@compiled
def weigh_columns(
    firsts: HostArray,
    bounds: HostArray,
    rows: HostArray,
    groups: HostArray,
    weights: HostArray,
    totals: HostArray,
) -> None:
    for k, first in enumerate(firsts):
        for share in range(0 if first == NONE else len(bounds)):
            for row in rows[bounds[share, first] : bounds[share, first + 1]]:
                in_first, in_second = groups[0, row >> 6], groups[1, row >> 6]
                if (in_first | in_second) >> np.uint64(row & 63) & ONE:
                    totals[k, in_second >> np.uint64(row & 63) & ONE] += weights[row]
