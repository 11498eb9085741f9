"""The rows of rules as lists, which are quicker than masks where they are few."""

from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.threads import ThreadPool
from gpurules.backends.numba.intrinsics import lowest_bit
from gpurules.backends.numba.kernels import ONE, cover_sizes, kernel

UNKNOWN, AS_MASK = -1, -2
MASK_FROM_ONE_IN = 8


class RuleRows:
    """A literal's list is kept until its slot changes, since most rules outlive a round."""

    def __init__(self, weights: HostArray, threads: ThreadPool) -> None:
        self._weights, self._threads = weights, threads
        self.rows, self._used = np.empty(0, np.uint32), 0
        self._bounds = np.empty((0, 2), np.int64)

    def forget(self, slots: HostArray) -> None:
        by_slot = self._bounds.reshape(-1, 4)
        by_slot[slots[slots < len(by_slot)]] = UNKNOWN

    def bounds(self, masks: HostArray, literals: HostArray) -> HostArray:
        """Where each list starts and stops in ``rows``, or AS_MASK twice."""
        if (lacking := 2 * len(masks) - len(self._bounds)) > 0:
            self._bounds = np.vstack([self._bounds, np.full((lacking, 2), UNKNOWN)])
        bounds = self._bounds[literals]
        if (is_new := bounds[:, 0] == UNKNOWN).any():
            if not self._add(masks, np.unique(literals[is_new])):
                # Starting again also frees the lists that were forgotten.
                self._bounds[:], self._used = UNKNOWN, 0
                self._add(masks, np.unique(literals))
            bounds = self._bounds[literals]
        return np.asarray(bounds)

    def _add(self, masks: HostArray, literals: HostArray) -> bool:
        """Returns whether ``rows`` had room for their lists. It is replaced only while unused."""
        lengths = cover_sizes(self._threads, masks, self._weights, literals[:, None])
        is_listed = lengths * MASK_FROM_ONE_IN <= len(self._weights)
        self._bounds[literals[~is_listed]] = AS_MASK
        literals, lengths = literals[is_listed], lengths[is_listed]
        needed = int(lengths.sum())
        if not self._used and len(self.rows) < 3 * needed:
            self.rows = np.empty(4 * needed, np.uint32)
        if self._used + needed > len(self.rows):
            return False
        starts = self._used + np.cumsum(lengths) - lengths
        self._bounds[literals, 0], self._bounds[literals, 1] = starts, starts + lengths
        self._used += needed
        self._threads.split(
            lambda a, b: make_lists(masks, literals[a:b], starts[a:b], self.rows),
            len(literals),
            4 * (needed + len(literals) * masks.shape[1]),
        )
        return True


@kernel
def word_of(masks: HostArray, literal: int, word: int) -> Any:
    return (masks[literal >> 1, word] ^ np.uint64(-(literal & 1))) & masks[0, word]


@kernel
def make_lists(masks: HostArray, literals: HostArray, starts: HostArray, rows: HostArray) -> None:
    for k in range(len(literals)):
        list_rows(masks, literals[k], (0, masks.shape[1]), rows[starts[k] :])


@kernel
def list_rows(masks: HostArray, literal: int, words: tuple[int, int], rows: HostArray) -> int:
    """Returns how many there are."""
    size = 0
    for word in range(*words):
        members = word_of(masks, literal, word)
        while members:
            rows[np.uint64(size)] = np.uint64(64 * word) + lowest_bit(members)
            members &= members - ONE
            size += 1
    return size
