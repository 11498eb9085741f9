"""What one model leaves on one set of rows, and its pooling into a summary."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import numpy as np

from gpurules.errors import InputError
from gpurules.evaluation.metrics import ranking
from gpurules.evaluation.metrics.labels import NOTHING_TO_SCORE
from gpurules.evaluation.metrics.summary import ClassScore, Summary
from gpurules.rules.rule import Label

Outcome = tuple[tuple[Label, ...], tuple[Label, ...]]
"""The true and the predicted labels of a row."""


@dataclass(frozen=True)
class Outcomes:
    """Sums of row weights. They are keyed by label, since folds can differ in their classes."""

    training: Mapping[Label, float]
    """The weight of each of the model's classes in its training rows; zeros if unknown."""
    rules: int
    conditions: int
    multi_label: bool
    unlabelled: int
    weights: Mapping[Outcome, float]
    absolute_error: float
    squared_error: float
    scored: ranking.Scored
    abstains: bool = False
    """Whether the model may leave a row without a label, though each has one."""
    positive: Label | None = None
    """The class that the fit was told to look for."""


def summarise(folds: Sequence[Outcomes], classes: Sequence[Label] = ()) -> Summary:
    """Pool the folds. The summary lists ``classes``, the models' classes, then unseen ones."""
    # Imported late, so that explaining a prediction does not wait for scikit-learn.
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
    # A spare column, since scikit-learn takes a matrix of one column for a vector of classes.
    binarise = MultiLabelBinarizer(classes=range(len(position) + 1), sparse_output=True)
    matrices = binarise.fit_transform(true), binarise.transform(given)
    score = partial(precision_recall_fscore_support, *matrices, sample_weight=weights)
    per_class = np.transpose(score(zero_division=0))[:-1].tolist()
    f1 = score(zero_division=np.nan)[2]  # NaN for a class in neither the rows nor the predictions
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
    summary = _with_ranking(summary, folds)
    if folds[0].multi_label:
        return summary
    answers = [(a[0], b[0], weight) for a, b, weight in zip(true, given, weights, strict=True) if b]
    if any(fold.abstains for fold in folds):
        answered = math.fsum(weight for *_, weight in answers)
        summary = replace(summary, answered=answered, precision=correct / (answered or 1))
    return _with_errors(_with_confusion(summary, answers), folds)


def _with_ranking(summary: Summary, folds: Sequence[Outcomes]) -> Summary:
    forecasts = ranking.pooled([fold.scored for fold in folds], summary.classes)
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


def _with_errors(summary: Summary, folds: Sequence[Outcomes]) -> Summary:
    absolute = sum(fold.absolute_error for fold in folds)
    squared = sum(fold.squared_error for fold in folds)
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
    own = np.array([prior_of[label] for (label,), _ in fold.weights])
    weights = np.array(list(fold.weights.values()))
    squared = (1 - own) ** 2 + (prior @ prior - own**2)
    return float(weights @ (2 * (1 - own))), float(weights @ squared)
