"""The counts of conditions that the host lists."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.contract import NONE, Histogram, Layout


class ListedConditions(NamedTuple):
    """A line for each code: the weight that its condition keeps of each group of its job.

    Job ``j`` has the codes ``codes[starts[j]:starts[j + 1]]``. Their items need not be touched.
    """

    codes: HostArray
    starts: HostArray

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        device, xp, n_jobs = layout.device, layout.device.xp, histogram.totals.shape[0]
        starts = self.starts[jobs.start : jobs.start + n_jobs + 1]
        codes = device.upload(self.codes[starts[0] : starts[-1]].astype(np.int64))
        job = device.upload(np.repeat(np.arange(n_jobs), np.diff(starts)))
        item, is_negated = codes >> 1, codes & 1 == 1
        # Each job has a cell an item, and before them an empty one, which NONE leads to.
        width = layout.n_items + 1
        touched, origin = histogram.job * width + histogram.item + 1, job * width + 1
        cell = origin + item
        if layout.runs:
            first_bin = layout.first_bin[item]
            before = xp.where(first_bin == NONE, cell, origin + first_bin) - 1
            missing = origin + layout.missing_item[item]
        columns = []
        for group in range(histogram.totals.shape[1]):
            counts = device.zeros(n_jobs * width, xp.int64)
            device.scatter_add(counts, touched, histogram.counts[:, group])
            plain, known = counts[cell], histogram.totals[:, group][job]
            if layout.runs:
                running = xp.cumulative_sum(counts)
                plain, known = running[cell] - running[before], known - counts[missing]
            columns.append(xp.where(is_negated, known - plain, plain))
        return xp.stack(columns, axis=1)
