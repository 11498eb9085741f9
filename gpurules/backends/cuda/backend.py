"""The CUDA backend. It waits for the GPU only to fetch results, and to size a `Subset`."""

import os
from functools import cache, cached_property, partial

import numpy as np

from gpurules.backends.arrays import sampling
from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.contract import AdditiveModel, Histogram, Jobs, PairReduction, Reduction
from gpurules.backends.cuda import reductions
from gpurules.backends.cuda.additive import Scored, Subset
from gpurules.backends.cuda.device import Amounts, CudaDevice, Lines, Queue
from gpurules.backends.cuda.memory import MASKS_A_SKETCH, MemoryPlan
from gpurules.backends.cuda.reductions import Counted
from gpurules.backends.cuda.stores import BitStore, ByteStore, SparseStore, Store
from gpurules.backends.losses import LOSSES
from gpurules.backends.reductions.conditions import BestConditions
from gpurules.backends.reductions.gains import BestGains
from gpurules.backends.reductions.splits import GainRatioSplit
from gpurules.backends.reference.local import LocalBackend, forget_in_subsets

BYTES_A_REDUCED_COUNT = 256
"""This includes the temporary arrays of a reduction in the array API."""
LINES_FOR_SPLITS = 4
"""A job's list of splits takes as much memory as this many lines of counts."""


def store_for(matrix: ItemMatrix) -> type[Store]:
    return next((store for store in (ByteStore, BitStore) if store.suits(matrix)), SparseStore)


class CudaBackend(LocalBackend):
    name = "cupy"
    mask_growth = 1.5
    device: CudaDevice

    def __init__(
        self,
        matrix: ItemMatrix,
        labels: Labels,
        weights: Weights,
        device: CudaDevice,
        memory_budget: int | None = None,
        n_outputs: int = 0,
    ) -> None:
        """``n_outputs`` is that of the additive model to be fitted, so that room is kept for it."""
        store, self._queue = store_for(matrix), Queue(device)
        self._plan = MemoryPlan(device, matrix, store, memory_budget)
        self._plan.hold_scores(n_outputs)
        n_masks = 1 + labels.n_classes + MASKS_A_SKETCH * (n_outputs > 0)
        # This refuses a fit that is too large before the long upload.
        self._plan.lines_at_once(n_masks)
        super().__init__(matrix, labels, weights, device)
        self.store, self.mask_bytes = store(device, matrix), self._plan.mask_bytes
        self.cells_a_pass = 4 * self.mask_bytes // BYTES_A_REDUCED_COUNT
        self._unweighted = bool(weights.units.max() == 1)
        self._counts = device.zeros(0, self.xp.int64)
        """A scratch table that is zero between operations. Its readers clear what they touched."""
        self._last: Scored | None = None
        self._subsets: dict[int, Subset | None] = {}
        """The subset for the rows of each literal, or None. At most one subset exists at a time."""

    @property
    def masks(self) -> Array:
        """The masks, once the queued work has run. ``_masks`` may lack that work."""
        self._queue.run()
        return self._masks

    @masks.setter
    def masks(self, masks: Array) -> None:
        self._masks = masks

    def close(self) -> None:
        # A traceback or a handle on rows can outlive the fit, and must not hold its memory.
        del self.store, self._masks, self._counts, self.weights, self.values
        del self._last, self._subsets
        self._queue.clear()
        for cached in ("_loss_tables", "_columns"):
            self.__dict__.pop(cached, None)

    def batch_limit(self, n_groups: int) -> int:
        return max(1, self._plan.lines_at_once(self._masks.shape[0]) // n_groups)

    def reserve(self, n_slots: int) -> None:
        if n_slots > self._masks.shape[0]:
            self._last, n_grown = None, int(n_slots * self.mask_growth)
            # The old table of masks is still held while the larger one is filled, so both must fit.
            self._make_room(self._masks.shape[0] + n_grown)
            super().reserve(n_slots)
            for subset in filter(None, self._subsets.values()):
                subset.reserve(n_grown)

    def mark(self, ranges: HostArray) -> None:
        self._forget(ranges[:, 0])
        self._queue.add(partial(self.store.mark, self._masks), ranges)

    def combine(self, program: HostArray) -> None:
        self._forget(program[:, 0])
        self._queue.add(lambda t: self._launch_by_word("combine", 1, t, *program.shape), program)

    def load(self, slot: int, mask: Array, holder: Device) -> None:
        self._forget(np.array([slot]))
        super().load(slot, mask, holder)

    def sample(
        self, slot: int, literals: tuple[int, ...], seed: int, one_in: int, before: int = 0
    ) -> None:
        def draw(cover: Array) -> None:
            self._launch_by_word("sample", 1, slot, cover, cover.size, seed, one_in, before)

        self._forget(np.array([slot]))
        self._queue.add(draw, np.array(literals))

    def sketch(self, literals: HostArray, size: int) -> Array:
        self._make_room(self._masks.shape[0] + MASKS_A_SKETCH)
        device, xp, (on_device,) = self.device, self.xp, self._queue.run(literals)
        masks, by_position = self._masks, sampling.hash_items(xp, self.store.item_at)
        hashes = sampling.hash_sums(xp, self.store.fold_rows(masks, 0, by_position, lowest=False))
        rows = (xp.argsort(hashes, stable=False), hashes, self.weights, self.n_rows)
        lines = device.zeros((len(literals) * size, 3), xp.int64)
        device.launch("sketch", len(literals), masks, masks.shape[1], on_device, *rows, size, lines)
        return lines

    def row_minima(self, literal: int, keys: Array) -> Array:
        xp, flags = self.xp, self.device.zeros(self.n_items + 1, self.xp.uint8)
        by_position = xp.astype(keys[self.store.item_at], xp.uint64)
        minima = self.store.fold_rows(self.masks, literal, by_position, lowest=True)
        self._launch_by_word("flag_minima", 64, literal, minima, self.n_items, flags)
        return flags

    def weigh(self, jobs: Jobs) -> Array:
        device, lines = self.device, Lines.of(self._masks, jobs, *self._queue.run(jobs.table))
        totals = device.zeros((len(jobs.table), jobs.n_groups), self.xp.int64)
        weights = (self.weights, self._unweighted)
        device.launch("weigh", lines.grid(device), *lines, *weights, totals, 1)
        return totals

    def histogram(self, jobs: Jobs) -> Histogram:
        xp, shape = self.xp, (len(jobs.table), jobs.n_groups)
        # Each group becomes a job of its own, so that any number of groups fits the budget.
        table = np.column_stack([jobs.groups.ravel(), np.repeat(jobs.covers, jobs.n_groups, 0)])
        lines, counts, totals = Jobs(table, n_groups=1), [], []
        for at in lines.parts(self.batch_limit(1)):
            counted = self.count(lines.part(at))
            counts.append(self._by_item(counted, len(table[at]), 1))
            totals.append(counted.touched.sizes[:-1, 0])
        by_item = xp.permute_dims(xp.reshape(xp.concat(counts), (*shape, self.n_items)), (0, 2, 1))
        return self._of_all_items(by_item, xp.reshape(xp.concat(totals), shape))

    def reduce(self, jobs: Jobs, reduction: Reduction) -> Array:
        results, n_lines = [], self.batch_limit(1)
        if isinstance(reduction, BestConditions):
            for at in jobs.parts(self.batch_limit(2)):
                part = jobs.part(at)
                table, heuristics = self._queue.run(part.table, reduction.heuristics[at])
                counted, n_jobs = self.count(part, table), len(part.table)
                results.append(
                    reductions.best_conditions(counted, heuristics, n_jobs, reduction.unit)
                )
        elif isinstance(reduction, GainRatioSplit) and n_lines >= jobs.n_groups + LINES_FOR_SPLITS:
            for part in map(jobs.part, jobs.parts(n_lines // (jobs.n_groups + LINES_FOR_SPLITS))):
                table, settings = self._queue.run(part.table, reductions.split_settings(reduction))
                counted, n_jobs = self.count(part, table), len(part.table)
                results.append(reductions.best_splits(counted, settings, n_jobs, *self._columns))
        else:
            return super().reduce(jobs, reduction)
        return results[0] if len(results) == 1 else self.xp.concat(results)

    def derivatives(self, model: AdditiveModel, width: int) -> Array:
        return self._scored(model).derivatives(width)

    def margins(self, model: AdditiveModel, step: int) -> Array:
        # One pass over held-out rows would not repay a store of their own.
        return self._scored(model, may_make_subset=False).margins(step)

    def reduce_gradients(
        self, model: AdditiveModel, covers: HostArray, reduction: Reduction
    ) -> Array:
        scored, are_whole = self._scored(model, covers[:, 1:].ravel()), not covers[:, 1:].any()
        store, best = scored.store, reduction if isinstance(reduction, BestGains) else None
        limit = self._plan.gradient_jobs_at_once(self._masks.shape[0], with_pieces=not are_whole)
        if not best:
            limit = min(limit, max(1, self.cells_a_pass // max(4 * self.n_items, 1)))
        count = partial(store.count_outputs, skips_rare=bool(best)) if are_whole else store.count
        fields = reductions.gain_settings(best) if best else np.zeros(0)

        def reduced(at: slice) -> Array:
            lines, amounts, totals, settings = scored.covered(covers[at], fields)
            counts = self._scratch(4 * lines.n_lines)
            counted = Counted(self.layout, store, counts, count(lines, amounts, counts))
            if best:
                rare = amounts if are_whole else None
                return reductions.best_gains(counted, totals, settings, best.size, rare)
            histogram = self._of_all_items(self._by_item(counted, lines.n_lines, 4), totals)
            return reduction(self.layout, histogram, at)

        results = [reduced(slice(first, first + limit)) for first in range(0, len(covers), limit)]
        return results[0] if len(results) == 1 else self.xp.concat(results)

    def reduce_pairs(
        self,
        model: AdditiveModel,
        outputs: HostArray,
        literals: HostArray,
        reduction: PairReduction,
    ) -> Array:
        scored = self._scored(model, literals)
        step = max(1, self.cells_a_pass // len(literals) ** 2)
        batches = (outputs[first : first + step] for first in range(0, len(outputs), step))
        sums = (scored.pair_sums(batch, literals) for batch in batches)
        return self.xp.concat([reduction(self.device, part) for part in sums])

    def count(self, jobs: Jobs, table: Array = None) -> Counted:
        """Sum the weights by item into the scratch table, which the caller must zero again.

        ``table`` is the jobs' table, if that is on the device already.
        """
        if table is None:
            (table,) = self._queue.run(jobs.table)
        lines = Lines.of(self._masks, jobs, table)
        counts = self._scratch(lines.n_lines)
        # Without outputs the kernels read only the weights, so the other two arrays are
        # placeholders.
        weights = Amounts(self.weights, counts, 0, self.weights)
        return Counted(self.layout, self.store, counts, self.store.count(lines, weights, counts))

    @cached_property
    def _loss_tables(self) -> list[Array]:
        return self.device.upload_tables(*(loss.table for loss in LOSSES))

    @cached_property
    def _columns(self) -> tuple[Array, Array]:
        runs = np.array(self.layout.runs, np.int32).reshape(-1, 4)
        return self.device.upload(runs), self.device.upload(self.layout.in_run.view(np.uint8))

    def _forget(self, slots: HostArray) -> None:
        """Drop what depends on the masks in these slots, which are about to change."""
        if self._last and not self._last.slots.isdisjoint(slots.tolist()):
            self._last = None
        forget_in_subsets(self._subsets, slots)

    def _scored(
        self, model: AdditiveModel, *literals: HostArray, may_make_subset: bool = True
    ) -> Scored:
        """Score a model, or reuse the last one. The caller will also read these ``literals``."""
        if self._last and not self._last.is_of(model):
            # The old one is freed first, so that both need not fit in memory.
            self._last = None
        if self._plan.hold_scores(len(model.start)):
            self._make_room(self._masks.shape[0])
        literal = model.shared_rows or 0
        if literal and literal not in self._subsets and may_make_subset:
            self._last = None
            self._subsets[literal] = self._subset_of(literal)
        rows = (self.store, self._masks, self.weights, self.values)
        if subset := self._subsets.get(literal):
            rows = (subset.store, subset.masks, subset.weights, subset.values)
            if len(stale := subset.take_stale(model.literals, *literals)):
                self._queue.add(partial(subset.copy, self._masks), stale)
        if not self._last:
            self._last = Scored(self._queue, *rows, model, self._loss_tables[model.loss])
        return self._last

    def _subset_of(self, literal: int) -> Subset | None:
        """Copy a literal's rows, if they are at most half of many rows and there is room."""
        device, xp = self.device, self.xp
        if self.n_rows < device.tuning.subset_from_rows:
            return None
        flags = xp.astype(self._flags(literal), xp.int64)
        sizes = xp.stack([xp.sum(flags), xp.sum(flags * self.store.row_bytes())])
        (n_rows, n_bytes), n_masks = device.download(sizes).tolist(), self._masks.shape[0]
        is_small = Subset.pays_for(n_rows, self.n_rows)
        if not (is_small and self._plan.has_room_for_subset(n_rows, n_bytes, n_masks)):
            return None
        self._subsets = dict.fromkeys(self._subsets)
        rows = xp.searchsorted(xp.cumulative_sum(flags), device.arange(n_rows) + 1)
        subset = Subset(self.store, self.weights, self.values, xp.astype(rows, xp.int64), n_bytes)
        subset.reserve(n_masks)
        return subset

    def _by_item(self, counted: Counted, n_lines: int, n_sums: int) -> Array:
        """Read the scratch table as ``[lines, items, sums]``, and zero it."""
        by_position = self.xp.reshape(counted.counts, (n_lines, self.n_items, n_sums))
        by_item = self.xp.take(by_position, counted.store.position_of, axis=1)
        counted.counts[...] = 0
        return by_item

    def _of_all_items(self, counts: Array, totals: Array) -> Histogram:
        """Make a histogram that lists every item, from ``[jobs, items, groups]``."""
        key, n_items = self.device.arange(totals.shape[0] * self.n_items), max(self.n_items, 1)
        counts = self.xp.reshape(counts, (key.shape[0], totals.shape[1]))
        return Histogram(key // n_items, key % n_items, counts, totals)

    def _scratch(self, n_counts: int) -> Array:
        """A zeroed scratch table with ``n_counts`` counts for each item."""
        if n_counts * self.n_items > self._counts.shape[0]:
            # The old one is freed first, so that both need not fit in memory.
            self._counts = self.device.zeros(0, self.xp.int64)
            self._counts = self.device.zeros(n_counts * self.n_items, self.xp.int64)
        return self._counts[: n_counts * self.n_items]

    def _make_room(self, n_masks: int) -> None:
        """Refuse masks that do not fit, and drop the scratch table or a subset to make room."""
        if self._counts.shape[0] > self._plan.lines_at_once(n_masks) * self.n_items:
            self._counts = self.device.zeros(0, self.xp.int64)
        for subset in filter(None, self._subsets.values()):
            if not self._plan.has_room_for_subset(subset.store.n_rows, subset.n_bytes, n_masks):
                self._last, self._subsets = None, dict.fromkeys(self._subsets)

    def _launch_by_word(self, kernel: str, threads_a_word: int, *arguments: Array) -> None:
        n_words = self._masks.shape[1]
        grid = self.device.grid_for(threads_a_word * n_words)
        self.device.launch(kernel, grid, self._masks, n_words, *arguments)


def gpu(number: int | None) -> CudaDevice:
    from gpurules.backends.cuda.cupy_device import CupyDevice

    return CupyDevice(number)


def open_cuda(
    matrix: ItemMatrix,
    labels: Labels,
    weights: Weights,
    number: int | None,
    memory_budget: int | None,
    n_outputs: int,
) -> CudaBackend:
    """Open the GPU of that number, or else the one with the data, or else the current one."""
    holder = matrix.device
    device = holder if number is None and isinstance(holder, CudaDevice) else gpu(number)
    with device.active():
        return CudaBackend(matrix, labels, weights, device, memory_budget, n_outputs)


@cache
def probe(number: int | None) -> tuple[bool, str]:
    """Whether the kernels compile and run, with the hardware's name or the reason why not."""
    try:
        device = gpu(number)
        with device.active():
            masks = device.upload(np.array([[0b0111], [0b1101], [0]], np.uint64))
            device.launch("combine", 1, masks, 1, device.upload(np.array([2, 3], np.int32)), 1, 2)
            if device.download(masks)[2, 0] != 0b0010:
                return False, "a test kernel gave a wrong result"
        return True, device.description
    except ModuleNotFoundError as error:
        return False, f"{error}; install the extra 'cuda12' or 'cuda13'"
    # The driver, the compiler and CuPy each raise their own types of error.
    except Exception as error:
        return False, f"{type(error).__name__}: {' '.join(str(error).split())}"


if hasattr(os, "register_at_fork"):  # CUDA does not survive a fork, so a child must ask again.
    os.register_at_fork(after_in_child=probe.cache_clear)
