"""What every way of holding the matrix offers."""

from abc import ABC, abstractmethod
from typing import Self

from gpurules.backends.arrays.device import Array
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.cuda.lines import Amounts, Lines, Touched


class Store(ABC):
    """An item's *position* is where the store counts it."""

    item_at: Array
    position_of: Array
    n_frequent: Array
    """int64 ``[1]``: the positions from here on are those of rare terms, the rarest last."""

    def __init__(self, device: CudaDevice, matrix: ItemMatrix) -> None:
        self.device, self.n_rows, self.n_items = device, matrix.n_rows, matrix.n_items

    @classmethod
    @abstractmethod
    def bytes_needed(cls, device: CudaDevice, matrix: ItemMatrix) -> int:
        """For the entries, also while they are being stored."""

    @classmethod
    def pieces_a_line(cls, device: CudaDevice, matrix: ItemMatrix) -> int:
        """The room that it takes to list a line's rows."""
        return 0

    @abstractmethod
    def row_bytes(self) -> Array | int:
        """What `of_rows` takes for the entries of each row, also while it stores them."""

    @abstractmethod
    def of_rows(self, rows: Array) -> Self:
        """A store of just these int64 rows. It may wait for the GPU."""

    @abstractmethod
    def mark(self, masks: Array, ranges: Array) -> None:
        """See `Backend.mark`. The ranges are flat."""

    @abstractmethod
    def count(self, lines: Lines, amounts: Amounts, counts: Array) -> Touched:
        """Add to ``counts[line, position]``. If amounts are weights, the sizes have their sums."""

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
        """uint64 a row of a mask: the sum, or the lowest, of its items' values, by position."""

    def _everywhere(self, sizes: Array) -> Touched:
        return Touched(self.item_at, sizes, 0, sizes, 1)
