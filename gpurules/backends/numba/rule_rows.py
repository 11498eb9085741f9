"""The rows of rules as lists, which are quicker than masks where they are few."""

from typing import Any

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.numba.intrinsics import bit_count, lowest_bit
from gpurules.backends.numba.kernels import ONE, compiled

UNKNOWN, AS_MASK = -1, -2
MASK_FROM_ONE_IN = 8


class RuleRows:
    """A literal's list is kept until its slot changes, since most rules outlive a round."""

    def __init__(self, n_rows: int) -> None:
        self.rows, self._used = np.empty(0, np.uint32), 0
        self._bounds, self._longest = np.empty((0, 2), np.int64), n_rows // MASK_FROM_ONE_IN

    def forget(self, slots: HostArray) -> None:
        by_slot = self._bounds.reshape(-1, 4)
        by_slot[slots[slots < len(by_slot)]] = UNKNOWN

    def bounds(self, masks: HostArray, literals: HostArray) -> HostArray:
        """Where each list starts and stops in ``rows``, or AS_MASK twice."""
        if (lacking := 2 * len(masks) - len(self._bounds)) > 0:
            self._bounds = np.vstack([self._bounds, np.full((lacking, 2), UNKNOWN)])
        while (
            used := make_lists(masks, literals, self._longest, self._bounds, self.rows, self._used)
        ) < 0:
            # Starting again also frees the lists that were forgotten.
            self._bounds[:], self._used = UNKNOWN, 0
            needed = total_length(masks, literals, self._longest)
            if len(self.rows) < 3 * needed:
                self.rows = np.empty(4 * needed, np.uint32)
        self._used = used
        return np.asarray(self._bounds[literals])


@compiled
def word_of(masks: HostArray, literal: int, word: int) -> Any:
    return (masks[literal >> 1, word] ^ np.uint64(-(literal & 1))) & masks[0, word]


@compiled
def length_of(masks: HostArray, literal: int) -> int:
    length = 0
    for word in range(masks.shape[1]):
        length += bit_count(word_of(masks, literal, word))
    return length


@compiled
def total_length(masks: HostArray, literals: HostArray, longest: int) -> int:
    total = 0
    for literal in literals:
        length = length_of(masks, literal)
        total += length * (length <= longest)
    return total


@compiled
def make_lists(
    masks: HostArray,
    literals: HostArray,
    longest: int,
    bounds: HostArray,
    rows: HostArray,
    used: int,
) -> int:
    """Returns how much of ``rows`` is used then, or -1 if it is too short."""
    for literal in literals:
        if bounds[literal, 0] != UNKNOWN:
            continue
        length = length_of(masks, literal)
        if length > longest:
            bounds[literal, 0] = bounds[literal, 1] = AS_MASK
            continue
        if used + length > len(rows):
            return -1
        bounds[literal, 0], bounds[literal, 1] = used, used + length
        used += list_rows(masks, literal, (0, masks.shape[1]), rows[used:])
    return used


@compiled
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


@compiled
def narrow(rows: HostArray, words: tuple[int, int], bounds: HostArray) -> None:
    """To the part of each list that lies between two words."""
    for own in bounds:
        if own[0] != AS_MASK:
            first, listed = own[0], rows[own[0] : own[1]]
            for side in range(2):
                own[side] = first + np.searchsorted(listed, 64 * words[side])
