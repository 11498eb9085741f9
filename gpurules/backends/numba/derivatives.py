"""`reference.derivatives` as compiled loops, over blocks of rows that stay in the cache."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.losses import CERTAIN, GRADIENT_BITS, LOSSES
from gpurules.backends.numba.choice import ln
from gpurules.backends.numba.intrinsics import lowest_bit
from gpurules.backends.numba.kernels import ONE, compiled, inlined
from gpurules.backends.numba.rule_rows import AS_MASK, word_of

CELLS_A_BLOCK, FEWEST_WORDS = 2**15, 16
HALF = np.uint64(32)
probabilities: Any = None  # the loss's own in each variant of `_derive`


def _derive(
    masks: HostArray,
    weights: HostArray,
    outputs: HostArray,
    rules: HostArray,
    listed: HostArray,
    table: HostArray,
    settings: tuple[int, int, int, int],
    derived: HostArray,
    sums: HostArray,
) -> None:
    """Add to ``sums`` for the rows between two words, and fill ``derived`` unless it is empty.

    ``outputs`` has lines (truth, rows, start, first rule), and one more for the end. ``rules`` has
    (literal, points, start, stop), the last two into ``listed``. ``span`` outputs share a loss.
    """
    first_word, stop_word, span, shift = settings
    n_outputs, n_words = len(outputs) - 1, max(CELLS_A_BLOCK // (64 * span), FEWEST_WORDS)
    shape = (span, 64 * min(n_words, stop_word - first_word))
    block, truth = np.empty(shape, np.int32), np.empty(shape, np.bool_)
    losses = np.empty(shape, np.int64)
    own_weights, slopes = np.zeros(shape[1], np.uint32), np.zeros((2, shape[1]), np.int32)
    cursors = rules[:, 2].copy()
    for rule in range(len(rules) if first_word else 0):
        cursors[rule] += np.searchsorted(listed[cursors[rule] : rules[rule, 3]], 64 * first_word)
    ends, weighed = cursors.copy(), (-1, -1)
    for group in range(0, n_outputs, span):
        for first in range(first_word, stop_word, n_words):
            stop, first_row = min(first + n_words, stop_word), 64 * first
            size = min(64 * stop, len(weights)) - first_row
            for output in range(group, group + span):
                line = block[output - group]
                line[:] = outputs[output, 2]
                unpack(masks, outputs[output, 0], first, stop, truth[output - group])
                for rule in range(outputs[output, 3], outputs[output + 1, 3]):
                    if rules[rule, 2] == AS_MASK:
                        add_to_mask(masks, rules[rule, 0], first, stop, rules[rule, 1], line)
                        continue
                    # Plain indices: a slice for each rule and block would cost more than its rows.
                    at, end = np.uint64(cursors[rule]), np.uint64(rules[rule, 3])
                    points = np.int32(rules[rule, 1])
                    while at < end and listed[at] < 64 * stop:
                        line[np.uint64(listed[at] - first_row)] += points
                        at += ONE
                    ends[rule] = at
            probabilities(ln, table, block, truth, losses, size)
            for output in range(group, group + span):
                if weighed != (first, outputs[output, 1]):
                    weighed = (first, outputs[output, 1])
                    weights_in(masks, outputs[output, 1], first, weights, own_weights[:size])
                own = (block[output - group], truth[output - group], losses[output - group])
                weigh(*own, own_weights[:size], shift, slopes, sums[output])
                for rule in range(outputs[output, 3], outputs[output + 1, 3]):
                    if rules[rule, 2] == AS_MASK:
                        sum_mask(masks, rules[rule, 0], first, stop, slopes, sums[n_outputs + rule])
                        continue
                    gradient = curvature = 0
                    for place in range(np.uint64(cursors[rule]), np.uint64(ends[rule])):
                        gradient += slopes[0, np.uint64(listed[place] - first_row)]
                        curvature += slopes[1, np.uint64(listed[place] - first_row)]
                    sums[n_outputs + rule, 0] += gradient
                    sums[n_outputs + rule, 1] += curvature
                    cursors[rule] = ends[rule]
                for side in range(2 if derived.size else 0):
                    kept = derived[output, side, first_row:]
                    for k in range(size):
                        kept[k] = slopes[side, k]


@cache
def derive_with(loss: int) -> Callable[..., None]:
    return compiled(_derive, str(loss), probabilities=inlined(LOSSES[loss].numba))


# Loops over the 32 bits of half a word, with no branch, become vector code.


@compiled
def half_of(masks: HostArray, literal: int, half: int) -> Any:
    return np.uint32(word_of(masks, literal, half >> 1) >> HALF * np.uint64(half & 1))


@compiled
def unpack(masks: HostArray, literal: int, first: int, stop: int, flags: HostArray) -> None:
    for half in range(2 * (stop - first)):
        members, at = half_of(masks, literal, 2 * first + half), np.uint64(32 * half)
        for bit in range(HALF):
            flags[at + bit] = np.uint32(members & np.uint32(ONE << bit)) != 0


@compiled
def weights_in(
    masks: HostArray, literal: int, first: int, weights: HostArray, own: HostArray
) -> None:
    weights = weights[64 * first :]
    for half in range((len(own) + 31) // 32):
        members, at = half_of(masks, literal, 2 * first + half), np.uint64(32 * half)
        for bit in range(np.uint64(min(32, len(own) - 32 * half))):
            own[at + bit] = weights[at + bit] * np.uint32(members >> bit & ONE)


@compiled
def add_to_mask(
    masks: HostArray, literal: int, first: int, stop: int, points: int, line: HostArray
) -> None:
    for half in range(2 * (stop - first) if points else 0):
        members, at = half_of(masks, literal, 2 * first + half), np.uint64(32 * half)
        for bit in range(HALF):
            is_member = np.uint32(members & np.uint32(ONE << bit)) != 0
            line[at + bit] += np.int32(points) if is_member else np.int32(0)


@compiled
def sum_mask(
    masks: HostArray, literal: int, first: int, stop: int, slopes: HostArray, sums: HostArray
) -> None:
    gradient = curvature = 0
    for half in range(2 * (stop - first)):
        members, at = half_of(masks, literal, 2 * first + half), np.uint64(32 * half)
        for bit in range(HALF):
            is_member = -np.int32(np.uint32(members & np.uint32(ONE << bit)) != 0)
            gradient += int(np.int32(slopes[0, at + bit] & is_member))
            curvature += int(np.int32(slopes[1, at + bit] & is_member))
    sums[0] += gradient
    sums[1] += curvature


@compiled
def weigh(
    chances: HostArray,
    truth: HostArray,
    losses: HostArray,
    weights: HostArray,
    shift: int,
    slopes: HostArray,
    sums: HostArray,
) -> None:
    """Products of numbers that are known to fit 32 bits have vector instructions."""
    gradient = curvature = loss = np.int64(0)
    gradients, curvatures, low_bits = slopes[0], slopes[1], np.uint64(shift & 63)
    for k in range(len(weights)):
        p, q = np.uint64(np.uint32(chances[k])), np.uint64(np.uint32(CERTAIN - chances[k]))
        weight = np.uint64(weights[k])
        pull = np.int64((q if truth[k] else p) * weight >> low_bits)
        pull = pull if truth[k] else -pull
        bend = np.int64(
            np.uint64(np.uint32(p * q >> np.uint64(GRADIENT_BITS))) * weight >> low_bits
        )
        gradients[k], curvatures[k] = pull, bend
        gradient, curvature = gradient + pull, curvature + bend
        loss += np.int64(np.uint64(np.uint32(losses[k])) * weight >> low_bits)
    sums[0] += gradient
    sums[1] += curvature
    sums[2] += loss


@compiled
def overlaps(
    masks: HostArray,
    outputs: HostArray,
    rules: HostArray,
    words: tuple[int, int],
    derived: HostArray,
    sums: HostArray,
) -> None:
    """Add to ``sums``, ``[rules, 3 + width]``, each rule's overlaps with those of its block."""
    width = sums.shape[1] - 3
    places, sizes = np.empty((64, width), np.uint8), np.zeros(64, np.uint64)
    shared = np.zeros((width, width), np.int64)
    for output in range(len(outputs) - 1):
        start, curvatures = outputs[output, 3], derived[output, 1]
        while start < outputs[output + 1, 3]:
            stop = min(outputs[output + 1, 3], start - start % width + width)
            for word in range(words[0], words[1]):
                counted = word_of(masks, outputs[output, 1], word)
                for place in range(stop - start):
                    members = word_of(masks, rules[start + place, 0], word) & counted
                    while members:
                        bit = lowest_bit(members)
                        members &= members - ONE
                        size, curvature = sizes[bit] + ONE, curvatures[np.uint64(64 * word) + bit]
                        places[bit, size - ONE], sizes[bit] = place, size
                        for k in range(size):
                            shared[np.uint64(place), places[bit, k]] += curvature
                sizes[:] = 0
            for place in range(stop - start):
                for other in range(stop - start):
                    own = shared[max(place, other), min(place, other)]
                    sums[start + place, 3 + start % width + other] += own
            shared[: stop - start, : stop - start] = 0
            start = stop
