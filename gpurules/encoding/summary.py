"""All that the cuts of a numeric column depend on: its distinct values, and their class weights."""

from dataclasses import dataclass

from gpurules.backends.device import Array, Device
from gpurules.backends.reference.histograms import spans


@dataclass(frozen=True)
class Summary:
    """Entry ``i`` gives class ``classes[i]`` the weight ``units[i]`` at ``values[at[i]]``.

    Entries may repeat, and ``at`` never falls. All arrays are on the device, and all but ``values``
    are int64. Stretches of values, such as bins, are given by their ``starts``, which rise from 0.
    """

    device: Device
    values: Array
    """Distinct and rising."""
    totals: Array
    """The weight of each value's rows, above 0. Each row counts once, whatever its labels."""
    at: Array
    classes: Array
    units: Array
    n_classes: int

    def stops(self, starts: Array) -> Array:
        device, xp = self.device, self.device.xp
        return xp.concat([starts, device.full(1, self.values.shape[0], xp.int64)])[1:]

    def edges(self, starts: Array) -> Array:
        """``[2, stretches]``: the least and the greatest value of each."""
        xp = self.device.xp
        return xp.stack([xp.take(self.values, at) for at in (starts, self.stops(starts) - 1)])

    def weigh(self, starts: Array) -> tuple[Array, Array]:
        """The weight of each stretch: ``[stretches, classes]``, and in all."""
        device, xp, n_stretches = self.device, self.device.xp, starts.shape[0]
        stretch = xp.repeat(device.arange(n_stretches), self.stops(starts) - starts)
        cells = xp.take(stretch, self.at) * self.n_classes + self.classes
        by_class = sum_by(device, cells, self.units, n_stretches * self.n_classes)
        whole = sum_by(device, stretch, self.totals, n_stretches)
        return xp.reshape(by_class, (n_stretches, self.n_classes)), whole

    def quantiles(self, limit: int) -> Array:
        """The starts of at most ``limit`` stretches of about equal weight, from more values.

        A heavy value, such as the zero of a mostly empty column, would use up many quantiles.
        It gets a stretch to itself, at the price of two cuts, and the other values share the rest.
        """
        xp, totals = self.device.xp, self.totals

        def real(integers: Array) -> Array:
            return xp.astype(integers, xp.float64)

        is_heavy = real(totals) * float(limit) > 2 * real(xp.sum(totals))
        heavy, light = xp.astype(is_heavy, xp.int64), xp.where(is_heavy, 0, totals)
        n_shared = real(int(limit) - 2 * xp.sum(heavy))
        quantile = xp.floor(real(xp.cumulative_sum(light) - light) * n_shared / real(xp.sum(light)))
        first, _ = ends(self.device, quantile + real(2 * xp.cumulative_sum(heavy) - heavy))
        return xp.nonzero(first)[0]

    def best_cuts(self, starts: Array, stops: Array, watched: Array) -> Array:
        """For the values of some rising ranges, end to end: the Gini gain of a cut below each.

        A range is judged by its ``watched`` class, and all but its best cuts get 0.
        """
        device, xp, lengths = self.device, self.device.xp, stops - starts
        bounds = xp.cumulative_sum(lengths, include_initial=True)
        part = xp.repeat(device.arange(lengths.shape[0]), lengths)

        def below_and_whole(units: Array) -> list[Array]:
            """For each value, the weight of its range's lower values, and of its whole range."""
            below = xp.cumulative_sum(units, include_initial=True)
            base = xp.take(below, bounds)
            both = below[:-1] - xp.take(base, part), xp.take(base[1:] - base[:-1], part)
            return [xp.astype(own, xp.float64) for own in both]

        first, stop = (xp.searchsorted(self.at, own) for own in (starts, stops))
        entries = spans(device, first, stop - first)
        at, classes, units = (xp.take(a, entries) for a in (self.at, self.classes, self.units))
        at -= xp.repeat(stops - bounds[1:], stop - first)
        units = xp.where(classes == xp.repeat(watched, stop - first), units, 0)
        own_below, own_whole = below_and_whole(sum_by(device, at, units, part.shape[0]))
        below, whole = below_and_whole(xp.take(self.totals, spans(device, starts, lengths)))
        surplus = own_below * whole - own_whole * below
        gain = surplus * surplus / xp.maximum(below * (whole - below) * whole, 1.0)
        best = device.zeros(lengths.shape[0], xp.float64)
        device.scatter_max(best, part, gain)
        return xp.where(gain == xp.take(best, part), gain, 0.0)


@dataclass(frozen=True)
class LabelledRows:
    """`Weights` and `Labels` as int64 arrays on a device."""

    device: Device
    units: Array
    rows: Array
    classes: Array
    n_classes: int
    multi_label: bool

    def summarise(self, values: Array, counted: Array) -> Summary:
        """Of the rows where ``counted``: at least one, and none missing or of weight 0."""
        device, xp = self.device, self.device.xp
        (rows,) = xp.nonzero(counted)
        rows = xp.take(rows, xp.argsort(xp.take(values, rows), stable=False))
        rising = xp.take(values, rows)
        first, _ = ends(device, rising)
        distinct, rank = rising[first], numbered(device, first)
        units = xp.take(self.units, rows)
        totals = sum_by(device, rank, units, distinct.shape[0])
        if not self.multi_label:
            classes = xp.take(self.classes, rows)
            return Summary(device, distinct, totals, rank, classes, units, self.n_classes)
        at = xp.take(sum_by(device, rows, rank, values.shape[0]), self.rows)
        units = xp.take(xp.where(counted, self.units, 0), self.rows)
        order = xp.argsort(at, stable=False)
        at, classes, units = (xp.take(own, order) for own in (at, self.classes, units))
        return Summary(device, distinct, totals, at, classes, units, self.n_classes)

    def items(self, values: Array, cuts: Array, if_missing: int) -> Array:
        """int32 a row: how many of the rising ``cuts`` are below its value."""
        xp = self.device.xp
        below = xp.searchsorted(cuts, values)
        return xp.astype(xp.where(xp.isnan(values), if_missing, below), xp.int32)


def ends(device: Device, rising: Array) -> tuple[Array, Array]:
    """Which elements are the first, and which the last, of a stretch of equal ones."""
    xp = device.xp
    step, edge = rising[1:] != rising[:-1], device.full(1, True, xp.bool)
    return xp.concat([edge, step]), xp.concat([step, edge])


def numbered(device: Device, first: Array) -> Array:
    """The number of each element's stretch, given which elements start one."""
    return device.xp.cumulative_sum(device.xp.astype(first, device.xp.int64)) - 1


def sum_by(device: Device, index: Array, integers: Array, size: int) -> Array:
    sums = device.zeros(size, device.xp.int64)
    device.scatter_add(sums, index, integers)
    return sums
