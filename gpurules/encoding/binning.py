"""Ordered bins of a numeric column, found on its device."""

from gpurules.backends.device import Array, Device


def bin_edges(device: Device, values: Array, ticks: Array, max_bins: int) -> Array:
    """``[2, bins]``: the least and the greatest value of each bin.

    The bins depend only on the distinct values and on the total weight of each.
    """
    xp = device.xp
    distinct = xp.sort(xp.unique_values(values), stable=False)
    if distinct.shape[0] <= max_bins:
        return xp.stack([distinct, distinct])
    order = xp.argsort(values, stable=False)
    _, last = _ends(device, xp.take(values, order))
    up_to = xp.cumulative_sum(xp.take(ticks, order))[last]
    totals = xp.concat([up_to[:1], up_to[1:] - up_to[:-1]])
    first, last = _ends(device, _quantile_bins(device, totals, max_bins))
    return xp.stack([distinct[first], distinct[last]])


def _ends(device: Device, rising: Array) -> tuple[Array, Array]:
    """Which elements are the first, and which the last, of a stretch of equal ones."""
    xp = device.xp
    step, edge = rising[1:] != rising[:-1], device.full(1, True, xp.bool)
    return xp.concat([edge, step]), xp.concat([step, edge])


def _quantile_bins(device: Device, totals: Array, max_bins: int) -> Array:
    """A rising bin number under ``max_bins`` for each distinct value, given its weight.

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
