"""Any matrix, as lists of entries by row and by column."""

from typing import Self

import numpy as np

from gpurules.backends.arrays.device import HOST, Array
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.cuda.device import WAVES, CudaDevice
from gpurules.backends.cuda.lines import Amounts, Lines, Touched
from gpurules.backends.cuda.stores.store import Store


class SparseStore(Store):
    """Positions go by falling frequency. ``entries`` has those of the rows."""

    def __init__(self, device: CudaDevice, matrix: ItemMatrix) -> None:
        super().__init__(device, matrix)
        self._runs = matrix.runs
        self.offsets = device.receive(matrix.offsets, matrix.device)
        self.n_entries, self._capacity = matrix.n_entries, self.pieces_a_line(device, matrix)
        self.column_offsets, self.column_rows = self._transpose(matrix)
        # Lanes that read a row together: a power of two, so that none straddle warps.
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
