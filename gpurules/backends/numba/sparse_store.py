"""The operations that read a sparse matrix, and the forms of it that they need.

`dense_store` overrides them for matrices of bytes and of bits.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.arrays.threads import ThreadPool
from gpurules.backends.numba import gradients_by_row
from gpurules.backends.numba.by_frequency import (
    Columns,
    FrequencyOrder,
    Tiers,
    has_tiers,
    tiered,
    whole,
)
from gpurules.backends.numba.gradients_by_row import Counter
from gpurules.backends.numba.intrinsics import load, local, lowest_bit, prefetch
from gpurules.backends.numba.kernels import MIXERS, ONE, fill, kernel, mix

WORDS_A_TILE = 8
"""A tile is one cache line of each mask."""
AHEAD = 1024
"""The scan prefetches this many entries ahead."""
SCANS_A_ROOT = 1 / 16
"""A transposition costs as many scans as this times the square root of the number of items.

That was measured as 4 scans at 3,000 items, and 57 at a million.
"""


def mark_terms(
    matrix: ItemMatrix, threads: ThreadPool, masks: HostArray, ranges: HostArray
) -> None:
    """`Backend.mark` for ranges of one term each, by one scan of the rows, without the columns."""
    terms, line_of = np.unique(ranges[:, 1], return_inverse=True)
    # A filter on the low 16 bits stays in the cache, and rejects most entries.
    is_suspect, number_of = np.zeros(2**16, np.uint8), np.zeros(matrix.n_items, np.uint32)
    is_suspect[terms % 2**16], number_of[terms] = 1, 1 + np.arange(len(terms))
    targets = np.c_[ranges[:, 0], 1 + line_of]
    data = (matrix.offsets, matrix.items.view(np.uint32), is_suspect, number_of, targets, masks)

    def work(first_word: int, stop_word: int) -> None:
        scan(*data, first_word, stop_word, np.zeros((1 + len(terms)) * WORDS_A_TILE, np.uint64))

    threads.split(work, masks.shape[1], matrix.n_entries)


@kernel
def scan(
    offsets: HostArray,
    items: HostArray,
    is_suspect: HostArray,
    number_of: HostArray,
    targets: HostArray,
    masks: HostArray,
    first_word: int,
    stop_word: int,
    tile: HostArray,
) -> None:
    """Fill in the masks of some terms between two words, a tile at a time.

    ``targets`` has a line (slot, number of the term) for each mask. Other terms have the number 0.
    """
    flags = local((4096,), np.uint8)
    for word in range(first_word, stop_word, WORDS_A_TILE):
        n_words, row = min(WORDS_A_TILE, stop_word - word), 64 * word
        stop = offsets[min(64 * (word + n_words), len(offsets) - 1)]
        for first in range(offsets[row], stop, len(flags)):
            stretch = items[first : min(first + len(flags), stop)]
            look_up(stretch, is_suspect, flags)
            for at in range(0, len(stretch), 64):
                suspects = load(flags, at, 64) >= 1
                while suspects:
                    entry, suspects = at + np.int64(lowest_bit(suspects)), suspects & suspects - ONE
                    while offsets[row + 1] <= first + entry:
                        row += 1
                    place = WORDS_A_TILE * number_of[stretch[entry]] + (row >> 6) - word
                    tile[place] |= ONE << np.uint64(row & 63)
        for line in range(len(targets)):
            for k in range(n_words):
                masks[targets[line, 0], word + k] = tile[WORDS_A_TILE * targets[line, 1] + k]
        fill(tile, 0)


@kernel
def look_up(items: HostArray, is_suspect: HostArray, flags: HostArray) -> None:
    """Flag the items that pass the filter, and clear the flags after them."""
    n_whole = len(items) & -16
    for first in range(0, n_whole, 16):
        # Prefetching halves the time of this loop.
        prefetch(items, first + AHEAD)
        for k in range(np.uint64(16)):
            flags[np.uint64(first) + k] = is_suspect[np.uint16(items[np.uint64(first) + k])]
    for at in range(n_whole, len(flags)):
        flags[at] = at < len(items) and is_suspect[np.uint16(items[at])]


class Bands(NamedTuple):
    """The groups of items that are counted at once. The fields are those of `Tiers`."""

    starts: HostArray
    item_at: HostArray
    most_rows: HostArray
    position_of: HostArray


class Store:
    """A sparse matrix, with its tiers and columns.

    Each of those is made on first use. That uses the pool, so it must not happen in a pool's
    thread.
    """

    def __init__(self, matrix: ItemMatrix, threads: ThreadPool) -> None:
        self.matrix, self.threads = matrix, threads
        self._scans_left = int(SCANS_A_ROOT * matrix.n_items**0.5)

    @cached_property
    def order(self) -> FrequencyOrder:
        return FrequencyOrder.of(self.matrix, self.threads)

    @cached_property
    def whole(self) -> Tiers:
        return whole(self.matrix)

    @cached_property
    def tiered(self) -> tuple[Tiers, HostArray]:
        """The tiers, and each item's position in them."""
        if not has_tiers(self.matrix):
            return self.whole, self.whole.item_at
        return tiered(self.matrix, self.order, self.threads), self.order.position_of

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.matrix, self.order, self.threads)

    @property
    def has_columns(self) -> bool:
        return "columns" in vars(self)

    @cached_property
    def bands(self) -> Bands:
        tiers, position_of = self.tiered
        return Bands(tiers.starts, tiers.item_at, tiers.most_rows, position_of)

    def mark(self, masks: HostArray, ranges: HostArray) -> None:
        """See `Backend.mark`. It scans the rows for terms until transposing them would pay."""
        are_terms = not self.matrix.runs and (ranges[:, 2] - ranges[:, 1] == 1).all()
        if are_terms and not self.has_columns and self._scans_left:
            self._scans_left -= 1
            mark_terms(self.matrix, self.threads, masks, ranges)
        else:
            self.columns.mark(masks, ranges)

    def hash_rows(self) -> HostArray:
        """Each row's sum of `sampling.hash_items`."""
        offsets, items = self.matrix.offsets, self.matrix.items.view(np.uint32)
        sums = np.empty(self.matrix.n_rows, np.uint64)
        self.threads.split(
            lambda a, b: hash_rows(offsets[a:], items, sums[a:b]), len(sums), len(items)
        )
        return sums

    def count(self, band: int, n_rows: int, counter: Counter) -> HostArray:
        """Count a band in the gathered rows, and return the indices that may have counts."""
        tiers = self.tiered[0]
        offsets, size = tiers.offsets[band], tiers.starts[band + 1] - tiers.starts[band]
        entries = (offsets, tiers.narrow, tiers.entries)
        return counter.touched[: gradients_by_row.count_tier(*entries, size, n_rows, *counter)]

    def of_rows(self, rows: HostArray) -> "Store":
        full = self.matrix
        offsets = np.r_[0, np.cumsum(full.offsets[rows + 1] - full.offsets[rows])]
        matrix = ItemMatrix(offsets, np.empty(offsets[-1], np.int32), full.n_items, full.runs)

        def copy(first: int, stop: int) -> None:
            copy_rows(full.offsets, full.items, rows[first:stop], matrix.items[offsets[first] :])

        self.threads.split(copy, len(rows), matrix.n_entries)
        return Store(matrix, self.threads)


@kernel
def copy_rows(offsets: HostArray, items: HostArray, rows: HostArray, copied: HostArray) -> None:
    at = np.uint64(0)
    for row in rows:
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            copied[at] = items[entry]
            at += ONE


@kernel
def hash_rows(offsets: HostArray, items: HostArray, sums: HostArray) -> None:
    """Add up `sampling.hash_items` for each row."""
    for row in range(len(sums)):
        total = np.uint64(0)
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            total += mix(np.uint64(items[entry]) + ONE, MIXERS)
        sums[row] = total


@kernel
def row_minima(
    offsets: HostArray, items: HostArray, cover: HostArray, keys: HostArray, flags: HostArray
) -> None:
    """See `Backend.row_minima`."""
    for word in range(len(cover)):
        rows = cover[word]
        while rows:
            row = np.uint64(word * 64) + lowest_bit(rows)
            rows &= rows - ONE
            lowest = len(keys)
            for entry in range(offsets[row], offsets[row + ONE]):
                lowest = min(lowest, keys[items[entry]])
            flags[lowest] = 1
