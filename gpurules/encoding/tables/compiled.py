"""Numba's versions of the passes in `summary`, which give the same results as its array code."""

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.numba.kernels import ONE, compiled
from gpurules.encoding.tables.summary import LabelledRows, Ordered, Summary

_MAGNITUDE, _INFINITY = 2**63 - 1, 0x7FF << 52  # These mask the bits of a float64.
# Up to this many classes, a vectorised pass for each beats one pass that scatters.
_FEW_CLASSES = 6


class CompiledSummary(Summary):
    def weigh(self, starts: HostArray) -> tuple[HostArray, HostArray]:
        bounds = np.append(starts, self.bounds[-1])
        by_class = np.zeros((len(starts), self.n_classes), np.int64)
        weigh_classes(self.entries[bounds], self.classes, self.units, by_class)
        return by_class, np.diff(self.below[bounds])

    def best_cuts(
        self, starts: HostArray, stops: HostArray, watched: HostArray
    ) -> tuple[HostArray, HostArray]:
        values, gains = np.empty(room := (stops - starts).sum(), np.int64), np.empty(room)
        weights = (self.below, self.entries, self.classes, self.units)
        size = best_cuts(starts, stops, watched, *weights, values, gains)
        return values[:size], gains[:size]

    def items(self, starts: HostArray, numbers: HostArray, otherwise: HostArray) -> HostArray:
        items = np.empty(self.table.shape, otherwise.dtype)
        items[:] = otherwise[:, None]
        bounds = self.firsts[np.append(starts, self.bounds[-1])]
        number_cells(bounds, numbers, self.cells, items.ravel())
        return items


class CompiledRows(LabelledRows):
    kind = CompiledSummary

    def in_order(self, table: HostArray) -> Ordered:
        """Sort keys that hold both the value and the cell, since NumPy's argsort is far slower."""
        cell_mask, bounds = (1 << table.size.bit_length()) - 1, np.zeros(len(table) + 1, np.int64)
        keys, values = np.empty(table.shape, np.int64), table.ravel()
        are_exact = make_keys(values.view(np.int64), self.units, cell_mask, keys, bounds)
        keys.sort(axis=1)
        cells, is_first = keys.ravel(), np.empty(bounds[-1] + 1, np.bool_)
        split_keys(cells, table.shape[1], bounds, cell_mask, is_first)
        if not are_exact:  # The keys are exact for float32 values and for most integers.
            _order_ties(values, cells, is_first, bounds)
        return Ordered(cells[: bounds[-1]], is_first, bounds)


def _order_ties(
    values: HostArray, cells: HostArray, is_first: HostArray, bounds: HostArray
) -> None:
    """Sort, in place, the cells whose values differ only in the bits that the keys left out."""
    tied = np.flatnonzero(~(is_first[:-1] & is_first[1:]))
    rising = values.take(cells.take(tied))
    if ((rising[1:] < rising[:-1]) & ~is_first.take(tied[1:])).any():
        # This is quick, since the cells are nearly in order already.
        order = np.lexsort((rising, np.searchsorted(bounds, tied, side="right")))
        cells[tied], rising = cells.take(tied.take(order)), rising.take(order)
    is_first[tied[1:][rising[1:] != rising[:-1]]] = True


@compiled
def make_keys(
    value_bits: HostArray, units: HostArray, cell_mask: int, keys: HostArray, bounds: HostArray
) -> bool:
    """Make keys of each value's high bits and its cell's number. Returns whether no bit was lost.

    The keys sort as the values do, and those of cells without a value or weight come last.
    """
    lost, n_rows = 0, len(units)
    for column in range(len(keys)):
        first, n_counted = column * n_rows, 0
        line, line_keys = value_bits[first:], keys[column]
        for row in range(n_rows):
            size = line[row] & _MAGNITUDE
            counts = (size <= _INFINITY) & (units[row] > 0)
            key = (size if line[row] >= 0 else -size) & ~cell_mask | first + row
            line_keys[row] = key if counts else _MAGNITUDE
            lost |= size & cell_mask if counts else 0
            n_counted += counts
        bounds[column + 1] = bounds[column] + n_counted
    return lost == 0


@compiled
def split_keys(
    keys: HostArray, n_rows: int, bounds: HostArray, cell_mask: int, is_first: HostArray
) -> None:
    """Replace the sorted keys by their cells, packed at the front, and flag each new value."""
    for column in range(len(bounds) - 1):
        line, cells = keys[column * n_rows :], keys[bounds[column] :]
        flags, size = is_first[bounds[column] :], np.uint64(bounds[column + 1] - bounds[column])
        flags[0] = True
        for k in range(ONE, size):
            flags[k] = (line[k] ^ line[k - ONE]) & ~cell_mask != 0
        for k in range(size):
            cells[k] = line[k] & cell_mask
    is_first[-1] = True


@compiled
def weigh_classes(bounds: HostArray, classes: HostArray, units: HostArray, sums: HostArray) -> None:
    """Add up the weight of each class in each stretch of entries, into ``sums``."""
    for stretch in range(len(sums)):
        first, stop = np.uint64(bounds[stretch]), np.uint64(bounds[stretch + 1])
        if sums.shape[1] <= _FEW_CLASSES:
            for label in range(sums.shape[1]):
                sums[stretch, label] = _weight_of(label, first, stop, classes, units)
        else:
            for entry in range(first, stop):
                sums[stretch, np.uint64(classes[entry])] += units[entry]


@compiled
def _weight_of(
    label: int, first: np.uint64, stop: np.uint64, classes: HostArray, units: HostArray
) -> int:
    total = 0
    for entry in range(first, stop):
        total += units[entry] * (classes[entry] == label)
    return total


@compiled
def best_cuts(
    starts: HostArray,
    stops: HostArray,
    watched: HostArray,
    below: HostArray,
    entries: HostArray,
    classes: HostArray,
    units: HostArray,
    values: HostArray,
    gains: HostArray,
) -> int:
    """Write the best cuts into ``values`` and ``gains``, and return how many there are."""
    size = 0
    for part in range(len(starts)):
        start, stop, label = starts[part], stops[part], watched[part]
        entry, last = np.uint64(entries[start]), np.uint64(entries[stop])
        class_whole = np.float64(_weight_of(label, entry, last, classes, units))
        whole, class_below, best, earlier = np.float64(below[stop] - below[start]), 0, 0.0, size
        for value in range(start + 1, stop):
            while entry < np.uint64(entries[value]):
                class_below += units[entry] * (classes[entry] == label)
                entry += ONE
            lower = below[value] - below[start]
            surplus = class_below * whole - class_whole * lower
            balance = lower * (whole - lower) * whole
            gain = surplus * surplus / (balance if balance > 1.0 else 1.0)
            if gain > best:
                best, size = gain, earlier
            if gain == best and gain > 0:
                values[size], gains[size] = value, gain
                size += 1
    return size


@compiled
def number_cells(bounds: HostArray, numbers: HostArray, cells: HostArray, items: HostArray) -> None:
    """Give each cell the number of the stretch that it is in."""
    for stretch in range(len(numbers)):
        number = numbers[stretch]
        for k in range(np.uint64(bounds[stretch]), np.uint64(bounds[stretch + 1])):
            items[np.uint64(cells[k])] = number
