"""Rows in blocks, so that work on a large matrix needs little memory beside it."""

import itertools

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device

HOST_BLOCK = 1 << 16
"""In entries: what stays in the processor's cache."""
GPU_BLOCK = 1 << 27
"""Each block costs a wait."""


def row_blocks(device: Device, offsets: Array, n_entries: int) -> list[tuple[slice, slice]]:
    """The rows and the entries of each block. A block holds whole rows, however long."""
    xp, n_rows = device.xp, offsets.shape[0] - 1
    size = HOST_BLOCK if device is HOST else GPU_BLOCK
    if n_entries <= size:
        return [(slice(0, n_rows), slice(0, n_entries))]
    inner = xp.searchsorted(offsets, device.upload(np.arange(size, n_entries, size)))
    rows = [0, *device.download(inner).tolist(), n_rows]
    entries = [0, *device.download(xp.take(offsets, inner)).tolist(), n_entries]
    pairs = zip(itertools.pairwise(rows), itertools.pairwise(entries), strict=True)
    return [(slice(*own), slice(*within)) for own, within in pairs if own[0] < own[1]]
