"""Losses: from a row's scores, one an output, to its probabilities and its loss.

The gradient in an output is the truth, 0 or 1, less the probability p, so it points to where the
loss falls. The curvature is p (1 - p). All of it is integers and tables, the same everywhere.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.device import Array, HostArray
from gpurules.backends.logarithm import LN2, host_ln
from gpurules.backends.matrix import Weights

SCORE_BITS = 8
"""A score of 2**8 doubles the odds."""
SCORE_UNIT = LN2 / 2**SCORE_BITS
GRADIENT_BITS = 24  # so that the small gradients of millions of rows still add up
CERTAIN = 2**GRADIENT_BITS
LONGEST_LEAD = 31 << SCORE_BITS  # beyond it, no probability changes
WORST_LEAD = 2**15  # beyond it, no loss grows
LOSS_SHIFT = GRADIENT_BITS - SCORE_BITS
"""A loss of CERTAIN is one bit, so a score is a loss shifted by this."""
BEST_ODDS = 2**30

Logarithm = Callable[[Any], Any]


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

    @property
    def gradient_unit(self) -> float:
        """Also that of curvatures, and of losses in bits."""
        return math.ldexp(self.unit, self.shift - GRADIENT_BITS)


class Loss(NamedTuple):
    """Three forms of one function. Probabilities and losses are out of CERTAIN."""

    table: HostArray
    """int32: each form is given it."""
    arrays: Callable[[Any, Logarithm, Array, Array, Array], tuple[Array, Array]]
    """Of the namespace, `ln`, the table, and int32 scores and boolean truth ``[outputs, rows]``:
    int64 probabilities and losses of that shape."""
    numba: Callable[[Logarithm, HostArray, HostArray, HostArray, HostArray, int], None]
    """Of `ln`, the table, the scores, the truth and the uint32 losses, for the first so many
    rows. The scores become the probabilities."""
    cuda: str
    """For one row: it reads ``score(k)`` and ``truth(k)``, and calls ``store(k, p, loss)``."""


def _odds_by_lead() -> HostArray:
    # Square roots are rounded correctly everywhere. Exponentials are not.
    step = 0.5
    for _ in range(SCORE_BITS):
        step = math.sqrt(step)
    lead, fractions = np.arange(LONGEST_LEAD + 1), np.cumprod([1.0] + [step] * 2**SCORE_BITS)
    return np.asarray(np.ldexp(fractions[lead % 2**SCORE_BITS], -(lead >> SCORE_BITS)))


def _softmax(xp: Any, ln: Logarithm, table: Array, scores: Array, truth: Array) -> Any:
    behind = xp.minimum(xp.max(scores, axis=0) - scores, WORST_LEAD)
    odds = xp.astype(table[xp.minimum(behind, LONGEST_LEAD)], xp.float64)
    total = xp.sum(odds, axis=0)  # exact: whole numbers far below 2**53
    shared = xp.astype(ln(total / BEST_ODDS) * (CERTAIN / LN2), xp.int64)
    losses = xp.where(truth, (xp.astype(behind, xp.int64) << LOSS_SHIFT) + shared, 0)
    return xp.astype(odds * (CERTAIN / total) + 0.5, xp.int64), losses


def _softmax_loops(
    ln: Logarithm, table: HostArray, block: HostArray, truth: HostArray, losses: HostArray, n: int
) -> None:
    lead, total, shared = np.full(n, -(2**31), np.int32), np.zeros(n), np.empty(n, np.int32)
    for output in range(len(block)):
        for k in range(n):
            lead[k] = max(lead[k], block[output, k])
    for output in range(len(block)):
        line, behind = block[output], losses[output]
        # The look-up has a loop of its own, so that the other two become vector code.
        for k in range(n):
            behind[k] = min(np.uint32(lead[k] - line[k]), np.uint32(WORST_LEAD))
            line[k] = min(behind[k], np.uint32(LONGEST_LEAD))
        for k in range(n):
            line[k] = table[np.uint32(line[k])]
        for k in range(n):
            total[k] += line[k]
    for k in range(n):
        shared[k] = np.int32(ln(total[k] / BEST_ODDS) * (CERTAIN / LN2))
        total[k] = CERTAIN / total[k]
    for output in range(len(block)):
        line, own, is_true = block[output], losses[output], truth[output]
        for k in range(n):
            own[k] = ((own[k] << LOSS_SHIFT) + shared[k]) * is_true[k]
            line[k] = np.int32(line[k] * total[k] + 0.5)


def _logistic(xp: Any, ln: Logarithm, table: Array, scores: Array, truth: Array) -> Any:
    lead = xp.astype(xp.minimum(xp.abs(scores), WORST_LEAD), xp.int64)
    at = 2 * xp.minimum(lead, LONGEST_LEAD)
    lesser, least_loss = (xp.astype(table[at + k], xp.int64) for k in (0, 1))
    losses = least_loss + xp.where(truth == (scores > 0), 0, lead << LOSS_SHIFT)
    return xp.where(scores > 0, CERTAIN - lesser, lesser), losses


def _logistic_loops(
    ln: Logarithm, table: HostArray, block: HostArray, truth: HostArray, losses: HostArray, n: int
) -> None:
    for output in range(len(block)):
        line, own, is_true = block[output], losses[output], truth[output]
        for k in range(n):
            lead, is_for = min(abs(int(line[k])), WORST_LEAD), line[k] > 0
            at = np.uint32(2 * min(lead, LONGEST_LEAD))
            own[k] = table[at + 1] + (lead << LOSS_SHIFT) * (is_true[k] != is_for)
            line[k] = CERTAIN - table[at] if is_for else table[at]


def _rounded(values: HostArray) -> HostArray:
    return np.asarray(np.rint(values).astype(np.int32).ravel())


_ODDS = _odds_by_lead()
SOFTMAX, LOGISTIC = range(2)
LOSSES = (
    # One label a row. The table has the odds of a class against the leader, by how far it trails.
    Loss(
        _rounded(BEST_ODDS * _ODDS),
        _softmax,
        _softmax_loops,
        """int lead = score(0);
        for (int k = 1; k < n_outputs; k++) lead = score(k) > lead ? score(k) : lead;
        auto behind = [&](int k) { return least((i64)lead - score(k), WORST_LEAD); };
        auto odds = [&](int k) { return (double)table[least(behind(k), LONGEST_LEAD)]; };
        double total = 0;
        for (int k = 0; k < n_outputs; k++) total += odds(k);
        i64 shared = (i64)(ln(total / BEST_ODDS) * (CERTAIN / LN2));
        for (int k = 0; k < n_outputs; k++)
          store(k, (i64)(odds(k) * (CERTAIN / total) + 0.5),
                truth(k) ? (behind(k) << LOSS_SHIFT) + shared : 0);""",
    ),
    # Each output on its own. By the size of a score, the table has the probability of the less
    # likely side, and the loss where the more likely side is true.
    Loss(
        _rounded(CERTAIN * np.c_[_ODDS / (1 + _ODDS), host_ln(1 + _ODDS) / LN2]),
        _logistic,
        _logistic_loops,
        """for (int k = 0; k < n_outputs; k++) {
          i64 own = score(k), lead = least(own < 0 ? -own : own, WORST_LEAD);
          i64 at = 2 * least(lead, LONGEST_LEAD);
          store(k, own > 0 ? CERTAIN - table[at] : table[at],
                table[at + 1] + (truth(k) == (own > 0) ? 0 : lead << LOSS_SHIFT));
        }""",
    ),
)
