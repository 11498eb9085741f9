"""The hot operations as CUDA kernels. None of them waits for the GPU or downloads anything."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from gpurules.backends.contract import Histogram, Jobs, Reduction
from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.cuda.memory import MemoryPlan
from gpurules.backends.device import HOST, Array, HostArray
from gpurules.backends.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.reductions.conditions import BestConditions
from gpurules.backends.reference.local import LocalBackend

WAVES = 4  # a grid may fill the device this many times over, which evens out unequal blocks
ITEMS_A_WARP = 128
MOST_WARPS_A_CONTEST = 1024  # one warp has to read what all of them found


class CudaBackend(LocalBackend):
    """``entries`` has the items of the rows, numbered by falling frequency."""

    name = "cupy"
    mask_growth = 1.5
    cells_a_pass = 2**22
    device: CudaDevice
    _counts: Array
    _pieces: Array

    def __init__(
        self,
        matrix: ItemMatrix,
        labels: Labels,
        weights: Weights,
        device: CudaDevice,
        memory_budget: int | None = None,
    ) -> None:
        self._plan = MemoryPlan(device, matrix, memory_budget)
        self._plan.lines_at_once(1 + labels.n_classes)  # refuse before the long upload
        super().__init__(matrix, labels, weights, device)
        self.offsets = device.receive(matrix.offsets, matrix.device)
        self.n_entries = matrix.n_entries
        self.column_offsets, self.column_rows = self._transpose(matrix)
        self._unweighted = bool(weights.units.max() == 1)
        # Lanes that read a row together: a power of two, so that none straddle warps.
        self._subwarp = min(32, 1 << (self.n_entries // self.n_rows // 2).bit_length())
        self._make_scratch(0)

    def close(self) -> None:
        # A traceback or a handle on rows can outlive the fit, and must not hold its memory.
        del self.offsets, self.entries, self.column_rows, self.masks, self._counts, self._pieces
        self.__dict__.pop("scores", None)
        del self.weights

    def batch_limit(self, n_groups: int) -> int:
        return max(1, self._plan.lines_at_once(self.masks.shape[0]) // n_groups)

    def reserve(self, n_slots: int) -> None:
        if n_slots > self.masks.shape[0]:
            # The old masks are still there while the new, with room to grow, are filled.
            n_held = self.masks.shape[0] + int(n_slots * self.mask_growth)
            if self._counts.shape[0] > self._plan.lines_at_once(n_held):
                self._make_scratch(0)
            super().reserve(n_slots)

    def _transpose(self, matrix: ItemMatrix) -> tuple[Array, Array]:
        device, xp, items = self.device, self.xp, self.device.receive(matrix.items, matrix.device)
        n_tiles = -(-self.n_entries // device.tuning.tile_entries)
        by_row = (items, self.n_entries, self.n_items)
        frequencies = device.zeros(self.n_items, xp.uint32)
        device.launch("count_frequencies", n_tiles, *by_row, frequencies)
        frequencies = xp.astype(frequencies, xp.int64)
        offsets = xp.cumulative_sum(frequencies, include_initial=True)
        order = xp.argsort(-frequencies, stable=True)
        self._item_at = xp.astype(order, xp.int32)
        self._position_of = xp.astype(xp.argsort(order), xp.int32)

        self.entries = items if matrix.device is HOST else device.empty(self.n_entries, xp.int32)
        rows = device.empty(self.n_entries, xp.int32)
        columns = (self._position_of, offsets[order], device.zeros(self.n_items, xp.uint32))
        device.launch(
            "transpose", n_tiles, self.offsets, self.n_rows, *by_row, *columns, self.entries, rows
        )
        return offsets, rows

    def mark(self, ranges: HostArray) -> None:
        device, n_ranges = self.device, len(ranges)
        masks = (*self._masks(), device.upload(ranges))
        device.launch("blank", self._grid(n_ranges * self.masks.shape[1]), *masks, n_ranges)
        # A range may hold every row, and the host does not know which ranges are long.
        blocks = min(device.blocks_for(self.n_rows), WAVES * device.resident_blocks // n_ranges + 1)
        columns = (self.column_offsets, self.column_rows)
        device.launch("mark", n_ranges * blocks, *masks, blocks, *columns)

    def combine(self, program: HostArray) -> None:
        device, grid = self.device, self._grid(self.masks.shape[1])
        device.launch("combine", grid, *self._masks(), device.upload(program), *program.shape)

    def weigh(self, jobs: Jobs) -> Array:
        totals = self.device.zeros((len(jobs.table), jobs.n_groups), self.xp.int64)
        self._launch_on_lines("weigh", jobs, self._unweighted, totals)
        return totals

    def histogram(self, jobs: Jobs) -> Histogram:
        xp, n_jobs = self.xp, len(jobs.table)
        # Each group becomes a job of its own, so that any number of groups fits the budget.
        table = np.repeat(np.delete(jobs.table, np.s_[2 : 1 + jobs.n_groups], 1), jobs.n_groups, 0)
        table[:, 1] = jobs.groups.ravel()
        lines = Jobs(table, n_groups=1)
        parts = [self._histogram(lines.part(at)) for at in lines.parts(self.batch_limit(1))]
        counts, totals = (xp.concat(part) for part in zip(*parts, strict=True))
        counts = xp.reshape(counts, (n_jobs, jobs.n_groups, self.n_items))
        key = self.device.arange(n_jobs * self.n_items)
        return Histogram(
            key // max(self.n_items, 1),
            key % max(self.n_items, 1),
            xp.reshape(xp.permute_dims(counts, (0, 2, 1)), (key.shape[0], jobs.n_groups)),
            xp.reshape(totals, (n_jobs, jobs.n_groups)),
        )

    def reduce(self, jobs: Jobs, reduction: Reduction) -> Array:
        if not isinstance(reduction, BestConditions):
            return super().reduce(jobs, reduction)
        heuristics, unit = reduction.heuristics, reduction.unit
        parts = jobs.parts(self.batch_limit(2))
        results = [self._best(jobs.part(at), heuristics[at], unit) for at in parts]
        return results[0] if len(results) == 1 else self.xp.concat(results)

    def _best(self, jobs: Jobs, heuristics: HostArray, unit: float) -> Array:
        device, layout = self.device, self.layout
        n_jobs, n_heuristics, _ = heuristics.shape
        n_contests, n_runs = n_jobs * n_heuristics, layout.bin_runs.shape[0]
        warps = min(
            self.n_items // ITEMS_A_WARP + n_runs + 1,
            WAVES * device.resident_blocks * device.tuning.block_size // 32 // n_contests + 1,
            MOST_WARPS_A_CONTEST,
        )
        finalists = device.empty((n_contests * warps, 4), self.xp.int64)
        results = device.empty((n_jobs, 2 + 3 * n_heuristics), self.xp.int64)
        grid = device.blocks_for(32 * warps * n_contests)
        contests = (*self._counted(self.count(jobs)), n_jobs, n_heuristics, warps, finalists)
        items = (self._item_at, self._position_of, layout.forms, layout.missing_item)
        scoring = (device.upload(heuristics), unit)
        device.launch("choose", grid, *contests, *items, layout.bin_runs, n_runs, *scoring)
        device.launch("finish", grid, *contests, results)
        return results

    def start_scores(self, loss: int, start: Sequence[int], shift: int) -> None:
        self._plan.hold_scores(len(start))
        self._make_scratch(0)
        self._plan.lines_at_once(self.masks.shape[0])  # refuse before they are allocated
        super().start_scores(loss, start, shift)

    def update_scores(self, updates: HostArray) -> None:
        lines = (*self._masks(), self.device.upload(updates), *updates.shape)
        scores = (self.scores, self.n_rows, self.n_classes)
        loss = (self.loss, self.loss_table, self.shift, self.weights)
        self.device.launch("update_scores", self._grid(self.n_rows), *lines, *scores, *loss)

    def row_minima(self, literal: int, keys: Array) -> Array:
        flags = self.device.zeros(self.n_items + 1, self.xp.uint8)
        by_row = (self.offsets, self.entries, keys[self._item_at], self.n_items)
        grid = self._grid(32 * self.masks.shape[1])
        self.device.launch("row_minima", grid, *self._masks(), literal, *by_row, flags)
        return flags

    def count(self, jobs: Jobs) -> Array:
        """Count into the scratch table, which the caller must zero again. Returns the sizes.

        They are int64 ``[lines + 1, 3]``: see ``Size`` in count.cu.
        """
        device, n_lines = self.device, len(jobs.table) * jobs.n_groups
        if n_lines > self._counts.shape[0]:
            self._make_scratch(n_lines)
        sizes = device.zeros((n_lines + 1, 3), self.xp.int64)
        pieces = (self._pieces, self._plan.pieces_a_line)
        self._launch_on_lines("gather", jobs, self.offsets, *pieces, sizes)
        useful = len(jobs.table) * self.n_entries // device.tuning.least_entries_a_block + 1
        grid = n_lines + min(useful, device.resident_blocks)
        device.launch("count", grid, *self._counted(sizes), n_lines)
        return sizes

    def _histogram(self, lines: Jobs) -> tuple[Array, Array]:
        sizes = self.count(lines)
        by_position = self._counts[: len(lines.table), :]
        counts = self.xp.take(by_position, self._position_of, axis=1)
        by_position[...] = 0
        return counts, sizes[:-1, 0]

    def _make_scratch(self, n_lines: int) -> None:
        self._counts = self._pieces = None  # the old go first, so that both need not fit
        self._counts = self.device.zeros((n_lines, self.n_items), self.xp.int64)
        self._pieces = self.device.empty((n_lines, self._plan.pieces_a_line, 2), self.xp.int64)

    def _launch_on_lines(self, kernel: str, jobs: Jobs, *more: Array) -> None:
        """Launch a kernel that starts from ``for_each_word`` in masks.cu."""
        n_lines = len(jobs.table) * jobs.n_groups
        lines = (self.device.upload(jobs.table), jobs.table.shape[1], jobs.n_groups, n_lines)
        grid = self._grid(n_lines * 32 * -(-self.masks.shape[1] // 32))
        self.device.launch(kernel, grid, *self._masks(), *lines, self.weights, self.n_rows, *more)

    def _masks(self) -> tuple[Array, int]:
        return self.masks, self.masks.shape[1]

    def _counted(self, sizes: Array) -> tuple[Array, ...]:
        """The first arguments of the kernels that go through a batch's entries."""
        pieces = (self._pieces, self._plan.pieces_a_line)
        return self.entries, *pieces, sizes, self._subwarp, self._counts, self.n_items

    def _grid(self, n_threads: int) -> int:
        """Blocks for a kernel that strides over its work."""
        return min(self.device.blocks_for(n_threads), WAVES * self.device.resident_blocks)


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
