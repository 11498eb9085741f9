"""The terms that could start a rule.

No shape here depends on the data, so none of it waits for a GPU.
"""

from typing import NamedTuple

from gpurules.backends import scores
from gpurules.backends.contract import Histogram
from gpurules.backends.device import Array, HostArray
from gpurules.backends.layout import NONE, Layout
from gpurules.backends.reductions.conditions import weight


class Listing(NamedTuple):
    size: int
    either_side: bool
    """Whether to list the terms with more negatives than positives too."""


def imbalance(p: Array, n: Array, smoothing: Array) -> Array:
    """Chi-square against an even split, up to a factor. Scalars or arrays."""
    return (p - n) * (p - n) / (p + n + smoothing)


class MostUnbalanced(NamedTuple):
    """A job's line has an (item, p, n) for each term, the best first, and then NONE."""

    smoothing: HostArray
    listing: Listing
    unit: float

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        device, xp, (size, either_side) = layout.device, layout.device.xp, self.listing
        job, item, counts, totals = histogram
        n_jobs = totals.shape[0]
        # One job needs no column for the items that it lacks.
        items = item if n_jobs == 1 else device.arange(layout.n_items)
        width = items.shape[0] + size
        cell = device.arange(item.shape[0]) if n_jobs == 1 else job * width + item
        p, n = device.zeros(n_jobs * width, xp.int64), device.zeros(n_jobs * width, xp.int64)
        device.scatter(p, cell, counts[:, 0])
        device.scatter(n, cell, counts[:, 1])
        p, n = xp.reshape(p, (n_jobs, width)), xp.reshape(n, (n_jobs, width))
        offered = xp.concat(
            [layout.forms[items] & scores.PRESENT != 0, device.zeros(size, xp.bool)]
        )
        listed = offered & (p != n if either_side else p > n)
        smoothed = device.upload(self.smoothing[jobs, None])
        merit = imbalance(weight(xp, p, self.unit), weight(xp, n, self.unit), smoothed)
        at = xp.argsort(xp.where(listed, -merit, 1.0), axis=1, stable=True)[:, :size]
        named = xp.concat([items, device.zeros(size, xp.int64)])[at]
        p, n, listed = (xp.take_along_axis(own, at, axis=1) for own in (p, n, listed))
        lines = xp.where(listed[..., None], xp.stack([named, p, n], axis=2), NONE)
        return xp.reshape(lines, (n_jobs, -1))
