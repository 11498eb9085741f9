"""Terms that lie within others: a word within its prefixes, and a phrase within its words."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemCondition, ItemSet
from gpurules.learners.conjunctions import items_of
from gpurules.learners.theory import Conjunction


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
