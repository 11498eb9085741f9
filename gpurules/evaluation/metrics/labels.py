"""True labels and weights, read as a fit reads them, in terms of a model's classes."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.encoding.labels.targets import Targets, read_labels
from gpurules.encoding.labels.unlabelled import without_unlabelled
from gpurules.encoding.labels.weights import row_weights
from gpurules.errors import InputError
from gpurules.rules.model import Model
from gpurules.rules.policies import LabelForm
from gpurules.rules.rule import Label

LabelSet = tuple[Label, ...]
"""The labels of one row. A single-label row has a tuple of one."""

NOTHING_TO_SCORE = "there is nothing to evaluate: no row has a label and a weight above 0"


def labels_and_weights(
    model: Model, y: Any, sample_weight: Any
) -> tuple[list[LabelSet | None], HostArray]:
    """Return the `label_sets` of ``y``, and each row's weight, which is 0 if it has no label."""
    y, sample_weight, absent = without_unlabelled(y, sample_weight, model.answers)
    labelled = _label_sets(y, model.classes, model.label_form)
    weights = row_weights(sample_weight, len(labelled))
    return _with_gaps(labelled, absent, None), np.array(_with_gaps(weights.tolist(), absent, 0.0))


def label_sets(y: Any, classes: Sequence[Label], form: LabelForm) -> list[LabelSet | None]:
    """The labels of each row, spelled as in ``classes``, or ``None`` for an unlabelled row."""
    y, _, absent = without_unlabelled(y, None, classes)
    return _with_gaps(_label_sets(y, classes, form), absent, None)


def label_matrix(rows: Sequence[LabelSet | None], classes: Sequence[Label]) -> HostArray:
    """Whether each row has each class, as ``[rows, classes]``. Other labels are left out."""
    column_of = {label: column for column, label in enumerate(classes)}
    row = np.repeat(np.arange(len(rows)), [len(labels or ()) for labels in rows])
    column = np.array([column_of.get(k, -1) for labels in rows for k in labels or ()], np.int64)
    matrix = np.zeros((len(rows), len(classes)), bool)
    matrix[row[column >= 0], column[column >= 0]] = True
    return matrix


def accuracy(model: Model, predicted: Any, y: Any, sample_weight: Any) -> float:
    """The share of the labelled rows whose labels are all predicted rightly."""
    truth, weights = labels_and_weights(model, y, sample_weight)
    given = _label_sets(predicted, model.classes, model.label_form)
    require_same_rows(len(given), len(truth))
    if not weights.any():
        raise InputError(NOTHING_TO_SCORE)
    is_right = [a == b or set(a) == set(b or ()) for a, b in zip(given, truth, strict=True)]
    return float(np.average(is_right, weights=weights))


def require_same_rows(in_x: int, in_y: int) -> None:
    if in_x != in_y:
        raise InputError(f"X has {in_x} rows, but y has {in_y}")


def as_class(label: Label, classes: Sequence[Label]) -> Label:
    """The class that ``label`` stands for: a file spells 7 and True as "7" and "true".

    Two strings match only when they are equal, so that "007" is not "7".
    """
    if label in classes:
        return classes[classes.index(label)]
    matches = [
        known
        for known in classes
        if isinstance(known, str) != isinstance(label, str) and _value(known) == _value(label)
    ]
    return matches[0] if len(matches) == 1 else label


def _label_sets(y: Any, classes: Sequence[Label], form: LabelForm) -> list[LabelSet]:
    """Read a ``y`` from which the unlabelled rows have been removed."""
    if y is None:
        raise InputError("y must hold the labels of every row, not be None")
    targets = read_labels(y, form)
    if not targets.n_rows:
        return []
    if form == "single" and targets.form != "single":
        given = "lists" if targets.form == "lists" else f"{len(targets.classes)} columns"
        raise InputError(
            f"the labels are {given}, but the model gives one label a row "
            "(rule text for several needs the line  labels: lists)"
        )
    names = _spelled(targets, classes)
    codes = targets.labels.classes.tolist()
    if form == "single":
        return list(map(list(zip(names)).__getitem__, codes))
    if targets.form == "single":
        raise InputError(
            f"the model is multi-label: each row needs a list of labels, not {names[codes[0]]!r}"
        )
    bounds = np.searchsorted(targets.labels.rows, np.arange(targets.n_rows + 1)).tolist()
    return [tuple(dict.fromkeys(names[k] for k in codes[a:b])) for a, b in pairwise(bounds)]


def _spelled(targets: Targets, classes: Sequence[Label]) -> Sequence[Label]:
    """Find the model's label for each class of ``y``. Columns match by name, or else by order."""
    found = targets.classes.tolist()
    names = [as_class(label, classes) for label in found]
    if targets.form != "matrix":
        return names
    if targets.classes.dtype.kind == "U" and set(names) & set(classes):
        if lacking := [label for label in classes if label not in names]:
            raise InputError(f"y has no column for the label {lacking[0]!r}")
        return names
    if len(found) != len(classes):
        raise InputError(f"y has {len(found)} columns, but there are {len(classes)} labels")
    return classes


def _with_gaps(values: list[Any], absent: HostArray, gap: object) -> list[Any]:
    """Spread the labelled rows' values over all rows, with ``gap`` in each ``absent`` one."""
    if not absent.any():
        return values
    remaining = iter(values)
    return [gap if is_absent else next(remaining) for is_absent in absent.tolist()]


def _value(label: Label) -> Label:
    """Read a label that spells a number or a boolean as that value."""
    if not isinstance(label, str):
        return label
    if label.lower() in ("true", "false"):
        return label.lower() == "true"
    for number in (int, float):
        with suppress(ValueError):
            return number(label)
    return label
