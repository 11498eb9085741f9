"""The hot operations as compiled loops, on several threads where a step is large enough.

The threads are Python's own, running kernels that release the GIL. Numba's thread pools are each
unsafe either after a fork or under concurrent fits, and both are usual around scikit-learn.
"""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property
from typing import NamedTuple

import numpy as np
from joblib import cpu_count

from gpurules.backends import (
    numba_choice,
    numba_kernels,
    numba_shortlist,
    numba_splits,
    numba_votes,
)
from gpurules.backends.array_backend import ArrayBackend
from gpurules.backends.device import HOST, HostArray
from gpurules.backends.jobs import Jobs, Tally
from gpurules.backends.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.numba_kernels import UNTRACKED
from gpurules.backends.shortlist import Listing
from gpurules.backends.splits import SplitRules
from gpurules.backends.votes import RESIDUAL_BITS

ENTRIES_A_THREAD = 100_000  # less work than this does not pay for waking a thread


class Scratch(NamedTuple):
    """One thread's buffers. ``counts`` is all zero between jobs, so nothing has to clear it."""

    cover: HostArray
    counts: HostArray
    touched: HostArray
    sums: HostArray
    candidates: HostArray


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
        self.n_threads = thread_count(n_jobs)
        self._threads = ThreadPoolExecutor(self.n_threads)
        # Narrow counters keep a larger vocabulary in the cache.
        self._count_type = np.int32 if self.total_ticks < 2**31 else np.int64
        self._scratch = [self._new_scratch()]
        self._unweighted = bool(weights.ticks.max() == 1)
        forms, missing_item, _, bin_runs = self.layout
        has_missing = any(run.has_missing and not run.ordered for run in self.runs)
        self._layout = (forms, missing_item, bin_runs, has_missing)

    def close(self) -> None:
        self._threads.shutdown()

    def batch_limit(self, n_groups: int) -> int:
        return sys.maxsize  # a thread counts its jobs one after another, in the same buffers

    def transpose(self) -> tuple[HostArray, HostArray]:
        # Unsigned indices spare every access Numba's test for a negative one.
        self._matrix = (self.offsets, self.items.view(np.uint32))
        offsets, rows = np.zeros(self.n_items + 2, np.int64), np.empty(len(self.items), np.int32)
        numba_kernels.transpose(*self._matrix, offsets, rows)
        return offsets[:-1], rows

    def mark(self, ranges: HostArray) -> None:
        numba_kernels.mark(self.masks, ranges, self.column_offsets, self.column_rows)

    def combine(self, program: HostArray) -> None:
        numba_kernels.combine(self.masks, program)

    def weigh(self, jobs: Jobs) -> HostArray:
        return self._weigh(jobs, only_count=self._unweighted and not jobs.table[0, 0])

    def tally(self, jobs: Jobs) -> Tally:
        scratch = self._new_scratch(jobs.n_groups)
        items, counts, totals = [], [], []
        for job in jobs.table:
            self._count(job, 0, len(scratch.cover), scratch)
            items.append(np.flatnonzero(scratch.counts.any(axis=0)))
            counts.append(scratch.counts[:, items[-1]].T.astype(np.int64))
            totals.append(scratch.sums[:, 0].copy())
            scratch.counts[:, items[-1]] = 0
        job_of_item = np.repeat(np.arange(len(items)), [len(touched) for touched in items])
        return Tally(job_of_item, np.concatenate(items), np.concatenate(counts), np.array(totals))

    def best(self, jobs: Jobs, heuristics: HostArray) -> HostArray:
        tick = self.tick_of(jobs)
        results = np.empty((len(jobs.table), 2 + 3 * heuristics.shape[1]), np.int64)
        problem = (*self._matrix, self.masks, self.weights, self._layout, tick)

        def whole(share: HostArray, scratch: Scratch) -> None:
            numba_choice.best(*problem, jobs.table, share, heuristics, *scratch, results)

        def finish(job: int, scratch: Scratch) -> None:
            numba_choice.choose(self._layout, tick, heuristics[job], *scratch[1:], results[job])

        self._share_out(jobs, whole, finish)
        return results

    def shortlist(self, jobs: Jobs, smoothing: HostArray, listing: Listing) -> HostArray:
        scoring = (self.layout.forms, self.tick_of(jobs), listing.either_side)
        results = np.empty((len(jobs.table), 3 * listing.size), np.int64)

        def whole(share: HostArray, scratch: Scratch) -> None:
            for job in share:
                self._count(jobs.table[job], 0, len(scratch.cover), scratch)
                finish(job, scratch)

        def finish(job: int, scratch: Scratch) -> None:
            numba_shortlist.choose(*scoring, smoothing[job], scratch.counts, results[job])

        self._share_out(jobs, whole, finish)
        return results

    def best_split(self, jobs: Jobs, rules: SplitRules) -> HostArray:
        runs, scratch, by_term, terms, splits = self._split_buffers
        spare = (by_term, terms, splits)
        entropy, results = (
            (self.splitter.table, self.splitter.scale),
            np.empty((len(jobs.table), 2), np.int64),
        )
        for job, result in zip(jobs.table, results, strict=True):
            self._count(job, 0, len(scratch.cover), scratch)
            counted = (scratch.counts, scratch.touched, scratch.sums)
            numba_splits.best_split(entropy, runs, self.tick, *rules, *counted, *spare, result)
        return results

    def sample(
        self, slot: int, literals: tuple[int, ...], seed: int, one_in: int, before: int = 0
    ) -> None:
        numba_kernels.intersect(self.masks, np.array(literals, np.int32), 0, self.masks[slot])
        numba_kernels.keep_one_in_each_hand(self.masks[slot], seed, one_in, before)

    def start_votes(self, start: Sequence[int], multi_label: bool) -> None:
        if self.total_ticks << RESIDUAL_BITS >> self.residual_shift >= 2**31:
            self._count_type = np.int64
            self._scratch = [self._new_scratch()]
        super().start_votes(start, multi_label)

    def award(self, awards: HostArray) -> None:
        votes, changed = self.votes, np.zeros(self.masks.shape[1], np.uint64)
        numba_votes.add(self.masks, awards, self._scratch[0].cover, votes.points, changed)
        scoring = (votes.points, votes.table, votes.multi_label, votes.shift, self.weights)
        n_cells = int(np.bitwise_count(changed).sum()) * self.n_classes
        n_threads = max(1, min(self.n_threads, 4 * n_cells // ENTRIES_A_THREAD))
        bounds = self._word_bounds(n_threads)

        def work(thread: int, _: Scratch) -> None:
            numba_votes.write_residuals(
                self.masks, changed, bounds[thread], bounds[thread + 1], *scoring
            )

        self._in_threads(work, n_threads)

    def leaders(self, literal: int, places: HostArray) -> HostArray:
        cover, leads = self._scratch[0].cover, np.zeros(self.n_items + 1, np.uint8)
        numba_kernels.intersect(self.masks, np.array([literal], np.int32), 0, cover)
        numba_kernels.leaders(*self._matrix, cover, places, leads)
        return leads

    @cached_property
    def _split_buffers(self) -> tuple[HostArray, Scratch, HostArray, HostArray, HostArray]:
        return (
            np.array(self.runs, np.int64).reshape(-1, 4),
            self._new_scratch(self.n_classes),
            np.zeros((self.n_items, 2), np.int64),
            np.empty(self.n_items + 1, np.int64),
            np.empty((self.n_items + 1, 5), np.float64),
        )

    def _weigh(self, jobs: Jobs, only_count: bool) -> HostArray:
        totals = np.empty((len(jobs.table), jobs.n_groups), np.int64)
        cover = self._scratch[0].cover
        numba_kernels.weigh(self.masks, self.weights, only_count, jobs.table, cover, totals)
        return totals

    def _new_scratch(self, n_groups: int = 2) -> Scratch:
        return Scratch(
            np.empty(self.masks.shape[1], np.uint64),
            np.zeros((n_groups, self.n_items), self._count_type),
            np.empty((n_groups, self.n_items + 1), np.uint32),
            np.empty((n_groups, 2), np.int64),
            np.empty((2 * self.n_items + 1, 4), np.int64),
        )

    def _count(self, job: HostArray, first_word: int, stop_word: int, scratch: Scratch) -> None:
        cover, counts, touched, sums, _ = scratch
        data = (*self._matrix, self.masks, self.weights)
        part = cover[first_word:stop_word]
        numba_kernels.count_groups(*data, job, first_word, part, counts, touched, sums)

    def _share_out(
        self,
        jobs: Jobs,
        whole: Callable[[HostArray, Scratch], None],
        finish: Callable[[int, Scratch], None],
    ) -> None:
        """Give each thread ``whole`` jobs, or count a large job by rows and then ``finish`` it."""
        n_threads = self.n_threads
        if n_threads > 1 and len(jobs.table) * len(self.items) >= 2 * ENTRIES_A_THREAD:
            entries = self._weigh(jobs, only_count=True).sum(axis=1) * len(self.items) / self.n_rows
            n_threads = min(n_threads, int(entries.sum() / ENTRIES_A_THREAD))
        else:
            n_threads = 1
        if n_threads < 2:
            return whole(np.arange(len(jobs.table)), self._scratch[0])
        too_large, shares = _shares(entries.tolist(), n_threads, 2 * self.n_items)
        for job in too_large:
            finish(job, self._count_by_rows(jobs.table[job], n_threads))
        return self._in_threads(lambda k, own: whole(np.array(shares[k]), own), len(shares))

    def _count_by_rows(self, job: HostArray, n_threads: int) -> Scratch:
        bounds = self._word_bounds(n_threads)
        self._in_threads(lambda k, own: self._count(job, bounds[k], bounds[k + 1], own), n_threads)
        total = self._scratch[0]
        for other in self._scratch[1:n_threads]:
            numba_kernels.absorb(total.counts, other.counts)
            total.sums[...] += other.sums
        total.sums[:, 1] = UNTRACKED
        return total

    def _word_bounds(self, n_threads: int) -> list[int]:
        return [self.masks.shape[1] * thread // n_threads for thread in range(n_threads + 1)]

    def _in_threads(self, work: Callable[[int, Scratch], None], n_threads: int) -> None:
        while len(self._scratch) < n_threads:
            self._scratch.append(self._new_scratch())
        others = [self._threads.submit(work, k, self._scratch[k]) for k in range(1, n_threads)]
        if n_threads:
            work(0, self._scratch[0])
        for other in wait(others).done:
            other.result()


def thread_count(n_jobs: int | None) -> int:
    """All cores by default; a negative number counts back from them, as in scikit-learn."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(1, int(cpu_count()) + 1 + (n_jobs or -1))


def _shares(
    entries: list[float], n_threads: int, n_cells: int
) -> tuple[list[int], list[list[int]]]:
    """The jobs too large for one thread, and the rest in even shares."""
    # Sharing a job's rows costs a pass over all cells for each thread.
    largest_share = max(1.2 * sum(entries) / n_threads, n_cells * n_threads / 2)
    too_large: list[int] = []
    shares: list[list[int]] = [[] for _ in range(n_threads)]
    loads = [0.0] * n_threads
    for job in sorted(range(len(entries)), key=entries.__getitem__, reverse=True):
        if entries[job] > largest_share:
            too_large.append(job)
        else:
            lightest = loads.index(min(loads))
            shares[lightest].append(job)
            loads[lightest] += entries[job]
    return too_large, [share for share in shares if share]
