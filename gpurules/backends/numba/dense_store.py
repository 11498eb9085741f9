"""The stores for matrices of bytes and of bits, which fit an additive model without item lists."""

from functools import cached_property

import numpy as np

from gpurules.backends.arrays import sampling
from gpurules.backends.arrays.dense import BitMatrix, ByteMatrix
from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.arrays.threads import ThreadPool
from gpurules.backends.numba.gradients_by_row import Counter, add_four, four_of
from gpurules.backends.numba.intrinsics import load, local, store
from gpurules.backends.numba.kernels import ONE, bisect, fill, kernel
from gpurules.backends.numba.sparse_store import Bands, Store

BAND_ITEMS = 2**14
"""A matrix of bits is counted this many items at a time, so that the counts stay in the cache."""
AT_ONCE = 4
"""How many columns of bytes, or groups of eight rows of bits, are counted together.

Four tables of 256 sums fill the first-level cache.
"""


def store_of(matrix: ItemMatrix, threads: ThreadPool) -> Store:
    if isinstance(matrix, ByteMatrix):
        return ByteStore(matrix.on_host(), threads)
    if isinstance(matrix, BitMatrix):
        return BitStore(matrix, threads)
    offsets, items = (HOST.receive(a, matrix.device) for a in (matrix.offsets, matrix.items))
    return Store(ItemMatrix(offsets, items, matrix.n_items, matrix.runs), threads)


class DenseStore(Store):
    """A store whose items keep their order, so a search cannot skip a band as rare."""

    def _bands_of(self, size: int) -> Bands:
        starts = np.r_[0 : self.matrix.n_items : size, self.matrix.n_items]
        items = np.arange(self.matrix.n_items, dtype=np.int32)
        return Bands(starts, items, np.full(len(starts) - 1, self.matrix.n_rows), items)

    def _places(self, band: int) -> HostArray:
        starts = self.bands.starts
        return self.bands.item_at[: starts[band + 1] - starts[band]].view(np.uint32)

    def _hashes(self) -> HostArray:
        return np.asarray(sampling.hash_items(np, np.arange(self.matrix.n_items)))


class ByteStore(DenseStore):
    """The store of a table, with a byte for each cell."""

    matrix: ByteMatrix

    @cached_property
    def bands(self) -> Bands:
        return self._bands_of(self.matrix.n_items)

    def mark(self, masks: HostArray, ranges: HostArray) -> None:
        data, work = (self.matrix.cells, self.matrix.starts, masks), len(ranges) * masks.shape[1]
        self.threads.split(lambda a, b: mark_bytes(*data, ranges[a:b]), len(ranges), 4 * work)

    def hash_rows(self) -> HostArray:
        matrix, sums = self.matrix, np.zeros(self.matrix.n_rows, np.uint64)
        data = (matrix.cells, matrix.starts, self._hashes())
        self.threads.split(
            lambda a, b: sum_by_row_of_bytes(*data, a, sums[a:b]), len(sums), matrix.n_entries
        )
        return sums

    def count(self, band: int, n_rows: int, counter: Counter) -> HostArray:
        gathered = (counter.rows[:n_rows], counter.numbers)
        count_bytes(self.matrix.cells, self.matrix.starts, *gathered, counter.counts)
        return self._places(band)

    def of_rows(self, rows: HostArray) -> Store:
        return ByteStore(self.matrix.of_rows(rows), self.threads)


class BitStore(DenseStore):
    """The store of dense 0/1 data, with a bit for each cell."""

    matrix: BitMatrix

    @cached_property
    def bands(self) -> Bands:
        return self._bands_of(BAND_ITEMS)

    def mark(self, masks: HostArray, ranges: HostArray) -> None:
        data, work = (self.matrix.octets, masks.view(np.uint8)), len(ranges) * self.matrix.n_rows
        self.threads.split(lambda a, b: mark_bits(*data, ranges[a:b]), len(ranges), work)

    def hash_rows(self) -> HostArray:
        octets, hashes = self.matrix.octets, self._hashes()
        sums = np.zeros(8 * len(octets), np.uint64)
        self.threads.split(
            lambda a, b: sum_by_row_of_bits(octets[a:b], hashes, sums[8 * a :]),
            len(octets),
            octets.size,
        )
        return sums[: self.matrix.n_rows]

    def count(self, band: int, n_rows: int, counter: Counter) -> HostArray:
        places, gathered = self._places(band), (counter.rows[:n_rows], counter.numbers)
        first, counts = self.bands.starts[band], counter.counts[: len(places)]
        packed = np.empty((AT_ONCE, len(counts)), np.uint8)
        count_bits(self.matrix.octets, first, *gathered, packed, counts)
        return places

    def of_rows(self, rows: HostArray) -> Store:
        return BitStore(self.matrix.of_rows(rows), self.threads)


@kernel
def mark_bytes(cells: HostArray, starts: HostArray, masks: HostArray, ranges: HostArray) -> None:
    n_rows = cells.shape[1]
    for line in range(len(ranges)):
        mask, first, stop = masks[ranges[line, 0]], ranges[line, 1], ranges[line, 2]
        column = bisect(starts, first + 1) - 1
        fill(mask, 0)
        while first < stop:
            column_cells, end = cells[column], min(stop, starts[column + 1])
            low, high = first - starts[column], end - 1 - starts[column]
            # A byte below the range wraps round, so one comparison tests both ends.
            for word in range(n_rows >> 6):
                mask[word] |= high - low >= load(column_cells, 64 * word, 64) - low
            for row in range(n_rows & -64, n_rows):
                mask[row >> 6] |= np.uint64(low <= column_cells[row] <= high) << np.uint64(row & 63)
            first, column = end, column + 1


@kernel
def sum_by_row_of_bytes(
    cells: HostArray, starts: HostArray, by_item: HostArray, first_row: int, sums: HostArray
) -> None:
    for column in range(len(cells)):
        column_cells, by_cell = cells[column, first_row:], by_item[starts[column] :]
        for row in range(len(sums)):
            sums[row] += by_cell[column_cells[row]]


@kernel
def count_bytes(
    cells: HostArray, starts: HostArray, rows: HostArray, numbers: HostArray, counts: HostArray
) -> None:
    """Count several columns at once, so that additions to a common bin can overlap."""
    n_together = len(cells) - len(cells) % AT_ONCE
    for at in range(0, n_together, AT_ONCE):
        columns = (cells[at], cells[at + 1], cells[at + 2], cells[at + 3])
        firsts = (starts[at], starts[at + 1], starts[at + 2], starts[at + 3])
        for k, row in enumerate(rows):
            four = four_of(numbers, k)
            for column in range(AT_ONCE):
                add_four(counts, firsts[column] + columns[column][row], four)
    for at in range(n_together, len(cells)):
        column_cells, first = cells[at], starts[at]
        for k, row in enumerate(rows):
            add_four(counts, first + column_cells[row], four_of(numbers, k))


@kernel
def mark_bits(octets: HostArray, mask_bytes: HostArray, ranges: HostArray) -> None:
    """Write the masks as bytes, which relies on their words being little-endian."""
    for line in range(len(ranges)):
        mask = mask_bytes[ranges[line, 0]]
        fill(mask, 0)
        for at in range(len(octets)):
            for item in range(ranges[line, 1], ranges[line, 2]):
                mask[at] |= octets[at, item]


@kernel
def sum_by_row_of_bits(octets: HostArray, by_item: HostArray, sums: HostArray) -> None:
    by_value = local((256,), np.uint64)
    for at in range(len(octets)):
        fill(by_value, 0)
        for item, octet in enumerate(octets[at]):
            by_value[octet] += by_item[item]
        for bit in range(8):
            for value in range(256):
                sums[8 * at + bit] += by_value[value] * (np.uint64(value >> bit) & ONE)


@kernel
def count_bits(
    octets: HostArray,
    first_item: int,
    rows: HostArray,
    numbers: HostArray,
    packed: HostArray,
    counts: HostArray,
) -> None:
    """Count eight rows by one look-up, in a table with the sums of each subset of them."""
    tables = local((256 * AT_ONCE, 4), np.int64)
    a, b, c, d = packed[0], packed[1], packed[2], packed[3]
    for first in range(0, len(rows), 8 * AT_ONCE):
        for table in range(AT_ONCE):
            eight = slice(first + 8 * table, min(first + 8 * table + 8, len(rows)))
            _pack(octets, first_item, rows[eight], packed[table])
            _sum_subsets(numbers[eight], tables[256 * table :])
        for at in range(np.uint64(len(counts))):
            one = load(tables, 4 * a[at], 4) + load(tables, 4 * (256 + b[at]), 4)
            other = load(tables, 4 * (512 + c[at]), 4) + load(tables, 4 * (768 + d[at]), 4)
            add_four(counts, at, one + other)


@kernel
def _pack(octets: HostArray, first_item: int, rows: HostArray, packed: HostArray) -> None:
    """Pack up to eight rows into one line of octets, so that uncovered rows cost nothing."""
    fill(packed, 0)
    for k, row in enumerate(rows):
        line, old, new = octets[row >> 3, first_item:], np.uint8(1 << (row & 7)), np.uint8(1 << k)
        for at in range(len(packed)):
            packed[at] |= new if np.uint8(line[at] & old) else np.uint8(0)


@kernel
def _sum_subsets(numbers: HostArray, table: HostArray) -> None:
    """Fill line k of the table with the sums of the rows whose bits are set in k."""
    fill(table[0], 0)
    for bit in range(len(numbers)):
        four = four_of(numbers, bit)
        for lower in range(1 << bit):
            store(table, 4 * (lower + (1 << bit)), load(table, 4 * lower, 4) + four)
