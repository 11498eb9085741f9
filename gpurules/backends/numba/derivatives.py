"""`Backend.derivatives` as compiled loops, over blocks of rows that stay in the cache.

A row's gradient and curvature in one output are packed into one int64, a *pair*, whose upper half
is the gradient. The sum of the curvatures follows from the sum of the pairs and the sum of the
gradients, even if the sum of the pairs has overflowed.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.threads import ThreadPool
from gpurules.backends.losses import CERTAIN, LOSSES, LOWER_HALF, Spare
from gpurules.backends.numba.intrinsics import (
    load,
    local,
    prefetch,
    spread,
    store,
    total,
    where,
    widen,
)
from gpurules.backends.numba.kernels import ONE, aligned_zeros, bisect, fill, inlined, kernel, ln
from gpurules.backends.numba.masks import cover_sizes, list_rows, word_of

UNKNOWN, AS_MASK = -1, -2
MASK_FROM_ONE_IN = 8
"""A rule that covers more than one in this many rows is read from its mask, not from a list."""
TRUTH, ROWS, START, FIRST_RULE = range(4)
"""The columns of `AdditiveModel.output_table`."""
LITERAL, POINTS, FIRST, STOP, BLOCK_FIRST, BLOCK_STOP = range(6)
"""The columns of the table of rules.

The last four index `RuleRows.rows`. They bound the rule's rows, and those in the current block.
"""
A_CACHE_LINE, AHEAD = np.uint64(16), np.uint64(1024)
"""How many rows of a list fill a cache line, and how many rows ahead the loop prefetches."""
# Each loss has a variant of `_derive` and of `_weigh`, in which these names stand for its parts.
predict: Any = None
differentiate: Any = None
weigh: Any = None
LANES = 32
"""One pass over a rule's rows finds its overlaps with this many other rules."""


class RuleRows:
    """The rows of rules as lists, which are quicker than masks if the rows are few.

    A literal's list is kept until its slot changes, since most rules outlive a round.
    """

    def __init__(self, weights: HostArray, threads: ThreadPool) -> None:
        self._weights, self._threads = weights, threads
        self.rows, self._used = np.empty(0, np.uint32), 0
        self._bounds = np.empty((0, 2), np.int64)

    def forget(self, slots: HostArray) -> None:
        by_slot = self._bounds.reshape(-1, 4)
        by_slot[slots[slots < len(by_slot)]] = UNKNOWN

    def bounds(self, masks: HostArray, literals: HostArray) -> HostArray:
        """Where each literal's list starts and stops in ``rows``, or AS_MASK if it has none."""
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
        """List the literals' rows, and return whether they fitted. ``rows`` grows only if empty."""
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
def make_lists(masks: HostArray, literals: HostArray, starts: HostArray, rows: HostArray) -> None:
    for k in range(len(literals)):
        list_rows(masks, literals[k], (0, masks.shape[1]), rows[starts[k] :])


class Block(NamedTuple):
    """One thread's buffers. The first three are ``[outputs that share a loss, rows]``."""

    scores: HostArray
    targets: HostArray
    losses: HostArray
    pairs: HostArray
    spare: Spare

    @classmethod
    def of(cls, n_outputs: int, n_rows: int) -> "Block":
        scores, targets, losses = (np.empty((n_outputs, n_rows), t) for t in ("i4", "i4", "u4"))
        spare = (np.empty(n_rows, np.int32), np.empty(n_rows, np.int32), np.empty(n_rows))
        return cls(scores, targets, losses, aligned_zeros(n_rows), spare)


def _derive(
    masks: HostArray,
    weights: HostArray,
    values: HostArray,
    outputs: HostArray,
    rules: HostArray,
    listed: HostArray,
    table: HostArray,
    shift: int,
    part: tuple[int, int],
    block: Block,
    derived: HostArray,
    sums: HostArray,
) -> None:
    """Add to ``sums`` for the rows between two words, and fill ``derived`` unless it is empty.

    The bounds in ``rules`` are narrowed to those rows.
    """
    scores, targets, losses, unkept, spare = block
    n_outputs, span, n_words = len(outputs) - 1, len(scores), scores.shape[1] >> 6
    for rule in range(len(rules)):
        start = rules[rule, FIRST]
        if start != AS_MASK:
            rows = listed[start : rules[rule, STOP]]
            if part[0]:
                rules[rule, FIRST] = start + bisect(rows, 64 * part[0])
            if part[1] < masks.shape[1]:
                rules[rule, STOP] = start + bisect(rows, 64 * part[1])
            rules[rule, BLOCK_STOP] = rules[rule, FIRST]
    for group in range(0, n_outputs, span):
        for first in range(part[0], part[1], n_words):
            words = (first, min(first + n_words, part[1]))
            n_rows = 64 * (words[1] - first)
            for k in range(span):
                output = outputs[group + k]
                its_rules = rules[output[FIRST_RULE] : outputs[group + k + 1, FIRST_RULE]]
                fill(scores[k, :n_rows], output[START])
                add_points(masks, its_rules, listed, words, scores[k])
                fill_targets(masks, output[TRUTH], values, words, targets[k])
            predict(ln, table, scores, targets, losses, n_rows, spare)
            for k in range(span):
                output = outputs[group + k]
                its_rules = rules[output[FIRST_RULE] : outputs[group + k + 1, FIRST_RULE]]
                pairs = derived[group + k, 64 * first :] if derived.size else unkept
                by_row = (scores[k], targets[k], losses[k], weights[64 * first :])
                weigh(masks, output, words, *by_row, shift, pairs, sums[group + k])
                its_sums = sums[n_outputs + output[FIRST_RULE] :]
                sum_pairs(masks, its_rules, listed, words, pairs, its_sums)


@cache
def derive_with(loss: int) -> Callable[..., None]:
    """Compile `_derive` for one of `LOSSES`."""
    weighing = kernel(_weigh, str(loss), differentiate=inlined(LOSSES[loss].derivatives))
    return kernel(_derive, str(loss), predict=inlined(LOSSES[loss].numba), weigh=weighing)


@kernel
def fill_targets(
    masks: HostArray, truth: int, values: HostArray, words: tuple[int, int], targets: HostArray
) -> None:
    for word in range(*words):
        if_true = load(values, 64 * word, 64) if len(values) else spread(np.int32(CERTAIN), 64)
        store(targets, 64 * (word - words[0]), where(word_of(masks, truth, word), if_true, 0))


@kernel
def add_points(
    masks: HostArray,
    rules: HostArray,
    listed: HostArray,
    words: tuple[int, int],
    scores: HostArray,
) -> None:
    """Add the rules' points to the scores of a block, and advance each rule's block bounds."""
    first_row, stop_row = np.uint64(64 * words[0]), np.uint64(64 * words[1])
    for rule in range(len(rules)):
        literal, points = rules[rule, LITERAL], np.int32(rules[rule, POINTS])
        if rules[rule, FIRST] == AS_MASK:
            for word in range(words[0], words[1] if points else 0):
                members, at = word_of(masks, literal, word), 64 * (word - words[0])
                old = load(scores, at, 64)
                store(scores, at, where(members, old + points, old))
            continue
        rules[rule, BLOCK_FIRST] = rules[rule, BLOCK_STOP]
        place, end = np.uint64(rules[rule, BLOCK_FIRST]), np.uint64(rules[rule, STOP])
        # All the remaining rows are in this block, so the loop needs no test and can be unrolled.
        if place < end and listed[end - ONE] < stop_row:
            for k in range(place, end if points else place):
                scores[listed[k] - first_row] += points
            place = end
        while place < end and listed[place] < stop_row:
            scores[listed[place] - first_row] += points
            place += ONE
        rules[rule, BLOCK_STOP] = place


def _weigh(
    masks: HostArray,
    output: HostArray,
    words: tuple[int, int],
    predictions: HostArray,
    targets: HostArray,
    losses: HostArray,
    weights: HostArray,
    shift: int,
    pairs: HostArray,
    sums: HostArray,
) -> None:
    """Write the weighted pairs of a block, and add its gradient, curvature and loss to ``sums``.

    Each factor is masked to 32 bits, which lets the compiler choose its quickest multiplication.
    """
    gradients = curvatures = loss = spread(0, 8)
    for word in range(*words):
        counted = word_of(masks, output[ROWS], word)
        for bit in range(0, 64, 8):
            at = 64 * (word - words[0]) + bit
            weight = where(counted >> np.uint64(bit), _unsigned(load(weights, at, 8)), 0)
            target = widen(load(targets, at, 8), np.int64)
            gradient, curvature = differentiate(widen(load(predictions, at, 8), np.int64), target)
            size = (abs(gradient) & LOWER_HALF) * weight >> shift
            gradient = where(gradient >= 0, size, 0 - size)
            curvature = (curvature & LOWER_HALF) * weight >> shift
            store(pairs, at, (gradient << 32) + curvature)
            gradients, curvatures = gradients + gradient, curvatures + curvature
            loss = loss + (_unsigned(load(losses, at, 8)) * weight >> shift)
    sums[0] += total(gradients)
    sums[1] += total(curvatures)
    sums[2] += total(loss)


@kernel
def _unsigned(lanes: Any) -> Any:
    return widen(lanes, np.int64) & LOWER_HALF


@kernel
def sum_pairs(
    masks: HostArray,
    rules: HostArray,
    listed: HostArray,
    words: tuple[int, int],
    pairs: HostArray,
    sums: HostArray,
) -> None:
    """Add the gradient and the curvature of each rule's rows in a block to its ``sums``."""
    first_row = np.uint64(64 * words[0])
    for rule in range(len(rules)):
        if rules[rule, FIRST] == AS_MASK:
            both = gradients = spread(0, 16)
            for word in range(*words):
                members = word_of(masks, rules[rule, LITERAL], word)
                for bit in range(0, 64, 16):
                    lanes = load(pairs, 64 * (word - words[0]) + bit, 16)
                    lanes = where(members >> np.uint64(bit), lanes, 0)
                    both, gradients = both + lanes, gradients + (lanes >> 32)
            gradient, curvature = total(gradients), total(both - (gradients << 32))
        else:
            start, stop = np.uint64(rules[rule, BLOCK_FIRST]), np.uint64(rules[rule, BLOCK_STOP])
            gradient, curvature = sum_listed(pairs, listed, start, stop, first_row)
        sums[rule, 0] += gradient
        sums[rule, 1] += curvature


@kernel
def sum_listed(
    pairs: HostArray, rows: HostArray, start: np.uint64, stop: np.uint64, first_row: np.uint64
) -> tuple[int, int]:
    """Sum the gradients and curvatures of part of a list. ``pairs`` begins at ``first_row``."""
    # With scalars, the compiler would vectorise the loop with slow gathers.
    both = gradient = spread(0, 1)
    while True:
        # Prefetching saves over a third of the time.
        prefetch(rows, start + AHEAD)
        if start + A_CACHE_LINE > stop:
            break
        for k in range(A_CACHE_LINE):
            pair = load(pairs, rows[start + k] - first_row, 1)
            both, gradient = both + pair, gradient + (pair >> 32)
        start += A_CACHE_LINE
    for place in range(start, stop):
        pair = load(pairs, rows[place] - first_row, 1)
        both, gradient = both + pair, gradient + (pair >> 32)
    return total(gradient), total(both - (gradient << 32))


def room_for(width: int, words: tuple[int, int]) -> HostArray:
    """Allocate the scratch that `overlaps` needs for these words."""
    return np.empty((1 + math.ceil(width / LANES), 64 * (words[1] - words[0])), np.uint32)


@kernel
def overlaps(
    masks: HostArray,
    outputs: HostArray,
    rules: HostArray,
    listed: HostArray,
    words: tuple[int, int],
    derived: HostArray,
    sums: HostArray,
    room: HostArray,
) -> None:
    """Add the overlaps of the rows between two words to ``sums``, a ``[rules, 3 + width]``.

    Each row gets a bit for each rule of a block that covers it. A rule adds each of its rows'
    curvatures to the lanes of those bits, and so meets all the earlier rules in one pass.
    """
    width, first_row = sums.shape[1] - 3, 64 * words[0]
    of_mask, bits, shared = room[0], room[1:], local((LANES,), np.int64)
    for output in range(len(outputs) - 1):
        first, pairs = outputs[output, FIRST_RULE], derived[output]
        for rule in range(first, outputs[output + 1, FIRST_RULE]):
            first = max(first, rule - rule % width)
            if rules[rule, FIRST] == AS_MASK:
                rows = of_mask[: list_rows(masks, rules[rule, LITERAL], words, of_mask)]
            else:
                rows = listed[rules[rule, FIRST] : rules[rule, STOP]]
            if (rule - first) % LANES == 0:
                fill(bits[(rule - first) // LANES], 0)
            for earlier in range(first, rule + 1, LANES):
                rule_bit = (
                    ONE << np.uint64(rule - earlier) if rule < earlier + LANES else np.uint64(0)
                )
                meet(rows, first_row, rule_bit, bits[(earlier - first) // LANES], pairs, shared)
                for other in range(earlier, min(earlier + LANES, rule + 1)):
                    sums[rule, 3 + first % width + other - first] += shared[other - earlier]
                    if other != rule:
                        sums[other, 3 + rule % width] += shared[other - earlier]


@kernel
def meet(
    rows: HostArray,
    first_row: int,
    rule_bit: np.uint64,
    bits: HostArray,
    pairs: HostArray,
    shared: HostArray,
) -> None:
    """Set a rule's bit in its rows, and sum their curvatures into ``shared`` for each set bit."""
    curvatures = spread(0, LANES)
    for row in rows:
        at = np.uint64(row - first_row)
        met = bits[at] | rule_bit
        bits[at] = met
        curvatures = where(met, curvatures + (pairs[row] & LOWER_HALF), curvatures)
    store(shared, 0, curvatures)
