"""The best terms of many outputs at once, from the terms' columns.

A row's gradients and curvatures in all the outputs lie side by side, so adding them is vector code.
The few terms that could then join an output's list have their positives counted.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpurules.backends import scores
from gpurules.backends.device import HostArray
from gpurules.backends.matrix import ItemMatrix
from gpurules.backends.numba import gains
from gpurules.backends.numba.choice import ln
from gpurules.backends.numba.gains import AGAINST, BAR, FINE, ROOM, UNIT
from gpurules.backends.numba.intrinsics import add_rows, prefetch
from gpurules.backends.numba.kernels import ONE, compiled
from gpurules.backends.numba.rule_rows import word_of
from gpurules.backends.reductions.gains import TINY

LANES = 8
"""The outputs whose sums are held in registers."""
RARE = 64  # rows: up to here, each frequency has its own bound


class TermColumns(NamedTuple):
    offsets: HostArray
    rows: HostArray
    order: HostArray
    """The terms by falling frequency."""

    @classmethod
    def of(cls, matrix: ItemMatrix) -> "TermColumns":
        by_row = (np.ones(matrix.n_entries, np.bool_), matrix.items, matrix.offsets)
        by_column = sparse.csr_matrix(by_row, (matrix.n_rows, matrix.n_items)).tocsc()
        offsets = by_column.indptr.astype(np.int64)
        order = np.argsort(-np.minimum(np.diff(offsets), 2**15 - 1).astype(np.int16), kind="stable")
        return cls(offsets, by_column.indices.astype(np.int32, copy=False).view(np.uint32), order)

    def length_of(self, items: HostArray) -> int:
        return int((self.offsets[items + 1] - self.offsets[items]).sum())


@compiled
def choose(
    offsets: HostArray,
    rows: HostArray,
    order: HostArray,
    forms: HostArray,
    masks: HostArray,
    weights: HostArray,
    outputs: HostArray,
    derived: HostArray,
    settings: HostArray,
    totals: HostArray,
    values: HostArray,
    found: HostArray,
    state: HostArray,
) -> None:
    """For up to LANES outputs, each on all its rows. Also adds to their ``totals``."""
    n_outputs, fine, prior = len(outputs), settings[FINE], gains.prior_of(settings)
    lanes, largest = np.zeros((len(weights), 2 * LANES), np.int32), np.zeros((LANES, 4), np.int64)
    signed = np.empty((n_outputs, len(weights)), np.int32)
    ridges, bounds = np.zeros((RARE + 2, LANES)), np.full((RARE + 2, LANES), np.inf)
    means, inverses, bars = np.zeros(LANES), np.zeros(LANES), np.full(LANES, np.inf)
    for k in range(n_outputs):
        summarise(masks, weights, outputs[k], derived[k], signed[k], totals[k], largest[k])
        total = gains.sums_of(settings, totals[k, 0], totals[k, 1], totals[k, 2], totals[k, 3])
        inverses[k], bars[k] = 1 / (total.curvature + TINY), state[k, BAR]
        means[k] = total.gradient * inverses[k]
        for n_rows in range(1, RARE + 1):
            heaviest = n_rows * largest[k, 3] * settings[UNIT]
            ridges[n_rows, k] = gains.least_ridge(settings, total, heaviest)
            bounds[n_rows, k] = gains.most_gain(settings, totals[k], largest[k], n_rows)
    for row in range(len(weights)):
        for k in range(n_outputs):
            lanes[row, k], lanes[row, LANES + k] = derived[k, 0, row], derived[k, 1, row]
    against = settings[AGAINST]
    sums, margins, previous = np.empty(2 * LANES, np.int64), np.empty(LANES), -1
    for at in range(len(order)):
        item, ahead = order[at], min(at + 4, len(order) - 1)
        prefetch(offsets, order[min(at + 8, len(order) - 1)])
        prefetch(rows, offsets[order[ahead]])
        start, stop = offsets[item], offsets[item + 1]
        level = min(stop - start, RARE + 1)
        if level != previous and (level == 0 or (bounds[level] < bars).all()):
            return
        previous = level
        add_rows(sums, lanes, rows[start:stop])
        highest = -1.0
        for k in range(LANES):
            h = sums[LANES + k] * fine
            g, h = sums[k] * fine - h * means[k], h * (1 - h * inverses[k])
            g = max(g, -g * against, 0.0) * ROOM + TINY
            margins[k] = g * g - 2 * bars[k] * (h + ridges[level, k] + g / 3)
            highest = max(highest, margins[k])
        if highest < 0 or not forms[item] & scores.PLAIN_FORMS:
            continue
        for k in range(n_outputs):
            if margins[k] < 0:
                continue
            p = w = 0
            for entry in range(np.uint64(start), np.uint64(stop)):
                weight = signed[k, rows[entry]]
                p, w = p + max(weight, 0), w + abs(weight)
            total = gains.sums_of(settings, totals[k, 0], totals[k, 1], totals[k, 2], totals[k, 3])
            kept = gains.sums_of(settings, sums[k], sums[LANES + k], p, w)
            if 0 < w < totals[k, 3] and (gains.net_of_total(kept, total)[0] > 0 or against):
                line = (2 * item, sums[k], sums[LANES + k], p, w)
                value = gains.split_gain(ln, prior, kept, total)
                if value >= bars[k]:
                    gains.offer(settings, value, line, values[k], found[k], state[k])
                    bars[k] = state[k, BAR]


@compiled
def summarise(
    masks: HostArray,
    weights: HostArray,
    output: HostArray,
    derived: HostArray,
    signed: HostArray,
    totals: HostArray,
    largest: HostArray,
) -> None:
    """An output's sums and largest sizes, and its rows' weights, negated for the negatives."""
    for side in range(2):
        total = most = 0
        for row in range(len(weights)):
            own = derived[side, row]
            total, most = total + own, max(most, abs(own))
        totals[side], largest[side] = totals[side] + total, most
    p = w = heaviest = 0
    for row in range(len(weights)):
        word, bit = row >> 6, np.uint64(row & 63)
        weight = weights[row] * np.int64(word_of(masks, output[1], word) >> bit & ONE)
        signed[row] = weight if word_of(masks, output[0], word) >> bit & ONE else -weight
        p += max(signed[row], 0)
        w, heaviest = w + weight, max(heaviest, weight)
    totals[2], totals[3], largest[2], largest[3] = totals[2] + p, totals[3] + w, heaviest, heaviest
