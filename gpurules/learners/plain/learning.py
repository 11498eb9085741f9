"""Plain rules, where a match decides, as in a search query. See docs/decisions.md."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gpurules.backends.rows import Rows
from gpurules.backends.scores import laplace
from gpurules.learners.conjunctions import column_of
from gpurules.learners.counting import unmatched, weigh_classes, weigh_sides
from gpurules.learners.operating_point import Outcome, Target
from gpurules.learners.plain.clauses import Clause, Rules
from gpurules.learners.plain.objective import Counts, Objective
from gpurules.learners.plain.query import Query
from gpurules.learners.plain.stepwise import improve
from gpurules.learners.progress import Progress
from gpurules.learners.search import Search, together
from gpurules.learners.task import Task
from gpurules.learners.theory import ItemRule, Theory, heaviest, rule_for

BISECTIONS = 6
ODDS_RANGE = 100.0
"""A threshold's odds are sought from so many times below the base rate's, up to so many to 1."""

Thresholds = Mapping[int, float | None]
"""By label to describe. With None, kappa sets it."""


def learn_plain(task: Task) -> Search[Theory]:
    thresholds: Thresholds = dict.fromkeys(task.labels)
    outcomes: dict[int, Outcome] = {}
    if task.has_two_classes and task.positive is not None:
        thresholds = {task.positive: None}
    elif task.target and task.positive is None and not task.abstains:
        thresholds = dict.fromkeys(task.judged)
    if task.target:
        thresholds, outcomes = yield from _meeting(task, task.target, thresholds)
    if task.has_two_classes and len(thresholds) == 2 and not task.abstains:
        learned = yield from _better_side(task)
    else:
        learned, _ = yield from _learned(task, thresholds, task.engine.all_rows)
    theory = yield from _theory(task, learned)
    why_empty = "no condition tells the classes apart better than chance would"
    why_empty += ", at the precision asked for" * bool(task.target and task.target.min_precision)
    return replace(theory, why_empty=why_empty, held_out=outcomes)


def _learned(
    task: Task, thresholds: Thresholds, rows: Rows
) -> Search[tuple[dict[int, Rules], list[Query]]]:
    """Each label's rules, and the searches of those labels that had anything to learn."""
    open_rows = {label: (task.undecided[label] & rows).stored() for label in thresholds}
    totals = yield from together(
        weigh_sides([own], task.engine.classes[label]) for label, own in open_rows.items()
    )
    learned: dict[int, Rules] = {k: ((),) if t == 0 else () for k, t in thresholds.items()}
    queries = [
        Query(task, label, own, Objective(Counts(p, n), thresholds[label]))
        for (label, own), ((p, n),) in zip(open_rows.items(), totals, strict=True)
        if p and n and not learned[label]
    ]
    budget = task.budget.less(sum(map(len, learned.values())), 0)
    yield from improve(queries, budget, Progress(task.target is None))
    return learned | {query.label: query.rules for query in queries}, queries


def _better_side(task: Task) -> Search[dict[int, Rules]]:
    """Two classes need rules for only one. Of equals: that with fewer NOTs, then the rarer."""

    def merit(query: Query) -> tuple[float, ...]:
        totals, kappa = query.objective.totals, query.objective.kappa(query.covered)
        n_lacked = sum(_is_lacked(task, clause) for rule in query.rules for clause in rule)
        return round(kappa * totals.loss - query.penalty * query.size, 6), -n_lacked, totals.n

    sides = yield from together(_learned(task, {k: None}, task.engine.all_rows) for k in (1, 0))
    best = max((query for _, own in sides for query in own if query.rules), key=merit, default=None)
    return {best.label: best.rules} if best else {}


def _meeting(
    task: Task, target: Target, described: Thresholds
) -> Search[tuple[Thresholds, dict[int, Outcome]]]:
    """Bisect for each judged label's threshold, with a cross-validation of every step."""
    engine, folds, progress = task.engine, (yield from task.folds()), Progress(BISECTIONS + 1)
    (weights,) = yield from weigh_classes(engine, [engine.all_rows])
    ((total, _),) = yield from weigh_sides([engine.all_rows], engine.all_rows)
    bounds = {k: [(weights[k] + 1) / total / ODDS_RANGE, ODDS_RANGE] for k in task.judged}
    trials: dict[int, list[tuple[tuple[float, ...], float, Outcome]]] = {k: [] for k in bounds}
    splits = [(engine.all_rows, engine.all_rows), *((~fold, fold) for fold in folds)]
    # Last comes a threshold of 0, where one rule without conditions gives every row the label.
    may_give_all = (task.multi_label or len(bounds) == 1) and len(bounds) <= task.budget.n_rules
    for step in range(BISECTIONS + may_give_all):
        odds = {k: math.sqrt(low * high) * (step < BISECTIONS) for k, (low, high) in bounds.items()}
        tried = {label: own / (1 + own) for label, own in odds.items()}
        thresholds = {**described, **tried} if not task.budget.is_open else tried
        trained, *held_out = yield from together(_tried(task, thresholds, *own) for own in splits)
        for label in bounds:
            own = Outcome(*np.sum([fold[label] for fold in held_out], axis=0).tolist())
            merit = target.merit(own, trained[label])
            trials[label].append((merit, tried[label], own))
            lacks_recall, is_precise = merit[0] < 0, merit[1] > 0
            should_fall = lacks_recall or is_precise or not min(own.right, trained[label].right)
            bounds[label][should_fall] = odds[label]
        progress.advance(1)
    best = {label: max(own, key=lambda trial: trial[:2]) for label, own in trials.items()}
    outcomes = {label: outcome for label, (_, _, outcome) in best.items()}
    return {
        **described,
        **{label: threshold for label, (_, threshold, _) in best.items()},
    }, outcomes


def _tried(
    task: Task, thresholds: Thresholds, training: Rows, judging: Rows
) -> Search[dict[int, Outcome]]:
    learned, _ = yield from _learned(task, thresholds, training)

    def outcome(label: int) -> Search[Outcome]:
        left = task.undecided[label]
        given = (left - unmatched(task.engine, learned[label], left)) | task.decided[label]
        covers = [rows & own for own, _ in task.real_rows for rows in (judging & given, judging)]
        counts = yield from weigh_sides(covers, task.engine.classes[label])
        n_rows = np.array([n for _, n in task.real_rows])[:, None]
        return Outcome(*(np.reshape(counts, (-1, 4)) * n_rows).sum(axis=0).tolist())

    return dict(zip(task.judged, (yield from together(map(outcome, task.judged))), strict=True))


def _theory(task: Task, learned: Mapping[int, Rules]) -> Search[Theory]:
    """The user's rules, the positive class's, the others from the most reliable, and defaults."""
    engine, given = task.engine, (yield from task.counted_given())
    counted = yield from together(_counted(task, label, own) for label, own in learned.items())
    rules = [rule for own in counted for rule in own]
    first = task.judged if task.target else [task.positive]
    rules.sort(key=lambda rule: (rule.label not in first, -laplace(rule.p, rule.n)))
    if task.multi_label:
        rest = [unmatched(engine, learned[k], task.undecided[k]) for k in task.labels]
        counts = yield from together(map(weigh_sides, ([rows] for rows in rest), engine.classes))
        # The default of a label is to withhold it, so its errors are the rows that have it.
        defaults = [ItemRule((), label, n, p) for label, ((p, n),) in enumerate(counts)]
        return Theory(given + rules, defaults, "any", "smoothed")
    left = yield from _left_by(task, rules)
    if len(undescribed := set(task.labels) - set(learned)) == 1 and (rules or task.target):
        (default,) = undescribed
    else:
        default = heaviest(left) if any(left) or not rules else rules[-1].label
    while rules and rules[-1].label == default and not task.abstains:
        rules.pop()
    last = rule_for(default, (), (yield from _left_by(task, rules)))
    return Theory(given + rules, [last], "first", "smoothed")


def _left_by(task: Task, rules: Sequence[ItemRule]) -> Search[list[float]]:
    """By class: the weight of the rows that neither these rules nor the user's match."""
    rows = unmatched(task.engine, [rule.conditions for rule in rules], task.undecided[0])
    return (yield from weigh_classes(task.engine, [rows]))[0]


def _counted(task: Task, label: int, rules: Rules) -> Search[list[ItemRule]]:
    """With their counts, and with the terms to lack after the other conditions."""
    if not rules:
        return []
    counts = yield from weigh_sides(list(map(task.engine.cover, rules)), task.engine.classes[label])
    in_order = (tuple(sorted(rule, key=lambda c: _is_lacked(task, c))) for rule in rules)
    return [ItemRule(rule, label, p, n) for rule, (p, n) in zip(in_order, counts, strict=True)]


def _is_lacked(task: Task, clause: Clause) -> bool:
    return clause.negated and column_of(task.engine, clause) is None
