"""Cuts each column of a table into the bins that a model's rules tell apart."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.prediction.points import has_two_sides
from gpurules.rules.conditions import (
    Condition,
    Cut,
    Equality,
    Interval,
    Missing,
    Presence,
    Threshold,
    Within,
    expanded,
    set_of,
)
from gpurules.rules.limits import MAX_MEMBERS
from gpurules.rules.model import Model
from gpurules.rules.schema import Column
from gpurules.rules.spelling import spell_name

Conditions: TypeAlias = tuple[Condition, ...]


class Bin(NamedTuple):
    conditions: Conditions
    """The conditions are empty for a bin that takes every value which is not missing."""
    text: str


class ColumnBins:
    """A column, cut so that each of the given conditions holds for all of a bin or none of it.

    The bins are the intervals between the thresholds, then each value that is tested for equality,
    and last the missing values. A column without thresholds has one interval, for all other values.
    Categories that have an order keep it.
    """

    def __init__(self, column: Column, conditions: Iterable[Condition]) -> None:
        self.name, self._is_flag = column.name, column.type == "flag"
        cuts: set[Any] = set()
        self._order = column.notation.order
        named: dict[Any, None] = dict.fromkeys(self._order)
        named |= dict.fromkeys([False, True] * (column.type == "boolean"))
        for condition in conditions:
            if isinstance(condition, Equality):
                named[condition.value] = None
            elif isinstance(condition, Threshold | Within):
                cuts.update(condition.value if isinstance(condition, Within) else [condition.value])
        cuts -= {math.inf, -math.inf} if column.type == "date" else {math.inf}
        is_ordered = column.type in ("number", "date")
        values = sorted({*cuts, *named}) if is_ordered else list(named)
        # Conditions are tested on ranks, which are odd for a value and even for a gap between two.
        self._rank = {value: 2.0 * n + 1 for n, value in enumerate(values)}
        self._named = [value for value in values if value in named]
        self._ends = [None, *sorted(cuts), None] if column.type != "boolean" else [None]
        self._n_intervals = len(self._ends) - 1
        gaps = [0 if low is None else self._rank[low] + 1 for low in self._ends[:-1]]
        ranks = [self._rank[value] for value in self._named]
        self._samples = np.array([*gaps, *ranks, *[1] * self._is_flag, math.nan])
        self._interval_of = (np.searchsorted(gaps, ranks) - 1).tolist()
        self.bins = [self.joined([n]) for n in range(len(self._samples))]

    def holds(self, conditions: Iterable[Condition]) -> HostArray:
        """Return, for each bin, whether its rows meet all these conditions on the column."""
        met = np.ones(len(self._samples), bool)
        for condition in conditions:
            members = [member.holds(self._samples, self._rank_of) for member in condition.members]
            met &= np.all(members, axis=0) if condition.negated else np.any(members, axis=0)
        return met

    def points(self, rules: Iterable[tuple[Conditions, int]]) -> list[int]:
        """Return, for each bin, the sum of the points of the rules that its rows meet."""
        total = np.zeros(len(self._samples), np.int64)
        for conditions, points in rules:
            total += points * self.holds(conditions)
        return list(total.tolist())

    def with_equal(self, points: Sequence[int]) -> list[list[int]]:
        """Group the numbers of the bins that have equal points and can be written as one bin."""
        runs = itertools.groupby(range(self._n_intervals), key=points.__getitem__)
        groups = [list(run) for _, run in runs]
        group_of = {interval: group for group in groups for interval in group}
        apart = defaultdict[int, list[int]](list)
        in_order = range(self._n_intervals, self._n_intervals + len(self._order))
        for n, interval in enumerate(self._interval_of[len(in_order) :], in_order.stop):
            is_within = interval >= 0 and points[n] == points[interval]
            (group_of[interval] if is_within else apart[points[n]]).append(n)
        named = [list(run) for _, run in itertools.groupby(in_order, key=points.__getitem__)]
        named += [apart[value] for value in sorted(apart, reverse=True)]
        groups = [*groups, *named] if self._n_intervals > 1 else [*named, *groups]
        return groups + [[n] for n in range(self._n_intervals + len(self._named), len(points))]

    def joined(self, group: Sequence[int]) -> Bin:
        """Return the single bin that a group from `with_equal` makes."""
        intervals = [n for n in group if n < self._n_intervals]
        conditions: list[Condition]
        if group[0] == len(self._samples) - 1:
            conditions = [Missing.of(self.name)]
        elif self._is_flag:
            conditions = [Presence.of(self.name, negated=bool(intervals))]
        elif intervals:
            conditions = self._between(self._ends[intervals[0]], self._ends[intervals[-1] + 1])
            places = zip(itertools.count(self._n_intervals), self._named, self._interval_of)
            members = set(group)
            others = [value for n, value, at in places if at in members and n not in members]
            for start in range(0, len(others), MAX_MEMBERS):
                conditions.append(self._one_of(others[start : start + MAX_MEMBERS], negated=True))
        elif group[1:] and (last := group[-1] - self._n_intervals) < len(self._order):
            first, order = group[0] - self._n_intervals, self._order
            ends = [Threshold.of(self.name, order[first - 1], negated=True)] * (first > 0)
            ends += [Threshold.of(self.name, order[last])] * (last < len(order) - 1 or not ends)
            conditions = [Cut.at(end, order) for end in ends]
        else:
            conditions = [self._one_of([self._named[n - self._n_intervals] for n in group])]
        text = " AND ".join(map(str, conditions)) or f"{spell_name(self.name)} IS NOT MISSING"
        return Bin(tuple(conditions), text)

    def _rank_of(self, value: Any) -> float:
        """An infinite end of an interval is no cut, and stands for itself."""
        return self._rank[value] if value in self._rank else float(value)

    def _between(self, low: Any, high: Any) -> list[Condition]:
        if low is None:
            return [] if high is None else [Threshold.of(self.name, high)]
        if high is None:
            return [Threshold.of(self.name, low, negated=True)]
        return [Within.of(self.name, Interval(low, high))]

    def _one_of(self, values: Sequence[Any], *, negated: bool = False) -> Condition:
        return set_of([Equality.of(self.name, value, negated=negated) for value in values])


def has_bins(model: Model, member: Condition) -> bool:
    """Whether a single condition tests a column's value, so that it is constant in each bin."""
    if isinstance(member, Presence):
        return model.schema.kind == "columns" and member.column is None
    return isinstance(member, Equality | Threshold | Within | Missing)


def binned_column(model: Model, conditions: Iterable[Condition]) -> str | None:
    """Return the one column whose bin decides whether all the conditions hold, or else None."""
    names = {m.subject if has_bins(model, m) else None for m in expanded(conditions)}
    return names.pop() if len(names) == 1 else None


def bins_by_column(model: Model) -> dict[str, ColumnBins]:
    """Cut each tested column by the conditions of all the rules."""
    tests = defaultdict[str, list[Condition]](list)
    for member in expanded(condition for rule in model for condition in rule.conditions):
        if has_bins(model, member):
            tests[member.subject].append(member)
    return {c.name: ColumnBins(c, tests[c.name]) for c in model.schema.columns if c.name in tests}


def rules_by_column(model: Model, indices: Iterable[int]) -> dict[str | None, list[int]]:
    """Group these rules by their `binned_column`. Those that have none go under None."""
    grouped = defaultdict[str | None, list[int]](list)
    for index in indices:
        grouped[binned_column(model, model[index].conditions)].append(index)
    return grouped


def is_table(model: Model) -> bool:
    """Whether the rules test more than the terms of documents or of a 0/1 matrix."""
    return any(column.type != "flag" for column in model.schema.columns)


def has_card(model: Model) -> bool:
    """Whether the scorecard goes by column, which needs a table and one total for each row."""
    is_one_total = has_two_sides(model) or not model.policy.has_classes
    return model.policy.adds_points and is_one_total and is_table(model)


def counted_groups(model: Model) -> list[Conditions]:
    """Return the groups of rows that a model's profile counts for its scorecard.

    They are all the rows, each bin, and the rows of each rule that tests several columns.
    """
    if not has_card(model):
        return []
    groups = [bin.conditions for column in bins_by_column(model).values() for bin in column.bins]
    for rule in model:
        is_on_values = all(has_bins(model, member) for member in expanded(rule.conditions))
        if is_on_values and binned_column(model, rule.conditions) is None:
            groups.append(rule.conditions)
    return list(dict.fromkeys([(), *groups]))
