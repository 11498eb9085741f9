"""The operations on an additive model, for one matrix and its masks."""

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.threads import parts
from gpurules.backends.contract import AdditiveModel, Jobs, Layout, PairReduction, Reduction
from gpurules.backends.losses import LOSSES, SOFTMAX
from gpurules.backends.numba import derivatives
from gpurules.backends.numba.derivatives import Block
from gpurules.backends.numba.gradient_jobs import GradientJobs
from gpurules.backends.numba.gradients_by_row import Batch
from gpurules.backends.numba.kernels import aligned_zeros
from gpurules.backends.numba.overlaps import overlaps, room_for
from gpurules.backends.numba.pairs import reduce_pairs
from gpurules.backends.numba.rule_rows import AS_MASK, RuleRows
from gpurules.backends.numba.store import Store

CELLS_A_BLOCK, FEWEST_WORDS = 2**18, 16


class AdditiveOperations:
    def __init__(self, store: Store, weights: HostArray, values: HostArray, layout: Layout) -> None:
        self.store, self.matrix, self.threads = store, store.matrix, store.threads
        # Vectors read whole words of rows.
        self.weights, self.values = (np.pad(a, (0, -len(a) % 64)) for a in (weights, values))
        self.layout, self._rule_rows = layout, RuleRows(self.weights, self.threads)
        self._blocks: dict[tuple[int, int], Block] = {}
        self._jobs = GradientJobs(store, self.weights, layout)
        self._derived, self._derived_for = np.empty((0, 0), np.int64), list[object]()

    def forget(self, slots: HostArray) -> None:
        """These masks have changed."""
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
        """`reduce` without a model, for jobs whose one group has all the rows."""
        derived, outputs = (
            np.zeros((1, len(self.weights)), np.int64),
            np.zeros(len(jobs.table), int),
        )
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
        """Each row's gradient and curvature in each output, which are kept for the last model."""
        if self._derived_for != _identity(model):
            self._derive(masks, model, 0, is_kept=True)
        return self._derived

    def _derive(
        self, masks: HostArray, model: AdditiveModel, width: int, is_kept: bool
    ) -> HostArray:
        n_outputs, n_rows, (output, literal) = len(model.start), len(self.weights), model.rules.T
        outputs = np.zeros((n_outputs + 1, 4), np.int64)
        outputs[:-1, :3] = np.column_stack([model.truth, model.rows, model.start])
        outputs[:, 3] = np.searchsorted(output, np.arange(n_outputs + 1))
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
    """In entries, as measured. A rule that is held as a mask counts as a third of the rows."""
    n_listed = int((bounds[:, 1] - bounds[:, 0]).sum())
    n_masked = n_rows * np.count_nonzero(bounds[:, 0] == AS_MASK)
    overlapping = (n_listed + n_masked / 3) * (2 + width / 32) if width else 0
    return float(4 * n_rows * n_outputs + 2 * n_listed + n_masked / 4 + overlapping)


def _identity(model: AdditiveModel) -> list[object]:
    arrays = (model.truth, model.rows, model.start, model.points)
    return [model.key, model.loss, *(array.tobytes() for array in arrays)]
