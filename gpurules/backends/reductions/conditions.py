"""Reductions over single conditions: the best under each heuristic, and the weights of a list.

A condition's *code* is ``2 * item + negated``. The lowest code wins a tie.
"""

import math
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.backends.contract import NONE, Histogram, Layout
from gpurules.backends.scores import NEGATED_FORMS, PLAIN_FORMS, Contingency, Kind, kind_of


class BestConditions:
    """Finds each job's best condition under each heuristic.

    A job's groups are its positives and its negatives, and only the items in its rows offer
    conditions. ``heuristics`` is float64 ``[jobs, heuristics, 5]``, the fields of
    `scores.Heuristic`. The kinds and forms are the same for all jobs.

    A job's line has the two counts of its cover, and then (code, p, n) for each heuristic. A
    heuristic that admits no condition has (NONE, 0, 0).
    """

    def __init__(self, heuristics: HostArray, unit: float) -> None:
        self.heuristics, self.unit = heuristics, unit
        self.kinds = tuple(map(kind_of, heuristics[0, :, 0].tolist()))

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        xp, (job, item, counts, totals) = layout.device.xp, histogram
        plain, negated = sides(layout, histogram)
        # A bin's negated side starts at that bin, so it is the complement of the bin before.
        negated_code = 2 * item + 1
        if layout.runs:
            negated_code = xp.where(layout.first_bin[item] != NONE, negated_code - 2, negated_code)
        forms = layout.forms[item] * xp.astype((counts[:, 0] | counts[:, 1]) != 0, xp.uint8)
        offers = ((PLAIN_FORMS, 2 * item, plain), (NEGATED_FORMS, negated_code, negated))
        columns = [totals]
        for h, kind in enumerate(self.kinds):
            found = []
            for side_forms, code, kept in offers:
                if accepted := int(self.heuristics[0, h, 1]) & side_forms:
                    (at,) = xp.nonzero((forms & accepted != 0) & (kept[:, 0] > 0))
                    found.append((job[at], code[at], kept[:, 0][at], kept[:, 1][at]))
            candidates = [xp.concat(parts) for parts in zip(*found, strict=True)]
            fields = self.heuristics[jobs, h]
            columns.append(self._winners(layout, kind, fields, totals, candidates))
        return xp.concat(columns, axis=1)

    def _winners(
        self, layout: Layout, kind: Kind, fields: HostArray, totals: Array, found: list[Array]
    ) -> Array:
        """Pick each job's best as ``[jobs, 3]``. ``found`` has arrays of job, code, p and n."""
        device, xp, n_jobs = layout.device, layout.device.xp, len(fields)
        by_job = [weight(xp, totals[:, side], self.unit) for side in (0, 1)]
        by_job += [device.upload(array.copy()) for array in fields.T[2:]]
        # A value that all jobs share is broadcast. The totals of an empty cover are not, since they
        # would cause a division by zero.
        is_shared = [n_jobs == 1 and found[0].shape[0] > 0] * 2
        is_shared += [len(set(array)) == 1 for array in fields.T[2:].tolist()]

        def counted(job: Array, _: Array, p: Array, n: Array) -> tuple[Contingency, Array]:
            pairs = zip(by_job, is_shared, strict=True)
            *shared, min_p = (array[:1] if same else xp.take(array, job) for array, same in pairs)
            c = Contingency(weight(xp, p, self.unit), weight(xp, n, self.unit), *shared)
            return c, c.p >= min_p

        c, is_enough = counted(*found)
        if kind.bounds:
            floor, ceiling = kind.bounds(c)
            to_beat = device.zeros(n_jobs, xp.float64)
            device.scatter_max(to_beat, found[0], xp.where(is_enough, floor, 0.0))
            (at,) = xp.nonzero(ceiling >= to_beat[found[0]])
            found = [array[at] for array in found]
            c, is_enough = counted(*found)
        (value, admitted), (job, code, p, n) = kind.formula(c, layout.ln), found
        (at,) = xp.nonzero(admitted & is_enough)
        at = at[arg_max_by_job(device, job[at], value[at], code[at], n_jobs)]

        columns = []
        for empty, values in ((NONE, code), (0, p), (0, n)):
            column = device.full(n_jobs, empty, xp.int64)
            device.scatter(column, job[at], values[at])
            columns.append(column)
        return xp.stack(columns, axis=1)


def weight(xp: Array, units: Array, unit: float) -> Array:
    """Convert fixed-point integers to floats."""
    return xp.astype(units, xp.float64) * unit


def sides(layout: Layout, histogram: Histogram) -> tuple[Array, Array]:
    """The counts that each item's plain and negated conditions keep."""
    xp = layout.device.xp
    known = xp.take(histogram.totals, histogram.job, axis=0)
    if not layout.runs or histogram.item.shape[0] == 0:
        return histogram.counts, known - histogram.counts
    first_key = histogram.job * layout.n_items
    keys = first_key + histogram.item
    running = xp.cumulative_sum(histogram.counts, axis=0, include_initial=True)

    def sum_before(item: Array) -> Array:
        return xp.take(running, xp.searchsorted(keys, first_key + item), axis=0)

    missing_item = layout.missing_item[histogram.item]
    missing = sum_before(missing_item + 1) - sum_before(missing_item)
    known = known - xp.where((missing_item != NONE)[:, None], missing, 0)
    first_bin = layout.first_bin[histogram.item]
    is_bin = (first_bin != NONE)[:, None]
    lower = running[:-1, :] - sum_before(first_bin)
    plain = histogram.counts + xp.where(is_bin, lower, 0)
    return plain, known - xp.where(is_bin, lower, histogram.counts)


def arg_max_by_job(device: Device, job: Array, value: Array, code: Array, n_jobs: int) -> Array:
    """The index of each job's highest value. Among equal values, the lowest code wins."""
    xp = device.xp

    def at_maximum(job: Array, value: Array) -> Array:
        highest = device.full(n_jobs, -math.inf, xp.float64)
        device.scatter_max(highest, job, value)
        return xp.nonzero(value == highest[job])[0]

    tied = at_maximum(job, value)
    return tied[at_maximum(job[tied], -xp.astype(code[tied], xp.float64))]


class ListedConditions(NamedTuple):
    """Weighs given conditions: each gets a line with the weight that it keeps of each group.

    Job ``j`` has the codes ``codes[starts[j]:starts[j + 1]]``. Their items need not be in the
    histogram.
    """

    codes: HostArray
    starts: HostArray

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        device, xp, n_jobs = layout.device, layout.device.xp, histogram.totals.shape[0]
        starts = self.starts[jobs.start : jobs.start + n_jobs + 1]
        codes = device.upload(self.codes[starts[0] : starts[-1]].astype(np.int64))
        job = device.upload(np.repeat(np.arange(n_jobs), np.diff(starts)))
        item, is_negated = codes >> 1, codes & 1 == 1
        # Each job has a cell for each item. An empty cell comes before them, and the item NONE
        # indexes that.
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
