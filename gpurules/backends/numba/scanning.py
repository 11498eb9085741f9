"""The masks of some terms, by one pass over the rows, where nothing else needs their columns."""

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.arrays.threads import ThreadPool
from gpurules.backends.numba.intrinsics import local, lowest_bit, prefetch
from gpurules.backends.numba.kernels import ONE, fill, kernel
from gpurules.backends.numba.vectors import load

WORDS_A_TILE = 8  # a cache line of each mask
AHEAD = 1024  # entries


def mark_terms(
    matrix: ItemMatrix, threads: ThreadPool, masks: HostArray, ranges: HostArray
) -> None:
    """`Backend.mark`, for ranges of one item each."""
    terms, line_of = np.unique(ranges[:, 1], return_inverse=True)
    # Most entries are turned away by their low 16 bits, whose table stays in the cache.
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
    """``targets`` has lines (slot, a term's number). Other terms have the number 0."""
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
    """The flags past the items are cleared."""
    n_whole = len(items) & -16
    for first in range(0, n_whole, 16):
        prefetch(items, first + AHEAD)  # it halves the time
        for k in range(np.uint64(16)):
            flags[np.uint64(first) + k] = is_suspect[np.uint16(items[np.uint64(first) + k])]
    for at in range(n_whole, len(flags)):
        flags[at] = at < len(items) and is_suspect[np.uint16(items[at])]
