"""`BestConditions` as compiled loops, fused with the counting."""

import math
from functools import cache
from typing import Any

import numba
import numpy as np

from gpurules.backends import scores
from gpurules.backends.arrays.device import HostArray
from gpurules.backends.contract import NONE
from gpurules.backends.numba import counting
from gpurules.backends.numba.by_frequency import Tiers
from gpurules.backends.numba.compiler import callback, compiled, inlined
from gpurules.backends.numba.counting import N_TOUCHED, NEVER, TOTAL, Least, Scratch, touched_items
from gpurules.backends.numba.intrinsics import call
from gpurules.backends.numba.kernels import ln
from gpurules.backends.scores import ROUNDING_ROOM, Contingency

# Each `Kind` has a variant of `_scan`, in which these three names stand for its parts.
formula: Any = None
bounds: Any = None
least: Any = None


Arrays = tuple[HostArray, HostArray, HostArray, bool]
"""What the loops need of a `Layout`.

These are its ``forms``, its ``missing_item`` and ``bin_runs`` by position, and whether any category
can be missing.
"""


def _scan(
    heuristic: Any, unit: float, found: Any, size: int, totals: Any, winner: Any, bar: Any
) -> None:
    """Update one heuristic's winner (code, p, n) with the candidates that were found.

    The arrays arrive as pointers. ``bar`` has the highest score so far, and then the positives and
    the negatives that a term needs to match it.
    """
    forms, prior_p, prior_total, min_p = int(heuristic[1]), heuristic[2], heuristic[3], heuristic[4]
    total_p, total_n, highest, code = totals[0] * unit, totals[1] * unit, bar[0], winner[0]
    for at in range(0, 4 * size, 4):
        p, n = found[at + 2] * unit, found[at + 3] * unit
        c = Contingency(p, n, total_p, total_n, prior_p, prior_total)
        if found[at] & forms and p >= min_p and bounds(c)[1] >= max(highest, 0.0):
            value, admitted = formula(c, ln)
            if admitted and (value > highest or (value == highest and found[at + 1] < code)):
                highest, code = value, found[at + 1]
                winner[1], winner[2] = found[at + 2], found[at + 3]
    bar[0], winner[0] = highest, code
    c = Contingency(0.0, 0.0, total_p, total_n, prior_p, prior_total)
    bar[1], bar[2] = least(c, ln, max(highest, 0.0))


@cache
def _scan_of(kind: scores.Kind) -> Any:
    parts = (kind.formula, kind.bounds or (lambda c: (0.0, math.inf)), kind.least)
    names = dict(zip(("formula", "bounds", "least"), map(inlined, parts), strict=True))
    # Only this package's sources are watched for changes, so a user's kind is not cached.
    variant = str(scores.KINDS.index(kind)) if kind.formula.__module__ == scores.__name__ else None
    f, i = numba.types.CPointer(numba.float64), numba.types.CPointer(numba.int64)
    signature = numba.void(f, numba.float64, i, numba.int64, i, i, f)
    return callback(signature, _scan, variant, names)


@cache
def scans_of(kinds: tuple[scores.Kind, ...]) -> HostArray:
    """The address of each kind's `_scan`, so that one compiled `choose` serves all kinds."""
    return np.array([_scan_of(kind).address for kind in kinds], np.uint64)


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
    """List the thresholds of the ordered columns as candidates, and zero their bins' counts."""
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
    layout: Arrays, tiers: Tiers, tier: int, accepted: int, least_counts: Least, scratch: Scratch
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
def choose(
    layout: Arrays,
    tiers: Tiers,
    tier: int,
    unit: float,
    scans: HostArray,
    heuristics: HostArray,
    least: Least,
    scratch: Scratch,
    bars: HostArray,
    result: HostArray,
) -> Least:
    """Update one job's result with a tier's counts, zero them, and return the new `Least`."""
    sums, candidates, accepted = scratch.sums, scratch.candidates, 0
    for h in range(len(heuristics)):
        accepted |= int(heuristics[h, 1])
        if tier == 0:
            bars[h, 0] = -math.inf
            result[2 + 3 * h], result[3 + 3 * h], result[4 + 3 * h] = NONE, 0, 0
    size = list_candidates(layout, tiers, tier, accepted, least, scratch)
    result[0], result[1] = sums[0, TOTAL], sums[1, TOTAL]
    least_p = least_n = NEVER * unit
    for h in range(len(heuristics)):
        forms, winner = int(heuristics[h, 1]), result[2 + 3 * h :]
        call(scans[h], (heuristics[h], unit, candidates, size, result, winner, bars[h]))
        least_p = min(least_p, bars[h, 1]) if forms & scores.PRESENT else least_p
        least_n = min(least_n, bars[h, 2]) if forms & scores.ABSENT else least_n
    return int(least_p / unit / ROUNDING_ROOM), int(least_n / unit / ROUNDING_ROOM)


@compiled
def best(
    tiers: Tiers,
    masks: HostArray,
    weights: HostArray,
    layout: Arrays,
    unit: float,
    scans: HostArray,
    table: HostArray,
    heuristics: HostArray,
    scratch: Scratch,
    results: HostArray,
) -> None:
    """Search each job on one thread, tier by tier, until no rarer item could win."""
    bars = np.empty((len(scans), 3))
    for job in range(len(table)):
        counting.gather(masks, weights, table[job], 0, masks.shape[1], scratch)
        fields, result, least = heuristics[job], results[job], (0, 0)
        for tier in range(len(tiers.most_rows)):
            first, stop = counting.sides_in_reach(tiers, tier, scratch.sums, least)
            if first == stop:
                break
            counting.count(tiers, tier, first, stop, scratch)
            if stop - first == 1:
                if counting.falls_short(tiers, tier, first, least[first], scratch):
                    continue
                counting.count(tiers, tier, 1 - first, 2 - first, scratch)
            least = choose(layout, tiers, tier, unit, scans, fields, least, scratch, bars, result)
