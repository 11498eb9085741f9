"""The hottest loops on numbers, compiled by Numba. Each equals the array code that it replaces.

The modules here import Numba, so import one only where `pay_for` says so.
"""

from gpurules.backends.engine.selection import has_numba, is_numba_loaded

FROM_SIZE = 1 << 24
"""In characters or entries. Less does not earn back loading Numba."""
FROM_SIZE_ONCE_LOADED = 1 << 20
"""Less is not worth the seconds that a kernel's first use may take to compile."""


def pay_for(size: int) -> bool:
    return size >= (FROM_SIZE_ONCE_LOADED if is_numba_loaded() else FROM_SIZE) and has_numba()
