"""How well a model did: the figures, for reading and as JSON."""

from dataclasses import asdict, dataclass
from typing import Any

from gpurules.rules.rule import Label


@dataclass(frozen=True)
class ClassScore:
    """One class against the rest. A ratio with nothing to divide by is 0."""

    label: Label
    precision: float
    recall: float
    f1: float
    support: float
    """The weight of the rows that have the label."""


@dataclass(frozen=True)
class Summary:
    """Scores on labelled rows. Every count is a sum of row weights.

    Kappa, the four error measures and the confusion matrix are ``None`` for multi-label data,
    where a row is ``correct`` when its whole set of labels is.
    """

    total: float
    correct: float
    accuracy: float
    micro_f1: float
    macro_f1: float
    """The mean F1 of the classes that occur in the rows or in the predictions."""
    per_class: tuple[ClassScore, ...]
    rules: float
    """The number of rules, defaults aside. In cross-validation, the mean over the folds."""
    conditions: float
    unlabelled: int = 0
    """How many rows had no label, and were left out."""
    kappa: float | None = None
    mean_absolute_error: float | None = None
    root_mean_squared_error: float | None = None
    relative_absolute_error: float | None = None
    """In per cent of the error of always predicting the training labels' prior."""
    root_relative_squared_error: float | None = None
    """Also in per cent. Both are ``None`` with one class, or for rules without class totals."""
    confusion: tuple[tuple[float, ...], ...] | None = None
    """True classes by predicted classes, both in the order of ``classes``."""

    @property
    def classes(self) -> tuple[Label, ...]:
        return tuple(score.label for score in self.per_class)

    def to_dict(self) -> dict[str, Any]:
        """The unrounded figures, as plain data for ``json.dumps``."""
        return asdict(self) | {
            "classes": list(self.classes),
            "per_class": [asdict(score) for score in self.per_class],
            "confusion": self.confusion and [list(row) for row in self.confusion],
        }

    def __str__(self) -> str:
        from gpurules.evaluation.metrics.layout import render

        return render(self)
