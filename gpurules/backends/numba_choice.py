"""Compiled loops that score a cover's counts and choose its best conditions."""

import math

import numpy as np

from gpurules.backends import logarithm, scores
from gpurules.backends.device import HostArray
from gpurules.backends.jobs import NO_CONDITION
from gpurules.backends.layout import NONE
from gpurules.backends.numba_kernels import UNTRACKED, compiled, count, list_touched

ln_of_parts = compiled(logarithm.ln_of_parts)
laplace = compiled(scores.laplace)
chi_square = compiled(scores.chi_square)

SQRT_HALF_BITS = int(np.float64(logarithm.SQRT_HALF).view(np.int64))
ROUNDING_ROOM = 1 + 1e-9

Arrays = tuple[HostArray, ...]  # a `Layout` as a plain tuple, which Numba takes faster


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
def list_candidates(
    layout: Arrays,
    accepted: int,
    counts: HostArray,
    touched: HostArray,
    total_p: int,
    total_n: int,
    candidates: HostArray,
) -> int:
    """List the (form, code, p, n) that the touched cells offer, and set those cells to zero."""
    forms, missing_item, _, bin_runs = layout
    plain, negated = accepted & scores.PLAIN_FORMS, accepted & scores.NEGATED_FORMS
    size = 0
    for run in range(len(bin_runs)):
        lower_p, lower_n, known_p, known_n = 0, 0, 0, 0
        for item in range(bin_runs[run, 0], bin_runs[run, 1]):
            known_p, known_n = known_p + counts[2 * item], known_n + counts[2 * item + 1]
        for item in range(bin_runs[run, 0], bin_runs[run, 1]):
            p, n = counts[2 * item], counts[2 * item + 1]
            if p | n:
                upper_p, upper_n = known_p - lower_p, known_n - lower_n
                size = offer(
                    candidates, size, forms[item] & negated, 2 * item - 1, upper_p, upper_n
                )
                lower_p, lower_n = lower_p + p, lower_n + n
                size = offer(candidates, size, forms[item] & plain, 2 * item, lower_p, lower_n)
                counts[2 * item] = counts[2 * item + 1] = 0
    for cell in touched:
        item = cell >> 1
        p, n = counts[2 * item], counts[2 * item + 1]
        # An item with two touched cells is listed at the first. The bins are zero by now.
        if (p == 0) & (n != 0) | (p != 0) & (cell & 1 == 0):
            other_p, other_n = total_p - p, total_n - n
            if missing_item[item] != NONE:
                other_p -= counts[2 * missing_item[item]]
                other_n -= counts[2 * missing_item[item] + 1]
            size = offer(candidates, size, forms[item] & plain, 2 * item, p, n)
            size = offer(candidates, size, forms[item] & negated, 2 * item + 1, other_p, other_n)
    for cell in touched:
        counts[cell] = 0
    return size


@compiled
def choose(
    layout: Arrays,
    tick: float,
    heuristics: HostArray,
    counts: HostArray,
    touched: HostArray,
    n_touched: int,
    candidates: HostArray,
    result: HostArray,
) -> None:
    """Complete one job's result, which has its totals, and leave ``counts`` all zero."""
    if n_touched == UNTRACKED:
        n_touched = list_touched(counts, touched)
    accepted = 0
    for h in range(len(heuristics)):
        accepted |= int(heuristics[h, 1])
    size = list_candidates(
        layout, accepted, counts, touched[:n_touched], result[0], result[1], candidates
    )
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
    heuristics: HostArray,
    cover: HostArray,
    counts: HostArray,
    touched: HostArray,
    candidates: HostArray,
    results: HostArray,
) -> None:
    for job in range(len(table)):
        result = results[job]
        n_touched = count(
            offsets, items, masks, weights, table[job], 0, cover, counts, touched, result[:2]
        )
        choose(layout, tick, heuristics[job], counts, touched, n_touched, candidates, result)
