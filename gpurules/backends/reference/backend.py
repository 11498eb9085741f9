"""The definition of the operations that read the matrix. Tuned backends must equal it exactly."""

from functools import cached_property

import numpy as np

from gpurules.backends import bits, sampling
from gpurules.backends.contract import AdditiveModel, Histogram, Jobs, Reduction
from gpurules.backends.device import HOST, Array, Device, HostArray
from gpurules.backends.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.reference.derivatives import MASK_BITS_A_PASS, Cells, Scored
from gpurules.backends.reference.histograms import HistogramBuilder, Members, spans
from gpurules.backends.reference.local import LocalBackend

MODELS_KEPT = 5  # one for each fold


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
        self._cells: dict[int, Cells] = {}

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

    def partition(self, slots: HostArray, seed: int) -> None:
        device, xp = self.device, self.xp
        hashes = sampling.mix(xp.astype(device.arange(self.n_items) + (seed + 1), xp.uint64))
        sums = device.zeros(self.n_rows, xp.uint64)
        for part, lengths, items in self._builder.entries(device.arange(self.n_rows)):
            row = xp.repeat(device.arange(lengths.shape[0]) + part.start, lengths)
            device.scatter_add(sums, row, xp.take(hashes, items))
        parts = sampling.part_of(sums, len(slots))
        for part_number, slot in enumerate(slots.tolist()):
            self.masks[slot, :] = bits.pack(device, parts == part_number)

    def derivatives(self, model: AdditiveModel, width: int) -> Array:
        return self._scored(model).derivatives(width)

    def reduce_gradients(
        self, model: AdditiveModel, covers: HostArray, reduction: Reduction
    ) -> Array:
        scored = self._scored(model)
        return self.xp.concat(
            [
                reduction(self.layout, self._gradient_histogram(scored, cover), slice(job, job + 1))
                for job, cover in enumerate(covers)
            ]
        )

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

    def _scored(self, model: AdditiveModel) -> Scored:
        cells = self._cells.pop(model.key, None)
        self._cells[model.key] = cells = cells or Cells.of(
            self.device, self.masks, self.n_rows, model
        )
        if len(self._cells) > MODELS_KEPT:
            del self._cells[next(iter(self._cells))]
        scored = Scored(self.layout, self.masks, self.weights, model, cells)
        scored.derive()
        return scored

    def _gradient_histogram(self, scored: Scored, cover: HostArray) -> Histogram:
        device, xp, model, output = self.device, self.xp, scored.model, int(cover[0])
        _, row = bits.members(
            device, self._conjunctions(np.r_[model.rows[output], cover[1:]][None])
        )
        truth = bits.unpack(
            device, self._conjunctions(model.truth[None, output, None]), self.n_rows
        )
        own = [scored.gradients[output, :], scored.curvatures[output, :]]
        own += [xp.where(truth[0, :], self.weights, 0), self.weights]
        by_row = [xp.astype(values[row], xp.int64) for values in own]
        counts = [device.zeros(self.n_items, xp.int64) for _ in by_row]
        for part, lengths, items in self._builder.entries(row):
            items = xp.astype(items, xp.int64)
            for sums, values in zip(counts, by_row, strict=True):
                device.scatter_add(sums, items, xp.repeat(values[part], lengths))
        (item,) = xp.nonzero(counts[-1] != 0)
        totals = xp.stack([xp.sum(values, keepdims=True) for values in by_row], axis=1)
        return Histogram(xp.zeros_like(item), item, xp.stack([c[item] for c in counts]).T, totals)

    def _members(self, jobs: Jobs) -> Members:
        xp = self.xp
        n_lines, n_words = len(jobs.table) * jobs.n_groups, self.masks.shape[1]
        groups = self._conjunctions(jobs.groups.reshape(-1, 1))
        groups = xp.reshape(groups, (len(jobs.table), jobs.n_groups, n_words))
        lines = groups & self._conjunctions(jobs.covers)[:, None, :]
        line, row = bits.members(self.device, xp.reshape(lines, (n_lines, n_words)))
        return Members(line, row, xp.astype(self.weights[row], xp.int64))

    def _totals(self, jobs: Jobs, line: Array, weight: Array) -> Array:
        totals = self.device.zeros(len(jobs.table) * jobs.n_groups, self.xp.int64)
        self.device.scatter_add(totals, line, weight)
        return self.xp.reshape(totals, (-1, jobs.n_groups))
