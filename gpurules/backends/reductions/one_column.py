"""The column or term that gets most rows right on its own, as 1R judges it.

All numeric columns are scanned side by side. No shape depends on the data.
"""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array
from gpurules.backends.arrays.matrix import Run
from gpurules.backends.contract import NONE, Histogram, Layout
from gpurules.backends.reductions.splits import Splitter

MANY_VALUES = 10


class BestColumn(NamedTuple):
    """For one job, whose groups are the classes: lines of an item, or NONE, and its counts."""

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

        own, column = counts[:-1, :], splitter.column[item]
        right = xp.where(
            splitter.n_categories[item] >= MANY_VALUES,
            _right_if_left_out(xp, own, totals, max(round(1 / splitter.unit), 1)),
            xp.max(own, axis=1),
        )
        right += xp.where(splitter.in_run[item], 0, xp.max(totals - own, axis=1))
        scores = device.zeros(layout.n_items, xp.int64)
        size = xp.sum(own, axis=1)
        usable = (size > 0) & (size < xp.sum(totals))
        device.scatter_add(scores, column, right)
        best = xp.argmax(xp.where(usable, scores[column], -1), keepdims=True)

        wanted = xp.minimum(column[best] + device.arange(n_lines), layout.n_items - 1)
        found = xp.take(counts, histogram.places(device, wanted), axis=0)
        belongs = usable[best] & (splitter.column[wanted] == column[best])
        belongs &= xp.sum(found, axis=1) > 0
        return xp.concat([xp.where(belongs, wanted, NONE)[:, None], found], axis=1)


def _bins_by_position(runs: list[Run], filler: int) -> Array:
    """``[most bins, columns]`` items."""
    start, stop = np.array([(run.start, run.known_stop) for run in runs], np.int64).T
    bins = start + np.arange(max((stop - start).max(), 1))[:, None]
    return np.where(bins < stop, bins, filler)


def _in_buckets(splitter: Splitter, counts: Array, at: Array, least: float) -> Array:
    """Move the counts of each bin, whose entries are ``at``, to the first bin of its bucket.

    The open bucket absorbs the next bin if its majority is under ``least``, or is the bin's too.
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
    """For each value, the weight that is classified rightly by the value's other rows.

    Counting a row's own vote would let a column of many rare values win by memorising.
    """
    classes = xp.arange(counts.shape[1], dtype=xp.int64, device=counts.device)
    majority = xp.argmax(counts, axis=1, keepdims=True)
    others = xp.where(classes == majority, 0, counts)
    most, rival = xp.max(counts, axis=1), xp.max(others, axis=1)
    lead = xp.maximum(most - one_row, 0) - rival
    # A tie goes to the heavier class overall, and a row with no others to the default.
    weight = totals[0, :]
    beaten = xp.where(rival > 0, weight[xp.argmax(others, axis=1)], xp.max(weight))
    return xp.where((lead > 0) | ((lead == 0) & (weight[majority[:, 0]] >= beaten)), most, 0)
