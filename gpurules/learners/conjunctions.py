"""The algebra of a rule's conditions."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemCondition, ItemSet, Run
from gpurules.backends.engine import Engine
from gpurules.learners.theory import Conditions, Conjunction


def items_of(condition: ItemCondition | ItemSet) -> tuple[int, ...]:
    return condition.items if isinstance(condition, ItemSet) else (condition.item,)


def size_of(conditions: Conjunction) -> int:
    return sum(len(items_of(condition)) for condition in conditions)


def column_of(engine: Engine, condition: ItemCondition | ItemSet) -> Run | None:
    """The column whose known values it tests. None for a term, and for a missing value."""
    item = condition.items[0] if isinstance(condition, ItemSet) else condition.item
    run = engine.run_of(item)
    return run if run and item < run.known_stop else None


def among(
    run: Run, categories: Iterable[int], may_negate: bool, negated: bool = False
) -> ItemCondition | ItemSet:
    """The shorter way to say that a category is one of these or, if ``negated``, none of them."""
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
    """What holds for the other known values, if a rule can say that."""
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
    """With one more condition, which narrows an earlier one of its column where it can."""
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
    named = set(items_of(condition))
    return set(range(run.start, run.known_stop)) - named if condition.negated else named


def without_implied(engine: Engine, conditions: Conditions) -> Conditions:
    """Drop the conditions that follow from others: the looser of two thresholds, for example."""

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


class Nesting(NamedTuple):
    prefix_of: HostArray
    """By item: the longest prefix that the term starts with, or -1. Later items have none too."""
    implies: Callable[[int, int], bool]
    """Whether any text that has the first item must have the second, which is another."""

    def prefixes(self, item: int) -> Iterator[int]:
        while item < len(self.prefix_of) and (item := int(self.prefix_of[item])) >= 0:
            yield item

    def best_within(self, groups: HostArray, items: HostArray, values: HostArray) -> HostArray:
        """For each listed item, the highest value in its group of an item that it is a prefix of.

        A group lists an item at most once. The result is -inf where there is no such item.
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

    def simplest(self, conditions: Conjunction) -> Conjunction:
        """Without the conditions that others imply, and the members that add nothing to a set."""
        kept = list(map(self._widest_members, conditions))
        for at in reversed(range(len(kept))):
            if any(self._follows(kept[at], other) for other in kept[:at] + kept[at + 1 :]):
                del kept[at]
        return tuple(kept)

    def _widest_members(self, condition: ItemCondition | ItemSet) -> ItemCondition | ItemSet:
        if not isinstance(condition, ItemSet):
            return condition
        members = condition.items
        kept = tuple(a for a in members if not any(self.implies(a, b) for b in members))
        kind = ItemSet(kept, condition.negated)
        return kind if len(kept) > 1 else ItemCondition(kept[0], condition.negated)

    def _follows(self, condition: ItemCondition | ItemSet, given: ItemCondition | ItemSet) -> bool:
        if condition.negated != given.negated:
            return False
        # To lack a term is to lack all that lies within it.
        inner, outer = (condition, given) if condition.negated else (given, condition)
        return all(
            any(a == b or self.implies(a, b) for b in items_of(outer)) for a in items_of(inner)
        )


FLAT = Nesting(np.array([-1]), lambda item, other: False)
"""For data without text."""
