"""Finds the best terms of several covers at once, from the terms' columns.

A row's gradients and curvatures in all the covers lie side by side, so adding them is vector code.
Weights and positives are summed only for the few terms that could then join a cover's list. Threads
claim chunks of the columns, so they share no counts.
"""

from typing import Any

import numpy as np

from gpurules.backends import scores
from gpurules.backends.arrays.device import HostArray
from gpurules.backends.losses import LOWER_HALF
from gpurules.backends.numba import gains
from gpurules.backends.numba.by_frequency import RARE
from gpurules.backends.numba.derivatives import sum_listed
from gpurules.backends.numba.gains import AGAINST, BAR, CANCELLED, FINE, LEAST_UNITS, ROOM, UNIT
from gpurules.backends.numba.intrinsics import (
    claim,
    load,
    local,
    lowest_bit,
    prefetch,
    spread,
    store,
    total,
    where,
    widen,
)
from gpurules.backends.numba.kernels import ONE, kernel, ln
from gpurules.backends.numba.masks import word_of
from gpurules.backends.reductions.gains import CURVATURE, GRADIENT, POSITIVES, TINY, WEIGHT, Sums

LANES = 8
"""The number of jobs in one pass, whose sums are held in registers."""
AHEAD = 32
"""The loop prefetches this many entries ahead."""


@kernel
def choose(
    offsets: HostArray,
    rows: HostArray,
    order: HostArray,
    forms: HostArray,
    chunks: HostArray,
    n_taken: HostArray,
    pairs: HostArray,
    signed: HostArray,
    settings: HostArray,
    totals: HostArray,
    largest: HostArray,
    values: HostArray,
    found: HostArray,
    state: HostArray,
) -> None:
    """Offer the terms to the lists of the jobs that `side_by_side` has laid out.

    The terms come in order of falling frequency, until no rarer one could reach any job's bar. The
    last five arrays have a line for each job.
    """
    sums, whole = local((4, LANES), np.int64), local((4, LANES), np.float64)
    ridges, bounds = local((RARE + 2, LANES), np.float64), local((RARE + 2, LANES), np.float64)
    bars, prior, n_jobs = local((LANES,), np.float64), gains.prior_of(settings), len(totals)
    fine, unit, against = settings[FINE], settings[UNIT], settings[AGAINST]
    for k in range(LANES):
        used = min(k, n_jobs - 1)
        bars[k] = state[used, BAR]
        bound_by_frequency(settings, totals[used], largest[used], k, whole, ridges, bounds)
    inverses = 1 / (load(whole, LANES, LANES) + TINY)
    means, are_used = load(whole, 0, LANES) * inverses, (ONE << np.uint64(n_jobs)) - ONE
    positives, weight = load(whole, 2 * LANES, LANES), load(whole, 3 * LANES, LANES)
    slack = TINY + CANCELLED * abs(load(whole, 0, LANES))
    at, chunk_stop = -1, 0
    while True:
        at += 1
        if at == chunk_stop:
            chunk = claim(n_taken)
            if chunk >= len(chunks) - 1:
                return
            at, chunk_stop = chunks[chunk], chunks[chunk + 1]
        start, stop, bar = np.uint64(offsets[at]), np.uint64(offsets[at + 1]), load(bars, 0, LANES)
        level = min(offsets[at + 1] - offsets[at], RARE + 1) * LANES
        if not (load(bounds, level, LANES) >= bar) & are_used:
            return
        gradients, curvatures = sum_pairs(pairs, rows, start, stop)
        h = widen(curvatures, np.float64) * fine
        g, h = widen(gradients, np.float64) * fine - h * means, h * (1 - h * inverses)
        size = where(g >= 0, g, g * -against) * ROOM + slack
        # The gain reaches the bar only if this is at least three times the bar times the ridge.
        spare = 1.5 * size * size - bar * (3 * h + size)
        if not (spare >= 3 * bar * load(ridges, level, LANES)) & are_used:
            continue

        nets, sizes = sum_weights(signed, rows, start, stop)
        p, w = widen(nets + sizes >> 1, np.float64) * unit, widen(sizes, np.float64) * unit
        ridge = ridge_floor(prior, p, w, positives, weight, g >= slack, 0 - g >= slack)
        may_win = (spare >= 3 * bar * ridge) & are_used
        if not may_win:
            continue
        store(sums, GRADIENT * LANES, gradients)
        store(sums, CURVATURE * LANES, curvatures)
        store(sums, POSITIVES * LANES, nets + sizes >> 1)
        store(sums, WEIGHT * LANES, sizes)
        while may_win:
            job, may_win = lowest_bit(may_win), may_win & may_win - ONE
            cover = Sums(whole[0, job], whole[1, job], whole[2, job], whole[3, job])
            line = (2 * order[at], sums[0, job], sums[1, job], sums[2, job], sums[3, job])
            kept = gains.sums_of(settings, line[1], line[2], line[3], line[4])
            is_offered = gains.divides(line[4], totals[job, WEIGHT], settings[LEAST_UNITS])
            if is_offered and (gains.net_of_total(kept, cover)[0] > 0 or against):
                value = gains.split_gain(ln, prior, kept, cover)
                if value >= bars[job] and forms[order[at]] & scores.PLAIN_FORMS:
                    gains.offer(settings, value, line, values[job], found[job], state[job])
                    bars[job] = state[job, BAR]


@kernel
def sum_pairs(pairs: HostArray, rows: HostArray, start: np.uint64, stop: np.uint64) -> Any:
    """Sum the gradients and the curvatures of a column, with a lane for each job."""
    if pairs.shape[1] == 1:
        gradient, curvature = sum_listed(pairs, rows, start, stop, np.uint64(0))
        return spread(gradient, LANES), spread(curvature, LANES)
    sums = gradients = spread(0, LANES)
    last = np.uint64(len(rows) - 1)
    for entry in range(start, stop):
        prefetch(rows, entry + np.uint64(32 * AHEAD))
        prefetch(pairs, LANES * np.int64(rows[min(entry + np.uint64(AHEAD), last)]))
        lanes = load(pairs, LANES * np.int64(rows[entry]), LANES)
        sums, gradients = sums + lanes, gradients + (lanes >> 32)
    return gradients, sums - (gradients << 32)


@kernel
def sum_weights(signed: HostArray, rows: HostArray, start: np.uint64, stop: np.uint64) -> Any:
    """Sum a column's weights twice: as positives minus negatives, and as both together."""
    if signed.shape[1] == 1:
        net = size = spread(0, 1)
        for entry in range(start, stop):
            weight = widen(load(signed, rows[entry], 1), np.int64)
            net, size = net + weight, size + abs(weight)
        return spread(total(net), LANES), spread(total(size), LANES)
    nets = sizes = spread(0, LANES)
    for entry in range(start, stop):
        weights = load(signed, LANES * np.int64(rows[entry]), LANES)
        nets, sizes = nets + widen(weights, np.int64), sizes + widen(abs(weights), np.int64)
    return nets, sizes


@kernel
def bound_by_frequency(
    settings: HostArray,
    totals: HostArray,
    largest: HostArray,
    lane: int,
    whole: HostArray,
    ridges: HostArray,
    bounds: HostArray,
) -> None:
    """Fill in a job's lane: its sums, and the least ridge and most gain of a term by frequency."""
    cover = gains.sums_of(settings, totals[0], totals[1], totals[2], totals[3])
    for group in range(4):
        whole[group, lane] = cover[group]
    ridges[RARE + 1, lane], bounds[RARE + 1, lane] = 0.0, np.inf
    for n_rows in range(RARE + 1):
        heaviest = n_rows * largest[WEIGHT] * settings[UNIT]
        ridges[n_rows, lane] = gains.least_ridge(settings, cover, heaviest) / ROOM
        bounds[n_rows, lane] = gains.most_gain(settings, totals, largest, n_rows)


@kernel
def ridge_floor(prior: Any, p: Any, w: Any, all_p: Any, all_w: Any, rise: int, fall: int) -> Any:
    """A lower bound on `ridge` without a logarithm: the square of ln x is at most (x - 1)**2 / x.

    ``rise`` and ``fall`` flag the lanes whose points are sure to be positive, and negative.
    """
    share = (all_p + 0.5) / (all_w + 1.0)
    imagined = prior.imagined_rows + prior.imagined_rare / (share * (1.0 - share))
    more_p, more_n = imagined * share, imagined * (1.0 - share)
    inside = (p + more_p) * (all_w - all_p - (w - p) + more_n)
    outside = (all_p - p + more_p) * (w - p + more_n)
    square = (inside - outside) * (inside - outside) / (inside * outside)
    square = where(rise & (outside >= inside) | fall & (inside >= outside), square * 0, square)
    return prior.strength / ROOM / (prior.least_evidence + square)


@kernel
def side_by_side(
    masks: HostArray,
    weights: HostArray,
    derived: HostArray,
    outputs: HostArray,
    literals: HostArray,
    words: tuple[int, int],
    pairs: HostArray,
    signed: HostArray,
    summary: HostArray,
) -> None:
    """Fill in the pairs of the covers' rows, and their weights, negated for the negatives.

    Those arrays are ``[rows, LANES]``, or ``[rows, 1]`` for one job. ``summary`` is ``[jobs, 2,
    4]``, and gets each group's sum and absolute maximum.
    """
    for word in range(*words):
        for job in range(len(outputs)):
            members, truth = masks[0, word], word_of(masks, literals[job, 0], word)
            for at in range(1, literals.shape[1]):
                members &= word_of(masks, literals[job, at], word)
            line, lane = derived[outputs[job]], np.uint64(job)
            gradients = curvatures = positives = sizes = 0
            steepest = most_curved = heaviest = 0
            for bit in range(np.uint64(64)):
                row, is_member = np.uint64(64 * word) + bit, -np.int64(members >> bit & ONE)
                pair, weight = line[row] & is_member, weights[row] & is_member
                positive = weight & -np.int64(truth >> bit & ONE)
                pairs[row, lane], signed[row, lane] = pair, 2 * positive - weight
                gradients, curvatures = gradients + (pair >> 32), curvatures + (pair & LOWER_HALF)
                positives, sizes = positives + positive, sizes + weight
                steepest, heaviest = max(steepest, abs(pair >> 32)), max(heaviest, weight)
                most_curved = max(most_curved, pair & LOWER_HALF)
            sums = (gradients, curvatures, positives, sizes)
            largest = (steepest, most_curved, heaviest, heaviest)
            for group in range(4):
                summary[job, 0, group] += sums[group]
                summary[job, 1, group] = max(summary[job, 1, group], largest[group])
