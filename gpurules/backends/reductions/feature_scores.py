"""Signed scores of how well a feature tells a class from the rest: the higher, the more it is for.

A feature is in positives and negatives of weight ``p`` and ``n``, out of ``total_p`` and
``total_n``. Swapping the two sides reverses the order of the features under each score.
"""

from collections.abc import Callable

from gpurules.backends.arrays.device import Array
from gpurules.backends.arrays.logarithm import ArrayLogarithm
from gpurules.backends.scores import chi_square

FeatureScore = Callable[[ArrayLogarithm, Array, Array, Array, Array], Array]


def information_gain(
    ln: ArrayLogarithm, p: Array, n: Array, total_p: Array, total_n: Array
) -> Array:
    """The mutual information of feature and class, times the total weight, with the GSS's sign."""
    xp, total = ln.xp, total_p + total_n

    def cell(weight: Array, of_feature: Array, of_class: Array) -> Array:
        filled = weight > 0
        expected = xp.where(filled, of_feature * of_class, 1.0)
        return weight * ln(xp.where(filled, weight * total / expected, 1.0))

    having, lacking = p + n, total - p - n
    in_positives = cell(p, having, total_p) + cell(total_p - p, lacking, total_p)
    in_negatives = cell(n, having, total_n) + cell(total_n - n, lacking, total_n)
    return xp.sign(gss(ln, p, n, total_p, total_n)) * xp.abs(in_positives + in_negatives)


def odds_ratio(ln: ArrayLogarithm, p: Array, n: Array, total_p: Array, total_n: Array) -> Array:
    """With half a row added to each cell, so that it is finite, and grows with the evidence."""
    return (p + 0.5) * (total_n - n + 0.5) / ((n + 0.5) * (total_p - p + 0.5))


def gss(ln: ArrayLogarithm, p: Array, n: Array, total_p: Array, total_n: Array) -> Array:
    """The coefficient of Galavotti, Sebastiani and Simi, times the square of the total weight."""
    return p * total_n - n * total_p


FEATURE_SCORES: dict[str, FeatureScore] = {
    "chi-square": lambda _, *counts: chi_square(*counts),
    "information-gain": information_gain,
    "odds-ratio": odds_ratio,
    "gss": gss,
}
