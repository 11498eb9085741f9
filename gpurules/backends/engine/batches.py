"""Packs requests of one shape into a backend's tables, and unpacks its numbers into replies."""

from collections.abc import Callable, Generator, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from gpurules.backends import requests as asked
from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.arrays.sampling import N_HASHES
from gpurules.backends.contract import NONE, AdditiveModel, Backend, Jobs
from gpurules.backends.handles import ranking
from gpurules.backends.handles.additive import Additive
from gpurules.backends.handles.rows import MaskPool, Rows, padded
from gpurules.backends.losses import LOSSES, FixedPoint
from gpurules.backends.reductions.conditions import BestConditions, ListedConditions
from gpurules.backends.reductions.feature_scores import NAT, SpanEntropies
from gpurules.backends.reductions.gains import BestGains
from gpurules.backends.reductions.screening import BestPairs, Cells, MostEven
from gpurules.backends.reductions.splits import BestColumn, GainRatioSplit, Splitter
from gpurules.backends.requests import Candidate

# This many conjunctions can be weighed for the cost of one histogram, if the backend counts bits a
# word at a time, and if it adds weights row by row. The choice changes only the speed.
BY_WORDS, BY_ROWS = 256, 8


Batch: TypeAlias = Generator[Any, Any, None]
"""A generator that yields a `Pending` result, is sent its host array, and yields the replies.

The masks that it stores must stay in its variables until then, or their slots may be used again.
"""


class Batcher:
    """It has a method for each type of request, which makes the `Batch` of such requests."""

    def __init__(self, backend: Backend, pool: MaskPool, fixed_point: FixedPoint) -> None:
        self.backend, self.pool, self.fixed_point = backend, pool, fixed_point

    def weigh(self, requests: Sequence[asked.Weigh]) -> Batch:
        stored = [[rows.stored() for rows in request.groups] for request in requests]
        lines, device, n_groups = [], self.backend.device, len(stored[0])
        for request, groups in zip(requests, stored, strict=True):
            head = tuple(rows.literals[0] for rows in groups)
            lines += [head + cover.literals for cover in request.covers]
        if lines:
            result = yield self.backend.weigh(self._jobs(lines, n_groups))
        else:
            result = yield device.zeros((0, n_groups), device.xp.int64)
        weights = (result * self.fixed_point.unit).tolist()
        if len(requests) == 1:
            yield [weights]
        each = iter(weights)
        yield [[next(each) for _ in request.covers] for request in requests]

    def conjunctions(self, requests: Sequence[asked.WeighConjunctions]) -> Batch:
        """Weigh each conjunction, or read them off the histograms of their shared prefixes."""
        codes, groups = requests[0]
        is_new = np.ones(len(codes) + 1, bool)
        is_new[1:-1] = (codes[1:, :-1] != codes[:-1, :-1]).any(axis=1)
        starts = np.flatnonzero(is_new)
        counts_words = self.fixed_point.heaviest == 1 and self.backend.name != "numpy"
        are_few = len(codes) <= (BY_WORDS if counts_words else BY_ROWS) * (len(starts) - 1)
        if are_few and len(used := _distinct(codes)) <= self.pool.masks_at_once:
            jobs, _masks = self._of_codes(codes, used, groups)
            result = yield self.backend.weigh(jobs)
        else:
            prefixes = codes[starts[:-1], :-1]
            jobs, _masks = self._of_codes(prefixes, _distinct(prefixes), groups)
            result = yield self.backend.reduce(jobs, ListedConditions(codes[:, -1], starts))
        yield [result * self.fixed_point.unit]

    def best(self, requests: Sequence[asked.Best]) -> Batch:
        positives = [request.positives.stored() for request in requests]
        unit = self.fixed_point.unit
        fields = [field for request in requests for h in request.heuristics for field in h]
        best = BestConditions(np.array(fields, np.float64).reshape(len(requests), -1, 5), unit)
        result = yield self.backend.reduce(self._two_sided(requests, positives), best)
        choices = []
        for line in result.tolist():
            candidates: list[Candidate | None] = []
            for at in range(2, len(line), 3):
                code, p, n = line[at : at + 3]
                condition = code != NONE and ItemCondition(code >> 1, code & 1 == 1)
                candidates.append(Candidate(condition, p * unit, n * unit) if condition else None)
            choices.append(asked.Choice(line[0] * unit, line[1] * unit, candidates))
        yield choices

    def differentiate(self, requests: Sequence[asked.Differentiate]) -> Batch:
        model, width = requests[0]
        unit, loss_unit = self._units(model).gradient_unit, LOSSES[model.loss].unit
        result = yield self.backend.derivatives(self._packed(model), width)
        gradients, curvatures = result[:, :2].T * unit
        overlaps = result[len(model.start) :, 3:] * unit
        loss = int(result[:, 2].sum()) * unit * loss_unit
        yield [asked.Derivatives(loss, gradients, curvatures, overlaps)]

    def propose(self, requests: Sequence[asked.Propose]) -> Batch:
        model, parents, size, least, against, prior, least_weight = requests[0]
        best = BestGains(size, least, against, prior, self._units(model), least_weight)
        covers = padded([(output, *rows.literals) for output, rows in parents])
        result = yield self.backend.reduce_gradients(self._packed(model), covers, best)
        lines = result.reshape(len(parents), 1 + size, 5)
        parent, rank = np.nonzero(lines[..., 0] != NONE)
        code, sums = lines[parent, rank, 0], (lines[parent, rank, 1:], lines[parent, 0, 1:])
        kept, totals = (best.sums(np, counts) for counts in sums)
        yield [asked.Proposals(parent, code >> 1, code & 1 == 1, kept, totals)]

    def even_splits(self, requests: Sequence[asked.EvenSplits]) -> Batch:
        rows, size = requests[0]
        (items,) = yield self.backend.reduce(self._jobs([(0, *rows.literals)], 1), MostEven(size))
        yield [[ItemCondition(item) for item in items[items != NONE].tolist()]] * len(requests)

    def screen_pairs(self, requests: Sequence[asked.ScreenPairs]) -> Batch:
        model, masks, size = requests[0]
        literals, outputs = np.insert(masks.literals, 0, 0), np.arange(len(model.start))
        best = BestPairs(min(max(size, 1), len(literals) ** 2), self._units(model).gradient_unit)
        result = yield self.backend.reduce_pairs(self._packed(model), outputs, literals, best)
        lines = result.reshape(len(outputs), best.size, -1)[:, :size]
        output, rank = np.nonzero(lines[..., 0] != NONE)
        code, *sums = lines[output, rank].T
        second, first = np.divmod(code, len(literals))
        gain = best.gain(np, Cells(*sums[:4]), Cells(*sums[4:]))
        yield [asked.Pairs(output, first - 1, second - 1, gain)] * len(requests)

    def margins(self, requests: Sequence[asked.Margins]) -> Batch:
        model, step = requests[0]
        result = yield self.backend.margins(self._packed(model), step)
        yield [(result * self.fixed_point.unit).reshape(len(model.start), 2, -1)]

    def page(self, requests: Sequence[asked.Page]) -> Batch:
        result = yield ranking.pages(self.backend, requests)
        yield [page[page < self.backend.layout.n_items].tolist() for page in result]

    def split(self, requests: Sequence[asked.BestSplit]) -> Batch:
        jobs = self._by_class([request.cover.literals for request in requests])
        result = yield self.backend.reduce(jobs, GainRatioSplit(self._splitter, requests[0].rules))
        yield [None if line[0] == NONE else asked.Split(*line) for line in result.tolist()]

    def tabulate(self, requests: Sequence[asked.Tabulate]) -> Batch:
        column = BestColumn(self._splitter, requests[0].min_bucket)
        result = yield self.backend.reduce(self._by_class([(0,)]), column)
        result = result[result[:, 0] != NONE]
        weights = (result[:, 1:] * self.fixed_point.unit).tolist()
        yield [dict(zip(result[:, 0].tolist(), weights, strict=True))] * len(requests)

    def sketch(self, requests: Sequence[asked.Sketch]) -> Batch:
        sets, size = requests[0]
        stored = [rows.stored() for rows in sets]
        self.pool.flush()
        result = yield self.backend.sketch(
            np.array([r.literals[0] for r in stored], np.int32), size
        )
        samples = []
        for lines in result.reshape(len(sets), size, 3):
            hashes, units, n_rows = lines[lines[:, 2] > 0].T
            n_distinct: float = len(hashes)
            if n_distinct == size:
                n_distinct = max(size, (size - 1) * N_HASHES / (int(hashes[-1]) + 1))
            weights = units * self.fixed_point.unit
            samples.append(asked.DistinctRows(hashes, weights, n_rows, n_distinct))
        yield [samples] * len(requests)

    def entropies(self, requests: Sequence[asked.Entropies]) -> Batch:
        spans = SpanEntropies(np.array(requests[0].spans, np.int64).reshape(-1, 2))
        (line,) = yield self.backend.reduce(self._jobs([(0, 0)], 1), spans)
        yield [line / NAT] * len(requests)

    @cached_property
    def _splitter(self) -> Splitter:
        return Splitter(self.backend.layout, self.fixed_point)

    def _units(self, model: Additive) -> FixedPoint:
        return self.fixed_point._replace(precision=model.precision)

    def _packed(self, model: Additive) -> AdditiveModel:
        self.pool.flush()
        return model.packed(self.fixed_point.shift)

    def _jobs(self, lines: Sequence[tuple[int, ...]], n_groups: int) -> Jobs:
        self.pool.flush()
        return Jobs(padded(lines), n_groups)

    def _of_codes(
        self, codes: HostArray, used: HostArray, groups: Sequence[Rows]
    ) -> tuple[Jobs, list[Rows]]:
        """A job for each line of codes, and the masks that must live until its result is back."""
        conditions = (self.pool.where(ItemCondition.from_code(code)) for code in used.tolist())
        masks = [rows.stored() for rows in (*groups, *conditions)]
        self.pool.flush()
        literals = [rows.literals[0] for rows in masks]
        literal_of = np.zeros(used.max(initial=0) + 1, np.int32)
        literal_of[used] = literals[len(groups) :]
        n_lines, length = codes.shape
        jobs = Jobs(np.zeros((n_lines, len(groups) + max(length, 1)), np.int32), len(groups))
        jobs.groups[:] = literals[: len(groups)]
        jobs.covers[:, :length] = literal_of[codes]
        return jobs, masks

    def _two_sided(self, requests: Sequence[asked.Best], positives: Sequence[Rows]) -> Jobs:
        """A job for each request, whose groups are its positives and its negatives."""
        lines = [
            (rows.literals[0], rows.literals[0] ^ 1, *request.cover.literals)
            for request, rows in zip(requests, positives, strict=True)
        ]
        return self._jobs(lines, 2)

    def _by_class(self, covers: Sequence[tuple[int, ...]]) -> Jobs:
        """A job for each cover, whose groups are the classes."""
        head = tuple(range(2, 2 * self.backend.n_classes + 1, 2))
        return self._jobs([head + cover for cover in covers], len(head))


BATCHES: dict[type, Callable[[Batcher, Any], Batch]] = {
    asked.Weigh: Batcher.weigh,
    asked.WeighConjunctions: Batcher.conjunctions,
    asked.Best: Batcher.best,
    asked.Differentiate: Batcher.differentiate,
    asked.Propose: Batcher.propose,
    asked.EvenSplits: Batcher.even_splits,
    asked.ScreenPairs: Batcher.screen_pairs,
    asked.Margins: Batcher.margins,
    asked.Page: Batcher.page,
    asked.BestSplit: Batcher.split,
    asked.Tabulate: Batcher.tabulate,
    asked.Sketch: Batcher.sketch,
    asked.Entropies: Batcher.entropies,
}


def _distinct(codes: HostArray) -> HostArray:
    return np.flatnonzero(np.bincount(codes.ravel()))
