"""One rule."""

from dataclasses import dataclass
from typing import TypeAlias

from gpurules.encoding.condition import Condition
from gpurules.encoding.spelling import spell_label, spell_number

Label: TypeAlias = str | bool | int | float


@dataclass(frozen=True, slots=True)
class Rule:
    """If every condition holds, then ``label``. A default rule has no conditions."""

    conditions: tuple[Condition, ...]
    label: Label
    covered: float = 0
    """The weight of the training rows that the rule covers."""
    errors: float = 0
    """The part of ``covered`` that does not have the label."""
    points: int = 0
    """What the rule adds to its label's total where rules vote."""
    mistaken: tuple[tuple[Label, float], ...] = ()
    """``errors`` by true class, where the learner counted that."""

    def __str__(self) -> str:
        return spell_rule(self, with_points=self.points != 0)


def spell_rule(rule: Rule, *, with_points: bool, arrow: str = "OTHERWISE =>") -> str:
    """The rule's line. One without conditions opens with ``arrow``, which tells its role."""
    head = " AND ".join(map(str, rule.conditions)) + " =>" if rule.conditions else arrow
    points = f" {rule.points:+d}" if with_points else ""
    return f"{head} {spell_label(rule.label)}{points}{_spell_counts(rule)}"


def _spell_counts(rule: Rule) -> str:
    if not rule.covered and not rule.mistaken:
        return ""
    counts = f"covers {spell_number(rule.covered)}, errors {spell_number(rule.errors)}"
    mistaken = ", ".join(f"{spell_label(label)} {spell_number(n)}" for label, n in rule.mistaken)
    return f"  ({counts}: {mistaken})" if mistaken else f"  ({counts})"
