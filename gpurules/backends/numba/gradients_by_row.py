"""One cover's histogram of gradients, from its rows, a tier at a time."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.numba.counting import AHEAD
from gpurules.backends.numba.intrinsics import add_four, lowest_bit, prefetch
from gpurules.backends.numba.kernels import ONE, compiled
from gpurules.backends.numba.rule_rows import word_of
from gpurules.backends.reductions.gains import WEIGHT

ALIGNMENT = 8  # in int64: an item's four sums then lie in one cache line


class Counter(NamedTuple):
    """One thread's buffers. ``counts`` is all zero between jobs."""

    rows: HostArray
    numbers: HostArray
    """Four for each of the rows, as a histogram's groups."""
    counts: HostArray
    touched: HostArray

    @classmethod
    def of(cls, n_rows: int, widest: int) -> "Counter":
        cells = np.zeros(4 * widest + ALIGNMENT, np.int64)
        first = -cells.ctypes.data // 8 % ALIGNMENT
        counts = cells[first : first + 4 * widest].reshape(widest, 4)
        rows, numbers = np.zeros(n_rows + 2 * AHEAD, np.uint32), np.empty((n_rows, 4), np.int32)
        return cls(rows, numbers, counts, np.empty(widest + 1, np.uint32))


@compiled
def gather(
    masks: HostArray,
    weights: HostArray,
    literals: HostArray,
    derived: HostArray,
    first_word: int,
    stop_word: int,
    rows: HostArray,
    numbers: HostArray,
    summary: HostArray,
) -> int:
    """List a cover's rows; ``literals`` has the truth first. ``summary`` gets the sums of their
    numbers, and the largest sizes."""
    size = np.uint64(0)
    for word in range(first_word, stop_word):
        members, positives = masks[0, word], word_of(masks, literals[0], word)
        for literal in literals[1:]:
            members &= word_of(masks, literal, word)
        while members:
            bit = lowest_bit(members)
            members &= members - ONE
            rows[size] = row = np.uint64(64 * word) + bit
            numbers[size, 0], numbers[size, 1] = derived[0, row], derived[1, row]
            numbers[size, 2] = weights[row] * np.int32(positives >> bit & ONE)
            numbers[size, 3] = weights[row]
            size += ONE
    for group in range(4):
        total = largest = 0
        for k in range(size):
            total, largest = total + numbers[k, group], max(largest, abs(numbers[k, group]))
        summary[0, group], summary[1, group] = total, largest
    return np.int64(size)  # type: ignore[return-value]


@compiled
def count(
    offsets: HostArray,
    entries: HostArray,
    first_entry: int,
    n_items: int,
    n_rows: int,
    rows: HostArray,
    numbers: HostArray,
    counts: HostArray,
    touched: HostArray,
) -> int:
    """Lists the touched items, or all where that is cheaper, and returns how many."""
    track = n_rows * (offsets[-1] - offsets[0]) / (len(offsets) - 1) < n_items
    n_touched = np.uint64(0)
    for k in range(np.uint64(n_rows)):
        prefetch(offsets, rows[k + np.uint64(2 * AHEAD)])
        prefetch(entries, offsets[rows[k + np.uint64(AHEAD)]] - first_entry)
        own = numbers[k]
        four = (np.int64(own[0]), np.int64(own[1]), np.int64(own[2]), np.int64(own[3]))
        start = np.uint64(offsets[rows[k]] - first_entry)
        stop = np.uint64(offsets[rows[k] + ONE] - first_entry)
        if track:
            for entry in range(start, stop):
                item = touched[n_touched] = entries[entry]
                n_touched += np.uint64(counts[item, WEIGHT] == 0)
                add_four(counts, item, four)
        else:
            for entry in range(start, stop):
                add_four(counts, entries[entry], four)
    for item in range(0 if track else n_items):
        touched[item] = item
    return np.int64(n_touched) if track else n_items  # type: ignore[return-value]


@compiled
def absorb(counts: HostArray, others: HostArray, places: HostArray) -> None:
    """Move another thread's counts here."""
    for at in places:
        for group in range(4):
            counts[at, group] += others[at, group]
            others[at, group] = 0
