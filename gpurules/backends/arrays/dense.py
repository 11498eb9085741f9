"""Item matrices that take less memory as dense cells than as lists of items.

They make their lists on first use, so a backend that reads only lists can take them too.
"""

from functools import cached_property

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Run

_CELLS_A_BLOCK = 2**18


class ByteMatrix(ItemMatrix):
    """A table with a byte for each cell.

    ``cells[column, row]`` is the row's item minus the first item of the column's run.
    """

    WIDEST_RUN = 256

    def __init__(self, cells: Array, runs: tuple[Run, ...], device: Device = HOST) -> None:
        self.cells, self.runs, self.n_items, self.device = cells, runs, runs[-1].stop, device
        self.starts = np.array([0, *(run.stop for run in runs)], np.int32)

    @property
    def n_rows(self) -> int:
        return int(self.cells.shape[1])

    @property
    def n_entries(self) -> int:
        return int(self.cells.size)

    @cached_property
    def offsets(self) -> Array:
        with self.device.active():
            return self.device.arange(self.n_rows + 1) * len(self.runs)

    @cached_property
    def items(self) -> Array:
        device, xp = self.device, self.device.xp
        with device.active():
            items = device.zeros((self.n_rows, len(self.runs)), xp.int32)
            items += self.cells.T
            items += device.upload(self.starts[:-1])
            return xp.reshape(items, (-1,))

    def on_host(self) -> "ByteMatrix":
        return ByteMatrix(HOST.receive(self.cells, self.device), self.runs)

    def of_rows(self, rows: HostArray) -> "ByteMatrix":
        return ByteMatrix(self.cells.take(rows, axis=1), self.runs)


class BitMatrix(ItemMatrix):
    """A matrix of terms with a bit for each cell.

    Row ``r`` has an item if bit ``r % 8`` of ``octets[r // 8, item]`` is set.
    """

    FEWEST_ITEMS, MOST_CELLS_AN_ENTRY = 1024, 16
    """Narrower or sparser data is quicker to count from lists."""

    def __init__(self, octets: HostArray, offsets: HostArray) -> None:
        self.octets, self.offsets, self.n_items = octets, offsets, octets.shape[1]

    @classmethod
    def suits(cls, n_rows: int, n_items: int, n_entries: int) -> bool:
        is_dense = n_rows * n_items <= cls.MOST_CELLS_AN_ENTRY * n_entries
        return is_dense and n_items >= cls.FEWEST_ITEMS

    @classmethod
    def of_ones(cls, array: HostArray, offsets: HostArray) -> "BitMatrix":
        """Pack the cells that equal 1. ``offsets`` is their running count by row."""
        octets = np.zeros((-(-len(array) // 8), array.shape[1]), np.uint8)
        for bit in range(8):
            ones = (array[bit::8] == 1).view(np.uint8)
            ones *= 1 << bit
            octets[: len(ones)] |= ones
        return cls(octets, offsets)

    @property
    def n_entries(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def items(self) -> HostArray:
        items, step = np.empty(self.n_entries, np.int32), max(_CELLS_A_BLOCK // self.n_items, 1)
        for first in range(0, self.n_rows, step):
            stop = min(first + step, self.n_rows)
            cells = np.flatnonzero(self._flags(np.arange(first, stop)))
            # NumPy divides by a constant several times faster than it takes the remainder.
            cells -= cells // self.n_items * self.n_items
            items[self.offsets[first] : self.offsets[stop]] = cells
        return items

    def of_rows(self, rows: HostArray) -> "BitMatrix":
        octets = np.zeros((-(-len(rows) // 8), self.n_items), np.uint8)
        for bit in range(8):
            flags = self._flags(rows[bit::8]).view(np.uint8)
            octets[: len(flags)] |= flags << bit
        return BitMatrix(octets, np.r_[0, np.cumsum(np.diff(self.offsets)[rows])])

    def _flags(self, rows: HostArray) -> HostArray:
        row_bits = (1 << (rows & 7)).astype(np.uint8)
        return np.asarray(self.octets[rows >> 3] & row_bits[:, None] != 0)
