"""The reductions of the tree learners: C4.5's best split, and 1R's best column.

The groups of a job are the classes. A term splits the rows two ways, a numeric column at one cut,
and any other column by its values. Rows with a missing value form a separate branch. No array's
shape depends on the data, so nothing here waits for a GPU.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array
from gpurules.backends.arrays.logarithm import LN2
from gpurules.backends.arrays.matrix import Run
from gpurules.backends.contract import NONE, Histogram, Layout
from gpurules.backends.losses import FixedPoint
from gpurules.backends.reductions.conditions import sides, weight

LARGEST_TABLE = 2**20
# Gains are rounded to multiples of the inverse of this, so that their sum does not depend on its
# order.
GAIN_GRID = 2.0**32
GAIN_SLACK = 0.001 * LN2
MOST_ROWS_A_SIDE = 25.0
MANY_VALUES = 10


class SplitRules(NamedTuple):
    min_weight: float
    """At least two branches must weigh this much."""
    many_values: float
    """A column with this many categories is left out of the average gain."""


class Splitter:
    """Scores C4.5's splits. It holds the tables that stay the same throughout a fit."""

    def __init__(self, layout: Layout, fixed_point: FixedPoint) -> None:
        self.layout, self.device, self.xp = layout, layout.device, layout.device.xp
        n_items, (self.unit, total, _) = layout.n_items, fixed_point[:3]
        self.weight = partial(weight, self.xp, unit=self.unit)
        column = np.arange(n_items, dtype=np.int64)
        n_categories = np.zeros(n_items, np.int32)
        for run in layout.runs:
            column[run.start : run.stop] = run.start
            n_categories[run.start : run.stop] = 0 if run.ordered else run.stop - run.start
        self.column, self.in_run = self.device.upload(column), self.device.upload(layout.in_run)
        self.n_categories = self.device.upload(n_categories)
        # Entropies are fixed-point integers, which add up the same in any order.
        self.scale = 2.0 ** (55 - total.bit_length())
        self.table = self._x_ln_x(self.device.arange(total + 1 if total < LARGEST_TABLE else 0))

    def best(self, histogram: Histogram, rules: SplitRules) -> Array:
        xp, (job, item, counts, totals) = self.xp, histogram
        n_jobs = totals.shape[0]
        if item.shape[0] == 0:
            return self.device.full((n_jobs, 2), NONE, xp.int64)
        usable, gain, split_information = self._score_columns(histogram, rules)

        # C4.5 takes the best gain ratio among the columns with at least the average gain.
        ordinary = usable & (xp.astype(self.n_categories[item], xp.float64) < rules.many_values)
        none_ordinary = self._sum_by(job, ordinary, n_jobs) == 0
        averaged = xp.where(none_ordinary, usable, ordinary)
        gains = self._sum_by(job, xp.where(averaged, gain * GAIN_GRID, 0.0), n_jobs)
        n_averaged = xp.maximum(self._sum_by(job, averaged, n_jobs), 1)
        average = xp.astype(gains, xp.float64) / GAIN_GRID / xp.astype(n_averaged, xp.float64)
        eligible = usable & (gain >= average - GAIN_SLACK) & (gain * GAIN_GRID >= 1)
        ratio = gain / xp.where(eligible, split_information, 1.0)
        winner = self._first_highest(job, item, eligible, ratio, n_jobs)

        named = xp.where(self.n_categories[item] > 0, self.column[item], item)
        chosen = self._pick(job, winner, named, n_jobs)
        is_bin = self.layout.first_bin[item] != NONE
        later = (item > chosen[job]) & (xp.sum(counts, axis=1) > 0)
        later &= self._sum_by(job, winner & is_bin, n_jobs) > 0
        following = self._first_highest(job, item, later, xp.zeros_like(gain), n_jobs)
        return xp.stack([chosen, self._pick(job, following, item, n_jobs)], axis=1)

    def _score_columns(self, histogram: Histogram, rules: SplitRules) -> tuple[Array, Array, Array]:
        """Flag the entry that stands for each usable column, and score its split.

        The scores are the information gain and the split information, in nats.
        """
        xp, weight, (job, item, counts, totals) = self.xp, self.weight, histogram
        size = item.shape[0]
        first_key = job * self.layout.n_items
        head = xp.searchsorted(first_key + item, first_key + self.column[item])
        is_bin = self.layout.first_bin[item] != NONE
        is_category = self.n_categories[item] > 0
        item_weight = xp.sum(counts, axis=1)

        lower, upper = sides(self.layout, histogram)
        upper = xp.where(is_bin[:, None], upper - counts, upper)
        branches = (lower, upper, xp.take(totals, job, axis=0) - lower - upper)
        sizes = [xp.sum(branch, axis=1) for branch in branches]
        least = weight(sizes[0] + sizes[1]) * 0.1 / counts.shape[1]
        least = xp.maximum(xp.minimum(least, MOST_ROWS_A_SIDE), rules.min_weight)
        is_cut = xp.minimum(weight(sizes[0]), weight(sizes[1])) >= xp.where(
            is_bin, least, rules.min_weight
        )
        is_cut &= (item_weight > 0) & (is_bin | ~self.in_run[item])

        def over_branches(two_way: list[Array], by_value: Array) -> Array:
            return xp.where(
                is_category, self._sum_by(head, by_value, size), sum(two_way[1:], two_way[0])
            )

        by_branch = over_branches([self.x_ln_x(s) for s in sizes], self.x_ln_x(item_weight))
        by_class = over_branches(
            [self._class_terms(branch) for branch in branches], self._class_terms(counts)
        )
        total = xp.sum(totals, axis=1)
        split_information = self.x_ln_x(total)[job] - by_branch
        gain = split_information + by_class - self._class_terms(totals)[job]
        divisor = xp.astype(xp.maximum(total, 1), xp.float64)[job] * self.scale
        gain, split_information = (
            xp.astype(x, xp.float64) / divisor for x in (gain, split_information)
        )

        best_cut = self._first_highest(head, item, is_cut, gain, size)
        # Choosing one of many cuts is penalised by the information that it takes to name it.
        n_cuts = xp.astype(xp.maximum(self._sum_by(head, is_cut, size), 1), xp.float64)
        gain = gain - self.layout.ln(n_cuts) / weight(xp.maximum(total, 1))[job]
        n_heavy = self._sum_by(head, weight(item_weight) >= rules.min_weight, size)
        by_values = is_category & (head == self.device.arange(size)) & (n_heavy >= 2)
        return by_values | (best_cut & (~is_bin | (gain > 0))), gain, split_information

    def x_ln_x(self, units: Array) -> Array:
        return self.table[units] if self.table.shape[0] else self._x_ln_x(units)

    def _x_ln_x(self, units: Array) -> Array:
        xp = self.xp
        x = xp.astype(xp.maximum(units, 1), xp.float64)
        return xp.astype(x * self.layout.ln(x) * self.scale, xp.int64)

    def _class_terms(self, counts: Array) -> Array:
        """The sum of x ln x over the classes.

        A branch's entropy times its weight is the x ln x of that weight, minus this sum.
        """
        return self.xp.sum(self.x_ln_x(counts), axis=1)

    def _sum_by(self, segment: Array, values: Array, n_segments: int) -> Array:
        """For each entry, the integer sum over its segment."""
        sums = self.device.zeros(n_segments, self.xp.int64)
        self.device.scatter_add(sums, segment, self.xp.astype(values, self.xp.int64))
        return sums[segment]

    def _first_highest(
        self, segment: Array, item: Array, among: Array, value: Array, n_segments: int
    ) -> Array:
        """Flag the entry of highest value in each segment. The lowest item wins a tie."""
        xp = self.xp
        for key in (value, -xp.astype(item, xp.float64)):
            highest = self.device.full(n_segments, -math.inf, xp.float64)
            self.device.scatter_max(highest, segment, xp.where(among, key, -math.inf))
            among = among & (key == highest[segment])
        return among

    def _pick(self, job: Array, flagged: Array, item: Array, n_jobs: int) -> Array:
        """Each job's one flagged item, or NONE."""
        picked = self.device.full(n_jobs, NONE, self.xp.int64)
        self.device.scatter_add(picked, job, self.xp.where(flagged, item - NONE, 0))
        return picked


class GainRatioSplit(NamedTuple):
    """Finds C4.5's split of each job. Its line is a `requests.Split`, or (NONE, NONE)."""

    splitter: Splitter
    rules: SplitRules

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        return self.splitter.best(histogram, self.rules)


class BestColumn(NamedTuple):
    """Finds the column or term that classifies most rows rightly on its own, as 1R does.

    It takes one job. Each line of the result has one of the winner's items, or NONE, and that
    item's weight in each class. All numeric columns are scanned side by side.
    """

    splitter: Splitter
    min_bucket: float

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        splitter, device, xp = self.splitter, layout.device, layout.device.xp
        item, totals = histogram.item, histogram.totals
        n_lines = max((run.stop - run.start for run in layout.runs), default=1)
        if item.shape[0] == 0:
            return device.full((n_lines, 1 + totals.shape[1]), NONE, xp.int64)
        counts = histogram.padded_counts(device)
        if ordered := [run for run in layout.runs if run.ordered]:
            bins = _bins_by_position(ordered, layout.n_items)
            at = xp.reshape(histogram.places(device, device.upload(bins.reshape(-1))), bins.shape)
            counts = _in_buckets(splitter, counts, at, self.min_bucket / splitter.unit)

        by_item, column = counts[:-1, :], splitter.column[item]
        right = xp.where(
            splitter.n_categories[item] >= MANY_VALUES,
            _right_if_left_out(xp, by_item, totals, max(round(1 / splitter.unit), 1)),
            xp.max(by_item, axis=1),
        )
        right += xp.where(splitter.in_run[item], 0, xp.max(totals - by_item, axis=1))
        scores = device.zeros(layout.n_items, xp.int64)
        size = xp.sum(by_item, axis=1)
        usable = (size > 0) & (size < xp.sum(totals))
        device.scatter_add(scores, column, right)
        best = xp.argmax(xp.where(usable, scores[column], -1), keepdims=True)

        wanted = xp.minimum(column[best] + device.arange(n_lines), layout.n_items - 1)
        found = xp.take(counts, histogram.places(device, wanted), axis=0)
        belongs = usable[best] & (splitter.column[wanted] == column[best])
        belongs &= xp.sum(found, axis=1) > 0
        return xp.concat([xp.where(belongs, wanted, NONE)[:, None], found], axis=1)


def _bins_by_position(runs: list[Run], filler: int) -> Array:
    """The items of the ordered columns as ``[most bins, columns]``, padded with ``filler``."""
    start, stop = np.array([(run.start, run.known_stop) for run in runs], np.int64).T
    bins = start + np.arange(max((stop - start).max(), 1))[:, None]
    return np.where(bins < stop, bins, filler)


def _in_buckets(splitter: Splitter, counts: Array, at: Array, least: float) -> Array:
    """Move the counts of each bin, whose entries are ``at``, to the first bin of its bucket.

    A bucket absorbs the next bin if its majority class weighs less than ``least``, or is that bin's
    majority class too.
    """
    device, xp = splitter.device, splitter.xp
    head = at[0, :]
    held, heads = xp.take(counts, head, axis=0), [head]
    majority, is_empty = xp.argmax(counts, axis=1), xp.sum(counts, axis=1) == 0
    for position in range(1, at.shape[0]):
        entry = at[position, :]
        most = xp.astype(xp.max(held, axis=1), xp.float64)
        absorbs = (most < least) | (xp.argmax(held, axis=1) == majority[entry]) | is_empty[entry]
        absorbs &= most > 0
        head = xp.where(absorbs, head, entry)
        held = xp.where(absorbs[:, None], held, 0) + xp.take(counts, entry, axis=0)
        heads.append(head)
    source, n_classes = xp.reshape(at, (-1,)), counts.shape[1]
    moved = xp.reshape(xp.take(counts, source, axis=0), (-1,))
    flat = xp.reshape(counts, (-1,), copy=True)
    for entry, amount in ((source, -moved), (xp.concat(heads), moved)):
        cells = entry[:, None] * n_classes + device.arange(n_classes)
        device.scatter_add(flat, xp.reshape(cells, (-1,)), amount)
    return xp.reshape(flat, counts.shape)


def _right_if_left_out(xp: Array, counts: Array, totals: Array, one_row: int) -> Array:
    """For each value, the weight that it classifies rightly under leave-one-out.

    Counting a row's own vote would let a column of many rare values win by memorising.
    """
    classes = xp.arange(counts.shape[1], dtype=xp.int64, device=counts.device)
    majority = xp.argmax(counts, axis=1, keepdims=True)
    others = xp.where(classes == majority, 0, counts)
    most, rival = xp.max(counts, axis=1), xp.max(others, axis=1)
    lead = xp.maximum(most - one_row, 0) - rival
    # A tie goes to the class that is heavier overall. A row that is alone with its value gets the
    # default class.
    weight = totals[0, :]
    beaten = xp.where(rival > 0, weight[xp.argmax(others, axis=1)], xp.max(weight))
    return xp.where((lead > 0) | ((lead == 0) & (weight[majority[:, 0]] >= beaten)), most, 0)
