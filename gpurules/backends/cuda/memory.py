"""How much memory a fit holds on a GPU, and how many covers it can then count at once."""

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.cuda.stores import Store
from gpurules.errors import BackendError

BYTES_AN_ITEM = 160
"""An item has its layout, its position, its column's offset, and room in a ranking's sort."""
BYTES_A_ROW = 24
"""A row has its offset, its weight, its target, and its hash or lowest key."""
BYTES_A_PIECE = 16
BYTES_A_SCORE = 12
"""In each output, a row has a score, a gradient and a curvature."""
BYTES_A_CANDIDATE = 80
"""In each job, an item has four sums and a place in the list of offers."""
MASKS_A_SKETCH = 8 * 48
"""Hashing and sorting takes 48 bytes for each row, which is as much as this many masks."""
MOST_ROWS = 2**31 - 1


class MemoryPlan:
    """Divides the user's budget, or else all the free memory. A *line* is one group of one job."""

    def __init__(
        self, device: CudaDevice, matrix: ItemMatrix, store: type[Store], budget: int | None
    ) -> None:
        if max(matrix.n_rows, matrix.n_items) > MOST_ROWS:
            raise BackendError(f"a GPU takes at most {MOST_ROWS:,} rows, and as many features")
        self._free = device.free_bytes()
        self._budget = min(budget or self._free, self._free)
        self._pieces = BYTES_A_PIECE * store.pieces_a_line(device, matrix)
        self._n_items, self._scores = matrix.n_items, 0
        self._mask, self._n_rows = 8 * bits.word_count(matrix.n_rows), matrix.n_rows
        self._data = store.bytes_needed(device, matrix) + BYTES_AN_ITEM * matrix.n_items
        self._data += BYTES_A_ROW * matrix.n_rows
        self.mask_bytes = max(self._budget - self._data, 0) // 16
        """See `Backend.mask_bytes`."""

    def hold_scores(self, n_outputs: int) -> bool:
        """Keep room for the scores of this many outputs, and return whether that room has grown."""
        held = self._scores
        self._scores = max(held, BYTES_A_SCORE * n_outputs * self._n_rows)
        return self._scores > held

    def has_room_for_subset(self, n_rows: int, n_bytes: int, n_masks: int) -> bool:
        """A subset may take a quarter of the spare memory. Its entries take ``n_bytes``."""
        n_bytes += BYTES_A_ROW * n_rows + BYTES_AN_ITEM * self._n_items // 2
        n_bytes += 8 * bits.word_count(n_rows) * n_masks
        return n_bytes <= (self._budget - self._held(n_masks)) // 4

    def lines_at_once(self, n_masks: int) -> int:
        """How many lines can be counted at once. It is at least two, for one job."""
        return self._at_once(n_masks, 8 * self._n_items + self._pieces, 2)

    def gradient_jobs_at_once(self, n_masks: int, with_pieces: bool) -> int:
        pieces = self._pieces * with_pieces
        return self._at_once(n_masks, BYTES_A_CANDIDATE * self._n_items + pieces, 1)

    def _held(self, n_masks: int) -> int:
        return self._data + self._scores + n_masks * self._mask

    def _at_once(self, n_masks: int, bytes_each: int, fewest: int) -> int:
        """How many things of this size fit. Raise `BackendError` if not even ``fewest`` do."""
        held = self._held(n_masks)
        needed = held + fewest * bytes_each
        if needed > self._budget:
            allowed = f", and memory_budget is {self._budget:,}" * (self._budget < self._free)
            raise BackendError(
                f"this fit needs {needed:,} bytes of GPU memory; {self._free:,} are free{allowed}"
            )
        # The other half is for results, rankings, a subset and the masks still to come.
        return max(fewest, (self._budget - held) // 2 // max(bytes_each, 1))
