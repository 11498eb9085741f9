"""Scoring a regression model: its predictions on each fold, and their summary."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.encoding.inputs.cells import on_host
from gpurules.encoding.labels.quantities import read_quantities
from gpurules.encoding.labels.weights import row_weights
from gpurules.errors import InputError
from gpurules.evaluation.applying import choices_and_probabilities, rules_of
from gpurules.evaluation.metrics.labels import NOTHING_TO_SCORE, require_same_rows
from gpurules.evaluation.tables import figure, listing
from gpurules.printable import significant
from gpurules.rules import Model


class Estimates(NamedTuple):
    """What one model predicts for the rows that have a target and a weight above 0."""

    rows: HostArray
    """The positions of those rows in ``X``."""
    actual: HostArray
    predicted: HostArray
    weights: HostArray
    rules: int
    conditions: int
    unlabelled: int

    @classmethod
    def of(cls, model: Model, predicted: HostArray, y: Any, sample_weight: Any) -> "Estimates":
        """Keep the rows that count. ``predicted`` covers every row, while ``y`` may have gaps."""
        actual, weights = targets_and_weights(y, sample_weight)
        require_same_rows(len(predicted), len(actual))
        rows, unlabelled = np.flatnonzero(weights), int(np.isnan(actual).sum())
        return cls(
            rows, actual[rows], predicted[rows], weights[rows], len(model), model.size, unlabelled
        )

    @property
    def residuals(self) -> HostArray:
        return np.asarray(self.actual - self.predicted)

    @property
    def digits(self) -> int:
        """The significant digits that tell targets apart: more if they lie far from 0."""
        low, high = np.quantile(self.actual, [0.1, 0.9])
        size = max(abs(low), abs(high)) / (high - low) if high > low else 1
        return min(4 + max(round(np.log10(size)), 0), 15)

    def worst_first(self) -> HostArray:
        """Indices into these arrays, from the largest absolute residual to the smallest."""
        return np.argsort(-np.abs(self.residuals), stable=True)


@dataclass(frozen=True)
class RegressionSummary:
    """A regression model's scores. The errors are in the target's unit."""

    total: float
    """The weight of the rows."""
    r2: float | None
    """The share of the target's variance that the model explains. ``None`` if it has none."""
    root_mean_squared_error: float
    mean_absolute_error: float
    mean_residual: float
    """The mean of actual less predicted, which is above 0 where the model predicts too little."""
    rules: float
    """The number of rules, START aside. In cross-validation, the mean over the folds."""
    conditions: float
    unlabelled: int = 0
    """How many rows had no target, and were left out."""

    def to_dict(self) -> dict[str, Any]:
        """The unrounded figures, as plain data for ``json.dumps``."""
        return asdict(self)

    def columns(self) -> dict[str, str]:
        """The main figures, rounded, for a table that sets models side by side."""
        return {
            "R²": "-" if self.r2 is None else f"{self.r2:.3f}",
            "RMSE": significant(self.root_mean_squared_error),
            "MAE": significant(self.mean_absolute_error),
        }

    def __str__(self) -> str:
        lines = {
            "R²": "undefined: the target is constant" if self.r2 is None else figure(self.r2),
            "Root mean squared error": significant(self.root_mean_squared_error),
            "Mean absolute error": significant(self.mean_absolute_error),
            "Mean residual": significant(self.mean_residual),
            "Total": figure(self.total),
            "Unlabelled, left out": str(self.unlabelled or ""),
            "Rules": f"{figure(self.rules)} ({figure(self.conditions)} conditions)",
        }
        return listing(lines)


def targets_and_weights(y: Any, sample_weight: Any) -> tuple[HostArray, HostArray]:
    """Each row's target and weight, which are NaN and 0 where the target is missing."""
    targets = read_quantities(y)
    is_known, weights = ~np.isnan(targets), np.zeros(len(targets))
    if np.shape(sample_weight) == targets.shape:
        sample_weight = on_host(sample_weight)[is_known]
    weights[is_known] = row_weights(sample_weight, int(is_known.sum()))
    return targets, weights


def estimates_of(model: Any, X: Any, y: Any, sample_weight: Any) -> Estimates:
    predicted, _ = choices_and_probabilities(model, X)
    return Estimates.of(rules_of(model), predicted, y, sample_weight)


def summarise_estimates(folds: Sequence[Estimates]) -> RegressionSummary:
    """Pool the rows of the folds."""
    columns = zip(*((fold.actual, fold.residuals, fold.weights) for fold in folds), strict=True)
    actual, residuals, weights = map(np.concatenate, columns)
    if not len(actual):
        raise InputError(NOTHING_TO_SCORE)
    shifted = actual - actual[0]  # The mean of a constant is then exactly that constant.
    spread = root_mean_square(shifted - mean(shifted, weights), weights)
    error = root_mean_square(residuals, weights)
    return RegressionSummary(
        total=float(weights.sum()),
        r2=1 - (error / spread) * (error / spread) if spread else None,
        root_mean_squared_error=error,
        mean_absolute_error=mean(np.abs(residuals), weights),
        mean_residual=mean(residuals, weights),
        rules=fmean(fold.rules for fold in folds),
        conditions=fmean(fold.conditions for fold in folds),
        unlabelled=sum(fold.unlabelled for fold in folds),
    )


def mean(values: HostArray, weights: HostArray) -> float:
    return float(values @ (weights / weights.sum()))


def root_mean_square(values: HostArray, weights: HostArray) -> float:
    """The values are scaled first, since their squares could overflow or vanish."""
    largest = float(np.abs(values).max())
    return largest and largest * float(np.sqrt(mean(np.square(values / largest), weights)))
