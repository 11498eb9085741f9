"""A model on a small part of the rows, such as a sample, gets a matrix and masks of just those."""

import numpy as np

from gpurules.backends import bits
from gpurules.backends.contract import AdditiveModel
from gpurules.backends.device import HOST, HostArray
from gpurules.backends.numba.additive import AdditiveOperations
from gpurules.backends.numba.intrinsics import bit_count, lowest_bit
from gpurules.backends.numba.kernels import ONE, compiled
from gpurules.backends.numba.rule_rows import length_of, word_of

SUBSET_FROM_ROWS, SUBSET_UP_TO_ONE_IN = 2**12, 2
MOST_SUBSETS = 8


class Subsets:
    def __init__(self, whole: AdditiveOperations) -> None:
        self._whole, self._by_literal = whole, dict[int, Subset | None]()
        self._is_used = False

    def forget(self, slots: HostArray) -> None:
        """These masks have changed."""
        if not self._is_used:  # other learners change masks thousands of times a second
            return
        self._whole.forget(slots)
        for literal, subset in list(self._by_literal.items()):
            if literal >> 1 in slots:
                del self._by_literal[literal]
            elif subset:
                subset.forget(slots)

    def holding(
        self, masks: HostArray, model: AdditiveModel, others: HostArray | None = None
    ) -> tuple[AdditiveOperations, HostArray]:
        """Where to work on the model, and the masks there. ``others`` are further literals."""
        self._is_used = True
        literal, n_rows = int(model.rows[0]), self._whole.matrix.n_rows
        if n_rows < SUBSET_FROM_ROWS or (model.rows != literal).any():
            return self._whole, masks
        if literal not in self._by_literal:
            if len(self._by_literal) == MOST_SUBSETS:
                del self._by_literal[next(iter(self._by_literal))]
            is_small = 0 < length_of(masks, literal) * SUBSET_UP_TO_ONE_IN <= n_rows
            self._by_literal[literal] = Subset(self._whole, masks, literal) if is_small else None
        if (subset := self._by_literal[literal]) is None:
            return self._whole, masks
        used = np.r_[0, literal, model.truth, model.rules[:, 1], () if others is None else others]
        return subset.operations, subset.masks_with(masks, used.astype(np.int64) >> 1)


class Subset:
    def __init__(self, whole: AdditiveOperations, masks: HostArray, literal: int) -> None:
        self._members = (masks[literal >> 1] ^ np.uint64(-(literal & 1) % 2**64)) & masks[0]
        rows = np.flatnonzero(bits.unpack(HOST, self._members, whole.matrix.n_rows))
        store = whole.store.of_rows(rows)
        self.operations = AdditiveOperations(store, whole.weights[rows], whole.layout)
        self._masks = np.zeros((0, bits.word_count(len(rows))), np.uint64)
        self._is_current = np.zeros(0, np.bool_)

    def forget(self, slots: HostArray) -> None:
        self.operations.forget(slots)
        self._is_current[slots[slots < len(self._is_current)]] = False

    def masks_with(self, masks: HostArray, slots: HostArray) -> HostArray:
        if len(self._masks) < len(masks):
            self._masks = np.zeros((len(masks), self._masks.shape[1]), np.uint64)
            self._is_current = np.zeros(len(masks), np.bool_)
        compress(masks, slots, self._members, self._is_current, self._masks)
        return self._masks


@compiled
def compress(
    masks: HostArray, slots: HostArray, members: HostArray, is_current: HostArray, own: HostArray
) -> None:
    """Bring some slots' masks of just the ``members`` up to date."""
    for slot in slots:
        if is_current[slot]:
            continue
        is_current[slot], own[slot], before = True, 0, 0
        for word in range(len(members)):
            rows = word_of(masks, 2 * slot, word) & members[word]
            while rows:
                row = np.uint64(before + bit_count(members[word] & (ONE << lowest_bit(rows)) - ONE))
                own[slot, row >> np.uint64(6)] |= ONE << (row & np.uint64(63))
                rows &= rows - ONE
            before += bit_count(members[word])
