"""Each row's points in each class, and the weights that follow from them.

Points give a row a probability of each class. Its *residual* in a class is how far that is from
the truth, 0 or 1, and a learner that counts with residuals sees only what is still to be learned.
All of it is integers and tables, so it is the same everywhere.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from gpurules.backends import bits
from gpurules.backends.device import Array, Device, HostArray
from gpurules.backends.logarithm import LN2

POINT = LN2 / 4
"""The log-odds that a point is worth: four points double the odds."""
RESIDUAL_BITS = 24  # so that the small residuals of millions of rows still add up
CERTAIN = 2**RESIDUAL_BITS
LONGEST_LEAD = 127  # beyond it, more points change nothing
CELLS_A_PASS = 2**18


def residual_shift(largest_ticks: int) -> int:
    """How many low bits of weight times residual to drop, so that the product fits an int32."""
    return max(0, largest_ticks.bit_length() + RESIDUAL_BITS - 31)


@cache
def chance_table(multi_label: bool) -> HostArray:
    """For one label a row: the odds of a class against the leader, by how far it trails.

    For several: the chance of a label by its points, from ``-LONGEST_LEAD`` on. A label is given
    from 1 point on, so its odds are even at half a point.
    """
    # Square roots are rounded correctly everywhere. Exponentials are not.
    half_point = np.sqrt(np.sqrt(np.sqrt(2.0)))
    eighths = np.cumprod([1.0] + [half_point] * 7)
    if multi_label:
        against = 1 - 2 * np.arange(-LONGEST_LEAD, LONGEST_LEAD + 1)
        table = CERTAIN / (1 + np.ldexp(eighths[against % 8], against // 8))
    else:
        behind = -2 * np.arange(LONGEST_LEAD + 1)
        table = np.ldexp(eighths[behind % 8], 30 + behind // 8)
    return np.asarray(np.rint(table), np.int64)


class Votes:
    """``points`` is int16 ``[classes, rows]``. ``shift`` is the `residual_shift`."""

    def __init__(
        self, device: Device, n_rows: int, start: Sequence[int], multi_label: bool, shift: int
    ) -> None:
        self.device, self.multi_label, self.shift = device, multi_label, shift
        self.points = device.zeros((len(start), n_rows), device.xp.int16)
        self.points += device.upload(np.array(start, np.int16)[:, None])
        self.table = device.upload(chance_table(multi_label))

    def award(self, awards: HostArray, covers: Array, classes: Array, weights: Array) -> None:
        """See `ArrayBackend.award`. Only covered rows are visited."""
        device, xp, (n_classes, n_rows) = self.device, self.device.xp, self.points.shape
        changed = covers[0, :]
        for line, (label, points) in enumerate(awards[:, :2].tolist()):
            covered = bits.unpack(device, covers[line, :], n_rows)
            self.points[label, :] += xp.astype(covered, xp.int16) * points
            changed = changed | covers[line, :]
        _, members = bits.members(device, changed[None, :])
        first_cell = (device.arange(n_classes)[:, None] + 1) * n_rows
        cells, step = xp.reshape(weights, (-1,)), max(1, CELLS_A_PASS // n_classes)
        for first in range(0, members.shape[0], step):
            row = members[first : min(first + step, members.shape[0])]
            chance = self._chances(xp.astype(xp.take(self.points, row, axis=1), xp.int32))
            own_bit = 1 << xp.astype(row & 63, xp.uint64)
            truth = xp.take(classes, row >> 6, axis=1) & own_bit != 0
            residual = xp.where(truth, CERTAIN - chance, chance)
            weighted = residual * xp.astype(cells[row], xp.int64) >> self.shift
            device.scatter(cells, first_cell + row, xp.astype(weighted, xp.int32))

    def margins(self, judged: Array, classes: Array, weights: Array) -> Array:
        """See `ArrayBackend.margins`."""
        device, xp, n_classes = self.device, self.device.xp, self.points.shape[0]
        width, label = 2 * LONGEST_LEAD + 1, device.arange(n_classes)[:, None]
        histogram = device.zeros(n_classes * 2 * width, xp.int64)
        for rows, words in self._passes():
            size = rows.stop - rows.start
            margin = self._margins(xp.astype(self.points[:, rows], xp.int64), label)
            is_wrong = xp.astype(bits.unpack(device, ~classes[:, words], size), xp.int64)
            cell = (2 * label + is_wrong) * width + _clamped(xp, margin + LONGEST_LEAD, width)
            weight = xp.astype(weights[0, rows], xp.int64)
            weight = xp.where(bits.unpack(device, judged[:, words], size), weight, 0)
            device.scatter_add(histogram, xp.reshape(cell, (-1,)), xp.reshape(weight, (-1,)))
        return xp.reshape(histogram, (2 * n_classes, width))

    def _chances(self, points: Array) -> Array:
        xp, size = self.device.xp, self.table.shape[0]
        if self.multi_label:
            return self.table[_clamped(xp, points + LONGEST_LEAD, size)]
        odds = self.table[xp.minimum(xp.max(points, axis=0) - points, size - 1)]
        unit = CERTAIN / xp.astype(xp.sum(odds, axis=0), xp.float64)
        return xp.astype(xp.astype(odds, xp.float64) * unit + 0.5, xp.int64)

    def _margins(self, points: Array, label: Array) -> Array:
        if self.multi_label:
            return points
        xp, n_classes = self.device.xp, points.shape[0]
        standing = points * n_classes - label  # of equals, the earlier class wins
        leads = standing == xp.max(standing, axis=0)
        second = xp.max(xp.where(leads, -(2**62), standing), axis=0)
        return -((xp.where(leads, second, xp.max(standing, axis=0)) - standing) // n_classes)

    def _passes(self) -> Iterator[tuple[slice, slice]]:
        n_classes, n_rows = self.points.shape
        step = 64 * max(1, CELLS_A_PASS // (16 * n_classes))
        for start in range(0, n_rows, step):
            stop = min(start + step, n_rows)
            yield slice(start, stop), slice(start // 64, bits.word_count(stop))


def _clamped(xp: Array, index: Array, size: int) -> Array:
    # Not clip, which waits for the GPU.
    return xp.minimum(xp.maximum(index, 0), size - 1)
