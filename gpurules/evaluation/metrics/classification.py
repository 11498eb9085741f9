"""Scoring a classifier: its outcomes on each fold, and their pooling into a `Summary`."""

import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from statistics import fmean
from typing import Any

import numpy as np

from gpurules.errors import InputError, RuleWarning
from gpurules.evaluation.applying import choices_and_probabilities, rules_of
from gpurules.evaluation.metrics import ranking
from gpurules.evaluation.metrics.labels import (
    NOTHING_TO_SCORE,
    LabelSet,
    labels_and_weights,
    require_same_rows,
)
from gpurules.evaluation.metrics.summary import ClassScore, Summary
from gpurules.prediction.decisions import doubt_about_counts
from gpurules.rules.rule import Label

Outcome = tuple[LabelSet, LabelSet]
"""The true and the predicted labels of a row."""


@dataclass(frozen=True)
class Outcomes:
    """How one model did on one fold. Labels are kept as such, since folds may differ in them."""

    training: Mapping[Label, float]
    """The weight of each of the model's classes in its training rows, or zeros if unknown."""
    rules: int
    conditions: int
    multi_label: bool
    unlabelled: int
    weights: Mapping[Outcome, float]
    """The total weight of the rows that have each outcome."""
    scored: ranking.Scored
    abstains: bool = False
    """Whether the model may leave a row without a label, though each has one."""
    positive: Label | None = None
    """The class that the fit was told to look for."""


def outcomes_of(model: Any, X: Any, y: Any, sample_weight: Any) -> Outcomes:
    rules = rules_of(model)
    classes, multi_label = rules.classes, rules.label_form != "single"
    truth, weights = labels_and_weights(rules, y, sample_weight)
    choices, probabilities = choices_and_probabilities(model, X)
    if doubt := doubt_about_counts(rules):
        warnings.warn(doubt, RuleWarning, stacklevel=4)
    require_same_rows(len(choices), len(truth))
    kept = np.flatnonzero(weights)
    labelled = [truth[row] or () for row in kept.tolist()]
    outcomes: defaultdict[Outcome, float] = defaultdict(float)
    rows = zip(labelled, choices[kept].tolist(), weights[kept].tolist(), strict=True)
    for true, choice, weight in rows:
        # An abstention that is not a class has the index after the last, and so gives no label.
        given = tuple(compress(classes, choice)) if multi_label else classes[choice : choice + 1]
        outcomes[true, given] += weight
    return Outcomes(
        training=dict(zip(classes, rules.class_totals or (0,) * len(classes), strict=True)),
        rules=len(rules),
        conditions=rules.size,
        multi_label=multi_label,
        unlabelled=truth.count(None),
        weights=outcomes,
        scored=ranking.Scored(classes, probabilities[kept], labelled, weights[kept]),
        abstains=rules.answers != classes,
        positive=rules.positive,
    )


def summarise(folds: Sequence[Outcomes], classes: Sequence[Label] = ()) -> Summary:
    """Pool the folds. The summary lists ``classes``, the models' classes, then unseen ones."""
    # These are imported late, so that explaining a prediction does not wait for scikit-learn.
    from sklearn.metrics import precision_recall_fscore_support
    from sklearn.preprocessing import MultiLabelBinarizer

    pooled = [(*labels, weight) for fold in folds for labels, weight in fold.weights.items()]
    if not pooled:
        raise InputError(NOTHING_TO_SCORE)
    *sides, weights = zip(*pooled, strict=True)
    trained = [label for fold in folds for label in fold.training]
    found = sorted({label for labels in sides[0] for label in labels}, key=str)
    position = {label: k for k, label in enumerate(dict.fromkeys([*classes, *trained, *found]))}
    true, given = ([[position[label] for label in row] for row in rows] for rows in sides)
    # One column is spare, since scikit-learn would take a single column for a vector of classes.
    binarise = MultiLabelBinarizer(classes=range(len(position) + 1), sparse_output=True)
    matrices = binarise.fit_transform(true), binarise.transform(given)
    score = partial(precision_recall_fscore_support, *matrices, sample_weight=weights)
    per_class = np.transpose(score(zero_division=0))[:-1].tolist()
    # A class that is in neither the rows nor the predictions gets NaN, and stays out of the mean.
    f1 = score(zero_division=np.nan)[2]
    total = math.fsum(weights)
    correct = math.fsum(weight for a, b, weight in pooled if set(a) == set(b))
    summary = Summary(
        total=total,
        correct=correct,
        accuracy=correct / total,
        micro_f1=float(score(zero_division=0, average="micro")[2]),
        macro_f1=fmean(f1[~np.isnan(f1)].tolist() or [0]),
        per_class=tuple(ClassScore(label, *per_class[k]) for label, k in position.items()),
        rules=fmean(fold.rules for fold in folds),
        conditions=fmean(fold.conditions for fold in folds),
        unlabelled=sum(fold.unlabelled for fold in folds),
    )
    forecasts = ranking.pooled([fold.scored for fold in folds], summary.classes)
    summary = _with_ranking(summary, folds, forecasts)
    if folds[0].multi_label:
        return summary
    answers = [(a[0], b[0], weight) for a, b, weight in zip(true, given, weights, strict=True) if b]
    if any(fold.abstains for fold in folds):
        answered = math.fsum(weight for *_, weight in answers)
        summary = replace(summary, answered=answered, precision=correct / (answered or 1))
    return _with_errors(_with_confusion(summary, answers), folds, forecasts)


def _with_ranking(
    summary: Summary, folds: Sequence[Outcomes], forecasts: ranking.Forecasts
) -> Summary:
    """Add the AUC, the average precision and the log-loss."""
    rankings = map(forecasts.ranking, range(len(summary.classes)))
    per_class = tuple(
        replace(score, auc=ranked.auc, average_precision=ranked.average_precision)
        for score, ranked in zip(summary.per_class, rankings, strict=True)
    )
    trained = {label for fold in folds for label in fold.training}
    positive, multi_label = folds[0].positive, folds[0].multi_label
    if positive is None and len(trained) == 2 and not multi_label:
        # A fold that learned from one class alone does not know their order.
        positive = max((fold.scored.classes for fold in folds), key=len)[-1]
    counted = [score for score in per_class if positive is None or score.label == positive]
    return replace(
        summary,
        per_class=per_class,
        positive=positive,
        auc=_mean([score.auc for score in counted]),
        average_precision=_mean([score.average_precision for score in counted]),
        log_loss=forecasts.log_loss(multi_label),
    )


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _with_confusion(summary: Summary, answers: Sequence[tuple[int, int, float]]) -> Summary:
    from sklearn.metrics import cohen_kappa_score, confusion_matrix

    if not answers:
        n_classes = len(summary.classes)
        return replace(summary, kappa=0.0, confusion=((0.0,) * n_classes,) * n_classes)
    true, given, weights = zip(*answers, strict=True)
    options = {"labels": np.arange(len(summary.classes)), "sample_weight": np.array(weights, float)}
    # With one class, scikit-learn warns and gives a kappa of NaN. Weka's is 1.
    with warnings.catch_warnings(action="ignore"):
        matrix = confusion_matrix(true, given, **options)
        kappa = float(np.nan_to_num(cohen_kappa_score(true, given, **options), nan=1))
    return replace(summary, kappa=kappa, confusion=tuple(map(tuple, matrix.tolist())))


def _with_errors(
    summary: Summary, folds: Sequence[Outcomes], forecasts: ranking.Forecasts
) -> Summary:
    """Add Weka's four measures of the distance between the probabilities and the true labels."""
    gaps = np.abs(forecasts.probabilities - forecasts.truth)
    absolute, squared = (float(forecasts.weights @ e.sum(axis=1)) for e in (gaps, np.square(gaps)))
    cells = len(summary.classes) * summary.total
    summary = replace(
        summary,
        mean_absolute_error=absolute / cells,
        root_mean_squared_error=math.sqrt(squared / cells),
    )
    if len(summary.classes) == 1 or not all(any(fold.training.values()) for fold in folds):
        return summary
    priors = [_prior_errors(fold, summary.classes) for fold in folds]
    prior_absolute, prior_squared = map(math.fsum, zip(*priors, strict=True))
    if not prior_absolute or not prior_squared:  # The prior is so lopsided that it rounds to 1.
        return summary
    return replace(
        summary,
        relative_absolute_error=100 * absolute / prior_absolute,
        root_relative_squared_error=100 * math.sqrt(squared / prior_squared),
    )


def _prior_errors(fold: Outcomes, classes: Sequence[Label]) -> tuple[float, float]:
    """The absolute and squared error of predicting the Laplace-corrected prior for every row."""
    counts = np.array([fold.training.get(label, 0) + 1 for label in classes], dtype=float)
    prior = counts / counts.sum()
    prior_of = dict(zip(classes, prior, strict=True))
    of_truth = np.array([prior_of[label] for (label,), _ in fold.weights])
    weights = np.array(list(fold.weights.values()))
    squared = (1 - of_truth) ** 2 + (prior @ prior - of_truth**2)
    return float(weights @ (2 * (1 - of_truth))), float(weights @ squared)
