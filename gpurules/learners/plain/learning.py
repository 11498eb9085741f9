"""From a task to plain rules: which labels get rules, whether those are kept, and their order.

Without a target of precision or recall, rules are kept only if they beat the majority class.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from gpurules.backends.arrays.logarithm import ln
from gpurules.backends.handles.rows import Rows
from gpurules.backends.scores import laplace
from gpurules.learners.conjunctions import size_of
from gpurules.learners.decision_list import withholding_default
from gpurules.learners.plain.clauses import Rules, is_negated_term
from gpurules.learners.plain.query import Counts, Query, naming_cost
from gpurules.learners.plain.stepwise import Thresholds, learn_queries, rules_of
from gpurules.learners.plain.thresholds import meet_target
from gpurules.learners.search import (
    Progress,
    Search,
    together,
    unmatched,
    weigh_classes,
    weigh_sides,
)
from gpurules.learners.task import Budget, ClassTask
from gpurules.learners.theory import ItemRule, Theory, heaviest, rule_for

NO_EVIDENCE = "no condition tells the classes apart better than chance would"
NO_BETTER = (
    "no rule is right more often than the majority class. To flag rows that are only more likely "
    "than others to have a label, set min_precision or min_recall"
)
NOT_PRECISE = "no rule would hold the precision asked for on new rows: lower min_precision"


def learn_plain(task: ClassTask) -> Search[Theory]:
    """Learn the rules of `RuleClassifier` with ``voting=False``."""
    thresholds: Thresholds = dict.fromkeys(task.labels)
    if task.has_two_classes and task.positive is not None:
        thresholds = {task.positive: None}
    elif task.target and task.positive is None and not task.abstains:
        thresholds = dict.fromkeys(task.judged)
    if task.target:
        thresholds, outcomes = yield from meet_target(task, task.target, thresholds)
        queries = yield from learn_queries(task, thresholds, task.engine.all_rows, Progress(0))
        theory = yield from theory_of(task, rules_of(thresholds, queries))
        why_empty = NOT_PRECISE if task.target.min_precision else NO_EVIDENCE
        return replace(theory, why_empty=why_empty, held_out=outcomes)
    if task.has_two_classes and task.positive is None and not task.abstains:
        learned = yield from _better_side(task)
    else:
        queries = yield from learn_queries(task, thresholds, task.engine.all_rows, Progress(1))
        learned = rules_of(thresholds, queries)
        if not task.abstains:
            learned = yield from beating_majority(task, learned)
    return replace((yield from theory_of(task, learned)), why_empty=NO_BETTER)


def _better_side(task: ClassTask) -> Search[dict[int, Rules]]:
    """Describe the better of two classes. A tie goes to fewer NOTs, then to the rarer class."""

    def merit(query: Query) -> tuple[float, ...]:
        totals = query.objective.totals
        wins, losses = against_majority(query.covered, totals)
        nats = (wins - losses) / min(totals) * totals.loss - query.penalty * query.size
        n_negated = sum(is_negated_term(task, clause) for rule in query.rules for clause in rule)
        return round(nats, 6), -n_negated, totals.n

    rows = task.engine.all_rows
    sides = yield from together(learn_queries(task, {k: None}, rows, Progress(1)) for k in (1, 0))
    for query in sorted((query for side in sides for query in side), key=merit, reverse=True):
        learned = yield from beating_majority(task, {query.label: query.rules})
        if learned[query.label]:
            return learned
    return {}


def beating_majority(task: ClassTask, learned: Mapping[int, Rules]) -> Search[dict[int, Rules]]:
    """Keep the rules only if they beat the majority class.

    Classes stand or fall together. With several labels a row, each label is judged alone.
    """
    folds = yield from task.folds()
    if not task.multi_label:
        is_better = yield from _beats_majority(task, learned, folds)
        return {label: rules if is_better else () for label, rules in learned.items()}
    verdicts = yield from together(_beats_majority(task, {k: learned[k]}, folds) for k in learned)
    kept = {k: learned[k] if wins else () for k, wins in zip(learned, verdicts, strict=True)}
    totals = yield from together(_totals(task, label) for label in kept)
    common = [k for k, (p, n) in zip(kept, totals, strict=True) if p > n and not kept[k]]
    # A label that most rows have is given to all of them, by a rule without conditions.
    n_spare = task.budget.n_rules - sum(map(len, kept.values()))
    return kept | {label: ((),) for at, label in enumerate(common) if at < n_spare}


def against_majority(covered: Counts, totals: Counts) -> Counts:
    """Count the rows that only a label's rules get right, and those that only the majority does."""
    missed = totals.less(covered)
    return Counts(missed.n, missed.p) if totals.p > totals.n else covered


def _beats_majority(
    task: ClassTask, learned: Mapping[int, Rules], folds: Sequence[Rows]
) -> Search[bool]:
    """Decide by a sign test that allows for naming the rules or, in doubt, by cross-validation."""
    rules = [rule for label_rules in learned.values() for rule in label_rules]
    if not rules:
        return False
    trained = yield from _wins_and_losses(task, learned, task.engine.all_rows)
    if trained.p <= trained.n:
        return False
    size = sum(map(size_of, rules))
    if sum(trained) * ln(2.0) - trained.loss > naming_cost(task.engine.n_items, size):
        return True
    if task.multi_label and not task.budget.is_open:
        task = replace(task, budget=Budget(len(rules), size))
    thresholds = dict.fromkeys(learned)

    def held_out(fold: Rows) -> Search[Counts]:
        queries = yield from learn_queries(task, thresholds, ~fold, Progress(0))
        return (yield from _wins_and_losses(task, rules_of(thresholds, queries), fold))

    results = yield from together(map(held_out, folds))
    wins, losses = map(sum, zip(*results, strict=True))
    # The lead must be a standard error. Folds too small to learn any rule do not object.
    return bool(wins - losses >= math.sqrt(wins + losses))


def _wins_and_losses(task: ClassTask, learned: Mapping[int, Rules], rows: Rows) -> Search[Counts]:
    """Count the rows that only the rules get right, and those that only the majority does."""
    engine = task.engine
    if not any(learned.values()):
        return Counts()
    if task.multi_label:
        ((label, rules),) = learned.items()
        totals, rows = (yield from _totals(task, label)), rows & task.undecided[label]
        missed = unmatched(engine, rules, rows)
        (p, n), (missed_p, missed_n) = yield from weigh_sides(
            [rows - missed, missed], engine.classes[label]
        )
        return Counts(missed_n, missed_p) if totals.p > totals.n else Counts(p, n)
    theory = yield from theory_of(task, learned)
    left, right = rows & task.undecided[0], ~engine.all_rows
    for rule in (*theory.rules[len(task.given) :], *theory.defaults):
        cover = engine.cover(rule.conditions)
        right, left = right | (left & cover & engine.classes[rule.label]), left - cover
    covers = [task.undecided[0], rows & task.undecided[0], right]
    everywhere, here, correct = yield from weigh_classes(engine, covers)
    majority = heaviest(everywhere)
    return Counts(sum(correct) - correct[majority], here[majority] - correct[majority])


def _totals(task: ClassTask, label: int) -> Search[Counts]:
    (totals,) = yield from weigh_sides([task.undecided[label]], task.engine.classes[label])
    return Counts(*totals)


def theory_of(task: ClassTask, learned: Mapping[int, Rules]) -> Search[Theory]:
    """Put the rules in one list: the user's, then the positive class's, then the most reliable."""
    engine, given = task.engine, (yield from task.counted_given())
    counted = yield from together(_counted(task, label, learned[label]) for label in learned)
    rules = [rule for label_rules in counted for rule in label_rules]
    first = task.judged if task.target else [task.positive]
    rules.sort(key=lambda rule: (rule.label not in first, -laplace(rule.p, rule.n)))
    if task.multi_label:
        defaults = yield from together(
            withholding_default(engine, k, learned[k], task.undecided[k]) for k in task.labels
        )
        return Theory(given + rules, defaults, "any", "smoothed")
    left = yield from _left_by(task, rules)
    # The rows that no rule matches would spoil the precision of a class that has a target.
    eligible = [k for k in task.labels if not (task.target and k in task.judged)] or task.labels
    if len(undescribed := set(task.labels) - set(learned)) == 1 and rules:
        (default,) = undescribed
    elif rules and not any(left) and rules[-1].label in eligible:
        default = rules[-1].label
    else:
        default = max(eligible, key=left.__getitem__)
    while rules and rules[-1].label == default and not task.abstains:
        rules.pop()
    last = rule_for(default, (), (yield from _left_by(task, rules)))
    return Theory(given + rules, [last], "first", "smoothed")


def _left_by(task: ClassTask, rules: Sequence[ItemRule]) -> Search[list[float]]:
    """Weigh each class among the rows that neither these rules nor the user's match."""
    rows = unmatched(task.engine, [rule.conditions for rule in rules], task.undecided[0])
    return (yield from weigh_classes(task.engine, [rows]))[0]


def _counted(task: ClassTask, label: int, rules: Rules) -> Search[list[ItemRule]]:
    """Count the rules, and put each one's negated terms after its other conditions."""
    if not rules:
        return []
    counts = yield from weigh_sides(list(map(task.engine.cover, rules)), task.engine.classes[label])
    in_order = (tuple(sorted(rule, key=partial(is_negated_term, task))) for rule in rules)
    return [ItemRule(rule, label, p, n) for rule, (p, n) in zip(in_order, counts, strict=True)]
