"""One rule."""

from dataclasses import dataclass, field
from typing import TypeAlias

from gpurules.rules.amounts import amount_of, spell_amount
from gpurules.rules.conditions import Condition
from gpurules.rules.spelling import spell_comments, spell_label, spell_number

Label: TypeAlias = str | bool | int | float

NO_LABEL = ""
"""The label of a regression model's rules."""
MOST_MISTAKEN = 10
"""A rule's errors name at most this many classes. The others share the rest evenly."""


@dataclass(frozen=True, slots=True)
class Rule:
    """A row that meets all conditions gets ``label`` or ``amount``. A default has no conditions."""

    conditions: tuple[Condition, ...]
    label: Label
    covered: float = 0
    """The weight of the training rows that the rule covers."""
    errors: float = 0
    """The part of ``covered`` that does not have the label."""
    points: int = 0
    """What the rule adds to its label's total where rules vote, or to a regression model's sum."""
    mistaken: tuple[tuple[Label, float], ...] = ()
    """``errors`` by true class, where the learner counted that."""
    comment: str = field(default="", compare=False)
    """A reviewer's note. An update keeps the conditions of a rule that has one."""
    scale: float | None = None
    """The amount that one point stands for. Only a regression model sets it."""

    @property
    def amount(self) -> float | None:
        """What the rule adds to a regression model's prediction, in the target's unit."""
        return None if self.scale is None else float(amount_of(self.points, self.scale))

    def __str__(self) -> str:
        arrow = "OTHERWISE =>" if self.scale is None else "START =>"
        return self.spelled(with_points=self.points != 0, arrow=arrow)

    def spelled(self, *, with_points: bool, arrow: str = "OTHERWISE =>") -> str:
        """The rule's line. One without conditions opens with ``arrow``, which tells its role."""
        head = " AND ".join(map(str, self.conditions)) + " =>" if self.conditions else arrow
        outcome = self.outcome(with_points)
        if head == "START =>" and self.scale is not None:
            outcome = outcome.removeprefix("+")
        return f"{head} {outcome}{self._counts()}{spell_comments([self.comment])}"

    def outcome(self, with_points: bool = True) -> str:
        """What follows the arrow: the label and perhaps its points, or the amount."""
        if self.scale is not None:
            return spell_amount(self.points, self.scale)
        return spell_label(self.label) + f" {self.points:+d}" * with_points

    def _counts(self) -> str:
        if not self.covered and not self.mistaken:
            return ""
        counts = f"covers {spell_number(self.covered)}"
        counts += f", errors {spell_number(self.errors)}" * (self.scale is None)
        mistaken = ", ".join(f"{spell_label(k)} {spell_number(n)}" for k, n in self.mistaken)
        return f"  ({counts}: {mistaken})" if mistaken else f"  ({counts})"
