"""What a backend that holds only some of the rows is asked of its histograms of gradients."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.contract import NONE, Histogram, Layout
from gpurules.backends.reductions.gains import BestGains


class Recentred(NamedTuple):
    """`BestGains`, once ``added`` has been added to the sums of the covers."""

    best: BestGains
    added: HostArray
    """int64 ``[jobs, 4]``."""

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        totals = histogram.totals + layout.device.upload(self.added[jobs])
        return self.best(layout, histogram._replace(totals=totals), jobs)


class SumsOf(NamedTuple):
    """A line of sums for each pair of job and item. The item NONE stands for the whole cover."""

    job: HostArray
    item: HostArray
    """int64, as ``job`` is. The pairs are distinct, and in order."""

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        device, xp, n_jobs = layout.device, layout.device.xp, histogram.totals.shape[0]
        own = slice(*np.searchsorted(self.job, [jobs.start, jobs.start + n_jobs]))
        job, item = device.upload(self.job[own] - jobs.start), device.upload(self.item[own])
        as_one = histogram._replace(item=histogram.job * layout.n_items + histogram.item)
        at = as_one.places(device, job * layout.n_items + item)
        sums = xp.take(histogram.padded_counts(device), at, axis=0)
        return xp.where((item == NONE)[:, None], xp.take(histogram.totals, job, axis=0), sums)
