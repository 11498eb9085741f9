"""Row and class weights as fixed-point integers."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.matrix import Weights
from gpurules.encoding.targets import Targets
from gpurules.encoding.values import on_host
from gpurules.errors import InputError

_TICK_BITS = 30
_SUM_BITS = 53


def encode_weights(sample_weight: Any, class_weight: Any, targets: Targets) -> Weights:
    """Each row's ``sample_weight`` times the mean ``class_weight`` of its labels."""
    weights = _row_weights(sample_weight, targets.n_rows)
    if class_weight is not None and weights.any():
        with np.errstate(over="ignore"):
            weights = weights * _row_factors(
                _class_factors(class_weight, weights, targets), targets
            )
        weights = _checked("sample_weight times class_weight", weights)
    if not weights.any():
        raise InputError("Every weight is zero, so there are no rows to learn from.")
    return _fixed_point(weights)


def row_unit(weights: Weights) -> float:
    """The weight that a learner should take for one row: 1, unless most rows weigh far less.

    Learners have thresholds and priors counted in rows, which weights that sum to 1 would never
    reach. The unit is a power of two, so dividing by it is exact.
    """
    mean = float(weights.ticks.sum(dtype=np.int64) / np.count_nonzero(weights.ticks)) * weights.tick
    return min(1.0, math.ldexp(1.0, math.frexp(mean)[1]))


def _checked(name: str, given: Any) -> HostArray:
    try:
        weights = on_host(given).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    if not np.isfinite(weights).all():
        raise InputError(f"{name} contains NaN or infinity.")
    if (weights < 0).any():
        raise InputError(f"{name} contains a negative weight, {weights.min()}.")
    return weights


def _row_weights(sample_weight: Any, n_rows: int) -> HostArray:
    weights = _checked("sample_weight", 1 if sample_weight is None else sample_weight)
    if weights.shape not in ((), (n_rows,)):
        raise InputError(
            f"sample_weight has shape {weights.shape}, but needs one number for each of "
            f"the {n_rows} rows."
        )
    return np.broadcast_to(weights, n_rows)


def _class_factors(class_weight: Any, weights: HostArray, targets: Targets) -> HostArray:
    if isinstance(class_weight, Mapping):
        return _named_factors(class_weight, targets.classes.tolist())
    if not (isinstance(class_weight, str) and class_weight == "balanced"):
        raise InputError(
            f'class_weight must be None, "balanced" or a dict by label, not {class_weight!r}.'
        )
    labels = targets.labels
    # Integer totals do not depend on the order of the rows.
    totals = np.bincount(labels.classes, _fixed_point(weights).ticks[labels.rows], labels.n_classes)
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


def _fixed_point(weights: HostArray) -> Weights:
    largest = float(weights.max())
    whole = largest <= 2**_TICK_BITS and bool((weights == np.floor(weights)).all())
    if whole and weights.sum() < 2**_SUM_BITS:
        return Weights(weights.astype(np.int32))
    bits = min(_TICK_BITS, _SUM_BITS - int(np.count_nonzero(weights)).bit_length())
    tick = max(math.ldexp(1.0, math.frexp(largest)[1] - bits), math.ulp(0.0))
    return Weights(np.maximum(np.rint(weights / tick), weights > 0).astype(np.int32), tick)
