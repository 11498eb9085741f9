"""What a learner returns: rules over item and class numbers, before they get the user's names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from gpurules.backends.arrays.matrix import ItemCondition, ItemSet
from gpurules.learners.operating_point import Outcome
from gpurules.rules.conditions import Condition
from gpurules.rules.model import Estimate
from gpurules.rules.policies import Decision

Conditions: TypeAlias = tuple[ItemCondition, ...]
"""The conditions of a rule, each of which tests one item."""
Conjunction: TypeAlias = tuple[ItemCondition | ItemSet, ...]
"""The conditions of a rule, which may also test sets of items."""


class ItemRule(NamedTuple):
    conditions: Conjunction
    label: int
    p: float
    """The weight of the covered rows that have the label."""
    n: float
    """The weight of the covered rows that lack it."""
    by_class: Sequence[float] = ()
    """The weight of the covered rows in each class, if the learner has counted that."""
    points: int = 0
    written: tuple[Condition, ...] = ()
    """The conditions of a rule that the user supplied, which need not correspond to items."""
    comment: str = ""


@dataclass(frozen=True)
class Theory:
    """A learned rule set. The defaults apply to the rows that no rule matches, or start a vote."""

    rules: Sequence[ItemRule]
    defaults: Sequence[ItemRule]
    decision: Decision = "first"
    estimate: Estimate = "laplace"
    scale: float = 1.0
    """The log-odds that one point of a vote is worth or, in a regression, its amount."""
    why_empty: str | None = None
    """The reason that the user is given if there are no rules."""
    held_out: Mapping[int, Outcome] = field(default_factory=dict)
    """How each label with a target of precision or recall did in cross-validation."""
    offsets: Sequence[int] = ()
    """The points added to each label's start, which move the decision but not the probabilities."""
    leads: Sequence[int] = ()
    """The points by which each label must be ahead of every other, if the vote may abstain."""
    left_out: float = 0.0
    """The weight of the rows whose huge targets no rule of a regression accounts for."""


def heaviest(weights: Sequence[float]) -> int:
    """Return the class of greatest weight. A tie goes to the first."""
    return max(range(len(weights)), key=weights.__getitem__)


def majority_rule(conditions: Conditions, by_class: Sequence[float]) -> ItemRule:
    """Make a rule that predicts the heaviest class of the rows that it covers."""
    return rule_for(heaviest(by_class), conditions, by_class)


def default_rule(left: Sequence[float], totals: Sequence[float]) -> ItemRule:
    """Predict the majority of the rows left over or, if they are under half a row, of all rows."""
    return rule_for(heaviest(left if sum(left) >= 0.5 else totals), (), left)


def rule_for(label: int, conditions: Conditions, by_class: Sequence[float]) -> ItemRule:
    return ItemRule(conditions, label, by_class[label], sum(by_class) - by_class[label], by_class)
