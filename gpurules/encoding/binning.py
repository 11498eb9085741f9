"""Ordered bins of a numeric column, found on its device."""

from gpurules.backends.device import Array, Device
from gpurules.encoding.summary import Summary, ends, numbered, sum_by

_ROUNDS = 2  # a rare class inside one bin needs a cut on either side
_BINS_A_CLASS_CUT = 16
_BINS_SEARCHED_A_CUT = 2


def bins_of(summary: Summary, max_bins: int) -> Array:
    """Each value's bin: 0, 1, ... and under ``max_bins``.

    Most cuts are weighted quantiles. The rest go where the classes change inside a bin, so that a
    clean threshold is exact, and a class too rare to fill a bin is still seen.
    """
    device = summary.device
    if summary.values.shape[0] <= max_bins:
        return device.arange(summary.values.shape[0])
    n_cuts = max_bins // _BINS_A_CLASS_CUT
    first, _ = ends(device, _quantiles(device, summary.totals, max_bins - _ROUNDS * n_cuts))
    for _ in range(_ROUNDS if n_cuts else 0):
        first |= _class_cuts(summary, first, n_cuts)
    return numbered(device, first)


def _quantiles(device: Device, totals: Array, max_bins: int) -> Array:
    """A rising number under ``max_bins`` for each distinct value, given its weight.

    A heavy value, such as the zero of a mostly empty column, would use up many quantiles.
    It gets a bin to itself, at the price of two cuts, and the other values share the rest.
    """
    xp = device.xp

    def real(integers: Array) -> Array:
        return xp.astype(integers, xp.float64)

    is_heavy = real(totals) * float(max_bins) > 2 * real(xp.sum(totals))
    heavy, light = xp.astype(is_heavy, xp.int64), xp.where(is_heavy, 0, totals)
    n_shared = real(int(max_bins) - 2 * xp.sum(heavy))
    quantile = xp.floor(real(xp.cumulative_sum(light) - light) * n_shared / real(xp.sum(light)))
    return quantile + real(2 * xp.cumulative_sum(heavy) - heavy)


def _class_cuts(summary: Summary, first: Array, n_cuts: int) -> Array:
    """Flags up to ``n_cuts`` values to start new bins, given those that start one now."""
    device, xp = summary.device, summary.device.xp
    bins, n_bins = numbered(device, first), xp.nonzero(first)[0].shape[0]
    change = _change_in_share(summary, bins, n_bins)
    promise = xp.where(
        sum_by(device, bins, xp.ones_like(bins), n_bins) > 1, xp.max(change, axis=1), 0.0
    )
    searched = xp.take(_highest(device, promise, _BINS_SEARCHED_A_CUT * n_cuts), bins)
    (places,) = xp.nonzero(searched)
    if places.shape[0] == 0:
        return searched
    watched = xp.take(xp.argmax(change, axis=1), xp.take(bins, places))
    gain = _best_gains(summary.only(searched), xp.take(first, places), watched)
    places = places[_highest(device, gain, n_cuts)]
    return sum_by(device, places, xp.ones_like(places), first.shape[0]) > 0


def _change_in_share(summary: Summary, bins: Array, n_bins: int) -> Array:
    """``[bins, classes]``: chi-square against the bins next door, or 0 if there is no mixture."""
    xp = summary.device.xp
    own = xp.astype(summary.by_class(bins, n_bins), xp.float64)
    whole = xp.astype(sum_by(summary.device, bins, summary.totals, n_bins), xp.float64)
    shares = own / whole[:, None]
    padded = xp.concat([shares[:1, :], shares, shares[-1:, :]])
    step, mean = padded[1:, :] - padded[:-1, :], (padded[1:, :] + padded[:-1, :]) / 2
    change = step * step / xp.where(step == 0, 1.0, mean * (1 - mean))
    return xp.where((shares > 0) & (shares < 1), change[1:, :] + change[:-1, :], 0.0)


def _best_gains(summary: Summary, first: Array, watched: Array) -> Array:
    """The ``watched`` class's Gini gain from a cut below each value; 0 unless its bin's best."""
    device, xp = summary.device, summary.device.xp
    bins, (starts,) = numbered(device, first), xp.nonzero(first)

    def below_and_whole(units: Array) -> list[Array]:
        """For each value, the weight of its bin's lower values, and of its whole bin."""
        below = xp.cumulative_sum(units, include_initial=True)
        base = xp.concat([xp.take(below, starts), below[-1:]])
        low, high = xp.take(base, bins), xp.take(base, bins + 1)
        return [xp.astype(part, xp.float64) for part in (below[:-1] - low, high - low)]

    own = xp.where(summary.classes == xp.take(watched, summary.at), summary.units, 0)
    own_below, own_whole = below_and_whole(sum_by(device, summary.at, own, first.shape[0]))
    below, whole = below_and_whole(summary.totals)
    surplus = own_below * whole - own_whole * below
    gain = surplus * surplus / xp.maximum(below * (whole - below) * whole, 1.0)
    best = device.zeros(starts.shape[0], xp.float64)
    device.scatter_max(best, bins, gain)
    return xp.where(gain == xp.take(best, bins), gain, 0.0)


def _highest(device: Device, scores: Array, limit: int) -> Array:
    """Flags the ``limit`` highest scores above 0; the first of equals."""
    xp = device.xp
    (places,) = xp.nonzero(scores > 0)
    places = xp.take(places, xp.argsort(-xp.take(scores, places), stable=True))
    places = places[: min(limit, places.shape[0])]
    return sum_by(device, places, xp.ones_like(places), scores.shape[0]) > 0
