"""What a fit holds on a GPU, and how many covers that leaves room to count at once."""

from gpurules.backends import bits
from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.device import HOST
from gpurules.backends.matrix import ItemMatrix
from gpurules.errors import BackendError

BYTES_AN_ITEM = 160  # the layout, both orders, the columns' offsets, and a ranking being sorted
BYTES_A_PIECE = 16
BYTES_A_SCORE = 12  # a row's score, gradient and curvature in one output
BYTES_A_CANDIDATE = 80  # an item's four sums in one job, and its place in the list of offers
MOST_ROWS = 2**31 - 1


class MemoryPlan:
    """The budget is the user's, or all that is free. A *line* is one group of one job."""

    def __init__(self, device: CudaDevice, matrix: ItemMatrix, budget: int | None) -> None:
        if max(matrix.n_rows, matrix.n_items) > MOST_ROWS:
            raise BackendError(f"a GPU takes at most {MOST_ROWS:,} rows, and as many features")
        self._free = device.free_bytes()
        self._budget = min(budget or self._free, self._free)
        self.pieces_a_line = matrix.n_rows + matrix.n_entries // device.tuning.piece_entries
        self._n_items, self._scores = matrix.n_items, 0
        self._mask, self._n_rows = 8 * bits.word_count(matrix.n_rows), matrix.n_rows
        # The entries are held by row and by column. Those from a second GPU are copied first.
        is_copied = matrix.device is not HOST and matrix.device.place != device.place
        self._data = (
            (12 if is_copied else 8) * matrix.n_entries
            + 12 * matrix.n_rows
            + BYTES_AN_ITEM * matrix.n_items
        )

    def hold_scores(self, n_outputs: int) -> None:
        self._scores = max(self._scores, BYTES_A_SCORE * n_outputs * self._n_rows)

    def lines_at_once(self, n_masks: int) -> int:
        """At least the two of one job."""
        return self._at_once(n_masks, 8 * self._n_items + BYTES_A_PIECE * self.pieces_a_line, 2)

    def gradient_jobs_at_once(self, n_masks: int, with_pieces: bool) -> int:
        pieces = BYTES_A_PIECE * self.pieces_a_line * with_pieces
        return self._at_once(n_masks, BYTES_A_CANDIDATE * self._n_items + pieces, 1)

    def _at_once(self, n_masks: int, bytes_each: int, fewest: int) -> int:
        """Raises `BackendError` if not even the fewest fit."""
        held = self._data + self._scores + n_masks * self._mask
        needed = held + fewest * bytes_each
        if needed > self._budget:
            allowed = f", and memory_budget is {self._budget:,}" * (self._budget < self._free)
            raise BackendError(
                f"this fit needs {needed:,} bytes of GPU memory; {self._free:,} are free{allowed}"
            )
        # The other half is for results, rankings and the masks still to come.
        return max(fewest, (self._budget - held) // 2 // max(bytes_each, 1))
