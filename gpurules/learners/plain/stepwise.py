"""Edits in rounds, for all labels side by side: add what pays, then delete what no longer does."""

import math
from collections.abc import Sequence

from gpurules.learners.budget import Budget
from gpurules.learners.plain.edits import CONTENDING, best_addition, best_deletion
from gpurules.learners.plain.query import Edit, Query
from gpurules.learners.progress import Progress
from gpurules.learners.search import Search, together

OVERSHOOTS = (1.0, 1.5, 1.25)
"""How far each pass may exceed the size, so that later conditions can displace earlier ones."""
USUAL_SIZE = 20  # of a label's rules: the end is not known beforehand, so progress is a guess


def improve(queries: Sequence[Query], budget: Budget, progress: Progress) -> Search[None]:
    best, highest = list[Edit](), -math.inf
    for overshoot in OVERSHOOTS:
        yield from _add(queries, budget._replace(size=budget.size * overshoot), progress)
        grown = [query.rules for query in queries]
        yield from _delete(queries, budget)
        if (value := sum(query.objective.value(query.covered) for query in queries)) > highest:
            best, highest = [Edit(0.0, q.rules, q.covered, Budget(0, 0)) for q in queries], value
        if budget.size == math.inf and grown == [query.rules for query in queries]:
            break
    for query, state in zip(queries, best, strict=True):
        query.apply(state)


def _room(queries: Sequence[Query], budget: Budget) -> Budget:
    return budget.less(sum(len(q.rules) for q in queries), sum(q.size for q in queries))


def _add(queries: Sequence[Query], budget: Budget, progress: Progress) -> Search[None]:
    """Every edit raises its label's value, so this ends."""
    offers: dict[Query, Edit] = {}
    asked, room = list(queries), _room(queries, budget)
    while asked and room.size >= 1:
        edits = yield from together(best_addition(query, room) for query in asked)
        offers |= {query: edit for query, edit in zip(asked, edits, strict=True) if edit}
        asked = sorted(offers, key=lambda query: -offers[query].merit)
        if asked and not budget.is_open:  # Labels that are far behind wait for their turn.
            asked = [q for q in asked if offers[q].merit >= CONTENDING * offers[asked[0]].merit]
        for query in asked:
            if room.allows((edit := offers.pop(query)).cost):
                query.apply(edit)
                room = room.less(*edit.cost)
        room, size = _room(queries, budget), max(query.size for query in queries)
        progress.reach(size / (size + USUAL_SIZE))


def _delete(queries: Sequence[Query], budget: Budget) -> Search[None]:
    offers: dict[Query, Edit] = {}
    asked = list(queries)
    while asked:
        edits = yield from together(map(best_deletion, asked))
        offers |= {query: edit for query, edit in zip(asked, edits, strict=True) if edit}
        excess = -_room(queries, budget).size
        ranked, asked = sorted(offers, key=lambda query: -offers[query].merit), []
        bar = offers[ranked[0]].merit / CONTENDING if ranked else 0.0
        for query in ranked:
            if offers[query].merit == math.inf or (excess > 0 and offers[query].merit >= bar):
                excess += offers[query].cost.size
                query.apply(offers.pop(query))
                asked.append(query)
