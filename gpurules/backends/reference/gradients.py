"""Histograms of gradients: for each cover and item, the four sums of the rows that have it."""

from collections.abc import Iterator

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.contract import Histogram
from gpurules.backends.reference.derivatives import Scored
from gpurules.backends.reference.histograms import HistogramBuilder

ENTRIES_A_BATCH = 2**17
SUMS_A_PRODUCT = 2**22


def of_covers(
    builder: HistogramBuilder, scored: Scored, outputs: HostArray, covers: Array, most_jobs: int
) -> Iterator[tuple[slice, Histogram]]:
    """Of some jobs at a time. ``covers`` are their masks, within their outputs' rows."""
    device, xp, counted = scored.device, scored.xp, scored.counted
    job, row = bits.members(device, covers)
    output, place = xp.take(device.upload(outputs.astype(np.int64)), job), counted.place[row]
    cell = output * counted.size + place
    weight = xp.take(xp.reshape(counted.weight, (-1,)), place if counted.is_shared else cell)
    gradient, curvature, truth = (
        xp.take(xp.reshape(own, (-1,)), cell)
        for own in (scored.gradients, scored.curvatures, counted.truth)
    )
    sums = xp.stack([gradient, curvature, weight * xp.astype(truth, xp.int64), weight], axis=1)
    starts = xp.searchsorted(job, device.arange(len(outputs) + 1))
    totals = device.gather_sums(starts, device.arange(job.shape[0]), sums)
    starts, first = device.download(starts), 0
    while first < len(outputs):
        fitting = np.searchsorted(starts, starts[first] + ENTRIES_A_BATCH / builder.mean_length) - 1
        stop = min(max(int(fitting), first + 1), first + most_jobs)
        own = slice(int(starts[first]), int(starts[stop]))
        key, counts = builder.add_up(job[own] - first, row[own], sums[own, :], stop - first)
        own_job = key // max(builder.n_items, 1)
        item = key - own_job * builder.n_items
        yield slice(first, stop), Histogram(own_job, item, counts, totals[first:stop, :])
        first = stop


def of_outputs(
    columns: tuple[Array, Array], scored: Scored, outputs: HostArray
) -> Iterator[tuple[slice, Histogram]]:
    """Of jobs that have all the counted rows, which their outputs share. One pass serves many."""
    device, xp, counted = scored.device, scored.xp, scored.counted
    item, weight = device.arange(columns[0].shape[0] - 1), counted.weight
    job, is_member = xp.zeros_like(item), counted.is_member[:, None]

    def by_item(by_row: Array) -> Array:
        """``[items, lines]``, from ``[lines, counted rows]``."""
        return device.gather_sums(*columns, xp.take(by_row.T, counted.place, axis=0) * is_member)

    weights, step = by_item(weight), max(1, SUMS_A_PRODUCT // max(3 * item.shape[0], 1))
    for first in range(0, len(outputs), step):
        some = device.upload(outputs[first : first + step])
        own = [xp.take(sums, some, axis=0) for sums in (scored.gradients, scored.curvatures)]
        own.append(xp.astype(xp.take(counted.truth, some, axis=0), xp.int64) * weight)
        by_row = xp.reshape(xp.stack(own, axis=1), (3 * some.shape[0], counted.size))
        sums, totals = by_item(by_row), xp.sum(by_row, axis=1)[None, :]
        for k in range(some.shape[0]):
            counts = xp.concat([sums[:, 3 * k : 3 * k + 3], weights], axis=1)
            total = [totals[:, 3 * k : 3 * k + 3], xp.sum(weight, axis=1, keepdims=True)]
            histogram = Histogram(job, item, counts, xp.concat(total, axis=1))
            yield slice(first + k, first + k + 1), histogram
