"""How strong a rule is, from the ``p`` positives and ``n`` negatives that it covers.

Every measure rises with ``p`` and falls with ``n``, or stays level. The search's bounds rest on it.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gpurules.backends.arrays.device import HostArray

Total: TypeAlias = HostArray | float
Measure: TypeAlias = Callable[[HostArray, HostArray, Total, Total], HostArray]
"""Of ``p``, ``n``, and the weights of all positives and all negatives."""


def support(p: HostArray, n: HostArray, total_p: Total, total_n: Total) -> HostArray:
    return p / (total_p + total_n)


def confidence(p: HostArray, n: HostArray, *_: Total) -> HostArray:
    return _ratio(p, p + n)


def lift(p: HostArray, n: HostArray, total_p: Total, total_n: Total) -> HostArray:
    return confidence(p, n) / (total_p / (total_p + total_n))


def certainty_factor(p: HostArray, n: HostArray, total_p: Total, total_n: Total) -> HostArray:
    prior = total_p / (total_p + total_n)
    return _ratio(confidence(p, n) - prior, 1 - prior)


def correlation(p: HostArray, n: HostArray, total_p: Total, total_n: Total) -> HostArray:
    covered = p + n
    spread = covered * (total_p + total_n - covered) * (total_p * total_n)
    return _ratio(p * total_n - n * total_p, np.sqrt(spread))


MEASURES: dict[str, Measure] = {
    own.__name__: own for own in (support, confidence, lift, certainty_factor, correlation)
}


def p_value(p: HostArray, n: HostArray, total_p: HostArray, total_n: HostArray) -> HostArray:
    """Fisher's exact test, one-sided, on weights rounded to whole rows."""
    from scipy.stats import hypergeom

    cells = np.rint(np.column_stack([p, n, total_p - p, total_n - n]))
    cells, which = np.unique(cells, axis=0, return_inverse=True)
    p, n, other_p, _ = cells.T
    tail: HostArray = hypergeom.sf(p - 1, cells.sum(axis=1), p + other_p, p + n)
    return tail[which]


def _ratio(numerator: HostArray, denominator: Total) -> HostArray:
    """Where the denominator is 0, so is the numerator, and the ratio counts as 0."""
    ratio: HostArray = numerator / np.maximum(denominator, 1e-300)
    return ratio
