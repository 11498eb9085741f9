"""The sums over pairs of masks on a cluster: the client adds the shards' sums, and reduces them."""

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.contract import AdditiveModel, PairReduction
from gpurules.backends.dask.shard import Conversation

SUMS_A_TRIP = 2**22


def reduced(
    model: AdditiveModel, outputs: HostArray, literals: HostArray, reduction: PairReduction
) -> Conversation[HostArray]:
    """See `Backend.reduce_pairs`."""
    lines, n_masks = [], len(literals)
    is_sent, step = np.tri(n_masks, dtype=bool), max(1, SUMS_A_TRIP // n_masks**2)
    for first in range(0, len(outputs), step):
        batch = outputs[first : first + step]
        (by_shard,) = yield [("reduce_pairs", (model, batch, literals, _lower_triangles))]
        for triangles in sum(by_shard[1:], by_shard[0]):
            sums = np.zeros((1, 2, n_masks, n_masks), np.int64)
            sums[0][:, is_sent] = triangles.reshape(2, -1)
            lines.append(reduction(HOST, sums))
    return np.concatenate(lines)


def _lower_triangles(device: Device, sums: Array) -> Array:
    """A line an output, without the zeros above the diagonals."""
    places = device.upload(np.flatnonzero([np.tri(sums.shape[2], dtype=bool)] * 2))
    return device.xp.take(device.xp.reshape(sums, (sums.shape[0], -1)), places, axis=1)
