"""The matrix cut into tiers of items, from the most frequent to the rarest.

A tier's counters stay in the cache, and a rare item can change only few rows. So a search goes
through the tiers in turn, and stops as soon as no rarer item could beat the best so far. On large
covers that is after the first, and the size of the vocabulary does not matter.
"""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.arrays.threads import ThreadPool
from gpurules.backends.numba.frequencies import LIMITS, MOST_TIERS, TIER_LIMITS, FrequencyOrder
from gpurules.backends.numba.intrinsics import local
from gpurules.backends.numba.kernels import kernel

FIRST_TIER_ITEMS = 2048  # at least, where there are so many
UNTIERED_ITEMS = 8192
NARROW_ITEMS = 2**16


class Tiers(NamedTuple):
    """Tier ``t`` numbers its items from 0. Tier 0 has all table columns, each in one piece."""

    offsets: HostArray
    """int64 ``[tiers, rows + 1]``, into ``narrow`` and then on into ``entries``."""
    narrow: HostArray
    """uint16: the entries of the first tiers, as far as their items fit."""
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
    return Tiers(offsets, np.zeros(0, np.uint16), entries, starts, items, np.array([matrix.n_rows]))


def has_tiers(matrix: ItemMatrix) -> bool:
    """Whether it has so many terms that they are worth cutting into tiers."""
    return matrix.n_items - sum(run.stop - run.start for run in matrix.runs) > UNTIERED_ITEMS


def tiered(matrix: ItemMatrix, order: FrequencyOrder, threads: ThreadPool) -> Tiers:
    """The terms that no row has are left out."""
    offsets, items, rows = matrix.offsets, matrix.items.view(np.uint32), order.shares
    items_above = order.n_items.sum() - np.cumsum(order.n_items)
    limits = [n for n in TIER_LIMITS[::-1] if items_above[n == LIMITS][0] >= FIRST_TIER_ITEMS]
    most_rows = np.array([LIMITS[-1], *limits])
    levels = np.searchsorted(LIMITS, [*most_rows, 0])
    starts, sizes = items_above[levels], -np.diff(np.cumsum(order.n_entries, axis=1)[:, levels]).T
    firsts = (np.cumsum(sizes) - sizes.ravel()).reshape(sizes.shape)
    by_tier = np.empty((len(most_rows), matrix.n_rows + 1), np.int64)
    by_tier[:, 0] = firsts[:, 0]
    widths = 1 + np.maximum.accumulate(np.diff(starts) > NARROW_ITEMS)  # in halves of 16 bits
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
    starts, cursors = local((MOST_TIERS,), np.int32), local((MOST_TIERS,), np.int64)
    places, n_tiers = local((4096,), np.int32), len(firsts)
    for tier in range(MOST_TIERS):
        starts[tier] = tier_starts[tier] if tier < n_tiers else 2**31 - 1
        cursors[tier] = firsts[tier] if tier < n_tiers else 0
    for row in range(first_row, stop_row):
        for first in range(offsets[row], offsets[row + 1], len(places)):
            # Looking a stretch up first lets its cache misses overlap.
            size = min(len(places), offsets[row + 1] - first)
            for k in range(size):
                places[k] = position_of[items[np.uint64(first + k)]]
            for k in range(size):
                tier_of = np.uint64(0)
                for later in range(1, MOST_TIERS):
                    tier_of += np.uint64(places[k] >= starts[later])
                item, at = places[k] - starts[tier_of], cursors[tier_of]
                cursors[tier_of] = at + widths[tier_of]
                # Little-endian. In a narrow tier the low half overwrites the high, with no branch.
                halves[np.uint64(at + widths[tier_of] - 1)] = item >> 16
                halves[np.uint64(at)] = item & 0xFFFF
        for tier in range(n_tiers):
            by_tier[tier, row + 1] = cursors[tier] - shifts[tier] >> widths[tier] - 1
