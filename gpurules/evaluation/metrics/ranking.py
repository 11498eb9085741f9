"""How well probabilities rank the rows, and how near they are to the truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.evaluation.metrics.labels import LabelSet, label_matrix
from gpurules.rules.rule import Label

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
"""Probabilities are kept this far from 0 and 1 in a log-loss, as scikit-learn keeps them."""


class Forecasts(NamedTuple):
    """Probabilities and true labels, as ``[rows, classes]``, of the rows that have a weight."""

    probabilities: HostArray
    truth: HostArray
    weights: HostArray

    def ranking(self, column: int) -> "Ranking":
        return Ranking.of(self.probabilities[:, column], self.truth[:, column], self.weights)

    def log_loss(self, multi_label: bool) -> float:
        if multi_label:
            by_row = log_losses(self.probabilities, self.truth).mean(axis=1)
        else:
            by_row = log_losses(self.probabilities[self.truth])
        return float(np.average(by_row, weights=self.weights))


class Scored(NamedTuple):
    """One fold's probabilities and true labels. Its ``classes`` may differ from other folds'."""

    classes: Sequence[Label]
    probabilities: HostArray
    truth: Sequence[LabelSet]
    weights: HostArray


def pooled(parts: Sequence[Scored], classes: Sequence[Label]) -> Forecasts:
    """Stack the folds under common classes. A class that a model never saw has probability 0."""
    position = {label: k for k, label in enumerate(classes)}
    weights = np.concatenate([part.weights for part in parts])
    probabilities = np.zeros((len(weights), len(classes)), order="F")
    start = 0
    for part in parts:
        rows = slice(start, start + len(part.truth))
        probabilities[rows, [position[label] for label in part.classes]] = part.probabilities
        start = rows.stop
    truth = label_matrix([labels for part in parts for labels in part.truth], classes)
    return Forecasts(probabilities, np.asfortranarray(truth), weights)


def log_losses(probabilities: HostArray, happened: HostArray | bool = True) -> HostArray:
    """The negative log-probability of each outcome. Clipping keeps it below 37."""
    given = np.where(happened, probabilities, 1 - probabilities)
    return np.asarray(-np.log(np.clip(given, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)))


class Ranking(NamedTuple):
    """The weights of the positives and negatives at or above each threshold, highest first."""

    thresholds: HostArray
    hits: HostArray
    false_alarms: HostArray

    @classmethod
    def of(cls, probabilities: HostArray, is_positive: HostArray, weights: HostArray) -> "Ranking":
        thresholds, which = np.unique(probabilities, return_inverse=True)
        sides = (np.bincount(which, weights * side)[::-1] for side in (is_positive, ~is_positive))
        return cls(thresholds[::-1], *map(np.cumsum, sides))

    @property
    def alerts(self) -> HostArray:
        return np.asarray(self.hits + self.false_alarms)

    @property
    def precision(self) -> HostArray:
        return np.asarray(self.hits / self.alerts)

    @property
    def auc(self) -> float | None:
        """The area under the ROC curve, if there are both positives and negatives."""
        if not self.hits[-1] or not self.false_alarms[-1]:
            return None
        true, false = (np.append(0, sums / sums[-1]) for sums in (self.hits, self.false_alarms))
        return float(np.trapezoid(true, false))

    @property
    def average_precision(self) -> float | None:
        """The precision at which a positive is found, on average, if there are any."""
        if not self.hits[-1]:
            return None
        return float(np.average(self.precision, weights=np.diff(self.hits, prepend=0)))
