"""Chooses the bins of numeric columns, on the host, from the sums that a `Summary` provides.

`bin_starts` makes the fine, ordered bins that thresholds are chosen from. `equal_width_cuts` and
`class_aware_gaps` are the two LUCS-KDD methods, which cut a column into a few intervals.
"""

import math

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, HostArray
from gpurules.backends.reference.histograms import spans
from gpurules.encoding.features import shortest_near
from gpurules.encoding.tables.summary import Summary

_ROUNDS = 2  # A rare class inside one bin needs a cut on either side.
_BINS_A_CLASS_CUT = 16
_BINS_SEARCHED_A_CUT = 2
_LARGE_BIN = 128  # A bin with more distinct values than this is large.
_ROUNDING = 8  # The most units by which float64 can misjudge a quantile of the weight.


_N_CELLS = 100
_CROWDED = 0.05
"""A cell of several values is too coarse if it has more than this share of the weight."""
_SLACK = 0.001
"""How far a cut may move in order to be short, as a share of an interval's width."""


def bin_starts(summary: Summary, max_bins: int) -> HostArray:
    """Return the value at which each bin starts. A column gets at most ``max_bins`` bins.

    Most cuts are weighted quantiles. The rest go where the classes change inside a bin, so that a
    clean threshold is exact, and a class that is too rare to fill a bin is still seen.
    """
    sizes, max_bins = np.diff(summary.bounds), int(max_bins)
    is_long = sizes > max_bins
    starts = spans(HOST, summary.bounds[:-1][~is_long], sizes[~is_long])
    if is_long.any():
        n_cuts = max_bins // _BINS_A_CLASS_CUT
        quantiles = _quantiles(summary, np.flatnonzero(is_long), max_bins - _ROUNDS * n_cuts)
        starts = _joined(starts, quantiles)
        for _ in range(_ROUNDS if n_cuts else 0):
            starts = _joined(starts, _class_cuts(summary, starts, n_cuts))
    return np.asarray(starts)


def _quantiles(summary: Summary, columns: HostArray, limit: int) -> HostArray:
    """Cut each of these columns into at most ``limit`` bins of about equal weight.

    A heavy value, such as the zero of a mostly empty column, would use up many quantiles. It gets a
    bin to itself, which takes two cuts, and the other values share the remaining cuts.
    """
    low, high = summary.weight_bounds[columns, None], summary.weight_bounds[columns + 1, None]
    # A heavy value has over two even shares of the weight, so it lies across one of their starts.
    shares = low + (np.arange(limit) * ((high - low) / limit)).astype(np.int64)
    value, below, up_to = summary.locate(shares.ravel()).reshape(3, -1, limit)
    is_heavy = (up_to - below) * float(limit) > 2.0 * (high - low)
    is_heavy[:, 1:] &= value[:, 1:] != value[:, :-1]
    heavy, heavy_weights = value[is_heavy], (up_to - below) * is_heavy

    light = high - low - heavy_weights.sum(axis=1, keepdims=True)
    n_shared = limit - 2 * is_heavy.sum(axis=1, keepdims=True)
    wanted = _least_weights(np.arange(1, limit + 1), n_shared, light)
    is_wanted = wanted <= light
    # The quantiles count only light values, so add the weight of the heavy ones that come first.
    passed = np.append(0, np.cumsum(heavy_weights[is_heavy]))
    wanted = (wanted + low - passed[np.searchsorted(below[is_heavy], low)])[is_wanted]
    wanted += passed[np.searchsorted(below[is_heavy] - passed[:-1], wanted)]
    starts = _joined(summary.bounds[columns], heavy, heavy + 1, summary.locate(wanted - 1)[0] + 1)
    return np.asarray(starts[starts < summary.bounds[-1]])


def _least_weights(quantiles: HostArray, n_shares: HostArray, whole: HostArray) -> HostArray:
    """Return the least weights for which ``weight * n_shares / whole`` reaches the quantiles."""
    quantiles = np.minimum(quantiles, n_shares + 1)
    least = (quantiles * (whole / n_shares)).astype(np.int64) - _ROUNDING
    shares, total, step = n_shares.astype(np.float64), whole.astype(np.float64), _ROUNDING
    while step:  # Bisect, since both the estimate and the share are rounded.
        least += step * ((least + (step - 1)) * shares / total < quantiles)
        step //= 2
    return np.asarray(least)


def _class_cuts(summary: Summary, starts: HostArray, n_cuts: int) -> HostArray:
    """Find up to ``n_cuts`` new cuts in each column, inside bins where the classes change."""
    stops, column = summary.stops(starts), summary.column_of(starts)
    is_lowest, is_highest = starts == summary.bounds[column], stops == summary.bounds[column + 1]
    change = _change_in_share(*summary.weigh(starts), is_lowest)
    watched = change.argmax(axis=1)
    # A few extreme values hardly change the class shares of a large bin, so the large bins at
    # either end of a column are always searched.
    is_end = (is_lowest | is_highest) & (stops - starts > _LARGE_BIN)
    promise = np.where(is_end, math.inf, change[np.arange(len(starts)), watched])
    promise[stops - starts == 1] = 0
    searched = _highest(promise, column, _BINS_SEARCHED_A_CUT * n_cuts)
    if len(searched) == 0:
        return searched
    cuts, gains = summary.best_cuts(starts[searched], stops[searched], watched[searched])
    return np.asarray(cuts[_highest(gains, summary.column_of(cuts), n_cuts)])


def _change_in_share(by_class: HostArray, whole: HostArray, is_lowest: HostArray) -> HostArray:
    """Return ``[bins, classes]``: how much a class's share differs from that in the next bins.

    The measure is a chi-square. It is 0 where a bin has none of the class, or nothing else.
    """
    shares = by_class / whole[:, None]
    padded = np.concatenate([shares[:1], shares, shares[-1:]])
    step, mean = padded[1:] - padded[:-1], (padded[1:] + padded[:-1]) / 2
    step[np.flatnonzero(is_lowest)] = 0
    change = step * step / np.where(step == 0, 1.0, mean * (1 - mean))
    return np.where((shares > 0) & (shares < 1), change[1:] + change[:-1], 0.0)


def _highest(scores: HostArray, column: HostArray, limit: int) -> HostArray:
    """Return the sorted places of each column's ``limit`` highest positive scores.

    Of equal scores, the first is taken.
    """
    places = np.flatnonzero(scores > 0)
    column = column[places]
    rank = np.arange(len(places)) - np.searchsorted(column, column)
    return np.sort(places[np.lexsort((-scores[places], column))[rank < limit]])


def _joined(*starts: HostArray) -> HostArray:
    rising = np.sort(np.concatenate(starts))
    return np.asarray(rising[np.append(True, rising[1:] != rising[:-1])])


def equal_width_cuts(summary: Summary, n_divisions: int) -> list[float]:
    """Cut the finite range of a column into ``n_divisions`` intervals of equal width."""
    device, xp = summary.device, summary.device.xp
    finite = xp.take(summary.values, device.flagged(xp.isfinite(summary.values)))
    low, high = _extent(summary, finite)
    width = high / n_divisions - low / n_divisions
    exact = (low * (1 - k / n_divisions) + high * (k / n_divisions) for k in range(1, n_divisions))
    cuts = {shortest_near(cut, width * _SLACK) for cut in exact}
    return sorted(cut for cut in cuts if low <= cut < high)


def class_aware_gaps(summary: Summary, n_divisions: int, multi_label: bool) -> list[list[float]]:
    """Cut where the dominant class changes, and return the values on either side of each cut.

    A column with two or more values gets at least one cut.
    """
    cells, starts = None if multi_label else _equal_cells(summary), []
    if cells is not None:
        edges, counts, _ = _count(summary, cells)
        starts = _dominance_changes(counts, n_divisions)
    if not starts:
        # The published method needs even cells, one label a row, and classes that each dominate
        # somewhere. Without those, cut by Gini gain.
        edges, counts, totals = _count(summary, bin_starts(summary, _N_CELLS))
        starts = _best_splits(counts, totals, n_divisions)
    return [[float(edges[1, cell - 1]), float(edges[0, cell])] for cell in starts]


def _extent(summary: Summary, rising: Array) -> tuple[float, float]:
    if rising.shape[0] == 0:
        return 0.0, 0.0
    low, high = summary.device.download(summary.device.xp.stack([rising[0], rising[-1]]))
    return float(low), float(high)


def _equal_cells(summary: Summary) -> HostArray | None:
    """Return the starts of the non-empty cells of equal width, or None if one is too crowded."""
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
    """Return the cells' edges, their weights by class, and their total weights."""
    return summary.edges(starts), *summary.weigh(starts)


def _dominance_changes(counts: HostArray, limit: int) -> list[int]:
    """Merge cells into at most ``limit`` divisions, and return where all but the first start."""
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
    """Return each cell's dominant class.

    A tie goes to that of the nearest clear cell, upper first.
    """
    most = counts.max(axis=1, keepdims=True)
    clear = np.flatnonzero((counts == most).sum(axis=1) == 1)[::-1]
    if len(clear) == 0:
        return [0] * len(counts)
    nearest = clear[np.abs(np.arange(len(counts))[:, None] - clear).argmin(axis=1)]
    return list(counts.argmax(axis=1)[nearest].tolist())


def _best_splits(counts: HostArray, totals: HostArray, limit: int) -> list[int]:
    """Cut repeatedly where the Gini gain is highest. Rare classes count as much as common ones."""
    below = np.vstack([np.zeros(counts.shape[1]), counts.cumsum(axis=0)])
    size = np.append(0.0, totals.cumsum())
    spread = np.maximum(below[-1] * (size[-1] - below[-1]), 1)
    bounds, cells = np.array([0, len(counts)]), np.arange(len(counts))
    while len(bounds) <= limit:
        upper = np.searchsorted(bounds, cells, side="right")
        start, stop = bounds[upper - 1], bounds[upper]
        left, whole = size[cells] - size[start], size[stop] - size[start]
        class_left, class_whole = below[cells] - below[start], below[stop] - below[start]
        surplus = class_left * whole[:, None] - class_whole * left[:, None]
        balance = left * (whole - left)
        gain = (surplus * surplus / spread).sum(axis=1) / np.maximum(balance * whole, 1)
        if not gain.any() and len(bounds) > 2:
            break
        # A column that says nothing alone may matter beside another, so it is cut in the middle.
        bounds = np.union1d(bounds, [(gain if gain.any() else balance).argmax()])
    return list(bounds[1:-1].tolist())
