"""True labels and weights, as the caller gave them, to plain lists."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpurules.errors import InputError
from gpurules.rules.rule import Label

LabelSet = tuple[Label, ...]


def on_host(values: Any) -> Any:
    """``values``, downloaded if they are on a GPU."""
    on_gpu = type(values).__module__.startswith("cupy")
    return values.get() if on_gpu else values


def label_sets(y: Any, classes: Sequence[Label], multi_label: bool) -> list[LabelSet | None]:
    """The labels of each row, spelled as in ``classes``, or ``None`` for an unlabelled row."""
    y = on_host(y)
    shape = getattr(y, "shape", ())
    if multi_label and len(shape) == 2:
        return list(_from_matrix(y, classes))
    rows = [_row(value, multi_label) for value in to_list(y)]
    found = {label for row in rows for label in row or ()}
    spelling = {label: label for label in classes}
    spelling |= {label: _as_class(label, classes) for label in found if label not in spelling}
    return [row and tuple(dict.fromkeys(spelling[label] for label in row)) for row in rows]


def to_list(y: Any) -> list[Any]:
    """One Python value a row, from a sequence, an array, a Series or a one-column table."""
    if len(getattr(y, "shape", ())) == 2:
        if y.shape[1] != 1:
            raise InputError(f"y has {y.shape[1]} columns, but the model gives one label a row")
        y = np.asarray(y)[:, 0]
    if isinstance(y, str) or not hasattr(y, "__len__"):
        raise InputError(f"y must hold the labels of every row, not be {y!r}")
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(y, method):
            return list(getattr(y, method)())
    return list(y)


def row_weights(sample_weight: Any, rows: int) -> NDArray[np.float64]:
    if sample_weight is None:
        return np.ones(rows)
    weights = np.asarray(on_host(sample_weight), dtype=np.float64)
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has the shape {weights.shape}, but there are {rows} rows")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError("sample_weight must be finite and not negative")
    return weights


def is_label_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | np.ndarray)


def is_missing(label: Any) -> bool:
    # pandas' NA refuses to be a truth value, and NaN differs from itself.
    return label is None or type(label).__name__ == "NAType" or bool(label != label)


def _from_matrix(matrix: Any, classes: Sequence[Label]) -> list[LabelSet]:
    if matrix.shape[1] != len(classes):
        raise InputError(f"y has {matrix.shape[1]} columns, but there are {len(classes)} labels")
    dense = matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)
    return [tuple(classes[k] for k in np.flatnonzero(row).tolist()) for row in dense]


def _row(value: Any, multi_label: bool) -> LabelSet | None:
    if is_label_list(value):
        if not multi_label:
            raise InputError(
                "the labels are lists, but the model gives one label a row "
                "(rule text for several needs the line  labels: lists)"
            )
        return tuple(map(_plain, value))
    if is_missing(value):
        return None
    if multi_label:
        raise InputError(
            f"the model is multi-label: each row needs a list of labels, not {value!r}"
        )
    return (_plain(value),)


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def _as_class(label: Label, classes: Sequence[Label]) -> Label:
    """The class that ``label`` stands for: a file spells 7 and True as "7" and "true".

    Two strings match only when they are equal, so that "007" is not "7".
    """
    matches = [
        known
        for known in classes
        if isinstance(known, str) != isinstance(label, str) and _value(known) == _value(label)
    ]
    return matches[0] if len(matches) == 1 else label


def _value(label: Label) -> Label:
    if not isinstance(label, str):
        return label
    if label.lower() in ("true", "false"):
        return label.lower() == "true"
    for number in (int, float):
        with suppress(ValueError):
            return number(label)
    return label
