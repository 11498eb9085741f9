"""The ways in which matching rules decide. Decision tables call such a way a hit policy.

Code asks a model's policy for the trait that it depends on, and never compares its name. The
arithmetic of each policy is a `Decider`, in `prediction.decisions`.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Decision: TypeAlias = Literal["first", "any", "vote", "sum"]
LabelForm: TypeAlias = Literal["single", "matrix", "lists"]


@dataclass(frozen=True)
class Policy:
    name: Decision
    default_arrow: str
    """The words that open a default rule."""
    label_forms: tuple[LabelForm, ...]
    """The shapes that a prediction may have. Rule text that names none has the first."""
    is_ordered: bool = False
    """Whether a row goes to the first rule that matches it, or else to the one default."""
    adds_points: bool = False
    """Whether each matching rule adds its points to a total. A default holds the first points."""
    has_classes: bool = True
    """Whether the prediction is a label. If not, it is a number, and rules have amounts."""

    @property
    def votes(self) -> bool:
        """Whether each class has a total of points."""
        return self.adds_points and self.has_classes

    @property
    def denies_by_default(self) -> bool:
        """Whether each class has a default that stands for the rows without that label."""
        return not (self.is_ordered or self.adds_points)


FIRST = Policy("first", "OTHERWISE =>", ("single",), is_ordered=True)
ANY = Policy("any", "OTHERWISE => NOT", ("lists", "matrix"))
VOTE = Policy("vote", "START =>", ("single", "matrix", "lists"), adds_points=True)
SUM = Policy("sum", "START =>", ("single",), adds_points=True, has_classes=False)
POLICIES: dict[str, Policy] = {policy.name: policy for policy in (FIRST, ANY, VOTE, SUM)}
