"""The losses, which turn a row's scores into predictions, gradients, curvatures and a loss.

A gradient here is the negative gradient: it points to where the loss falls. A backend only
multiplies what a loss gives it by the row's weight, and adds it up. The arithmetic is in fixed
point, with look-up tables, so every backend gets the same bits.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.arrays.logarithm import LN2, host_ln
from gpurules.backends.arrays.matrix import Weights

SCORE_BITS = 8
"""Adding 2**8 to a score doubles the odds."""
SCORE_UNIT = LN2 / 2**SCORE_BITS
"""The log-odds that a score of 1 stands for."""
GRADIENT_BITS = 24
"""With this many bits, the small gradients of millions of rows are not rounded away."""
CERTAIN = 2**GRADIENT_BITS
"""A probability of 1, in fixed point."""
LONGEST_LEAD = 31 << SCORE_BITS
"""No probability changes beyond this difference of scores."""
WORST_LEAD = 2**15
"""The loss is capped at this difference of scores."""
LOSS_SHIFT = GRADIENT_BITS - SCORE_BITS
"""A loss of CERTAIN is one bit, so this left shift turns a score into a loss."""
BEST_ODDS = 2**30
LOWER_HALF = 2**32 - 1
UNIT_TARGET = CERTAIN // 4
"""In a regression this stands for a target of 1, which is the largest absolute value."""
SQUARE_SHIFT = 2 * GRADIENT_BITS - 32
"""A squared residual drops this many low bits, so that it fits 32 bits."""

Logarithm = Callable[[Any], Any]


class FixedPoint(NamedTuple):
    """The scale of a fit's integers.

    ``unit`` is the weight that the integer 1 stands for. ``total`` and ``heaviest`` are the sum and
    the maximum of the rows' weights, in those units.
    """

    unit: float
    total: int
    heaviest: int
    precision: float = 1.0
    """A factor on the loss and its derivatives. A regression sets it from its noise."""

    @classmethod
    def of(cls, weights: Weights) -> "FixedPoint":
        return cls(weights.unit, int(weights.units.sum(dtype=np.int64)), int(weights.units.max()))

    def exact_factor(self, factor: float) -> float:
        """The factor, rounded to so few bits that its product with any sum of weights is exact."""
        bits = max(1, min(10, 53 - self.total.bit_length()))
        mantissa, exponent = math.frexp(factor)
        return math.ldexp(round(math.ldexp(mantissa, bits)), exponent - bits)

    @property
    def shift(self) -> int:
        """How many low bits of weight times gradient to drop, so that it fits an int32."""
        return max(0, self.heaviest.bit_length() + GRADIENT_BITS - 31)

    @property
    def gradient_unit(self) -> float:
        """The unit of gradients and curvatures. Times `Loss.unit`, it is the unit of losses."""
        return math.ldexp(self.unit * self.precision, self.shift - GRADIENT_BITS)


Spare = tuple[HostArray, HostArray, HostArray]
"""Scratch for a loss's loops, which cannot allocate: two int32 and a float64 for each row."""


class Loss(NamedTuple):
    """Everything that depends on the loss.

    ``arrays``, ``numba`` and ``cuda`` are three forms of one function. Targets, predictions,
    derivatives and losses are fractions of CERTAIN. A row's target is 0 where the output is not
    true. Where it is true, the target is the row's `Labels.values`, or else CERTAIN.
    """

    table: HostArray
    """An int32 look-up table, which each of the three forms is given."""
    arrays: Callable[[Any, Logarithm, Array, Array, Array], tuple[Array, Array]]
    """It returns int64 predictions and losses, both ``[outputs, rows]``.

    Its arguments are the array namespace, `ln`, the table, and the int32 scores and targets.
    """
    numba: Callable[[Logarithm, HostArray, HostArray, HostArray, HostArray, int, Spare], None]
    """It overwrites the scores with the predictions, and fills in the uint32 losses.

    Its arguments are `ln`, the table, the scores, the targets, the losses, the number of rows to
    do, and scratch.
    """
    cuda: str
    """C++ statements for one row, which also work out the derivatives.

    They read ``score(k)`` and ``target(k)``, and call ``store(k, gradient, curvature, loss)``.
    """
    derivatives: Callable[[Array, Array], tuple[Array, Array]]
    """It turns int64 predictions and targets into gradients and curvatures.

    A gradient is at most CERTAIN in size, and a curvature at most a quarter of that. Numba compiles
    this same formula for its short vectors.
    """
    baseline: Callable[["Totals"], HostArray]
    """It gives each output's score in the best model without rules."""
    null_loss: Callable[["Totals"], float]
    """It gives that model's loss in nats."""
    score_unit: float = SCORE_UNIT
    """The value that an integer score of 1 stands for."""
    unit: float = LN2
    """The nats that a loss of CERTAIN stands for."""


class Totals(NamedTuple):
    """Weighted sums over the rows of each output."""

    weights: HostArray
    targets: HostArray
    """For a class, this is the weight of its positives."""
    squares: HostArray
    """The sum of the squared targets."""


def _derivatives_of_log_loss(p: Array, target: Array) -> tuple[Array, Array]:
    # The masks change no value. They let the compiler choose its quick 32-bit multiplication.
    return target - p, (p & LOWER_HALF) * (CERTAIN - p & LOWER_HALF) >> GRADIENT_BITS


_STORE_LOG_LOSS = """auto store_log_loss = [&](int k, i64 p, i64 row_loss) {
          store(k, target(k) - p, p * (CERTAIN - p) >> GRADIENT_BITS, row_loss);
        };"""


def _log_odds(positives: HostArray, others: HostArray) -> HostArray:
    return np.asarray(host_ln((positives + 0.5) / (others + 0.5)))


def _entropy(parts: HostArray, wholes: HostArray) -> float:
    """The loss in nats if each part is predicted with its share of its whole as the probability."""
    (at,) = np.nonzero(parts)
    # The terms are added in order, since the order of NumPy's `sum` is not fixed.
    return float(np.cumsum(np.r_[0.0, parts[at] * host_ln(wholes[at] / parts[at])])[-1])


def _odds_by_lead() -> HostArray:
    # Square roots are rounded correctly everywhere. Exponentials are not.
    step = 0.5
    for _ in range(SCORE_BITS):
        step = math.sqrt(step)
    lead, fractions = np.arange(LONGEST_LEAD + 1), np.cumprod([1.0] + [step] * 2**SCORE_BITS)
    return np.asarray(np.ldexp(fractions[lead % 2**SCORE_BITS], -(lead >> SCORE_BITS)))


def _softmax(xp: Any, ln: Logarithm, table: Array, scores: Array, targets: Array) -> Any:
    behind = xp.minimum(xp.max(scores, axis=0) - scores, WORST_LEAD)
    odds = xp.astype(table[xp.minimum(behind, LONGEST_LEAD)], xp.float64)
    # The sum is exact, since these are whole numbers far below 2**53.
    total = xp.sum(odds, axis=0)
    shared = xp.astype(ln(total / BEST_ODDS) * (CERTAIN / LN2), xp.int64)
    losses = xp.where(targets > 0, (xp.astype(behind, xp.int64) << LOSS_SHIFT) + shared, 0)
    return xp.astype(odds * (CERTAIN / total) + 0.5, xp.int64), losses


def _softmax_loops(
    ln: Logarithm,
    table: HostArray,
    block: HostArray,
    targets: HostArray,
    losses: HostArray,
    n: int,
    spare: Spare,
) -> None:
    lead, shared, total = spare
    for k in range(n):
        lead[k], total[k] = -(2**31), 0.0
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
        line, loss, target = block[output], losses[output], targets[output]
        for k in range(n):
            loss[k] = ((loss[k] << LOSS_SHIFT) + shared[k]) * (target[k] > 0)
            line[k] = np.int32(line[k] * total[k] + 0.5)


def _logistic(xp: Any, ln: Logarithm, table: Array, scores: Array, targets: Array) -> Any:
    lead = xp.astype(xp.minimum(xp.abs(scores), WORST_LEAD), xp.int64)
    at = 2 * xp.minimum(lead, LONGEST_LEAD)
    lesser, least_loss = (xp.astype(table[at + k], xp.int64) for k in (0, 1))
    losses = least_loss + xp.where((targets > 0) == (scores > 0), 0, lead << LOSS_SHIFT)
    return xp.where(scores > 0, CERTAIN - lesser, lesser), losses


def _logistic_loops(
    ln: Logarithm,
    table: HostArray,
    block: HostArray,
    targets: HostArray,
    losses: HostArray,
    n: int,
    spare: Spare,
) -> None:
    for output in range(len(block)):
        line, loss, target = block[output], losses[output], targets[output]
        for k in range(n):
            lead, is_for = min(abs(int(line[k])), WORST_LEAD), line[k] > 0
            at = np.uint32(2 * min(lead, LONGEST_LEAD))
            loss[k] = table[at + 1] + (lead << LOSS_SHIFT) * ((target[k] > 0) != is_for)
            line[k] = CERTAIN - table[at] if is_for else table[at]


def _squared(xp: Any, ln: Logarithm, table: Array, scores: Array, targets: Array) -> Any:
    wanted = xp.astype(targets, xp.int64)
    residual = xp.minimum(xp.maximum(wanted - scores, 1 - CERTAIN), CERTAIN - 1)
    return wanted - residual, residual * residual >> SQUARE_SHIFT


def _squared_loops(
    ln: Logarithm,
    table: HostArray,
    block: HostArray,
    targets: HostArray,
    losses: HostArray,
    n: int,
    spare: Spare,
) -> None:
    for output in range(len(block)):
        line, loss, target = block[output], losses[output], targets[output]
        for k in range(n):
            residual = min(max(np.int64(target[k]) - line[k], 1 - CERTAIN), CERTAIN - 1)
            line[k], loss[k] = target[k] - residual, residual * residual >> SQUARE_SHIFT


def _derivatives_of_squared_error(prediction: Array, target: Array) -> tuple[Array, Array]:
    return target - prediction, target * 0 + UNIT_TARGET


def _rounded(values: HostArray) -> HostArray:
    return np.asarray(np.rint(values).astype(np.int32).ravel())


_ODDS = _odds_by_lead()
SOFTMAX, LOGISTIC, SQUARED = range(3)
LOSSES = (
    # Softmax, for one label a row. The table has the odds of a class against the leading class,
    # indexed by the difference of their scores.
    Loss(
        _rounded(BEST_ODDS * _ODDS),
        _softmax,
        _softmax_loops,
        _STORE_LOG_LOSS
        + """int lead = score(0);
        for (int k = 1; k < n_outputs; k++) lead = score(k) > lead ? score(k) : lead;
        auto behind = [&](int k) { return least((i64)lead - score(k), WORST_LEAD); };
        auto odds = [&](int k) { return (double)table[least(behind(k), LONGEST_LEAD)]; };
        double total = 0;
        for (int k = 0; k < n_outputs; k++) total += odds(k);
        i64 shared = (i64)(ln(total / BEST_ODDS) * (CERTAIN / LN2));
        for (int k = 0; k < n_outputs; k++)
          store_log_loss(k, (i64)(odds(k) * (CERTAIN / total) + 0.5),
                         target(k) ? (behind(k) << LOSS_SHIFT) + shared : 0);""",
        _derivatives_of_log_loss,
        baseline=lambda sums: _log_odds(sums.targets, sums.targets.max()),
        null_loss=lambda sums: _entropy(sums.targets, sums.weights),
    ),
    # The logistic loss, for independent outputs. For each absolute score, the table has the
    # probability of the less likely side, and the loss if the more likely side is true.
    Loss(
        _rounded(CERTAIN * np.c_[_ODDS / (1 + _ODDS), host_ln(1 + _ODDS) / LN2]),
        _logistic,
        _logistic_loops,
        _STORE_LOG_LOSS
        + """for (int k = 0; k < n_outputs; k++) {
          i64 logit = score(k), lead = least(logit < 0 ? -logit : logit, WORST_LEAD);
          i64 at = 2 * least(lead, LONGEST_LEAD);
          store_log_loss(k, logit > 0 ? CERTAIN - table[at] : table[at],
                         table[at + 1] + ((target(k) > 0) == (logit > 0) ? 0 : lead << LOSS_SHIFT));
        }""",
        _derivatives_of_log_loss,
        baseline=lambda sums: _log_odds(sums.targets, sums.weights - sums.targets),
        null_loss=lambda sums: _entropy(
            np.append(sums.targets, sums.weights - sums.targets), np.tile(sums.weights, 2)
        ),
    ),
    # Squared error, for a regression. The loss is an eighth of the squared residual, so that its
    # curvature equals that of the logistic loss at even odds. Only a wild trial step can reach the
    # limit on a residual. This loss needs no table.
    Loss(
        np.zeros(1, np.int32),
        _squared,
        _squared_loops,
        """for (int k = 0; k < n_outputs; k++) {
          i64 residual = least(greatest(target(k) - score(k), 1 - CERTAIN), CERTAIN - 1);
          store(k, residual, UNIT_TARGET, residual * residual >> SQUARE_SHIFT);
        }""",
        _derivatives_of_squared_error,
        baseline=lambda sums: sums.targets / sums.weights,
        null_loss=lambda sums: math.fsum(sums.squares - sums.targets**2 / sums.weights) / 8,
        score_unit=1 / UNIT_TARGET,
        unit=2**SQUARE_SHIFT * CERTAIN / UNIT_TARGET**2 / 8,
    ),
)
