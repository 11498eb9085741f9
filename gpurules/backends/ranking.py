"""Items in order of merit, kept on the device and read a page at a time.

Nothing here has a shape that depends on the data, so none of it waits for a GPU.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpurules.backends import scores
from gpurules.backends.device import Array
from gpurules.backends.feature_scores import FEATURE_SCORES
from gpurules.backends.jobs import Jobs, Tally
from gpurules.backends.reference.backend import ArrayBackend

PAGE_SIZE = 64


@dataclass(frozen=True)
class Ranking:
    items: Array
    """int64: the best first, then perhaps ``n_items`` as padding."""


def rank(
    backend: ArrayBackend, positives: Sequence[int], limit: int | None, score: str
) -> list[Ranking]:
    """For each literal: the items that its rows have, by one of `FEATURE_SCORES`, falling."""
    device, xp = backend.device, backend.xp
    weight = partial(backend.chooser.weight, tick=backend.tick)
    everything = _tally(backend, 0)
    frequency = device.zeros(backend.n_items, xp.int64)
    device.scatter_add(frequency, everything.item, everything.counts[:, 0])
    rankings = []
    for literal in positives:
        tally = _tally(backend, literal)
        p, total_p = tally.counts[:, 0], tally.totals[0, :]
        n, total_n = frequency[tally.item] - p, everything.totals[0, :] - total_p
        merit = FEATURE_SCORES[score](backend.chooser, *map(weight, (p, n, total_p, total_n)))
        offered = backend.layout.forms[tally.item] & (scores.PRESENT | scores.MISSING) != 0
        ranked = offered & (p > 0)
        order = xp.argsort(xp.where(ranked, -merit, math.inf), stable=True)
        if limit is not None:
            order = order[: min(limit, order.shape[0])]
        rankings.append(Ranking(xp.where(ranked[order], tally.item[order], backend.n_items)))
    return rankings


def restrict(backend: ArrayBackend, rankings: Sequence[Ranking]) -> None:
    """From now on, only items that are in some ranking offer conditions."""
    xp = backend.xp
    mentions = backend.device.zeros(backend.n_items + 1, xp.int64)
    for ranking in rankings:
        backend.device.scatter_add(mentions, ranking.items, xp.ones_like(ranking.items))
    backend.layout.forms[...] *= xp.astype(mentions[:-1] > 0, xp.uint8)


def leading(backend: ArrayBackend, ranking: Ranking, literal: int) -> Ranking:
    """Only the items that are the best-ranked item of some row of a mask."""
    device, xp, no_item = backend.device, backend.xp, backend.n_items
    n_ranked = ranking.items.shape[0]
    # Adding (place - no_item) to no_item sets the place. The padding's cell is dropped.
    places = device.full(no_item + 1, no_item, xp.int64)
    device.scatter_add(places, ranking.items, device.arange(n_ranked) - no_item)
    leads = backend.leaders(literal, xp.astype(places[:-1], xp.int32))[:n_ranked]
    order = xp.argsort(1 - leads, stable=True)
    return Ranking(xp.where(leads[order] != 0, ranking.items[order], no_item))


def pages(backend: ArrayBackend, starts: Sequence[tuple[Ranking, int]]) -> Array:
    """Up to `PAGE_SIZE` items of each ranking from its given place on, padded like a ranking."""
    result = backend.device.full((len(starts), PAGE_SIZE), backend.n_items, backend.xp.int64)
    for line, (ranking, start) in enumerate(starts):
        length = min(PAGE_SIZE, ranking.items.shape[0] - start)
        if length > 0:
            result[line, :length] = ranking.items[start : start + length]
    return result


def _tally(backend: ArrayBackend, literal: int) -> Tally:
    return backend.tally(Jobs(np.array([[0, literal, 0]], np.int32), n_groups=1))
