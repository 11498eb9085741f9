"""The two LUCS-KDD ways to cut a numeric column into a few intervals, from its own `Summary`."""

import math

import numpy as np

from gpurules.backends.arrays.device import Array, HostArray
from gpurules.encoding.binning import bin_starts
from gpurules.encoding.summary import Summary
from gpurules.encoding.thresholds import shortest_near

_N_CELLS = 100
_CROWDED = 0.05
"""The share of the weight beyond which a cell of several values is too coarse."""
_SLACK = 0.001
"""How far a cut may move in order to be short, as a share of an interval's width."""


def equal_width_cuts(summary: Summary, n_divisions: int) -> list[float]:
    device, xp = summary.device, summary.device.xp
    finite = xp.take(summary.values, device.flagged(xp.isfinite(summary.values)))
    low, high = _extent(summary, finite)
    width = high / n_divisions - low / n_divisions
    exact = (low * (1 - k / n_divisions) + high * (k / n_divisions) for k in range(1, n_divisions))
    cuts = {shortest_near(cut, width * _SLACK) for cut in exact}
    return sorted(cut for cut in cuts if low <= cut < high)


def class_aware_gaps(summary: Summary, n_divisions: int, multi_label: bool) -> list[list[float]]:
    """The values on either side of each cut. A column of two or more values gets at least one."""
    cells, starts = None if multi_label else _equal_cells(summary), []
    if cells is not None:
        edges, counts, _ = _count(summary, cells)
        starts = _dominance_changes(counts, n_divisions)
    if not starts:
        # The method needs even cells, one label a row, and classes that each dominate somewhere.
        edges, counts, totals = _count(summary, bin_starts(summary, _N_CELLS))
        starts = _best_splits(counts, totals, n_divisions)
    return [[float(edges[1, cell - 1]), float(edges[0, cell])] for cell in starts]


def _extent(summary: Summary, rising: Array) -> tuple[float, float]:
    if rising.shape[0] == 0:
        return 0.0, 0.0
    low, high = summary.device.download(summary.device.xp.stack([rising[0], rising[-1]]))
    return float(low), float(high)


def _equal_cells(summary: Summary) -> HostArray | None:
    """The starts of the cells that are not empty. None if outliers or skew crowd one of them."""
    device, xp = summary.device, summary.device.xp
    low, high = _extent(summary, summary.values)
    width = (high - low) / _N_CELLS
    if not 0 < width < math.inf:
        return None
    cells = xp.minimum(xp.floor((summary.values - low) / width), _N_CELLS - 1.0)
    bounds = xp.searchsorted(cells, device.upload(np.arange(_N_CELLS + 1.0)))
    bounds, below = device.download(xp.stack([bounds, xp.take(summary.below, bounds)]))
    sizes = np.diff(bounds)
    is_crowded = (np.diff(below)[sizes > 1] > _CROWDED * below[-1]).any()
    return None if is_crowded else bounds[:-1][sizes > 0]


def _count(summary: Summary, starts: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """The cells' edges, class weights and whole weights."""
    return summary.edges(starts), *summary.weigh(starts)


def _dominance_changes(counts: HostArray, limit: int) -> list[int]:
    """Join cells into at most ``limit`` divisions. The first cell of each but the lowest."""
    below = np.concatenate([np.zeros_like(counts[:1]), counts.cumsum(axis=0)])
    labels = _dominant_classes(counts)
    bounds = np.flatnonzero(np.diff(labels, prepend=-1, append=-1)).tolist()
    labels = [labels[start] for start in bounds[:-1]]
    while len(labels) > limit:
        at_bounds = below[bounds]
        unions = at_bounds[2:] - at_bounds[:-2]
        best = int((unions.max(axis=1) / unions.sum(axis=1)).argmax())
        labels[best : best + 2] = [int(unions[best].argmax())]
        del bounds[best + 1]
        for upper in (best + 1, best):
            if 0 < upper < len(labels) and labels[upper] == labels[upper - 1]:
                del labels[upper], bounds[upper]
    return list(bounds[1:-1])


def _dominant_classes(counts: HostArray) -> list[int]:
    """A tied cell takes the class of the nearest clear one, the upper if in doubt."""
    most = counts.max(axis=1, keepdims=True)
    clear = np.flatnonzero((counts == most).sum(axis=1) == 1)[::-1]
    if len(clear) == 0:
        return [0] * len(counts)
    nearest = clear[np.abs(np.arange(len(counts))[:, None] - clear).argmin(axis=1)]
    return list(counts.argmax(axis=1)[nearest].tolist())


def _best_splits(counts: HostArray, totals: HostArray, limit: int) -> list[int]:
    """Cut again and again where the Gini gain is highest, with rare classes counting as much."""
    below = np.vstack([np.zeros(counts.shape[1]), counts.cumsum(axis=0)])
    size = np.append(0.0, totals.cumsum())
    spread = np.maximum(below[-1] * (size[-1] - below[-1]), 1)
    bounds, cells = np.array([0, len(counts)]), np.arange(len(counts))
    while len(bounds) <= limit:
        upper = np.searchsorted(bounds, cells, side="right")
        start, stop = bounds[upper - 1], bounds[upper]
        left, whole = size[cells] - size[start], size[stop] - size[start]
        own_left, own_whole = below[cells] - below[start], below[stop] - below[start]
        surplus = own_left * whole[:, None] - own_whole * left[:, None]
        balance = left * (whole - left)
        gain = (surplus * surplus / spread).sum(axis=1) / np.maximum(balance * whole, 1)
        if not gain.any() and len(bounds) > 2:
            break
        # A column that says nothing alone may matter beside another, so it is cut in the middle.
        bounds = np.union1d(bounds, [(gain if gain.any() else balance).argmax()])
    return list(bounds[1:-1].tolist())
