"""How far sample weights count repeated rows, and how far they only say which rows matter more.

The answer does not depend on their scale, and is continuous in them. Only small multiples of the
lightest weight have a say, since a large one is within a few per cent of a whole one by chance.
"""

import numpy as np

from gpurules.backends.arrays.device import HostArray

_STRAYS = 50  # one row in so many may be lighter than the lightest, and does not set the scale
_LARGEST_SMALL = 9
_ENOUGH_SMALL = 0.25  # of the rows that are heavier than the lightest


def lightest_and_repeats(weights: HostArray, copies: HostArray) -> tuple[float, HostArray]:
    """The weight of a single row, and the number of rows that each row stands for.

    That is its multiple of the lightest weight where the weights are counts, 1 where they are
    not, and a power of the multiple in between. ``weights`` are positive.
    """
    if weights.min() == weights.max():
        return float(weights[0]), np.ones(len(weights))
    # By value, so that neither the order of the rows nor their grouping changes a bit.
    values, which = np.unique(weights, return_inverse=True)
    sizes = np.bincount(which, copies)
    lightest = float(values[np.searchsorted(np.cumsum(sizes), sizes.sum() // _STRAYS + 1)])
    with np.errstate(over="ignore"):
        multiples = np.clip(values / lightest, 2.0**-53, 2.0**53)
    return lightest, (multiples ** _likeness_to_counts(multiples, sizes))[which]


def _likeness_to_counts(multiples: HostArray, sizes: HostArray) -> float:
    """1 if enough of the multiples are small and these are whole, down to 0 if either fails."""
    # Both edges lie where the cosine is negative, so crossing one never looks like a count.
    heavier = sizes * np.interp(multiples, [1.25, 1.75], [0, 1])
    small = heavier * np.interp(multiples - _LARGEST_SMALL, [0.25, 0.75], [1, 0])
    whole = float((small * np.cos(2 * np.pi * multiples)).sum())
    return whole / max(small.sum(), _ENOUGH_SMALL * heavier.sum()) if whole > 0 else 0.0
