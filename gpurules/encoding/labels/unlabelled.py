"""Leaves the rows that have no label out of a fit or a score."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.engine.selection import device_of
from gpurules.encoding.inputs import Documents, Table, read_input
from gpurules.encoding.inputs.cells import is_missing, on_host
from gpurules.encoding.labels.quantities import Quantities
from gpurules.encoding.labels.targets import Targets, coded_strings
from gpurules.errors import InputError, RuleWarning
from gpurules.printable import counted


class LabelledPart(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any
    n_left_out: int


def labelled_rows(X: Any, y: Any, sample_weight: Any) -> LabelledPart:
    """Drop the rows without a label.

    Any other fault in the arguments is left for the fit to name.
    """
    y, sample_weight, absent = without_unlabelled(y, sample_weight)
    if not absent.any():
        return LabelledPart(X, y, sample_weight, 0)
    data, rows = read_input(X), np.flatnonzero(~absent)
    if data.n_rows != len(absent):
        raise InputError(
            f"X and y have different lengths: X has {data.n_rows} rows and y has {len(absent)}."
        )
    with data.device.active():
        if isinstance(data, Documents):
            column = nw.from_native(X, series_only=True, pass_through=True)
            is_series = isinstance(column, nw.Series)
            X = column[rows].to_native() if is_series else _take(data.texts, rows)
        elif isinstance(data, Table) and isinstance(data.source, nw.DataFrame):
            X = data.source[rows].to_native()
        elif isinstance(data, Table):
            X = data.device.xp.take(data.source, data.device.upload(rows), axis=0)
        else:
            X = X.tocsr()[data.device.upload(rows)]
    return LabelledPart(X, y, sample_weight, len(absent) - len(rows))


def without_unlabelled(
    y: Any, sample_weight: Any, classes: Sequence[object] = ()
) -> tuple[Any, Any, HostArray]:
    """Return the labels and weights of the labelled rows, and a mask of the other rows.

    The mask is empty if no label can be missing. A blank string counts as a label only if a
    hand-written model has one among its ``classes``.
    """
    labels = _one_a_row(y)
    absent = _absent(labels, is_missing if any(map(_is_blank, classes)) else _is_blank)
    if not absent.any():
        return y, sample_weight, absent
    rows = np.flatnonzero(~absent)
    if np.shape(sample_weight) == absent.shape:
        sample_weight = on_host(sample_weight)[rows]
    frame = nw.from_native(y, eager_only=True, pass_through=True)
    kept = frame[rows].to_native() if isinstance(frame, nw.DataFrame) else _take(labels, rows)
    return kept, sample_weight, absent


def require_labelled_row(n_left_out: int, n_kept: int) -> None:
    if n_left_out and not n_kept:
        raise InputError("There is nothing to learn: every label in y is missing (empty or NaN).")


def report_unlabelled(n_left_out: int, targets: Targets) -> None:
    if not n_left_out:
        return
    rows = counted(n_left_out, "row")
    if (
        targets.form == "single"
        and len(targets.classes) == 1
        and not isinstance(targets, Quantities)
    ):
        raise InputError(
            f"The label is missing in {rows}, and the others are all of one class. "
            "If a blank stands for a class, give it a name."
        )
    warnings.warn(f"left out {rows} without a label", RuleWarning, stacklevel=6)


def _one_a_row(y: Any) -> Any:
    """Return the labels as a list or an array, which is empty if none of them can be missing.

    A series with gaps becomes a list, since an array would turn its integers into floats.
    """
    if y is None or hasattr(y, "tocsr") or coded_strings(y):
        return []
    if (device := device_of(y)) is not HOST and not device.xp.isdtype(y.dtype, "real floating"):
        return []
    if isinstance(y, list | tuple):
        return y
    column = nw.from_native(y, series_only=True, pass_through=True) if device is HOST else y
    if isinstance(column, nw.Series) and (column.null_count() or column.dtype == nw.List):
        return column.to_list()
    return array if (array := on_host(y)).ndim in (1, 2) else []


def _absent(labels: Any, is_absent: Callable[[object], bool]) -> HostArray:
    if isinstance(labels, np.ndarray) and labels.dtype.kind not in "OUT":
        absent = np.isnan(labels) if labels.dtype.kind == "f" else np.zeros(labels.shape, bool)
        return np.asarray(absent.any(axis=1) if absent.ndim == 2 else absent)
    if isinstance(labels, np.ndarray) and labels.ndim == 2:
        return np.asarray(_absent(labels.ravel(), is_absent).reshape(labels.shape).any(axis=1))
    cells = labels.tolist() if isinstance(labels, np.ndarray) else labels
    try:
        if not any(map(is_absent, set(cells))):  # Testing the distinct labels is far quicker.
            return np.zeros(len(cells), bool)
    except TypeError:  # Lists of labels cannot be put in a set.
        pass
    return np.fromiter(map(is_absent, cells), bool, len(cells))


def _is_blank(label: object) -> bool:
    return not label.strip() if isinstance(label, str) else is_missing(label)


def _take(values: Sequence[Any] | HostArray, rows: HostArray) -> Any:
    return (
        values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows.tolist()]
    )
