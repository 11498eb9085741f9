"""Rounds a model's weights to small whole points, and gives each rule its label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.matrix import ItemCondition, ItemSet, Run
from gpurules.backends.handles.rows import Rows
from gpurules.learners.additive.model import Fit, Model, Rule
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.refit import LEAST_CURVATURE
from gpurules.learners.conjunctions import among, column_of, items_of
from gpurules.learners.search import Search
from gpurules.learners.task import ClassTask
from gpurules.learners.theory import Conjunction
from gpurules.rules.conditions import Condition
from gpurules.rules.limits import MAX_MEMBERS

ROUNDING_LOSS = 0.005
"""Rounding may lose this share of what the rules gain."""


class Points(NamedTuple):
    """A learned rule as the user will see it."""

    label: int
    points: int
    conditions: Conjunction
    rows: Rows
    written: tuple[Condition, ...] = ()
    """The conditions of an old rule, which has these in place of ``conditions``."""


def rounded(
    task: ClassTask, problem: Problem, fit: Fit, scales: Sequence[float]
) -> Search[tuple[Model, float]]:
    """Round the model at the first scale that loses next to nothing, and return that scale too.

    A scale is the log-odds of one point.
    """
    gained = max(problem.null_loss - fit.derivatives.loss, 0)
    bar = fit.derivatives.loss + max(ROUNDING_LOSS * gained, 1.0)
    # With several labels a row, even odds lie half a point above 0.
    even = task.multi_label / 2
    outputs = slice(problem.n_outputs)
    for scale in scales:
        model = fit.with_weights(np.rint(fit.model.weights / scale) * scale)
        _, gradients, curvatures, _ = (yield from Fit.of(problem, model)).derivatives
        # The intercepts take a Newton step, which makes up for the rounding of the weights.
        refitted = model.intercepts + gradients[outputs] / (curvatures[outputs] + LEAST_CURVATURE)
        model = model._replace(intercepts=(np.rint(refitted / scale + even) - even) * scale)
        if scale == scales[-1] or (yield from Fit.of(problem, model)).derivatives.loss <= bar:
            break
    return model, scale


def in_points(task: ClassTask, model: Model, scale: float) -> tuple[list[int], list[Points]]:
    """Return each label's start, and the learned rules that have any points or must stay."""
    starts = np.rint(model.intercepts / scale + task.multi_label / 2).astype(int).tolist()
    by_rule = np.rint(model.weights / scale).astype(int).tolist()
    lines = zip(model.rules.records, by_rule, model.rules.masks.sets, strict=True)
    rules = [
        _for_label(task, rule, points, rows)
        for rule, points, rows in lines
        if (points and rule.sign) or rule.is_pinned
    ]
    starts = [0] * task.has_two_classes + starts
    highest = 0 if task.multi_label else max(starts)
    return [start - highest for start in starts], _in_sets(task, rules)


def _for_label(task: ClassTask, rule: Rule, points: int, rows: Rows) -> Points:
    """With two classes, a new rule is for the one that it favours. An old one keeps its label."""
    label = rule.output
    if task.has_two_classes:
        label = rule.old.label if rule.old else int(points > 0)
        points = points if label else -points
    if rule.old:
        return Points(label, points, (), rows, rule.old.conditions)
    return Points(label, points, rule.conditions, rows)


def _in_sets(task: ClassTask, rules: list[Points]) -> list[Points]:
    """Merge the rules that differ only in the categories of their last condition."""
    merged: list[Points] = []
    places: dict[tuple[int, int, Conjunction, Run], int] = {}
    for rule in rules:
        if not rule.conditions:
            merged.append(rule)
            continue
        *others, last = rule.conditions
        run = column_of(task.engine, last)
        if run and not run.ordered and not last.negated:
            at = places.setdefault((rule.label, rule.points, tuple(others), run), len(merged))
            if at < len(merged) and (both := _union(run, merged[at].conditions[-1], last)):
                rows = merged[at].rows | rule.rows
                merged[at] = rule._replace(conditions=(*others, both), rows=rows)
                continue
        merged.append(rule)
    return merged


def _union(
    run: Run, one: ItemCondition | ItemSet, other: ItemCondition | ItemSet
) -> ItemCondition | ItemSet | None:
    """Join two sets, unless they share a category, whose rows get the points twice."""
    items = items_of(one) + items_of(other)
    is_possible = len(set(items)) == len(items) <= MAX_MEMBERS
    return among(run, items, may_negate=False) if is_possible else None
