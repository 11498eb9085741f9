"""Reduces histograms of gradients, and decides how and on which thread each job is counted."""

from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from gpurules.backends.arrays.dense import BitMatrix
from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.threads import even_bounds
from gpurules.backends.contract import NONE, Histogram, Layout, Reduction
from gpurules.backends.numba import gains, gradients_by_column, gradients_by_row
from gpurules.backends.numba.gains import Lists
from gpurules.backends.numba.gradients_by_column import LANES
from gpurules.backends.numba.gradients_by_row import SUMS_AN_ENTRY, Batch, Counter, Counters
from gpurules.backends.numba.kernels import aligned_zeros
from gpurules.backends.numba.masks import cover_sizes
from gpurules.backends.numba.sparse_store import Store
from gpurules.backends.reductions.gains import WEIGHT, BestGains, Recentred, SumsOf

PASS_FOR_ONE, PASS_FOR_SEVERAL, TIERING = 0.15, 0.25, 4.0
"""The costs of a pass over the columns for one job and for several, and of making the tiers.

The unit is the time that it takes to count small covers by row, if together they have as many rows
as the matrix.
"""
WORK_A_CONDITION = 200
"""This is the work, in entries, of putting a condition in a thread's list and sorting it."""
UNEVEN = 1.25
"""This is the tolerance of `ThreadPool.share_out`, in the search for the best gains."""


class TermJobs:
    """Finds the best gains among terms. It sums large covers by column, and small ones by row.

    Either way the threads claim their work inside one call of a kernel, so none waits for the GIL.
    """

    def __init__(
        self, store: Store, weights: HostArray, layout: Layout, counters: Counters
    ) -> None:
        self.store, self.weights, self.layout = store, weights, layout
        self.threads, self._counters, self._counted = store.threads, counters, 0.0
        self._room: dict[int, tuple[HostArray, HostArray]] = {}

    def search(
        self, batch: Batch, best: BestGains, totals: HostArray, jobs: HostArray, shares: HostArray
    ) -> list[Lists]:
        """Find the best conditions of the jobs, and add the sums of their covers to ``totals``.

        The jobs come largest first, and ``shares`` has the share of the rows that each covers.
        """
        n_large, lists = self._how_many_by_column(shares), []
        for first in range(0, n_large, LANES):
            lists += self._by_column(batch, best, totals, jobs[first : min(first + LANES, n_large)])
        if n_large < len(jobs):
            lists.append(self._by_row(batch, best, totals, jobs[n_large:], shares[n_large:].sum()))
        return lists

    def _how_many_by_column(self, shares: HostArray) -> int:
        """How many of the largest jobs to sum by column, so that the whole batch ends soonest.

        All the threads share a pass over the columns, but a job that is counted by row has only
        one.
        """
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
        # The tiers are made only once enough has been counted to repay them. The few jobs on all
        # the rows that follow a fit on a sample never would.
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


class GradientJobs:
    """`Backend.reduce_gradients` on one store. It fuses the reductions that it knows."""

    def __init__(self, store: Store, weights: HostArray, layout: Layout) -> None:
        self.store, self.weights, self.layout = store, weights, layout
        self.matrix, self.threads = store.matrix, store.threads
        self._counters = Counters(self.matrix.n_rows)
        lists_terms = not (self.matrix.runs or isinstance(self.matrix, BitMatrix))
        self._terms = TermJobs(store, weights, layout, self._counters) if lists_terms else None

    def reduce(self, batch: Batch, reduction: Reduction) -> HostArray:
        if isinstance(reduction, SumsOf):
            return self._sums_of(batch, reduction)
        totals = np.zeros((len(batch.outputs), 4), np.int64)
        if isinstance(reduction, Recentred):
            reduction, totals[:] = reduction
        if isinstance(reduction, BestGains):
            return self._best(batch, reduction, totals)
        parts = ((self._histogram(batch, job), slice(job, job + 1)) for job in range(len(totals)))
        return np.concatenate([reduction(self.layout, *part) for part in parts])

    def _best(self, batch: Batch, best: BestGains, totals: HostArray) -> HostArray:
        # A job that is asked for twice is done once.
        places: dict[tuple[int, ...], int] = {}
        keys = map(tuple, np.column_stack([batch.outputs, batch.literals, totals]).tolist())
        first = np.array([places.setdefault(key, job) for job, key in enumerate(keys)], np.int64)
        jobs = np.array(list(places.values()), np.int64)
        sizes = cover_sizes(self.threads, batch.masks, self.weights, batch.literals[jobs, 1:])
        order = np.argsort(-sizes, kind="stable")
        search = self._terms.search if self._terms else self._search
        lists = search(batch, best, totals, jobs[order], sizes[order] / self.matrix.n_rows)
        lines = gains.best_of(lists, len(totals), best.size).reshape(len(totals), -1)
        return np.column_stack([np.full(len(totals), NONE), totals, lines])[first]

    def _search(
        self, batch: Batch, best: BestGains, totals: HostArray, jobs: HostArray, shares: HostArray
    ) -> list[Lists]:
        """`TermJobs.search` for a table or a matrix of bits, which is always counted by row."""
        entries, count_for = self.matrix.n_entries * shares, self.threads.count_for
        work = (SUMS_AN_ENTRY * entries).tolist()
        n_threads, settings, lists = count_for(sum(work)), gains.settings_of(best), []
        counters = self._counters_for(n_threads)

        def search(at: int, threads: slice) -> None:
            job, sharing = int(jobs[at]), counters[threads]
            found = Lists.of(np.full(len(sharing), job), best.size, best.least)
            self._by_row(batch, job, settings, totals[job], found, sharing)
            lists.append(found)

        def count_sharing(at: int) -> int:
            # Sharing a job does not pay if adding up the threads' counts costs more than counting.
            return count_for(work[at]) if entries[at] > n_threads * self.matrix.n_items else 1

        self.threads.share_out(search, work, n_threads, count_sharing, UNEVEN)
        return lists

    def _by_row(
        self,
        batch: Batch,
        job: int,
        settings: HostArray,
        totals: HostArray,
        lists: Lists,
        counters: list[Counter],
    ) -> None:
        """Search one job band by band. Each thread that shares it has a counter and a list."""
        bands, forms, counts = self.store.bands, self.layout.forms, counters[0].counts
        (_, values, found, state), ridges = lists, np.empty(gains.N_LEVELS)
        sizes, (sums, largest) = self._gather(batch, job, counters)
        totals += sums
        shift = gains.least_ridges(settings, totals, largest[WEIGHT], ridges)

        def choose(item_at: HostArray, places: list[HostArray], k: int) -> None:
            counted = (settings, totals, ridges, shift, counts, places[k])
            gains.choose_items(forms, item_at, *counted, values[k], found[k], state[k])

        for band, most_rows in enumerate(bands.most_rows.tolist()):
            if band:
                state[:, gains.BAR] = bar = state[:, gains.BAR].max()
                if gains.most_gain(settings, totals, largest, most_rows) < bar:
                    break
            places = self._count(band, counters, sizes)
            if band == 0 and len(self._ordered_runs):
                counted = (self._ordered_runs, settings, totals, counts)
                gains.choose_thresholds(forms, *counted, values[0], found[0], state[0])
            n_threads = min(self.threads.count_for(SUMS_AN_ENTRY * len(places)), len(counters))
            pieces = [places[a:b] for a, b in pairwise(even_bounds(len(places), n_threads))]
            self.threads.run(
                partial(choose, bands.item_at[bands.starts[band] :], pieces), n_threads
            )

    def _sums_of(self, batch: Batch, pairs: SumsOf) -> HostArray:
        """Look the pairs up in the items' columns or in the cover's rows, whichever is shorter."""
        matrix, n_jobs = self.matrix, len(batch.outputs)
        columns = self.store.columns if self.store.has_columns else None
        result = np.zeros((len(pairs.job), 4), np.int64)
        starts = np.searchsorted(pairs.job, np.arange(n_jobs + 1))

        def look_up(job: int, thread: int) -> None:
            items, sums = (array[starts[job] : starts[job + 1]] for array in (pairs.item, result))
            (size,), (totals, _) = self._gather(batch, job, counters[thread : thread + 1])
            if items[0] == NONE:
                sums[0], items, sums = totals, items[1:], sums[1:]
            gathered, in_rows = (size, *counters[thread][:2]), size * matrix.n_entries
            if columns and np.diff(spans := columns.spans(items)).sum() * matrix.n_rows < in_rows:
                gradients_by_row.look_up_by_column(
                    columns.rows, matrix.n_rows, *gathered, spans, sums
                )
            elif len(items):
                gradients_by_row.look_up_by_row(
                    matrix.offsets, matrix.items, matrix.n_items, *gathered, items, sums
                )

        jobs = np.flatnonzero(np.diff(starts)).tolist()
        counters = self._counters.take(self.threads.count_for(matrix.n_entries * len(jobs) / 4), 0)
        self.threads.each(look_up, jobs, len(counters))
        return result

    def _histogram(self, batch: Batch, job: int) -> Histogram:
        bands, counters = self.store.bands, self._counters_for(1)
        sizes, (totals, _) = self._gather(batch, job, counters)
        items, found, counts = [], [], counters[0].counts
        for band in range(len(bands.most_rows)):
            places = self._count(band, counters, sizes)
            places = places[counts[places, WEIGHT] != 0]
            items.append(bands.item_at[bands.starts[band] + places])
            found.append(counts[places])
            counts[places] = 0
        item = np.concatenate([np.zeros(0, np.int64), *items])
        order = np.argsort(item, kind="stable")
        return Histogram(np.zeros_like(item), item[order], np.vstack(found)[order], totals[None])

    def _gather(
        self, batch: Batch, job: int, counters: list[Counter]
    ) -> tuple[list[int], tuple[HostArray, HostArray]]:
        """List a job's rows, with a share of them for each counter.

        Return how many rows each counter got, and the sums and absolute maxima of their four
        numbers.
        """
        words, sizes = even_bounds(batch.masks.shape[1], len(counters)), [0] * len(counters)
        pairs: HostArray = batch.derived[batch.outputs[job]]
        literals: HostArray = batch.literals[job]
        summaries = np.empty((len(counters), 2, 4), np.int64)

        def share(k: int) -> None:
            stretch = (words[k], words[k + 1], *counters[k][:2], summaries[k])
            sizes[k] = gradients_by_row.gather(batch.masks, self.weights, literals, pairs, *stretch)

        self.threads.run(share, len(counters))
        return sizes, (summaries[:, 0].sum(axis=0), summaries[:, 1].max(axis=0))

    def _count(self, band: int, counters: list[Counter], sizes: list[int]) -> HostArray:
        """Count a band into the first counter, and return the indices that may have counts."""
        if len(counters) == 1:
            return self.store.count(band, sizes[0], counters[0])
        width, n_threads = np.diff(self.store.bands.starts)[band], len(counters)
        self.threads.run(lambda k: self.store.count(band, sizes[k], counters[k]), n_threads)
        n_adding = min(self.threads.count_for(SUMS_AN_ENTRY * width * n_threads), n_threads)
        bounds = even_bounds(width, n_adding)

        def add_up(k: int) -> None:
            part = slice(bounds[k], bounds[k + 1])
            for other in counters[1:]:
                gradients_by_row.absorb(counters[0].counts[part], other.counts[part])

        self.threads.run(add_up, n_adding)
        return np.arange(width, dtype=np.uint32)

    def _counters_for(self, n_threads: int) -> list[Counter]:
        return self._counters.take(n_threads, int(np.diff(self.store.bands.starts).max()))

    @cached_property
    def _ordered_runs(self) -> HostArray:
        position_of = self.store.bands.position_of
        runs = (run for run in self.matrix.runs if run.ordered)
        lines = [(run.start, run.stop, run.has_missing, position_of[run.start]) for run in runs]
        return np.array(lines, np.int64).reshape(-1, 4)
