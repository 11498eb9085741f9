"""Scoring a fitted model on labelled rows."""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurules.backends.engine.hardware import ANY_HARDWARE, Hardware
from gpurules.encoding.labels.weights import row_weights
from gpurules.errors import InputError, RuleWarning
from gpurules.evaluation.metrics.classification import Outcome, Outcomes, summarise
from gpurules.evaluation.metrics.labels import LabelSet, labels_and_weights, require_same_rows
from gpurules.evaluation.metrics.ranking import Scored
from gpurules.evaluation.metrics.regression import (
    Estimates,
    RegressionSummary,
    predicted_numbers,
    summarise_estimates,
)
from gpurules.evaluation.metrics.splitting import Folds, downloaded, make_folds
from gpurules.evaluation.metrics.summary import Summary
from gpurules.learners.search import reporting
from gpurules.prediction.census import Census
from gpurules.prediction.decisions import doubt_about_counts
from gpurules.prediction.matching import Downloaded
from gpurules.prediction.predictor import Predictor
from gpurules.rules import Model
from gpurules.rules.rule import Label


def evaluate(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Summary | Any:
    """Score a fitted estimator or a ``RuleSet`` on the rows ``X`` with the true labels ``y``.

    A label that the model has never seen counts as an error. Rows without a label are left out.
    A regression model gets a `RegressionSummary`.
    """
    return summary_of([results_of(model, X, y, sample_weight)])


def results_of(model: Any, X: Any, y: Any, sample_weight: Any) -> Outcomes | Estimates:
    """What a model of either kind makes of some rows, for `summary_of`."""
    score = outcomes_of if rules_of(model).policy.has_classes else estimates_of
    return score(model, X, y, sample_weight)


def summary_of(folds: Sequence[Any], classes: Sequence[Label] = ()) -> Summary | Any:
    return (
        summarise(folds, classes) if isinstance(folds[0], Outcomes) else summarise_estimates(folds)
    )


def estimates_of(model: Any, X: Any, y: Any, sample_weight: Any) -> Estimates:
    rules, X = rules_and_input(model, X)
    return Estimates.of(rules, predicted_numbers(rules, X, _hardware_of(model)), y, sample_weight)


def outcomes_of(model: Any, X: Any, y: Any, sample_weight: Any) -> Outcomes:
    rules, X = rules_and_input(model, X)
    multi_label = rules.label_form != "single"
    truth, weights = labels_and_weights(rules, y, sample_weight)
    predicted, probabilities = _predictions(rules, X, _hardware_of(model))
    require_same_rows(len(predicted), len(truth))
    outcomes: defaultdict[Outcome, float] = defaultdict(float)
    for true, given, weight in zip(truth, predicted, weights.tolist(), strict=True):
        if true is not None and weight:
            outcomes[true, given] += weight
    errors = (0.0, 0.0) if multi_label else _errors(probabilities, rules, truth, weights)
    kept = [row for row, true in enumerate(truth) if true is not None and weights[row]]
    labelled = [truth[row] or () for row in kept]
    totals = rules.class_totals or (0,) * len(rules.classes)
    return Outcomes(
        training=dict(zip(rules.classes, totals, strict=True)),
        rules=len(rules),
        conditions=rules.size,
        multi_label=multi_label,
        abstains=rules.answers != rules.classes,
        positive=rules.positive,
        unlabelled=truth.count(None),
        weights=outcomes,
        absolute_error=errors[0],
        squared_error=errors[1],
        scored=Scored(rules.classes, probabilities[kept], labelled, weights[kept]),
    )


def _predictions(
    rules: Model, X: Any, hardware: Hardware
) -> tuple[list[LabelSet], NDArray[np.float64]]:
    """Labels and probabilities from one encoding. A label need not be the likeliest one."""
    predictor = Predictor(rules)
    census, decider = Census(predictor.expected), predictor.decider
    truth = predictor.evaluate(X, census, hardware)
    labels: list[LabelSet] = []
    probabilities = []
    with truth.device.active():
        for block in predictor.matcher.blocks(truth):
            probabilities.append(decider.probabilities(Downloaded(block)))
            choice = truth.device.download(decider.choice(block)).tolist()
            if rules.label_form == "single":
                # An abstention that is no class comes after them, and so gives no label.
                labels += [rules.classes[k : k + 1] for k in choice]
            else:
                labels += [tuple(compress(rules.classes, row)) for row in choice]
    census.warn(stacklevel=4)
    if doubt := doubt_about_counts(rules):
        warnings.warn(doubt, RuleWarning, stacklevel=4)
    return labels, np.concatenate(probabilities)


def rules_and_input(model: Any, X: Any) -> tuple[Model, Any]:
    """The model's rules, and ``X`` as they see it: after the earlier steps of a pipeline."""
    rules = rules_of(model)
    return rules, model[:-1].transform(X) if len(getattr(model, "steps", ())) > 1 else X


def _last_step(model: Any) -> Any:
    return model.steps[-1][1] if hasattr(model, "steps") else model


def _hardware_of(model: Any) -> Hardware:
    last_step = _last_step(model)
    return last_step._hardware() if hasattr(last_step, "_hardware") else ANY_HARDWARE


def rules_of(model: Any) -> Model:
    last_step = _last_step(model)
    rules = getattr(last_step, "rules_", last_step)
    if not isinstance(rules, Model):
        name = type(last_step).__name__
        raise InputError(f"this {name} is neither a RuleSet nor a fitted gpurules estimator")
    return rules


def _errors(
    probabilities: Any,
    rules: Model,
    truth: Sequence[LabelSet | None],
    weights: NDArray[np.float64],
) -> tuple[float, float]:
    """The weighted sums of |q - t| and (q - t)^2 over rows and classes."""
    position: dict[LabelSet | None, int] = {(label,): k for k, label in enumerate(rules.classes)}
    columns = np.array([position.get(true, -1) for true in truth], dtype=np.int64)
    known = columns >= 0
    gaps = np.array(probabilities, dtype=np.float64)
    gaps[known, columns[known]] -= 1
    # An unseen label has no column: its probability is 0, which is wrong by 1.
    unseen = weights[~known].sum()
    absolute = weights @ np.abs(gaps).sum(axis=1) + unseen
    squared = weights @ np.square(gaps).sum(axis=1) + unseen
    return float(absolute), float(squared)


class Trial(NamedTuple):
    summary: Summary | RegressionSummary
    seconds: float
    """The median over the folds of a fit's time, which leaves out one-off loading and compiling."""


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
    classes: Sequence[Label] | None = None,
    progress: Callable[[float], None] | None = None,
) -> list[Trial]:
    """`cross_validate` each estimator, on the same folds."""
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
            results[k].append(results_of(model, *held_out))
    return [
        Trial(summary_of(by_fold, classes or ()), median(times))
        for by_fold, times in zip(results, seconds, strict=True)
    ]


def take(data: Any, rows: NDArray[np.intp]) -> Any:
    from sklearn.utils import _safe_indexing  # Public, despite its name.

    if data is None:
        return None
    return data.tocsr()[rows] if hasattr(data, "tocsr") else _safe_indexing(data, rows)


def _within_fit(
    progress: Callable[[float], None] | None, n_done: int, n_fits: int
) -> Callable[[float], None]:
    return lambda done: progress((n_done + done) / n_fits) if progress else None
