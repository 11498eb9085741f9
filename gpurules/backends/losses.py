"""Losses: from a row's scores, a whole number of points a class, to its probabilities.

Its gradient in a class is that probability less the truth, 0 or 1. All of it is integers and
tables, so it is the same everywhere.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.device import Array, HostArray
from gpurules.backends.logarithm import LN2
from gpurules.backends.matrix import Weights

POINT = LN2 / 4
"""The log-odds of a point: four points double the odds."""
GRADIENT_BITS = 24  # so that the small gradients of millions of rows still add up
CERTAIN = 2**GRADIENT_BITS
LONGEST_LEAD = 127  # beyond it, more points change nothing


class FixedPoint(NamedTuple):
    """What the integers of a fit stand for. ``total`` and ``heaviest`` are row weights in units."""

    unit: float
    total: int
    heaviest: int

    @classmethod
    def of(cls, weights: Weights) -> "FixedPoint":
        return cls(weights.unit, int(weights.units.sum(dtype=np.int64)), int(weights.units.max()))

    @property
    def shift(self) -> int:
        """How many low bits of weight times gradient to drop, so that it fits an int32."""
        return max(0, self.heaviest.bit_length() + GRADIENT_BITS - 31)

    def unit_of(self, weight_slot: int) -> float:
        return math.ldexp(self.unit, self.shift - GRADIENT_BITS) if weight_slot else self.unit


class Loss(NamedTuple):
    """Three forms of one function, from scores to probabilities out of CERTAIN."""

    table: HostArray
    """int64: each form is given it."""
    probabilities: Callable[[Any, Array, Array], Array]
    """Of the namespace, the table, and int32 scores ``[classes, rows]``."""
    numba: Callable[[HostArray, HostArray, int], None]
    """In place, for the first so many rows. Loops over rows become vector code."""
    cuda: str
    """For one row: it reads ``score(label)``, and calls ``store(label, probability)``."""


def _powers_of_two(eighths: HostArray) -> HostArray:
    # Square roots are rounded correctly everywhere. Exponentials are not.
    steps = np.cumprod([1.0] + [np.sqrt(np.sqrt(np.sqrt(2.0)))] * 7)
    return np.asarray(np.ldexp(steps[eighths % 8], eighths // 8))


def _softmax(xp: Any, table: Array, scores: Array) -> Array:
    odds = table[xp.minimum(xp.max(scores, axis=0) - scores, LONGEST_LEAD)]
    scale = CERTAIN / xp.astype(xp.sum(odds, axis=0), xp.float64)
    return xp.astype(xp.astype(odds, xp.float64) * scale + 0.5, xp.int64)


def _softmax_loops(table: HostArray, block: HostArray, size: int) -> None:
    lead, scale = np.full(size, -(2**15), np.int32), np.zeros(size)
    for line in block:
        for k in range(size):
            lead[k] = max(lead[k], line[k])
    for line in block:
        for k in range(size):
            line[k] = table[np.uint32(min(lead[k] - line[k], LONGEST_LEAD))]
        for k in range(size):
            scale[k] += line[k]  # exact: the sum is far below 2**53
    for k in range(size):
        scale[k] = CERTAIN / scale[k]
    for line in block:
        for k in range(size):
            line[k] = np.int32(line[k] * scale[k] + 0.5)


def _logistic(xp: Any, table: Array, scores: Array) -> Array:
    # Not clip, which waits for the GPU.
    return table[xp.minimum(xp.maximum(scores + LONGEST_LEAD, 0), 2 * LONGEST_LEAD)]


def _logistic_loops(table: HostArray, block: HostArray, size: int) -> None:
    for line in block:
        for k in range(size):
            line[k] = table[np.uint32(min(max(line[k] + LONGEST_LEAD, 0), 2 * LONGEST_LEAD))]


_LEADS = np.arange(-LONGEST_LEAD, LONGEST_LEAD + 1)
SOFTMAX, LOGISTIC = range(2)
LOSSES = (
    # One label a row. The table has the odds of a class against the leader, by how far it trails.
    Loss(
        np.rint(2**30 * _powers_of_two(-2 * _LEADS[LONGEST_LEAD:])).astype(np.int64),
        _softmax,
        _softmax_loops,
        """int lead = score(0);
        for (int k = 1; k < n_classes; k++) lead = score(k) > lead ? score(k) : lead;
        auto odds = [&](int k) { return table[least(lead - score(k), LONGEST_LEAD)]; };
        i64 sum = 0;
        for (int k = 0; k < n_classes; k++) sum += odds(k);
        double scale = CERTAIN / (double)sum;
        for (int k = 0; k < n_classes; k++) store(k, (i64)((double)odds(k) * scale + 0.5));""",
    ),
    # Any labels. One is given from 1 point on, so its odds are even at half a point.
    Loss(
        np.rint(CERTAIN / (1 + _powers_of_two(1 - 2 * _LEADS))).astype(np.int64),
        _logistic,
        _logistic_loops,
        """for (int k = 0; k < n_classes; k++) {
          i64 at = least(score(k) + LONGEST_LEAD, 2 * LONGEST_LEAD);
          store(k, table[at < 0 ? 0 : at]);
        }""",
    ),
)
