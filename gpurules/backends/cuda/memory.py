"""What a fit holds on a GPU, and how many covers that leaves room to count at once."""

from gpurules.backends import bits
from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.device import HOST
from gpurules.backends.matrix import ItemMatrix
from gpurules.errors import BackendError

BYTES_AN_ITEM = 160  # the layout, both orders, the columns' offsets, and a ranking being sorted
BYTES_A_PIECE = 16
BYTES_A_SCORE = 6  # a row's score and gradient in one class
MOST_ROWS = 2**31 - 1


class MemoryPlan:
    """The budget is the user's, or all that is free. A *line* is one group of one job."""

    def __init__(self, device: CudaDevice, matrix: ItemMatrix, budget: int | None) -> None:
        if max(matrix.n_rows, matrix.n_items) > MOST_ROWS:
            raise BackendError(f"a GPU takes at most {MOST_ROWS:,} rows, and as many features")
        self._free = device.free_bytes()
        self._budget = min(budget or self._free, self._free)
        self.pieces_a_line = matrix.n_rows + matrix.n_entries // device.tuning.piece_entries
        self._line = 8 * matrix.n_items + BYTES_A_PIECE * self.pieces_a_line
        self._mask, self._n_rows = 8 * bits.word_count(matrix.n_rows), matrix.n_rows
        # The entries are held by row and by column. Those from a second GPU are copied first.
        is_copied = matrix.device is not HOST and matrix.device.place != device.place
        self._data = (
            (12 if is_copied else 8) * matrix.n_entries
            + 12 * matrix.n_rows
            + BYTES_AN_ITEM * matrix.n_items
        )

    def hold_scores(self, n_classes: int) -> None:
        self._data += BYTES_A_SCORE * n_classes * self._n_rows

    def lines_at_once(self, n_masks: int) -> int:
        """At least the two of one job. Raises `BackendError` if even those do not fit."""
        held = self._data + n_masks * self._mask
        needed = held + 2 * self._line
        if needed > self._budget:
            allowed = f", and memory_budget is {self._budget:,}" * (self._budget < self._free)
            raise BackendError(
                f"this fit needs {needed:,} bytes of GPU memory; {self._free:,} are free{allowed}"
            )
        # The other half is for results, rankings and the masks still to come.
        return max(2, (self._budget - held) // 2 // self._line)
