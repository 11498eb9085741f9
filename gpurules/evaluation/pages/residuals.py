"""The charts of a regression model's report. Positions are per cent of a chart's frame."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.evaluation.metrics.regression import Estimates, mean
from gpurules.evaluation.pages.curve import Axis
from gpurules.printable import significant

N_CELLS = 40
"""A chart shades so many cells along each side, so that its size does not grow with the rows."""
N_GROUPS = 10
BEYOND_AXIS = 0.002
"""The share of the rows that may lie beyond each end of an axis. They are drawn at its edge."""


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
        """The cell of each value, from 0."""
        shares = ((values - self.origin) / self.unit - self.ticks[0]) / np.ptp(self.ticks)
        return np.asarray(np.clip(shares * N_CELLS, 0, N_CELLS - 1).astype(np.int64))


class Group(NamedTuple):
    """The rows with about a tenth of the predictions."""

    weight: float
    predicted: float
    actual: float
    absolute_error: float


class Residuals:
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
        """The left, top and opacity of each cell that has rows, of ``values`` by prediction."""
        cells = across.cells(self.estimates.predicted) * N_CELLS + up.cells(values)
        weights = np.bincount(cells, self.estimates.weights)
        opacities = 0.12 + 0.78 * np.sqrt(weights / weights.max())
        for cell in np.flatnonzero(weights).tolist():
            column, row = divmod(cell, N_CELLS)
            yield column * self.side, 100 - (row + 1) * self.side, round(float(opacities[cell]), 2)

    def groups(self) -> list[Group]:
        """In rising order. Equal predictions stay together, so there may be fewer groups."""
        _, actual, predicted, weights, *_ = self.estimates
        shares = np.arange(1, N_GROUPS) / N_GROUPS
        cuts = np.quantile(predicted, shares, weights=weights, method="inverted_cdf")
        group_of_row = np.searchsorted(cuts, predicted)
        columns = predicted, actual, np.abs(actual - predicted)
        return [
            Group(float(weights[rows].sum()), *(mean(c[rows], weights[rows]) for c in columns))
            for rows in (group_of_row == group for group in np.unique(group_of_row))
        ]
