"""Stratified cross-validation, with folds that depend on nothing random."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpurules.errors import InputError
from gpurules.evaluation.scoring import count
from gpurules.evaluation.summary import Summary
from gpurules.evaluation.tally import summarise
from gpurules.evaluation.truth import (
    is_label_list,
    is_missing,
    on_host,
    row_weights,
    to_list,
)
from gpurules.learners.progress import reporting
from gpurules.rules.rule import Label


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any,
    folds: int = 10,
    *,
    sample_weight: Any = None,
    feature_names: Sequence[str] | None = None,
    classes: Sequence[Label] | None = None,
    progress: Callable[[float], None] | None = None,
) -> Summary:
    """Fit a copy of ``estimator`` once a fold, and pool its scores on the rows held out.

    The rows are sorted by class, then by position, and the k-th goes to fold k mod ``folds``.
    ``classes`` gives the order of the classes, which are otherwise sorted. ``progress`` is
    called with the fraction of the work that is done.
    """
    from sklearn.base import clone

    y = on_host(y)
    fold_of_row = assign_folds(y, folds, classes)
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if rows != len(fold_of_row):
        raise InputError(f"X has {rows} rows, but y has {len(fold_of_row)}")
    weights = None if sample_weight is None else row_weights(sample_weight, rows)
    tallies = []
    for fold in range(folds):
        train, test = np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)
        extras = {"sample_weight": take(weights, train), "feature_names": feature_names}
        given = {name: value for name, value in extras.items() if value is not None}
        with reporting(_within_fold(progress, fold, folds)):
            model = clone(estimator).fit(take(X, train), take(y, train), **given)
        tallies.append(count(model, take(X, test), take(y, test), take(weights, test)))
    return summarise(tallies, classes or ())


def assign_folds(y: Any, folds: int, classes: Sequence[Label] | None = None) -> NDArray[np.int64]:
    """The fold of each row. Multi-label rows are sorted by their sorted labels."""
    labels = _sorted_labels(y)
    if not isinstance(folds, Integral) or not 2 <= folds <= len(labels):
        raise InputError(f"folds must be from 2 to the number of rows, {len(labels)}, not {folds}")
    declared = {(label,): k for k, label in enumerate(classes or ())}
    keys = [(declared.get(row, len(declared)), row) for row in labels]
    try:
        order = sorted(range(len(keys)), key=keys.__getitem__)
    except TypeError as error:
        raise InputError(f"the labels are of mixed types: {error}") from error
    fold_of_row = np.empty(len(order), dtype=np.int64)
    fold_of_row[order] = np.arange(len(order)) % folds
    return fold_of_row


def _sorted_labels(y: Any) -> list[tuple[Any, ...]]:
    if len(getattr(y, "shape", ())) == 2 and y.shape[1] > 1:
        matrix = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
        return [tuple(np.flatnonzero(row).tolist()) for row in matrix]
    values = to_list(y)
    for row, value in enumerate(values):
        if not is_label_list(value) and is_missing(value):
            raise InputError(f"the label of row {row + 1} is missing")
    return [tuple(sorted(v, key=str)) if is_label_list(v) else (v,) for v in values]


def take(data: Any, rows: NDArray[np.intp]) -> Any:
    from sklearn.utils import _safe_indexing  # Public, despite its name.

    if data is None:
        return None
    return data.tocsr()[rows] if hasattr(data, "tocsr") else _safe_indexing(data, rows)


def _within_fold(
    progress: Callable[[float], None] | None, fold: int, folds: int
) -> Callable[[float], None]:
    return lambda done: progress((fold + done) / folds) if progress else None
