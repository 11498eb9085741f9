"""The best addition to one label's plain rules, and the best deletion."""

import math
from collections.abc import Callable, Iterable
from typing import TypeAlias

from gpurules.backends import scores
from gpurules.backends.arrays.logarithm import ln
from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import Best, Candidate
from gpurules.backends.scores import Heuristic
from gpurules.learners.conjunctions import column_of, forms_of, size_of
from gpurules.learners.plain.clauses import (
    Clause,
    Rules,
    either,
    narrowed,
    replaced,
    shorter,
    widened,
)
from gpurules.learners.plain.query import Counts, Edit, Query, naming_cost
from gpurules.learners.search import Search, together
from gpurules.learners.task import Budget
from gpurules.learners.theory import Conjunction

PRIOR_ROWS = 8.0
"""This is the m of the m-estimate in FOIL's gain."""
MOST_CATEGORIES_WEIGHED = 256
LONGEST_GROWTH = 6
"""Beyond this size, a rule or set grows only by edits that compete with all the others."""
CONTENDING = 0.5
"""A place whose last merit was below this share of the best need not be searched again yet."""

Options: TypeAlias = Search[list[tuple[Rules, Counts]]]
"""A search for other rules for the label, each with the counts of what they cover."""
Place: TypeAlias = tuple[Callable[..., Options], *tuple[object, ...]]
"""Where to look for an addition: a function that finds options, and the arguments for it."""


def best_addition(query: Query, room: Budget) -> Search[Edit | None]:
    """Find the addition of highest merit that pays and has room.

    An edit seldom gets better as others are made, so the places that did best last time are
    searched first, and the others only if they could still win.
    """
    places: list[Place] = [(_loosened, r, at) for r in query.rules for at in range(len(r))]
    places += [(way, rule) for rule in query.rules for way in (_with_condition, _with_set)]
    places += [(_new_rules,)] * (room.n_rules >= 1)
    waiting = {place: query.last_merits.get(place, math.inf) for place in places}
    found: list[Edit] = []
    while True:
        known = max((merit for merit in waiting.values() if merit < math.inf), default=0.0)
        bar = max((edit.merit for edit in found), default=CONTENDING * known)
        if not (asked := [place for place, merit in waiting.items() if merit >= bar]):
            break
        replies = yield from together(way(query, room, *where) for way, *where in asked)
        offers = []
        for options in replies:
            edits = []
            for rules, covered in options:
                edit = _addition(query, rules, covered)
                if room.allows(edit.cost) and query.pays(query.covered, covered, edit.cost.size):
                    edits.append(edit)
            offers.append(_first_supported(query, sorted(edits, key=lambda edit: -edit.merit)))
        for place, offer in zip(asked, (yield from together(offers)), strict=True):
            query.last_merits[place] = offer.merit if offer else 0.0
            found += [offer] if offer else []
            del waiting[place]
    if not found and (not query.covered.n or _has_stalled(query)):
        return (yield from _error_free_list(query, room))
    return max(found, key=lambda edit: edit.merit, default=None)


def best_deletion(query: Query) -> Search[Edit | None]:
    """Find the deletion that loses least. Its merit is infinite if what it deletes does not pay."""
    options = [
        (at, other)
        for at, rule in enumerate(query.rules)
        for other in (rule, *filter(query.allows, shorter(rule)))
    ]
    counts = yield from query.weigh((query.unmatched[at], rule) for at, rule in options)
    edits, by_others = [], Counts()
    for (at, rule), alone in zip(options, counts, strict=True):
        if is_whole := rule == query.rules[at]:  # The whole rule stands for its deletion.
            rules = replaced(query.rules, at)
            covered = by_others = query.covered.less(alone)
        else:
            rules, covered = replaced(query.rules, at, rule), by_others.plus(*alone)
        cost = query.cost(rules)
        merit = query.objective.gain(covered, query.covered) / cost.size
        # A list pays as a whole for one condition, and then for each of its members in turn.
        size = 1 if is_whole and len(rule) == 1 else -cost.size
        is_useless = not query.pays(covered, query.covered, size)
        edits.append((is_useless, Edit(merit, rules, covered, cost)))
    edits.sort(key=lambda option: (option[0], option[1].merit), reverse=True)
    ranked = (edit._replace(merit=math.inf) if is_useless else edit for is_useless, edit in edits)
    return (yield from _first_supported(query, ranked))


def _addition(query: Query, rules: Rules, covered: Counts) -> Edit:
    cost, gain = query.cost(rules), query.objective.gain(query.covered, covered)
    return Edit(gain / max(cost.size, 1), rules, covered, cost)


def _first_supported(query: Query, edits: Iterable[Edit]) -> Search[Edit | None]:
    """Return the first of the edits that obeys ``min_rows``."""
    for edit in edits:
        if (yield from query.has_support(edit.rules)):
            return edit
    return None


def _has_stalled(query: Query) -> bool:
    """Whether most positives are still uncovered, and no target asks for that."""
    return not query.task.target and 2 * query.covered.p < query.objective.totals.p


def _error_free_list(query: Query, room: Budget) -> Search[Edit | None]:
    """Find terms or categories that make no error, and pay together though none does alone.

    An example is product codes of a few rows each. A list has no order, so it costs less to name
    than its members do one by one.
    """
    task, objective = query.task, query.objective
    rules, covered, rows = query.rules, query.covered, query.unmatched[-1]
    null_loss, least_p = objective.totals.less(covered).loss, query.least_weight
    members: list[ItemCondition] = []
    best, highest = [], 0.0
    while True:
        certain = Heuristic(scores.UNIQUE_POSITIVE, scores.PRESENT, min_p=least_p)
        if not (found := (yield from _best(query, rows, certain))):
            break
        ((member, p, _),) = found
        # Give up if even members as good as this one could not pay for covering all the positives.
        n_needed = len(members) + math.ceil((objective.totals.p - covered.p) / p)
        members.append(member)
        if _list_cost(query, members, n_needed) >= null_loss:
            break
        rules, covered = widened(task, rules, (member,)), covered.plus(p, 0.0)
        rows, least_p = rows - query.engine.where(member), max(least_p, CONTENDING * p)
        if not room.allows((edit := _addition(query, rules, covered)).cost):
            break
        cost = _list_cost(query, members, len(members))
        if (profit := objective.evidence(query.covered, covered) - cost) > highest:
            best, highest = [edit], profit
    return (yield from _first_supported(query, best))


def _list_cost(query: Query, members: list[ItemCondition], size: int) -> float:
    """Return the nats that name such a list. Those of one column take at most a bit a category."""
    n_items, (run, *others) = query.engine.n_items, {column_of(query.engine, c) for c in members}
    if run is None or others:
        return naming_cost(n_items, size)
    bitmap = naming_cost(n_items) + (run.known_stop - run.start) * ln(2.0)
    return min(naming_cost(n_items, size), bitmap)


def _loosened(query: Query, room: Budget, rule: Conjunction, position: int) -> Options:
    """Add a term or category to one of a rule's conditions, or replace a threshold."""
    task, clause, others = query.task, rule[position], replaced(rule, position)
    run = column_of(query.engine, clause)
    if run and run.ordered:
        return (yield from _with_condition(query, room, rule, others))
    if clause.negated:
        return []
    blocked = query.unmatched[-1] & query.engine.cover(others)
    if run and run.known_stop - run.start <= MOST_CATEGORIES_WEIGHED:
        categories = list(map(ItemCondition, range(run.start, run.known_stop)))
        counts = yield from query.weigh((blocked, (category,)) for category in categories)
        found = [Candidate(c, p, n) for c, (p, n) in zip(categories, counts, strict=True) if p]
    else:
        found = yield from _best(query, blocked, _gain(query, scores.PRESENT))

    def with_members(members: list[Candidate]) -> tuple[Rules, Counts]:
        rules, covered = query.rules, query.covered
        for member, p, n in members:
            rules, covered = (
                widened(task, rules, narrowed(task, others, member)),
                covered.plus(p, n),
            )
        return rules, covered

    # Categories of a few rows each may pay together where none does alone.
    threshold = query.objective.threshold(query.covered)
    gaining = [c for c in found if c.p > threshold * (c.p + c.n) and c.p >= query.least_weight]
    return [with_members([c]) for c in found] + [with_members(gaining)] * (len(gaining) > 1)


def _with_condition(
    query: Query, room: Budget, rule: Conjunction, stem: Conjunction | None = None
) -> Options:
    """Replace a rule by its ``stem``, which is all or part of it, and one more condition."""
    at, stem = query.rules.index(rule), rule if stem is None else stem
    (alone,) = yield from query.weigh([(query.unmatched[at], rule)])
    found = yield from _best(query, query.unmatched[at] & query.engine.cover(stem), _gain(query))
    return [
        (replaced(query.rules, at, longer), query.covered.less(alone).plus(p, n))
        for condition, p, n in found
        if query.allows(longer := narrowed(query.task, stem, condition))
    ]


def _with_set(query: Query, room: Budget, rule: Conjunction) -> Options:
    """Add a whole set as a condition, where any one member would lose too many positives."""
    at, options, clause = query.rules.index(rule), [], None
    (alone,) = yield from query.weigh([(query.unmatched[at], rule)])
    rows, covered = query.unmatched[at] & query.engine.cover(rule), query.covered.less(alone)
    may_pay = query.pays(query.covered, query.covered.plus(0, -alone.n), 2)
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
    """Grow a new rule from each of a few first conditions.

    FOIL's first condition is often too broad to end in a precise rule, and on an exact XOR there is
    none. So the most precise condition is a seed too, and so is the one of most gain.
    """
    forms = scores.PRESENT if query.needs_term else None
    foil = _foil(query, forms)
    heuristics = (_gain(query, forms), foil, foil._replace(kind=scores.LAPLACE))
    seeds = yield from _best(query, query.unmatched[-1], *heuristics)
    return (yield from together(_grown(query, seed, room) for seed in seeds))


def _grown(query: Query, seed: Candidate, room: Budget) -> Search[tuple[Rules, Counts]]:
    """Add conditions by FOIL's gain, and keep the prefix that is best net of its penalty."""

    def net(rule: Conjunction, p: float, n: float) -> float:
        return query.profit(query.covered, query.covered.plus(p, n), size_of(rule))

    condition, p, n = seed
    rule = narrowed(query.task, (), condition)
    best = (rule, p, n)
    while n and net(rule, p, 0.0) - query.certain_penalty > max(net(*best), 0.0):
        cover = query.unmatched[-1] & query.engine.cover(rule)
        if not (found := (yield from _best(query, cover, _foil(query)))):
            break
        ((condition, p, n),) = found
        rule = narrowed(query.task, rule, condition)
        if not query.allows(rule) or size_of(rule) > min(room.size, LONGEST_GROWTH):
            break
        if net(rule, p, n) > net(*best) and (yield from query.has_support((rule,))):
            best = (rule, p, n)
    return widened(query.task, query.rules, best[0]), query.covered.plus(*best[1:])


def _best(query: Query, rows: Rows, *heuristics: Heuristic) -> Search[list[Candidate]]:
    (choice,) = yield [Best(rows, query.positives, heuristics)]
    return list(dict.fromkeys(filter(None, choice.candidates)))


def _gain(query: Query, forms: int | None = None) -> Heuristic:
    """Make the heuristic that scores a condition by `Objective.gain`."""
    forms = forms or forms_of(query.task.negation)
    threshold = query.objective.threshold(query.covered)
    return Heuristic(scores.COST, forms, threshold, 1.0, threshold * query.least_weight)


def _foil(query: Query, forms: int | None = None) -> Heuristic:
    forms = forms or forms_of(query.task.negation)
    prior_p = PRIOR_ROWS * query.objective.base_rate
    return Heuristic(scores.GAIN, forms, prior_p, PRIOR_ROWS, query.least_weight)
