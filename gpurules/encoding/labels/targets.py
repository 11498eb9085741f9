"""Reads class labels in any form, and numbers the classes."""

import itertools
import numbers
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import Labels
from gpurules.backends.engine.selection import device_of
from gpurules.encoding.inputs.cells import factorise, is_missing, on_host
from gpurules.encoding.inputs.sparse import Sparse, holds
from gpurules.errors import InputError, RuleWarning
from gpurules.rules.policies import LabelForm

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
_MANY_CLASSES = 20
_MANY_ROWS = 2**12
"""With fewer labels than this, a plain loop over them is quickest."""
_MOST_DOUBTFUL_CLASSES = 1000
_NUMERAL = re.compile(r"[-+]?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)*")
_NOT_BINARY = (
    "Unknown label type: a matrix y must hold only 0 and 1, with a column for each label. "
    "Multi-output and continuous targets are not supported."
)


@dataclass(frozen=True)
class Targets:
    classes: HostArray
    """The distinct labels, sorted. For a 0/1 matrix, these are its columns in their order."""
    labels: Labels
    form: LabelForm
    n_rows: int
    class_factors: tuple[float, ...] = ()
    """The factor that ``class_weight`` gave each class. A learner divides by it to get rows."""
    row_weight: float = 1.0
    """The weight of one row in the user's units, in which a rule's counts are reported."""


def encode_targets(y: Any) -> Targets:
    """Read one label a row, a dense or sparse 0/1 matrix, or a list of label lists."""
    return require_labels(read_targets(y))


def read_targets(y: Any) -> Targets:
    """Read the labels of one part of the rows, which may have no label at all."""
    if y is None:
        raise InputError("Learning rules requires y to be passed, but the target y is None.")
    targets = read_labels(y)
    classes = targets.classes
    if classes.dtype.kind == "f" and not (is_whole := _are_whole(classes)).all():
        raise InputError(
            f"Unknown label type: y is continuous (it holds {classes[is_whole.argmin()]}), "
            "and this learner predicts classes. To predict a number, use RuleRegressor "
            "(--learner regressor)."
        )
    return targets


def read_labels(y: Any, expected: LabelForm | None = None) -> Targets:
    """Read labels for a fit or a score. ``expected`` is a model's form, which settles any doubt."""
    return _from_sparse(y) if hasattr(y, "tocsr") else _from_dense(y, expected)


def require_labels(targets: Targets) -> Targets:
    if targets.n_rows == 0:
        raise InputError("There are no rows to learn from: y is empty.")
    if targets.labels.n_classes == 0:
        raise InputError("There is nothing to learn: no row of y has a label.")
    return targets


def check_classes(targets: Targets) -> None:
    """Warn of labels that look like a quantity or an identifier, and refuse very many of them."""
    if doubt := doubt_about(targets):
        warnings.warn(doubt, RuleWarning, stacklevel=6)


def doubt_about(targets: Targets) -> str | None:
    """Return the warning that `check_classes` should give, if any, or raise its error."""
    classes, n_classes = targets.classes, len(targets.classes)
    if targets.form != "single" or n_classes <= _MANY_CLASSES:
        return None
    is_numeric = classes.dtype.kind in "iuf"
    are_class_numbers = is_numeric and 0 <= classes[0] <= 1 and classes[-1] <= 1.1 * n_classes
    if 2 * n_classes <= targets.n_rows and (are_class_numbers or not is_numeric):
        return None
    doubt = (
        f"y has {n_classes:,} different values in {targets.n_rows:,} rows, so it looks like "
        + (
            "a quantity, but this learner predicts classes. To predict a number, use "
            "RuleRegressor (--learner regressor). If they are classes, give them as text, or "
            "give --learner additive."
            if is_numeric or all(_NUMERAL.fullmatch(str(label)) for label in classes)
            else "an identifier or free text, but rules predict classes. Is it the right column?"
        )
    )
    if n_classes > _MOST_DOUBTFUL_CLASSES:
        raise InputError(doubt)
    return doubt


def coded_strings(y: Any) -> tuple[HostArray, list[str]] | None:
    """Return a code for each row, and the distinct strings, without making a string for each row.

    Returns None unless ``y`` is a long series or array of strings in which no label is missing or
    blank.
    """
    column = nw.from_native(y, series_only=True, pass_through=True)
    is_array = isinstance(y, np.ndarray) and y.dtype.kind == "U" and y.ndim == 1
    is_series = isinstance(column, nw.Series) and column.dtype in (
        nw.String,
        nw.Categorical,
        nw.Enum,
    )
    if not (is_array or is_series) or len(y) < _MANY_ROWS or np.ma.isMaskedArray(y):
        return None
    if is_array:
        values, codes = np.unique(y[:: len(y) // _MANY_ROWS]).tolist(), np.full(len(y), -1, np.int8)
        for number, value in enumerate(values if len(values) <= _MANY_CLASSES else (), 1):
            codes += (y == value) * np.int8(number)
    else:
        try:
            codes, values = factorise(column)
        except TypeError:  # A pandas column of objects has a list in a later row.
            return None
    is_whole = codes.min() >= 0 and all(isinstance(v, str) and v.strip() for v in values)
    return (codes, values) if is_whole else None


def _from_dense(y: Any, expected: LabelForm | None) -> Targets:
    if coded := coded_strings(y):
        used, codes = _number_integers(coded[0], 0)
        classes, numbers = _number_objects([coded[1][k] for k in used], used)
        return _single(classes, numbers.take(codes))
    column = nw.from_native(y, series_only=True, pass_through=True)
    if isinstance(column, nw.Series) and column.dtype == nw.List:
        return _from_lists(column.to_list(), expected)
    if isinstance(y, list | tuple):
        return _from_objects(y, expected)
    array = on_host(y)
    if array.ndim == 2 and array.shape[1] == 1 and expected in (None, "single"):
        if expected is None:
            warn_of_column_vector()
        array = array[:, 0]
    if array.ndim == 2:
        return _with_column_names(_from_matrix(array), y)
    if array.ndim != 1:
        raise InputError(
            f"y should be a 1d array of labels, a 0/1 matrix or a list of label lists, "
            f"not a {type(y).__name__} of shape {array.shape}."
        )
    if array.dtype.kind in "biuf":
        return _single(*_number_array(array, np.arange(len(array))))
    if array.dtype.kind in "cmM":
        cause = "Complex data" if array.dtype.kind == "c" else "Unknown label type: dates are"
        raise InputError(f"{cause} not supported in y.")
    return _from_objects(array.tolist(), expected)


def _with_column_names(targets: Targets, y: Any) -> Targets:
    frame = nw.from_native(y, eager_only=True, pass_through=True)
    names = frame.columns if isinstance(frame, nw.DataFrame) else ()
    if names and all(isinstance(name, str) and name.strip() for name in names):
        return replace(targets, classes=np.array(names))
    return targets


def warn_of_column_vector() -> None:
    from sklearn.exceptions import DataConversionWarning

    warnings.warn(
        "A column-vector y was passed when a 1d array was expected. Please change the shape "
        "of y to (n_samples,), for example using ravel().",
        DataConversionWarning,
        stacklevel=9,
    )


def _from_objects(y: Sequence[Any], expected: LabelForm | None) -> Targets:
    if not any(issubclass(kind, _COLLECTIONS) for kind in set(map(type, y))):
        return _single(*(_as_given(y) if expected else _number_objects(y, np.arange(len(y)))))
    if expected != "lists" and _is_matrix(y):
        return _from_matrix(np.array(y))
    return _from_lists(y, expected)


def _is_matrix(rows: Sequence[Any]) -> bool:
    return (
        all(isinstance(row, list | tuple | np.ndarray) for row in rows)
        and len(rows[0]) >= 2
        and all(len(row) == len(rows[0]) for row in rows)
        and all(
            isinstance(cell, numbers.Real | np.bool_) and cell in (0, 1)
            for cell in itertools.chain.from_iterable(rows)
        )
    )


def _single(classes: HostArray, codes: HostArray) -> Targets:
    labels = Labels(np.arange(len(codes), dtype=np.int64), codes, len(classes))
    return Targets(classes, labels, "single", len(codes))


def _from_lists(y: Sequence[Any], expected: LabelForm | None) -> Targets:
    for row, labels in enumerate(y):
        if is_missing(labels):
            raise _missing(row)
        if not isinstance(labels, _COLLECTIONS):
            raise InputError(f"y mixes label lists with single labels: y[{row}] is {labels!r}.")
    rows = np.repeat(np.arange(len(y), dtype=np.int64), [len(labels) for labels in y])
    flat = list(itertools.chain.from_iterable(y))
    classes, codes = _as_given(flat) if expected else _number_objects(flat, rows)
    rows, codes = np.divmod(np.unique(rows * len(classes) + codes), max(len(classes), 1))
    return Targets(classes, Labels(rows, codes, len(classes)), "lists", len(y))


def _from_matrix(y: HostArray) -> Targets:
    if y.dtype.kind in "fO":
        missing = np.isnan(y) if y.dtype.kind == "f" else np.vectorize(is_missing, [bool])(y)
        if missing.any():
            raise _missing(int(np.nonzero(missing)[0][0]))
    if not ((y == 0) | (y == 1)).all():
        raise InputError(_NOT_BINARY)
    rows, codes = np.nonzero(y)
    return _indicators(rows, codes, *y.shape)


def _from_sparse(y: Any) -> Targets:
    device = device_of(y)
    with device.active():
        xp = device.xp
        matrix = Sparse.read(y, device, "y").canonical()
        if holds(device, xp.any(xp.astype(matrix.data, xp.float64) != 1)):
            raise InputError(_NOT_BINARY)
        rows, codes = device.download(matrix.rows()), device.download(matrix.indices)
    order = np.lexsort((codes, rows))
    return _indicators(rows[order], codes[order], matrix.n_rows, matrix.width)


def _indicators(rows: HostArray, codes: HostArray, n_rows: int, n_classes: int) -> Targets:
    labels = Labels(rows.astype(np.int64), codes.astype(np.int64), n_classes)
    return Targets(np.arange(n_classes), labels, "matrix", n_rows)


def _number_array(labels: HostArray, rows: HostArray) -> tuple[HostArray, HostArray]:
    """Return the distinct numeric labels, and each label's class number."""
    is_float = labels.dtype.kind == "f"
    if is_float and np.isnan(labels).any():
        raise _missing(rows[np.argmax(np.isnan(labels))])
    if len(labels) >= _MANY_ROWS and (not is_float or _are_whole(labels).all()):
        low, high = int(labels.min()), int(labels.max())
        if high - low < len(labels) and -(2**53) < low <= high < 2**53:
            classes, codes = _number_integers(labels, low)
            return classes.astype(labels.dtype), codes
    classes = np.unique(labels)  # `return_inverse` would need an argsort, which is far slower.
    return classes, np.searchsorted(classes, labels).astype(np.int64, copy=False)


def _are_whole(numbers: HostArray) -> HostArray:
    return np.asarray(np.isfinite(numbers) & (numbers == np.floor(numbers)))


def _number_integers(labels: HostArray, low: int) -> tuple[HostArray, HostArray]:
    """Do what `_number_array` does without sorting, for whole numbers not far above ``low``."""
    codes = labels.astype(np.int64)
    if low:
        codes -= low
    is_used = np.bincount(codes) > 0
    return np.flatnonzero(is_used) + low, codes if is_used.all() else (is_used.cumsum() - 1)[codes]


def _number_objects(labels: Sequence[Any], rows: HostArray) -> tuple[HostArray, HostArray]:
    kinds = {_kind(kind) for kind in set(map(type, labels))}
    if kinds == {"text"}:
        distinct = sorted(set(labels))
        if all(label.strip() for label in distinct):
            number = {label: code for code, label in enumerate(distinct)}
            codes = np.fromiter(map(number.__getitem__, labels), np.int64, len(labels))
            return np.array(distinct), codes
    elif kinds <= {"numbers"} or kinds == {"booleans"}:
        return _number_array(np.array(labels), rows)
    for row, label in zip(rows, labels, strict=True):
        if is_missing(label) or (isinstance(label, str) and not label.strip()):
            raise _missing(row)
    if len(kinds) > 1:
        raise InputError(f"y mixes labels of different types: {' and '.join(sorted(kinds))}.")
    raise InputError(f"Unknown label type: {kinds.pop()}. Use strings, integers or booleans.")


def _as_given(labels: Sequence[Any]) -> tuple[HostArray, HostArray]:
    """Number labels of any type for a score, where an odd label is merely a wrong one."""
    number = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    classes = (label.item() if isinstance(label, np.generic) else label for label in number)
    codes = np.fromiter(map(number.__getitem__, labels), np.int64, len(labels))
    return np.fromiter(classes, object, len(number)), codes


def _kind(kind: type) -> str:
    if issubclass(kind, str):
        return "text"
    if issubclass(kind, bool | np.bool_):
        return "booleans"
    return "numbers" if issubclass(kind, int | float | np.integer | np.floating) else kind.__name__


def _missing(row: int) -> InputError:
    return InputError(
        f"y has a missing label (empty or NaN) in row {row}, counting from 0. "
        "Label such rows or remove them."
    )
