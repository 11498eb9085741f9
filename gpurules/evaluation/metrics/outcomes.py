"""The sums that one model leaves on one set of rows, and their pooling into a summary."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from gpurules.evaluation.metrics.summary import ClassScore, Summary
from gpurules.rules.rule import Label

Outcome = tuple[tuple[Label, ...], tuple[Label, ...]]
"""The true and the predicted labels of a row."""


@dataclass(frozen=True)
class Tally:
    """Sums of row weights. They are keyed by label, since folds can differ in their classes."""

    training: Mapping[Label, float]
    """The weight of each of the model's classes in its training rows; zeros if unknown."""
    rules: int
    conditions: int
    multi_label: bool
    unlabelled: int
    outcomes: Mapping[Outcome, float]
    absolute_error: float
    squared_error: float


def summarise(tallies: Sequence[Tally], classes: Sequence[Label] = ()) -> Summary:
    """Pool the tallies. The summary lists ``classes``, the models' classes, then unseen ones."""
    outcomes = [(*labels, weight) for t in tallies for labels, weight in t.outcomes.items()]
    support = _totals((true, weight) for true, _, weight in outcomes)
    predicted = _totals((given, weight) for _, given, weight in outcomes)
    hits = _totals((set(true) & set(given), weight) for true, given, weight in outcomes)
    trained = [label for tally in tallies for label in tally.training]
    classes = list(dict.fromkeys([*classes, *trained, *sorted(support, key=str)]))
    scores = tuple(
        _score(label, hits[label], predicted[label], support[label]) for label in classes
    )
    seen = [score.f1 for score in scores if score.support or predicted[score.label]]
    total = math.fsum(weight for *_, weight in outcomes)
    correct = math.fsum(weight for true, given, weight in outcomes if set(true) == set(given))
    summary = Summary(
        total=total,
        correct=correct,
        accuracy=correct / total,
        micro_f1=_ratio(2 * _sum(hits), _sum(support) + _sum(predicted)),
        macro_f1=fmean(seen or [0]),
        per_class=scores,
        rules=fmean(tally.rules for tally in tallies),
        conditions=fmean(tally.conditions for tally in tallies),
        unlabelled=sum(tally.unlabelled for tally in tallies),
    )
    if tallies[0].multi_label:
        return summary
    return _with_errors(_with_confusion(summary, tallies), tallies)


def _with_confusion(summary: Summary, tallies: Sequence[Tally]) -> Summary:
    position = {label: k for k, label in enumerate(summary.classes)}
    matrix = np.zeros((len(position), len(position)))
    for tally in tallies:
        for ((true,), (predicted,)), weight in tally.outcomes.items():
            matrix[position[true], position[predicted]] += weight
    shares = matrix / matrix.sum()
    chance = float(shares.sum(axis=1) @ shares.sum(axis=0))
    kappa = (summary.accuracy - chance) / (1 - chance) if chance < 1 else 1.0
    return replace(summary, kappa=kappa, confusion=tuple(map(tuple, matrix.tolist())))


def _with_errors(summary: Summary, tallies: Sequence[Tally]) -> Summary:
    absolute = sum(tally.absolute_error for tally in tallies)
    squared = sum(tally.squared_error for tally in tallies)
    priors = [_prior_errors(tally, summary.classes) for tally in tallies]
    prior_absolute, prior_squared = map(math.fsum, zip(*priors, strict=True))
    cells = len(summary.classes) * summary.total
    summary = replace(
        summary,
        mean_absolute_error=absolute / cells,
        root_mean_squared_error=math.sqrt(squared / cells),
    )
    if len(summary.classes) == 1 or not all(_sum(tally.training) for tally in tallies):
        return summary
    return replace(
        summary,
        relative_absolute_error=100 * _ratio(absolute, prior_absolute),
        root_relative_squared_error=100 * math.sqrt(_ratio(squared, prior_squared)),
    )


def _prior_errors(tally: Tally, classes: Sequence[Label]) -> tuple[float, float]:
    """The absolute and squared error of predicting the Laplace-corrected prior for every row."""
    prior = np.array([tally.training.get(label, 0) + 1 for label in classes], dtype=float)
    prior /= prior.sum()
    support = _totals((true, weight) for (true, _), weight in tally.outcomes.items())
    weights = np.array([support[label] for label in classes])
    on_other_classes = prior @ prior - prior**2
    absolute = weights @ (2 * (1 - prior))
    squared = weights @ ((1 - prior) ** 2 + on_other_classes)
    return float(absolute), float(squared)


def _score(label: Label, hits: float, predicted: float, support: float) -> ClassScore:
    f1 = _ratio(2 * hits, predicted + support)
    return ClassScore(label, _ratio(hits, predicted), _ratio(hits, support), f1, support)


def _totals(weighted: Iterable[tuple[Iterable[Label], float]]) -> Mapping[Label, float]:
    totals: defaultdict[Label, float] = defaultdict(float)
    for labels, weight in weighted:
        for label in labels:
            totals[label] += weight
    return totals


def _sum(totals: Mapping[Label, float]) -> float:
    return math.fsum(totals.values())


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
