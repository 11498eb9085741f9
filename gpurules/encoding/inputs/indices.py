"""What is wrong with the indices of a sparse matrix, in one pass over rows in any order."""

from contextlib import closing

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.threads import ThreadPool, even_bounds
from gpurules.backends.numba.intrinsics import prefetch
from gpurules.backends.numba.kernels import ONE, kernel

AHEAD = 1024  # entries


def faults(offsets: HostArray, indices: HostArray, width: int, n_jobs: int | None) -> list[bool]:
    """Whether a row has an index twice, and whether one is out of range."""
    with closing(ThreadPool(n_jobs)) as threads:
        n_shares = threads.count_for(len(indices), entries_each=width)
        rows, found = even_bounds(len(offsets) - 1, n_shares), np.zeros((n_shares, 2), np.bool_)
        met = np.zeros((n_shares, width + 1), np.uint32)  # rows in order never touch its pages
        threads.run(
            lambda k: inspect(offsets[rows[k] : rows[k + 1] + 1], indices, met[k], found[k]),
            n_shares,
        )
    return [bool(own.any()) for own in found.T]


@kernel
def inspect(offsets: HostArray, indices: HostArray, met: HostArray, found: HostArray) -> None:
    """``met`` gets the last row that had each index, counted from 1."""
    width, is_repeated, is_outside = np.uint64(len(met) - 1), False, False
    for row in range(1, len(offsets)):
        own, n_falls = indices[offsets[row - 1] : offsets[row]], 0
        for ahead in range(AHEAD, AHEAD + len(own), 16):
            prefetch(own, ahead)
        for k in range(np.uint64(1), np.uint64(len(own))):
            n_falls += own[k] <= own[k - ONE]
        if n_falls:
            for index in own:
                column = min(np.uint64(np.int64(index)), width)
                is_repeated |= met[column] == row
                is_outside |= column == width
                met[column] = row
        elif len(own):
            is_outside |= own[0] < 0 or own[-1] >= len(met) - 1
    found[0], found[1] = is_repeated, is_outside
