"""One rule."""

from dataclasses import dataclass
from typing import TypeAlias

from gpurules.encoding.condition import Condition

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
