"""Each row's points in each class, and the weights that follow from them.

Points give a row a probability of each class. Its *residual* in a class is how far that is from
the truth, 0 or 1, and a learner that counts with residuals sees only what is still to be learned.
All of it is integers and tables, so it is the same everywhere. No shape depends on the data.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gpurules.backends import bits
from gpurules.backends.device import Array, Device, HostArray
from gpurules.backends.logarithm import LN2

POINT = LN2 / 4
"""The log-odds that a point is worth while rules are learned: four points double the odds."""
RESIDUAL_BITS = 12
ODDS_BITS = 30
LONGEST_LEAD = 255  # beyond it, more points change nothing
CELLS_A_PASS = 2**22


def odds_table(scale: float) -> HostArray:
    """By how many points a class trails the leader: its odds against it, in fixed point."""
    odds = [round(math.ldexp(math.exp(-lag * scale), ODDS_BITS)) for lag in range(LONGEST_LEAD + 1)]
    return np.array(odds, np.int64)


def residual_shift(largest_ticks: int) -> int:
    """How many low bits of weight times residual to drop, so that the product fits an int32."""
    return max(0, largest_ticks.bit_length() + RESIDUAL_BITS - 31)


class Votes:
    """``points`` is int16 ``[classes, rows]``."""

    def __init__(
        self, device: Device, n_rows: int, start: Sequence[int], multi_label: bool, shift: int
    ) -> None:
        self.device, self.multi_label, self.shift = device, multi_label, shift
        self.points = device.zeros((len(start), n_rows), device.xp.int16)
        self.points += device.upload(np.array(start, np.int16)[:, None])
        # A label is given from 1 point on, so its odds are even at half a point.
        totals = np.arange(-LONGEST_LEAD, LONGEST_LEAD + 1).tolist()
        chances = [round(2**RESIDUAL_BITS / (1 + math.exp((0.5 - t) * POINT))) for t in totals]
        self.table = device.upload(
            np.array(chances, np.int64) if multi_label else odds_table(POINT)
        )

    def add(self, label: int, points: int, cover: Array) -> None:
        covered = bits.unpack(self.device, cover, self.points.shape[1])
        self.points[label, :] += self.device.xp.astype(covered, self.device.xp.int16) * points

    def write_residuals(self, classes: Array, weights: Array) -> None:
        """From the class masks and the weights in slot 0, fill slot 1 + k for each class k."""
        xp = self.device.xp
        for rows, points, truth in self.passes(classes):
            if self.multi_label:
                chance = _look_up(xp, self.table, points + LONGEST_LEAD)
            else:
                odds = _look_up(xp, self.table, xp.max(points, axis=0) - points)
                unit = 2**RESIDUAL_BITS / xp.astype(xp.sum(odds, axis=0), xp.float64)
                chance = xp.astype(xp.astype(odds, xp.float64) * unit + 0.5, xp.int64)
            residual = xp.where(truth, 2**RESIDUAL_BITS - chance, chance)
            weighted = residual * xp.astype(weights[0, rows], xp.int64) >> self.shift
            weights[1:, rows] = xp.astype(weighted, xp.int32)

    def passes(self, classes: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Some rows at a time: which they are, their int32 points, and their true classes."""
        n_classes, n_rows = self.points.shape
        step = 64 * max(1, CELLS_A_PASS // (64 * n_classes))
        for start in range(0, n_rows, step):
            rows = slice(start, min(start + step, n_rows))
            words = classes[:, start // 64 : bits.word_count(rows.stop)]
            points = self.device.xp.astype(self.points[:, rows], self.device.xp.int32)
            yield rows, points, bits.unpack(self.device, words, rows.stop - start)


def _look_up(xp: Array, table: Array, index: Array) -> Array:
    # Not clip, which waits for the GPU.
    return table[xp.minimum(xp.maximum(index, 0), table.shape[0] - 1)]
