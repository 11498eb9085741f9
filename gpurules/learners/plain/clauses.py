"""Ways to rewrite one label's plain rules, which keep terms and categories together in sets."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import TypeAlias, TypeVar

from gpurules.backends.arrays.matrix import ItemCondition, ItemSet
from gpurules.learners.conjunctions import among, column_of, conjoined, items_of
from gpurules.learners.task import ClassTask
from gpurules.learners.theory import Conjunction

T = TypeVar("T")
Clause: TypeAlias = ItemCondition | ItemSet
Rules: TypeAlias = tuple[Conjunction, ...]


def replaced(entries: tuple[T, ...], at: int, *new: T) -> tuple[T, ...]:
    """Return the entries with the one at this place replaced by any number of new ones."""
    return (*entries[:at], *new, *entries[at + 1 :])


def narrowed(task: ClassTask, rule: Conjunction, new: Clause) -> Conjunction:
    """Add a condition to a rule. A negated term joins the rule's ``NONE OF``."""
    for at, old in enumerate(rule):
        if old.negated and new.negated and _are_terms_alike(task, old, new):
            return replaced(rule, at, _clause_of(items_of(old) + items_of(new), negated=True))
    if (run := column_of(task.engine, new)) and not run.ordered:
        new = among(run, items_of(new), task.negation, new.negated)
    return conjoined(task.engine, rule, new, task.negation)


def widened(task: ClassTask, rules: Rules, new: Conjunction) -> Rules:
    """Add a rule. If it differs from another only in a term or category, the two share a set."""
    for at, rule in enumerate(rules):
        only_old, only_new = _beyond(rule, new), _beyond(new, rule)
        if len(only_old) == len(only_new) == 1 and (both := either(task, *only_old, *only_new)):
            return replaced(rules, at, tuple(both if c in only_old else c for c in rule))
    return (*rules, new)


def merged(task: ClassTask, rules: Rules) -> Rules:
    """Join the rules that edits have made so alike that they can share a set."""
    return reduce(partial(widened, task), rules, ())


def shorter(rule: Conjunction) -> Iterator[Conjunction]:
    """Yield the rule without each of its conditions, and without each member of its sets."""
    for at, clause in enumerate(rule):
        if len(rule) > 1:
            yield replaced(rule, at)
        if isinstance(clause, ItemSet):
            for member in range(len(clause.items)):
                yield replaced(rule, at, _clause_of(replaced(clause.items, member), clause.negated))


def _beyond(rule: Conjunction, other: Conjunction) -> list[Clause]:
    """Return the rule's conditions that the other lacks. The order within a set does not count."""
    shared = {(frozenset(items_of(clause)), clause.negated) for clause in other}
    return [c for c in rule if (frozenset(items_of(c)), c.negated) not in shared]


def either(task: ClassTask, one: Clause, other: Clause) -> Clause | None:
    """Return the one set that holds where either condition does, if there is such a set."""
    items, run = items_of(one) + items_of(other), column_of(task.engine, one)
    if one.negated or other.negated:
        return None
    if run and not run.ordered and run == column_of(task.engine, other):
        return among(run, items, task.negation)
    return _clause_of(items, negated=False) if _are_terms_alike(task, one, other) else None


def is_negated_term(task: ClassTask, clause: Clause) -> bool:
    return clause.negated and column_of(task.engine, clause) is None


def _are_terms_alike(task: ClassTask, one: Clause, other: Clause) -> bool:
    """Whether both are terms of one kind and one column, so that they may share a set."""
    source = task.source_of(items_of(one)[0])
    return source is not None and source == task.source_of(items_of(other)[0])


def _clause_of(items: tuple[int, ...], negated: bool) -> Clause:
    items = tuple(dict.fromkeys(items))
    return ItemSet(items, negated) if len(items) > 1 else ItemCondition(items[0], negated)
