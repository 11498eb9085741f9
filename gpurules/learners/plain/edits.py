"""The best addition to one label's plain rules, and the best deletion."""

import math
from collections.abc import Callable
from typing import TypeAlias

from gpurules.backends import scores
from gpurules.backends.matrix import ItemCondition
from gpurules.backends.requests import Best, Candidate
from gpurules.backends.rows import Rows
from gpurules.backends.scores import Heuristic
from gpurules.learners.budget import Budget
from gpurules.learners.conjunctions import column_of, size_of
from gpurules.learners.covering.growing import forms_of
from gpurules.learners.plain.clauses import (
    Clause,
    Rules,
    either,
    narrowed,
    replaced,
    shorter,
    widened,
)
from gpurules.learners.plain.objective import Counts
from gpurules.learners.plain.query import Edit, Query
from gpurules.learners.search import Search, together
from gpurules.learners.theory import Conjunction

IMAGINED_ROWS = 8.0  # the m of the m-estimate in FOIL's gain
MOST_CATEGORIES_WEIGHED = 256
LONGEST_GROWTH = 6  # in size: a rule or set then grows by edits that vie with all the others
CONTENDING = 0.5  # of the best merit: what was further behind need not be looked at again yet

Options: TypeAlias = Search[list[tuple[Rules, Counts]]]
"""Other rules for the label, each with what they cover."""
Place: TypeAlias = tuple[Callable[..., Options], *tuple[object, ...]]
"""Where to look for an addition: a way to find some, and the rule and condition to try it on."""


def best_addition(query: Query, room: Budget) -> Search[Edit | None]:
    """Edits seldom get better as others are made, so the most promising places come first."""
    places: list[Place] = [(_loosened, r, at) for r in query.rules for at in range(len(r))]
    places += [(way, rule) for rule in query.rules for way in (_with_condition, _with_set)]
    places += [(_new_rules,)] * (room.n_rules >= 1)
    waiting = {place: query.promise.get(place, math.inf) for place in places}
    found: list[Edit] = []
    while True:
        known = max((merit for merit in waiting.values() if merit < math.inf), default=0.0)
        bar = max((edit.merit for edit in found), default=CONTENDING * known)
        if not (asked := [place for place, merit in waiting.items() if merit >= bar]):
            return max(found, key=lambda edit: edit.merit, default=None)
        replies = yield from together(way(query, room, *where) for way, *where in asked)
        for place, options in zip(asked, replies, strict=True):
            edits = []
            for rules, covered in options:
                cost, gain = query.cost(rules), query.objective.gain(query.covered, covered)
                if room.allows(cost) and query.pays(query.covered, covered, cost.size):
                    edits.append(Edit(gain / max(cost.size, 1), rules, covered, cost))
            query.promise[place] = max((edit.merit for edit in edits), default=0.0)
            found += edits
            del waiting[place]


def best_deletion(query: Query) -> Search[Edit | None]:
    """That which loses least. Its merit is infinite if what it deletes does not pay its way."""
    options = [
        (at, other)
        for at, rule in enumerate(query.rules)
        for other in (rule, *filter(query.allows, shorter(rule)))
    ]
    counts = yield from query.weigh((query.unmatched[at], rule) for at, rule in options)
    edits, by_others = [], Counts()
    for (at, rule), own in zip(options, counts, strict=True):
        if rule == query.rules[at]:  # It comes first, and stands for its own deletion.
            rules = replaced(query.rules, at)
            covered = by_others = query.covered.less(own)
        else:
            rules, covered = replaced(query.rules, at, rule), by_others.plus(*own)
        cost = query.cost(rules)
        merit = query.objective.gain(covered, query.covered) / cost.size
        is_useless = not query.pays(covered, query.covered, -cost.size)
        edits.append((is_useless, Edit(merit, rules, covered, cost)))
    if not edits:
        return None
    is_useless, edit = max(edits, key=lambda option: (option[0], option[1].merit))
    return edit._replace(merit=math.inf) if is_useless else edit


def _loosened(query: Query, room: Budget, rule: Conjunction, position: int) -> Options:
    """With another term or category beside a condition, or another condition in place of a cut."""
    task, clause, others = query.task, rule[position], replaced(rule, position)
    run = column_of(query.engine, clause)
    if run and run.ordered:
        return (yield from _with_condition(query, room, rule, others))
    if clause.negated:
        return []
    blocked = query.unmatched[-1] & query.engine.cover(others)
    if run and run.known_stop - run.start <= MOST_CATEGORIES_WEIGHED:
        members = list(map(ItemCondition, range(run.start, run.known_stop)))
        counts = yield from query.weigh((blocked, (member,)) for member in members)
        found = [Candidate(c, p, n) for c, (p, n) in zip(members, counts, strict=True) if p]
    else:
        found = yield from _best(query, blocked, _gain(query, scores.PRESENT))
    return [
        (widened(task, query.rules, narrowed(task, others, c)), query.covered.plus(p, n))
        for c, p, n in found
    ]


def _with_condition(
    query: Query, room: Budget, rule: Conjunction, stem: Conjunction | None = None
) -> Options:
    """In place of a rule: all or part of it, and one condition more."""
    at, stem = query.rules.index(rule), rule if stem is None else stem
    (own,) = yield from query.weigh([(query.unmatched[at], rule)])
    found = yield from _best(query, query.unmatched[at] & query.engine.cover(stem), _gain(query))
    return [
        (replaced(query.rules, at, longer), query.covered.less(own).plus(p, n))
        for condition, p, n in found
        if query.allows(longer := narrowed(query.task, stem, condition))
    ]


def _with_set(query: Query, room: Budget, rule: Conjunction) -> Options:
    """With a whole set as one more condition: any one member would lose too many positives."""
    at, options, clause = query.rules.index(rule), [], None
    (own,) = yield from query.weigh([(query.unmatched[at], rule)])
    rows, covered = query.unmatched[at] & query.engine.cover(rule), query.covered.less(own)
    may_pay = query.pays(query.covered, query.covered.plus(0, -own.n), 2)
    for _ in range(LONGEST_GROWTH * may_pay):
        if not (found := (yield from _best(query, rows, _gain(query, scores.PRESENT)))):
            break
        ((member, p, n),) = found
        wider: Clause | None = member if clause is None else either(query.task, clause, member)
        if wider is None or not query.allows(longer := narrowed(query.task, rule, wider)):
            break
        clause, covered, rows = wider, covered.plus(p, n), rows - query.engine.where(member)
        options.append((replaced(query.rules, at, longer), covered))
    return options


def _new_rules(query: Query, room: Budget) -> Options:
    """FOIL's first condition is often too broad to end in a precise rule, and on an exact XOR
    there is none. So the most precise condition is a seed too, as is that of most gain."""
    forms = scores.PRESENT if query.needs_term else None
    foil = _foil(query, forms)
    heuristics = (_gain(query, forms), foil, foil._replace(kind=scores.LAPLACE))
    seeds = yield from _best(query, query.unmatched[-1], *heuristics)
    return (yield from together(_grown(query, seed, room) for seed in seeds))


def _grown(query: Query, seed: Candidate, room: Budget) -> Search[tuple[Rules, Counts]]:
    """Add conditions by FOIL's gain, and keep the prefix that is best net of its penalty."""

    def net(rule: Conjunction, p: float, n: float) -> float:
        evidence = query.objective.evidence(query.covered, query.covered.plus(p, n))
        return evidence - query.penalty * size_of(rule)

    condition, p, n = seed
    rule = narrowed(query.task, (), condition)
    best = (rule, p, n)
    while n and net(rule, p, 0.0) - query.penalty > max(net(*best), 0.0):
        cover = query.unmatched[-1] & query.engine.cover(rule)
        if not (found := (yield from _best(query, cover, _foil(query)))):
            break
        ((condition, p, n),) = found
        rule = narrowed(query.task, rule, condition)
        if not query.allows(rule) or size_of(rule) > min(room.size, LONGEST_GROWTH):
            break
        best = max(best, (rule, p, n), key=lambda stage: net(*stage))
    return widened(query.task, query.rules, best[0]), query.covered.plus(*best[1:])


def _best(query: Query, rows: Rows, *heuristics: Heuristic) -> Search[list[Candidate]]:
    (choice,) = yield [Best(rows, query.positives, heuristics)]
    return list(dict.fromkeys(filter(None, choice.candidates)))


def _gain(query: Query, forms: int | None = None) -> Heuristic:
    forms = forms or forms_of(query.task.steering.negation)
    return Heuristic(scores.COST, forms, query.objective.threshold(query.covered), 1.0)


def _foil(query: Query, forms: int | None = None) -> Heuristic:
    forms = forms or forms_of(query.task.steering.negation)
    return Heuristic(scores.GAIN, forms, IMAGINED_ROWS * query.objective.base_rate, IMAGINED_ROWS)
