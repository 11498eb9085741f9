"""Tables as a byte a cell, and dense 0/1 data as a bit a cell. Positions are the items."""

from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import Self

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.dense import ByteMatrix
from gpurules.backends.arrays.device import Array
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.cuda.lines import Amounts, Lines, Touched
from gpurules.backends.cuda.stores.store import Store

# Bits take less memory than lists from one entry in 64 cells on, but a small cover reads more.
MOST_CELLS_AN_ENTRY = 16


class DenseStore(Store):
    cells: Array

    def __init__(self, device: CudaDevice, matrix: ItemMatrix) -> None:
        super().__init__(device, matrix)
        xp = device.xp
        self.item_at = self.position_of = xp.astype(device.arange(self.n_items), xp.int32)
        self.n_frequent = device.full(1, self.n_items, xp.int64)

    def of_rows(self, rows: Array) -> Self:
        store = copy(self)
        store.n_rows, store.cells = rows.shape[0], self._cells_of(rows)
        return store

    def count(self, lines: Lines, amounts: Amounts, counts: Array) -> Touched:
        device = self.device
        sizes = device.zeros((lines.n_lines + 1, 3), device.xp.int64)
        if not amounts.n_outputs:
            device.launch("weigh", lines.grid(device), *lines, amounts.weights, False, sizes, 3)
        self._count(lines, amounts, counts)
        return self._everywhere(sizes)

    @abstractmethod
    def _count(self, lines: Lines, amounts: Amounts, counts: Array) -> None: ...

    @abstractmethod
    def _cells_of(self, rows: Array) -> Array: ...


def _chunks(device: CudaDevice, matrix: ItemMatrix) -> Iterator[tuple[Array, int, int]]:
    """The items a part at a time, so that they never all take 4 bytes: also its start and size."""
    for start in range(0, matrix.n_entries, device.tuning.chunk_entries):
        stop = min(start + device.tuning.chunk_entries, matrix.n_entries)
        yield device.receive(matrix.items[start:stop], matrix.device), start, stop - start


def _chunk_bytes(device: CudaDevice, matrix: ItemMatrix) -> int:
    """A chunk is still held while the next one arrives."""
    return 4 * min(2 * device.tuning.chunk_entries, matrix.n_entries)


class ByteStore(DenseStore):
    """``cells[row, column]`` is the row's item, less the column's first."""

    def __init__(self, device: CudaDevice, matrix: ItemMatrix) -> None:
        super().__init__(device, matrix)
        starts = np.array([*(run.start for run in matrix.runs), self.n_items], np.int32)
        self._n_columns, self._widest = len(matrix.runs), int(np.diff(starts).max())
        column_of = np.repeat(np.arange(self._n_columns), np.diff(starts))
        self._starts, self._column_of = device.upload_tables(starts, column_of)
        self.cells = device.empty((self.n_rows, self._n_columns), device.xp.uint8)
        if isinstance(matrix, ByteMatrix):
            step = max(device.tuning.chunk_entries // self.n_rows, 1)
            for first in range(0, self._n_columns, step):
                columns = slice(first, min(first + step, self._n_columns))
                self.cells[:, columns] = device.receive(matrix.cells[columns, :], matrix.device).T
            return
        for chunk in _chunks(device, matrix):
            grid = device.grid_for(chunk[-1])
            device.launch("store_bytes", grid, *self._table, self._column_of, *chunk)

    @staticmethod
    def suits(matrix: ItemMatrix) -> bool:
        widths = [run.stop - run.start for run in matrix.runs]
        return sum(widths) == matrix.n_items > 0 and max(widths) <= 256

    @classmethod
    def bytes_needed(cls, device: CudaDevice, matrix: ItemMatrix) -> int:
        return matrix.n_entries + _chunk_bytes(device, matrix)

    def row_bytes(self) -> int:
        return self._n_columns

    def mark(self, masks: Array, ranges: Array) -> None:
        device, n_words, n_ranges = self.device, masks.shape[1], ranges.size // 3
        marked = (masks, n_words, ranges, n_ranges, self.n_rows)
        grid = device.grid_for(32 * n_ranges * n_words)
        device.launch("mark_bytes", grid, *marked, *self._table, self._column_of)

    def fold_rows(self, masks: Array, literal: int, values: Array, lowest: bool) -> Array:
        device, folded = self.device, self.device.empty(self.n_rows, self.device.xp.uint64)
        fold = (masks, masks.shape[1], literal, values, lowest, folded)
        device.launch("fold_bytes", device.grid_for(self.n_rows), *fold, *self._table)
        return folded

    def _count(self, lines: Lines, amounts: Amounts, counts: Array) -> None:
        device = self.device
        band = max(1, device.tuning.hot_items // amounts.n_sums // self._widest)
        n_histograms = lines.n_lines * -(-self._n_columns // band)
        shares = min(device.blocks_for(lines.n_words), device.resident_blocks // n_histograms + 1)
        sums = (counts, self.n_items, band, shares)
        device.launch("count_bytes", n_histograms * shares, *lines, *amounts, *self._table, *sums)

    def _cells_of(self, rows: Array) -> Array:
        return self.device.xp.take(self.cells, rows, axis=0)

    @property
    def _table(self) -> tuple[Array, int, Array]:
        return self.cells, self._n_columns, self._starts


class BitStore(DenseStore):
    """``cells[word, item]`` is a word of the item's mask, so a warp reads 32 items at once."""

    def __init__(self, device: CudaDevice, matrix: ItemMatrix) -> None:
        super().__init__(device, matrix)
        self.cells = device.zeros((bits.word_count(self.n_rows), self.n_items), device.xp.uint64)
        by_row = (device.receive(matrix.offsets, matrix.device), self.n_rows)
        for chunk in _chunks(device, matrix):
            device.launch("store_bits", device.grid_for(chunk[-1]), *self._table, *by_row, *chunk)

    @staticmethod
    def suits(matrix: ItemMatrix) -> bool:
        n_cells = 64 * bits.word_count(matrix.n_rows) * matrix.n_items
        return 0 < n_cells <= MOST_CELLS_AN_ENTRY * matrix.n_entries

    @classmethod
    def bytes_needed(cls, device: CudaDevice, matrix: ItemMatrix) -> int:
        return 8 * bits.word_count(matrix.n_rows) * matrix.n_items + _chunk_bytes(device, matrix)

    def row_bytes(self) -> int:
        return -(-self.n_items // 8)

    def mark(self, masks: Array, ranges: Array) -> None:
        device, n_words, n_ranges = self.device, masks.shape[1], ranges.size // 3
        marked = (masks, n_words, ranges, n_ranges)
        device.launch("mark_bits", device.grid_for(n_ranges * n_words), *marked, *self._table)

    def fold_rows(self, masks: Array, literal: int, values: Array, lowest: bool) -> Array:
        device, folded = self.device, self.device.empty(self.n_rows, self.device.xp.uint64)
        fold = (masks, masks.shape[1], literal, values, lowest, folded)
        device.launch("fold_bits", device.grid_for(32 * self.n_rows), *fold, *self._table)
        return folded

    def _count(self, lines: Lines, amounts: Amounts, counts: Array) -> None:
        device, span = self.device, -(-self.device.tuning.stretch // 16)
        grid = device.grid_for(lines.n_lines * self.n_items * -(-lines.n_words // span))
        device.launch("count_bits", grid, *lines, *amounts, *self._table, counts, span)

    def _cells_of(self, rows: Array) -> Array:
        device, n_rows = self.device, rows.shape[0]
        cells = device.empty((bits.word_count(n_rows), self.n_items), device.xp.uint64)
        masks, listed = (self.cells, 1, cells, 1, self.n_items), (self.item_at, self.n_items)
        device.launch("take_rows", device.grid_for(cells.size), *masks, *listed, rows, n_rows)
        return cells

    @property
    def _table(self) -> tuple[Array, int]:
        return self.cells, self.n_items
