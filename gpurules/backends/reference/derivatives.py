"""An additive model's scores, and the sums of gradients and curvatures that follow from them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpurules.backends import bits
from gpurules.backends.contract import LONGEST_MARGIN, AdditiveModel
from gpurules.backends.device import Array, Device, HostArray
from gpurules.backends.layout import Layout
from gpurules.backends.losses import CERTAIN, GRADIENT_BITS, LOSSES, SOFTMAX

CELLS_A_PASS = 2**16
MASK_BITS_A_PASS = 2**27


class Cells(NamedTuple):
    """The rows of a model's rules, as positions in a flattened ``[outputs, rows]``."""

    offsets: Array
    cells: Array

    @classmethod
    def of(cls, device: Device, masks: Array, n_rows: int, model: AdditiveModel) -> "Cells":
        xp, step = device.xp, max(1, MASK_BITS_A_PASS // n_rows)
        lengths, cells = [device.zeros(1, xp.int64)], [device.zeros(0, xp.int64)]
        for first in range(0, len(model.rules), step):
            output, literal = model.rules[first : first + step].T
            line, row = bits.members(device, masks_of(device, masks, literal))
            starts = xp.searchsorted(line, device.arange(len(literal) + 1))
            lengths.append(starts[1:] - starts[:-1])
            cells.append(device.upload(output.astype(np.int64) * n_rows)[line] + row)
        return cls(xp.cumulative_sum(xp.concat(lengths)), xp.concat(cells))


class Scored:
    """The rows under one model. ``weights`` are the rows' own."""

    def __init__(
        self, layout: Layout, masks: Array, weights: Array, model: AdditiveModel, cells: Cells
    ) -> None:
        self.layout, self.device, self.xp = layout, layout.device, layout.device.xp
        self.masks, self.weights, self.model, self.cells = masks, weights, model, cells
        device, xp, self.n_rows = self.device, self.xp, weights.shape[0]
        scores = device.zeros(len(model.start) * self.n_rows, xp.int32)
        points = xp.repeat(device.upload(model.points), cells.offsets[1:] - cells.offsets[:-1])
        device.scatter_add(scores, cells.cells, points)
        self.scores = xp.reshape(scores, (-1, self.n_rows)) + device.upload(model.start[:, None])

    def derive(self) -> None:
        """Weighted ``gradients`` and ``curvatures``, int32 ``[outputs, rows]``, and ``losses``."""
        device, xp, shift, loss = self.device, self.xp, self.model.shift, LOSSES[self.model.loss]
        self.gradients, self.curvatures = (device.zeros(self.scores.shape, xp.int32) for _ in "gh")
        self.losses, table = device.zeros(self.scores.shape[0], xp.int64), device.upload(loss.table)
        for rows, truth, weight in self._passes():
            p, losses = loss.arrays(xp, self.layout.ln, table, self.scores[:, rows], truth)
            gradient, curvature = (
                xp.where(truth, CERTAIN - p, p),
                p * (CERTAIN - p) >> GRADIENT_BITS,
            )
            # Sizes are shifted, not signed numbers, so that both sides are rounded alike.
            gradient = xp.astype(gradient * weight >> shift, xp.int32)
            self.gradients[:, rows] = xp.where(truth, gradient, -gradient)
            self.curvatures[:, rows] = xp.astype(curvature * weight >> shift, xp.int32)
            self.losses += xp.sum(losses * weight >> shift, axis=1)

    def derivatives(self, width: int) -> Array:
        """See `Backend.derivatives`."""
        xp, n_outputs, (offsets, cells) = self.xp, self.scores.shape[0], self.cells
        result = self.device.zeros((n_outputs + len(self.model.rules), 3 + width), xp.int64)
        for column, values in enumerate((self.gradients, self.curvatures)):
            result[:n_outputs, column] = xp.sum(values, axis=1, dtype=xp.int64)
            covered = xp.take(xp.reshape(values, (-1,)), cells)
            running = xp.cumulative_sum(covered, dtype=xp.int64, include_initial=True)[offsets]
            result[n_outputs:, column] = running[1:] - running[:-1]
        result[:n_outputs, 2] = self.losses
        for first in range(0, len(self.model.rules) if width else 0, max(width, 1)):
            block = self.model.rules[first : first + width]
            bounds = np.flatnonzero(np.diff(block[:, 0], prepend=-1, append=-1)).tolist()
            for start, stop in zip(bounds, bounds[1:], strict=False):
                lines = slice(n_outputs + first + start, n_outputs + first + stop)
                result[lines, 3 + start : 3 + stop] = self._overlaps(block[start:stop])
        return result

    def margins(self, step: int) -> Array:
        """See `Backend.margins`."""
        device, xp, n_outputs = self.device, self.xp, self.scores.shape[0]
        width, output = 2 * LONGEST_MARGIN + 1, device.arange(n_outputs)[:, None]
        sums = device.zeros(n_outputs * 2 * width, xp.int64)
        for rows, truth, weight in self._passes():
            margin = xp.astype(self.scores[:, rows], xp.int64) // step
            if self.model.loss == SOFTMAX:
                standing = margin * n_outputs - output  # of equals, the earlier class wins
                leads = standing == (first := xp.max(standing, axis=0))
                second = xp.max(xp.where(leads, -(2**62), standing), axis=0)
                margin = -((xp.where(leads, second, first) - standing) // n_outputs)
            column = xp.minimum(xp.maximum(margin + LONGEST_MARGIN, 0), width - 1)
            cell = (2 * output + xp.astype(~truth, xp.int64)) * width + column
            device.scatter_add(sums, xp.reshape(cell, (-1,)), xp.reshape(weight, (-1,)))
        return xp.reshape(sums, (2 * n_outputs, width))

    def _overlaps(self, rules: HostArray) -> Array:
        """Of rules of one output. Products of whole floats below 2**53 are exact in any order."""
        xp, masks = self.xp, masks_of(self.device, self.masks, rules[:, 1])
        sums = self.device.zeros((len(rules), len(rules)), xp.int64)
        for rows, words in self._stretches(len(rules) // 4 + 1):
            flags = bits.unpack(self.device, masks[:, words], rows.stop - rows.start)
            flags = xp.astype(flags, xp.float64)
            curvature = xp.astype(self.curvatures[int(rules[0, 0]), rows], xp.float64)
            sums += xp.astype((flags * curvature) @ flags.T, xp.int64)
        return sums

    def _passes(self) -> Iterator[tuple[slice, Array, Array]]:
        """Some rows at a time, with their truth and int64 weight in each output."""
        device, xp, model = self.device, self.xp, self.model
        counted, classes = (masks_of(device, self.masks, own) for own in (model.rows, model.truth))
        for rows, words in self._stretches(len(model.start)):
            truth, counts = (
                bits.unpack(device, own[:, words], rows.stop - rows.start)
                for own in (classes, counted)
            )
            yield rows, truth, xp.where(counts, xp.astype(self.weights[rows], xp.int64), 0)

    def _stretches(self, n_lines: int) -> Iterator[tuple[slice, slice]]:
        step = 64 * max(1, CELLS_A_PASS // (64 * n_lines))
        for start in range(0, self.n_rows, step):
            stop = min(start + step, self.n_rows)
            yield slice(start, stop), slice(start // 64, bits.word_count(stop))


def masks_of(device: Device, masks: Array, literals: HostArray) -> Array:
    """The rows of each literal, among those of positive weight."""
    flip = device.upload((-(literals & 1)).astype(np.uint64))
    return (device.xp.take(masks, device.upload(literals >> 1), axis=0) ^ flip[:, None]) & masks[
        0, :
    ]
