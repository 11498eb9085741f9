"""Which terms, known only within a range of counts, could change a choice among the others.

A bounded score rises with the positives and falls with the negatives, so such a term scores
no more than the best corner of its range. The results are places as in `Sum.ranges`.
"""

import numpy as np

from gpurules.backends import scores
from gpurules.backends.arrays.device import HostArray
from gpurules.backends.contract import Layout
from gpurules.backends.dask.counts import Sum
from gpurules.backends.reductions.conditions import BestConditions

TOLERANCE = 1e-9


def rivals_of_best(
    layout: Layout, best: BestConditions, job: int, counted: Sum, result: HostArray
) -> HostArray:
    """``result`` is the job's line. Every kind must have bounds."""
    places, least, most = counted.ranges()
    total_p, total_n = counted.totals * best.unit
    high, low = np.stack([most[0], least[1]]), np.stack([least[0], most[1]])
    whole = counted.totals[:, None]
    corners = {scores.PRESENT: (high, low), scores.ABSENT: (whole - low, whole - high)}

    def scored(units: HostArray, heuristic: HostArray) -> HostArray:
        kind, _, prior_p, prior_total, min_p = heuristic
        p, n = units * best.unit
        result, at = np.full(len(p), -np.inf), np.flatnonzero((p > 0) & (p >= min_p))
        counts = scores.Contingency(p[at], n[at], total_p, total_n, prior_p, prior_total)
        result[at], _ = scores.kind_of(kind).formula(counts, layout.ln)
        return result

    could_win = np.zeros(len(places), bool)
    for heuristic, winner in zip(best.heuristics[job], result[2:].reshape(-1, 3), strict=True):
        offered = [pair for form, pair in corners.items() if int(heuristic[1]) & form]
        # A listed term scores at least its worst corner, which the winner must reach too.
        sure = np.hstack([winner[1:, None], *(worst[:, :-1] for _, worst in offered)])
        to_beat = max(scored(sure, heuristic).max(), 0) - TOLERANCE * total_p
        for corner, _ in offered:
            could_win |= scored(corner, heuristic) >= to_beat
    return np.asarray(places[could_win])
