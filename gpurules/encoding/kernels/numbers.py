"""The passes over all the values of a numeric column: to summarise it, and to find their bins."""

import numpy as np

from gpurules.backends.device import HOST, HostArray
from gpurules.backends.numba.kernels import compiled
from gpurules.encoding.summary import LabelledRows, Summary

_BLOCK = 256


class CompiledSummary(Summary):
    """With one label a row, so the classes' weights add up to the totals."""

    def weigh(self, starts: HostArray) -> tuple[HostArray, HostArray]:
        by_class = np.zeros((len(starts), self.n_classes), np.int64)
        stops = np.searchsorted(self.at, self.stops(starts))
        weigh_classes(stops, self.classes, self.units, by_class)
        return by_class, by_class.sum(axis=1)

    def quantiles(self, limit: int) -> HostArray:
        return quantile_starts(self.totals, int(limit))


class CompiledRows(LabelledRows):
    def summarise(self, values: HostArray, counted: HostArray) -> Summary:
        if self.multi_label:
            return super().summarise(values, counted)
        rows, rising = _in_order(values, np.flatnonzero(counted))
        entries, totals = (self.classes.take(rows), self.units.take(rows)), np.empty_like(rows)
        size = join_equal(rising, entries[1], totals, at := rows)
        return CompiledSummary(HOST, rising[:size], totals[:size], at, *entries, self.n_classes)

    def items(self, values: HostArray, cuts: HostArray, if_missing: int) -> HostArray:
        return search(np.ascontiguousarray(cuts), np.ascontiguousarray(values), if_missing)


def _in_order(values: HostArray, rows: HostArray) -> tuple[HostArray, HostArray]:
    """The rows, in place, and their values. NumPy sorts far faster than it finds an order."""
    row_mask = (1 << len(values).bit_length()) - 1
    add_high_bits(rows, values.view(np.int64), row_mask)
    rows.sort()
    rows &= row_mask
    rising = values.take(rows)
    if (rising[1:] < rising[:-1]).any():  # some differ only in the bits that gave way to the row
        order = np.argsort(rising, kind="stable")
        return rows.take(order), rising.take(order)
    return rows, rising


@compiled
def add_high_bits(rows: HostArray, value_bits: HostArray, row_mask: int) -> None:
    """Put above each row's number the high bits of an integer that sorts as its value does."""
    for k, row in enumerate(rows):
        own = value_bits[np.uint64(row)]
        rows[k] = (own ^ (own >> 63 & 2**63 - 1)) & ~row_mask | row


@compiled
def join_equal(rising: HostArray, units: HostArray, totals: HostArray, at: HostArray) -> int:
    """Move the distinct values to the front, fill in the other arrays, and tell how many."""
    place, previous, total = np.uint64(0), rising[0], 0
    for k in range(len(rising)):
        value = rising[k]
        place += np.uint64(value != previous)
        total = total * (value == previous) + units[k]
        rising[place], totals[place], at[k], previous = value, total, place, value
    return np.int64(place) + 1  # type: ignore[return-value]


@compiled
def quantile_starts(totals: HostArray, limit: int) -> HostArray:
    heavy_from, n_heavy, all_light = 2 * float(totals.sum()), 0, 0
    for total in totals:
        is_heavy = float(total) * limit > heavy_from
        n_heavy, all_light = n_heavy + is_heavy, all_light + total * (not is_heavy)
    starts, size = np.empty(len(totals), np.int64), 0
    n_shared, light, heavy, previous = float(limit - 2 * n_heavy), 0, 0, -1.0
    for k, total in enumerate(totals):
        is_heavy = float(total) * limit > heavy_from
        number = np.floor(float(light) * n_shared / float(all_light)) + (2 * heavy + is_heavy)
        if number != previous:
            starts[size], size, previous = k, size + 1, number
        heavy, light = heavy + is_heavy, light + total * (not is_heavy)
    return starts[:size].copy()


@compiled
def weigh_classes(stops: HostArray, classes: HostArray, units: HostArray, sums: HostArray) -> None:
    start = 0
    for stretch, stop in enumerate(stops):
        for entry in range(np.uint64(start), np.uint64(stop)):
            sums[stretch, np.uint64(classes[entry])] += units[entry]
        start = stop


@compiled
def search(cuts: HostArray, values: HostArray, if_missing: int) -> HostArray:
    """`searchsorted`, as int32. The values of a block take each step together, with no branch."""
    size = 1
    while size <= len(cuts):
        size *= 2
    above = np.full(size, np.inf)
    for k, cut in enumerate(cuts):
        above[k + 1] = cut
    places = np.zeros(len(values), np.uint32)
    for first in range(0, len(values), _BLOCK):
        block, own, step = values[first : first + _BLOCK], places[first:], size // 2
        while step:
            later = above[step:]
            for k in range(len(block)):
                own[k] += step * (later[own[k]] < block[k])
            step //= 2
        for k in range(len(block)):
            own[k] = if_missing if np.isnan(block[k]) else own[k]
    return places.view(np.int32)
