"""An additive model's scores, and the sums of gradients and curvatures that follow from them."""

from collections.abc import Iterator

from gpurules.backends.arrays.device import Array
from gpurules.backends.contract import LONGEST_MARGIN, AdditiveModel, Layout
from gpurules.backends.losses import LOSSES, SOFTMAX
from gpurules.backends.reference.counted import Counted
from gpurules.backends.reference.overlaps import overlaps

CELLS_A_PASS = 2**15  # keeps the temporaries of a pass in the cache


class Scored:
    """The counted rows under one model."""

    def __init__(
        self, layout: Layout, masks: Array, counted: Counted, model: AdditiveModel
    ) -> None:
        self.layout, self.device, self.xp = layout, layout.device, layout.device.xp
        self.counted, self.model, self.cells = counted, model, counted.cells(masks, model)
        device, xp, shape = self.device, self.xp, counted.truth.shape
        points = xp.astype(device.upload(model.points[:, None]), xp.int64)
        scores = device.scatter_sums(*self.cells[1:], points, shape[0] * shape[1])
        self.scores = xp.astype(xp.reshape(scores, shape), xp.int32)
        self.scores += device.upload(model.start[:, None])

    def derive(self) -> None:
        """Weighted ``gradients`` and ``curvatures``, int64 ``[outputs, rows]``, and ``losses``."""
        device, xp, shift, loss = self.device, self.xp, self.model.shift, LOSSES[self.model.loss]
        self.gradients, self.curvatures = (
            xp.empty(self.scores.shape, dtype=xp.int64, device=device.place) for _ in range(2)
        )
        self.losses, table = device.zeros(self.scores.shape[0], xp.int64), device.upload(loss.table)
        for rows, _, weight in self._passes():
            scores, targets = self.scores[:, rows], self.counted.targets[:, rows]
            predicted, losses = loss.arrays(xp, self.layout.ln, table, scores, targets)
            gradient, curvature = loss.derivatives(predicted, xp.astype(targets, xp.int64))
            if shift or not self.counted.is_unweighted:
                # Sizes are shifted, not signed numbers, so that both sides are rounded alike.
                gradient = xp.sign(gradient) * (xp.abs(gradient) * weight >> shift)
                curvature, losses = curvature * weight >> shift, losses * weight >> shift
            self.gradients[:, rows], self.curvatures[:, rows] = gradient, curvature
            self.losses += xp.sum(losses, axis=1)

    def derivatives(self, width: int) -> Array:
        """See `Backend.derivatives`."""
        device, xp, n_outputs, rules = self.device, self.xp, self.scores.shape[0], self.model.rules
        result = device.zeros((n_outputs + len(rules), 3 + width), xp.int64)
        for column, values in enumerate((self.gradients, self.curvatures)):
            result[:n_outputs, column] = xp.sum(values, axis=1)
            by_rule = device.gather_sums(*self.cells[1:], xp.reshape(values, (-1, 1)))
            result[n_outputs:, column] = by_rule[:, 0]
        result[:n_outputs, 2] = self.losses
        if width and len(rules):
            shared = overlaps(device, rules[:, 0], self.cells, self.curvatures, width)
            result[n_outputs:, 3:] = shared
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
            device.scatter_add(
                sums,
                xp.reshape(cell, (-1,)),
                xp.reshape(xp.broadcast_to(weight, cell.shape), (-1,)),
            )
        return xp.reshape(sums, (2 * n_outputs, width))

    def _passes(self) -> Iterator[tuple[slice, Array, Array]]:
        """Some rows at a time, with their truth and weight."""
        counted = self.counted
        step = max(64, CELLS_A_PASS // self.scores.shape[0])
        for start in range(0, counted.size, step):
            rows = slice(start, min(start + step, counted.size))
            yield rows, counted.truth[:, rows], counted.weight[:, rows]
