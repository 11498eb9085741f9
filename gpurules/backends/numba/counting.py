"""Compiled loops that list a job's rows, and add up their weights by item, a tier at a time."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.numba.by_frequency import Tiers
from gpurules.backends.numba.intrinsics import lowest_bit, prefetch
from gpurules.backends.numba.kernels import ONE, compiled
from gpurules.backends.numba.masks import intersect

TOTAL, N_TOUCHED, HEAVIEST, STOP = range(4)
"""The columns of `Scratch.sums`. A group's rows end at STOP, where the next group's begin."""
UNTRACKED = -1
"""As N_TOUCHED, this says that the touched items were not listed."""
AHEAD = 8
"""The loops prefetch this many rows ahead."""
NEVER = 2.0**62
"""No count reaches this many units of weight."""

Least = tuple[int, int]
"""An item cannot win unless it has this many units of positives, or this many of negatives."""


class Scratch(NamedTuple):
    """One thread's buffers. A job leaves ``counts`` all zero, so it is never cleared in full."""

    cover: HostArray
    rows: HostArray
    weights: HostArray
    counts: HostArray
    touched: HostArray
    sums: HostArray
    candidates: HostArray

    @classmethod
    def of(cls, tiers: Tiers, n_groups: int, count_type: type) -> "Scratch":
        n_rows, widest = tiers.offsets.shape[1] - 1, int(np.diff(tiers.starts).max())
        return cls(
            np.empty(-(-n_rows // 64), np.uint64),
            np.zeros(n_rows + 2 * AHEAD, np.uint32),
            np.empty(n_rows + 1, np.int32),
            np.zeros((n_groups, widest), count_type),
            np.empty((n_groups, widest + 1), np.uint32),
            np.zeros((n_groups, 4), np.int64),
            np.empty((2 * widest + 1, 4), np.int64),
        )


@compiled
def gather(
    masks: HostArray,
    weights: HostArray,
    job: HostArray,
    first_word: int,
    stop_word: int,
    scratch: Scratch,
) -> None:
    """List each group's rows of positive weight, between two words of the masks."""
    rows, row_weights, sums = scratch.rows, scratch.weights, scratch.sums
    cover, size = scratch.cover[first_word:stop_word], np.uint64(0)
    intersect(masks, job[len(sums) :], first_word, cover)
    for group in range(len(sums)):
        mask, flip = masks[job[group] >> 1, first_word:], np.uint64(-(job[group] & 1))
        total, heaviest = 0, 0
        for word in range(len(cover)):
            members = cover[word] & (mask[word] ^ flip)
            while members:
                row = np.uint64((first_word + word) * 64) + lowest_bit(members)
                members &= members - ONE
                weight = weights[row]
                rows[size], row_weights[size] = row, weight
                size += np.uint64(weight != 0)
                total, heaviest = total + weight, max(heaviest, weight)
        sums[group, TOTAL], sums[group, HEAVIEST], sums[group, STOP] = total, heaviest, size


@compiled
def count(tiers: Tiers, tier: int, first_group: int, stop_group: int, scratch: Scratch) -> None:
    """Count one tier's items in the gathered rows of some groups.

    A group's N_TOUCHED is the number of items listed in ``touched``. It is UNTRACKED if the group
    has so many rows that scanning the counts afterwards is cheaper than keeping the list.
    """
    offsets, size = tiers.offsets[tier], tiers.starts[tier + 1] - tiers.starts[tier]
    if offsets[0] < len(tiers.narrow):
        count_in(offsets, tiers.narrow, 0, size, first_group, stop_group, scratch)
    else:
        count_in(offsets, tiers.entries, len(tiers.narrow), size, first_group, stop_group, scratch)


@compiled
def count_in(
    offsets: HostArray,
    entries: HostArray,
    first_entry: int,
    n_items: int,
    first_group: int,
    stop_group: int,
    scratch: Scratch,
) -> None:
    """`count`, which is compiled once for 16-bit entries and once for 32-bit ones."""
    rows, sums = scratch.rows, scratch.sums
    mean_length = (offsets[-1] - offsets[0]) / (len(offsets) - 1)
    for group in range(first_group, stop_group):
        first = sums[group - 1, STOP] if group else 0
        counts, touched, stop = scratch.counts[group], scratch.touched[group], sums[group, STOP]
        track = (stop - first) * mean_length < n_items
        n_touched = np.uint64(0)
        for k in range(np.uint64(first), np.uint64(stop)):
            prefetch(offsets, rows[k + np.uint64(2 * AHEAD)])
            prefetch(entries, offsets[rows[k + np.uint64(AHEAD)]] - first_entry)
            weight = scratch.weights[k]
            start = np.uint64(offsets[rows[k]] - first_entry)
            end = np.uint64(offsets[rows[k] + ONE] - first_entry)
            if track:
                for entry in range(start, end):
                    # The item is always written, and kept only if it is new. A branch here would be
                    # unpredictable.
                    item = touched[n_touched] = entries[entry]
                    before = counts[item]
                    n_touched += np.uint64(before == 0)
                    counts[item] = before + weight
            else:
                for entry in range(start, end):
                    counts[entries[entry]] += weight
        sums[group, N_TOUCHED] = np.int64(n_touched) if track else UNTRACKED


@compiled
def touched_items(counts: HostArray, touched: HostArray, n_touched: int) -> HostArray:
    """The items whose count is not zero. They are listed now if `count` did not list them."""
    if n_touched == UNTRACKED:
        n_touched = 0
        for item in range(len(counts)):
            touched[n_touched] = item
            n_touched += counts[item] != 0
    return touched[:n_touched]


@compiled
def sides_in_reach(tiers: Tiers, tier: int, sums: HostArray, least: Least) -> tuple[int, int]:
    """The range of groups in which an item of this tier could reach the `Least` count."""
    most_rows = tiers.most_rows[tier]
    first = 0 if most_rows * sums[0, HEAVIEST] >= least[0] else 1
    return first, 2 if most_rows * sums[1, HEAVIEST] >= least[1] else 1


@compiled
def falls_short(tiers: Tiers, tier: int, group: int, least: int, scratch: Scratch) -> bool:
    """Whether all of a group's counts are below ``least``. If so, they are set to zero."""
    counts = scratch.counts[group, : tiers.starts[tier + 1] - tiers.starts[tier]]
    touched = touched_items(counts, scratch.touched[group], scratch.sums[group, N_TOUCHED])
    scratch.sums[group, N_TOUCHED] = len(touched)
    for item in touched:
        if counts[item] >= least:
            return False
    for item in touched:
        counts[item] = 0
    return True


@compiled
def absorb(
    tiers: Tiers, tier: int, first_group: int, stop_group: int, total: Scratch, other: Scratch
) -> None:
    """Move what another thread has counted into the total."""
    size, sums = tiers.starts[tier + 1] - tiers.starts[tier], total.sums
    for group in range(first_group, stop_group):
        counts, touched = total.counts[group], total.touched[group]
        others, n_touched = other.counts[group, :size], sums[group, N_TOUCHED]
        for item in touched_items(others, other.touched[group], other.sums[group, N_TOUCHED]):
            if n_touched != UNTRACKED:
                touched[n_touched] = item
                n_touched += counts[item] == 0
            counts[item] += others[item]
            others[item] = 0
        sums[group, N_TOUCHED] = n_touched
        if tier == 0:
            sums[group, TOTAL] += other.sums[group, TOTAL]
            sums[group, HEAVIEST] = max(sums[group, HEAVIEST], other.sums[group, HEAVIEST])
