"""The best gains among terms: large covers are summed by column, and small ones by row.

Either way the threads claim their work inside one call of a kernel, and none waits for the GIL.
"""

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.contract import Layout
from gpurules.backends.numba import gains, gradients_by_column, gradients_by_row
from gpurules.backends.numba.gains import Lists
from gpurules.backends.numba.gradients_by_column import LANES
from gpurules.backends.numba.gradients_by_row import SUMS_AN_ENTRY, Batch, Counters
from gpurules.backends.numba.kernels import aligned_zeros
from gpurules.backends.numba.store import Store
from gpurules.backends.reductions.gains import BestGains

PASS_FOR_ONE, PASS_FOR_SEVERAL, TIERING = 0.15, 0.25, 4.0
"""How long a pass over the columns takes, and how much must be counted by row for tiers to pay.
Small covers that have as many rows as the matrix take 1 by row."""
WORK_A_CONDITION = 200  # in entries: to put it in a thread's list, and to sort that


class TermJobs:
    def __init__(
        self, store: Store, weights: HostArray, layout: Layout, counters: Counters
    ) -> None:
        self.store, self.weights, self.layout = store, weights, layout
        self.threads, self._counters, self._counted = store.threads, counters, 0.0
        self._room: dict[int, tuple[HostArray, HostArray]] = {}

    def search(
        self, batch: Batch, best: BestGains, totals: HostArray, jobs: HostArray, shares: HostArray
    ) -> list[Lists]:
        """``shares`` has each job's share of the rows, and falls. Also adds to the ``totals``."""
        n_large, lists = self._how_many_by_column(shares), []
        for first in range(0, n_large, LANES):
            lists += self._by_column(batch, best, totals, jobs[first : min(first + LANES, n_large)])
        if n_large < len(jobs):
            lists.append(self._by_row(batch, best, totals, jobs[n_large:], shares[n_large:].sum()))
        return lists

    def _how_many_by_column(self, shares: HostArray) -> int:
        """The number that ends soonest. All threads share a pass, but a job by row has only one."""
        work, counts = SUMS_AN_ENTRY * self.store.matrix.n_entries, np.arange(len(shares) + 1)
        n_threads = self.threads.count_for(work * min(shares.sum(), 1))
        last = np.array([0.0, PASS_FOR_ONE, PASS_FOR_SEVERAL])[np.minimum(counts % LANES, 2)]
        shares = np.append(shares, 0.0)
        by_row = np.maximum(np.cumsum(shares[::-1])[::-1], shares * n_threads)
        return int(np.argmin(counts // LANES * PASS_FOR_SEVERAL + last + by_row))

    def _by_column(
        self, batch: Batch, best: BestGains, totals: HostArray, jobs: HostArray
    ) -> list[Lists]:
        columns, threads, n_rows = self.store.columns, self.threads, len(self.weights)
        if (width := 1 if len(jobs) == 1 else LANES) not in self._room:
            pairs = aligned_zeros(n_rows * width).reshape(-1, width)
            self._room[width] = pairs, np.zeros(pairs.shape, np.int32)
        room, work = self._room[width], SUMS_AN_ENTRY * n_rows * len(jobs)
        data = (batch.masks, self.weights, batch.derived, batch.outputs[jobs], batch.literals[jobs])

        def lay_out(first_word: int, stop_word: int) -> HostArray:
            summary = np.zeros((len(jobs), 2, 4), np.int64)
            gradients_by_column.side_by_side(*data, (first_word, stop_word), *room, summary)
            return summary

        summaries = threads.split(lay_out, batch.masks.shape[1], work)
        totals[jobs] += np.sum(summaries, axis=0)[:, 0]
        summed = (gains.settings_of(best), totals[jobs], np.max(summaries, axis=0)[:, 1].copy())
        work_each = WORK_A_CONDITION * best.size * len(jobs)
        n_threads = threads.count_for(2 * len(columns.rows), work_each)
        lists = [Lists.of(jobs, best.size, best.least) for _ in range(n_threads)]
        terms = (columns.offsets, columns.rows, columns.item_at, self.layout.forms)
        shared = (*terms, columns.chunks, np.zeros(1, np.int64), *room, *summed)
        threads.run(lambda k: gradients_by_column.choose(*shared, *lists[k][1:]), n_threads)
        return lists

    def _by_row(
        self, batch: Batch, best: BestGains, totals: HostArray, jobs: HostArray, share: float
    ) -> Lists:
        # The few jobs that follow a sample would never earn back the tiers of all the rows.
        self._counted += share
        tiers = self.store.tiered[0] if self._counted > TIERING else self.store.whole
        work = SUMS_AN_ENTRY * self.store.matrix.n_entries * share
        n_threads = min(self.threads.count_for(work), len(jobs))
        counters = self._counters.take(n_threads, int(np.diff(tiers.starts).max()))
        lists, settings = Lists.of(jobs, best.size, best.least), gains.settings_of(best)
        shared = (self.layout.forms, self.weights, *batch, settings, totals, np.zeros(1, np.int64))
        self.threads.run(
            lambda k: gradients_by_row.choose_terms(*tiers, *counters[k], *shared, *lists),
            n_threads,
        )
        return lists
