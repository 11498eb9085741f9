"""An additive model on a GPU: the launches of derivatives.cu, and the copy of a sample's rows."""

from functools import partial
from typing import Any

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.contract import LONGEST_MARGIN, AdditiveModel, Jobs
from gpurules.backends.cuda.device import Amounts, Lines, Queue
from gpurules.backends.cuda.stores import Store
from gpurules.backends.losses import SOFTMAX
from gpurules.backends.reference.local import RowSubset


class Scored:
    """The scores and derivatives of a store's rows under one model, which are worked out once."""

    def __init__(
        self,
        queue: Queue,
        store: Store,
        masks: Array,
        weights: Array,
        values: Array,
        model: AdditiveModel,
        loss_table: Array,
    ) -> None:
        self.device, self.store, self.masks, self.weights = store.device, store, masks, weights
        self.model, self.n_outputs, self.n_rows = model, len(model.start), store.n_rows
        self._queue = queue
        self._loss = (values, values.size > 0, model.loss, loss_table, model.shift)
        self._identity, self._derived = _identity(model), None
        self.slots = frozenset((model.literals >> 1).tolist())
        """The scores are out of date once the mask in one of these slots changes."""
        outputs = model.output_table()
        rules = np.column_stack([model.rules[:, 1], model.points])
        jobs = self._jobs(model.rules)
        queue.add(partial(self._add_points, jobs), outputs, rules, jobs.table, model.rules[:, 0])

    def is_of(self, model: AdditiveModel) -> bool:
        return self._identity == _identity(model)

    def covered(
        self, covers: HostArray, settings: HostArray
    ) -> tuple[Lines, Amounts, Array, Array]:
        """Prepare to count some covers, each given as a line (output, literals...).

        Return their rows, what those rows add, the four sums of each cover, and the ``settings``,
        which share their upload.
        """
        device, jobs = self.device, self._jobs(covers)
        table, output_of, on_device = self._with_derivatives(jobs.table, covers[:, 0], settings)
        lines, amounts = Lines.of(self.masks, jobs, table), self._amounts(output_of)
        totals = device.zeros((len(covers), 4), device.xp.int64)
        device.launch("sum_derived", lines.grid(device), *lines, *amounts, totals, 4, 4)
        return lines, amounts, totals, on_device

    def derivatives(self, width: int) -> Array:
        """See `Backend.derivatives`."""
        self._queue.run()
        device, lines, stride = self.device, self._rule_lines, 3 + width
        sums = self._derive(lines.n_lines, stride)
        if lines.n_lines:
            by_rule, amounts = sums[self.n_outputs * stride :], self._amounts(self._output_of)
            device.launch("sum_derived", lines.grid(device), *lines, *amounts, by_rule, stride, 2)
            grid = device.grid_for(lines.n_lines * width * device.stretches(lines.n_words))
            rules = (self._rules, self._output_of, lines.n_lines, width, self._derived)
            device.launch("overlaps", grid, *self._outputs, *rules, by_rule, stride)
        return device.xp.reshape(sums, (-1, stride))

    def pair_sums(self, outputs: HostArray, literals: HostArray) -> Array:
        """See `Backend.reduce_pairs`."""
        device, n_outputs, n_masks = self.device, len(outputs), len(literals)
        sums = device.zeros((n_outputs, 2, n_masks, n_masks), device.xp.int64)
        output_of, on_device = self._with_derivatives(outputs, literals)
        grid = device.grid_for(n_outputs * n_masks**2 * device.stretches(self.masks.shape[1]))
        pairs = (output_of, n_outputs, on_device, n_masks, self._derived)
        device.launch("pair_sums", grid, *self._outputs, *pairs, sums)
        return sums

    def margins(self, step: int) -> Array:
        """See `Backend.margins`."""
        self._queue.run()
        device, are_rivals = self.device, self.model.loss == SOFTMAX
        sums = device.zeros((2 * self.n_outputs, 2 * LONGEST_MARGIN + 1), device.xp.int64)
        grid = device.grid_for(self.n_rows)
        device.launch("margins", grid, *self._by_row(), are_rivals, step, sums)
        return sums

    def _add_points(
        self, jobs: Jobs, outputs: Array, rules: Array, table: Array, output_of: Array
    ) -> None:
        device, n_words = self.device, self.masks.shape[1]
        self._outputs = (self.masks, n_words, outputs, self.n_outputs)
        self._rules, self._output_of = rules, output_of
        self._rule_lines = Lines.of(self.masks, jobs, table)
        self._scores = device.empty((self.n_outputs, self.n_rows), device.xp.int32)
        grid = device.grid_for(32 * self.n_outputs * n_words)
        device.launch("add_points", grid, *self._outputs, rules, self.n_rows, self._scores)

    def _derive(self, n_lines: int = 0, stride: int = 3) -> Array:
        """Work out each row's derivatives, and return a flat table that starts with their sums."""
        device, grid = self.device, self.device.grid_for(self.n_rows)
        if self._derived is None:
            self._derived = device.empty((self.n_rows, self.n_outputs), device.xp.int64)
        sums = device.zeros((self.n_outputs + n_lines) * stride, device.xp.int64)
        device.launch("derive", grid, *self._by_row(), *self._loss, self._derived, sums, stride)
        return sums

    def _with_derivatives(self, *tables: HostArray) -> list[Array]:
        """Upload the tables, and make sure that the derivatives have been worked out."""
        on_device = self._queue.run(*tables)
        if self._derived is None:
            self._derive()
        return on_device

    def _jobs(self, covers: HostArray) -> Jobs:
        """A job for each cover, whose only group is the rows that count in the cover's output."""
        return Jobs(np.column_stack([self.model.rows[covers[:, 0]], covers[:, 1:]]), n_groups=1)

    def _amounts(self, output_of: Array) -> Amounts:
        return Amounts(self.weights, self._derived, self.n_outputs, output_of)

    def _by_row(self) -> tuple[Any, ...]:
        return *self._outputs, self.weights, self.n_rows, self._scores


def _identity(model: AdditiveModel) -> list[object]:
    arrays = (model.truth, model.rows, model.start, model.rules, model.points)
    return [model.loss, model.shift, *(array.tobytes() for array in arrays)]


class Subset(RowSubset):
    """A store and masks of just some of the rows, on the GPU."""

    def __init__(
        self, store: Store, weights: Array, values: Array, rows: Array, n_bytes: int
    ) -> None:
        """``rows`` is int64, and ``n_bytes`` is what `Store.row_bytes` gives for them."""
        self.rows, self.n_bytes = rows, n_bytes
        self.store, self.weights = store.of_rows(rows), store.device.xp.take(weights, rows)
        self.values = store.device.xp.take(values, rows) if values.size else values
        self.reserve(0)

    def reserve(self, n_slots: int) -> None:
        device, n_words = self.store.device, bits.word_count(self.store.n_rows)
        self.masks = device.empty((n_slots, n_words), device.xp.uint64)
        super().reserve(n_slots)

    def copy(self, masks: Array, slots: Array) -> None:
        device, n_words = self.store.device, self.masks.shape[1]
        device.launch(
            "take_rows",
            device.grid_for(slots.size * n_words),
            *(masks, masks.shape[1], self.masks, n_words, 1),
            *(slots, slots.size, self.rows, self.store.n_rows),
        )
