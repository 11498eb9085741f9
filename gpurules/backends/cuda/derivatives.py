"""An additive model's scores and derivatives on a GPU: the kernels of derivatives.cu."""

from typing import Any

import numpy as np

from gpurules.backends.contract import LONGEST_MARGIN, AdditiveModel, Jobs
from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.device import Array, HostArray
from gpurules.backends.losses import LOSSES, SOFTMAX


def lines_of(device: CudaDevice, masks: Array, jobs: Jobs, table: Array) -> tuple[Any, ...]:
    """The grid and first arguments of a kernel that starts from ``for_each_word`` in masks.cu."""
    n_lines, n_words = len(jobs.table) * jobs.n_groups, masks.shape[1]
    grid = device.grid_for(n_lines * 32 * -(-n_words // 32))
    return grid, masks, n_words, table, jobs.table.shape[1], jobs.n_groups, n_lines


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
        self._rule_jobs = self.jobs(model.rules)
        tables = (
            outputs,
            rules,
            self._rule_jobs.table,
            model.rules[:, 0],
            LOSSES[model.loss].table,
        )
        on_device, self._rules, self._rule_table, self._output_of, self._loss_table = (
            device.upload_tables(*tables)
        )
        self._outputs = (masks, masks.shape[1], on_device, self.n_outputs)
        self._scores = device.empty((self.n_outputs, self.n_rows), device.xp.int32)
        grid = device.grid_for(32 * self.n_outputs * masks.shape[1])
        device.launch("add_points", grid, *self._outputs, self._rules, self.n_rows, self._scores)

    def jobs(self, covers: HostArray) -> Jobs:
        """For lines (output, literals...): the one group is the rows that count in the output."""
        return Jobs(np.column_stack([self.model.rows[covers[:, 0]], covers[:, 1:]]), n_groups=1)

    def derive(self, n_lines: int = 0, stride: int = 3) -> Array:
        """Fill ``derived``. Returns a flat table that starts with a line of sums an output."""
        device, model = self.device, self.model
        self.derived = device.empty((self.n_rows, self.n_outputs), device.xp.int64)
        sums = device.zeros((self.n_outputs + n_lines) * stride, device.xp.int64)
        loss = (model.loss, self._loss_table, model.shift)
        grid = device.grid_for(self.n_rows)
        device.launch("derive", grid, *self._by_row(), *loss, self.derived, sums, stride)
        return sums

    def add_sums(
        self, jobs: Jobs, table: Array, output_of: Array, sums: Array, stride: int, n_sums: int
    ) -> None:
        lines = lines_of(self.device, self.masks, jobs, table)
        derived = (self.weights, self.derived, self.n_outputs, output_of)
        self.device.launch("sum_derived", *lines, *derived, sums, stride, n_sums)

    def derivatives(self, width: int) -> Array:
        """See `Backend.derivatives`."""
        device, n_rules, stride = self.device, len(self.model.rules), 3 + width
        sums = self.derive(n_rules, stride)
        if n_rules:
            by_rule = sums[self.n_outputs * stride :]
            self.add_sums(self._rule_jobs, self._rule_table, self._output_of, by_rule, stride, 2)
            grid = device.grid_for(
                n_rules * width * -(-self.masks.shape[1] // device.tuning.stretch)
            )
            rules = (self._rules, self._output_of, n_rules, width, self.derived)
            device.launch("overlaps", grid, *self._outputs, *rules, by_rule[3:], stride)
        return device.xp.reshape(sums, (-1, stride))

    def margins(self, step: int) -> Array:
        """See `Backend.margins`."""
        device, are_rivals = self.device, self.model.loss == SOFTMAX
        sums = device.zeros((2 * self.n_outputs, 2 * LONGEST_MARGIN + 1), device.xp.int64)
        grid = device.grid_for(self.n_rows)
        device.launch("margins", grid, *self._by_row(), are_rivals, step, sums)
        return sums

    def _by_row(self) -> tuple[Any, ...]:
        return *self._outputs, self.weights, self.n_rows, self._scores
