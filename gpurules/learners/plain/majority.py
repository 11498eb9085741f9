"""Without an operating point, rules are kept only if they beat the majority class."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpurules.backends.arrays.logarithm import ln
from gpurules.backends.handles.rows import Rows
from gpurules.learners.budget import Budget
from gpurules.learners.conjunctions import size_of
from gpurules.learners.counting import unmatched, weigh_classes, weigh_sides
from gpurules.learners.plain.clauses import Rules
from gpurules.learners.plain.objective import Counts, naming_cost
from gpurules.learners.plain.ordering import theory_of
from gpurules.learners.plain.stepwise import learn_queries, rules_of
from gpurules.learners.progress import Progress
from gpurules.learners.search import Search, together
from gpurules.learners.task import ClassTask
from gpurules.learners.theory import heaviest


def beating_majority(task: ClassTask, learned: Mapping[int, Rules]) -> Search[dict[int, Rules]]:
    """Classes stand or fall together. With several labels a row, each is judged alone."""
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
    """Of a yes-or-no label's rows: those that only the rules get right, and only the majority."""
    missed = totals.less(covered)
    return Counts(missed.n, missed.p) if totals.p > totals.n else covered


def _beats_majority(
    task: ClassTask, learned: Mapping[int, Rules], folds: Sequence[Rows]
) -> Search[bool]:
    """A sign test that pays for naming the rules decides, or in doubt a cross-validation."""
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
    """Of these rows: those that only the rules get right, and those that only the majority does."""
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
