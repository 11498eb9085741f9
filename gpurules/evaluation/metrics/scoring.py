"""`evaluate` and `cross_validate`, for classifiers and regression models alike."""

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurules.encoding.labels.weights import row_weights
from gpurules.evaluation.applying import rules_of
from gpurules.evaluation.metrics.classification import Outcomes, outcomes_of, summarise
from gpurules.evaluation.metrics.labels import require_same_rows
from gpurules.evaluation.metrics.regression import (
    Estimates,
    RegressionSummary,
    estimates_of,
    summarise_estimates,
)
from gpurules.evaluation.metrics.splitting import Folds, downloaded, make_folds
from gpurules.evaluation.metrics.summary import Summary
from gpurules.learners.search import reporting
from gpurules.rules.rule import Label


class Trial(NamedTuple):
    summary: Summary | RegressionSummary
    seconds: float
    """The median time of a fit. Unlike the mean, it leaves out one-off loading and compiling."""


def evaluate(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Summary | Any:
    """Score a fitted estimator or a ``RuleSet`` on the rows ``X`` with the true labels ``y``.

    A label that the model has never seen counts as an error. Rows without a label are left out.
    A regression model gets a `RegressionSummary`.
    """
    return _summary_of([_results_of(model, X, y, sample_weight)])


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any,
    folds: int = 10,
    *,
    groups: Any = None,
    times: Any = None,
    sample_weight: Any = None,
    feature_names: Sequence[str] | None = None,
    classes: Sequence[Label] | None = None,
    progress: Callable[[float], None] | None = None,
) -> Summary | Any:
    """Fit a copy of ``estimator`` once a fold, and pool its scores on the rows held out.

    The rows are sorted by class, then by position, and the k-th goes to fold k mod ``folds``.
    A regressor's rows have no class, so they go by position alone.
    With ``groups``, a value a row, the rows of a group stay in one fold. With ``times``, a number
    or date a row, each fold learns only from rows that are earlier than those that it tests.
    ``classes`` gives the order of the classes, which are otherwise sorted. ``progress`` is
    called with the fraction of the work that is done.
    """
    from sklearn.base import is_regressor

    given = {"sample_weight": sample_weight, "feature_names": feature_names}
    split = make_folds(downloaded(y), folds, classes, groups, times, not is_regressor(estimator))
    (trial,) = run_trials([estimator], X, y, split, given, classes, progress)
    return trial.summary


def run_trials(
    estimators: Sequence[Any],
    X: Any,
    y: Any,
    folds: Folds,
    fit_parameters: dict[str, Any],
    classes: Sequence[Label] | None,
    progress: Callable[[float], None] | None,
) -> list[Trial]:
    """Cross-validate each estimator on the same folds."""
    from sklearn.base import clone

    y = downloaded(y)
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    require_same_rows(rows, len(folds.fold_of_row))
    given = {name: value for name, value in fit_parameters.items() if value is not None}
    weights = row_weights(given["sample_weight"], rows) if "sample_weight" in given else None
    results: list[list[Any]] = [[] for _ in estimators]
    seconds: list[list[float]] = [[] for _ in estimators]
    for fold in range(folds.n_folds):
        train, test = folds.rows(fold)
        training = take(X, train), take(y, train)
        held_out = take(X, test), take(y, test), take(weights, test)
        if weights is not None:
            given["sample_weight"] = weights[train]
        for k, estimator in enumerate(estimators):
            start, n_done = time.perf_counter(), fold * len(estimators) + k
            with reporting(_within_fit(progress, n_done, folds.n_folds * len(estimators))):
                model = clone(estimator).fit(*training, **given)
            seconds[k].append(time.perf_counter() - start)
            results[k].append(_results_of(model, *held_out))
    return [
        Trial(_summary_of(by_fold, classes or ()), median(times))
        for by_fold, times in zip(results, seconds, strict=True)
    ]


def _results_of(model: Any, X: Any, y: Any, sample_weight: Any) -> Outcomes | Estimates:
    score = outcomes_of if rules_of(model).policy.has_classes else estimates_of
    return score(model, X, y, sample_weight)


def _summary_of(folds: Sequence[Any], classes: Sequence[Label] = ()) -> Summary | Any:
    """Pool the results of one or more folds."""
    if isinstance(folds[0], Outcomes):
        return summarise(folds, classes)
    return summarise_estimates(folds)


def take(data: Any, rows: NDArray[np.intp]) -> Any:
    """Select rows by position from a list, an array, a sparse matrix or a data frame."""
    from sklearn.utils import _safe_indexing  # This is public, despite its name.

    if data is None:
        return None
    return data.tocsr()[rows] if hasattr(data, "tocsr") else _safe_indexing(data, rows)


def _within_fit(
    progress: Callable[[float], None] | None, n_done: int, n_fits: int
) -> Callable[[float], None]:
    """Turn the progress of one fit into that of all the fits."""
    return lambda done: progress((n_done + done) / n_fits) if progress else None
