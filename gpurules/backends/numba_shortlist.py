"""`shortlist.shortlist` as compiled loops, which keep the best terms in a heap."""

import numpy as np

from gpurules.backends import scores, shortlist
from gpurules.backends.device import HostArray
from gpurules.backends.layout import NONE
from gpurules.backends.numba_kernels import compiled

imbalance = compiled(shortlist.imbalance)


@compiled
def sift(merits: HostArray, items: HostArray, size: int, merit: float, item: int) -> None:
    """Replace the root of a heap that has the worst on top."""
    at = 0
    while True:
        child = 2 * at + 1
        if child + 1 < size and (merits[child + 1], -items[child + 1]) < (
            merits[child],
            -items[child],
        ):
            child += 1
        if child >= size or (merit, -item) < (merits[child], -items[child]):
            break
        merits[at], items[at] = merits[child], items[child]
        at = child
    merits[at], items[at] = merit, item


@compiled
def choose(
    forms: HostArray,
    tick: float,
    either_side: bool,
    smoothing: float,
    counts: HostArray,
    result: HostArray,
) -> None:
    """Fill in one job's result from what `count_groups` left, and leave ``counts`` all zero."""
    size = len(result) // 3
    merits, items = np.full(size, -1.0), np.full(size, NONE)
    ps, ns = counts[0], counts[1]
    for item in range(len(forms)):
        p, n = ps[item], ns[item]
        merit = imbalance(p * tick, n * tick, smoothing)
        if (
            merit > merits[0]
            and forms[item] & scores.PRESENT
            and (p > n or (either_side and p < n))
        ):
            sift(merits, items, size, merit, item)
    for place in range(size - 1, -1, -1):
        item = result[3 * place] = items[0]
        result[3 * place + 1] = NONE if item == NONE else ps[item]
        result[3 * place + 2] = NONE if item == NONE else ns[item]
        sift(merits, items, place, merits[place], items[place])
    for item in range(len(forms)):
        ps[item] = ns[item] = 0
