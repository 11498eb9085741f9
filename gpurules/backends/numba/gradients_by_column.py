"""The best terms of many outputs at once, from the terms' columns.

A row's gradients and curvatures in all the outputs lie side by side, so adding them is vector code.
The few terms that could then join an output's list have their positives counted.
"""

from typing import Any, NamedTuple

import numpy as np

from gpurules.backends import scores
from gpurules.backends.device import HostArray
from gpurules.backends.matrix import ItemMatrix
from gpurules.backends.numba import gains
from gpurules.backends.numba.choice import ln
from gpurules.backends.numba.derivatives import LOWER_HALF
from gpurules.backends.numba.gains import AGAINST, BAR, FINE, ROOM, UNIT
from gpurules.backends.numba.intrinsics import lowest_bit
from gpurules.backends.numba.kernels import ONE, compiled
from gpurules.backends.numba.rule_rows import word_of
from gpurules.backends.numba.tiers import count_items
from gpurules.backends.numba.vectors import load, spread, store, where, widen
from gpurules.backends.reductions.gains import TINY, WEIGHT, Sums

LANES = 8
"""The outputs whose sums are held in registers."""
RARE = 64  # rows: up to here, each frequency has its own bound


class TermColumns(NamedTuple):
    """Those that have rows, by falling frequency as far as they are rare."""

    offsets: HostArray
    rows: HostArray
    order: HostArray
    """The term of each."""
    place_of: HostArray
    """By term: its column, or the number of columns if it has none."""

    @classmethod
    def of(cls, matrix: ItemMatrix) -> "TermColumns":
        return cls(*transpose(matrix.offsets, matrix.items.view(np.uint32), matrix.n_items))

    def spans(self, items: HostArray) -> HostArray:
        """Where the rows of each start and stop."""
        return self.offsets.take(self.place_of[items, None] + np.arange(2), mode="clip")


@compiled
def transpose(
    by_row: HostArray, items: HostArray, n_items: int
) -> tuple[HostArray, HostArray, HostArray, HostArray]:
    """Two counting sorts: of the terms by frequency, and of the entries by term."""
    frequencies, places = np.zeros(n_items, np.uint32), np.zeros(RARE + 3, np.int64)
    count_items(items, frequencies)
    for frequency in frequencies:
        places[RARE + 2 - min(frequency, RARE + 1)] += 1
    places = np.cumsum(places)
    n_columns = places[RARE + 1]
    order, offsets = np.empty(n_columns, np.int64), np.zeros(n_columns + 2, np.int64)
    place_of = np.full(n_items, n_columns, np.uint32)
    for item in np.flatnonzero(frequencies):
        level = RARE + 1 - min(frequencies[item], RARE + 1)
        place, places[level] = places[level], places[level] + 1
        place_of[item], order[place], offsets[place + 2] = place, item, frequencies[item]
    # Filling moves each column's cursor, one place on, from its start to its end.
    offsets, rows = np.cumsum(offsets), np.empty(len(items), np.uint32)
    for row in range(len(by_row) - 1):
        for entry in range(np.uint64(by_row[row]), np.uint64(by_row[row + 1])):
            cursor = place_of[items[entry]] + ONE
            rows[np.uint64(offsets[cursor])] = row
            offsets[cursor] += 1
    return offsets[:-1], rows, order, place_of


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
    pairs: HostArray,
    settings: HostArray,
    totals: HostArray,
    values: HostArray,
    found: HostArray,
    state: HostArray,
) -> None:
    """For up to LANES outputs, each on all its rows. Also adds to their ``totals``.

    ``pairs`` is room for ``[rows, LANES]``.
    """
    n_outputs, fine, unit, against = len(outputs), settings[FINE], settings[UNIT], settings[AGAINST]
    signed, largest = np.empty(pairs.shape, np.int32), np.empty((4, LANES), np.int64)
    sums, prior = np.empty((4, LANES), np.int64), gains.prior_of(settings)
    side_by_side(masks, weights, outputs, derived, pairs, signed, sums, largest)
    ridges, bounds = np.zeros((RARE + 2, LANES)), np.full((RARE + 2, LANES), np.inf)
    whole, bars = np.ones((4, LANES)), np.full(LANES, np.inf)
    for k in range(n_outputs):
        totals[k] += sums[:, k]
        total = gains.sums_of(settings, totals[k, 0], totals[k, 1], totals[k, 2], totals[k, 3])
        bars[k], own = state[k, BAR], largest[:, k].copy()
        for group in range(4):
            whole[group, k] = total[group]
        for n_rows in range(1, RARE + 1):
            ridges[n_rows, k] = (
                gains.least_ridge(settings, total, n_rows * own[WEIGHT] * unit) / ROOM
            )
            bounds[n_rows, k] = gains.most_gain(settings, totals[k], own, n_rows)
    inverses = 1 / (load(whole, LANES, LANES) + TINY)
    means, are_used = load(whole, 0, LANES) * inverses, (ONE << np.uint64(n_outputs)) - ONE
    positives, weight = load(whole, 2 * LANES, LANES), load(whole, 3 * LANES, LANES)
    for at in range(len(order)):
        start, stop, bar = np.uint64(offsets[at]), np.uint64(offsets[at + 1]), load(bars, 0, LANES)
        level = min(offsets[at + 1] - offsets[at], RARE + 1) * LANES
        if not (load(bounds, level, LANES) >= bar) & are_used:
            return
        both = gradients = spread(0, LANES)
        for entry in range(start, stop):
            pair = load(pairs, LANES * np.int64(rows[entry]), LANES)
            both, gradients = both + pair, gradients + (pair >> 32)
        curvatures = both - (gradients << 32)
        h = widen(curvatures, np.float64) * fine
        g, h = widen(gradients, np.float64) * fine - h * means, h * (1 - h * inverses)
        is_for = g >= 0
        g = where(is_for, g, g * -against) * ROOM + TINY
        spare = 1.5 * g * g - bar * (3 * h + g)
        if not (spare >= 3 * bar * load(ridges, level, LANES)) & are_used:
            continue

        nets = sizes = spread(0, LANES)
        for entry in range(start, stop):
            one = load(signed, LANES * np.int64(rows[entry]), LANES)
            nets = nets + widen(one, np.int64)
            sizes = sizes + widen(where(one >= 0, one, 0 - one), np.int64)
        p, w = widen(nets + sizes >> 1, np.float64) * unit, widen(sizes, np.float64) * unit
        ridge = near_ridge(prior, p, w, positives, weight, is_for)
        may_win = (spare >= 3 * bar * ridge) & are_used
        if not may_win or not forms[order[at]] & scores.PLAIN_FORMS:
            continue
        for group, lanes in enumerate((gradients, curvatures, nets + sizes >> 1, sizes)):
            store(sums, group * LANES, lanes)
        while may_win:
            k, may_win = lowest_bit(may_win), may_win & may_win - ONE
            total = Sums(whole[0, k], whole[1, k], whole[2, k], whole[3, k])
            line = (2 * order[at], sums[0, k], sums[1, k], sums[2, k], sums[3, k])
            kept = gains.sums_of(settings, line[1], line[2], line[3], line[4])
            if 0 < line[4] < totals[k, 3] and (gains.net_of_total(kept, total)[0] > 0 or against):
                value = gains.split_gain(ln, prior, kept, total)
                if value >= bars[k]:
                    gains.offer(settings, value, line, values[k], found[k], state[k])
                    bars[k] = state[k, BAR]


@compiled
def near_ridge(prior: Any, p: Any, w: Any, all_p: Any, all_w: Any, is_for: int) -> Any:
    """No more than `ridge`, with no logarithm: the square of ln x is at most (x - 1)**2 / x."""
    share = (all_p + 0.5) / (all_w + 1.0)
    imagined = prior.imagined_rows + prior.imagined_rare / (share * (1.0 - share))
    more_p, more_n = imagined * share, imagined * (1.0 - share)
    inside = (p + more_p) * (all_w - all_p - (w - p) + more_n)
    outside = (all_p - p + more_p) * (w - p + more_n)
    square = (inside - outside) * (inside - outside) / (inside * outside)
    square = where(is_for ^ (inside >= outside), square * 0, square)
    return prior.strength / ROOM / (prior.least_evidence + square)


@compiled
def side_by_side(
    masks: HostArray,
    weights: HostArray,
    outputs: HostArray,
    derived: HostArray,
    pairs: HostArray,
    signed: HostArray,
    sums: HostArray,
    largest: HostArray,
) -> None:
    """Each row's pairs, and its weights, negated for the negatives. Spare lanes repeat the last.

    ``sums`` and ``largest`` get each group's sum and largest size.
    """
    for word in range(masks.shape[1]):
        for lane in range(LANES):
            k = min(lane, len(outputs) - 1)
            truth, counted = (
                word_of(masks, outputs[k, 0], word),
                word_of(masks, outputs[k, 1], word),
            )
            for bit in range(np.uint64(64)):
                row = np.uint64(64 * word) + bit
                weight = weights[row] * np.int64(counted >> bit & ONE)
                pairs[row, lane] = derived[k, row]
                signed[row, lane] = weight if truth >> bit & ONE else -weight
    for group in range(4):
        total = most = spread(0, LANES)
        for at in range(0, pairs.size, LANES):
            if group < 2:
                own = load(pairs, at, LANES) & LOWER_HALF if group else load(pairs, at, LANES) >> 32
            else:
                own = widen(load(signed, at, LANES), np.int64)
                own = where(own >= 0, own, 0 - own * (group == WEIGHT))
            size = where(own >= 0, own, 0 - own)
            total, most = total + own, where(size >= most, size, most)
        store(sums, group * LANES, total)
        store(largest, group * LANES, most)
