"""Heuristics: how good a condition is, from four counts.

A rule covers positives and negatives of weight ``total_p`` and ``total_n``. With the condition
added, it covers ``p`` and ``n``. The formulas take scalars or arrays, and their order of
operations is part of the contract: tuned kernels follow it to the last bit.
"""

from collections.abc import Callable
from typing import NamedTuple

from gpurules.backends.device import Array

# The forms of condition that an item offers and a heuristic accepts, as bits.
PRESENT = 1  # has a term, or equals a category
ABSENT = 2  # lacks a term, or differs from a category
AT_MOST = 4
ABOVE = 8
MISSING = 16
THRESHOLDS = AT_MOST | ABOVE
PLAIN_FORMS = PRESENT | AT_MOST | MISSING
NEGATED_FORMS = ABSENT | ABOVE

# The kinds of score.
UNIQUE_POSITIVE = 0
UNIQUE_NEGATIVE = 1
OVERLAP = 2
CHI_SQUARE = 3
LAPLACE = 4
GAIN = 5


class Heuristic(NamedTuple):
    kind: int
    forms: int
    prior_p: float = 1.0
    prior_total: float = 2.0
    """With ``prior_p``, the imagined rows that `laplace` adds, for LAPLACE and GAIN."""
    min_p: float = 0.0
    """A condition must keep at least this weight of positives, and always more than none."""


def laplace(p: Array, n: Array, prior_p: Array = 1.0, prior_total: Array = 2.0) -> Array:
    """The Laplace estimate of precision. Other priors give the m-estimate."""
    return (p + prior_p) / (p + n + prior_total)


def chi_square(p: Array, n: Array, total_p: Array, total_n: Array) -> Array:
    """Chi-square, negative where the condition favours the negatives."""
    total = total_p + total_n
    d = p * total_n - n * total_p
    divisor = (p + n) * (total - p - n) * total_p * total_n
    # Where the divisor is 0, so is d. Any other divisor absorbs the tiny term unchanged.
    return total * d * abs(d) / (divisor + 1e-300)


def score(
    ln: Callable[[Array], Array],
    kind: int,
    counts: tuple[Array, Array, Array, Array],
    priors: tuple[Array, Array],
) -> tuple[Array, Array]:
    """The scores of conditions with ``p > 0``, and which of them the heuristic admits."""
    p, n, total_p, total_n = counts
    if kind == UNIQUE_POSITIVE:
        return p, n == 0
    if kind == UNIQUE_NEGATIVE:
        return total_n - n, (p == total_p) & (n < total_n)
    if kind == OVERLAP:
        return p - n, (n > 0) & ((p < total_p) | (n < total_n))
    if kind == CHI_SQUARE:
        return chi_square(p, n, total_p, total_n), p > 0
    if kind == LAPLACE:
        return laplace(p, n, *priors), p > 0
    # FOIL's information gain, in nats, on smoothed precisions.
    improvement = laplace(p, n, *priors) / laplace(total_p, total_n, *priors)
    return p * ln(improvement), improvement > 1
