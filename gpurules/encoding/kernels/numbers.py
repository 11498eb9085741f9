"""The passes over all the values of a numeric column: to summarise it, and to find their bins."""

from functools import cached_property

import numpy as np

from gpurules.backends.device import HOST, HostArray
from gpurules.backends.numba.kernels import compiled
from gpurules.encoding.summary import LabelledRows, Summary

_BLOCK = 256


class CompiledSummary(Summary):
    """With an entry for each row, in narrow integers."""

    def weigh(self, starts: HostArray) -> tuple[HostArray, HostArray]:
        by_class = np.zeros((len(starts), self.n_classes), np.int64)
        stops = np.asarray(np.searchsorted(self.at, self.stops(starts)))
        weigh_classes(stops, self.classes, self.units, by_class)
        return by_class, by_class.sum(axis=1)

    def quantiles(self, limit: int) -> HostArray:
        return quantile_starts(self.totals, int(limit))

    def best_cuts(self, starts: HostArray, stops: HostArray, watched: HostArray) -> HostArray:
        gains = np.zeros((stops - starts).sum())
        ranges = (np.searchsorted(self.at, starts), np.searchsorted(self.at, stops), watched)
        best_cuts(*ranges, self.at, self.classes, self.units, gains)
        return gains


class CompiledRows(LabelledRows):
    def summarise(self, values: HostArray, counted: HostArray) -> Summary:
        if self.multi_label:
            return super().summarise(values, counted)
        rows, rising = _in_order(values, np.flatnonzero(counted))
        (classes, units), totals = (own.take(rows) for own in self._narrow), np.empty_like(rows)
        size = join_equal(rising, units, totals, at := rows)
        entries = (at, classes, units, self.n_classes)
        return CompiledSummary(HOST, rising[:size], totals[:size], *entries)

    def items(self, values: HostArray, cuts: HostArray, if_missing: int) -> HostArray:
        return search(np.ascontiguousarray(cuts), np.ascontiguousarray(values), if_missing)

    @cached_property
    def _narrow(self) -> list[HostArray]:
        """The classes and units, small enough to stay in the cache while they are shuffled."""
        narrow = (self.classes, self.units)
        return [own.astype(np.uint8 if own.max() < 256 else np.int64, copy=False) for own in narrow]


def _in_order(values: HostArray, rows: HostArray) -> tuple[HostArray, HostArray]:
    """The rows, in place, and their values. NumPy sorts far faster than it finds an order."""
    row_mask = (1 << len(values).bit_length()) - 1
    are_exact = add_high_bits(rows, values.view(np.int64), row_mask)
    rows.sort()
    rising = take_high_bits(rows, row_mask).view(np.float64)
    if are_exact:  # as float32 and most integers are
        return rows, rising
    np.take(values, rows, out=rising, mode="clip")
    order = np.argsort(rising, kind="stable")  # quick, since it is nearly the order already
    return rows.take(order), rising.take(order)


@compiled
def _sortable(float_bits: int) -> int:
    """An integer that sorts as the float does, and the same way back."""
    return float_bits ^ (float_bits >> 63 & 2**63 - 1)


@compiled
def add_high_bits(rows: HostArray, value_bits: HostArray, row_mask: int) -> bool:
    """Put its value's high bits above each row's number. True if the values have no others."""
    lost = 0
    for k, row in enumerate(rows):
        own = value_bits[np.uint64(row)]
        rows[k], lost = _sortable(own) & ~row_mask | row, lost | own & row_mask
    return lost == 0


@compiled
def take_high_bits(rows: HostArray, row_mask: int) -> HostArray:
    value_bits = np.empty_like(rows)
    for k, key in enumerate(rows):
        value_bits[k], rows[k] = _sortable(key) & ~row_mask, key & row_mask
    return value_bits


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
def best_cuts(
    starts: HostArray,
    stops: HostArray,
    watched: HostArray,
    at: HostArray,
    classes: HostArray,
    units: HostArray,
    gains: HostArray,
) -> None:
    """Here the ranges are of entries."""
    for part in range(len(starts)):
        start, stop, n_own, n_all = starts[part], stops[part], 0, 0
        for k in range(start, stop):
            n_own, n_all = n_own + units[k] * (classes[k] == watched[part]), n_all + units[k]
        own_whole, whole, n_own, n_all, best = float(n_own), float(n_all), 0, 0, 0.0
        for k in range(start, stop):
            if k > start and at[k] != at[k - 1]:
                surplus = n_own * whole - own_whole * n_all
                gain = surplus * surplus / max(n_all * (whole - n_all) * whole, 1.0)
                gains[at[k] - at[start]], best = gain, max(best, gain)
            n_own, n_all = n_own + units[k] * (classes[k] == watched[part]), n_all + units[k]
        length = at[stop - 1] - at[start] + 1
        for place in range(length):
            gains[place] *= gains[place] == best
        gains = gains[length:]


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
