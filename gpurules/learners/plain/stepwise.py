"""Rounds of edits for all labels side by side: add what pays, and delete what no longer does."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from gpurules.backends.handles.rows import Rows
from gpurules.learners.plain.clauses import Rules
from gpurules.learners.plain.edits import CONTENDING, best_addition, best_deletion
from gpurules.learners.plain.query import Counts, Edit, Objective, Query
from gpurules.learners.search import Progress, Search, together, weigh_classes, weigh_sides
from gpurules.learners.task import Budget, ClassTask

OVERSHOOTS = (1.0, 1.5, 1.25)
"""How far each pass may exceed the budget, so that later conditions can displace earlier ones."""
USUAL_SIZE = 20
"""Progress is guessed from this size of a label's rules, since the end is not known beforehand."""

Thresholds: TypeAlias = Mapping[int, float | None]
"""The labels to describe, each with the share of positives from which rows are worth covering.

A threshold of 0 gives the label to every row, and 1 to none. None means the best for accuracy.
"""


def learn_queries(
    task: ClassTask, thresholds: Thresholds, rows: Rows, progress: Progress
) -> Search[list[Query]]:
    """Learn each label's rules from these rows. A label with nothing to learn gets no query."""
    open_rows = {k: (task.undecided[k] & rows).stored() for k in thresholds}
    objectives = yield from together(
        _objective(task, label, open_rows[label], thresholds[label]) for label in thresholds
    )
    queries = [
        Query(task, label, open_rows[label], objective)
        for label, objective in zip(thresholds, objectives, strict=True)
        if all(objective.totals) and thresholds[label] not in (0, 1)
    ]
    yield from _improve(queries, task.budget.less(list(thresholds.values()).count(0), 0), progress)
    return queries


def rules_of(thresholds: Thresholds, queries: Sequence[Query]) -> dict[int, Rules]:
    """Return the rules of every described label, including those that needed no query."""
    unlearned: dict[int, Rules] = {k: ((),) if t == 0 else () for k, t in thresholds.items()}
    return unlearned | {query.label: query.rules for query in queries}


def _objective(
    task: ClassTask, label: int, rows: Rows, threshold: float | None
) -> Search[Objective]:
    ((p, n),) = yield from weigh_sides([rows], task.engine.classes[label])
    if threshold is not None or not (task.has_many_classes and n):
        return Objective(Counts(p, n), 0.5 if threshold is None else threshold, False)
    # Among many classes a rule can be wrong on most rows, and still beat the largest other class.
    (by_class,) = yield from weigh_classes(task.engine, [rows])
    rival = max(weight for k, weight in enumerate(by_class) if k != label)
    return Objective(Counts(p, n), rival / (rival + n), True)


def _improve(queries: Sequence[Query], budget: Budget, progress: Progress) -> Search[None]:
    """Alternate additions and deletions, and leave the queries in the best state that was met."""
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
    """Make the best additions while they have room. Each raises its label's value, so this ends."""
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
    """Delete what does not pay, and then what loses least until the rules fit the budget."""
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
