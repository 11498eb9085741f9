"""The sorted distinct values of numeric columns and their class weights, from which cuts follow.

The passes over the rows run on a device, for several columns at once. Only numbers that describe
bins travel to and from the host, so a GPU is waited for a few times a batch, however wide that is.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.arrays.matrix import Labels

_LANES = 32
"""GPU threads that add to one address must queue, so neighbouring entries use separate sums."""


class Ordered(NamedTuple):
    """The cells that have a value and weight, column after column, each sorted by value."""

    cells: Array
    """int64: each cell's place in the flattened ``[columns, rows]``."""
    is_first: Array
    """Whether a cell is the first in its column with its value. An extra True ends the array."""
    bounds: HostArray
    """Where each column starts among the cells, and where the last one stops."""


@dataclass(frozen=True)
class Summary:
    """A batch of sorted columns, whose distinct *values* are numbered end to end.

    Consecutive values, such as those of a bin, form a *stretch*. Stretches are given by their
    ``starts``, which rise from 0. The methods take and return host arrays, unless they say
    otherwise.
    """

    device: Device
    table: Array
    """float64 ``[columns, rows]``."""
    cells: Array
    """The sorted cells, as in `Ordered`."""
    firsts: Array
    """Value ``v`` is in the cells from ``firsts[v]`` up to ``firsts[v + 1]``."""
    below: Array
    """``below[v]`` is the weight of all values before ``v``. A row counts once, whatever its
    labels."""
    entries: Array
    """The labels of value ``v`` start at ``entries[v]`` in ``classes``, with weights in
    ``units``."""
    classes: Array
    units: Array
    n_classes: int
    cell_bounds: HostArray
    bounds: HostArray
    """Each column's first value, and then the number of values."""
    weight_bounds: HostArray
    """The weight below each of the ``bounds``."""

    @cached_property
    def values(self) -> Array:
        """All the distinct values, on the device."""
        return self._held_in(self.device.xp.take(self.cells, self.firsts[:-1]))

    def known(self, column: int) -> Array:
        """Return the values of a column's cells, with repeats, on the device."""
        first, stop = self.cell_bounds[column : column + 2].tolist()
        return self._held_in(self.cells[first:stop])

    def stops(self, starts: HostArray) -> HostArray:
        return np.append(starts, self.bounds[-1])[1:]

    def column_of(self, values: HostArray) -> HostArray:
        return np.asarray(np.searchsorted(self.bounds, values, side="right") - 1)

    def edges(self, starts: HostArray) -> HostArray:
        """Return ``[2, stretches]``: the least and the greatest value of each stretch."""
        firsts = self._at(self.firsts, np.concatenate([starts, self.stops(starts) - 1]))
        edges = self._held_in(self.device.xp.take(self.cells, firsts))
        return self.device.download(edges).reshape(2, -1)

    def locate(self, weights: HostArray) -> HostArray:
        """Find the value at which the running weight passes each of the ``weights``.

        Returns ``[3, weights]``: the value, the weight below it, and the weight up to and including
        it. Each of the ``weights`` must be less than the total.
        """
        device, xp = self.device, self.device.xp
        after = xp.searchsorted(self.below, device.upload(weights), side="right")
        found = [after - 1, xp.take(self.below, after - 1), xp.take(self.below, after)]
        return device.download(xp.stack(found))

    def weigh(self, starts: HostArray) -> tuple[HostArray, HostArray]:
        """Return each stretch's weight by class, as ``[stretches, classes]``, and its total."""
        device, xp, n_entries = self.device, self.device.xp, self.classes.shape[0]
        n_sums = len(starts) * self.n_classes
        n_lanes = 1 if device is HOST or n_entries < _LANES * n_sums else _LANES
        places = numbered(device, self._at(self.entries, starts), n_entries) * self.n_classes
        places += self.classes
        if n_lanes > 1:
            places += (device.arange(n_entries) & n_lanes - 1) * n_sums
        sums = sum_by(device, places, xp.astype(self.units, xp.int64), n_lanes * n_sums)
        sums = xp.sum(xp.reshape(sums, (n_lanes, n_sums)), axis=0)
        below = self._at(self.below, np.append(starts, self.bounds[-1]))
        found = device.download(xp.concat([sums, below]))
        return found[:n_sums].reshape(-1, self.n_classes), np.diff(found[n_sums:])

    def best_cuts(
        self, starts: HostArray, stops: HostArray, watched: HostArray
    ) -> tuple[HostArray, HostArray]:
        """Find the cut of highest Gini gain for the ``watched`` class in each range of values.

        Returns the values just above the best cuts, and their gains. A range without gain has none.
        """
        device, xp, take = self.device, self.device.xp, self.device.xp.take
        bounds = device.download(self._at(self.entries, np.concatenate([starts, stops])))
        first, stop = bounds.reshape(2, -1)
        part, entry = _ranges(device, first, stop)
        is_watched = take(self.classes, entry) == take(device.upload(watched), part)
        units = xp.where(is_watched, xp.astype(take(self.units, entry), xp.int64), 0)
        running = xp.cumulative_sum(units, include_initial=True)
        part, value = _ranges(device, starts, stops)

        def within(sums: Array, at: Array, low: HostArray, high: HostArray) -> list[Array]:
            """Return, for each value, the weight below it in its range, and the whole range's."""
            base, top = self._at(sums, low), self._at(sums, high)
            both = take(sums, at) - take(base, part), take(top - base, part)
            return [xp.astype(weights, xp.float64) for weights in both]

        shift = np.cumsum(stop - first) - stop
        at = take(self.entries, value) + take(device.upload(shift), part)
        class_below, class_whole = within(running, at, first + shift, stop + shift)
        below, whole = within(self.below, value, starts, stops)
        surplus = class_below * whole - class_whole * below
        gain = surplus * surplus / xp.maximum(below * (whole - below) * whole, 1.0)
        best = device.zeros(len(starts), xp.float64)
        device.scatter_max(best, part, gain)
        at = device.flagged((gain == take(best, part)) & (gain > 0))
        cuts = xp.astype(take(value, at), xp.float64)
        values, gains = device.download(xp.stack([cuts, take(gain, at)]))
        return values.astype(np.int64), gains

    def items(self, starts: HostArray, numbers: HostArray, otherwise: HostArray) -> Array:
        """Return ``[columns, rows]`` on the device, with the number of each cell's stretch.

        A cell without a value or weight gets its column's ``otherwise``, which has the dtype of
        ``numbers``.
        """
        device, xp = self.device, self.device.xp
        by_column = device.upload(otherwise)[:, None]
        items = xp.reshape(device.zeros(self.table.shape, by_column.dtype) + by_column, (-1,))
        stretch = numbered(device, self._at(self.firsts, starts), self.cells.shape[0])
        device.scatter(items, self.cells, xp.take(device.upload(numbers), stretch))
        return xp.reshape(items, self.table.shape)

    def _at(self, array: Array, places: HostArray) -> Array:
        return self.device.xp.take(array, self.device.upload(places))

    def _held_in(self, cells: Array) -> Array:
        return self.device.xp.take(self.device.xp.reshape(self.table, (-1,)), cells)


class LabelledRows:
    """The rows' weights and labels on a device, in narrow types so that they stay in its cache."""

    kind: ClassVar[type[Summary]] = Summary

    def __init__(self, device: Device, units: HostArray, labels: Labels, multi_label: bool) -> None:
        self.device, self.n_classes, self.multi_label = device, labels.n_classes, multi_label
        self.n_counted, self._heaviest = int(np.count_nonzero(units)), int(units.max())
        if multi_label:
            counts = np.bincount(labels.rows, minlength=len(units))
            self._label_offsets = device.upload(np.append(0, np.cumsum(counts)))
        self.units = device.upload(units.astype(_narrow(self._heaviest), copy=False))
        self.classes = device.upload(labels.classes.astype(_narrow(self.n_classes), copy=False))

    def summarise(self, table: Array) -> Summary:
        """Summarise float64 ``[columns, rows]``, leaving out missing cells and rows of weight 0."""
        device, xp = self.device, self.device.xp
        cells, is_first, cell_bounds = self.in_order(table)

        def of_cells(by_row: Array) -> Array:
            n_columns = table.shape[0]
            return xp.take(xp.tile(by_row, (n_columns,)) if n_columns > 1 else by_row, cells)

        firsts = below = entries = device.flagged(is_first)
        if self._heaviest == 1:
            units = device.full(cells.shape[0], 1, xp.uint8)
        else:
            units = of_cells(self.units)
            below = xp.take(_running(device, units), firsts)
        if self.multi_label:
            offsets = self._label_offsets
            running = _running(device, of_cells(offsets[1:] - offsets[:-1]))
            entries, n_entries = xp.take(running, firsts), int(device.download(running[-1:])[0])
            owner = numbered(device, running[:-1], n_entries)
            shift = xp.take(of_cells(offsets[:-1]) - running[:-1], owner)
            classes = xp.take(self.classes, device.arange(n_entries) + shift)
            units = xp.take(units, owner)
        else:
            classes = of_cells(self.classes)
        bounds = xp.searchsorted(firsts, device.upload(cell_bounds))
        on_host = device.download(xp.stack([bounds, xp.take(below, bounds)]))
        by_value, by_entry = (firsts, below, entries), (classes, units, self.n_classes)
        return self.kind(device, table, cells, *by_value, *by_entry, cell_bounds, *on_host)

    def in_order(self, table: Array) -> Ordered:
        device, xp, (n_columns, n_rows) = self.device, self.device.xp, table.shape
        counts = ~xp.isnan(table) & (self.units > 0)
        # The standard does not say where NaN is sorted to, and NumPy sorts it slowly.
        rows = xp.argsort(xp.where(counts, table, np.inf), axis=1, stable=False)
        cells = xp.reshape(rows + device.arange(n_columns)[:, None] * n_rows, (-1,))
        kept = device.flagged(xp.take(xp.reshape(counts, (-1,)), cells))
        cells = xp.take(cells, kept)
        bounds = xp.searchsorted(kept, device.arange(n_columns + 1) * n_rows)
        rising = xp.take(xp.reshape(table, (-1,)), cells)
        is_first = device.full(cells.shape[0] + 1, True, xp.bool)
        if cells.shape[0]:
            is_first[1:-1] = rising[1:] != rising[:-1]
        device.scatter(is_first, bounds, device.full(n_columns + 1, True, xp.bool))
        return Ordered(cells, is_first, device.download(bounds))


def _narrow(highest: int) -> type[np.integer]:
    return np.uint8 if highest < 256 else np.int64


def _running(device: Device, integers: Array) -> Array:
    xp = device.xp
    return xp.cumulative_sum(xp.astype(integers, xp.int64, copy=False), include_initial=True)


def _ranges(device: Device, starts: HostArray, stops: HostArray) -> tuple[Array, Array]:
    """List the elements of ranges end to end. Returns each one's range, and the element itself."""
    ends = np.cumsum(stops - starts)
    part = numbered(device, device.upload(ends - (stops - starts)), int(ends[-1]))
    return part, device.arange(int(ends[-1])) + device.xp.take(device.upload(stops - ends), part)


def numbered(device: Device, starts: Array, size: int) -> Array:
    """Return the stretch that each of ``size`` elements is in.

    ``starts`` is sorted and begins at 0.
    """
    ones = device.full(starts.shape[0], 1, device.xp.int64)
    return device.xp.cumulative_sum(sum_by(device, starts, ones, size + 1))[:size] - 1


def sum_by(device: Device, index: Array, integers: Array, size: int) -> Array:
    sums = device.zeros(size, device.xp.int64)
    device.scatter_add(sums, index, integers)
    return sums
