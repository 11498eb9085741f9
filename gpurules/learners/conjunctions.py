"""The algebra of a rule's conditions."""

from collections.abc import Iterable

from gpurules.backends.arrays.matrix import ItemCondition, ItemSet, Run
from gpurules.backends.engine import Engine
from gpurules.learners.theory import Conjunction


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
