"""The hot operations as CUDA kernels. None of them waits for the GPU or downloads anything."""

from functools import cache, cached_property

import numpy as np

from gpurules.backends import sketches
from gpurules.backends.contract import AdditiveModel, Histogram, Jobs, PairReduction, Reduction
from gpurules.backends.cuda.choice import Counted, best_conditions, best_gains
from gpurules.backends.cuda.derivatives import Scored
from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.cuda.lines import Amounts, Lines
from gpurules.backends.cuda.memory import MemoryPlan
from gpurules.backends.cuda.stores.dense import BitStore, ByteStore
from gpurules.backends.cuda.stores.sparse import SparseStore
from gpurules.backends.cuda.stores.store import Store
from gpurules.backends.device import Array, HostArray
from gpurules.backends.losses import LOSSES
from gpurules.backends.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.reductions.conditions import BestConditions
from gpurules.backends.reductions.gains import BestGains
from gpurules.backends.reference.local import LocalBackend

BYTES_A_REDUCED_COUNT = 256  # with the temporaries of a reduction in the array API


def store_for(matrix: ItemMatrix) -> type[Store]:
    return next((own for own in (ByteStore, BitStore) if own.suits(matrix)), SparseStore)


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
    ) -> None:
        store = store_for(matrix)
        self._plan = MemoryPlan(device, matrix, store, memory_budget)
        self._plan.lines_at_once(1 + labels.n_classes)  # refuse before the long upload
        super().__init__(matrix, labels, weights, device)
        self.store, self.mask_bytes = store(device, matrix), self._plan.mask_bytes
        self.cells_a_pass = 4 * self.mask_bytes // BYTES_A_REDUCED_COUNT
        self._unweighted = bool(weights.units.max() == 1)
        self._counts = device.zeros(0, self.xp.int64)
        """Zeros between operations: whatever reads counts clears just those that were touched."""

    def close(self) -> None:
        # A traceback or a handle on rows can outlive the fit, and must not hold its memory.
        del self.store, self.masks, self._counts, self.weights
        self.__dict__.pop("_loss_tables", None)

    def batch_limit(self, n_groups: int) -> int:
        return max(1, self._plan.lines_at_once(self.masks.shape[0]) // n_groups)

    def reserve(self, n_slots: int) -> None:
        if n_slots > self.masks.shape[0]:
            # The old masks are still there while the new, with room to grow, are filled.
            self._make_room(self.masks.shape[0] + int(n_slots * self.mask_growth))
            super().reserve(n_slots)

    def mark(self, ranges: HostArray) -> None:
        self.store.mark(self.masks, ranges)

    def combine(self, program: HostArray) -> None:
        self._launch_by_word("combine", 1, self.device.upload(program), *program.shape)

    def sketch(self, literals: HostArray, size: int) -> Array:
        by_position = sketches.hash_items(self.xp, self.store.item_at)
        sums = self.store.fold_rows(self.masks, 0, by_position, lowest=False)
        return sketches.sketch(self.device, sums, self.weights, map(self._flags, literals), size)

    def row_minima(self, literal: int, keys: Array) -> Array:
        xp, flags = self.xp, self.device.zeros(self.n_items + 1, self.xp.uint8)
        by_position = xp.astype(keys[self.store.item_at], xp.uint64)
        minima = self.store.fold_rows(self.masks, literal, by_position, lowest=True)
        self._launch_by_word("flag_minima", 64, literal, minima, self.n_items, flags)
        return flags

    def weigh(self, jobs: Jobs) -> Array:
        device, lines = self.device, self._lines(jobs)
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
            counts.append(self._by_item(counted.counts, len(table[at]), 1))
            totals.append(counted.touched.sizes[:-1, 0])
        by_item = xp.permute_dims(xp.reshape(xp.concat(counts), (*shape, self.n_items)), (0, 2, 1))
        return self._of_all_items(by_item, xp.reshape(xp.concat(totals), shape))

    def reduce(self, jobs: Jobs, reduction: Reduction) -> Array:
        if not isinstance(reduction, BestConditions):
            return super().reduce(jobs, reduction)
        results = [
            best_conditions(self.count(jobs.part(at)), reduction.heuristics[at], reduction.unit)
            for at in jobs.parts(self.batch_limit(2))
        ]
        return results[0] if len(results) == 1 else self.xp.concat(results)

    def derivatives(self, model: AdditiveModel, width: int) -> Array:
        return self._scored(model).derivatives(self._loss_tables[model.loss], width)

    def margins(self, model: AdditiveModel, step: int) -> Array:
        return self._scored(model).margins(step)

    def reduce_gradients(
        self, model: AdditiveModel, covers: HostArray, reduction: Reduction
    ) -> Array:
        scored, are_whole = self._scored(model), not covers[:, 1:].any()
        scored.derive(self._loss_tables[model.loss])
        limit = self._plan.gradient_jobs_at_once(self.masks.shape[0], with_pieces=not are_whole)
        if not isinstance(reduction, BestGains):
            limit = min(limit, max(1, self.cells_a_pass // max(4 * self.n_items, 1)))
        count = self.store.count_outputs if are_whole else self.store.count

        def reduced(at: slice) -> Array:
            lines, amounts, totals = scored.covered(covers[at])
            counts = self._scratch(4 * lines.n_lines)
            counted = Counted(self.layout, self.store, counts, count(lines, amounts, counts))
            if isinstance(reduction, BestGains):
                return best_gains(counted, totals, reduction)
            histogram = self._of_all_items(self._by_item(counts, lines.n_lines, 4), totals)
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
        scored, step = self._scored(model), max(1, self.cells_a_pass // len(literals) ** 2)
        scored.derive(self._loss_tables[model.loss])
        batches = (outputs[first : first + step] for first in range(0, len(outputs), step))
        sums = (scored.pair_sums(batch, literals) for batch in batches)
        return self.xp.concat([reduction(self.device, part) for part in sums])

    def count(self, jobs: Jobs) -> Counted:
        """The weights by item, in the scratch table, which the caller must zero again."""
        lines = self._lines(jobs)
        counts = self._scratch(lines.n_lines)
        weights = Amounts(
            self.weights, counts, 0, self.weights
        )  # without outputs, two are not read
        return Counted(self.layout, self.store, counts, self.store.count(lines, weights, counts))

    @cached_property
    def _loss_tables(self) -> list[Array]:
        return self.device.upload_tables(*(loss.table for loss in LOSSES))

    def _scored(self, model: AdditiveModel) -> Scored:
        if self._plan.hold_scores(len(model.start)):
            self._make_room(self.masks.shape[0])
        return Scored(self.device, self.masks, self.weights, model)

    def _by_item(self, counts: Array, n_lines: int, n_sums: int) -> Array:
        """``[lines, items, sums]``, from the scratch table, which is zeroed."""
        by_position = self.xp.reshape(counts, (n_lines, self.n_items, n_sums))
        by_item = self.xp.take(by_position, self.store.position_of, axis=1)
        counts[...] = 0
        return by_item

    def _of_all_items(self, counts: Array, totals: Array) -> Histogram:
        """From ``[jobs, items, groups]``."""
        key, n_items = self.device.arange(totals.shape[0] * self.n_items), max(self.n_items, 1)
        counts = self.xp.reshape(counts, (key.shape[0], totals.shape[1]))
        return Histogram(key // n_items, key % n_items, counts, totals)

    def _scratch(self, n_counts: int) -> Array:
        """Zeros: so many an item."""
        if n_counts * self.n_items > self._counts.shape[0]:
            self._counts = self.device.zeros(0, self.xp.int64)  # so that both need not fit
            self._counts = self.device.zeros(n_counts * self.n_items, self.xp.int64)
        return self._counts[: n_counts * self.n_items]

    def _make_room(self, n_masks: int) -> None:
        """Refuse what does not fit, before it is allocated. The scratch table may have to go."""
        if self._counts.shape[0] > self._plan.lines_at_once(n_masks) * self.n_items:
            self._counts = self.device.zeros(0, self.xp.int64)

    def _lines(self, jobs: Jobs) -> Lines:
        return Lines.of(self.masks, jobs, self.device.upload(jobs.table))

    def _launch_by_word(self, kernel: str, threads_a_word: int, *arguments: Array) -> None:
        n_words = self.masks.shape[1]
        grid = self.device.grid_for(threads_a_word * n_words)
        self.device.launch(kernel, grid, self.masks, n_words, *arguments)


def gpu(number: int | None) -> CudaDevice:
    from gpurules.backends.cuda.cupy_device import CupyDevice

    return CupyDevice(number)


def open_cuda(
    matrix: ItemMatrix,
    labels: Labels,
    weights: Weights,
    number: int | None,
    memory_budget: int | None,
) -> CudaBackend:
    """On the GPU of that number; without one, where the data is, or else on the current GPU."""
    holder = matrix.device
    device = holder if number is None and isinstance(holder, CudaDevice) else gpu(number)
    with device.active():
        return CudaBackend(matrix, labels, weights, device, memory_budget)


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
    except Exception as error:  # the driver, the compiler and CuPy each have errors of their own
        return False, f"{type(error).__name__}: {' '.join(str(error).split())}"
