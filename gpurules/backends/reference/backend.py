"""The definition of the operations that read the matrix. Tuned backends must equal it exactly."""

from functools import cached_property

import numpy as np

from gpurules.backends import bits
from gpurules.backends.contract import Histogram, Jobs
from gpurules.backends.device import HOST, Array, Device, HostArray
from gpurules.backends.losses import CERTAIN, LOSSES
from gpurules.backends.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.reference.histograms import HistogramBuilder, Members, spans
from gpurules.backends.reference.local import LocalBackend

MASK_BITS_A_PASS = 2**27
SCORES_A_PASS = 2**18


class ArrayBackend(LocalBackend):
    name = "numpy"

    def __init__(
        self,
        matrix: ItemMatrix,
        labels: Labels,
        weights: Weights,
        device: Device = HOST,
        memory_budget: int | None = None,
    ) -> None:
        super().__init__(matrix, labels, weights, device)
        if memory_budget:
            self.cells_a_pass = min(self.cells_a_pass, memory_budget // 8)
        self.offsets = device.receive(matrix.offsets, matrix.device)
        self.items = device.receive(matrix.items, matrix.device)
        self._builder = HistogramBuilder(device, self.offsets, self.items, self.n_items)

    @cached_property
    def columns(self) -> tuple[Array, Array]:
        """The matrix by column: int64 offsets, and int32 rows in any order."""
        xp = self.xp
        order = xp.argsort(self.items, stable=False)
        offsets = xp.searchsorted(self.items[order], self.device.arange(self.n_items + 1))
        rows = xp.astype(self.device.arange(self.n_rows), xp.int32)
        return offsets, xp.repeat(rows, self.offsets[1:] - self.offsets[:-1])[order]

    def mark(self, ranges: HostArray) -> None:
        device, (column_offsets, column_rows) = self.device, self.columns
        start, stop = (column_offsets[device.upload(ranges[:, k].copy())] for k in (1, 2))
        line = self.xp.repeat(device.arange(len(ranges)), stop - start)
        rows = column_rows[spans(device, start, stop - start)]
        rows = self.xp.astype(rows, self.xp.int64)
        marked = bits.from_members(device, line, rows, len(ranges), self.n_rows)
        for k, slot in enumerate(ranges[:, 0].tolist()):
            self.masks[slot, :] = marked[k, :]

    def combine(self, program: HostArray) -> None:
        for slot, *literals in program.tolist():
            result = self.masks[0, :]
            for literal in filter(None, literals):
                mask = self.masks[literal >> 1, :]
                result = result & (~mask if literal & 1 else mask)
            self.masks[slot, :] = result

    def update_scores(self, updates: HostArray) -> None:
        device, xp, covers = self.device, self.xp, self._conjunctions(updates[:, 2:])
        changed = covers[0, :]
        for line, (label, points) in enumerate(updates[:, :2].tolist()):
            covered = bits.unpack(device, covers[line, :], self.n_rows)
            self.scores[label, :] += xp.astype(covered, xp.int16) * points
            changed = changed | covers[line, :]
        _, members = bits.members(device, changed[None, :])
        classes, cells = self.masks[1 : 1 + self.n_classes, :], xp.reshape(self.weights, (-1,))
        first_cell = (device.arange(self.n_classes)[:, None] + 1) * self.n_rows
        for first in range(0, members.shape[0], step := max(1, SCORES_A_PASS // self.n_classes)):
            row = members[first : min(first + step, members.shape[0])]
            scores = xp.astype(xp.take(self.scores, row, axis=1), xp.int32)
            probability = LOSSES[self.loss].probabilities(xp, self.loss_table, scores)
            truth = xp.take(classes, row >> 6, axis=1) & (1 << xp.astype(row & 63, xp.uint64)) != 0
            gradient = xp.where(truth, CERTAIN - probability, probability)
            weighted = gradient * xp.astype(cells[row], xp.int64) >> self.shift
            device.scatter(cells, first_cell + row, xp.astype(weighted, xp.int32))

    def weigh(self, jobs: Jobs) -> Array:
        size = max(1, MASK_BITS_A_PASS // (self.n_rows * jobs.n_groups))
        if len(jobs.table) > size:
            return self.xp.concat([self.weigh(jobs.part(at)) for at in jobs.parts(size)])
        line, _, weight = self._members(jobs)
        return self._totals(jobs, line, weight)

    def histogram(self, jobs: Jobs) -> Histogram:
        line, _, weight = members = self._members(jobs)
        key, counts = self._builder.count(members, len(jobs.table), jobs.n_groups)
        job = key // max(self.n_items, 1)
        return Histogram(job, key - job * self.n_items, counts, self._totals(jobs, line, weight))

    def row_minima(self, literal: int, keys: Array) -> Array:
        device, xp = self.device, self.xp
        _, row = bits.members(device, self._conjunctions(np.array([[literal]], np.int32)))
        negated_lowest = device.full(row.shape[0], -self.n_items, xp.float64)
        for part, lengths, items in self._builder.entries(row):
            member = xp.repeat(device.arange(lengths.shape[0]) + part.start, lengths)
            device.scatter_max(negated_lowest, member, -xp.astype(keys[items], xp.float64))
        counts = device.zeros(self.n_items + 1, xp.int64)
        lowest = xp.astype(-negated_lowest, xp.int64)
        device.scatter_add(counts, lowest, xp.ones_like(lowest))
        return xp.astype(counts > 0, xp.uint8)

    def _members(self, jobs: Jobs) -> Members:
        xp = self.xp
        n_lines, n_words = len(jobs.table) * jobs.n_groups, self.masks.shape[1]
        groups = self._conjunctions(jobs.groups.reshape(-1, 1))
        groups = xp.reshape(groups, (len(jobs.table), jobs.n_groups, n_words))
        lines = groups & self._conjunctions(jobs.covers)[:, None, :]
        line, row = bits.members(self.device, xp.reshape(lines, (n_lines, n_words)))
        first_weight = np.repeat(jobs.weight_slots.astype(np.int64) * self.n_rows, jobs.n_groups)
        weight = xp.reshape(self.weights, (-1,))[self.device.upload(first_weight)[line] + row]
        return Members(line, row, xp.astype(weight, xp.int64))

    def _totals(self, jobs: Jobs, line: Array, weight: Array) -> Array:
        totals = self.device.zeros(len(jobs.table) * jobs.n_groups, self.xp.int64)
        self.device.scatter_add(totals, line, weight)
        return self.xp.reshape(totals, (-1, jobs.n_groups))
