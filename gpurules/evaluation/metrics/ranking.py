"""How well probabilities rank the rows, and how near they are to the truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.evaluation.metrics.labels import LabelSet
from gpurules.rules.rule import Label

_LEAST = float(np.finfo(np.float64).eps)  # scikit-learn's bound on a probability


class Forecasts(NamedTuple):
    """The rows that have a label and a weight. The two matrices are ``[rows, classes]``."""

    probabilities: HostArray
    has: HostArray
    weights: HostArray

    def ranking(self, column: int) -> "Ranking":
        return Ranking.of(self.probabilities[:, column], self.has[:, column], self.weights)

    def log_loss(self, multi_label: bool) -> float:
        if multi_label:
            by_row = log_losses(self.probabilities, self.has).mean(axis=1)
        else:
            by_row = log_losses(self.probabilities[self.has])
        return float(np.average(by_row, weights=self.weights))


class Scored(NamedTuple):
    """The same rows, with a column for each of one model's ``classes``."""

    classes: Sequence[Label]
    probabilities: HostArray
    truth: Sequence[LabelSet]
    weights: HostArray


def pooled(parts: Sequence[Scored], classes: Sequence[Label]) -> Forecasts:
    """A model gives the probability 0 to a class that it has never seen."""
    position = {label: k for k, label in enumerate(classes)}
    weights = np.concatenate([part.weights for part in parts])
    probabilities = np.zeros((len(weights), len(classes)), order="F")
    has, start = np.zeros(probabilities.shape, bool, order="F"), 0
    for part in parts:
        rows = slice(start, start + len(part.truth))
        probabilities[rows, [position[label] for label in part.classes]] = part.probabilities
        row = np.repeat(np.arange(rows.start, rows.stop), list(map(len, part.truth)))
        has[row, [position[label] for labels in part.truth for label in labels]] = True
        start = rows.stop
    return Forecasts(probabilities, has, weights)


def log_losses(probabilities: HostArray, happened: HostArray | bool = True) -> HostArray:
    """Minus the logarithm of the probability of each outcome: at most 36."""
    given = np.where(happened, probabilities, 1 - probabilities)
    return np.asarray(-np.log(np.clip(given, _LEAST, 1 - _LEAST)))


class Ranking(NamedTuple):
    """At each distinct probability, from the highest down: the weight at or above it."""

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
