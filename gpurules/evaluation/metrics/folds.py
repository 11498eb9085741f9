"""Stratified cross-validation, with folds that depend on nothing random."""

import time
from collections.abc import Callable, Sequence
from numbers import Integral
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurules.errors import InputError
from gpurules.evaluation.metrics.labels import (
    is_label_list,
    is_missing,
    on_host,
    row_weights,
    to_list,
)
from gpurules.evaluation.metrics.outcomes import Outcomes, summarise
from gpurules.evaluation.metrics.scoring import outcomes_of
from gpurules.evaluation.metrics.summary import Summary
from gpurules.learners.progress import reporting
from gpurules.rules.rule import Label


class Trial(NamedTuple):
    summary: Summary
    seconds: float
    """The median over the folds of a fit's time, which leaves out one-off loading and compiling."""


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
    given = {"sample_weight": sample_weight, "feature_names": feature_names}
    (trial,) = compare([estimator], X, y, folds, given, classes, progress)
    return trial.summary


def compare(
    estimators: Sequence[Any],
    X: Any,
    y: Any,
    folds: int,
    fit_parameters: dict[str, Any],
    classes: Sequence[Label] | None = None,
    progress: Callable[[float], None] | None = None,
) -> list[Trial]:
    """`cross_validate` each estimator, on the same folds."""
    from sklearn.base import clone

    y = on_host(y)
    fold_of_row = assign_folds(y, folds, classes)
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if rows != len(fold_of_row):
        raise InputError(f"X has {rows} rows, but y has {len(fold_of_row)}")
    given = {name: value for name, value in fit_parameters.items() if value is not None}
    weights = row_weights(given["sample_weight"], rows) if "sample_weight" in given else None
    outcomes: list[list[Outcomes]] = [[] for _ in estimators]
    seconds: list[list[float]] = [[] for _ in estimators]
    for fold in range(folds):
        train, test = np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)
        training = take(X, train), take(y, train)
        held_out = take(X, test), take(y, test), take(weights, test)
        if weights is not None:
            given["sample_weight"] = weights[train]
        for k, estimator in enumerate(estimators):
            start, n_done = time.perf_counter(), fold * len(estimators) + k
            with reporting(_within_fit(progress, n_done, folds * len(estimators))):
                model = clone(estimator).fit(*training, **given)
            seconds[k].append(time.perf_counter() - start)
            outcomes[k].append(outcomes_of(model, *held_out))
    return [
        Trial(summarise(own, classes or ()), median(times))
        for own, times in zip(outcomes, seconds, strict=True)
    ]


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


def _within_fit(
    progress: Callable[[float], None] | None, n_done: int, n_fits: int
) -> Callable[[float], None]:
    return lambda done: progress((n_done + done) / n_fits) if progress else None
