"""The search for pairs of conditions that gain nothing alone, but interact.

`MostEven` picks the conditions to try, and `BestPairs` finds the pairs among them. No array's shape
depends on the data, so nothing here waits for a GPU.
"""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array, Device
from gpurules.backends.contract import NONE, Histogram, Layout
from gpurules.backends.reductions.conditions import sides, weight
from gpurules.backends.scores import PLAIN_FORMS


class MostEven(NamedTuple):
    """Finds the items whose plain conditions divide the weight of one job most evenly.

    The weight is the histogram's last group. Conditions are ranked by the weight of their lighter
    side, and the lowest item wins a tie. The result is one line of items, padded with NONE.
    """

    size: int

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        xp, (job, item, counts, totals) = layout.device.xp, histogram
        kept = sides(layout, Histogram(job, item, counts[:, -1:], totals[:, -1:]))[0][:, 0]
        is_touched = counts[:, -1] > 0
        is_offered = is_touched & (xp.take(layout.forms, item) & PLAIN_FORMS != 0)
        lighter = xp.where(is_offered, xp.minimum(kept, totals[:, -1] - kept), 0)
        if layout.runs:
            lighter = xp.where(_is_redundant(layout, item, is_touched, lighter), 0, lighter)
        at = highest(xp, lighter[None, :], self.size)[0, :]
        return xp.where(lighter[at] > 0, item[at], NONE)[None, :]


def _is_redundant(layout: Layout, item: Array, is_touched: Array, lighter: Array) -> Array:
    """Flag all but the most even item of each column that is ordered or has only two values."""
    device, xp, n_runs = layout.device, layout.device.xp, len(layout.runs)
    stops = device.upload(np.array([run.stop for run in layout.runs], np.int64))
    starts = device.upload(np.array([*(run.start for run in layout.runs), layout.n_items]))
    column = xp.searchsorted(stops, item, side="right")
    in_column = item >= starts[column]
    n_values = device.zeros(n_runs + 1, xp.int64)
    device.scatter_add(n_values, column, xp.astype(is_touched & in_column, xp.int64))
    competes = in_column & ((layout.first_bin[item] != NONE) | (n_values[column] == 2))
    leads = competes
    for key in (lighter, layout.n_items - item):
        values = weight(xp, xp.where(leads, key, 0), 1.0)
        best = device.zeros(n_runs + 1, xp.float64)
        device.scatter_max(best, column, values)
        leads = leads & (values == best[column])
    return competes & ~leads


class Cells(NamedTuple):
    """The 2 by 2 table of two masks: sums over the rows in both, in only one, and in neither."""

    both: Array
    first: Array
    second: Array
    neither: Array


def cells(both: Array, first: Array, second: Array, total: Array) -> Cells:
    """Make the table from the sums over the rows in both masks, in each mask, and in all."""
    return Cells(both, first - both, second - both, total - first - second + both)


def are_filled(h: Cells) -> Array:
    """Whether no cell is empty. A cell without curvature counts as empty."""
    return (h.both > 0) & (h.first > 0) & (h.second > 0) & (h.neither > 0)


def interaction_gain(g: Cells, h: Cells, unit: float) -> Array:
    """The loss in nats that the interaction of two masks saves, net of both main effects.

    The gradients ``g`` and curvatures ``h`` are floats, in whole units. Each cell's Newton step has
    a ridge of 1. The order of operations is part of the contract.
    """
    both, neither = 1.0 / (h.both * unit + 1.0), 1.0 / (h.neither * unit + 1.0)
    first, second = 1.0 / (h.first * unit + 1.0), 1.0 / (h.second * unit + 1.0)
    contrast = (g.both * both + g.neither * neither - (g.first * first + g.second * second)) * unit
    return contrast * contrast / (2.0 * (both + neither + (first + second)))


class BestPairs(NamedTuple):
    """Finds each output's ``size`` pairs of highest `interaction_gain` that have no empty cell.

    The first mask must have all the rows. A pair's *code* is ``second * masks + first``, where
    ``first < second``, and the lowest wins a tie. There is a line for each pair, the best first:
    its code or NONE, and the `Cells` of its gradient and of its curvature.
    """

    size: int
    unit: float
    """The fixed-point unit of gradients and curvatures."""

    def __call__(self, device: Device, sums: Array) -> Array:
        xp = device.xp
        g, h = (
            cells(side, side[:, None, :, 0], side[:, :, :1], side[:, :1, :1])
            for side in (sums[:, 0, ...], sums[:, 1, ...])
        )
        # Above the diagonal, where the sums are 0, a cell's curvature may come out negative.
        gain = self.gain(xp, g, Cells(*map(xp.abs, h)))
        gain = xp.reshape(xp.where(are_filled(h), gain, -1.0), (sums.shape[0], -1))
        codes = highest(xp, gain, self.size)
        return self.lines(device, sums, xp.where(_along(xp, gain, codes) >= 0, codes, NONE))

    def gain(self, xp: Array, g: Cells, h: Cells) -> Array:
        """The `interaction_gain` of integer sums."""
        g, h = (Cells(*(xp.astype(cell, xp.float64) for cell in side)) for side in (g, h))
        return interaction_gain(g, h, self.unit)

    def lines(self, device: Device, sums: Array, codes: Array) -> Array:
        """Build the result from the codes ``[outputs, pairs]`` of the best pairs."""
        xp, n_masks, columns = device.xp, sums.shape[2], [codes]
        both = xp.maximum(codes, 0)
        places = (both, both % n_masks * n_masks, both - both % n_masks, xp.zeros_like(both))
        for side in range(2):
            flat = xp.reshape(sums[:, side, ...], (sums.shape[0], -1))
            columns += cells(*(_along(xp, flat, at) for at in places))
        return xp.reshape(xp.stack(columns, axis=2), (-1, len(columns)))


def highest(xp: Array, values: Array, size: int) -> Array:
    """The indices of the ``size`` highest values of each line, best first. Ties go to the first.

    The standard has no partial sort, but sorting values or bytes is far quicker than a stable
    ``argsort`` of them all.
    """
    if not (size := min(size, values.shape[1])):
        return xp.zeros((values.shape[0], 0), dtype=xp.int64, device=values.device)
    bar = xp.sort(values, axis=1, stable=False)[:, -size][:, None]
    standing = xp.astype(values < bar, xp.uint8) + xp.astype(values <= bar, xp.uint8)
    places = xp.argsort(standing, axis=1, stable=True)[:, :size]
    return _along(xp, places, xp.argsort(-_along(xp, values, places), axis=1, stable=True))


def _along(xp: Array, lines: Array, places: Array) -> Array:
    """Index each line by its own places, as `np.take_along_axis` does."""
    return lines[xp.arange(lines.shape[0], device=lines.device)[:, None], places]
