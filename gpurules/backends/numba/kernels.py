"""What kernels are built from: the compiler's decorators, and the helpers that many use."""

import numpy as np

from gpurules.backends.arrays import logarithm, sampling
from gpurules.backends.arrays.device import HostArray
from gpurules.backends.numba.compiler import compiled as compiled
from gpurules.backends.numba.compiler import inlined as inlined
from gpurules.backends.numba.compiler import kernel as kernel

ONE = np.uint64(1)
"""Numba turns a mix of signed and unsigned integers into floats, so masks need an unsigned 1."""
SQRT_HALF_BITS = int(np.float64(logarithm.SQRT_HALF).view(np.int64))
MIXERS = tuple(map(np.uint64, sampling.MIXERS))

mix, ln_of_parts = kernel(sampling.mix), kernel(logarithm.ln_of_parts)


def aligned_zeros(size: int) -> HostArray:
    """int64 zeros that start at a cache line, so that no vector of them straddles two."""
    cells = np.zeros(size + 8, np.int64)
    return cells[-cells.ctypes.data // 8 % 8 :][:size]


@kernel
def fill(array: HostArray, value: float) -> None:
    """Set every element. Assigning to a slice takes far longer to compile."""
    for k in range(np.uint64(len(array))):
        array[k] = value


@kernel
def bisect(values: HostArray, value: int | np.int64) -> int:
    """This replaces `np.searchsorted`, which takes far longer to compile."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < value else (low, middle)
    return low


@kernel
def ln(x: float) -> float:
    """`logarithm.ln` for kernels. It reads the exponent from the bits of the float."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - SQRT_HALF_BITS) >> 52
    return float(ln_of_parts(np.int64(bits - (exponent << 52)).view(np.float64), float(exponent)))
