"""The `Summary` of a classifier's scores, and how it prints."""

import unicodedata
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from gpurules.evaluation.tables import figure, listing, table
from gpurules.rules.rule import Label

WIDEST_MATRIX = 100
"""A confusion matrix of more characters would wrap, so its largest cells are listed instead."""
LISTED_CONFUSIONS = 20

Matrix = Sequence[Sequence[float]]


@dataclass(frozen=True)
class ClassScore:
    """The scores of one class against the rest. A ratio with nothing to divide by is 0."""

    label: Label
    precision: float
    recall: float
    f1: float
    support: float
    """The weight of the rows that have the label."""
    auc: float | None = None
    """The area under the ROC curve. ``None`` if no row has the label, or every row."""
    average_precision: float | None = None
    """``None`` if no row has the label."""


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
    """The mean absolute error, in per cent of that of always predicting the training prior."""
    root_relative_squared_error: float | None = None
    """The same for the squared error. Both are ``None`` with one class, or without class totals."""
    confusion: tuple[tuple[float, ...], ...] | None = None
    """True classes by predicted classes, both in the order of ``classes``."""
    auc: float | None = None
    """The AUC of ``positive`` or, if there is none, the mean over the classes that have an AUC."""
    average_precision: float | None = None
    """The average precision of ``positive``, or else the mean over the classes, as for ``auc``."""
    log_loss: float | None = None
    """The mean over the rows and, for multi-label data, over the labels."""
    positive: Label | None = None
    """The model's positive class, which of two is by default the second."""
    answered: float | None = None
    """For a vote that abstains: the rows given a class, which kappa and ``confusion`` count."""
    precision: float | None = None
    """The share of the ``answered`` rows that are right. ``accuracy`` is a share of all rows."""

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

    def columns(self) -> dict[str, str]:
        """The main figures, rounded, for a table that sets models side by side."""
        figures = {"Micro F1": self.micro_f1, "Macro F1": self.macro_f1, "AUC": self.auc}
        figures |= {"Avg precision": self.average_precision, "Log-loss": self.log_loss}
        rounded = {name: "-" if f is None else f"{f:.3f}" for name, f in figures.items()}
        return {"Accuracy %": f"{100 * self.accuracy:.1f}"} | rounded

    def __str__(self) -> str:
        parts = [_overview(self), _per_class(self)]
        if self.confusion is not None:
            parts.append(_confusion(self.confusion, [_name(label) for label in self.classes]))
        return "\n\n".join(parts)


def _overview(summary: Summary) -> str:
    """The figures that describe all classes together."""
    right = "Exactly right" if summary.confusion is None else "Correct"
    whose = "(mean of the classes)" if summary.positive is None else f"({_name(summary.positive)})"
    answered = summary.total if summary.answered is None else summary.answered
    counts = {right: summary.correct, "Wrong": answered - summary.correct}
    if summary.answered is not None:
        counts["Abstained"] = summary.total - answered
    lines: list[tuple[str, float | None, str]] = [
        *((name, n, f"({figure(100 * n / summary.total)} %)") for name, n in counts.items()),
        ("Total", summary.total, ""),
        ("Precision of the answers", summary.precision, ""),
        ("Unlabelled, left out", summary.unlabelled or None, ""),
        ("Kappa", summary.kappa, ""),
        ("Mean absolute error", summary.mean_absolute_error, ""),
        ("Root mean squared error", summary.root_mean_squared_error, ""),
        ("Relative absolute error", summary.relative_absolute_error, "%"),
        ("Root relative squared error", summary.root_relative_squared_error, "%"),
        ("Micro F1", summary.micro_f1 if summary.confusion is None else None, ""),
        ("Macro F1", summary.macro_f1, ""),
        ("AUC", summary.auc, whose if summary.positive is None else ""),
        ("Average precision", summary.average_precision, whose),
        ("Log-loss", summary.log_loss, ""),
        ("Rules", summary.rules, f"({figure(summary.conditions)} conditions)"),
    ]
    return listing({name: f"{figure(n)} {note}" for name, n, note in lines if n is not None})


def _per_class(summary: Summary) -> str:
    rows = [["Precision", "Recall", "F1", "AUC", "Avg precision", "Support", "Class"]]
    for s in summary.per_class:
        figures = (s.precision, s.recall, s.f1, s.auc, s.average_precision, s.support)
        rows.append([*("-" if f is None else figure(f) for f in figures), _name(s.label)])
    return table(rows, align="<")


def _confusion(matrix: Matrix, names: Sequence[str]) -> str:
    if len(names) <= WIDEST_MATRIX // 3:  # No column is narrower than three characters.
        numbers = [f"#{k + 1}" for k in range(len(names))]
        rows = [[*map(figure, row), f"{numbers[k]} {names[k]}"] for k, row in enumerate(matrix)]
        text = table([[*numbers, "<- predicted"], *rows], align=">")
        if text.index("<-") <= WIDEST_MATRIX:
            return f"Confusion matrix\n{text}"
    return _commonest_confusions(matrix, names)


def confusions(matrix: Matrix) -> list[tuple[float, int, int]]:
    """The weight, true class and predicted class of each kind of error, commonest first."""
    cells = [
        (weight, true, predicted)
        for true, row in enumerate(matrix)
        for predicted, weight in enumerate(row)
        if weight and true != predicted
    ]
    return sorted(cells, key=lambda cell: -cell[0])


def _commonest_confusions(matrix: Matrix, names: Sequence[str]) -> str:
    cells = confusions(matrix)
    if not cells:
        return "No class was taken for another."
    largest = [[figure(n), f"{names[a]} -> {names[b]}"] for n, a, b in cells[:LISTED_CONFUSIONS]]
    rows = [["Rows", "True -> predicted"], *largest]
    return f"Commonest confusions ({len(largest)} of {len(cells)})\n{table(rows, align='>')}"


def _name(label: Label) -> str:
    """The label itself, or quoted where it would be invisible or would steer a terminal."""
    text = str(label)
    hidden = not text or text != text.strip()
    steers = any(unicodedata.category(character)[0] == "C" for character in text)
    return repr(text) if hidden or steers else text
