"""From counts to each job's best conditions: choose.cu and gains.cu. Both zero the counts."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.cuda.device import WAVES, CudaDevice
from gpurules.backends.cuda.lines import Touched
from gpurules.backends.cuda.stores.store import Store
from gpurules.backends.device import Array, HostArray
from gpurules.backends.layout import Layout
from gpurules.backends.reductions.gains import BestGains

ITEMS_A_WARP = 128
MOST_WARPS_A_CONTEST = 1024  # one warp has to read what all of them found


class Counted(NamedTuple):
    layout: Layout
    store: Store
    counts: Array
    touched: Touched


def best_conditions(counted: Counted, heuristics: HostArray, unit: float) -> Array:
    """See `BestConditions`."""
    layout, store, counts, touched = counted
    device, (n_jobs, n_heuristics, _) = store.device, heuristics.shape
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
    scoring = (device.upload(heuristics), unit)
    device.launch("choose", grid, *contests, *items, layout.bin_runs, n_runs, *scoring)
    device.launch("finish", grid, *contests, results)
    return results


def best_gains(counted: Counted, totals: Array, best: BestGains) -> Array:
    """See `BestGains`. ``totals`` has the four sums of each job."""
    (layout, store, counts, touched), size = counted, best.size
    device, xp, n_jobs = store.device, store.device.xp, totals.shape[0]
    units = (best.fixed_point.gradient_unit, best.fixed_point.unit)
    fields = (best.least, best.against, best.least_units, *best.prior, *units)
    tallies = device.zeros((n_jobs, 2 + size), xp.uint64)
    offers = device.empty((n_jobs, store.n_items, 6), xp.int64)
    lists = (totals, size, tallies, offers, store.n_items)
    items = (device.upload(np.array(fields, np.float64)), n_jobs, counts, layout.forms)

    n_runs = layout.bin_runs.shape[0]
    runs = (store.position_of, layout.missing_item, layout.bin_runs, n_runs)
    device.launch("offer_cuts", device.grid_for(32 * n_jobs * n_runs), *lists, *items, *runs)
    warps = min(store.n_items // ITEMS_A_WARP + 1, _most_warps(device, n_jobs))
    grid = device.blocks_for(32 * warps * n_jobs)
    device.launch("offer_items", grid, *lists, *items, store.item_at, warps, *touched)

    finalists = device.empty((n_jobs, size + device.tuning.block_size), xp.uint32)
    results = device.empty((n_jobs, 5 * (1 + size)), xp.int64)
    device.launch("select_best", n_jobs, *lists, finalists, results)
    return results


def _most_warps(device: CudaDevice, n_tasks: int) -> int:
    return WAVES * device.resident_blocks * device.tuning.block_size // 32 // n_tasks + 1
