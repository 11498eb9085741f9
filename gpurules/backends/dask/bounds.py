"""Which terms, known only within a range of counts, could change a choice among the others.

A gain or an imbalance rises with the positives and falls with the negatives, so such a term scores
no more than the best corner of its range. The results are places as in `Sum.ranges`.
"""

import numpy as np

from gpurules.backends import scores
from gpurules.backends.dask.counts import Sum
from gpurules.backends.device import HostArray
from gpurules.backends.layout import NONE
from gpurules.backends.reference.choice import Chooser
from gpurules.backends.shortlist import imbalance

ROUNDING_ROOM = 1e-9


def can_be_bounded(heuristics: HostArray) -> bool:
    """Under the other scores, a light term often wins."""
    return bool((heuristics[..., 0] == scores.GAIN).all())


def rivals_of_best(
    chooser: Chooser, counted: Sum, heuristics: HostArray, result: HostArray, tick: float
) -> HostArray:
    """``result`` is one job's line of `ArrayBackend.best`."""
    places, least, most = counted.ranges()
    total_p, total_n = counted.totals * tick
    high, low = np.stack([most[0], least[1]]), np.stack([least[0], most[1]])
    whole = counted.totals[:, None]
    corners = {scores.PRESENT: (high, low), scores.ABSENT: (whole - low, whole - high)}

    def gains(ticks: HostArray, heuristic: HostArray) -> HostArray:
        _, _, prior_p, prior_total, min_p = heuristic
        p, n = ticks * tick
        result, at = np.full(len(p), -np.inf), np.flatnonzero((p > 0) & (p >= min_p))
        counts = (p[at], n[at], total_p, total_n)
        result[at], _ = scores.score(chooser.ln, scores.GAIN, counts, (prior_p, prior_total))
        return result

    could_win = np.zeros(len(places), bool)
    for heuristic, winner in zip(heuristics, result[2:].reshape(-1, 3), strict=True):
        offered = [pair for form, pair in corners.items() if int(heuristic[1]) & form]
        # A listed term scores at least its worst corner, which the winner must reach too.
        sure = np.hstack([winner[1:, None], *(worst[:, :-1] for _, worst in offered)])
        to_beat = max(gains(sure, heuristic).max(), 0) - ROUNDING_ROOM * total_p
        for best, _ in offered:
            could_win |= gains(best, heuristic) >= to_beat
    return np.asarray(places[could_win])


def rivals_of_shortlist(
    counted: Sum, smoothing: float, either_side: bool, result: HostArray, tick: float
) -> HostArray:
    """``result`` is one job's line of `ArrayBackend.shortlist`."""
    places, least, most = counted.ranges()
    item, p, n = result[-3:]
    to_beat = 0.0 if item == NONE else imbalance(p * tick, n * tick, smoothing)
    could_win = np.zeros(len(places), bool)
    for side in range(1 + either_side):
        larger, smaller = most[side] * tick, least[1 - side] * tick
        (at,) = np.nonzero(larger > smaller)
        could_win[at] |= imbalance(larger[at], smaller[at], smoothing) >= to_beat * (
            1 - ROUNDING_ROOM
        )
    return np.asarray(places[could_win])
