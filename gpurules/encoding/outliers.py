"""Which weights are so far above the others that they must not set the effective sample size."""

import math

import numpy as np

from gpurules.backends.arrays.device import HostArray

_OUTLIERS = 20  # One row in so many may be an outlier.
_CAP = 3  # Log-normal survey weights seldom pass so many times their root sum of squares.


def usual_parts(weights: HostArray, copies: HostArray | None = None) -> HostArray:
    """The share of each positive weight that counts: 1 up to a cap, and ever less beyond it.

    The cap is a multiple of the winsorised root sum of squares. The shares are continuous in the
    weights, and depend on neither their scale nor their order.
    """
    values, which = np.unique(weights, return_inverse=True)
    sizes = np.bincount(which, copies)
    n_usual = sizes.sum() - (sizes.sum() + _OUTLIERS // 2) // _OUTLIERS
    high = values[np.searchsorted(np.cumsum(sizes), n_usual)]
    cap = _CAP * math.sqrt((sizes * (np.minimum(values, high) / high) ** 2).sum())
    return np.asarray(np.minimum(high / np.maximum(values, high) * cap, 1)[which] ** 2)
