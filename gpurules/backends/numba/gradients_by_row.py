"""Compiled loops that make one cover's histogram of gradients from its rows, a tier at a time.

A row's *numbers* are the four groups of such a histogram: its gradient, its curvature, its weight
if it is a positive, and its weight.
"""

from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.losses import LOWER_HALF
from gpurules.backends.numba import gains
from gpurules.backends.numba.counting import AHEAD
from gpurules.backends.numba.intrinsics import (
    bit_count,
    claim,
    load,
    local,
    lowest_bit,
    prefetch,
    spread,
    store,
    where,
    widen,
)
from gpurules.backends.numba.kernels import ONE, aligned_zeros, compiled, kernel
from gpurules.backends.numba.masks import word_of
from gpurules.backends.reductions.gains import WEIGHT

SUMS_AN_ENTRY = 4
"""Each entry adds four sums, so it is this many times the work of counting a weight."""


class Batch(NamedTuple):
    """The jobs of one `Backend.reduce_gradients`, with the arrays that they read."""

    masks: HostArray
    derived: HostArray
    """The packed gradient and curvature of each output and row: see `derivatives`."""
    outputs: HostArray
    literals: HostArray
    """A line for each job, with the literal of its positives and then those of its cover."""


class Counter(NamedTuple):
    """One thread's buffers. ``counts`` is all zero between jobs."""

    rows: HostArray
    numbers: HostArray
    """The four numbers of each row in ``rows``."""
    counts: HostArray
    touched: HostArray

    @classmethod
    def of(cls, n_rows: int, widest: int) -> "Counter":
        counts = aligned_zeros(4 * widest).reshape(widest, 4)
        rows, numbers = np.zeros(n_rows + 2 * AHEAD, np.uint32), np.empty((n_rows, 4), np.int32)
        return cls(rows, numbers, counts, np.empty(widest + 1, np.uint32))


class Counters:
    """The threads' counters, kept between steps. Their memory is free until it is written to."""

    def __init__(self, n_rows: int) -> None:
        self._n_rows, self._widest, self._counters = n_rows, 0, list[Counter]()

    def take(self, n_threads: int, widest: int) -> list[Counter]:
        if widest > self._widest:
            self._widest, self._counters = widest, []
        while len(self._counters) < n_threads:
            self._counters.append(Counter.of(self._n_rows, self._widest))
        return self._counters[:n_threads]


@kernel
def four_of(numbers: HostArray, k: int) -> Any:
    return widen(load(numbers, 4 * np.int64(k), 4), np.int64)


@kernel
def add_four(counts: HostArray, at: int, four: Any) -> None:
    store(counts, 4 * np.int64(at), load(counts, 4 * np.int64(at), 4) + four)


@kernel
def gather(
    masks: HostArray,
    weights: HostArray,
    literals: HostArray,
    pairs: HostArray,
    first_word: int,
    stop_word: int,
    rows: HostArray,
    numbers: HostArray,
    summary: HostArray,
) -> int:
    """List a cover's rows with their numbers, and return how many there are.

    ``literals`` is a line of `Batch.literals`. ``summary`` gets the sums of the numbers, and their
    absolute maxima.
    """
    size = np.uint64(0)
    for word in range(first_word, stop_word):
        members, positives = masks[0, word], word_of(masks, literals[0], word)
        for at in range(1, len(literals)):
            members &= word_of(masks, literals[at], word)
        while members:
            bit = lowest_bit(members)
            members &= members - ONE
            rows[size] = row = np.uint64(64 * word) + bit
            numbers[size, 0], numbers[size, 1] = pairs[row] >> 32, pairs[row] & LOWER_HALF
            numbers[size, 2] = weights[row] * np.int32(positives >> bit & ONE)
            numbers[size, 3] = weights[row]
            size += ONE
    sums = largest = spread(0, 4)
    for k in range(size):
        four = four_of(numbers, k)
        sizes = abs(four)
        sums, largest = sums + four, where(sizes >= largest, sizes, largest)
    store(summary, 0, sums)
    store(summary, 4, largest)
    return np.int64(size)  # type: ignore[return-value]


@kernel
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
    """Add the numbers of the gathered rows to the counts of their items.

    It lists the touched items, or all the items if that is cheaper, and returns how many.
    """
    track = n_rows * (offsets[-1] - offsets[0]) / (len(offsets) - 1) < n_items
    n_touched = np.uint64(0)
    for k in range(np.uint64(n_rows)):
        prefetch(offsets, rows[k + np.uint64(2 * AHEAD)])
        prefetch(entries, offsets[rows[k + np.uint64(AHEAD)]] - first_entry)
        four = four_of(numbers, k)
        start = np.uint64(offsets[rows[k]] - first_entry)
        stop = np.uint64(offsets[rows[k] + ONE] - first_entry)
        if track:
            # The end of the list depends on each count, so their cache misses would not overlap.
            # The next row's counts are therefore prefetched.
            row = np.uint64(rows[k + ONE])
            for entry in range(offsets[row] - first_entry, offsets[row + ONE] - first_entry):
                prefetch(counts, 4 * entries[np.uint64(entry)])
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


@kernel
def count_tier(
    offsets: HostArray,
    narrow: HostArray,
    wide: HostArray,
    n_items: int,
    n_rows: int,
    rows: HostArray,
    numbers: HostArray,
    counts: HostArray,
    touched: HostArray,
) -> int:
    """`count` on the 16-bit or the 32-bit entries, whichever this tier has."""
    if offsets[0] < len(narrow):
        return count(offsets, narrow, 0, n_items, n_rows, rows, numbers, counts, touched)
    return count(offsets, wide, len(narrow), n_items, n_rows, rows, numbers, counts, touched)


@kernel
def choose_terms(
    offsets: HostArray,
    narrow: HostArray,
    wide: HostArray,
    starts: HostArray,
    item_at: HostArray,
    most_rows: HostArray,
    rows: HostArray,
    numbers: HostArray,
    counts: HostArray,
    touched: HostArray,
    forms: HostArray,
    weights: HostArray,
    masks: HostArray,
    derived: HostArray,
    outputs: HostArray,
    literals: HostArray,
    settings: HostArray,
    totals: HostArray,
    n_taken: HostArray,
    jobs: HostArray,
    values: HostArray,
    found: HostArray,
    state: HostArray,
) -> None:
    """Claim and search whole jobs until none is left. Their sums are added to ``totals``."""
    summary, ridges = local((2, 4), np.int64), local((gains.N_LEVELS,), np.float64)
    counter, n_words = (rows, numbers, counts, touched), masks.shape[1]
    while True:
        k = claim(n_taken)
        if k >= len(jobs):
            return
        job, best = jobs[k], (values[k], found[k], state[k])
        total, pairs = totals[job], derived[outputs[job]]
        size = gather(masks, weights, literals[job], pairs, 0, n_words, rows, numbers, summary)
        store(total, 0, load(total, 0, 4) + load(summary, 0, 4))
        shift = gains.least_ridges(settings, total, summary[1, WEIGHT], ridges)
        for tier in range(len(most_rows)):
            bar = state[k, gains.BAR]
            if tier and gains.most_gain(settings, total, summary[1], most_rows[tier]) < bar:
                break
            n_items = starts[tier + 1] - starts[tier]
            places = touched[: count_tier(offsets[tier], narrow, wide, n_items, size, *counter)]
            counted = (settings, total, ridges, shift, counts, places)
            gains.choose_items(forms, item_at[starts[tier] :], *counted, *best)


@kernel
def absorb(counts: HostArray, others: HostArray) -> None:
    """Move another thread's counts here."""
    for at in range(len(counts)):
        add_four(counts, at, load(others, 4 * at, 4))
        store(others, 4 * at, spread(0, 4))


@compiled
def look_up_by_row(
    offsets: HostArray,
    items: HostArray,
    n_items: int,
    n_rows: int,
    rows: HostArray,
    numbers: HostArray,
    wanted: HostArray,
    sums: HostArray,
) -> None:
    """`SumsOf` for one job: add the gathered rows' numbers to the sorted ``wanted`` items."""
    # One bit for each item stays in the cache. An item's index in ``wanted`` follows from the bits
    # below its own.
    flags, first = np.zeros(n_items // 64 + 1, np.uint64), np.empty(n_items // 64 + 1, np.int32)
    for at in range(len(wanted) - 1, -1, -1):
        flags[wanted[at] >> 6] |= ONE << np.uint64(wanted[at] & 63)
        first[wanted[at] >> 6] = at
    for k in range(np.uint64(n_rows)):
        prefetch(offsets, rows[k + np.uint64(2 * AHEAD)])
        prefetch(items, offsets[rows[k + np.uint64(AHEAD)]])
        four = four_of(numbers, k)
        for entry in range(np.uint64(offsets[rows[k]]), np.uint64(offsets[rows[k] + ONE])):
            word, bit = np.uint64(items[entry] >> 6), ONE << np.uint64(items[entry] & 63)
            if flags[word] & bit:
                add_four(sums, first[word] + bit_count(flags[word] & bit - ONE), four)


@compiled
def look_up_by_column(
    column_rows: HostArray,
    n_all_rows: int,
    n_rows: int,
    rows: HostArray,
    numbers: HostArray,
    spans: HostArray,
    sums: HostArray,
) -> None:
    """`look_up_by_row`, from the items' `Columns.spans`."""
    place = np.zeros(n_all_rows, np.uint32)
    for k in range(n_rows):
        place[rows[k]] = k + 1
    for at in range(len(spans)):
        for row in column_rows[spans[at, 0] : spans[at, 1]]:
            if place[row]:
                add_four(sums, at, four_of(numbers, place[row] - 1))
