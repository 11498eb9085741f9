"""Launches the kernels that choose from counts: those of choose.cu, gains.cu and splits.cu.

Each function leaves the counts all zero.
"""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.contract import Layout
from gpurules.backends.cuda.device import WAVES, Amounts, CudaDevice, Touched
from gpurules.backends.cuda.stores import Store
from gpurules.backends.reductions.gains import BestGains
from gpurules.backends.reductions.splits import GainRatioSplit

ITEMS_A_WARP = 128
MOST_WARPS_A_CONTEST = 1024
"""There is a limit because one warp has to read what all the others found."""


class Counted(NamedTuple):
    """The counts of a batch of jobs, and what is needed to find those that are not zero."""

    layout: Layout
    store: Store
    counts: Array
    touched: Touched


def best_conditions(counted: Counted, heuristics: Array, n_jobs: int, unit: float) -> Array:
    """See `BestConditions`. The heuristics come from `CudaDevice.upload_tables`."""
    layout, store, counts, touched = counted
    device, n_heuristics = store.device, heuristics.size // (2 * 5 * n_jobs)
    n_contests, n_runs = n_jobs * n_heuristics, layout.bin_runs.shape[0]
    warps = min(
        store.n_items // ITEMS_A_WARP + n_runs + 1,
        _most_warps(device, n_contests),
        MOST_WARPS_A_CONTEST,
    )
    finalists = device.empty((n_contests * warps, 4), device.xp.int64)
    results = device.empty((n_jobs, 2 + 3 * n_heuristics), device.xp.int64)
    grid = device.blocks_for(32 * warps * n_contests)
    contests = (*touched, counts, store.n_items, n_jobs, n_heuristics, warps, finalists)
    items = (store.item_at, store.position_of, layout.forms, layout.missing_item)
    device.launch("choose", grid, *contests, *items, layout.bin_runs, n_runs, heuristics, unit)
    device.launch("finish", grid, *contests, results)
    return results


def gain_settings(best: BestGains) -> HostArray:
    """The settings, laid out as ``GainSettings`` in gains.cu."""
    fixed = best.fixed_point
    units = (fixed.gradient_unit, fixed.unit, fixed.heaviest, fixed.precision)
    return np.array([best.least, best.against, best.least_units, *best.prior, *units], np.float64)


def best_gains(
    counted: Counted, totals: Array, settings: Array, size: int, rare: Amounts | None
) -> Array:
    """See `BestGains`. ``totals`` has the four sums of each job.

    If the counts lack the rare terms, ``rare`` has the amounts from which to sum those.
    """
    layout, store, counts, touched = counted
    device, xp, n_jobs = store.device, store.device.xp, totals.shape[0]
    tallies = device.zeros((n_jobs, 2 + size), xp.uint64)
    offers = device.empty((n_jobs, store.n_items, 6), xp.int64)
    lists = (totals, size, tallies, offers, store.n_items)
    items = (settings, n_jobs, counts, layout.forms)

    n_runs = layout.bin_runs.shape[0]
    runs = (store.position_of, layout.missing_item, layout.bin_runs, n_runs)
    device.launch("offer_cuts", device.grid_for(32 * n_jobs * n_runs), *lists, *items, *runs)
    warps = min(store.n_items // ITEMS_A_WARP + 1, _most_warps(device, n_jobs))
    grid = device.blocks_for(32 * warps * n_jobs)
    visited = (store.item_at, warps, *touched, store.n_frequent, rare is not None)
    device.launch("offer_items", grid, *lists, *items, *visited)
    if rare:
        store.offer_rare((*lists, settings, n_jobs, layout.forms), n_jobs, rare)

    finalists = device.empty((n_jobs, size + device.tuning.block_size), xp.uint32)
    results = device.empty((n_jobs, 5 * (1 + size)), xp.int64)
    device.launch("select_best", n_jobs, *lists, finalists, results)
    return results


def split_settings(split: GainRatioSplit) -> HostArray:
    """The settings, laid out as ``SplitSettings`` in splits.cu."""
    return np.array([*split.rules, split.splitter.unit, split.splitter.scale], np.float64)


def best_splits(
    counted: Counted, settings: Array, n_jobs: int, runs: Array, in_run: Array
) -> Array:
    """See `GainRatioSplit`. ``runs`` has an int32 line for each `Run`, and ``in_run`` is uint8."""
    _, store, counts, touched = counted
    device, xp, n_runs = store.device, store.device.xp, runs.shape[0]
    splits = device.empty((n_jobs, store.n_items, 4), xp.int64)
    lists = (device.zeros((n_jobs, 5), xp.int64), splits, store.n_items)
    warps = min(store.n_items // ITEMS_A_WARP + n_runs + 1, _most_warps(device, n_jobs))
    classes = (settings, touched.sizes, counts, (touched.sizes.shape[0] - 1) // n_jobs)
    items = (store.item_at, store.position_of, runs, n_runs, in_run)
    grid = device.blocks_for(32 * warps * n_jobs)
    device.launch("offer_splits", grid, *lists, n_jobs, warps, *classes, *items)
    results = device.empty((n_jobs, 2), xp.int64)
    device.launch("choose_split", n_jobs, *lists, results)
    counts[...] = 0
    return results


def _most_warps(device: CudaDevice, n_tasks: int) -> int:
    return WAVES * device.resident_blocks * device.tuning.block_size // 32 // n_tasks + 1
