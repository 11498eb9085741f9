"""The three ways to hold the matrix on a GPU: as lists of entries, as bytes and as bits."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import Self

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.dense import ByteMatrix
from gpurules.backends.arrays.device import HOST, Array
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.cuda.device import WAVES, Amounts, CudaDevice, Lines, Touched

# Bits take less memory than lists once one cell in 64 is set. The limit is stricter because a small
# cover reads more from bits than from lists.
MOST_CELLS_AN_ENTRY = 16


class Store(ABC):
    """The operations that read the matrix. An item's *position* is its index in the counts."""

    item_at: Array
    position_of: Array
    n_frequent: Array
    """An int64 ``[1]``. The positions from this one on are rare terms, the rarest last."""

    def __init__(self, device: CudaDevice, matrix: ItemMatrix) -> None:
        self.device, self.n_rows, self.n_items = device, matrix.n_rows, matrix.n_items

    @classmethod
    @abstractmethod
    def bytes_needed(cls, device: CudaDevice, matrix: ItemMatrix) -> int:
        """The peak memory of the entries, including that of building the store."""

    @classmethod
    def pieces_a_line(cls, device: CudaDevice, matrix: ItemMatrix) -> int:
        """The most pieces that it can take to list a line's rows: see ``Piece`` in count.cu."""
        return 0

    @abstractmethod
    def row_bytes(self) -> Array | int:
        """The peak memory that `of_rows` needs for the entries of each row."""

    @abstractmethod
    def of_rows(self, rows: Array) -> Self:
        """Make a store of just these int64 rows. It may wait for the GPU."""

    @abstractmethod
    def mark(self, masks: Array, ranges: Array) -> None:
        """See `Backend.mark`. The table of ranges has been flattened."""

    @abstractmethod
    def count(self, lines: Lines, amounts: Amounts, counts: Array) -> Touched:
        """Add to ``counts[line, position]``. When it adds weights, the sizes get their totals."""

    def count_outputs(
        self, lines: Lines, amounts: Amounts, counts: Array, skips_rare: bool
    ) -> Touched:
        """`count` for lines that have all the rows of their outputs."""
        return self.count(lines, amounts, counts)

    def offer_rare(self, listing: tuple[Array, ...], n_lines: int, amounts: Amounts) -> None:
        """List the terms that `count_outputs` has skipped: see ``offer_rare`` in gains.cu."""
        return

    @abstractmethod
    def fold_rows(self, masks: Array, literal: int, values: Array, lowest: bool) -> Array:
        """For each row of a mask, take the sum or the minimum of its items' uint64 values.

        ``values`` is indexed by position.
        """

    def _everywhere(self, sizes: Array) -> Touched:
        """Say that any position may have counts, since no pieces were listed."""
        return Touched(self.item_at, sizes, 0, sizes, 1)


class SparseStore(Store):
    """Any matrix, as lists of entries by row and by column.

    Positions go by falling frequency, and ``entries`` has the positions of each row's items.
    """

    def __init__(self, device: CudaDevice, matrix: ItemMatrix) -> None:
        super().__init__(device, matrix)
        self._runs = matrix.runs
        self.offsets = device.receive(matrix.offsets, matrix.device)
        self.n_entries, self._capacity = matrix.n_entries, self.pieces_a_line(device, matrix)
        self.column_offsets, self.column_rows = self._transpose(matrix)
        # This many lanes read a row together. It is a power of two, so they never straddle warps.
        self._subwarp = min(32, 1 << (self.n_entries // self.n_rows // 2).bit_length())

    @classmethod
    def bytes_needed(cls, device: CudaDevice, matrix: ItemMatrix) -> int:
        # The entries of a second GPU are copied first.
        is_copied = matrix.device is not HOST and matrix.device.place != device.place
        return (12 if is_copied else 8) * matrix.n_entries

    @classmethod
    def pieces_a_line(cls, device: CudaDevice, matrix: ItemMatrix) -> int:
        return matrix.n_rows + matrix.n_entries // device.tuning.piece_entries

    def row_bytes(self) -> Array:
        return 12 * (self.offsets[1:] - self.offsets[:-1])

    def of_rows(self, rows: Array) -> Self:
        device, xp, n_rows = self.device, self.device.xp, rows.shape[0]
        lengths = xp.take(self.offsets, rows + 1) - xp.take(self.offsets, rows)
        offsets = xp.cumulative_sum(lengths, include_initial=True)
        items = device.empty(int(device.download(offsets[-1:])[0]), xp.int32)
        by_row, grid = (self.offsets, self.entries, self.item_at), device.grid_for(32 * n_rows)
        device.launch("take_entries", grid, *by_row, rows, n_rows, offsets, items)
        return type(self)(device, ItemMatrix(offsets, items, self.n_items, self._runs, device))

    def mark(self, masks: Array, ranges: Array) -> None:
        device, n_ranges = self.device, ranges.size // 3
        marked = (masks, masks.shape[1], ranges)
        device.launch("blank", device.grid_for(n_ranges * masks.shape[1]), *marked, n_ranges)
        # A range may hold every row, and the host does not know which ranges are long.
        blocks = min(device.blocks_for(self.n_rows), WAVES * device.resident_blocks // n_ranges + 1)
        columns = (self.column_offsets, self.column_rows)
        device.launch("mark", n_ranges * blocks, *marked, blocks, *columns)

    def count(self, lines: Lines, amounts: Amounts, counts: Array) -> Touched:
        device, n_lines = self.device, lines.n_lines
        sizes = device.zeros((n_lines + 1, 3), device.xp.int64)
        pieces = (device.empty((n_lines, self._capacity, 2), device.xp.int64), self._capacity)
        by_row = (amounts.weights, self.offsets)
        device.launch("gather", lines.grid(device), *lines, *by_row, *pieces, sizes)
        most_entries = n_lines // lines.n_groups * self.n_entries
        useful = most_entries // device.tuning.least_entries_a_block + 1
        grid = n_lines + min(useful, device.resident_blocks)
        touched = Touched(self.entries, *pieces, sizes, self._subwarp)
        device.launch("count", grid, *touched, counts, self.n_items, n_lines, *amounts)
        return touched

    def count_outputs(
        self, lines: Lines, amounts: Amounts, counts: Array, skips_rare: bool
    ) -> Touched:
        device, columns = self.device, (self.column_offsets, self.column_rows, self.position_of)
        grid = device.grid_for(lines.n_lines * device.stretches(self.n_entries))
        counted = (self.n_frequent, skips_rare, counts, self.n_items)
        device.launch("sum_columns", grid, lines.n_lines, *amounts, *columns, *counted)
        return self._everywhere(device.empty(0, device.xp.int64))

    def offer_rare(self, listing: tuple[Array, ...], n_lines: int, amounts: Amounts) -> None:
        device, columns = self.device, (self.column_offsets, self.column_rows, self.item_at)
        grid = max(device.grid_for(n_lines * self.n_items), device.blocks_for(n_lines))
        device.launch("offer_rare", grid, *listing, *amounts, *columns, self.n_frequent)

    def fold_rows(self, masks: Array, literal: int, values: Array, lowest: bool) -> Array:
        device, folded = self.device, self.device.empty(self.n_rows, self.device.xp.uint64)
        fold = (masks, masks.shape[1], literal, values, lowest, folded)
        grid = device.grid_for(32 * masks.shape[1])
        device.launch("fold_entries", grid, *fold, self.offsets, self.entries)
        return folded

    def _transpose(self, matrix: ItemMatrix) -> tuple[Array, Array]:
        device, xp = self.device, self.device.xp
        items = device.receive(matrix.items, matrix.device)
        n_tiles = -(-self.n_entries // device.tuning.tile_entries)
        by_row = (items, self.n_entries, self.n_items)
        frequencies = device.zeros(self.n_items, xp.uint32)
        device.launch("count_frequencies", n_tiles, *by_row, frequencies)
        frequencies = xp.astype(frequencies, xp.int64)
        offsets = xp.cumulative_sum(frequencies, include_initial=True)
        # A table's items never rank as rare: a threshold needs the sums of all its bins.
        floor = np.zeros(self.n_items, np.int32)
        for run in self._runs:
            floor[run.start : run.stop] = device.tuning.stretch + 1
        ranks = xp.maximum(frequencies, device.upload(floor)) if self._runs else frequencies
        self.n_frequent = xp.sum(xp.astype(ranks > device.tuning.stretch, xp.int64), keepdims=True)
        order = xp.argsort(-ranks, stable=True)
        self.item_at = xp.astype(order, xp.int32)
        self.position_of = xp.astype(xp.argsort(order), xp.int32)

        self.entries = items if matrix.device is HOST else device.empty(self.n_entries, xp.int32)
        rows = device.empty(self.n_entries, xp.int32)
        columns = (self.position_of, offsets[order], device.zeros(self.n_items, xp.uint32))
        device.launch(
            "transpose", n_tiles, self.offsets, self.n_rows, *by_row, *columns, self.entries, rows
        )
        return offsets, rows


class DenseStore(Store):
    """A store with a cell for every row and item or column. Positions are the items themselves."""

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
    """Upload the items a chunk at a time to save memory. Yield each with its start and size."""
    for start in range(0, matrix.n_entries, device.tuning.chunk_entries):
        stop = min(start + device.tuning.chunk_entries, matrix.n_entries)
        yield device.receive(matrix.items[start:stop], matrix.device), start, stop - start


def _chunk_bytes(device: CudaDevice, matrix: ItemMatrix) -> int:
    """The memory of two chunks, since one is still held while the next arrives."""
    return 4 * min(2 * device.tuning.chunk_entries, matrix.n_entries)


class ByteStore(DenseStore):
    """A table. ``cells[row, column]`` is the row's item minus the column's first item."""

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
    """Dense 0/1 data as ``cells[word, item]``, so that a warp reads a word of 32 items at once."""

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
