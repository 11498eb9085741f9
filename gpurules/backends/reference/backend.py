"""The reference form of the operations that read the matrix. Tuned backends must equal it."""

from functools import cached_property

import numpy as np

from gpurules.backends.arrays import bits, sampling
from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.contract import AdditiveModel, Histogram, Jobs, PairReduction, Reduction
from gpurules.backends.reference.additive import (
    MASK_BITS_A_PASS,
    Counted,
    Scored,
    histograms_of_covers,
    histograms_of_outputs,
    masks_of,
    shared_sums,
)
from gpurules.backends.reference.histograms import HistogramBuilder, Members, spans
from gpurules.backends.reference.local import LocalBackend

MEMBERS_A_PASS = 2**20
ROW_SETS_KEPT = 11
"""This is enough for all the rows, and for both sides of the five folds of a cross-validation."""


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
        self._counted: dict[bytes, Counted] = {}

    @cached_property
    def columns(self) -> tuple[Array, Array]:
        """The transposed matrix: int64 offsets, and each column's int32 rows in any order."""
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

    def sketch(self, literals: HostArray, size: int) -> Array:
        device, xp = self.device, self.xp
        hashes = sampling.hash_items(xp, device.arange(self.n_items))
        sums = device.zeros(self.n_rows, xp.uint64)
        for part, lengths, items in self._builder.entries(device.arange(self.n_rows)):
            row = xp.repeat(device.arange(lengths.shape[0]) + part.start, lengths)
            device.scatter_add(sums, row, xp.take(hashes, items))
        return sampling.sketch(device, sums, self.weights, map(self._flags, literals), size)

    def derivatives(self, model: AdditiveModel, width: int) -> Array:
        return self._scored(model).derivatives(width)

    def reduce_gradients(
        self, model: AdditiveModel, covers: HostArray, reduction: Reduction
    ) -> Array:
        scored, results = self._scored(model), []
        counted, outputs = scored.counted, covers[:, 0]
        is_whole = counted.is_shared and not covers[:, 1:].any()
        # A pass over the columns reads every row, whether it counts or not.
        if is_whole and counted.size * len(covers) > self.n_rows:
            histograms = histograms_of_outputs(self.columns, scored, outputs)
            return self.xp.concat(
                [reduction(self.layout, histogram, at) for at, histogram in histograms]
            )
        literals = np.column_stack([model.rows[outputs], covers[:, 1:]])
        most_jobs = max(1, self.cells_a_pass // max(self.n_items, 1))
        step = max(1, min(MEMBERS_A_PASS // max(counted.size, 1), MASK_BITS_A_PASS // self.n_rows))
        for first in range(0, len(covers), step):
            masks, batch = self._conjunctions(literals[first:][:step]), outputs[first:][:step]
            for at, histogram in histograms_of_covers(
                self._builder, scored, batch, masks, most_jobs
            ):
                jobs = slice(first + at.start, first + at.stop)
                results.append(reduction(self.layout, histogram, jobs))
        return self.xp.concat(results)

    def reduce_pairs(
        self,
        model: AdditiveModel,
        outputs: HostArray,
        literals: HostArray,
        reduction: PairReduction,
    ) -> Array:
        device, xp, scored = self.device, self.xp, self._scored(model)
        step, results = max(1, MASK_BITS_A_PASS // self.n_rows), []
        parts = (literals[first : first + step] for first in range(0, len(literals), step))
        flags = xp.concat([scored.counted.flags(masks_of(device, self.masks, p)) for p in parts])
        for output in outputs.tolist():
            by_row = (scored.gradients[output, :], scored.curvatures[output, :])
            sums = xp.stack([xp.tril(shared_sums(device, flags, values)) for values in by_row])
            results.append(reduction(device, sums[None, ...]))
        return xp.concat(results)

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
        key = model.rows.tobytes() + model.truth.tobytes()
        counted = self._counted.pop(key, None)
        if counted is None or not counted.is_current(self.masks):
            counted = Counted(self.device, self.masks, self.weights, self.values, model)
        self._counted[key] = counted
        if len(self._counted) > ROW_SETS_KEPT:
            del self._counted[next(iter(self._counted))]
        scored = Scored(self.layout, self.masks, counted, model)
        scored.derive()
        return scored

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
