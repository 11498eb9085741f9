"""`BestGains` as compiled loops, with the bounds that let a search skip most items.

A job's *list* holds its best conditions so far, as a heap with the worst on top. ``values`` has
their gains, and ``found`` a line with the code and the four sums of each. ``state`` has the list's
length, and the *bar*: the gain that a condition must reach to join.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends import scores
from gpurules.backends.arrays.device import HostArray
from gpurules.backends.contract import NONE
from gpurules.backends.numba.intrinsics import local, prefetch, spread, store
from gpurules.backends.numba.kernels import inlined, kernel, ln
from gpurules.backends.reductions import gains
from gpurules.backends.reductions.gains import TINY, WEIGHT, BestGains, Prior, Sums

LEAST, AGAINST, LEAST_UNITS, FINE, UNIT, PRIOR = range(6)
"""The indices in an array of settings, which is quicker to pass to a kernel than a record.

FINE is the unit of gradients, and UNIT that of weights.
"""
LENGTH, BAR = range(2)
ROOM = 1 + 1e-6
"""A bound is widened by this factor, to allow for its rounding."""
# Cancellation can put a net gradient off by this share of the total gradient, which ROOM may not
# cover.
CANCELLED = 1e-14
AHEAD = 16
"""The loop prefetches the counts of this many items ahead."""
N_LEVELS = 16
"""Items are grouped by weight into this many levels, each with its own lower bound on the ridge."""

divides, gain, net_of_total, ridge, split_gain = map(
    inlined, (gains.divides, gains.gain, gains.net_of_total, gains.ridge, gains.split_gain)
)


def settings_of(best: BestGains) -> HostArray:
    units = (best.fixed_point.gradient_unit, best.fixed_point.unit)
    return np.array([best.least, best.against, best.least_units, *units, *best.prior], np.float64)


class Lists(NamedTuple):
    """Each thread that works on a job has a list of its own, and `best_of` joins them."""

    jobs: HostArray
    values: HostArray
    found: HostArray
    state: HostArray

    @classmethod
    def of(cls, jobs: HostArray, size: int, least: float) -> "Lists":
        shape, state = (len(jobs), size), np.zeros((len(jobs), 2))
        state[:, BAR] = least
        return cls(jobs, np.empty(shape), np.empty((*shape, 5), np.int64), state)


def best_of(lists: Sequence[Lists], n_jobs: int, size: int) -> HostArray:
    """Merge the lists into ``[jobs, size, 5]``: each job's best conditions, the best first."""
    jobs, values, found, state = map(np.concatenate, zip(*lists, strict=True))
    line, place = np.nonzero(np.arange(size) < state[:, LENGTH, None])
    job, found = jobs[line], found[line, place]
    order = np.lexsort((found[:, 0], -values[line, place], job))
    job = job[order]
    rank = np.arange(len(job)) - np.searchsorted(job, job)
    best, is_kept = np.zeros((n_jobs, size, 5), np.int64), rank < size
    best[:, :, 0] = NONE
    best[job[is_kept], rank[is_kept]] = found[order[is_kept]]
    return best


@kernel
def sums_of(settings: HostArray, g: int, h: int, p: int, w: int) -> Any:
    fine, unit = settings[FINE], settings[UNIT]
    return Sums(g * fine, h * fine, p * unit, w * unit)


@kernel
def prior_of(settings: HostArray) -> Any:
    return Prior(settings[PRIOR], settings[PRIOR + 1], settings[PRIOR + 2], settings[PRIOR + 3])


@kernel
def least_ridge(settings: HostArray, total: Any, most_weight: float) -> float:
    """A lower bound on the ridge of any set of rows that weighs at most ``most_weight``."""
    p, n = min(most_weight, total.positives), min(most_weight, total.weight - total.positives)
    all_for = ridge(ln, prior_of(settings), Sums(0.0, 0.0, p, p), total, 1.0)
    all_against = ridge(ln, prior_of(settings), Sums(0.0, 0.0, 0.0, n), total, -1.0)
    return float(min(all_for, all_against) if settings[AGAINST] else all_for)


@kernel
def most_gain(settings: HostArray, totals: HostArray, largest: HostArray, n_rows: int) -> float:
    """An upper bound on the gain of ``n_rows`` rows, whose four numbers are within ``largest``."""
    if n_rows * float(largest[WEIGHT]) < settings[LEAST_UNITS]:
        return -np.inf
    total = sums_of(settings, totals[0], totals[1], totals[2], totals[3])
    row = sums_of(settings, largest[0], largest[1], largest[2], largest[3])
    gradient = row.gradient + row.curvature / (total.curvature + TINY) * abs(total.gradient)
    return float(gain(n_rows * gradient, least_ridge(settings, total, n_rows * row.weight)) * ROOM)


@kernel
def choose_thresholds(
    forms: HostArray,
    runs: HostArray,
    settings: HostArray,
    totals: HostArray,
    counts: HostArray,
    values: HostArray,
    found: HostArray,
    state: HostArray,
) -> None:
    """Offer each ordered column's two best thresholds to the list, and zero its bins' counts.

    Each line of ``runs`` is (start, stop, has a missing value, first index in the counts).
    """
    total, prior = sums_of(settings, totals[0], totals[1], totals[2], totals[3]), prior_of(settings)
    best, known = local((2,), np.float64), local((4,), np.int64)
    lines = local((2, 5), np.int64)
    for run in range(len(runs)):
        start, stop, has_missing, first = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        for group in range(4):
            known[group] = totals[group] - counts[first + stop - start - 1, group] * has_missing
        best[0] = best[1] = settings[LEAST]
        g, h, p, w = 0, 0, 0, 0
        for item in range(start, stop - has_missing):
            at = first + item - start
            if not counts[at, WEIGHT]:
                continue
            g, h, p, w = g + counts[at, 0], h + counts[at, 1], p + counts[at, 2], w + counts[at, 3]
            counts[at, 0] = counts[at, 1] = counts[at, 2] = counts[at, 3] = 0
            for negated in range(1 + has_missing if forms[item] & scores.AT_MOST else 0):
                line = (2 * item, g, h, p, w)
                if negated:
                    line = (2 * item + 1, known[0] - g, known[1] - h, known[2] - p, known[3] - w)
                if not divides(line[4], totals[WEIGHT], settings[LEAST_UNITS]):
                    continue
                kept = sums_of(settings, line[1], line[2], line[3], line[4])
                gradient, curvature = net_of_total(kept, total)
                side = int((gradient > 0) != (negated * settings[AGAINST] > 0))
                if gain(gradient, curvature + TINY) >= max(best[side], state[BAR]):
                    value = split_gain(ln, prior, kept, total)
                    if value > best[side]:
                        best[side] = value
                        for column in range(5):
                            lines[side, column] = line[column]
        for side in range(2):
            winner = lines[side]
            line = (winner[0], winner[1], winner[2], winner[3], winner[4])
            offer(settings, best[side], line, values, found, state)


@kernel
def least_ridges(settings: HostArray, totals: HostArray, heaviest: int, ridges: HostArray) -> int:
    """Fill in the least ridge at each level. Return the shift that turns a weight into a level."""
    total, shift = sums_of(settings, totals[0], totals[1], totals[2], totals[3]), 0
    while heaviest >> shift > 1:
        shift += 1
    for level in range(N_LEVELS):
        most = (level + 1 << shift) - 1 if level + 1 < N_LEVELS else totals[WEIGHT]
        ridges[level] = least_ridge(settings, total, most * settings[UNIT]) / ROOM
    return shift


@kernel
def choose_items(
    forms: HostArray,
    item_at: HostArray,
    settings: HostArray,
    totals: HostArray,
    ridges: HostArray,
    shift: int,
    counts: HostArray,
    places: HostArray,
    values: HostArray,
    found: HostArray,
    state: HostArray,
) -> None:
    """Offer the items at some ``places`` of the counts to the list, and zero those counts."""
    total, prior = sums_of(settings, totals[0], totals[1], totals[2], totals[3]), prior_of(settings)
    fine, inverse, bar = settings[FINE], 1 / (total.curvature + TINY), state[BAR]
    mean, slack = total.gradient * inverse, TINY + CANCELLED * abs(total.gradient)
    for k, at in enumerate(places):
        prefetch(counts, 4 * places[np.uint64(min(k + AHEAD, len(places) - 1))])
        g, h, p, w = counts[at, 0], counts[at, 1], counts[at, 2], counts[at, 3]
        store(counts, 4 * at, spread(0, 4))
        # Most items miss the bar even with the least ridge, which this shows without a division.
        size, curvature = abs(g - h * mean) * (fine * ROOM) + slack, h * fine
        curvature = curvature * (1 - curvature * inverse)
        curvature += ridges[np.uint64(min(w >> shift, N_LEVELS - 1))]
        if 1.5 * size * size < bar * (3 * curvature + size):
            continue
        if not divides(w, totals[WEIGHT], settings[LEAST_UNITS]):
            continue
        kept = sums_of(settings, g, h, p, w)
        gradient, _ = net_of_total(kept, total)
        if gradient > 0 or settings[AGAINST]:
            value = split_gain(ln, prior, kept, total)
            if value >= bar and forms[item_at[at]] & scores.PLAIN_FORMS:
                offer(settings, value, (2 * item_at[at], g, h, p, w), values, found, state)
                bar = state[BAR]


@kernel
def offer(
    settings: HostArray,
    value: float,
    line: Any,
    values: HostArray,
    found: HostArray,
    state: HostArray,
) -> None:
    """Put a condition in the list if it is among the best. A full list raises the bar."""
    length = int(state[LENGTH])
    if not value > settings[LEAST]:
        return
    if length < len(values):
        at, state[LENGTH] = length, length + 1
        while at and beats(values[(at - 1) // 2], found[(at - 1) // 2, 0], value, line[0]):
            move((at - 1) // 2, at, values, found)
            at = (at - 1) // 2
    elif beats(value, line[0], values[0], found[0, 0]):
        at = sink(value, line[0], length, values, found)
    else:
        return
    values[at] = value
    for column in range(5):
        found[at, column] = line[column]
    if length + 1 >= len(values):
        state[BAR] = max(state[BAR], values[0])


@kernel
def beats(value: float, code: int, other_value: float, other_code: int) -> bool:
    return (value > other_value) | ((value == other_value) & (code < other_code))


@kernel
def move(source: int, target: int, values: HostArray, found: HostArray) -> None:
    values[target] = values[source]
    for column in range(5):
        found[target, column] = found[source, column]


@kernel
def sink(value: float, code: int, length: int, values: HostArray, found: HostArray) -> int:
    """Drop the top of the heap to make room for a condition, and return the index for it."""
    at = 0
    while 2 * at + 1 < length:
        left, right = 2 * at + 1, min(2 * at + 2, length - 1)
        worse = left + beats(values[left], found[left, 0], values[right], found[right, 0])
        if not beats(value, code, values[worse], found[worse, 0]):
            break
        move(worse, at, values, found)
        at = worse
    return at
