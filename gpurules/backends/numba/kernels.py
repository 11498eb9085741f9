"""Compiled loops for masks. They release the GIL."""

import numpy as np

from gpurules.backends.arrays import logarithm, sampling
from gpurules.backends.arrays.device import HostArray
from gpurules.backends.numba.compiler import compiled as compiled
from gpurules.backends.numba.compiler import inlined as inlined
from gpurules.backends.numba.compiler import kernel as kernel

ONE = np.uint64(1)
SQRT_HALF_BITS = int(np.float64(logarithm.SQRT_HALF).view(np.int64))
MIXERS = tuple(map(np.uint64, sampling.MIXERS))

mix, ln_of_parts = kernel(sampling.mix), kernel(logarithm.ln_of_parts)


def aligned_zeros(size: int) -> HostArray:
    """int64, from the start of a cache line, so that no vector of them lies in two."""
    cells = np.zeros(size + 8, np.int64)
    return cells[-cells.ctypes.data // 8 % 8 :][:size]


@kernel
def fill(array: HostArray, value: float) -> None:
    """Assigning to a slice takes far longer to compile."""
    for k in range(np.uint64(len(array))):
        array[k] = value


@kernel
def bisect(values: HostArray, value: int | np.int64) -> int:
    """`np.searchsorted`, which takes far longer to compile."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < value else (low, middle)
    return low


@kernel
def ln(x: float) -> float:
    bits = np.float64(x).view(np.int64)
    exponent = (bits - SQRT_HALF_BITS) >> 52
    return float(ln_of_parts(np.int64(bits - (exponent << 52)).view(np.float64), float(exponent)))
