"""A model on a small part of the rows, such as a sample, gets a matrix and masks of just those."""

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.contract import AdditiveModel
from gpurules.backends.numba.additive import AdditiveOperations
from gpurules.backends.numba.intrinsics import bit_count
from gpurules.backends.numba.kernels import ONE, fill, kernel

SUBSET_FROM_ROWS = 2**12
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
        self, masks: HostArray, model: AdditiveModel, *others: HostArray
    ) -> tuple[AdditiveOperations, HostArray]:
        """Where to work on the model, and the masks there. ``others`` are further literals."""
        self._is_used = True
        literal, n_rows = int(model.rows[0]), self._whole.matrix.n_rows
        if n_rows < SUBSET_FROM_ROWS or (model.rows != literal).any():
            return self._whole, masks
        if literal not in self._by_literal:
            if len(self._by_literal) == MOST_SUBSETS:
                del self._by_literal[next(iter(self._by_literal))]
            members = (masks[literal >> 1] ^ np.uint64(-(literal & 1) % 2**64)) & masks[0]
            # Half of an odd number of rows may be rounded up.
            is_small = 0 < 2 * int(np.bitwise_count(members).sum()) <= n_rows + 1
            self._by_literal[literal] = Subset(self._whole, members) if is_small else None
        if (subset := self._by_literal[literal]) is None:
            return self._whole, masks
        used = np.concatenate([[0, literal], model.truth, model.rules[:, 1], *others])
        return subset.operations, subset.masks_with(masks, used >> 1)


class Subset:
    def __init__(self, whole: AdditiveOperations, members: HostArray) -> None:
        sizes = np.bitwise_count(members)
        self._members, self._before = members, np.cumsum(sizes, dtype=np.uint64) - sizes
        rows = np.flatnonzero(bits.unpack(HOST, self._members, whole.matrix.n_rows))
        store = whole.store.of_rows(rows)
        values = whole.values[rows] if len(whole.values) else whole.values
        self.operations = AdditiveOperations(store, whole.weights[rows], values, whole.layout)
        self._masks = np.zeros((0, bits.word_count(len(rows))), np.uint64)
        self._is_current = np.zeros(0, np.bool_)

    def forget(self, slots: HostArray) -> None:
        self.operations.forget(slots)
        self._is_current[slots[slots < len(self._is_current)]] = False

    def masks_with(self, masks: HostArray, slots: HostArray) -> HostArray:
        if len(self._masks) < len(masks):
            self._masks = np.zeros((len(masks), self._masks.shape[1]), np.uint64)
            self._is_current = np.zeros(len(masks), np.bool_)
        if len(stale := np.unique(slots[~self._is_current[slots]])):
            data = (masks, self._members, self._before, self._masks)
            self.operations.threads.split(
                lambda a, b: compress(*data, stale[a:b], np.empty(masks.shape[1], np.uint32)),
                len(stale),
                16 * len(stale) * masks.shape[1],
            )
            self._is_current[stale] = True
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
    """Bring some slots' masks of just the ``members`` up to date. So many lie ``before`` a word."""
    for slot in slots:
        fill(compressed[slot], 0)
        n_shared = np.uint64(0)
        for word in range(len(members)):  # with no branch, which would be unpredictable
            shared[n_shared] = word
            n_shared += np.uint64(masks[slot, word] & members[word] != 0)
        for word in shared[:n_shared]:
            rows = masks[slot, word] & members[word]
            while rows:
                row = before[word] + np.uint64(bit_count(members[word] & (rows & -rows) - ONE))
                compressed[slot, row >> np.uint64(6)] |= ONE << (row & np.uint64(63))
                rows &= rows - ONE
