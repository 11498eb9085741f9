"""`SumsOf` as compiled loops: a few items of one cover's histogram of gradients."""

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.numba.counting import AHEAD
from gpurules.backends.numba.gradients_by_row import add_four, four_of
from gpurules.backends.numba.intrinsics import bit_count, prefetch
from gpurules.backends.numba.kernels import ONE, compiled


@compiled
def by_row(
    offsets: HostArray,
    items: HostArray,
    n_items: int,
    n_rows: int,
    rows: HostArray,
    numbers: HostArray,
    wanted: HostArray,
    sums: HostArray,
) -> None:
    """Add the numbers of the gathered rows to the sums of the ``wanted`` items, which rise."""
    # A bit an item stays in the cache. An item's place follows from the bits below it.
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
def by_column(
    column_rows: HostArray,
    n_all_rows: int,
    n_rows: int,
    rows: HostArray,
    numbers: HostArray,
    spans: HostArray,
    sums: HostArray,
) -> None:
    """`by_row`, from the items' spans of `Columns`."""
    place = np.zeros(n_all_rows, np.uint32)
    for k in range(n_rows):
        place[rows[k]] = k + 1
    for at in range(len(spans)):
        for row in column_rows[spans[at, 0] : spans[at, 1]]:
            if place[row]:
                add_four(sums, at, four_of(numbers, place[row] - 1))
