"""A rounded model as points for labels."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.matrix import ItemCondition, ItemSet, Run
from gpurules.backends.rows import Rows
from gpurules.learners.additive.model import Model
from gpurules.learners.conjunctions import among, column_of, items_of
from gpurules.learners.task import Task
from gpurules.learners.theory import Conjunction
from gpurules.rules.limits import MAX_MEMBERS


class Points(NamedTuple):
    label: int
    points: int
    conditions: Conjunction
    rows: Rows


def in_points(task: Task, model: Model, point: float) -> tuple[list[int], list[Points]]:
    """Each label's start, and the learned rules that have any points."""
    exact = model.start / point + task.multi_label / 2, model.weights / point
    starts, points = (np.rint(own).astype(int).tolist() for own in exact)
    rules = [
        Points(int(own > 0), abs(own), vote.conditions, vote.rows)
        if task.has_two_classes
        else Points(vote.output, own, vote.conditions, vote.rows)
        for vote, own in zip(model.votes.listed(np.arange(len(points))), points, strict=True)
        if own and vote.sign
    ]
    starts = [0] * task.has_two_classes + starts
    highest = 0 if task.multi_label else max(starts)
    return [start - highest for start in starts], _in_sets(task, rules)


def _in_sets(task: Task, rules: list[Points]) -> list[Points]:
    """Rules that differ only in their last condition's categories become one."""
    merged: list[Points] = []
    places: dict[tuple[int, int, Conjunction, Run], int] = {}
    for rule in rules:
        *others, last = rule.conditions
        run = column_of(task.engine, last)
        if run and not run.ordered and not last.negated:
            at = places.setdefault((rule.label, rule.points, tuple(others), run), len(merged))
            if at < len(merged) and (both := _union(task, run, merged[at].conditions[-1], last)):
                rows = merged[at].rows | rule.rows
                merged[at] = rule._replace(conditions=(*others, both), rows=rows)
                continue
        merged.append(rule)
    return merged


def _union(
    task: Task, run: Run, one: ItemCondition | ItemSet, other: ItemCondition | ItemSet
) -> ItemCondition | ItemSet | None:
    """None if some row would lose points, since it has been getting them twice."""
    items = items_of(one) + items_of(other)
    is_possible = len(set(items)) == len(items) <= MAX_MEMBERS
    return among(run, items, may_negate=False) if is_possible else None
