"""What the page says of thresholds: precision against recall, the alerts, and calibration."""

from decimal import ROUND_FLOOR, Decimal
from typing import Any, NamedTuple

import numpy as np

from gpurules.evaluation.metrics.ranking import Forecasts, Ranking
from gpurules.evaluation.pages.curve import Axis

_SHARES_FOUND = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
_CORNERS = 400
_BINS = 10


class Threshold(NamedTuple):
    probability: str
    alerts: float
    hits: float
    precision: float
    recall: float


class Bin(NamedTuple):
    predicted: float
    observed: float
    weight: float


class Alerts:
    """An alert names a label for a row, and is raised at or above a threshold."""

    def __init__(self, forecasts: Forecasts, column: int | None, multi_label: bool) -> None:
        """Alerts are for one ``column``. Without it they are for any, or a row's likeliest."""
        probabilities, has, weights = forecasts
        by_class = weights @ has
        self.rows = float(weights.sum())
        self.positives = float(by_class.sum() if column is None else by_class[column])
        if column is not None:
            self.ranking = forecasts.ranking(column)
        elif multi_label:
            each = np.repeat(weights, has.shape[1])
            self.ranking = Ranking.of(probabilities.ravel(), has.ravel(), each)
        else:
            likeliest = np.arange(len(weights)), probabilities.argmax(axis=1)
            self.ranking = Ranking.of(probabilities[likeliest], has[likeliest], weights)
        self.bins = self._bins()
        self.share_axis = Axis(0, 1)
        self.probability_axis = Axis(0, max(max(b.predicted, b.observed) for b in self.bins))

    @property
    def calibration_error(self) -> float:
        gaps = [abs(b.predicted - b.observed) for b in self.bins]
        return float(np.average(gaps, weights=[b.weight for b in self.bins]))

    def curve(self) -> list[tuple[float, float]]:
        """Recall and precision, in steps: a straight line between thresholds cannot be had."""
        at = self._reaching(np.linspace(0, 1, _CORNERS + 1)[1:])
        recall = np.append(0, self.ranking.hits[at] / self.positives).repeat(2)[1:-1]
        precision = self.ranking.precision[at].repeat(2)
        return list(zip(recall.tolist(), precision.tolist(), strict=True))

    def thresholds(self) -> list[Threshold]:
        """The counts are those of the threshold as it is printed."""
        ranking, found = self.ranking, {}
        for exact in ranking.thresholds[self._reaching(_SHARES_FOUND)].tolist():
            printed = _rounded_down(exact)
            at = np.count_nonzero(ranking.thresholds >= float(printed)) - 1
            hits = float(ranking.hits[at])
            alerts = hits + float(ranking.false_alarms[at])
            found[at] = Threshold(printed, alerts, hits, hits / alerts, hits / self.positives)
        return list(found.values())

    def _reaching(self, shares: Any) -> Any:
        """The highest thresholds that find these shares of all the hits."""
        hits = self.ranking.hits
        return np.unique(np.searchsorted(hits, np.multiply(shares, hits[-1])))

    def _bins(self) -> list[Bin]:
        """Each expects about as many hits, so that a rare label's few high scores get their own."""
        ranking = self.ranking
        weights, hits = (np.diff(sums, prepend=0) for sums in (ranking.alerts, ranking.hits))
        expected = ranking.thresholds * weights
        middles = (np.cumsum(expected) - expected / 2) / (expected.sum() or 1)
        which = np.minimum(middles * _BINS, _BINS - 1).astype(np.int64)
        sums = (np.bincount(which, values).tolist() for values in (expected, hits, weights))
        return [Bin(e / w, h / w, w) for e, h, w in zip(*sums, strict=True) if w]


def _rounded_down(probability: float) -> str:
    """To three digits of its distance from 0 or from 1, and at most nine decimals."""
    exact = Decimal(repr(probability))
    decimals = min(max(2 - min(exact, 1 - exact).adjusted(), 3), 9)
    return f"{exact.quantize(Decimal(10) ** -decimals, ROUND_FLOOR):f}"
