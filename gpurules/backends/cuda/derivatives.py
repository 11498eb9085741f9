"""An additive model's scores and derivatives on a GPU: the kernels of derivatives.cu."""

from typing import Any

import numpy as np

from gpurules.backends.contract import LONGEST_MARGIN, AdditiveModel, Jobs
from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.cuda.lines import Amounts, Lines
from gpurules.backends.device import Array, HostArray
from gpurules.backends.losses import SOFTMAX


class Scored:
    """The rows under one model."""

    def __init__(
        self, device: CudaDevice, masks: Array, weights: Array, model: AdditiveModel
    ) -> None:
        self.device, self.masks, self.weights, self.model = device, masks, weights, model
        self.n_outputs, self.n_rows = len(model.start), weights.shape[0]
        outputs = np.zeros((self.n_outputs + 1, 4), np.int32)
        outputs[:-1, :3] = np.column_stack([model.truth, model.rows, model.start])
        outputs[:, 3] = np.searchsorted(model.rules[:, 0], np.arange(self.n_outputs + 1))
        rules = np.column_stack([model.rules[:, 1], model.points])
        jobs = self._jobs(model.rules)
        on_device = device.upload_tables(outputs, rules, jobs.table, model.rules[:, 0])
        self._outputs = (masks, masks.shape[1], on_device[0], self.n_outputs)
        self._rules, self._rule_lines = on_device[1], Lines.of(masks, jobs, on_device[2])
        self._output_of = on_device[3]
        # Where the outputs share their rows, as on a sample, the other rows cost next to nothing.
        self._counted = int(model.rows[0]) if (model.rows == model.rows[0]).all() else 0
        self._scores = device.empty((self.n_outputs, self.n_rows), device.xp.int32)
        scores = (self._rules, self._counted, self.n_rows, self._scores)
        grid = device.grid_for(32 * self.n_outputs * masks.shape[1])
        device.launch("add_points", grid, *self._outputs, *scores)

    def derive(self, loss_table: Array, n_lines: int = 0, stride: int = 3) -> Array:
        """Work out each row's derivatives. Returns a flat table that starts with each output's."""
        device, model = self.device, self.model
        self._derived = device.empty((self.n_rows, self.n_outputs), device.xp.int64)
        sums = device.zeros((self.n_outputs + n_lines) * stride, device.xp.int64)
        loss = (model.loss, loss_table, model.shift)
        grid = device.grid_for(self.n_rows)
        device.launch("derive", grid, *self._by_row(), *loss, self._derived, sums, stride)
        return sums

    def covered(self, covers: HostArray) -> tuple[Lines, Amounts, Array]:
        """Of lines (output, literals...): their rows, what those add, and the four sums of each."""
        device, jobs = self.device, self._jobs(covers)
        table, output_of = device.upload_tables(jobs.table, covers[:, 0])
        lines, amounts = Lines.of(self.masks, jobs, table), self._amounts(output_of)
        totals = device.zeros((len(covers), 4), device.xp.int64)
        device.launch("sum_derived", lines.grid(device), *lines, *amounts, totals, 4, 4)
        return lines, amounts, totals

    def derivatives(self, loss_table: Array, width: int) -> Array:
        """See `Backend.derivatives`."""
        device, lines, stride = self.device, self._rule_lines, 3 + width
        sums = self.derive(loss_table, lines.n_lines, stride)
        if lines.n_lines:
            by_rule, amounts = sums[self.n_outputs * stride :], self._amounts(self._output_of)
            device.launch("sum_derived", lines.grid(device), *lines, *amounts, by_rule, stride, 2)
            grid = device.grid_for(lines.n_lines * width * device.stretches(lines.n_words))
            rules = (self._rules, self._output_of, lines.n_lines, width, self._derived)
            device.launch("overlaps", grid, *self._outputs, *rules, by_rule, stride)
        return device.xp.reshape(sums, (-1, stride))

    def pair_sums(self, outputs: HostArray, literals: HostArray) -> Array:
        """See `Backend.reduce_pairs`. It follows `derive`."""
        device, n_outputs, n_masks = self.device, len(outputs), len(literals)
        sums = device.zeros((n_outputs, 2, n_masks, n_masks), device.xp.int64)
        output_of, on_device = device.upload_tables(outputs, literals)
        grid = device.grid_for(n_outputs * n_masks**2 * device.stretches(self.masks.shape[1]))
        pairs = (output_of, n_outputs, on_device, n_masks, self._derived)
        device.launch("pair_sums", grid, *self._outputs, *pairs, sums)
        return sums

    def margins(self, step: int) -> Array:
        """See `Backend.margins`."""
        device, are_rivals = self.device, self.model.loss == SOFTMAX
        sums = device.zeros((2 * self.n_outputs, 2 * LONGEST_MARGIN + 1), device.xp.int64)
        grid = device.grid_for(self.n_rows)
        device.launch("margins", grid, *self._by_row(), are_rivals, step, sums)
        return sums

    def _jobs(self, covers: HostArray) -> Jobs:
        """The one group is the rows that count in the cover's output."""
        return Jobs(np.column_stack([self.model.rows[covers[:, 0]], covers[:, 1:]]), n_groups=1)

    def _amounts(self, output_of: Array) -> Amounts:
        return Amounts(self.weights, self._derived, self.n_outputs, output_of)

    def _by_row(self) -> tuple[Any, ...]:
        return *self._outputs, self.weights, self.n_rows, self._scores, self._counted
