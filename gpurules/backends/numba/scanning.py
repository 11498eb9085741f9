"""The masks of some terms, by one pass over the rows, where nothing else needs their columns."""

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.matrix import ItemMatrix
from gpurules.backends.numba.kernels import ONE, compiled
from gpurules.backends.numba.threads import ThreadPool, even_bounds

WORDS_A_TILE = 8  # a cache line of each mask


def mark_terms(
    matrix: ItemMatrix, threads: ThreadPool, masks: HostArray, ranges: HostArray
) -> None:
    """`Backend.mark`, for ranges of one item each."""
    terms, line_of = np.unique(ranges[:, 1], return_inverse=True)
    # Most entries are turned away by their low 16 bits, whose table stays in the cache.
    is_suspect, number_of = np.zeros(2**16, np.uint8), np.zeros(matrix.n_items, np.uint32)
    is_suspect[terms % 2**16], number_of[terms] = 1, 1 + np.arange(len(terms))
    n_threads = min(threads.count_for(matrix.n_entries), masks.shape[1])
    words, targets = even_bounds(masks.shape[1], n_threads), np.c_[ranges[:, 0], 1 + line_of]
    data = (matrix.offsets, matrix.items.view(np.uint32), is_suspect, number_of, targets, masks)
    threads.run(lambda k: scan(*data, words[k], words[k + 1]), n_threads)


@compiled
def scan(
    offsets: HostArray,
    items: HostArray,
    is_suspect: HostArray,
    number_of: HostArray,
    targets: HostArray,
    masks: HostArray,
    first_word: int,
    stop_word: int,
) -> None:
    """``targets`` has lines (slot, a term's number). The terms that are not wanted have number 0."""
    tile, suspects = np.zeros((1 + len(targets), WORDS_A_TILE), np.uint64), np.empty(4096, np.int64)
    for word in range(first_word, stop_word, WORDS_A_TILE):
        n_words, row = min(WORDS_A_TILE, stop_word - word), 64 * word
        stop = offsets[min(64 * (word + n_words), len(offsets) - 1)]
        for first in range(offsets[row], stop, len(suspects)):
            size = np.uint64(0)
            for entry in range(np.uint64(first), np.uint64(min(first + len(suspects), stop))):
                suspects[size] = entry  # no branch: it would be unpredictable
                size += is_suspect[np.uint16(items[entry])]
            for entry in suspects[:size]:
                while offsets[row + 1] <= entry:
                    row += 1
                tile[number_of[items[entry]], (row >> 6) - word] |= ONE << np.uint64(row & 63)
        for line in range(len(targets)):
            for k in range(n_words):
                masks[targets[line, 0], word + k] = tile[targets[line, 1], k]
        tile[:] = 0
