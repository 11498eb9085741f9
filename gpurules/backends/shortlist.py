"""From per-item counts to the terms that could start a rule: the array-API definition.

No shape here depends on the data, so none of it waits for a GPU.
"""

from typing import NamedTuple

from gpurules.backends import scores
from gpurules.backends.device import Array, HostArray
from gpurules.backends.jobs import Tally
from gpurules.backends.layout import NONE
from gpurules.backends.reference.choice import Chooser


class Listing(NamedTuple):
    size: int
    either_side: bool
    """Whether to list the terms with more negatives than positives too."""


def imbalance(p: Array, n: Array, smoothing: Array) -> Array:
    """Chi-square against an even split, up to a factor. Scalars or arrays."""
    return (p - n) * (p - n) / (p + n + smoothing)


def shortlist(
    chooser: Chooser, tally: Tally, smoothing: HostArray, listing: Listing, tick: float
) -> Array:
    """See `ArrayBackend.shortlist`."""
    device, xp, forms = chooser.device, chooser.device.xp, chooser.layout.forms
    n_jobs, n_items = len(smoothing), forms.shape[0]
    width = max(n_items, listing.size)
    sides = []
    for side in (0, 1):
        counts = device.zeros(n_jobs * width, xp.int64)
        device.scatter(counts, tally.job * width + tally.item, tally.counts[:, side])
        sides.append(xp.reshape(counts, (n_jobs, width)))
    p, n = sides
    offered = device.zeros(width, xp.bool)
    offered[:n_items] = forms & scores.PRESENT != 0
    listed = offered & (p != n if listing.either_side else p > n)
    smoothed = device.upload(smoothing[:, None])
    merit = imbalance(chooser.weight(p, tick), chooser.weight(n, tick), smoothed)
    item = xp.argsort(xp.where(listed, -merit, 1.0), axis=1, stable=True)[:, : listing.size]
    columns = [item, *(xp.take_along_axis(side, item, axis=1) for side in sides)]
    found = xp.take_along_axis(listed, item, axis=1)[..., None]
    return xp.reshape(xp.where(found, xp.stack(columns, axis=2), NONE), (n_jobs, -1))
