"""All that the cuts of a numeric column depend on: its distinct values, and their class weights."""

from dataclasses import dataclass

from gpurules.backends.device import Array, Device


@dataclass(frozen=True)
class Summary:
    """Entry ``i`` gives class ``classes[i]`` the weight ``units[i]`` at ``values[at[i]]``.

    Entries may repeat and come in any order, so the summaries of parts of a table can be joined.
    All arrays are on the device, and all but ``values`` are int64.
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

    def by_class(self, part: Array, n_parts: int) -> Array:
        """``[n_parts, classes]`` weights, given the part that each value is in."""
        device, xp = self.device, self.device.xp
        cells = xp.take(part, self.at) * self.n_classes + self.classes
        counts = sum_by(device, cells, self.units, n_parts * self.n_classes)
        return xp.reshape(counts, (n_parts, self.n_classes))

    def only(self, kept: Array) -> "Summary":
        """Of the values that are flagged."""
        xp = self.device.xp
        (entries,) = xp.nonzero(xp.take(kept, self.at))
        at, classes, units = (xp.take(a, entries) for a in (self.at, self.classes, self.units))
        at = xp.take(numbered(self.device, kept), at)
        values, totals = self.values[kept], self.totals[kept]
        return Summary(self.device, values, totals, at, classes, units, self.n_classes)

    def edges(self, part: Array) -> Array:
        """``[2, parts]``: the least and the greatest value of each part."""
        first, last = ends(self.device, part)
        return self.device.xp.stack([self.values[first], self.values[last]])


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
        if not self.multi_label:  # entries in rising order are much quicker to add up
            classes = xp.take(self.classes, rows)
            return Summary(device, distinct, totals, rank, classes, units, self.n_classes)
        at = xp.take(sum_by(device, rows, rank, values.shape[0]), self.rows)
        units = xp.take(xp.where(counted, self.units, 0), self.rows)
        return Summary(device, distinct, totals, at, self.classes, units, self.n_classes)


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
