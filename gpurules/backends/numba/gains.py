"""`BestGains`, and the histogram of gradients that it reads, as compiled loops."""

from typing import Any

import numpy as np

from gpurules.backends import scores
from gpurules.backends.device import HostArray
from gpurules.backends.layout import NONE
from gpurules.backends.numba.choice import ln
from gpurules.backends.numba.derivatives import word_of
from gpurules.backends.numba.kernels import MIXERS, ONE, compiled, inlined, lowest_bit, mix
from gpurules.backends.reductions import gains
from gpurules.backends.reductions.gains import TINY, WEIGHT, Sums

gain, net_of_total, split_gain = map(inlined, (gains.gain, gains.net_of_total, gains.split_gain))


@compiled
def count(
    matrix: tuple[HostArray, HostArray],
    masks: HostArray,
    weights: HostArray,
    model: Any,
    derived: HostArray,
    cover: HostArray,
    counts: HostArray,
    totals: HostArray,
) -> None:
    (offsets, items), output = matrix, cover[0]
    for word in range(masks.shape[1]):
        members = word_of(masks, model.rows[output], word)
        for literal in cover[1:]:
            members &= word_of(masks, literal, word)
        positives = word_of(masks, model.truth[output], word)
        while members:
            bit = lowest_bit(members)
            members &= members - ONE
            row = np.uint64(64 * word) + bit
            weight = np.int64(weights[row])
            gradient, curvature = derived[0, output, row], derived[1, output, row]
            own = (gradient + 0, curvature + 0, weight * np.int64(positives >> bit & ONE), weight)
            for group in range(4):
                totals[group] += own[group]
            for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + ONE])):
                at = np.uint64(4) * np.uint64(items[entry])
                for group in range(4):
                    counts[at + np.uint64(group)] += own[group]


@compiled
def choose(
    forms: HostArray, runs: HostArray, settings: Any, counts: HostArray, lines: HostArray
) -> None:
    """Fill one job's ``[1 + size, 5]``, whose totals are there, and leave the counts all zero."""
    least, against, prior, fine, unit = settings
    values, all_rows = np.full(len(lines), least), lines[0, WEIGHT + 1]
    total = Sums(lines[0, 1] * fine, lines[0, 2] * fine, lines[0, 3] * unit, all_rows * unit)
    lines[:, 0] = NONE

    def value_of(g: int, h: int, p: int, w: int, bar: float) -> tuple[float, bool]:
        own = Sums(g * fine, h * fine, p * unit, w * unit)
        gradient, curvature = net_of_total(own, total)
        if w == 0 or w == all_rows or gain(gradient, curvature + TINY) < bar:
            return -1.0, False
        return split_gain(ln, prior, own, total), gradient > 0

    def offer(value: float, code: int, g: int, h: int, p: int, w: int) -> None:
        at = len(lines)
        while at > 1 and (
            value > values[at - 1] or (value == values[at - 1] and code < lines[at - 1, 0])
        ):
            at -= 1
            if at + 1 < len(lines):
                values[at + 1] = values[at]
                for column in range(5):
                    lines[at + 1, column] = lines[at, column]
        if at < len(lines):
            values[at], lines[at, 0] = value, code
            lines[at, 1], lines[at, 2], lines[at, 3], lines[at, 4] = g, h, p, w

    best, found = np.empty(2), np.zeros((2, 5), np.int64)
    for start, stop, ordered, has_missing in runs:
        if not ordered:
            continue
        known = lines[0, 1:] - counts[stop - 1] * has_missing
        best[:], g, h, p, w = least, 0, 0, 0, 0
        for item in range(start, stop - has_missing):
            if not counts[item, WEIGHT]:
                continue
            g, h = g + counts[item, 0], h + counts[item, 1]
            p, w = p + counts[item, 2], w + counts[item, 3]
            counts[item] = 0
            for negated in range(1 + has_missing if forms[item] & scores.AT_MOST else 0):
                own = (g, h, p, w)
                if negated:
                    own = (known[0] - g, known[1] - h, known[2] - p, known[3] - w)
                value, is_for = value_of(own[0], own[1], own[2], own[3], values[-1])
                if value > best[int(is_for)]:
                    best[int(is_for)], line = value, found[int(is_for)]
                    line[0], (line[1], line[2], line[3], line[4]) = 2 * item + negated, own
        for side in range(2):
            if best[side] > least:
                line = found[side]
                offer(best[side], line[0], line[1], line[2], line[3], line[4])
    for item in range(len(counts)):
        if w := counts[item, WEIGHT]:
            g, h, p = counts[item, 0], counts[item, 1], counts[item, 2]
            counts[item, 0] = counts[item, 1] = counts[item, 2] = counts[item, 3] = 0
            value, is_for = value_of(g, h, p, w, values[-1])
            if value > least and (is_for or against) and forms[item] & scores.PLAIN_FORMS:
                offer(value, 2 * item, g, h, p, w)


@compiled
def hash_rows(offsets: HostArray, items: HostArray, seed: int) -> HostArray:
    """The sums that `sampling.part_of` takes."""
    sums = np.zeros(len(offsets) - 1, np.uint64)
    for row in range(len(sums)):
        for item in items[offsets[row] : offsets[row + 1]]:
            sums[row] += mix(np.uint64(item + seed + 1), MIXERS)
    return sums
