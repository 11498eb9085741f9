"""Ordered bins of numeric columns. The host chooses them, from the sums of a `Summary`."""

import math

import numpy as np

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.reference.histograms import spans
from gpurules.encoding.summary import Summary

_ROUNDS = 2  # a rare class inside one bin needs a cut on either side
_BINS_A_CLASS_CUT = 16
_BINS_SEARCHED_A_CUT = 2
_LARGE_BIN = 128  # distinct values
_ROUNDING = 8  # units of weight, of which there are under 2**53


def bin_starts(summary: Summary, max_bins: int) -> HostArray:
    """Where each bin starts among the values. A column has at most ``max_bins``.

    Most cuts are weighted quantiles. The rest go where the classes change inside a bin, so that a
    clean threshold is exact, and a class too rare to fill a bin is still seen.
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
    """The starts of at most ``limit`` stretches of about equal weight in each of these columns.

    A heavy value, such as the zero of a mostly empty column, would use up many quantiles.
    It gets a stretch to itself, at the price of two cuts, and the other values share the rest.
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
    # From a weight of light values to one of all values, by adding the heavy ones that come first.
    passed = np.append(0, np.cumsum(heavy_weights[is_heavy]))
    wanted = (wanted + low - passed[np.searchsorted(below[is_heavy], low)])[is_wanted]
    wanted += passed[np.searchsorted(below[is_heavy] - passed[:-1], wanted)]
    starts = _joined(summary.bounds[columns], heavy, heavy + 1, summary.locate(wanted - 1)[0] + 1)
    return np.asarray(starts[starts < summary.bounds[-1]])


def _least_weights(quantiles: HostArray, n_shares: HostArray, whole: HostArray) -> HostArray:
    """The least integers for which ``weight * n_shares / whole`` reaches the quantiles."""
    quantiles = np.minimum(quantiles, n_shares + 1)
    least = (quantiles * (whole / n_shares)).astype(np.int64) - _ROUNDING
    shares, total, step = n_shares.astype(np.float64), whole.astype(np.float64), _ROUNDING
    while step:  # by bisection, since both the estimate and the share are rounded
        least += step * ((least + (step - 1)) * shares / total < quantiles)
        step //= 2
    return np.asarray(least)


def _class_cuts(summary: Summary, starts: HostArray, n_cuts: int) -> HostArray:
    """The starts of up to ``n_cuts`` new bins in each column."""
    stops, column = summary.stops(starts), summary.column_of(starts)
    is_lowest, is_highest = starts == summary.bounds[column], stops == summary.bounds[column + 1]
    change = _change_in_share(*summary.weigh(starts), is_lowest)
    watched = change.argmax(axis=1)
    # A few extreme values hardly change the share in a large bin, so one at an end is searched.
    is_end = (is_lowest | is_highest) & (stops - starts > _LARGE_BIN)
    promise = np.where(is_end, math.inf, change[np.arange(len(starts)), watched])
    promise[stops - starts == 1] = 0
    searched = _highest(promise, column, _BINS_SEARCHED_A_CUT * n_cuts)
    if len(searched) == 0:
        return searched
    cuts, gains = summary.best_cuts(starts[searched], stops[searched], watched[searched])
    return np.asarray(cuts[_highest(gains, summary.column_of(cuts), n_cuts)])


def _change_in_share(by_class: HostArray, whole: HostArray, is_lowest: HostArray) -> HostArray:
    """``[bins, classes]``: chi-square against the bins next door, or 0 if there is no mixture."""
    shares = by_class / whole[:, None]
    padded = np.concatenate([shares[:1], shares, shares[-1:]])
    step, mean = padded[1:] - padded[:-1], (padded[1:] + padded[:-1]) / 2
    step[np.flatnonzero(is_lowest)] = 0
    change = step * step / np.where(step == 0, 1.0, mean * (1 - mean))
    return np.where((shares > 0) & (shares < 1), change[1:] + change[:-1], 0.0)


def _highest(scores: HostArray, column: HostArray, limit: int) -> HostArray:
    """The rising places of each column's ``limit`` highest scores above 0; the first of equals."""
    places = np.flatnonzero(scores > 0)
    column = column[places]
    rank = np.arange(len(places)) - np.searchsorted(column, column)
    return np.sort(places[np.lexsort((-scores[places], column))[rank < limit]])


def _joined(*starts: HostArray) -> HostArray:
    rising = np.sort(np.concatenate(starts))
    return np.asarray(rising[np.append(True, rising[1:] != rising[:-1])])
