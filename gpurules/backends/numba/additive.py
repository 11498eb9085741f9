"""The operations on an additive model, for one matrix and its masks."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gpurules.backends.contract import AdditiveModel, Histogram, Reduction
from gpurules.backends.dense import BitMatrix
from gpurules.backends.device import HostArray
from gpurules.backends.layout import NONE, Layout
from gpurules.backends.losses import LOSSES, SOFTMAX
from gpurules.backends.numba import (
    derivatives,
    gains,
    gradients_by_column,
    gradients_by_row,
    lookups,
    rule_rows,
)
from gpurules.backends.numba.gradients_by_column import LANES, TermColumns
from gpurules.backends.numba.gradients_by_row import Counter
from gpurules.backends.numba.kernels import aligned_zeros
from gpurules.backends.numba.overlaps import overlaps
from gpurules.backends.numba.rule_rows import RuleRows
from gpurules.backends.numba.store import Store
from gpurules.backends.numba.threads import even_bounds
from gpurules.backends.reductions.gains import WEIGHT, BestGains
from gpurules.backends.reductions.partial import Recentred, SumsOf

BY_COLUMN_FROM_OUTPUTS = 3
ENTRIES_A_CELL = 4  # deriving one row's numbers in one output takes as long as counting so many

Lists = tuple[HostArray, HostArray, HostArray]


class AdditiveOperations:
    def __init__(self, store: Store, weights: HostArray, layout: Layout) -> None:
        self.store, self.matrix, self.threads = store, store.matrix, store.threads
        self.weights = np.pad(weights, (0, -len(weights) % 64))  # vectors read whole words
        self.layout, self._rule_rows = layout, RuleRows(len(weights))
        self._lists_terms = not (self.matrix.runs or isinstance(self.matrix, BitMatrix))
        self._counters: list[Counter] = []
        self._derived, self._derived_for = np.empty((0, 0), np.int64), list[object]()

    def forget(self, slots: HostArray) -> None:
        """These masks have changed."""
        self._rule_rows.forget(slots)

    def derivatives(self, masks: HostArray, model: AdditiveModel, width: int) -> HostArray:
        return self._derive(masks, model, width, is_kept=width > 0)

    def reduce(
        self, masks: HostArray, model: AdditiveModel, covers: HostArray, reduction: Reduction
    ) -> HostArray:
        if self._derived_for != _identity(model):
            self._derive(masks, model, 0, is_kept=True)
        jobs = np.column_stack([model.truth[covers[:, 0]], model.rows[covers[:, 0]], covers[:, 1:]])
        derived = [self._derived[output] for output in covers[:, 0].tolist()]
        if isinstance(reduction, SumsOf):
            return self._sums_of(masks, jobs, derived, reduction)
        totals = np.zeros((len(jobs), 4), np.int64)
        if isinstance(reduction, Recentred):
            reduction, totals[:] = reduction
        if not isinstance(reduction, BestGains):
            parts = enumerate(map(self._histogram, [masks] * len(jobs), jobs, derived))
            return np.concatenate([reduction(self.layout, h, slice(k, k + 1)) for k, h in parts])
        settings, lists = gains.settings_of(reduction), gains.new_lists(len(jobs), reduction)
        are_roots = (
            np.array_equal(covers[:, 0], np.arange(len(model.start))) and not covers[:, 1:].any()
        )
        if are_roots and len(jobs) >= BY_COLUMN_FROM_OUTPUTS and self._lists_terms:
            self._by_column(masks, jobs, settings, totals, lists)
        else:
            self._share_out(
                len(jobs),
                lambda job, counters: self._by_row(
                    masks,
                    jobs[job],
                    derived[job],
                    counters,
                    settings,
                    totals[job],
                    (lists[0][job], lists[1][job], lists[2][job]),
                ),
            )
        return gains.results(totals, *lists)

    def _derive(
        self, masks: HostArray, model: AdditiveModel, width: int, is_kept: bool
    ) -> HostArray:
        n_outputs, n_rows, (output, literal) = len(model.start), len(self.weights), model.rules.T
        outputs = np.zeros((n_outputs + 1, 4), np.int64)
        outputs[:-1, :3] = np.column_stack([model.truth, model.rows, model.start])
        outputs[:, 3] = np.searchsorted(output, np.arange(n_outputs + 1))
        bounds = self._rule_rows.bounds(masks, np.ascontiguousarray(literal))
        rules = np.column_stack([literal, model.points, bounds])
        if is_kept and len(self._derived) != n_outputs:
            self._derived = aligned_zeros(n_outputs * n_rows).reshape(n_outputs, n_rows)
        derived = self._derived if is_kept else self._derived[:0]
        self._derived_for = _identity(model) if is_kept else self._derived_for

        work = n_rows * (n_outputs * ENTRIES_A_CELL + len(rules) / 16)
        n_threads = min(self.threads.count_for(work), masks.shape[1])
        words = even_bounds(masks.shape[1], n_threads)
        sums = np.zeros((n_threads, n_outputs + len(rules), 3 + width), np.int64)
        derive, table = derivatives.derive_with(model.loss), LOSSES[model.loss].table
        listed = self._rule_rows.rows

        def share(k: int) -> None:
            own, span = (words[k], words[k + 1]), n_outputs if model.loss == SOFTMAX else 1
            lists = (outputs, rules if n_threads == 1 else rules.copy(), listed)
            if n_threads > 1:
                rule_rows.narrow(listed, own, lists[1][:, derivatives.FIRST :])
            derive(masks, self.weights, *lists, table, (*own, span, model.shift), derived, sums[k])
            if width:
                overlaps(masks, *lists, own, derived, sums[k, n_outputs:])

        self.threads.run(share, n_threads)
        return np.asarray(sums[0] if n_threads == 1 else sums.sum(axis=0))

    def _by_column(
        self,
        masks: HostArray,
        jobs: HostArray,
        settings: HostArray,
        totals: HostArray,
        lists: Lists,
    ) -> None:
        n_threads = min(self.threads.count_for(self.matrix.n_entries * len(jobs)), len(jobs))
        n_groups = -(-len(jobs) // (LANES * n_threads)) * n_threads
        bounds, columns = even_bounds(len(jobs), n_groups), self._columns

        def share(thread: int) -> None:
            pairs = aligned_zeros(LANES * len(self.weights)).reshape(-1, LANES)
            for group in range(thread, n_groups, n_threads):
                at = slice(bounds[group], bounds[group + 1])
                rows = (self.layout.forms, masks, self.weights, jobs[at], self._derived[at])
                own = (totals[at], *(array[at] for array in lists))
                gradients_by_column.choose(*columns[:3], *rows, pairs, settings, *own)

        self.threads.run(share, n_threads)

    def _share_out(self, n_jobs: int, run: Callable[[int, list[Counter]], None]) -> None:
        """Each thread takes whole jobs, unless they are fewer than the threads."""
        n_threads = self.threads.count_for(self.matrix.n_entries * n_jobs / 4)
        counters, waiting = self._counters_for(n_threads), iter(range(n_jobs))
        if n_jobs < n_threads:
            for job in waiting:
                run(job, counters)

        def share(thread: int) -> None:
            for job in waiting:  # a range's iterator hands each job to one thread
                run(job, counters[thread : thread + 1])

        self.threads.run(share, n_threads if n_jobs >= n_threads else 1)

    def _by_row(
        self,
        masks: HostArray,
        job: HostArray,
        derived: HostArray,
        counters: list[Counter],
        settings: HostArray,
        totals: HostArray,
        own: Lists,
    ) -> None:
        bands, forms, counts = self.store.bands, self.layout.forms, counters[0].counts
        if len(counters) == 1 and self._lists_terms:
            data = (tuple(self.store.tiered[0]), tuple(counters[0]), masks, self.weights, forms)
            gradients_by_row.choose_terms(*data, settings, job, derived, totals, *own)
            return
        sizes, (sums, largest) = self._gather(masks, job, derived, counters)
        totals += sums
        ridges = np.empty(gains.N_LEVELS)
        least = (ridges, gains.least_ridges(settings, totals, largest[WEIGHT], ridges))
        for band, most_rows in enumerate(bands.most_rows.tolist()):
            if band and gains.most_gain(settings, totals, largest, most_rows) < own[2][gains.BAR]:
                return
            places = self._count(band, counters, sizes)
            if band == 0 and len(self._ordered_runs):
                gains.choose_thresholds(forms, self._ordered_runs, settings, totals, counts, *own)
            item_at = bands.item_at[bands.starts[band] :]
            gains.choose_items(forms, item_at, places, settings, totals, *least, counts, *own)

    def _sums_of(
        self, masks: HostArray, jobs: HostArray, derived: list[HostArray], pairs: SumsOf
    ) -> HostArray:
        matrix, result = self.matrix, np.zeros((len(pairs.job), 4), np.int64)
        starts = np.searchsorted(pairs.job, np.arange(len(jobs) + 1))
        columns = vars(self).get("_columns")  # they are not worth making for this

        def look_up(job: int, counters: list[Counter]) -> None:
            items, sums = (own[starts[job] : starts[job + 1]] for own in (pairs.item, result))
            if not len(items):
                return
            (size,), (totals, _) = self._gather(masks, jobs[job], derived[job], counters[:1])
            if items[0] == NONE:
                sums[0], items, sums = totals, items[1:], sums[1:]
            gathered, in_rows = (size, *counters[0][:2]), size * matrix.n_entries
            if columns and np.diff(spans := columns.spans(items)).sum() * matrix.n_rows < in_rows:
                lookups.by_column(columns.rows, matrix.n_rows, *gathered, spans, sums)
            elif len(items):
                lookups.by_row(matrix.offsets, matrix.items, matrix.n_items, *gathered, items, sums)

        self._share_out(len(jobs), look_up)
        return result

    def _histogram(self, masks: HostArray, job: HostArray, derived: HostArray) -> Histogram:
        bands, counters = self.store.bands, self._counters_for(1)
        sizes, (totals, _) = self._gather(masks, job, derived, counters)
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
        self, masks: HostArray, job: HostArray, derived: HostArray, counters: list[Counter]
    ) -> tuple[list[int], tuple[HostArray, HostArray]]:
        """How many rows each counter has, and the sums and largest sizes of their numbers."""
        words, sizes = even_bounds(masks.shape[1], len(counters)), [0] * len(counters)
        summaries = np.empty((len(counters), 2, 4), np.int64)

        def share(k: int) -> None:
            own = (words[k], words[k + 1], *counters[k][:2], summaries[k])
            sizes[k] = gradients_by_row.gather(masks, self.weights, job, derived, *own)

        self.threads.run(share, len(counters))
        return sizes, (summaries[:, 0].sum(axis=0), summaries[:, 1].max(axis=0))

    def _count(self, band: int, counters: list[Counter], sizes: list[int]) -> HostArray:
        """Into the first counter. Returns the places that may have counts."""
        starts, places = self.store.bands.starts, [np.empty(0)] * len(counters)

        def share(k: int) -> None:
            places[k] = self.store.count(band, sizes[k], counters[k])

        self.threads.run(share, len(counters))
        if len(counters) == 1:
            return places[0]
        for other, own in zip(counters[1:], places[1:], strict=True):
            gradients_by_row.absorb(counters[0].counts, other.counts, own)
        return np.arange(starts[band + 1] - starts[band], dtype=np.uint32)

    def _counters_for(self, n_threads: int) -> list[Counter]:
        while len(self._counters) < n_threads:
            widest = int(np.diff(self.store.bands.starts).max())
            self._counters.append(Counter.of(self.matrix.n_rows, widest))
        return self._counters[:n_threads]

    @cached_property
    def _ordered_runs(self) -> HostArray:
        position_of, runs = (
            self.store.bands.position_of,
            (run for run in self.matrix.runs if run.ordered),
        )
        lines = [(run.start, run.stop, run.has_missing, position_of[run.start]) for run in runs]
        return np.array(lines, np.int64).reshape(-1, 4)

    @cached_property
    def _columns(self) -> TermColumns:
        return TermColumns.of(self.matrix)


def _identity(model: AdditiveModel) -> list[object]:
    arrays = (model.truth, model.rows, model.start, model.points)
    return [model.key, model.loss, *(array.tobytes() for array in arrays)]
