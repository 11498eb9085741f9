"""Statistics of single features: how well they tell a class from the rest, and their entropy.

A feature is in positives and negatives of weight ``p`` and ``n``, out of ``total_p`` and
``total_n``. The scores are signed, and high for a feature that points to the class. Swapping the
positives and the negatives reverses the order of the features under each score.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.arrays.logarithm import ArrayLogarithm
from gpurules.backends.contract import Histogram, Layout
from gpurules.backends.scores import chi_square

FeatureScore = Callable[[ArrayLogarithm, Array, Array, Array, Array], Array]
NAT = 2**30
"""Entropies are fixed-point integers, so that their sums are exact. This is one nat."""


def information_gain(
    ln: ArrayLogarithm, p: Array, n: Array, total_p: Array, total_n: Array
) -> Array:
    """The mutual information of feature and class, times the total weight, signed as `gss` is."""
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
    """The odds ratio, with half a row added to each cell so that it stays finite."""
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


class SpanEntropies(NamedTuple):
    """Finds the entropy of each span of items, with its terms taken as independent.

    It takes one job, whose last group has the weights, and returns one line.
    """

    spans: HostArray
    """It has an int64 line (start, stop) for each table column or range of terms."""

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        device, xp, (_, item, counts, totals) = layout.device, layout.device.xp, histogram
        total = xp.astype(totals[:, -1], xp.float64)

        def surprise(weights: Array) -> Array:
            share = xp.where(weights > 0, xp.astype(weights, xp.float64) / total, 1.0)
            return xp.astype(-share * layout.ln(share) * NAT, xp.int64)

        # A term's absence is an outcome too. A category's absence is already counted, as the
        # presence of another.
        is_term = xp.take(device.upload(~layout.in_run), item)
        absent = xp.where(is_term, totals[:, -1] - counts[:, -1], 0)
        sums = xp.cumulative_sum(surprise(counts[:, -1]) + surprise(absent), include_initial=True)
        start, stop = (
            xp.take(sums, xp.searchsorted(xp.astype(item, xp.int64), device.upload(bounds)))
            for bounds in np.ascontiguousarray(self.spans.T)
        )
        return (stop - start)[None, :]
