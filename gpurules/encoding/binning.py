"""Ordered bins of a numeric column, found on its device."""

import math

from gpurules.backends.device import Array, Device
from gpurules.backends.reference.histograms import spans
from gpurules.encoding.summary import Summary

_ROUNDS = 2  # a rare class inside one bin needs a cut on either side
_BINS_A_CLASS_CUT = 16
_BINS_SEARCHED_A_CUT = 2
_LARGE_BIN = 128  # distinct values


def bin_starts(summary: Summary, max_bins: int) -> Array:
    """Where each of at most ``max_bins`` bins starts among the values.

    Most cuts are weighted quantiles. The rest go where the classes change inside a bin, so that a
    clean threshold is exact, and a class too rare to fill a bin is still seen.
    """
    device, xp = summary.device, summary.device.xp
    if summary.values.shape[0] <= max_bins:
        return device.arange(summary.values.shape[0])
    n_cuts = max_bins // _BINS_A_CLASS_CUT
    starts = summary.quantiles(max_bins - _ROUNDS * n_cuts)
    for _ in range(_ROUNDS if n_cuts else 0):
        starts = xp.sort(xp.concat([starts, _class_cuts(summary, starts, n_cuts)]), stable=False)
    return starts


def _class_cuts(summary: Summary, starts: Array, n_cuts: int) -> Array:
    """The starts of up to ``n_cuts`` new bins."""
    device, xp, stops = summary.device, summary.device.xp, summary.stops(starts)
    change = _change_in_share(summary, starts)
    # A few extreme values hardly change the share in a large bin, so one at an end is searched.
    is_end = ((starts == 0) | (stops == summary.values.shape[0])) & (stops - starts > _LARGE_BIN)
    promise = xp.where(is_end, math.inf, xp.max(change, axis=1))
    promise = xp.where(stops - starts > 1, promise, 0.0)
    searched = _highest(device, promise, _BINS_SEARCHED_A_CUT * n_cuts)
    if searched.shape[0] == 0:
        return searched
    starts, stops, watched = (
        xp.take(own, searched) for own in (starts, stops, xp.argmax(change, axis=1))
    )
    gain = summary.best_cuts(starts, stops, watched)
    return xp.take(spans(device, starts, stops - starts), _highest(device, gain, n_cuts))


def _change_in_share(summary: Summary, starts: Array) -> Array:
    """``[bins, classes]``: chi-square against the bins next door, or 0 if there is no mixture."""
    xp = summary.device.xp
    own, whole = (xp.astype(sums, xp.float64) for sums in summary.weigh(starts))
    shares = own / whole[:, None]
    padded = xp.concat([shares[:1, :], shares, shares[-1:, :]])
    step, mean = padded[1:, :] - padded[:-1, :], (padded[1:, :] + padded[:-1, :]) / 2
    change = step * step / xp.where(step == 0, 1.0, mean * (1 - mean))
    return xp.where((shares > 0) & (shares < 1), change[1:, :] + change[:-1, :], 0.0)


def _highest(device: Device, scores: Array, limit: int) -> Array:
    """The rising places of the ``limit`` highest scores above 0; the first of equals."""
    xp = device.xp
    (places,) = xp.nonzero(scores > 0)
    places = xp.take(places, xp.argsort(-xp.take(scores, places), stable=True))
    return xp.sort(places[: min(limit, places.shape[0])], stable=False)
