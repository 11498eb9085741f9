"""Reads a regression's target, and encodes it as fixed-point values and as strata.

The strata stand in for classes wherever the encoder needs those, as in choosing bins. A target is
*huge* if it lies so far from the median that it needs a scale of its own. All others are *usual*.
"""

import math
import numbers
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import Labels
from gpurules.backends.losses import UNIT_TARGET
from gpurules.encoding.inputs.cells import is_missing, on_host
from gpurules.encoding.inputs.spelled import as_floats
from gpurules.encoding.labels.targets import Targets, require_labels, warn_of_column_vector
from gpurules.encoding.labels.weights import RowWeights, encode_weights
from gpurules.errors import InputError, RuleWarning
from gpurules.printable import counted

N_STRATA = 4
"""The usual targets are divided into this many strata at quantiles. Huge ones form another."""
USUAL_SHARE = 0.95
"""A target's spread is measured with its deviations capped at this quantile."""
MOST_SPREADS = 1000
"""A value this many spreads from the median is huge, as it would leave the others too few bits."""
OUTWEIGHING = 100
"""A value is also huge if its square is this many times the sum of all the usual squares."""
MOST_STRAYS, GAP = 10, 4
"""Up to 10 values are also huge if they lie 4 times as far from the median as all the others.

They are too few to learn from, yet they would pass for noise that drowns every rule.
"""
WIDEST_RATIO = 1e12
"""An exact sum has 15 digits. Beside an amount this many times larger, the others keep three."""


def read_quantities(y: Any) -> HostArray:
    """Return a float64 for each row, with NaN for a missing target. Strings may spell numbers."""
    if y is None:
        raise InputError("Learning rules requires y to be passed, but the target y is None.")
    try:
        array = np.array(y, object) if isinstance(y, list | tuple) else on_host(y)
    except ValueError as error:
        raise InputError(f"y must hold one number a row: {error}") from None
    if np.ma.isMaskedArray(y):
        array = np.array(y.tolist(), object)
    if array.ndim == 2 and array.shape[1] == 1:
        warn_of_column_vector()
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"y should be a 1d array of numbers, not of shape {array.shape}.")
    if array.dtype.kind in "cmM":
        cause = "Complex data" if array.dtype.kind == "c" else "Dates and durations are"
        raise InputError(f"{cause} not supported in y. Give a number, such as one of seconds.")
    values = _of_objects(array) if array.dtype.kind == "O" else as_floats("y", array)
    if np.isinf(values).any():
        raise InputError(f"y contains infinity in row {np.isinf(values).argmax()}, counted from 0.")
    return values


def _of_objects(cells: HostArray) -> HostArray:
    cells = np.array([None if is_missing(cell) else cell for cell in cells.tolist()], object)
    kinds = set(map(type, cells.tolist())) - {type(None)}
    if odd := [kind for kind in kinds if not issubclass(kind, numbers.Number | np.bool_ | str)]:
        raise InputError(f"Unknown label type: y must hold numbers, not {odd[0].__name__}.")
    try:
        has_text = any(issubclass(kind, str) for kind in kinds)
        return as_floats("y", cells) if has_text else cells.astype(np.float64)
    except (OverflowError, TypeError) as error:
        raise InputError(f"y must hold real numbers that a float can hold: {error}.") from None


def encode_quantities(y: HostArray, sample_weight: Any) -> tuple["Quantities", RowWeights]:
    """Encode the result of `read_quantities`, from which missing values have been dropped."""
    weights = encode_weights(sample_weight, None, require_labels(one_stratum(len(y))))
    return TargetScale.of(Distribution.of(y, weights.repeats)).encode(y, weights)


def one_stratum(n_rows: int) -> Targets:
    """Put all the rows in one stratum.

    The weights are found so, since the strata depend on them.
    """
    labels = Labels(np.arange(n_rows), np.zeros(n_rows, np.int64), 1)
    return Targets(np.arange(1), labels, "single", n_rows)


class Distribution(NamedTuple):
    """The distinct values of a target in rising order, and how many rows have each."""

    values: HostArray
    counts: HostArray

    @classmethod
    def of(cls, values: HostArray, repeats: HostArray) -> "Distribution":
        """Count each row ``repeats`` times, which may be 0."""
        if (repeats == 1).all():
            return cls(*np.unique(values, return_counts=True))
        distinct, which = np.unique(values[repeats > 0], return_inverse=True)
        return cls(distinct, np.bincount(which, repeats[repeats > 0]).astype(np.int64))

    @classmethod
    def joined(cls, parts: Sequence["Distribution"]) -> "Distribution":
        return cls.of(*map(np.concatenate, zip(*parts, strict=True)))

    def quantiles(self, shares: Any) -> HostArray:
        ranks = np.cumsum(self.counts)
        return np.asarray(self.values[np.searchsorted(ranks, np.multiply(shares, ranks[-1]))])

    def excess_kurtosis(self) -> float:
        """The kurtosis less 3, rounded so that the target's unit cannot change it."""
        shares = self.counts / self.counts.sum()

        def mean(values: HostArray) -> float:
            return float(np.cumsum(shares * values)[-1])  # The order of NumPy's sum is not fixed.

        squares = np.square(self.values - mean(self.values))
        return round(mean(np.square(squares)) / max(mean(squares) ** 2, 1e-300) - 3, 1)


class TargetScale(NamedTuple):
    """A row's target is ``origin + unit * value / UNIT_TARGET``, or ``huge_unit`` if huge.

    A few huge targets thus take no precision from the rest. Only quantiles and extremes go into
    the scale, so the values stay the same when the target is shifted, stretched or partitioned.
    """

    origin: float
    """The median."""
    unit: float
    huge_unit: float
    lowest: float
    highest: float
    """The usual targets lie between these two."""
    cuts: tuple[float, ...]
    """The highest target of each stratum of usual rows, but for the last."""
    kurtosis: float
    """The excess kurtosis of the usual targets."""
    n_huge: int
    farthest: float
    """The target that lies farthest from the median."""

    @classmethod
    def of(cls, targets: Distribution) -> "TargetScale":
        origin = float(targets.quantiles(0.5))
        with np.errstate(over="ignore"):
            distances = abs(targets.values - origin)
        farthest = int(distances.argmax())
        if not distances[farthest] < 1e300:
            raise InputError(f"y holds {targets.values[farthest]:g}, which is too large to add up.")
        is_usual = distances <= _usual_reach(distances, targets.counts)
        usual = Distribution(targets.values[is_usual], targets.counts[is_usual])
        cuts = usual.quantiles(np.arange(1, N_STRATA) / N_STRATA)
        cuts = usual.values if len(usual.values) <= N_STRATA else np.unique(cuts)
        # A constant target has no spread, so it gets a unit that keeps all its digits.
        reach = float(distances[is_usual].max()) or abs(origin) / 1e9 or 1.0
        return cls(
            origin,
            reach,
            max(float(distances[farthest]), reach),
            float(usual.values[0]),
            float(usual.values[-1]),
            tuple(cuts[cuts < usual.values[-1]].tolist()),
            Distribution((usual.values - origin) / reach, usual.counts).excess_kurtosis(),
            int(targets.counts[~is_usual].sum()),
            float(targets.values[farthest]),
        )

    @property
    def n_usual_strata(self) -> int:
        return len(self.cuts) + 1

    @property
    def has_room_for_huge(self) -> bool:
        """Whether amounts for the huge targets would leave enough digits for the usual ones."""
        return self.unit < self.huge_unit <= self.unit * WIDEST_RATIO

    def is_huge(self, y: HostArray) -> HostArray:
        return (y < self.lowest) | (y > self.highest)

    def warn_of_left_out(self, n_rows: int) -> None:
        why = "which no rule tells from the others"
        if not self.has_room_for_huge:
            why = "for which amounts would round the others to nothing"
        message = (
            f"left out {counted(n_rows, 'row')} whose y is huge, and {why}. The others lie from "
            f"{self.lowest:g} to {self.highest:g}. If values such as {self.farthest:g} are real, "
            "fit the logarithm of y."
        )
        warnings.warn(message, RuleWarning, stacklevel=5)

    def encode(self, y: HostArray, weights: RowWeights) -> tuple["Quantities", RowWeights]:
        strata, units = np.zeros(len(y), np.int64), np.array(self.unit)
        for cut in self.cuts:
            strata += y > cut
        if self.n_huge:
            is_huge = self.is_huge(y)
            strata[is_huge], units = self.n_usual_strata, np.where(is_huge, self.huge_unit, units)
        # A row of weight 0 had no say in the scale, and may lie beyond it.
        with np.errstate(over="ignore"):
            values = np.clip((y - self.origin) / units, -1, 1) * UNIT_TARGET
        n_strata = self.n_usual_strata + bool(self.n_huge)
        labels = Labels(np.arange(len(y)), strata, n_strata, np.rint(values).astype(np.int32))
        targets = Quantities(np.arange(n_strata), labels, "single", len(y), scale=self)
        return targets, replace(weights, class_factors=(1.0,) * n_strata)


@dataclass(frozen=True, kw_only=True)
class Quantities(Targets):
    """The targets of a regression. Their classes are the strata."""

    scale: TargetScale


def _usual_reach(distances: HostArray, counts: HostArray) -> float:
    """Return how far from the median a target may lie without being huge.

    Targets at the median are left out, since most claims or purchases may be exactly 0.
    """
    if not (is_off := distances > 0).any():
        return 0.0
    # The distances fall and then rise, so a stable sort only has to merge two runs.
    order = np.argsort(distances, kind="stable")[np.count_nonzero(~is_off) :]
    off = Distribution(distances[order], counts[order])
    cut_off, n_rows = float(off.quantiles(USUAL_SHARE)), int(off.counts.sum())
    squares = np.minimum(off.values / cut_off, 1) ** 2 * off.counts
    spread = cut_off * math.sqrt(np.cumsum(squares)[-1] / n_rows)
    reach = spread * min(MOST_SPREADS, math.sqrt(OUTWEIGHING * n_rows))
    # Among a handful of rows, a gap is no surprise.
    are_few = n_rows - np.cumsum(off.counts[:-1]) <= min(MOST_STRAYS, n_rows / 10)
    before_gaps = off.values[:-1][are_few & (off.values[1:] > GAP * off.values[:-1])]
    return float(before_gaps.min(initial=reach))
