"""How much the items of a row say, if its columns and terms are taken as independent."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.contract import Histogram, Layout

NAT = 2**30
"""Entropies are integers of which so many make a nat, so that their sums are exact."""


class SpanEntropies(NamedTuple):
    """For one job: a line with the entropy of each span of items, by the last group's weight."""

    spans: HostArray
    """It has an int64 line (start, stop) for each table column or range of terms."""

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        device, xp, (_, item, counts, totals) = layout.device, layout.device.xp, histogram
        total = xp.astype(totals[:, -1], xp.float64)

        def surprise(weights: Array) -> Array:
            share = xp.where(weights > 0, xp.astype(weights, xp.float64) / total, 1.0)
            return xp.astype(-share * layout.ln(share) * NAT, xp.int64)

        # The absence of a term says something too. That of a category is another's presence.
        is_term = xp.take(device.upload(~layout.in_run), item)
        absent = xp.where(is_term, totals[:, -1] - counts[:, -1], 0)
        sums = xp.cumulative_sum(surprise(counts[:, -1]) + surprise(absent), include_initial=True)
        start, stop = (
            xp.take(sums, xp.searchsorted(xp.astype(item, xp.int64), device.upload(bounds)))
            for bounds in np.ascontiguousarray(self.spans.T)
        )
        return (stop - start)[None, :]
