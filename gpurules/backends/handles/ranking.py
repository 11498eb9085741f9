"""Items ranked by a feature score, which stay on the device and are read a page at a time.

No array's shape depends on the data, so nothing here waits for a GPU.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpurules.backends import scores
from gpurules.backends.arrays.device import Array
from gpurules.backends.contract import Backend, Histogram, Jobs
from gpurules.backends.reductions.conditions import weight
from gpurules.backends.reductions.feature_scores import FEATURE_SCORES

PAGE_SIZE = 64


@dataclass(frozen=True)
class Ranking:
    items: Array
    """The int64 items, best first. The end may be padded with ``n_items``."""


def rank(
    backend: Backend, positives: Sequence[int], limit: int | None, score: str, unit: float
) -> list[Ranking]:
    """For each literal, rank the items of its rows by one of `FEATURE_SCORES`, best first."""
    device, xp, layout = backend.device, backend.device.xp, backend.layout
    everything = _histogram(backend, 0)
    frequency = device.zeros(layout.n_items, xp.int64)
    device.scatter_add(frequency, everything.item, everything.counts[:, 0])
    rankings = []
    for literal in positives:
        _, item, counts, totals = _histogram(backend, literal)
        p, total_p = counts[:, 0], totals[0, :]
        n, total_n = frequency[item] - p, everything.totals[0, :] - total_p
        weights = (weight(xp, units, unit) for units in (p, n, total_p, total_n))
        merit = FEATURE_SCORES[score](layout.ln, *weights)
        offered = layout.forms[item] & (scores.PRESENT | scores.MISSING) != 0
        ranked = offered & (p > 0)
        order = xp.argsort(xp.where(ranked, -merit, math.inf), stable=True)
        if limit is not None:
            order = order[: min(limit, order.shape[0])]
        rankings.append(Ranking(xp.where(ranked[order], item[order], layout.n_items)))
    return rankings


def restrict(backend: Backend, rankings: Sequence[Ranking]) -> None:
    """From now on, only items that are in some ranking offer conditions."""
    xp = backend.device.xp
    mentions = backend.device.zeros(backend.layout.n_items + 1, xp.int64)
    for ranking in rankings:
        backend.device.scatter_add(mentions, ranking.items, xp.ones_like(ranking.items))
    backend.restrict(xp.astype(mentions[:-1] > 0, xp.uint8))


def leading(backend: Backend, ranking: Ranking, literal: int) -> Ranking:
    """Keep only the items that are the best-ranked item of some row of a mask."""
    device, xp, no_item = backend.device, backend.device.xp, backend.layout.n_items
    n_ranked = ranking.items.shape[0]
    # Adding (place - no_item) to no_item sets the place. The padding's cell is dropped.
    places = device.full(no_item + 1, no_item, xp.int64)
    device.scatter_add(places, ranking.items, device.arange(n_ranked) - no_item)
    leads = backend.row_minima(literal, xp.astype(places[:-1], xp.int32))[:n_ranked]
    order = xp.argsort(1 - leads, stable=True)
    return Ranking(xp.where(leads[order] != 0, ranking.items[order], no_item))


def pages(backend: Backend, starts: Sequence[tuple[Ranking, int]]) -> Array:
    """Up to `PAGE_SIZE` items of each ranking from its given place on, padded like a ranking."""
    device = backend.device
    result = device.full((len(starts), PAGE_SIZE), backend.layout.n_items, device.xp.int64)
    for line, (ranking, start) in enumerate(starts):
        length = min(PAGE_SIZE, ranking.items.shape[0] - start)
        if length > 0:
            result[line, :length] = ranking.items[start : start + length]
    return result


def _histogram(backend: Backend, literal: int) -> Histogram:
    return backend.histogram(Jobs(np.array([[literal, 0]], np.int32), n_groups=1))
