"""The best terms of several covers at once, from the terms' columns.

A row's gradients and curvatures in all of them lie side by side, so adding them is vector code.
The few terms that could then join a cover's list have their positives counted.
"""

from typing import Any

import numpy as np

from gpurules.backends import scores
from gpurules.backends.device import HostArray
from gpurules.backends.losses import LOWER_HALF
from gpurules.backends.numba import gains
from gpurules.backends.numba.choice import ln
from gpurules.backends.numba.gains import AGAINST, BAR, CANCELLED, FINE, LEAST_UNITS, ROOM, UNIT
from gpurules.backends.numba.intrinsics import lowest_bit
from gpurules.backends.numba.kernels import ONE, compiled
from gpurules.backends.numba.rule_rows import word_of
from gpurules.backends.numba.term_columns import RARE
from gpurules.backends.numba.vectors import load, spread, store, where, widen
from gpurules.backends.reductions.gains import GRADIENT, POSITIVES, TINY, WEIGHT, Sums

LANES = 8
"""The jobs whose sums are held in registers."""


@compiled
def choose(
    offsets: HostArray,
    rows: HostArray,
    order: HostArray,
    forms: HostArray,
    weights: HostArray,
    masks: HostArray,
    derived: HostArray,
    outputs: HostArray,
    literals: HostArray,
    jobs: HostArray,
    pairs: HostArray,
    settings: HostArray,
    totals: HostArray,
    values: HostArray,
    found: HostArray,
    state: HostArray,
) -> None:
    """For up to LANES jobs. Also adds to their ``totals``.

    ``pairs`` is zeros, ``[rows, LANES]``.
    """
    fine, unit, against = settings[FINE], settings[UNIT], settings[AGAINST]
    signed, largest = np.zeros(pairs.shape, np.int32), np.empty((4, LANES), np.int64)
    sums, prior = np.empty((4, LANES), np.int64), gains.prior_of(settings)
    side_by_side(masks, weights, derived, outputs, literals, jobs, pairs, signed)
    summarise(pairs, signed, sums, largest)
    whole, bars = np.ones((4, LANES)), np.full(LANES, np.inf)
    ridges, bounds = np.zeros((RARE + 2, LANES)), np.full((RARE + 2, LANES), np.inf)
    for k, job in enumerate(jobs):
        totals[job] += sums[:, k]
        bars[k] = state[job, BAR]
        bound_by_frequency(settings, totals[job], largest[:, k].copy(), k, whole, ridges, bounds)
    inverses = 1 / (load(whole, LANES, LANES) + TINY)
    means, are_used = load(whole, 0, LANES) * inverses, (ONE << np.uint64(len(jobs))) - ONE
    positives, weight = load(whole, 2 * LANES, LANES), load(whole, 3 * LANES, LANES)
    slack = TINY + CANCELLED * abs(load(whole, 0, LANES))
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
        size = where(g >= 0, g, g * -against) * ROOM + slack
        # The gain reaches the bar only if this is at least three times the bar times the ridge.
        spare = 1.5 * size * size - bar * (3 * h + size)
        if not (spare >= 3 * bar * load(ridges, level, LANES)) & are_used:
            continue

        nets = sizes = spread(0, LANES)
        for entry in range(start, stop):
            one = load(signed, LANES * np.int64(rows[entry]), LANES)
            nets = nets + widen(one, np.int64)
            sizes = sizes + widen(abs(one), np.int64)
        p, w = widen(nets + sizes >> 1, np.float64) * unit, widen(sizes, np.float64) * unit
        ridge = near_ridge(prior, p, w, positives, weight, g >= slack, 0 - g >= slack)
        may_win = (spare >= 3 * bar * ridge) & are_used
        if not may_win:
            continue
        for group, lanes in enumerate((gradients, curvatures, nets + sizes >> 1, sizes)):
            store(sums, group * LANES, lanes)
        while may_win:
            k, may_win = lowest_bit(may_win), may_win & may_win - ONE
            job, total = jobs[k], Sums(whole[0, k], whole[1, k], whole[2, k], whole[3, k])
            line = (2 * order[at], sums[0, k], sums[1, k], sums[2, k], sums[3, k])
            kept = gains.sums_of(settings, line[1], line[2], line[3], line[4])
            is_offered = gains.divides(line[4], totals[job, WEIGHT], settings[LEAST_UNITS])
            if is_offered and (gains.net_of_total(kept, total)[0] > 0 or against):
                value = gains.split_gain(ln, prior, kept, total)
                if value >= bars[k] and forms[order[at]] & scores.PLAIN_FORMS:
                    gains.offer(settings, value, line, values[job], found[job], state[job])
                    bars[k] = state[job, BAR]


@compiled
def bound_by_frequency(
    settings: HostArray,
    totals: HostArray,
    largest: HostArray,
    lane: int,
    whole: HostArray,
    ridges: HostArray,
    bounds: HostArray,
) -> None:
    """Fill in a job's sums, and the least ridge and the most gain of a term in so many rows."""
    total = gains.sums_of(settings, totals[0], totals[1], totals[2], totals[3])
    for group in range(4):
        whole[group, lane] = total[group]
    for n_rows in range(1, RARE + 1):
        heaviest = n_rows * largest[WEIGHT] * settings[UNIT]
        ridges[n_rows, lane] = gains.least_ridge(settings, total, heaviest) / ROOM
        bounds[n_rows, lane] = gains.most_gain(settings, totals, largest, n_rows)


@compiled
def near_ridge(prior: Any, p: Any, w: Any, all_p: Any, all_w: Any, rise: int, fall: int) -> Any:
    """No more than `ridge`, with no logarithm: the square of ln x is at most (x - 1)**2 / x.

    The last two flag the lanes whose points are sure to have that sign.
    """
    share = (all_p + 0.5) / (all_w + 1.0)
    imagined = prior.imagined_rows + prior.imagined_rare / (share * (1.0 - share))
    more_p, more_n = imagined * share, imagined * (1.0 - share)
    inside = (p + more_p) * (all_w - all_p - (w - p) + more_n)
    outside = (all_p - p + more_p) * (w - p + more_n)
    square = (inside - outside) * (inside - outside) / (inside * outside)
    square = where(rise & (outside >= inside) | fall & (inside >= outside), square * 0, square)
    return prior.strength / ROOM / (prior.least_evidence + square)


@compiled
def side_by_side(
    masks: HostArray,
    weights: HostArray,
    derived: HostArray,
    outputs: HostArray,
    literals: HostArray,
    jobs: HostArray,
    pairs: HostArray,
    signed: HostArray,
) -> None:
    """Fill in the pairs of the covers' rows, and their weights, negated for the negatives."""
    for word in range(masks.shape[1]):
        for lane, job in enumerate(jobs):
            members, truth = masks[0, word], word_of(masks, literals[job, 0], word)
            for at in range(1, literals.shape[1]):
                members &= word_of(masks, literals[job, at], word)
            output = outputs[job]
            while members:
                bit, members = lowest_bit(members), members & members - ONE
                row = np.uint64(64 * word) + bit
                pairs[row, lane] = derived[output, row]
                signed[row, lane] = weights[row] if truth >> bit & ONE else -weights[row]


@compiled
def summarise(pairs: HostArray, signed: HostArray, sums: HostArray, largest: HostArray) -> None:
    """Each group's sum and largest size."""
    for group in range(4):
        total = most = spread(0, LANES)
        for at in range(0, pairs.size, LANES):
            pair, weight = load(pairs, at, LANES), widen(load(signed, at, LANES), np.int64)
            if group < POSITIVES:
                own = pair >> 32 if group == GRADIENT else pair & LOWER_HALF
            else:
                own = where(weight >= 0, weight, 0) if group == POSITIVES else abs(weight)
            total, most = total + own, where(abs(own) >= most, abs(own), most)
        store(sums, group * LANES, total)
        store(largest, group * LANES, most)
