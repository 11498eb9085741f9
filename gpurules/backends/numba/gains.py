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
    size, all_rows = len(lines) - 1, lines[0, WEIGHT + 1]
    total = Sums(lines[0, 1] * fine, lines[0, 2] * fine, lines[0, 3] * unit, all_rows * unit)
    room = 2 * size + 2 * len(runs) + 16
    values, found, n_found, bar = np.empty(room), np.empty((room, 5), np.int64), 0, least
    for start, stop, ordered, has_missing in runs:
        if not ordered:
            continue
        known = lines[0, 1:] - counts[stop - 1] * has_missing
        values[n_found : n_found + 2], g, h, p, w = least, 0, 0, 0, 0
        for item in range(start, stop - has_missing):
            if not counts[item, WEIGHT]:
                continue
            g, h = g + counts[item, 0], h + counts[item, 1]
            p, w = p + counts[item, 2], w + counts[item, 3]
            counts[item] = 0
            for negated in range(1 + has_missing if forms[item] & scores.AT_MOST else 0):
                line = (2 * item, g, h, p, w)
                if w == all_rows:
                    continue
                if negated:
                    line = (2 * item + 1, known[0] - g, known[1] - h, known[2] - p, known[3] - w)
                own = Sums(line[1] * fine, line[2] * fine, line[3] * unit, line[4] * unit)
                gradient, curvature = net_of_total(own, total)
                at = n_found + (gradient > 0)
                if line[4] > 0 and gain(gradient, curvature + TINY) > values[at]:
                    value = split_gain(ln, prior, own, total)
                    if value > values[at]:
                        values[at] = value
                        for column in range(5):
                            found[at, column] = line[column]
        n_found += 2
    for item in range(len(counts)):
        w = counts[item, WEIGHT]
        if w:
            g, h, p = counts[item, 0], counts[item, 1], counts[item, 2]
            counts[item, 0] = counts[item, 1] = counts[item, 2] = counts[item, 3] = 0
            own = Sums(g * fine, h * fine, p * unit, w * unit)
            gradient, curvature = net_of_total(own, total)
            if gain(gradient, curvature + TINY) < bar or w == all_rows:
                continue
            if (gradient > 0 or against) and forms[item] & scores.PLAIN_FORMS:
                value = split_gain(ln, prior, own, total)
                if value >= bar:
                    line = (2 * item, g, h, p, w)
                    values[n_found] = value
                    for column in range(5):
                        found[n_found, column] = line[column]
                    n_found += 1
                    if n_found == room:
                        n_found = keep_best(values, found, n_found, size, least)
                        bar = values[size - 1] if n_found == size else least
    n_found = keep_best(values, found, n_found, size, least)
    lines[:, 0] = NONE
    for rank in range(n_found):
        for column in range(5):
            lines[1 + rank, column] = found[rank, column]


@compiled
def keep_best(values: HostArray, found: HostArray, n_found: int, size: int, least: float) -> int:
    """Move the best to the front, in order. Returns how many are kept."""
    order = np.argsort(found[:n_found, 0], kind="mergesort")
    order = order[np.argsort(-values[order], kind="mergesort")[:size]]
    kept, lines, n_kept = values[order], found[order], 0
    while n_kept < len(kept) and kept[n_kept] > least:
        values[n_kept] = kept[n_kept]
        for column in range(5):
            found[n_kept, column] = lines[n_kept, column]
        n_kept += 1
    return n_kept


@compiled
def hash_rows(offsets: HostArray, items: HostArray, seed: int) -> HostArray:
    """The sums that `sampling.part_of` takes."""
    sums = np.zeros(len(offsets) - 1, np.uint64)
    for row in range(len(sums)):
        for item in items[offsets[row] : offsets[row + 1]]:
            sums[row] += mix(np.uint64(item + seed + 1), MIXERS)
    return sums
