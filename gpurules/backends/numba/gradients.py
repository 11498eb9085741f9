"""Compiled loops that update scores and gradients, and visit only the rows that change."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.losses import CERTAIN, LOSSES
from gpurules.backends.numba.kernels import ONE, compiled, inlined, intersect, lowest_bit

BLOCK = 192  # rows
probabilities: Any = None  # the loss's own in each variant of `_write_gradients`


@compiled
def add(
    masks: HostArray,
    updates: HostArray,
    first_word: int,
    cover: HostArray,
    scores: HostArray,
    changed: HostArray,
) -> None:
    """From ``first_word`` on: add each line's points to its cover, and the cover to ``changed``."""
    for update in updates:
        intersect(masks, update[2:], first_word, cover)
        own = scores[update[0]]
        for word in range(len(cover)):
            rows = cover[word]
            changed[first_word + word] |= rows
            while rows:
                own[np.uint64((first_word + word) * 64) + lowest_bit(rows)] += update[1]
                rows &= rows - ONE


def _write_gradients(
    masks: HostArray,
    changed: HostArray,
    first_word: int,
    stop_word: int,
    scores: HostArray,
    table: HostArray,
    shift: int,
    weights: HostArray,
) -> None:
    """For the changed rows. They go in blocks, on which the compiler can use vector code."""
    rows, size = np.empty(BLOCK + 64, np.uint64), 0
    block = np.empty((len(scores), BLOCK + 64), np.int32)
    for word in range(first_word, stop_word):
        left = changed[word]
        while left:
            rows[size] = np.uint64(word * 64) + lowest_bit(left)
            left, size = left & left - ONE, size + 1
        if size >= BLOCK or (size and word + 1 == stop_word):
            for label in range(len(scores)):
                own, line = scores[label], block[label]
                for k in range(size):
                    line[k] = own[rows[k]]
            probabilities(table, block, size)
            own_weights = weights[0][rows[:size]]
            for label in range(len(scores)):
                line, truth, gradients = block[label], masks[1 + label], weights[1 + label]
                for k in range(size):
                    row, gradient = rows[k], np.int64(line[k])
                    if truth[row >> np.uint64(6)] >> (row & np.uint64(63)) & ONE:
                        gradient = CERTAIN - gradient
                    gradients[row] = gradient * own_weights[k] >> shift
            size = 0


@cache
def gradients_of(loss: int) -> Callable[..., None]:
    return compiled(_write_gradients, str(loss), probabilities=inlined(LOSSES[loss].numba))
