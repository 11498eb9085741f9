"""Turns sample weights and class weights into fixed-point integers.

Weights may be counts of repeated rows, or may only say which rows matter more. Counts are kept as
they are. Other weights are scaled to add up to the effective sample size, so that they give no more
evidence than the rows hold.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import Weights
from gpurules.encoding.inputs.cells import on_host
from gpurules.encoding.inputs.spelled import as_floats
from gpurules.encoding.labels.targets import Targets
from gpurules.errors import InputError

_OUTLIERS = 20  # One row in this many may have an outlying weight.
_CAP = 3  # Log-normal survey weights seldom exceed this multiple of their root sum of squares.


_STRAYS = 50  # One row in this many may be too light to set the weight of a single row.
_LARGEST_SMALL = 9
_ENOUGH_SMALL = 0.25  # This share of the heavier rows must be small multiples of the lightest.


_WEIGHT_BITS = 30
_SUM_BITS = 53


@dataclass(frozen=True, kw_only=True)
class RowWeights(Weights):
    """Row weights in units of one row, which is what the learners' thresholds and priors count."""

    scale: float
    """The weight of one row in the user's units."""
    repeats: HostArray
    """int32: how often each row is repeated, before class weights. A row that is left out has 0."""
    class_factors: tuple[float, ...]
    """The factor by which the weights of each class were multiplied."""
    count_unit: float | None = None
    """The sample weight of a single row if the sample weights are repeats, and otherwise None."""
    may_be_counts: bool = False
    """Whether the sample weights are whole numbers, of which some are over 1."""


class Labelled(NamedTuple):
    """The targets and the weights of the rows of one part of the data."""

    targets: Targets
    weights: RowWeights


def unweighted(n_rows: int, n_classes: int = 0) -> RowWeights:
    ones = np.ones(n_rows, np.int32)
    return RowWeights(ones, scale=1.0, repeats=ones, class_factors=(1.0,) * n_classes)


def encode_weights(
    sample_weight: Any, class_weight: Any, targets: Targets, copies: HostArray | None = None
) -> RowWeights:
    """Give each row its ``sample_weight`` times the mean ``class_weight`` of its labels.

    The weights add up to the effective sample size, in which a row is repeated as far as its sample
    weight is a count. A row may stand for ``copies`` equal rows, and then gets the weight of one of
    them.
    """
    if sample_weight is None and class_weight is None:
        return unweighted(targets.n_rows, len(targets.classes))
    if sample_weight is None and copies is None and targets.form == "single":
        return _by_class_alone(class_weight, targets)
    given = weights = row_weights(sample_weight, targets.n_rows)
    copies = np.broadcast_to(1 if copies is None else copies, targets.n_rows)
    factors, by_row = np.ones(len(targets.classes)), np.broadcast_to(1.0, targets.n_rows)
    if class_weight is not None and given.any():
        with np.errstate(over="ignore"):
            factors = _class_factors(class_weight, given, copies, targets)
            by_row = _row_factors(factors, targets)
            weights = _checked("sample_weight times class_weight", given * by_row)
    if not weights.any():
        raise InputError("Every weight is zero, so there are no rows to learn from.")
    counted, repeats = weights > 0, np.zeros(targets.n_rows)
    lightest, repeats[counted] = lightest_and_repeats(given[counted], copies[counted])
    whole = np.clip(np.rint(repeats), counted, 2**_WEIGHT_BITS).astype(np.int32)
    unit, scale = 1.0, lightest * float(by_row[counted.argmax()])
    if _are_repeats(weights, whole, scale, copies):
        units = whole
    else:
        classes = targets.labels.classes if targets.form == "single" else np.zeros_like(whole)
        counted_rows = (a[counted] for a in (weights, given, copies, repeats, classes))
        n_rows = _effective_rows(*counted_rows)
        units, unit, scale = _as_shares(weights, copies, n_rows)
        if isinstance(class_weight, str) and targets.form == "single":
            _break_ties(units, copies, targets.labels.classes)
    return RowWeights(
        units,
        unit,
        scale=scale,
        repeats=whole,
        class_factors=tuple(factors.tolist()),
        count_unit=lightest if _are_repeats(given * counted, whole, lightest, copies) else None,
        may_be_counts=bool(given[counted].max() > 1 and (given == np.rint(given))[counted].all()),
    )


def _by_class_alone(class_weight: Any, targets: Targets) -> RowWeights:
    """Weigh one row of each class, since all the rows of a class get the same weight."""
    classes = targets.labels.classes
    sizes = np.bincount(classes)
    present = np.flatnonzero(sizes)
    labels = replace(targets.labels, rows=np.arange(len(present)), classes=present)
    shown = replace(targets, labels=labels, n_rows=len(present))
    weights = encode_weights(None, class_weight, shown, sizes[present])
    place = np.cumsum(sizes > 0) - 1
    return replace(
        weights, units=weights.units[place][classes], repeats=weights.repeats[place][classes]
    )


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
    units = encode_weights(weights, None, targets, copies).units * copies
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


def _are_repeats(weights: HostArray, repeats: HostArray, scale: float, copies: HostArray) -> bool:
    with np.errstate(over="ignore"):
        agree = np.allclose(weights, repeats * scale, rtol=1e-9, atol=0)
    return agree and (repeats * copies).sum(dtype=np.float64) < 2**_SUM_BITS


def _effective_rows(
    weights: HostArray, given: HostArray, copies: HostArray, repeats: HostArray, classes: HostArray
) -> int:
    """Return Kish's effective sample size: how many rows of equal weight give as much evidence.

    The weight of one such row is found without the outliers, which then add their weight on top.
    """
    shares = weights / weights.max()
    usual = shares * _by_class(given / repeats, copies, classes)
    # The bound keeps the fixed-point unit under one row.
    most_rows = 2 ** (_WEIGHT_BITS - 1)
    squares = max(_total(usual**2 / repeats, copies), math.ulp(0.0))
    rows_a_share = min(_total(usual, copies) / squares, most_rows)
    return max(1, round(_total(shares, copies) * rows_a_share))


def _by_class(weights: HostArray, copies: HostArray, classes: HostArray) -> HostArray:
    """Apply `usual_parts` within each class, since weights that balance a class are no outliers."""
    parts, order = np.ones(len(weights)), np.argsort(classes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        parts[rows] = usual_parts(weights[rows], copies[rows])
    return parts


def _total(values: HostArray, copies: HostArray) -> float:
    """Sum by distinct value, so that neither the order nor the grouping of rows changes a bit."""
    distinct, which = np.unique(values, return_inverse=True)
    return float((distinct * np.bincount(which, copies)).sum())


def _as_shares(
    weights: HostArray, copies: HostArray, n_rows: int
) -> tuple[HostArray, float, float]:
    """Return the units, unit and scale of weights that add up to ``n_rows``, or up to 0.1% more."""
    decade = max(10.0 ** math.floor(math.log10(weights.max())), math.ulp(0.0))
    scaled = weights / decade
    rows_a_decade = n_rows / _total(scaled, copies)
    bits = min(_WEIGHT_BITS, _SUM_BITS - int(copies[weights > 0].sum()).bit_length())
    unit = math.ldexp(1.0, math.frexp(scaled.max() * rows_a_decade * 1.001)[1] - bits)
    # A round number of units keeps short decimals exact: three rows of 0.1 tie with one of 0.3.
    step = 10.0 ** (math.floor(math.log10(rows_a_decade / unit)) - 3)
    units_a_decade = math.ceil(rows_a_decade / unit / step) * step
    units = np.maximum(np.rint(scaled * units_a_decade), weights > 0).astype(np.int32)
    return units, unit, decade / (units_a_decade * unit)


def _break_ties(units: HostArray, copies: HostArray, classes: HostArray) -> None:
    """Trim balanced weights in place, so that rounding lets no class outweigh an earlier one."""
    totals, sizes = np.bincount(classes, units * copies), np.bincount(classes, (units > 1) * copies)
    trims, limit = np.zeros(len(totals), np.int32), math.inf
    for k in np.flatnonzero(sizes):
        trims[k] = math.ceil(max(totals[k] - limit, 0) / sizes[k])
        limit = totals[k] - trims[k] * sizes[k]
    np.maximum(units - trims[classes], units > 0, out=units)


def lightest_and_repeats(weights: HostArray, copies: HostArray) -> tuple[float, HostArray]:
    """Return the weight of a single row, and the number of rows that each row stands for.

    That number is the row's multiple of the lightest weight if the weights are counts, 1 if they
    are not, and a power of the multiple in between. So it is continuous in the ``weights``, which
    must be positive, and does not depend on their scale.
    """
    if weights.min() == weights.max():
        return float(weights[0]), np.ones(len(weights))
    # Work by distinct value, so that neither the order nor the grouping of rows changes a bit.
    values, which = np.unique(weights, return_inverse=True)
    sizes = np.bincount(which, copies)
    lightest = float(values[np.searchsorted(np.cumsum(sizes), sizes.sum() // _STRAYS + 1)])
    with np.errstate(over="ignore"):
        multiples = np.clip(values / lightest, 2.0**-53, 2.0**53)
    return lightest, (multiples ** _likeness_to_counts(multiples, sizes))[which]


def _likeness_to_counts(multiples: HostArray, sizes: HostArray) -> float:
    """Rate how much the multiples look like counts, from 0 to 1.

    They do if enough of them are small, and the small ones are whole numbers. Large multiples have
    no say, since any large number is within a few per cent of a whole one.
    """
    # Both edges lie where the cosine is negative, so crossing one never looks like a count.
    heavier = sizes * np.interp(multiples, [1.25, 1.75], [0, 1])
    small = heavier * np.interp(multiples - _LARGEST_SMALL, [0.25, 0.75], [1, 0])
    whole = float((small * np.cos(2 * np.pi * multiples)).sum())
    return whole / max(small.sum(), _ENOUGH_SMALL * heavier.sum()) if whole > 0 else 0.0


def usual_parts(weights: HostArray, copies: HostArray | None = None) -> HostArray:
    """Return the share of each positive weight that is no outlier: 1 up to a cap, and less beyond.

    The cap is a multiple of the winsorised root sum of squares. The shares are continuous in the
    weights, and depend on neither their scale nor their order.
    """
    values, which = np.unique(weights, return_inverse=True)
    sizes = np.bincount(which, copies)
    n_usual = sizes.sum() - (sizes.sum() + _OUTLIERS // 2) // _OUTLIERS
    high = values[np.searchsorted(np.cumsum(sizes), n_usual)]
    cap = _CAP * math.sqrt((sizes * (np.minimum(values, high) / high) ** 2).sum())
    return np.asarray(np.minimum(high / np.maximum(values, high) * cap, 1)[which] ** 2)
