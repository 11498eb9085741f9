"""A natural logarithm that gives the same bits everywhere.

Library logarithms differ in the last place between NumPy, libm and CUDA, and even between CPUs,
which would break ties differently. This one uses only +, -, * and / in a fixed order.
"""

import math

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device

LN2 = 0.6931471805599453
SQRT_HALF = 0.7071067811865476
_EXPONENT_LIMIT = 256


def ln_of_parts(mantissa: Array, exponent: Array) -> Array:
    """ln(mantissa * 2**exponent) of scalars or arrays, for a mantissa in [sqrt(1/2), sqrt(2))."""
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    tail = 1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17 + z * (1 / 19))))
    atanh_over_s = 1.0 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * tail))))
    return exponent * LN2 + 2.0 * s * atanh_over_s


def ln(x: float) -> float:
    """The logarithm of a positive number, on the host."""
    mantissa, exponent = math.frexp(x)
    if mantissa < SQRT_HALF:
        mantissa, exponent = mantissa * 2.0, exponent - 1
    result: float = ln_of_parts(mantissa, exponent)
    return result


class ArrayLogarithm:
    """`ln` for float64 arrays whose values lie between 2**-256 and 2**256.

    The array API has no ``frexp``, so the exponent is found by a binary search.
    """

    def __init__(self, device: Device) -> None:
        powers = np.ldexp(1.0, np.arange(-_EXPONENT_LIMIT, _EXPONENT_LIMIT + 1))
        self.xp = device.xp
        self._powers = device.upload(powers)
        self._bounds = device.upload(powers[1:] * SQRT_HALF)

    def __call__(self, x: Array) -> Array:
        xp = self.xp
        index = xp.searchsorted(self._bounds, x, side="right")
        return ln_of_parts(x / self._powers[index], xp.astype(index, xp.float64) - _EXPONENT_LIMIT)


host_ln = ArrayLogarithm(HOST)
