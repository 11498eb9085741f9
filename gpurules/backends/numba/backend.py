"""The Numba backend, which calls the compiled loops, on several threads if a step is large."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from gpurules.backends.arrays.device import HOST, Device, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.arrays.sampling import N_HASHES
from gpurules.backends.arrays.threads import ThreadPool, even_bounds
from gpurules.backends.contract import (
    NONE,
    AdditiveModel,
    Histogram,
    Jobs,
    PairReduction,
    Reduction,
)
from gpurules.backends.handles.rows import MOST_MASKS
from gpurules.backends.numba import conditions, counting, splits
from gpurules.backends.numba.additive import AdditiveOperations, Subsets
from gpurules.backends.numba.by_frequency import Tiers
from gpurules.backends.numba.counting import TOTAL, Least, Scratch
from gpurules.backends.numba.dense_store import DenseStore, store_of
from gpurules.backends.numba.masks import (
    combine,
    intersect,
    sketch,
    stratified_sample,
    weigh_covers,
)
from gpurules.backends.numba.sparse_store import row_minima
from gpurules.backends.reductions.conditions import BestConditions
from gpurules.backends.reductions.feature_scores import SpanEntropies
from gpurules.backends.reductions.screening import MostEven
from gpurules.backends.reductions.splits import GainRatioSplit
from gpurules.backends.reference.local import LocalBackend

# The threads that share a cover return to Python four times: to gather, to count, to add up and to
# choose.
STEPS_A_SHARED_COVER = 4
UNEVEN = 0.5
"""The tolerance of `ThreadPool.share_out`, in the search for the best conditions."""

ChooseInTier = Callable[[int, int, Least, Scratch], Least]
"""It updates a job's result with a tier's counts, and returns the new `Least`."""


class NumbaBackend(LocalBackend):
    name = "numba"

    def __init__(
        self, matrix: ItemMatrix, labels: Labels, weights: Weights, n_jobs: int | None = None
    ) -> None:
        super().__init__(matrix, labels, weights, HOST)
        self._threads, self._n_entries = ThreadPool(n_jobs), matrix.n_entries
        self._store = store_of(matrix, self._threads)
        self._additive = AdditiveOperations(self._store, self.weights, self.values, self.layout)
        self._subsets = Subsets(self._additive)
        # Narrow counters keep more items in the cache.
        self._count_type = np.int32 if weights.units.sum(dtype=np.int64) < 2**31 else np.int64
        self._unweighted = bool(weights.units.max() == 1)
        self._cover = np.empty(self.masks.shape[1], np.uint64)

    def close(self) -> None:
        self._threads.close()

    def reserve(self, n_slots: int) -> None:
        """Start with room for a usual fit, since growing holds the old masks beside the new ones.

        That room is at most ``mask_growth`` times ``mask_bytes``, and is free until it is written
        to.
        """
        usual = min(self.mask_bytes // (8 * self.masks.shape[1]), MOST_MASKS)
        super().reserve(max(n_slots, usual))

    def mark(self, ranges: HostArray) -> None:
        self._store.mark(self.masks, ranges)
        self._subsets.forget(ranges[:, 0])

    def combine(self, program: HostArray) -> None:
        n_words = self.masks.shape[1]
        self._threads.split(
            partial(combine, self.masks, program), n_words, program.size * n_words / 2
        )
        self._subsets.forget(program[:, 0])

    def load(self, slot: int, mask: HostArray, holder: Device) -> None:
        super().load(slot, mask, holder)
        self._subsets.forget(np.array([slot]))

    def weigh(self, jobs: Jobs) -> HostArray:
        return self._weigh(jobs, only_count=self._unweighted)

    def histogram(self, jobs: Jobs) -> Histogram:
        scratch = Scratch.of(self._store.whole, jobs.n_groups, self._count_type)
        items, counts, totals = [], [], []
        for job in jobs.table:
            self._count_all_items(job, scratch)
            items.append(np.flatnonzero(np.bitwise_or.reduce(scratch.counts) != 0))
            counts.append(scratch.counts.take(items[-1], axis=1).T.astype(np.int64))
            totals.append(scratch.sums[:, TOTAL].copy())
            scratch.counts.fill(0)
        of_item = np.repeat(np.arange(len(items)), [len(touched) for touched in items])
        return Histogram(of_item, np.concatenate(items), np.concatenate(counts), np.array(totals))

    def reduce(self, jobs: Jobs, reduction: Reduction) -> HostArray:
        if isinstance(reduction, BestConditions):
            return self._best(jobs, reduction)
        if isinstance(reduction, GainRatioSplit):
            return self._split(jobs, reduction)
        if isinstance(reduction, MostEven | SpanEntropies) and isinstance(self._store, DenseStore):
            # `histogram` would make lists of items, which an additive model does not need.
            return self._additive.reduce_weights(self.masks, jobs, reduction)
        return np.asarray(super().reduce(jobs, reduction))

    def _best(self, jobs: Jobs, best: BestConditions) -> HostArray:
        tiers, layout, table, heuristics = self._tiers, self._layout, jobs.table, best.heuristics
        results = np.empty((len(table), 2 + 3 * len(best.kinds)), np.int64)
        unit, scans = best.unit, conditions.scans_of(best.kinds)
        problem = (tiers, self.masks, self.weights, layout, unit, scans)
        if len(self._scratch) == 1:
            conditions.best(*problem, table, heuristics, self._scratch[0], results)
            return results
        bars = np.empty((*heuristics.shape[:2], 3))

        def alone(at: slice, scratch: Scratch) -> None:
            conditions.best(*problem, table[at], heuristics[at], scratch, results[at])

        def choose(job: int, tier: int, least: Least, scratch: Scratch) -> Least:
            state = (heuristics[job], least, scratch, bars[job], results[job])
            return conditions.choose(layout, tiers, tier, unit, scans, *state)

        self._share_out(jobs, alone, choose)
        return results

    def weigh_items(self, job: Jobs, items: HostArray) -> HostArray:
        groups = np.empty((2, self.masks.shape[1]), np.uint64)
        for literal, group in zip(job.groups[0], groups, strict=True):
            intersect(self.masks, np.append(job.covers[0], literal), 0, group)
        return self._store.columns.weigh(items, groups, self.weights)

    def _split(self, jobs: Jobs, reduction: GainRatioSplit) -> HostArray:
        (runs, scratch, spare), (splitter, rules) = self._split_buffers, reduction
        entropy = (splitter.table, splitter.scale)
        results = np.empty((len(jobs.table), 2), np.int64)
        for job, result in zip(jobs.table, results, strict=True):
            self._count_all_items(job, scratch)
            counted = (scratch.counts, scratch.touched, scratch.sums)
            splits.best_split(entropy, runs, splitter.unit, *rules, *counted, *spare, result)
        return results

    def sample(
        self, slot: int, literals: tuple[int, ...], seed: int, one_in: int, before: int = 0
    ) -> None:
        intersect(self.masks, np.array(literals, np.int32), 0, self.masks[slot])
        stratified_sample(self.masks[slot], seed, one_in, before)
        self._subsets.forget(np.array([slot]))

    def sketch(self, literals: HostArray, size: int) -> HostArray:
        sums, lines = self._store.hash_rows(), np.tile([N_HASHES, 0, 0], (len(literals), size, 1))
        for at, result in enumerate(lines):
            intersect(self.masks, literals[at : at + 1], 0, self._cover)
            sketch(sums, self.weights, self._cover, result)
        return lines.reshape(-1, 3)

    def derivatives(self, model: AdditiveModel, width: int) -> HostArray:
        operations, masks = self._subsets.holding(self.masks, model)
        return operations.derivatives(masks, model, width)

    def reduce_gradients(
        self, model: AdditiveModel, covers: HostArray, reduction: Reduction
    ) -> HostArray:
        operations, masks = self._subsets.holding(self.masks, model, covers[:, 1:].ravel())
        return operations.reduce(masks, model, covers, reduction)

    def reduce_pairs(
        self,
        model: AdditiveModel,
        outputs: HostArray,
        literals: HostArray,
        reduction: PairReduction,
    ) -> HostArray:
        operations, masks = self._subsets.holding(self.masks, model, literals)
        return operations.reduce_pairs(masks, model, outputs, literals, reduction)

    def row_minima(self, literal: int, keys: HostArray) -> HostArray:
        cover, flags = self._cover, np.zeros(self.n_items + 1, np.uint8)
        intersect(self.masks, np.array([literal], np.int32), 0, cover)
        row_minima(self._store.whole.offsets[0], self._store.whole.entries, cover, keys, flags)
        return flags

    @cached_property
    def _split_buffers(self) -> tuple[HostArray, Scratch, tuple[HostArray, HostArray, HostArray]]:
        runs, size = np.array(self.layout.runs, np.int64).reshape(-1, 4), self.n_items + 1
        spare = (np.zeros((size, 2), np.int64), np.empty(size, np.int64), np.empty((size, 5)))
        return runs, Scratch.of(self._store.whole, self.n_classes, self._count_type), spare

    @cached_property
    def _tiers(self) -> Tiers:
        return self._store.tiered[0]

    @cached_property
    def _layout(self) -> conditions.Arrays:
        (tiers, position_of), bin_runs = self._store.tiered, self.layout.bin_runs
        missing = self.layout.missing_item[tiers.item_at[: tiers.starts[1]]]
        missing = np.where(missing == NONE, NONE, position_of[missing])
        bins = position_of[bin_runs[:, :1]] + bin_runs - bin_runs[:, :1]
        has_missing = any(run.has_missing and not run.ordered for run in self.layout.runs)
        return self.layout.forms, missing, bins, has_missing

    @cached_property
    def _scratch(self) -> list[Scratch]:
        """Buffers for each thread. Their memory is free until the thread writes to it."""
        n_threads = self._threads.count_for(self._n_entries * self.n_classes)
        return [Scratch.of(self._tiers, 2, self._count_type) for _ in range(n_threads)]

    def _weigh(self, jobs: Jobs, only_count: bool) -> HostArray:
        return weigh_covers(self._threads, self.masks, self.weights, jobs, only_count)

    def _count_all_items(self, job: HostArray, scratch: Scratch) -> None:
        counting.gather(self.masks, self.weights, job, 0, len(scratch.cover), scratch)
        counting.count(self._store.whole, 0, 0, len(scratch.sums), scratch)

    def _share_out(
        self, jobs: Jobs, alone: Callable[[slice, Scratch], None], choose: ChooseInTier
    ) -> None:
        """Search the jobs on the threads. ``alone`` does the jobs that one thread takes whole."""
        count_for, n_jobs = self._threads.count_for, len(jobs.table)
        # Weighing the covers takes a tenth of a small step, so first check that threads could pay.
        n_threads = (
            count_for(n_jobs * self._n_entries) if n_jobs > 1 else self._sharing(self.n_rows)
        )
        if n_threads > 1:
            sizes = self._weigh(jobs, only_count=True).sum(axis=1)
            entries = sizes * (self._n_entries / self.n_rows)
            n_threads = min(count_for(entries.sum()), len(self._scratch))
        if n_threads == 1:
            alone(slice(None), self._scratch[0])
            return

        def search(job: int, threads: slice) -> None:
            if len(shares := self._scratch[threads]) == 1:
                alone(slice(job, job + 1), shares[0])
            else:
                self._by_rows(jobs, job, choose, shares)

        self._threads.share_out(
            search, entries.tolist(), n_threads, lambda job: self._sharing(sizes[job]), UNEVEN
        )

    def _sharing(self, n_rows: int) -> int:
        """How many threads should share a cover. Its search mostly ends after the first tier."""
        offsets, width = self._tiers.offsets[0], int(self._tiers.starts[1])
        entries = int(offsets[-1] - offsets[0]) * int(n_rows) / self.n_rows
        return self._threads.count_for(entries / STEPS_A_SHARED_COVER, entries_each=2 * width)

    def _by_rows(self, jobs: Jobs, job: int, choose: ChooseInTier, shares: list[Scratch]) -> None:
        """`conditions.best` for one job, with a thread for each share of the rows."""
        words, tiers = even_bounds(self.masks.shape[1], len(shares)), self._tiers
        (total, *others), least = shares, (0, 0)

        def count(tier: int, first: int, stop: int) -> None:
            def work(k: int) -> None:
                if tier == 0:
                    share = (words[k], words[k + 1], shares[k])
                    counting.gather(self.masks, self.weights, jobs.table[job], *share)
                counting.count(tiers, tier, first, stop, shares[k])

            self._threads.run(work, len(shares))
            for other in others:
                counting.absorb(tiers, tier, first, stop, total, other)

        for tier in range(len(tiers.most_rows)):
            first, stop = counting.sides_in_reach(tiers, tier, total.sums, least)
            if first == stop:
                break
            count(tier, first, stop)
            if stop - first == 1:
                if counting.falls_short(tiers, tier, first, least[first], total):
                    continue
                count(tier, 1 - first, 2 - first)
            least = choose(job, tier, least, total)
