"""The geometry of the report's charts, which the templates draw as SVG.

Positions are in per cent of a chart's frame.
"""

import math
from collections.abc import Iterator, Sequence
from decimal import ROUND_FLOOR, Decimal
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.evaluation.metrics.ranking import Forecasts, Ranking
from gpurules.evaluation.metrics.regression import Estimates, mean
from gpurules.evaluation.scorecard import Entry, scorecard
from gpurules.prediction.bins import has_card
from gpurules.printable import significant
from gpurules.rules import Model
from gpurules.rules.conditions import Equality, Missing, OneOf, Threshold, Within
from gpurules.rules.rule import Label
from gpurules.rules.spelling import spell_name, spell_value

_RECALLS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
"""The table of thresholds has a line for each of these recalls."""
_CORNERS = 400
"""The precision-recall curve has at most this many steps."""
_CALIBRATION_BINS = 10
N_CELLS = 40
"""A scatter plot is a shaded grid with this many cells a side, so its size ignores the rows."""
N_GROUPS = 10
BEYOND_AXIS = 0.002
"""This share of the rows may lie beyond each end of an axis. They are drawn at its edge."""
_CHARACTERS_ACROSS = 40
"""About this many characters of tick labels fit under a column's chart."""


class Axis:
    """An axis that runs between round numbers, and includes ``low`` and ``high``."""

    def __init__(self, low: float, high: float) -> None:
        step = _tick_distance(max(high - low, abs(high) / 100, 1e-6) if low or high else 5)
        top = math.ceil(round(high / step, 9)) or int(low >= 0)
        bottom = min(math.floor(round(low / step, 9)), top - 1)
        self.ticks = [k * step for k in range(bottom, top + 1)]

    def x(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(100 * min(max(share, 0), 1), 2)

    def y(self, value: float) -> float:
        return round(100 - self.x(value), 2)


class Curve:
    """A loss against the number of rules. It also serves as the horizontal axis."""

    def __init__(self, losses: Sequence[float], measure: str = "log-loss") -> None:
        """``losses[k]`` is the loss of the first ``k`` rules."""
        self.losses, self.n_rules = losses, len(losses) - 1
        self.measure, self.title = measure, measure[0].upper() + measure[1:]
        self.best = min(range(len(losses)), key=losses.__getitem__)
        self.vertical = Axis(min(losses), max(losses))
        self.ticks = range(0, len(losses), max(round(_tick_distance(self.n_rules or 1)), 1))

    def x(self, size: float) -> float:
        return round(100 * min(max(size / self.n_rules, 0), 1), 2)

    def sizes(self, most: int) -> list[int]:
        """About ``most`` numbers of rules, evenly spaced from none to all."""
        return [*range(0, self.n_rules, math.ceil(self.n_rules / most)), self.n_rules]


def _tick_distance(span: float) -> float:
    """A round distance that cuts ``span`` into at most five parts."""
    unit = 10.0 ** math.floor(math.log10(span / 5))
    return next(unit * factor for factor in (1, 2, 5, 10) if 5 * unit * factor >= span)


class AlertLevel(NamedTuple):
    probability: str
    alerts: float
    hits: float
    precision: float
    recall: float


class CalibrationBin(NamedTuple):
    predicted: float
    observed: float
    weight: float


class Alerts:
    """A classifier's precision-recall curve, table of thresholds and calibration.

    An alert is a label of a row whose probability reaches the threshold.
    """

    def __init__(self, forecasts: Forecasts, column: int | None, multi_label: bool) -> None:
        """Without a ``column``, alerts are for every label of a row, or else its likeliest one."""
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
        """Trace recall and precision in steps, since no threshold gives the points between two."""
        at = self._reaching(np.linspace(0, 1, _CORNERS + 1)[1:])
        recall = np.append(0, self.ranking.hits[at] / self.positives).repeat(2)[1:-1]
        precision = self.ranking.precision[at].repeat(2)
        return list(zip(recall.tolist(), precision.tolist(), strict=True))

    def thresholds(self) -> list[AlertLevel]:
        """List round thresholds, each with the counts that it gives exactly as it is printed."""
        ranking, found = self.ranking, {}
        for exact in ranking.thresholds[self._reaching(_RECALLS)].tolist():
            printed = _rounded_down(exact)
            at = np.count_nonzero(ranking.thresholds >= float(printed)) - 1
            hits = float(ranking.hits[at])
            alerts = hits + float(ranking.false_alarms[at])
            found[at] = AlertLevel(printed, alerts, hits, hits / alerts, hits / self.positives)
        return list(found.values())

    def _reaching(self, shares: Any) -> Any:
        """Find the indices of the highest thresholds that catch these shares of all the hits."""
        hits = self.ranking.hits
        return np.unique(np.searchsorted(hits, np.multiply(shares, hits[-1])))

    def _bins(self) -> list[CalibrationBin]:
        """Cut bins of equal expected hits, so that a rare label's few high scores stay apart."""
        ranking = self.ranking
        weights, hits = (np.diff(sums, prepend=0) for sums in (ranking.alerts, ranking.hits))
        expected = ranking.thresholds * weights
        middles = (np.cumsum(expected) - expected / 2) / (expected.sum() or 1)
        which = np.minimum(middles * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.int64)
        sums = (np.bincount(which, values).tolist() for values in (expected, hits, weights))
        return [CalibrationBin(e / w, h / w, w) for e, h, w in zip(*sums, strict=True) if w]


def _rounded_down(probability: float) -> str:
    """Round down to three digits of the distance from 0 or 1, with at most nine decimals."""
    exact = Decimal(repr(probability))
    decimals = min(max(2 - min(exact, 1 - exact).adjusted(), 3), 9)
    return f"{exact.quantize(Decimal(10) ** -decimals, ROUND_FLOOR):f}"


class QuantityAxis(Axis):
    """An axis for numbers of any size. Its ticks count in ``unit`` from ``origin``."""

    def __init__(self, low: float, high: float) -> None:
        span = (high - low) or abs(high) or 1.0
        exponent = math.floor(math.log10(span))
        self.origin = round(low, -exponent - 1) if abs(low) > 50 * span else 0.0
        self.unit = 1.0 if -2 <= exponent <= 3 + (abs(high) < 1e5) else 10.0 ** (exponent // 3 * 3)
        super().__init__(self.reduced(low), self.reduced(high))

    @classmethod
    def holding(cls, *samples: HostArray) -> "QuantityAxis":
        shares = [BEYOND_AXIS, 1 - BEYOND_AXIS]
        ends = np.array([np.quantile(values, shares, method="nearest") for values in samples])
        return cls(float(ends.min()), float(ends.max()))

    def reduced(self, value: float) -> float:
        return (value - self.origin) / self.unit

    def title(self, name: str) -> str:
        name += f" less {significant(self.origin, 15)}" * bool(self.origin)
        return name + f", in units of {self.unit:,g}" * (self.unit != 1)

    def cells(self, values: HostArray) -> HostArray:
        """The index of the grid cell that each value falls in."""
        shares = ((values - self.origin) / self.unit - self.ticks[0]) / np.ptp(self.ticks)
        return np.asarray(np.clip(shares * N_CELLS, 0, N_CELLS - 1).astype(np.int64))


class Group(NamedTuple):
    """The weight and the means of the rows in one decile of the predictions."""

    weight: float
    predicted: float
    actual: float
    absolute_error: float


class Residuals:
    """A regression model's plots of actual against predicted values, and of the residuals."""

    side = 100 / N_CELLS

    def __init__(self, estimates: Estimates) -> None:
        self.estimates = estimates
        self.target = QuantityAxis.holding(estimates.actual, estimates.predicted)
        self.prediction = QuantityAxis.holding(estimates.predicted)
        self.residual = QuantityAxis.holding(estimates.residuals, np.zeros(1))
        by_cell = np.bincount(self.residual.cells(estimates.residuals), estimates.weights, N_CELLS)
        self.histogram = (by_cell / by_cell.sum()).tolist()
        self.share = Axis(0, max(self.histogram))

    def density(
        self, across: QuantityAxis, up: QuantityAxis, values: HostArray
    ) -> Iterator[tuple[float, float, float]]:
        """Plot ``values`` against the predictions: yield each used cell's left, top and opacity."""
        cells = across.cells(self.estimates.predicted) * N_CELLS + up.cells(values)
        weights = np.bincount(cells, self.estimates.weights)
        opacities = 0.12 + 0.78 * np.sqrt(weights / weights.max())
        for cell in np.flatnonzero(weights).tolist():
            column, row = divmod(cell, N_CELLS)
            yield column * self.side, 100 - (row + 1) * self.side, round(float(opacities[cell]), 2)

    def groups(self) -> list[Group]:
        """Group the rows by decile. Equal predictions stay together, so there may be fewer."""
        _, actual, predicted, weights, *_ = self.estimates
        shares = np.arange(1, N_GROUPS) / N_GROUPS
        cuts = np.quantile(predicted, shares, weights=weights, method="inverted_cdf")
        group_of_row = np.searchsorted(cuts, predicted)
        columns = predicted, actual, np.abs(actual - predicted)
        return [
            Group(float(weights[rows].sum()), *(mean(c[rows], weights[rows]) for c in columns))
            for rows in (group_of_row == group for group in np.unique(group_of_row))
        ]


class Step(NamedTuple):
    entry: Entry
    left: float
    width: float
    tick: str
    """The threshold at its right edge, if there is room to print it."""


class Steps:
    """The scorecard as a chart for each column. All share one scale, so they can be compared."""

    def __init__(self, model: Model, label: Label | None) -> None:
        self.card = scorecard(model, label)
        self.columns = {
            name: entries
            for name, entries in self.card.by_column.items()
            if not any(c.terms and c.column for entry in entries for c in entry.conditions)
        }
        points = [entry.points for entries in self.columns.values() for entry in entries]
        self.low, self.high = min([0, *points]), max([0, *points])

    @classmethod
    def of(cls, model: Model, label: Label | None) -> "Steps | None":
        """Return None for a model that has no bins to draw."""
        steps = cls(model, label) if has_card(model) else None
        return steps if steps and steps.columns else None

    def place(self, points: float) -> float:
        return round(100 * (points - self.low) / ((self.high - self.low) or 1), 2)

    def across(self, entries: Sequence[Entry]) -> list[Step]:
        """Lay an ordered column's intervals side by side. Any other column gives no steps.

        The missing values follow them if training had any, or if they have points.
        """
        *known, missing = entries
        edges = [_upper_edge(entry) for entry in known[:-1]]
        if not edges or None in edges:
            return []
        shown = [*known, *[missing] * bool(missing.share or missing.points)]
        ticks = list(map(spell_value, edges))
        every = math.ceil((max(map(len, ticks)) + 1) * len(shown) / _CHARACTERS_ACROSS)
        ticks = [tick * (n % every == 0) for n, tick in enumerate(ticks)] + ["", ""]
        width = 100 / len(shown)
        return [
            Step(entry, round(n * width, 2), round(width, 2), ticks[n])
            for n, entry in enumerate(shown)
        ]

    @staticmethod
    def caption(name: str, entry: Entry) -> str:
        """Word a bin without the name of its column, which the heading gives."""
        match entry.conditions:
            case (Equality(negated=True) | OneOf(negated=True),):
                return "any other"
            case (Missing(),):
                return "missing"
        rest = entry.text.removeprefix(spell_name(name)).lstrip()
        return rest.removeprefix("== ").removeprefix("IN ") or entry.text

    @staticmethod
    def is_missing(entry: Entry) -> bool:
        return any(isinstance(condition, Missing) for condition in entry.conditions)


def _upper_edge(entry: Entry) -> Any:
    match entry.conditions:
        case (Threshold(value=edge),) | (Within(value=(_, edge)),):
            return edge
    return None
