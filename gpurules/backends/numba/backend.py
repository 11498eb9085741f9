"""The hot operations as compiled loops, on several threads where a step is large enough."""

import sys
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from gpurules.backends.device import HOST, HostArray
from gpurules.backends.jobs import Jobs, Tally
from gpurules.backends.layout import NONE
from gpurules.backends.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.numba import choice as numba_choice
from gpurules.backends.numba import counting as numba_counting
from gpurules.backends.numba import kernels as numba_kernels
from gpurules.backends.numba import shortlist as numba_shortlist
from gpurules.backends.numba import splits as numba_splits
from gpurules.backends.numba import tiers as numba_tiers
from gpurules.backends.numba import votes as numba_votes
from gpurules.backends.numba.columns import Columns
from gpurules.backends.numba.counting import N_VISITED, TOTAL, Least, Scratch
from gpurules.backends.numba.threads import Threads, even_bounds
from gpurules.backends.reference.backend import ArrayBackend
from gpurules.backends.shortlist import Listing
from gpurules.backends.splits import SplitRules
from gpurules.backends.votes import RESIDUAL_BITS

ChooseInTier = Callable[[int, int, Least, Scratch], Least]
"""Improves a job's result with a tier's counts, and tells what it now takes to win."""


class NumbaBackend(ArrayBackend):
    name = "numba"

    def __init__(
        self,
        matrix: ItemMatrix,
        labels: Labels,
        weights: Weights,
        memory_budget: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(matrix, labels, weights, HOST, memory_budget)
        self._threads = Threads(n_jobs)
        self.n_threads = self._threads.most
        self._whole = numba_tiers.whole(matrix)
        self._tiers, position_of = numba_tiers.tiered(matrix, self._threads)
        self._columns = Columns(self._tiers, position_of, self._threads)
        self._make_scratch(self.total_ticks)
        self._unweighted = bool(weights.ticks.max() == 1)
        forms, missing_item, _, bin_runs = self.layout
        missing = missing_item[self._tiers.item_at[: self._tiers.starts[1]]]
        bins = position_of[bin_runs[:, :1]] + bin_runs - bin_runs[:, :1]
        has_missing = any(run.has_missing and not run.ordered for run in self.runs)
        self._layout = (
            forms,
            np.where(missing == NONE, NONE, position_of[missing]),
            bins,
            has_missing,
        )

    def close(self) -> None:
        self._threads.close()

    @property
    def n_visited(self) -> int:
        """How many entries `best` and `shortlist` have read, for benchmarks."""
        return sum(int(scratch.sums[:, N_VISITED].sum()) for scratch in self._scratch)

    def batch_limit(self, n_groups: int) -> int:
        return sys.maxsize  # a thread counts its jobs one after another, in the same buffers

    def mark(self, ranges: HostArray) -> None:
        self._columns.mark(self.masks, ranges)

    def combine(self, program: HostArray) -> None:
        numba_kernels.combine(self.masks, program)

    def weigh(self, jobs: Jobs) -> HostArray:
        return self._weigh(jobs, only_count=self._unweighted and not jobs.table[0, 0])

    def tally(self, jobs: Jobs) -> Tally:
        scratch = Scratch.of(self._whole, jobs.n_groups, self._count_type)
        items, counts, totals = [], [], []
        for job in jobs.table:
            self._count_all_items(job, scratch)
            items.append(np.flatnonzero(scratch.counts.any(axis=0)))
            counts.append(scratch.counts[:, items[-1]].T.astype(np.int64))
            totals.append(scratch.sums[:, TOTAL].copy())
            scratch.counts[:, items[-1]] = 0
        job_of_item = np.repeat(np.arange(len(items)), [len(touched) for touched in items])
        return Tally(job_of_item, np.concatenate(items), np.concatenate(counts), np.array(totals))

    def best(self, jobs: Jobs, heuristics: HostArray) -> HostArray:
        tick, tiers, layout, table = self.tick_of(jobs), self._tiers, self._layout, jobs.table
        results = np.empty((len(table), 2 + 3 * heuristics.shape[1]), np.int64)
        problem = (tiers, self.masks, self.weights, layout, tick)
        if len(self._scratch) == 1 or self._threads.worth(len(table) * len(self.items)) == 1:
            numba_choice.best(*problem, table, heuristics, self._scratch[0], results)
            return results
        highest = np.empty(heuristics.shape[:2])

        def whole(at: slice, scratch: Scratch) -> None:
            numba_choice.best(*problem, table[at], heuristics[at], scratch, results[at])

        def choose(job: int, tier: int, least: Least, scratch: Scratch) -> Least:
            outcome = (highest[job], results[job])
            return numba_choice.choose(
                layout, tiers, tier, tick, heuristics[job], least, scratch, *outcome
            )

        self._share_out(jobs, whole, choose)
        return results

    def shortlist(self, jobs: Jobs, smoothing: HostArray, listing: Listing) -> HostArray:
        forms, tiers, scoring = (
            self.layout.forms,
            self._tiers,
            (self.tick_of(jobs), listing.either_side),
        )
        merits = np.empty((len(jobs.table), listing.size))
        lines = np.empty((*merits.shape, 3), np.int64)

        def whole(at: slice, scratch: Scratch) -> None:
            for job in range(at.start, at.stop):
                self._by_rows(jobs, job, choose, [scratch])

        def choose(job: int, tier: int, least: Least, scratch: Scratch) -> Least:
            heap = (merits[job], lines[job])
            return numba_shortlist.choose(
                forms, tiers, tier, *scoring, smoothing[job], scratch, *heap
            )

        self._share_out(jobs, whole, choose)
        order = np.lexsort((lines[..., 0], -merits))[..., None]
        return np.take_along_axis(lines, order, axis=1).reshape(len(lines), -1)

    def weigh_items(self, job: Jobs, items: HostArray) -> HostArray:
        groups = np.empty((2, self.masks.shape[1]), np.uint64)
        for literal, group in zip(job.groups[0], groups, strict=True):
            numba_kernels.intersect(self.masks, np.append(job.covers[0], literal), 0, group)
        return self._columns.weigh(items, groups, self.weights[job.weight_slots[0]])

    def best_split(self, jobs: Jobs, rules: SplitRules) -> HostArray:
        runs, scratch, by_term, terms, splits = self._split_buffers
        entropy, spare = (self.splitter.table, self.splitter.scale), (by_term, terms, splits)
        results = np.empty((len(jobs.table), 2), np.int64)
        for job, result in zip(jobs.table, results, strict=True):
            self._count_all_items(job, scratch)
            counted = (scratch.counts, scratch.touched, scratch.sums)
            numba_splits.best_split(entropy, runs, self.tick, *rules, *counted, *spare, result)
        return results

    def sample(
        self, slot: int, literals: tuple[int, ...], seed: int, one_in: int, before: int = 0
    ) -> None:
        numba_kernels.intersect(self.masks, np.array(literals, np.int32), 0, self.masks[slot])
        numba_kernels.keep_one_in_each_hand(self.masks[slot], seed, one_in, before)

    def start_votes(self, start: Sequence[int], multi_label: bool) -> None:
        self._make_scratch(self.total_ticks << RESIDUAL_BITS >> self.residual_shift)
        super().start_votes(start, multi_label)

    def award(self, awards: HostArray) -> None:
        votes, changed = self.votes, np.zeros(self.masks.shape[1], np.uint64)
        scoring = (votes.points, votes.table, votes.multi_label, votes.shift, self.weights)
        n_threads = self._threads.worth(self.n_rows * self.n_classes / 2)
        words = even_bounds(len(changed), n_threads)

        def work(k: int) -> None:
            cover = self._scratch[0].cover[words[k] : words[k + 1]]
            numba_votes.add(self.masks, awards, words[k], cover, votes.points, changed)
            numba_votes.write_residuals(self.masks, changed, words[k], words[k + 1], *scoring)

        self._threads.run(work, n_threads)

    def leaders(self, literal: int, places: HostArray) -> HostArray:
        cover, leads = self._scratch[0].cover, np.zeros(self.n_items + 1, np.uint8)
        numba_kernels.intersect(self.masks, np.array([literal], np.int32), 0, cover)
        numba_kernels.leaders(self.offsets, self._whole.entries, cover, places, leads)
        return leads

    @cached_property
    def _split_buffers(self) -> tuple[HostArray, Scratch, HostArray, HostArray, HostArray]:
        return (
            np.array(self.runs, np.int64).reshape(-1, 4),
            Scratch.of(self._whole, self.n_classes, self._count_type),
            np.zeros((self.n_items, 2), np.int64),
            np.empty(self.n_items + 1, np.int64),
            np.empty((self.n_items + 1, 5), np.float64),
        )

    def _make_scratch(self, largest_sum: int) -> None:
        # Narrow counters keep more items in the cache. Pages that a thread never uses cost nothing.
        self._count_type = np.int32 if largest_sum < 2**31 else np.int64
        n_threads = self._threads.worth(len(self.items) * self.n_classes)
        self._scratch = [Scratch.of(self._tiers, 2, self._count_type) for _ in range(n_threads)]

    def _weigh(self, jobs: Jobs, only_count: bool) -> HostArray:
        table, cover, n_words = jobs.table, self._scratch[0].cover, self.masks.shape[1]
        n_threads = self._threads.worth(len(table) * self.n_rows / (32 if only_count else 8))
        totals = np.empty((n_threads, len(table), jobs.n_groups), np.int64)
        data = (self.masks, self.weights, only_count, table)
        if n_threads == 1:
            numba_kernels.weigh(*data, 0, cover, totals[0])
            return np.asarray(totals[0])
        words = even_bounds(n_words, n_threads)

        def work(k: int) -> None:
            numba_kernels.weigh(*data, words[k], cover[words[k] : words[k + 1]], totals[k])

        self._threads.run(work, n_threads)
        return np.asarray(totals.sum(axis=0))

    def _count_all_items(self, job: HostArray, scratch: Scratch) -> None:
        numba_counting.gather(self.masks, self.weights, job, 0, len(scratch.cover), scratch)
        numba_counting.count(self._whole, 0, 0, len(scratch.sums), scratch)

    def _share_out(
        self, jobs: Jobs, whole: Callable[[slice, Scratch], None], choose: ChooseInTier
    ) -> None:
        """Share out the rows of each job that is large for one thread, and the rest ``whole``."""
        entries = self._weigh(jobs, only_count=True).sum(axis=1) * (len(self.items) / self.n_rows)
        n_threads = min(self._threads.worth(entries.sum()), len(self._scratch))
        if n_threads == 1:
            return whole(slice(0, len(entries)), self._scratch[0])
        waiting = np.argsort(entries).tolist()
        while waiting and entries[waiting[-1]] * 2 * n_threads > entries[waiting].sum():
            n_sharing = min(self._threads.worth(entries[waiting[-1]]), n_threads)
            if n_sharing == 1:
                break
            self._by_rows(jobs, waiting.pop(), choose, self._scratch[:n_sharing])

        largest_first = reversed(waiting)

        def work(thread: int) -> None:
            for job in largest_first:  # a list's iterator hands each job to one thread
                whole(slice(job, job + 1), self._scratch[thread])

        return self._threads.run(work, max(1, min(n_threads, len(waiting))))

    def _by_rows(self, jobs: Jobs, job: int, choose: ChooseInTier, team: list[Scratch]) -> None:
        """`numba_choice.best` for one job, with each member of the team counting some rows."""
        words, tiers = even_bounds(self.masks.shape[1], len(team)), self._tiers
        (total, *others), least = team, (0, 0)

        def count(tier: int, first: int, stop: int) -> None:
            def work(k: int) -> None:
                if tier == 0:
                    own = (words[k], words[k + 1], team[k])
                    numba_counting.gather(self.masks, self.weights, jobs.table[job], *own)
                numba_counting.count(tiers, tier, first, stop, team[k])

            self._threads.run(work, len(team))
            for other in others:
                numba_counting.absorb(tiers, tier, first, stop, total, other)

        for tier in range(len(tiers.most_rows)):
            first, stop = numba_counting.sides_in_reach(tiers, tier, total.sums, least)
            if first == stop:
                break
            count(tier, first, stop)
            if stop - first == 1:
                if numba_counting.falls_short(tiers, tier, first, least[first], total):
                    continue
                count(tier, 1 - first, 2 - first)
            least = choose(job, tier, least, total)
