"""How the conditions of a rule combine, and which of them are redundant."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from gpurules.backends import scores
from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemCondition, ItemSet, Run
from gpurules.backends.engine import Engine
from gpurules.learners.theory import Conditions, Conjunction

Implies: TypeAlias = Callable[[int, int], bool]
"""Whether every text that has the first item also has the second. No item implies itself."""


def forms_of(negation: bool) -> int:
    """Return the flags of `scores` for all the forms of condition that a rule may have."""
    forms = scores.PRESENT | scores.THRESHOLDS | scores.MISSING
    return forms | scores.ABSENT if negation else forms


def items_of(condition: ItemCondition | ItemSet) -> tuple[int, ...]:
    return condition.items if isinstance(condition, ItemSet) else (condition.item,)


def size_of(conditions: Conjunction) -> int:
    """Count the conditions, where a set counts once for each member."""
    return sum(len(items_of(condition)) for condition in conditions)


def column_of(engine: Engine, condition: ItemCondition | ItemSet) -> Run | None:
    """Return the column whose known values it tests, or None for a term or a missing value."""
    item = condition.items[0] if isinstance(condition, ItemSet) else condition.item
    run = engine.run_of(item)
    return run if run and item < run.known_stop else None


def among(
    run: Run, categories: Iterable[int], may_negate: bool, negated: bool = False
) -> ItemCondition | ItemSet:
    """Say in the shorter way that a column has one of the categories or, if ``negated``, none."""
    items = set(categories)
    n_others = run.known_stop - run.start - len(items)
    if 0 < n_others < len(items) + negated and (may_negate or negated):
        items, negated = set(range(run.start, run.known_stop)) - items, not negated
    if len(items) == 1:
        return ItemCondition(items.pop(), negated)
    return ItemSet(tuple(sorted(items)), negated)


def opposite(
    engine: Engine, condition: ItemCondition | ItemSet, may_negate: bool
) -> ItemCondition | ItemSet | None:
    """Return the condition that holds for the other known values, if a rule may say that."""
    other: ItemCondition | ItemSet
    if isinstance(condition, ItemSet):
        other = ItemSet(condition.items, not condition.negated)
    else:
        other = ItemCondition(condition.item, not condition.negated)
    run = column_of(engine, condition)
    if run is None:
        return other if may_negate and engine.run_of(items_of(condition)[0]) is None else None
    if not run.ordered:
        other = among(run, items_of(other), may_negate, other.negated)
    return other if run.ordered or may_negate or not other.negated else None


def conjoined(
    engine: Engine, conditions: Conjunction, new: ItemCondition | ItemSet, may_negate: bool
) -> Conjunction:
    """Add a condition to a rule. Where it can, it narrows the rule's condition on its column."""
    if not conditions or (run := column_of(engine, new)) is None:
        return (*conditions, new)
    for at, old in enumerate(conditions):
        if column_of(engine, old) != run or (run.ordered and old.negated != new.negated):
            continue
        if run.ordered:
            new = max(old, new) if new.negated else min(old, new)
        elif shared := _categories(run, old) & _categories(run, new):
            new = among(run, shared, may_negate)
        return (*conditions[:at], new, *conditions[at + 1 :])
    return (*conditions, new)


def _categories(run: Run, condition: ItemCondition | ItemSet) -> set[int]:
    """Return the categories for which the condition holds."""
    named = set(items_of(condition))
    return set(range(run.start, run.known_stop)) - named if condition.negated else named


def without_implied(engine: Engine, conditions: Conditions) -> Conditions:
    """Drop the conditions that follow from others, such as the looser of two thresholds."""

    def implies(other: int, this: int) -> bool:
        (item, negated), (other_item, other_negated) = conditions[this], conditions[other]
        if conditions[this] == conditions[other]:
            return other < this
        run = runs[this]
        if run is None or run != runs[other] or run.known_stop in (item, other_item):
            return False
        if run.ordered:
            return negated == other_negated and (other_item > item) == negated
        return negated and not other_negated and item != other_item

    runs = [engine.run_of(condition.item) for condition in conditions]
    in_columns = [position for position, run in enumerate(runs) if run is not None]
    return tuple(
        condition
        for this, condition in enumerate(conditions)
        if not any(implies(other, this) for other in in_columns)
    )


def without_implied_terms(conditions: Conjunction, implies: Implies) -> Conjunction:
    """Drop the terms that follow from other terms, and the members that add nothing to a set."""

    def widest_members(condition: ItemCondition | ItemSet) -> ItemCondition | ItemSet:
        if not isinstance(condition, ItemSet):
            return condition
        members, negated = condition.items, condition.negated
        widest = tuple(a for a in members if not any(implies(a, b) for b in members))
        return ItemSet(widest, negated) if len(widest) > 1 else ItemCondition(widest[0], negated)

    def follows(condition: ItemCondition | ItemSet, given: ItemCondition | ItemSet) -> bool:
        if condition.negated != given.negated:
            return False
        # A text that lacks a term also lacks every term that implies it.
        inner, outer = (condition, given) if condition.negated else (given, condition)
        return all(any(a == b or implies(a, b) for b in items_of(outer)) for a in items_of(inner))

    kept = list(map(widest_members, conditions))
    for at in reversed(range(len(kept))):
        if any(follows(kept[at], other) for other in kept[:at] + kept[at + 1 :]):
            del kept[at]
    return tuple(kept)


class Nesting(NamedTuple):
    """Which terms lie within others: a word within its prefixes, and a phrase within its words."""

    prefix_of: HostArray
    """The item of each term's longest prefix, or -1. Items beyond the array's end have none."""
    implies: Implies

    def prefixes(self, item: int) -> Iterator[int]:
        """Yield the items of all the term's prefixes, the longest first."""
        while item < len(self.prefix_of) and (item := int(self.prefix_of[item])) >= 0:
            yield item

    def best_within(self, groups: HostArray, items: HostArray, values: HostArray) -> HostArray:
        """For each listed prefix, find the highest value among its group's terms that have it.

        A group lists an item at most once. The result is -inf where there is no such term.
        """
        best, last = np.full(len(items), -np.inf), len(self.prefix_of) - 1
        firsts = groups * (int(items.max(initial=last)) + 1)
        order = np.argsort(firsts + items)
        keys, below, above = (firsts + items)[order], np.arange(len(items)), items
        while len(below):
            above = self.prefix_of[np.minimum(above, last)]
            below, above = below[above >= 0], above[above >= 0]
            at = np.minimum(np.searchsorted(keys, firsts[below] + above), len(keys) - 1)
            is_listed = keys[at] == firsts[below] + above
            np.maximum.at(best, order[at[is_listed]], values[below[is_listed]])
        return best


FLAT = Nesting(np.array([-1]), lambda item, other: False)
"""The nesting of data without text."""
