"""What a learner returns: rules over item and class numbers, before they get their names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from gpurules.backends.arrays.matrix import ItemCondition, ItemSet
from gpurules.learners.operating_point import Outcome
from gpurules.rules.conditions import Condition
from gpurules.rules.model import Estimate
from gpurules.rules.policies import Decision

Conditions: TypeAlias = tuple[ItemCondition, ...]
Conjunction: TypeAlias = tuple[ItemCondition | ItemSet, ...]


class ItemRule(NamedTuple):
    conditions: Conjunction
    label: int
    p: float
    """The weight of the covered rows that have the label."""
    n: float
    """The weight of those that do not."""
    by_class: Sequence[float] = ()
    points: int = 0
    written: tuple[Condition, ...] = ()
    """For a rule that the user wrote: its conditions, which need not be items."""
    comment: str = ""


@dataclass(frozen=True)
class Theory:
    rules: Sequence[ItemRule]
    defaults: Sequence[ItemRule]
    decision: Decision = "first"
    estimate: Estimate = "laplace"
    scale: float = 1.0
    """The log-odds that one point of a vote is worth, or in a regression its amount."""
    why_empty: str | None = None
    """What to tell the user if there are no rules."""
    held_out: Mapping[int, Outcome] = field(default_factory=dict)
    """By label: how it fared on held-out rows, where that was judged."""
    offsets: Sequence[int] = ()
    """By label: points to add to its start for the decision alone, and not for probabilities."""
    leads: Sequence[int] = ()
    """By label: the points by which it must be ahead of every other, if the vote abstains."""
    left_out: float = 0.0
    """The weight of the rows whose huge targets no rule of a regression accounts for."""


def heaviest(weights: Sequence[float]) -> int:
    """The class of greatest weight; the first of equals."""
    return max(range(len(weights)), key=weights.__getitem__)


def majority_rule(conditions: Conditions, by_class: Sequence[float]) -> ItemRule:
    """A rule for the heaviest class of its rows."""
    return rule_for(heaviest(by_class), conditions, by_class)


def default_rule(left: Sequence[float], totals: Sequence[float]) -> ItemRule:
    """The majority of the rows that are left or, if they do not weigh half a row, of all rows."""
    return rule_for(heaviest(left if sum(left) >= 0.5 else totals), (), left)


def rule_for(label: int, conditions: Conditions, by_class: Sequence[float]) -> ItemRule:
    return ItemRule(conditions, label, by_class[label], sum(by_class) - by_class[label], by_class)
