"""Compiled loops that score a cover's counts and choose its best conditions."""

import math

import numpy as np

from gpurules.backends import logarithm, scores
from gpurules.backends.device import HostArray
from gpurules.backends.jobs import NO_CONDITION
from gpurules.backends.layout import NONE
from gpurules.backends.numba_kernels import compiled, count_groups, touched_items

ln_of_parts = compiled(logarithm.ln_of_parts)
laplace = compiled(scores.laplace)
chi_square = compiled(scores.chi_square)

SQRT_HALF_BITS = int(np.float64(logarithm.SQRT_HALF).view(np.int64))
ROUNDING_ROOM = 1 + 1e-9

Arrays = tuple[HostArray, HostArray, HostArray, bool]
"""A `Layout`'s forms, missing_item and bin_runs, and whether any category can be missing."""


@compiled
def ln(x: float) -> float:
    bits = np.float64(x).view(np.int64)
    exponent = (bits - SQRT_HALF_BITS) >> 52
    return float(ln_of_parts(np.int64(bits - (exponent << 52)).view(np.float64), float(exponent)))


@compiled
def score(
    kind: int,
    p: float,
    n: float,
    total_p: float,
    total_n: float,
    prior_p: float,
    prior_total: float,
    to_beat: float,
) -> float:
    """`scores.score`, with minus infinity for a condition that is not admitted or cannot win."""
    if kind == scores.GAIN:
        before = laplace(total_p, total_n, prior_p, prior_total)
        improvement = laplace(p, n, prior_p, prior_total) / before
        # ln(x) <= x - 1 spares most candidates the logarithm.
        if improvement > 1 and p * (improvement - 1) * ROUNDING_ROOM >= to_beat:
            return p * ln(improvement)
        return -math.inf
    if kind == scores.UNIQUE_POSITIVE:
        return p if n == 0 else -math.inf
    if kind == scores.UNIQUE_NEGATIVE:
        return total_n - n if p == total_p and n < total_n else -math.inf
    if kind == scores.OVERLAP:
        return p - n if n > 0 and (p < total_p or n < total_n) else -math.inf
    if kind == scores.CHI_SQUARE:
        return float(chi_square(p, n, total_p, total_n))
    return float(laplace(p, n, prior_p, prior_total))


@compiled
def offer(candidates: HostArray, size: int, form: int, code: int, p: int, n: int) -> int:
    """Append a candidate if its form is wanted and it keeps a positive."""
    candidates[size, 0], candidates[size, 1] = form, code
    candidates[size, 2], candidates[size, 3] = p, n
    return size + ((form != 0) & (p > 0))


@compiled
def offer_thresholds(
    layout: Arrays, accepted: int, ps: HostArray, ns: HostArray, candidates: HostArray
) -> int:
    """List what the bins offer, and set their counts to zero."""
    forms, _, bin_runs, _ = layout
    size = 0
    for run in range(len(bin_runs)):
        lower_p, lower_n, upper_p, upper_n = 0, 0, 0, 0
        for item in range(bin_runs[run, 0], bin_runs[run, 1]):
            upper_p, upper_n = upper_p + ps[item], upper_n + ns[item]
        for item in range(bin_runs[run, 0], bin_runs[run, 1]):
            p, n, form = ps[item], ns[item], forms[item] & accepted
            if p | n:
                size = offer(candidates, size, form & scores.ABOVE, 2 * item - 1, upper_p, upper_n)
                lower_p, lower_n = lower_p + p, lower_n + n
                upper_p, upper_n = upper_p - p, upper_n - n
                size = offer(candidates, size, form & scores.AT_MOST, 2 * item, lower_p, lower_n)
                ps[item] = ns[item] = 0
    return size


@compiled
def list_candidates(
    layout: Arrays,
    accepted: int,
    counts: HostArray,
    touched: HostArray,
    sums: HostArray,
    candidates: HostArray,
) -> int:
    """List the (form, code, p, n) that the touched items offer, and set all counts to zero."""
    forms, missing_item, _, has_missing = layout
    ps, ns, total_p, total_n = counts[0], counts[1], sums[0, 0], sums[1, 0]
    size = offer_thresholds(layout, accepted, ps, ns, candidates)
    in_positives = touched_items(ps, touched[0], sums[0, 1])
    in_negatives = touched_items(ns, touched[1], sums[1, 1])

    def offer_item(size: int, item: int) -> int:
        p, n, missing, form = ps[item], ns[item], missing_item[item], forms[item] & accepted
        size = offer(candidates, size, form & (scores.PRESENT | scores.MISSING), 2 * item, p, n)
        if missing != NONE:
            p, n = p + ps[missing], n + ns[missing]
        return offer(candidates, size, form & scores.ABSENT, 2 * item + 1, total_p - p, total_n - n)

    for item in in_positives:
        if ps[item]:
            size = offer_item(size, item)
    if accepted & scores.ABSENT:
        # Most items are in negatives only. Negating one keeps every positive, so under any
        # heuristic it loses to another such item that removes more, unless rounding makes a tie.
        # That does not hold in a column with missing values, whose rows are removed too.
        least, rounding = 1, (total_p + total_n) >> 30
        for item in in_negatives:
            n = ns[item]
            if (n >= least or (has_missing and n and missing_item[item] != NONE)) and not ps[item]:
                size = offer_item(size, item)
                if forms[item] & scores.ABSENT and missing_item[item] == NONE and n < total_n:
                    least = max(least, n - rounding)
    for item in in_positives:
        ps[item] = 0
    for item in in_negatives:
        ns[item] = 0
    return size


@compiled
def choose(
    layout: Arrays,
    tick: float,
    heuristics: HostArray,
    counts: HostArray,
    touched: HostArray,
    sums: HostArray,
    candidates: HostArray,
    result: HostArray,
) -> None:
    """Fill in one job's result from what `count_groups` left, and leave ``counts`` all zero."""
    accepted = 0
    for h in range(len(heuristics)):
        accepted |= int(heuristics[h, 1])
    size = list_candidates(layout, accepted, counts, touched, sums, candidates)
    result[0], result[1] = sums[0, 0], sums[1, 0]
    total_p, total_n = result[0] * tick, result[1] * tick
    for h in range(len(heuristics)):
        kind, forms = int(heuristics[h, 0]), int(heuristics[h, 1])
        prior_p, prior_total, min_p = heuristics[h, 2], heuristics[h, 3], heuristics[h, 4]
        highest, code, best_p, best_n = -math.inf, NO_CONDITION, 0, 0
        for k in range(size):
            p, n = candidates[k, 2] * tick, candidates[k, 3] * tick
            if candidates[k, 0] & forms and p >= min_p:
                value = score(kind, p, n, total_p, total_n, prior_p, prior_total, highest)
                if value > highest or (value == highest and candidates[k, 1] < code):
                    highest, code = value, candidates[k, 1]
                    best_p, best_n = candidates[k, 2], candidates[k, 3]
        result[2 + 3 * h], result[3 + 3 * h], result[4 + 3 * h] = code, best_p, best_n


@compiled
def best(
    offsets: HostArray,
    items: HostArray,
    masks: HostArray,
    weights: HostArray,
    layout: Arrays,
    tick: float,
    table: HostArray,
    share: HostArray,
    heuristics: HostArray,
    cover: HostArray,
    counts: HostArray,
    touched: HostArray,
    sums: HostArray,
    candidates: HostArray,
    results: HostArray,
) -> None:
    for job in share:
        count_groups(offsets, items, masks, weights, table[job], 0, cover, counts, touched, sums)
        choose(layout, tick, heuristics[job], counts, touched, sums, candidates, results[job])
