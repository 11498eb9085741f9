"""The heuristics, which score a condition from four counts.

A rule covers positives and negatives of weight ``total_p`` and ``total_n``. With the condition
added, it covers ``p`` and ``n``. The formulas take arrays, and Numba compiles them for scalars.
Their order of operations is part of the contract: the CUDA forms follow it to the last bit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gpurules.backends.arrays.device import Array

PRESENT = 1
"""These bits are the forms of condition that an item offers and a heuristic accepts.

The row has the term, or equals the category.
"""
ABSENT = 2
"""The row lacks the term, or differs from the category."""
AT_MOST = 4
ABOVE = 8
MISSING = 16
THRESHOLDS = AT_MOST | ABOVE
PLAIN_FORMS = PRESENT | AT_MOST | MISSING
NEGATED_FORMS = ABSENT | ABOVE

Ln = Callable[[Array], Array]
ROUNDING_ROOM = 1 + 1e-9


class Heuristic(NamedTuple):
    """A `Kind` of score with its settings, and the forms of condition that it may choose."""

    kind: int
    forms: int
    prior_p: float = 1.0
    prior_total: float = 2.0
    """The weight of the pseudo-rows that LAPLACE and GAIN add. ``prior_p`` of it is positive.

    For COST, ``prior_p / prior_total`` is the precision at which covering rows breaks even.
    """
    min_p: float = 0.0
    """A condition must keep at least this weight of positives, and always more than none."""


class Contingency(NamedTuple):
    p: Array
    n: Array
    total_p: Array
    total_n: Array
    prior_p: Array
    prior_total: Array


@dataclass(frozen=True, eq=False)
class Kind:
    """The definition of a heuristic, for all backends.

    Of two conditions with the same ``p``, the one with the lower ``n > 0`` must score higher.
    """

    formula: Callable[[Contingency, Ln], tuple[Array, Array]]
    """It returns the score of a condition with ``p > 0``, and whether it is admitted."""
    cuda: str
    """The formula as the body of a C++ function of the `Contingency`'s fields."""
    least: Callable[[Contingency, Ln, float], tuple[float, float]] = lambda c, ln, score: (0.0, 0.0)
    """It returns the counts that a term needs to reach a score, so rare terms can be skipped.

    The first is the least weight of positives that have the term. The second is the least weight of
    negatives that have it, if the term is negated.
    """
    bounds: Callable[[Contingency], tuple[Array, Array]] | None = None
    """It returns a cheap lower and upper bound on the score.

    A kind may have bounds only if it admits just positive scores, and these rise with ``p``.
    """


KINDS: list[Kind] = []


def define(kind: Kind) -> int:
    """Register a kind, and return the number by which a `Heuristic` names it."""
    KINDS.append(kind)
    return len(KINDS) - 1


def kind_of(number: float) -> Kind:
    if number % 1 or not 0 <= number < len(KINDS):
        raise ValueError(f"unknown kind of heuristic {number!r}: use what `scores.define` returns")
    return KINDS[int(number)]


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


def _gain(c: Contingency, ln: Ln) -> tuple[Array, Array]:
    """FOIL's information gain, in nats, on smoothed precisions."""
    before = laplace(c.total_p, c.total_n, c.prior_p, c.prior_total)
    improvement = laplace(c.p, c.n, c.prior_p, c.prior_total) / before
    return c.p * ln(improvement), improvement > 1


def _gain_bounds(c: Contingency) -> tuple[Array, Array]:
    """Bound the gain without a logarithm: ln(x) lies between 1 - 1 / x and x - 1."""
    before = laplace(c.total_p, c.total_n, c.prior_p, c.prior_total)
    x = (c.p + c.prior_p) / ((c.p + c.n + c.prior_total) * before)
    return c.p * (1 - ROUNDING_ROOM / x), c.p * (x * ROUNDING_ROOM - 1)


def _least_to_gain(c: Contingency, ln: Ln, score: float) -> tuple[float, float]:
    """See `Kind.least`. At best a term keeps only positives or, negated, drops only negatives."""
    if not (score > 0 and 0 < c.prior_p <= c.prior_total):
        return 0.0, 0.0
    most_a_positive = ln(1 / laplace(c.total_p, c.total_n, c.prior_p, c.prior_total))
    total = c.total_p + c.total_n + c.prior_total
    n = score * total / (c.total_p * ROUNDING_ROOM + score)
    return score / (most_a_positive + 1e-9), n - 1e-9 * total


def _cost(c: Contingency, ln: Ln) -> tuple[Array, Array]:
    """The cost measure: positives count for a condition and negatives against, at a fixed rate."""
    score = c.p * (c.prior_total - c.prior_p) - c.n * c.prior_p
    return score, score > 0


def _least_cost(c: Contingency, ln: Ln, score: float) -> tuple[float, float]:
    if not 0 < c.prior_p < c.prior_total:
        return 0.0, 0.0
    a_positive = (c.prior_total - c.prior_p) * ROUNDING_ROOM
    n = (score - c.total_p * a_positive) / c.prior_p + c.total_n / ROUNDING_ROOM
    return score / a_positive, max(n, 0.0)


UNIQUE_POSITIVE = define(
    Kind(
        lambda c, ln: (c.p, c.n == 0),
        cuda="return {p, n == 0};",
        least=lambda c, ln, score: (score, 0.0),
    )
)
UNIQUE_NEGATIVE = define(
    Kind(
        lambda c, ln: (c.total_n - c.n, (c.p == c.total_p) & (c.n < c.total_n)),
        cuda="return {total_n - n, p == total_p && n < total_n};",
        least=lambda c, ln, score: (0.0, score),
    )
)
OVERLAP = define(
    Kind(
        lambda c, ln: (c.p - c.n, (c.n > 0) & ((c.p < c.total_p) | (c.n < c.total_n))),
        cuda="return {p - n, n > 0 && (p < total_p || n < total_n)};",
        least=lambda c, ln, score: (score, 0.0),
    )
)
CHI_SQUARE = define(
    Kind(
        lambda c, ln: (chi_square(c.p, c.n, c.total_p, c.total_n), c.p > 0),
        cuda="""double total = total_p + total_n, d = p * total_n - n * total_p;
            double divisor = (p + n) * (total - p - n) * total_p * total_n;
            return {total * d * fabs(d) / (divisor + 1e-300), true};""",
    )
)
LAPLACE = define(
    Kind(
        lambda c, ln: (laplace(c.p, c.n, c.prior_p, c.prior_total), c.p > 0),
        cuda="return {(p + prior_p) / (p + n + prior_total), true};",
    )
)
GAIN = define(
    Kind(
        _gain,
        cuda="""double before = (total_p + prior_p) / (total_p + total_n + prior_total);
            double improvement = (p + prior_p) / (p + n + prior_total) / before;
            return {improvement > 1 ? p * ln(improvement) : 0.0, improvement > 1};""",
        least=_least_to_gain,
        bounds=_gain_bounds,
    )
)
COST = define(
    Kind(
        _cost,
        cuda="""double score = p * (prior_total - prior_p) - n * prior_p;
            return {score, score > 0};""",
        least=_least_cost,
    )
)
