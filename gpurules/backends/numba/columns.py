"""The matrix by column, with the frequent items first, so that a search can stop early."""

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.arrays.threads import ThreadPool
from gpurules.backends.numba.frequencies import FrequencyOrder
from gpurules.backends.numba.intrinsics import prefetch
from gpurules.backends.numba.kernels import ONE, fill, kernel

AHEAD = 24  # entries
ENTRIES_A_CHUNK = 2**16


class Columns:
    """The item at position p is in the rows ``rows[offsets[p]:offsets[p + 1]]``, which rise."""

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
        """The columns between two of these positions are a thread's next piece of work."""

    def spans(self, items: HostArray) -> HostArray:
        """Where the rows of each item start and stop."""
        return self.offsets[self.position_of[items, None] + np.arange(2)]

    def mark(self, masks: HostArray, ranges: HostArray) -> None:
        sizes = np.diff(self.spans(ranges[:, 1]))[:, 0] * (ranges[:, 2] - ranges[:, 1])
        work = 2 * int(sizes.sum()) + len(ranges) * masks.shape[1]
        data = (self.position_of, self.offsets, self.rows, masks)
        self._threads.split(lambda a, b: mark(*data, ranges[a:b]), len(ranges), work)

    def weigh(self, items: HostArray, groups: HostArray, weights: HostArray) -> HostArray:
        """``[items, groups]``: the weight of the rows of each item in each of two masks."""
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
