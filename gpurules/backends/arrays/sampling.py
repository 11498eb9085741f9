"""Random samples of rows that depend on nothing but a seed and the order of the rows."""

from gpurules.backends.arrays.device import Array, Device

_GOLDEN, _FIRST, _SECOND = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
MIXERS = (_GOLDEN, _FIRST, _SECOND, 30, 27, 31)


def mix(x: Array, mixers: tuple[Array, ...] = MIXERS) -> Array:
    """The SplitMix64 hash of uint64. Numba needs the constants as uint64 too."""
    golden, first, second, shift_1, shift_2, shift_3 = mixers
    x = x * golden
    x = (x ^ (x >> shift_1)) * first
    x = (x ^ (x >> shift_2)) * second
    return x ^ (x >> shift_3)


def stratified_sample(device: Device, flags: Array, seed: int, one_in: int, before: int) -> Array:
    """Cut the flagged rows, in order, into strata of ``one_in`` rows, and draw one from each.

    The sample's size is exact to one row. ``before`` flagged rows lie in earlier partitions.
    """
    xp = device.xp
    number = xp.astype(xp.cumulative_sum(xp.astype(flags, xp.int64)) + (before - 1), xp.uint64)
    drawn = (mix(number // one_in + seed) >> 32) * one_in >> 32
    return flags & (number % one_in == drawn)
