"""Compiled loops that score a cover's counts and choose its best conditions."""

import math

import numpy as np

from gpurules.backends import logarithm, scores
from gpurules.backends.device import HostArray
from gpurules.backends.jobs import NO_CONDITION
from gpurules.backends.layout import NONE
from gpurules.backends.numba.counting import (
    N_TOUCHED,
    NEVER,
    TOTAL,
    Least,
    Scratch,
    count,
    falls_short,
    gather,
    sides_in_reach,
    touched_items,
)
from gpurules.backends.numba.kernels import compiled
from gpurules.backends.numba.tiers import Tiers

ln_of_parts = compiled(logarithm.ln_of_parts)
laplace = compiled(scores.laplace)
chi_square = compiled(scores.chi_square)

SQRT_HALF_BITS = int(np.float64(logarithm.SQRT_HALF).view(np.int64))
ROUNDING_ROOM = 1 + 1e-9

Arrays = tuple[HostArray, HostArray, HostArray, bool]
"""A `Layout`'s forms; its missing_item and bin_runs, by position; and whether any category can be
missing."""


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
        # ln(x) <= x - 1 spares most candidates the divisions and the logarithm.
        unimproved = before * (p + n + prior_total)
        if p * ((p + prior_p) * ROUNDING_ROOM - unimproved) < max(to_beat, 0.0) * unimproved:
            return -math.inf
        improvement = laplace(p, n, prior_p, prior_total) / before
        return p * ln(improvement) if improvement > 1 else -math.inf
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
    layout: Arrays,
    item_at: HostArray,
    accepted: int,
    ps: HostArray,
    ns: HostArray,
    candidates: HostArray,
) -> int:
    """List what the bins offer, and set their counts to zero."""
    forms, _, bin_runs, _ = layout
    size = 0
    for run in range(len(bin_runs)):
        first, stop = np.uint64(bin_runs[run, 0]), np.uint64(bin_runs[run, 1])
        lower_p, lower_n, upper_p, upper_n = 0, 0, 0, 0
        for at in range(first, stop):
            upper_p, upper_n = upper_p + ps[at], upper_n + ns[at]
        for at in range(first, stop):
            p, n, item = ps[at], ns[at], int(item_at[at])
            if p | n:
                form = forms[np.uint64(item)] & accepted
                size = offer(candidates, size, form & scores.ABOVE, 2 * item - 1, upper_p, upper_n)
                lower_p, lower_n = lower_p + p, lower_n + n
                upper_p, upper_n = upper_p - p, upper_n - n
                size = offer(candidates, size, form & scores.AT_MOST, 2 * item, lower_p, lower_n)
                ps[at] = ns[at] = 0
    return size


@compiled
def list_candidates(
    layout: Arrays,
    tiers: Tiers,
    tier: int,
    accepted: int,
    least_counts: Least,
    scratch: Scratch,
) -> int:
    """List the (form, code, p, n) that the touched items offer, and set all counts to zero.

    Items that cannot win are left out.
    """
    least_p, least_n = least_counts
    forms, missing_at, _, has_missing = layout
    item_at = tiers.item_at[tiers.starts[tier] : tiers.starts[tier + 1]]
    ps, ns = scratch.counts[0, : len(item_at)], scratch.counts[1, : len(item_at)]
    sums, touched, candidates = scratch.sums, scratch.touched, scratch.candidates
    total_p, total_n, has_missing = sums[0, TOTAL], sums[1, TOTAL], has_missing and tier == 0
    size = 0 if tier else offer_thresholds(layout, item_at, accepted, ps, ns, candidates)
    in_positives = touched_items(ps, touched[0], sums[0, N_TOUCHED])
    in_negatives = touched_items(ns, touched[1], sums[1, N_TOUCHED])

    def offer_item(size: int, at: int) -> int:
        p, n, item = ps[at], ns[at], int(item_at[at])
        form = forms[np.uint64(item)] & accepted
        size = offer(candidates, size, form & (scores.PRESENT | scores.MISSING), 2 * item, p, n)
        if has_missing and missing_at[at] != NONE:
            p, n = p + ps[missing_at[at]], n + ns[missing_at[at]]
        return offer(candidates, size, form & scores.ABSENT, 2 * item + 1, total_p - p, total_n - n)

    for at in in_positives:
        if ps[at] and (ps[at] >= least_p or ns[at] >= least_n):
            size = offer_item(size, at)
    if accepted & scores.ABSENT:
        # Most items are in negatives only. Negating one keeps every positive, so under any
        # heuristic it loses to another such item that removes more, unless rounding makes a tie.
        # That does not hold in a column with missing values, whose rows are removed too.
        least, rounding = max(least_n, 1), (total_p + total_n) >> 30
        for at in in_negatives:
            n, may_be_missing = ns[at], has_missing and missing_at[at] != NONE
            if (n >= least or (n and may_be_missing)) and not ps[at]:
                size = offer_item(size, at)
                if forms[item_at[at]] & scores.ABSENT and not may_be_missing and n < total_n:
                    least = max(least, n - rounding)
    for at in in_positives:
        ps[at] = 0
    for at in in_negatives:
        ns[at] = 0
    return size


@compiled
def least_to_win(heuristics: HostArray, highest: HostArray, sums: HostArray, tick: float) -> Least:
    """What a term must have to match the highest scores."""
    total_p, total_n = sums[0, TOTAL] * tick, sums[1, TOTAL] * tick
    least_p = least_n = NEVER * tick
    for h in range(len(heuristics)):
        kind, forms = int(heuristics[h, 0]), int(heuristics[h, 1])
        prior_p, prior_total, to_beat = heuristics[h, 2], heuristics[h, 3], max(highest[h], 0.0)
        p = n = 0.0
        if kind == scores.GAIN and 0 < prior_p <= prior_total:
            # At best it keeps only positives or, negated, removes only negatives.
            most_a_positive = ln(1 / laplace(total_p, total_n, prior_p, prior_total))
            p = to_beat / (most_a_positive + 1e-9)
            n = to_beat * (total_p + total_n + prior_total) / (total_p * ROUNDING_ROOM + to_beat)
            n = n - 1e-9 * (total_p + total_n + prior_total) if to_beat else 0.0
        elif kind in (scores.UNIQUE_POSITIVE, scores.OVERLAP):
            p = to_beat
        elif kind == scores.UNIQUE_NEGATIVE:
            n = to_beat
        least_p = min(least_p, p) if forms & scores.PRESENT else least_p
        least_n = min(least_n, n) if forms & scores.ABSENT else least_n
    return int(least_p / tick / ROUNDING_ROOM), int(least_n / tick / ROUNDING_ROOM)


@compiled
def choose(
    layout: Arrays,
    tiers: Tiers,
    tier: int,
    tick: float,
    heuristics: HostArray,
    least: Least,
    scratch: Scratch,
    highest: HostArray,
    result: HostArray,
) -> Least:
    """Improve one job's result with a tier's counts, and leave them all zero."""
    sums, candidates, accepted = scratch.sums, scratch.candidates, 0
    for h in range(len(heuristics)):
        accepted |= int(heuristics[h, 1])
        if tier == 0:
            highest[h] = -math.inf
            result[2 + 3 * h], result[3 + 3 * h], result[4 + 3 * h] = NO_CONDITION, 0, 0
    size = list_candidates(layout, tiers, tier, accepted, least, scratch)
    result[0], result[1] = sums[0, TOTAL], sums[1, TOTAL]
    total_p, total_n = result[0] * tick, result[1] * tick
    for h in range(len(heuristics)):
        kind, forms = int(heuristics[h, 0]), int(heuristics[h, 1])
        prior_p, prior_total, min_p = heuristics[h, 2], heuristics[h, 3], heuristics[h, 4]
        to_beat, code = highest[h], result[2 + 3 * h]
        for k in range(size):
            p, n = candidates[k, 2] * tick, candidates[k, 3] * tick
            if candidates[k, 0] & forms and p >= min_p:
                value = score(kind, p, n, total_p, total_n, prior_p, prior_total, to_beat)
                if value > to_beat or (value == to_beat and candidates[k, 1] < code):
                    to_beat, code = value, candidates[k, 1]
                    result[3 + 3 * h], result[4 + 3 * h] = candidates[k, 2], candidates[k, 3]
        highest[h], result[2 + 3 * h] = to_beat, code
    return least_to_win(heuristics, highest, sums, tick)


@compiled
def best(
    tiers: Tiers,
    masks: HostArray,
    weights: HostArray,
    layout: Arrays,
    tick: float,
    table: HostArray,
    heuristics: HostArray,
    scratch: Scratch,
    results: HostArray,
) -> None:
    highest = np.empty(heuristics.shape[1])
    for job in range(len(table)):
        gather(masks, weights, table[job], 0, masks.shape[1], scratch)
        own, result, least = heuristics[job], results[job], (0, 0)
        for tier in range(len(tiers.most_rows)):
            first, stop = sides_in_reach(tiers, tier, scratch.sums, least)
            if first == stop:
                break
            count(tiers, tier, first, stop, scratch)
            if stop - first == 1:
                if falls_short(tiers, tier, first, least[first], scratch):
                    continue
                count(tiers, tier, 1 - first, 2 - first, scratch)
            least = choose(layout, tiers, tier, tick, own, least, scratch, highest, result)
