"""Edits of one label's plain rules, which keep terms and categories together in sets."""

from collections.abc import Iterator
from typing import TypeAlias, TypeVar

from gpurules.backends.matrix import ItemCondition, ItemSet
from gpurules.learners.boosted.conjunctions import among, column_of, conjoined, items_of
from gpurules.learners.task import Task
from gpurules.learners.theory import Conjunction

T = TypeVar("T")
Clause: TypeAlias = ItemCondition | ItemSet
Rules: TypeAlias = tuple[Conjunction, ...]


def replaced(entries: tuple[T, ...], at: int, *new: T) -> tuple[T, ...]:
    return (*entries[:at], *new, *entries[at + 1 :])


def narrowed(task: Task, rule: Conjunction, new: Clause) -> Conjunction:
    """With one more condition. A term to lack joins the rule's ``NONE OF``."""
    for at, old in enumerate(rule):
        if old.negated and new.negated and _are_terms_alike(task, old, new):
            return replaced(rule, at, _of(items_of(old) + items_of(new), negated=True))
    if (run := column_of(task.engine, new)) and not run.ordered:
        new = among(run, items_of(new), task.steering.negation, new.negated)
    return conjoined(task.engine, rule, new, task.steering.negation)


def widened(task: Task, rules: Rules, new: Conjunction) -> Rules:
    """With one more rule. Where only a term or category tells it from another, they share a set."""
    for at, rule in enumerate(rules):
        own, other = set(rule) - set(new), set(new) - set(rule)
        if len(own) == len(other) == 1 and (both := _either(task, *own, *other)):
            return replaced(rules, at, tuple(both if c in own else c for c in rule))
    return (*rules, new)


def shorter(rule: Conjunction) -> Iterator[Conjunction]:
    """The rule without each of its conditions, and without each member of its sets."""
    for at, clause in enumerate(rule):
        if len(rule) > 1:
            yield replaced(rule, at)
        if isinstance(clause, ItemSet):
            for member in range(len(clause.items)):
                yield replaced(rule, at, _of(replaced(clause.items, member), clause.negated))


def _either(task: Task, one: Clause, other: Clause) -> Clause | None:
    items, run = items_of(one) + items_of(other), column_of(task.engine, one)
    if one.negated or other.negated:
        return None
    if run and not run.ordered and run == column_of(task.engine, other):
        return among(run, items, task.steering.negation)
    return _of(items, negated=False) if _are_terms_alike(task, one, other) else None


def _are_terms_alike(task: Task, one: Clause, other: Clause) -> bool:
    source = task.source_of(items_of(one)[0])
    return source is not None and source == task.source_of(items_of(other)[0])


def _of(items: tuple[int, ...], negated: bool) -> Clause:
    items = tuple(dict.fromkeys(items))
    return ItemSet(items, negated) if len(items) > 1 else ItemCondition(items[0], negated)
