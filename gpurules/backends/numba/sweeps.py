"""The sweep operator of the additive learner as a compiled loop.

It has the operations of the NumPy form in the same order, so both give the same bits.
"""

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.numba.intrinsics import load, local, store
from gpurules.backends.numba.kernels import kernel


@kernel
def sweep_in_turn(
    matrices: HostArray,
    vectors: HostArray,
    is_swept: HostArray,
    blocks: HostArray,
    pivots: HostArray,
) -> None:
    """Sweep each of the ``blocks`` on its pivot, or reverse the sweep if that is already swept."""
    width = np.uint64(matrices.shape[1])
    column, scaled = local((width,), np.float64), local((width,), np.float64)
    for turn in range(len(blocks)):
        block, at = blocks[turn], pivots[turn]
        matrix, vector = matrices[block], vectors[block]
        pivot, value, sign = matrix[at, at], vector[at], -1.0 if is_swept[block, at] else 1.0
        for k in range(width):
            column[k], scaled[k] = matrix[at, k], matrix[at, k] / pivot
        for line in range(width):
            # Most rules on text do not overlap, so most lines can be skipped.
            if scaled[line] != 0:
                subtract(matrix, line, scaled[line], column)
        for k in range(width):
            matrix[at, k] = matrix[k, at] = scaled[k] * sign
            vector[k] -= scaled[k] * value
        matrix[at, at], vector[at] = -1 / pivot, sign * value / pivot
        is_swept[block, at] = not is_swept[block, at]


@kernel
def subtract(matrix: HostArray, line: int, factor: float, column: HostArray) -> None:
    width = len(column)
    for k in range(0, width - 7, 8):
        at = np.int64(line) * width + k
        store(matrix, at, load(matrix, at, 8) - factor * load(column, k, 8))
    for k in range(np.uint64(width - width % 8), np.uint64(width)):
        matrix[line, k] -= factor * column[k]
