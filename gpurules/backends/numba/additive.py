"""The operations on an additive model, on all the rows or on a compact copy of a sample."""

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.arrays.threads import parts
from gpurules.backends.contract import AdditiveModel, Jobs, Layout, PairReduction, Reduction
from gpurules.backends.losses import LOSSES, SOFTMAX
from gpurules.backends.numba import derivatives
from gpurules.backends.numba.derivatives import AS_MASK, Block, RuleRows, overlaps, room_for
from gpurules.backends.numba.gradient_jobs import GradientJobs
from gpurules.backends.numba.gradients_by_row import Batch
from gpurules.backends.numba.intrinsics import bit_count
from gpurules.backends.numba.kernels import ONE, aligned_zeros, fill, kernel
from gpurules.backends.numba.pairs import reduce_pairs
from gpurules.backends.numba.sparse_store import Store
from gpurules.backends.reference.local import RowSubset, forget_in_subsets

CELLS_A_BLOCK, FEWEST_WORDS = 2**18, 16
SUBSET_FROM_ROWS = 2**12
MOST_SUBSETS = 8


class AdditiveOperations:
    """The operations on one store. They cache the rules' rows and the last model's derivatives."""

    def __init__(self, store: Store, weights: HostArray, values: HostArray, layout: Layout) -> None:
        self.store, self.matrix, self.threads = store, store.matrix, store.threads
        # Vectors read whole words of rows.
        self.weights, self.values = (np.pad(a, (0, -len(a) % 64)) for a in (weights, values))
        self.layout, self._rule_rows = layout, RuleRows(self.weights, self.threads)
        self._blocks: dict[tuple[int, int], Block] = {}
        self._jobs = GradientJobs(store, self.weights, layout)
        self._derived, self._derived_for = np.empty((0, 0), np.int64), list[object]()

    def forget(self, slots: HostArray) -> None:
        """Note that the masks in these slots have changed."""
        self._rule_rows.forget(slots)

    def derivatives(self, masks: HostArray, model: AdditiveModel, width: int) -> HostArray:
        return self._derive(masks, model, width, is_kept=width > 0)

    def reduce(
        self, masks: HostArray, model: AdditiveModel, covers: HostArray, reduction: Reduction
    ) -> HostArray:
        derived, outputs = self._derived_by(masks, model), covers[:, 0].astype(np.int64)
        literals = np.column_stack([model.truth[outputs], model.rows[outputs], covers[:, 1:]])
        return self._jobs.reduce(Batch(masks, derived, outputs, literals), reduction)

    def reduce_weights(self, masks: HostArray, jobs: Jobs, reduction: Reduction) -> HostArray:
        """`reduce` without a model, for jobs whose only group is all the rows."""
        derived = np.zeros((1, len(self.weights)), np.int64)
        outputs = np.zeros(len(jobs.table), int)
        return self._jobs.reduce(Batch(masks, derived, outputs, jobs.table), reduction)

    def reduce_pairs(
        self,
        masks: HostArray,
        model: AdditiveModel,
        outputs: HostArray,
        literals: HostArray,
        reduction: PairReduction,
    ) -> HostArray:
        derived = self._derived_by(masks, model)
        return reduce_pairs(self.threads, masks, derived, outputs, literals, reduction)

    def _derived_by(self, masks: HostArray, model: AdditiveModel) -> HostArray:
        """Each row's packed gradient and curvature in each output, cached for the last model."""
        if self._derived_for != _identity(model):
            self._derive(masks, model, 0, is_kept=True)
        return self._derived

    def _derive(
        self, masks: HostArray, model: AdditiveModel, width: int, is_kept: bool
    ) -> HostArray:
        """See `Backend.derivatives`. With ``is_kept``, the derivatives of each row are stored."""
        n_outputs, n_rows, literal = len(model.start), len(self.weights), model.rules[:, 1]
        outputs = model.output_table()
        bounds = self._rule_rows.bounds(masks, literal.astype(np.int64))
        rules = np.column_stack([literal, model.points, bounds, bounds])
        if is_kept and len(self._derived) != n_outputs:
            self._derived = aligned_zeros(n_outputs * n_rows).reshape(n_outputs, n_rows)
        derived = self._derived if is_kept else self._derived[:0]
        self._derived_for = _identity(model) if is_kept else self._derived_for

        n_words, shape = masks.shape[1], (n_outputs + len(rules), 3 + width)
        n_entries, entries_each = _work(n_outputs, n_rows, bounds, width), 4 * shape[0] * shape[1]
        n_threads = min(self.threads.count_for(n_entries, entries_each), n_words)
        sums = np.zeros((n_threads, *shape), np.int64)
        derive, table = derivatives.derive_with(model.loss), LOSSES[model.loss].table
        listed, span = self._rule_rows.rows, n_outputs if model.loss == SOFTMAX else 1
        block_words = min(max(CELLS_A_BLOCK // (64 * span), FEWEST_WORDS), n_words)

        def work(words: tuple[int, int], thread: int) -> None:
            if (span, thread) not in self._blocks:
                self._blocks[span, thread] = Block.of(span, 64 * block_words)
            lists, block = (outputs, rules.copy(), listed), self._blocks[span, thread]
            by_row = (masks, self.weights, self.values)
            derive(*by_row, *lists, table, model.shift, words, block, derived, sums[thread])
            if width:
                room = room_for(width, words)
                overlaps(masks, *lists, words, derived, sums[thread, n_outputs:], room)

        self.threads.each(work, parts(n_words, n_threads, n_entries, entries_each), n_threads)
        return np.asarray(sums[0] if n_threads == 1 else sums.sum(axis=0))


def _work(n_outputs: int, n_rows: int, bounds: HostArray, width: int) -> float:
    """Estimate the work in entries, by measured factors. A mask counts as a third of the rows."""
    n_listed = int((bounds[:, 1] - bounds[:, 0]).sum())
    n_masked = n_rows * np.count_nonzero(bounds[:, 0] == AS_MASK)
    overlapping = (n_listed + n_masked / 3) * (2 + width / 32) if width else 0
    return float(4 * n_rows * n_outputs + 2 * n_listed + n_masked / 4 + overlapping)


def _identity(model: AdditiveModel) -> list[object]:
    arrays = (model.truth, model.rows, model.start, model.points)
    return [model.key, model.loss, *(array.tobytes() for array in arrays)]


class Subsets:
    """The compact copies of the last few small sets of rows that models were fitted on."""

    def __init__(self, whole: AdditiveOperations) -> None:
        self._whole, self._by_literal = whole, dict[int, Subset | None]()
        self._is_used = False

    def forget(self, slots: HostArray) -> None:
        """Note that the masks in these slots have changed."""
        # Other learners change masks thousands of times a second, and must not pay for this.
        if not self._is_used:
            return
        self._whole.forget(slots)
        forget_in_subsets(self._by_literal, slots)

    def holding(
        self, masks: HostArray, model: AdditiveModel, *others: HostArray
    ) -> tuple[AdditiveOperations, HostArray]:
        """The operations and masks to use for a model: those of its subset, if it has one.

        ``others`` are further literals that the caller will read.
        """
        self._is_used = True
        literal, n_rows = model.shared_rows, self._whole.matrix.n_rows
        if n_rows < SUBSET_FROM_ROWS or literal is None:
            return self._whole, masks
        if literal not in self._by_literal:
            if len(self._by_literal) == MOST_SUBSETS:
                del self._by_literal[next(iter(self._by_literal))]
            members = (masks[literal >> 1] ^ np.uint64(-(literal & 1) % 2**64)) & masks[0]
            is_small = Subset.pays_for(int(np.bitwise_count(members).sum()), n_rows)
            self._by_literal[literal] = Subset(self._whole, members) if is_small else None
        if (subset := self._by_literal[literal]) is None:
            return self._whole, masks
        return subset.operations, subset.masks_with(masks, model.literals, *others)


class Subset(RowSubset):
    def __init__(self, whole: AdditiveOperations, members: HostArray) -> None:
        sizes = np.bitwise_count(members)
        self._members, self._before = members, np.cumsum(sizes, dtype=np.uint64) - sizes
        rows = np.flatnonzero(bits.unpack(HOST, self._members, whole.matrix.n_rows))
        store = whole.store.of_rows(rows)
        values = whole.values[rows] if len(whole.values) else whole.values
        self.operations = AdditiveOperations(store, whole.weights[rows], values, whole.layout)
        self._masks = np.zeros((0, bits.word_count(len(rows))), np.uint64)
        self.reserve(0)

    def forget(self, slots: HostArray) -> None:
        self.operations.forget(slots)
        super().forget(slots)

    def masks_with(self, masks: HostArray, *literals: HostArray) -> HostArray:
        """The masks of the subset, with these literals brought up to date from the backend's."""
        if len(self._masks) < len(masks):
            self._masks = np.zeros((len(masks), self._masks.shape[1]), np.uint64)
            self.reserve(len(masks))
        if len(stale := self.take_stale(*literals)):
            data = (masks, self._members, self._before, self._masks)
            self.operations.threads.split(
                lambda a, b: compress(*data, stale[a:b], np.empty(masks.shape[1], np.uint32)),
                len(stale),
                16 * len(stale) * masks.shape[1],
            )
        return self._masks


@kernel
def compress(
    masks: HostArray,
    members: HostArray,
    before: HostArray,
    compressed: HostArray,
    slots: HostArray,
    shared: HostArray,
) -> None:
    """Copy the masks in some slots, keeping only the rows in the mask ``members``.

    ``before`` has the number of members before each word, and ``shared`` is scratch.
    """
    for slot in slots:
        fill(compressed[slot], 0)
        n_shared = np.uint64(0)
        # The words with members are listed without a branch, which would be unpredictable.
        for word in range(len(members)):
            shared[n_shared] = word
            n_shared += np.uint64(masks[slot, word] & members[word] != 0)
        for word in shared[:n_shared]:
            rows = masks[slot, word] & members[word]
            while rows:
                row = before[word] + np.uint64(bit_count(members[word] & (rows & -rows) - ONE))
                compressed[slot, row >> np.uint64(6)] |= ONE << (row & np.uint64(63))
                rows &= rows - ONE
