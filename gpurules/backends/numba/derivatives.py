"""`reference.derivatives` as compiled loops."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.losses import CERTAIN, GRADIENT_BITS, LOSSES
from gpurules.backends.numba.choice import ln
from gpurules.backends.numba.kernels import ONE, compiled, inlined, lowest_bit

WORDS_A_BLOCK = 8
probabilities: Any = None  # the loss's own in each variant of `_derive`


def _derive(
    masks: HostArray,
    weights: HostArray,
    model: Any,
    table: HostArray,
    words: tuple[int, int],
    derived: HostArray,
    sums: HostArray,
) -> None:
    """Fill ``derived``, ``[2, outputs, rows]``, between two words, and add to ``sums``."""
    n_outputs, shift, width = len(model.start), model.shift, 64 * WORDS_A_BLOCK
    block, truth = np.empty((n_outputs, width), np.int32), np.empty((n_outputs, width), np.bool_)
    losses, own_weights = np.empty((n_outputs, width), np.int64), np.empty(width, np.int64)
    for first in range(words[0], words[1], WORDS_A_BLOCK):
        stop = min(first + WORDS_A_BLOCK, words[1])
        size = min(64 * stop, len(weights)) - 64 * first
        for output in range(n_outputs):
            block[output] = model.start[output]
            for word in range(first, stop):
                members, at = word_of(masks, model.truth[output], word), 64 * (word - first)
                for bit in range(64):
                    truth[output, at + bit] = members >> np.uint64(bit) & ONE
        for rule in range(len(model.points)):
            line, points = block[model.rules[rule, 0]], model.points[rule]
            for word in range(first, stop):
                members, row = word_of(masks, model.rules[rule, 1], word), 64 * (word - first)
                while members:
                    line[np.uint64(row) + lowest_bit(members)] += points
                    members &= members - ONE
        probabilities(ln, table, block, truth, losses, size)
        for output in range(n_outputs):
            for word in range(first, stop):
                members, at = word_of(masks, model.rows[output], word), 64 * (word - first)
                for bit in range(min(64, size - at)):
                    counts = np.int64(members >> np.uint64(bit) & ONE)
                    own_weights[at + bit] = weights[64 * word + bit] * counts
            gradients, curvatures = (
                derived[0, output, 64 * first :],
                derived[1, output, 64 * first :],
            )
            line, is_true, own_losses = block[output], truth[output], losses[output]
            gradient = curvature = loss = 0
            for k in range(size):
                p, weight = np.int64(line[k]), own_weights[k]
                pull = (CERTAIN - p if is_true[k] else p) * weight >> shift
                gradients[k] = pull = pull if is_true[k] else -pull
                curvatures[k] = bend = (p * (CERTAIN - p) >> GRADIENT_BITS) * weight >> shift
                gradient, curvature = gradient + pull, curvature + bend
                loss += own_losses[k] * weight >> shift
            sums[output, 0] += gradient
            sums[output, 1] += curvature
            sums[output, 2] += loss
        for rule in range(len(model.points)):
            output, gradient, curvature = model.rules[rule, 0], 0, 0
            for word in range(first, stop):
                members = word_of(masks, model.rules[rule, 1], word)
                while members:
                    row = np.uint64(64 * word) + lowest_bit(members)
                    gradient += derived[0, output, row]
                    curvature += derived[1, output, row]
                    members &= members - ONE
            sums[n_outputs + rule, 0] += gradient
            sums[n_outputs + rule, 1] += curvature


@cache
def derive_with(loss: int) -> Callable[..., None]:
    return compiled(_derive, str(loss), probabilities=inlined(LOSSES[loss].numba))


@compiled
def word_of(masks: HostArray, literal: int, word: int) -> Any:
    return (masks[literal >> 1, word] ^ np.uint64(-(literal & 1))) & masks[0, word]


@compiled
def overlaps(
    masks: HostArray, model: Any, words: tuple[int, int], curvatures: HostArray, sums: HostArray
) -> None:
    """Add to ``sums``, ``[rules, width]``, each rule's overlaps with itself and earlier ones."""
    rules, width, start = model.rules, sums.shape[1], 0
    listed, sizes = np.empty((64, width), np.uint32), np.zeros(64, np.int64)
    while start < len(rules):
        output, stop = rules[start, 0], start + 1
        while stop < len(rules) and stop % width and rules[stop, 0] == output:
            stop += 1
        for word in range(words[0], words[1]):
            counted = word_of(masks, model.rows[output], word)
            for rule in range(start, stop if counted else 0):
                members = word_of(masks, rules[rule, 1], word) & counted
                while members:
                    bit = lowest_bit(members)
                    members &= members - ONE
                    listed[bit, sizes[bit]] = rule % width
                    sizes[bit] += 1
                    curvature = curvatures[output, np.uint64(64 * word) + bit]
                    for k in range(sizes[bit]):
                        sums[rule, listed[bit, k]] += curvature
            sizes[:] = 0
        start = stop


@compiled
def mirror(sums: HostArray) -> None:
    width = sums.shape[1]
    for rule in range(len(sums)):
        for earlier in range(rule % width):
            sums[rule - rule % width + earlier, rule % width] = sums[rule, earlier]
