"""The sweep operator (Goodnight, 1979) on a stack of symmetric matrices, on the host.

Sweeping a variable takes it into a regression. The swept part of a matrix is then the negated
inverse of those variables' part, and the rest is what they leave unexplained. Sweeping it again
takes it out. Nothing here calls BLAS, whose last digits differ between machines.
"""

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.engine.selection import is_numba_loaded


def sweep(
    matrices: HostArray,
    vectors: HostArray,
    is_swept: HostArray,
    blocks: HostArray,
    pivots: HostArray,
) -> None:
    """Sweep each pivot of its block, in turn and in place. The blocks must be in order."""
    if is_numba_loaded():
        from gpurules.backends.numba.sweeps import sweep_in_turn

        sweep_in_turn(matrices, vectors, is_swept, blocks, pivots)
        return
    turns = np.arange(len(blocks)) - np.searchsorted(blocks, blocks)
    for turn in range(turns.max(initial=-1) + 1):
        block, at = blocks[turns == turn], pivots[turns == turn]
        column, pivot, value = matrices[block, at], matrices[block, at, at], vectors[block, at]
        sign, scaled = np.where(is_swept[block, at], -1.0, 1.0), column / pivot[:, None]
        changed = slice(None) if len(block) == len(matrices) else block  # a slice spares a copy
        matrices[changed] -= scaled[:, :, None] * column[:, None, :]
        matrices[block, at] = matrices[block, :, at] = scaled * sign[:, None]
        matrices[block, at, at] = -1 / pivot
        vectors[changed] -= scaled * value[:, None]
        vectors[block, at] = sign * value / pivot
        is_swept[block, at] ^= True
