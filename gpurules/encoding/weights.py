"""Row and class weights as fixed-point integers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.matrix import Weights
from gpurules.encoding.spelled import as_floats
from gpurules.encoding.targets import Targets
from gpurules.encoding.values import on_host
from gpurules.errors import InputError

_WEIGHT_BITS = 30
_SUM_BITS = 53


@dataclass(frozen=True)
class RowWeights(Weights):
    """Weights in rows, as learners count their thresholds and priors."""

    scale: float = 1.0
    """What one row weighs in the user's terms."""


def encode_weights(
    sample_weight: Any, class_weight: Any, targets: Targets, copies: HostArray | None = None
) -> RowWeights:
    """Each row's ``sample_weight`` times the mean ``class_weight`` of its labels.

    Whole numbers are repeats, once a common factor is taken out. Other weights only share out the
    evidence that there is, so that their scale does not matter. A row may stand for ``copies``
    equal rows, and then gets the weight of one of them.
    """
    given = weights = row_weights(sample_weight, targets.n_rows)
    copies = np.broadcast_to(1 if copies is None else copies, targets.n_rows)
    if class_weight is not None and given.any():
        with np.errstate(over="ignore"):
            factors = _class_factors(class_weight, given, copies, targets)
            weights = given * _row_factors(factors, targets)
        weights = _checked("sample_weight times class_weight", weights)
    if not weights.any():
        raise InputError("Every weight is zero, so there are no rows to learn from.")
    is_balanced = isinstance(class_weight, str) and not np.array_equal(weights, given)
    # Balancing adds no rows, even if it happens to give whole numbers.
    if not is_balanced and (repeats := _as_repeats(weights, copies)):
        return repeats
    repeats = _as_repeats(given, copies)
    shares = _as_shares(weights, copies, _effective_rows(weights, copies, repeats))
    if is_balanced and targets.form == "single":
        _break_ties(shares.units, copies, targets.labels.classes)
    return shares


def _checked(name: str, given: Any) -> HostArray:
    try:
        weights = as_floats(name, on_host(given))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    if not np.isfinite(weights).all():
        raise InputError(f"{name} contains NaN or infinity.")
    if (weights < 0).any():
        raise InputError(f"{name} contains a negative weight, {weights.min()}.")
    return weights


def row_weights(sample_weight: Any, n_rows: int) -> HostArray:
    weights = _checked("sample_weight", 1 if sample_weight is None else sample_weight)
    if weights.shape not in ((), (n_rows,)):
        raise InputError(
            f"sample_weight has shape {weights.shape}, but needs one number for each of "
            f"the {n_rows} rows."
        )
    return np.broadcast_to(weights, n_rows)


def _class_factors(
    class_weight: Any, weights: HostArray, copies: HostArray, targets: Targets
) -> HostArray:
    if isinstance(class_weight, Mapping):
        return _named_factors(class_weight, targets.classes.tolist())
    if not (isinstance(class_weight, str) and class_weight == "balanced"):
        raise InputError(
            f'class_weight must be None, "balanced" or a dict by label, not {class_weight!r}.'
        )
    labels = targets.labels
    # Integer totals do not depend on the order of the rows.
    units = (_as_repeats(weights, copies) or _as_shares(weights, copies, 1)).units * copies
    totals = np.bincount(labels.classes, units[labels.rows], labels.n_classes)
    shares = np.count_nonzero(totals) * totals
    factors: HostArray = totals.sum() / np.maximum(shares, 1)
    return factors


def _named_factors(class_weight: Mapping[Any, Any], classes: list[Any]) -> HostArray:
    # A fold may lack a class, so an unknown key is a mistake only if a class goes without.
    unknown = set(class_weight) - set(classes)
    unnamed = [label for label in classes if label not in class_weight]
    if unknown and unnamed:
        raise InputError(
            f"class_weight names {sorted(unknown, key=str)}, which y does not hold. "
            f"The classes, {unnamed[:10]}, are not in class_weight."
        )
    return _checked("class_weight", [class_weight.get(label, 1) for label in classes])


def _row_factors(class_factors: HostArray, targets: Targets) -> HostArray:
    labels = targets.labels
    sums = np.bincount(labels.rows, class_factors[labels.classes], targets.n_rows)
    counts = np.bincount(labels.rows, minlength=targets.n_rows)
    return np.where(counts > 0, sums / np.maximum(counts, 1), 1.0)


def _as_repeats(weights: HostArray, copies: HostArray) -> RowWeights | None:
    """None unless the weights that count are all equal, or whole numbers that fit."""
    largest = float(weights.max())
    if ((weights == largest) | (weights == 0)).all():
        return RowWeights((weights > 0).astype(np.int32), scale=largest)
    if largest >= 2**_SUM_BITS or (weights != np.floor(weights)).any():
        return None
    scale = float(np.gcd.reduce(weights.astype(np.int64)))
    if largest / scale > 2**_WEIGHT_BITS or (weights * copies).sum() / scale >= 2**_SUM_BITS:
        return None
    return RowWeights((weights / scale).astype(np.int32), scale=scale)


def _effective_rows(weights: HostArray, copies: HostArray, repeats: Weights | None) -> int:
    """Kish's sample size: how many rows of equal weight would be as much evidence."""
    times = np.maximum(repeats.units, 1) if repeats else 1
    values, which = np.unique(weights / weights.max() / times, return_inverse=True)
    sizes = np.bincount(which, copies * times)
    return max(1, round(float((sizes * values).sum() ** 2 / (sizes * values**2).sum())))


def _as_shares(weights: HostArray, copies: HostArray, n_rows: int) -> RowWeights:
    """Scale the weights so that they add up to ``n_rows``, or to at most 0.1% more."""
    decade = max(10.0 ** math.floor(math.log10(weights.max())), math.ulp(0.0))
    scaled = weights / decade
    # Summed by value, so that neither the order of the rows nor their grouping changes a bit.
    values, which = np.unique(scaled, return_inverse=True)
    rows_a_decade = n_rows / float((values * np.bincount(which, copies)).sum())
    bits = min(_WEIGHT_BITS, _SUM_BITS - int(copies[weights > 0].sum()).bit_length())
    unit = math.ldexp(1.0, math.frexp(scaled.max() * rows_a_decade * 1.001)[1] - bits)
    # A round number of units keeps short decimals exact: three rows of 0.1 tie with one of 0.3.
    step = 10.0 ** (math.floor(math.log10(rows_a_decade / unit)) - 3)
    units_a_decade = math.ceil(rows_a_decade / unit / step) * step
    units = np.maximum(np.rint(scaled * units_a_decade), weights > 0).astype(np.int32)
    return RowWeights(units, unit, decade / (units_a_decade * unit))


def _break_ties(units: HostArray, copies: HostArray, classes: HostArray) -> None:
    """Balanced classes differ by rounding. Trim them in place so that none outweighs an earlier."""
    totals, sizes = np.bincount(classes, units * copies), np.bincount(classes, (units > 1) * copies)
    trims, limit = np.zeros(len(totals), np.int32), math.inf
    for k in np.flatnonzero(sizes):
        trims[k] = math.ceil(max(totals[k] - limit, 0) / sizes[k])
        limit = totals[k] - trims[k] * sizes[k]
    np.maximum(units - trims[classes], units > 0, out=units)
