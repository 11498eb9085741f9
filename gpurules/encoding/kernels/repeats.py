"""Whether a row of a sparse matrix has a column twice, in one pass over rows in any order."""

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.numba.kernels import ONE, compiled


@compiled
def has_repeats(offsets: HostArray, indices: HostArray, width: int) -> bool:
    """An index that is out of range is for the caller to refuse, and does no harm here."""
    last_row = np.full(width + 1, -1, np.int32)
    for row in range(len(offsets) - 1):
        own, n_falls, is_repeated = indices[offsets[row] : offsets[row + 1]], 0, False
        for k in range(np.uint64(1), np.uint64(len(own))):
            n_falls += own[k] <= own[k - ONE]
        for index in own[: len(own) if n_falls else 0]:  # a row in order has no repeat
            column = min(np.uint64(index), np.uint64(width))
            is_repeated |= last_row[column] == row
            last_row[column] = row
        if is_repeated:
            return True
    return False
