"""Thresholds that are short to read and still separate the training values exactly."""

import math
import sys

import numpy as np

_SLACK = 0.05
"""How far from the middle of a gap its threshold may be, as a share of the gap."""

_SECOND = 1_000_000
_TIME_UNITS = (86_400 * _SECOND, 3_600 * _SECOND, 60 * _SECOND, _SECOND, 1_000)


def shortest_near(target: float, tolerance: float) -> float:
    """The number with the fewest significant digits within ``tolerance`` of ``target``."""
    if abs(target) <= tolerance:
        return 0.0
    roundings = (float(f"{target:.{decimals}e}") for decimals in range(16))
    return next((number for number in roundings if abs(number - target) <= tolerance), target)


def number_between(low: float, high: float) -> float:
    """A short number ``t`` with ``low <= t < high``, near their middle."""
    if high == math.inf:
        return 0.0 if low in (-math.inf, 0) else low
    if low == -math.inf:
        below = max(high - max(abs(high), 1), -sys.float_info.max)
        return number_between(below, high) if below < high else low
    # Halving first cannot overflow.
    cut = shortest_near(low / 2 + high / 2, (high / 2 - low / 2) * (2 * _SLACK))
    # NumPy and SQL engines round a literal to float32 to compare it with a float32 column.
    with np.errstate(over="ignore"):
        rounds_up = np.array([low, cut], np.float32).tolist() == [low, high]
    return cut if low <= cut < high and not rounds_up else low + 0.0


def date_between(low: float, high: float) -> float:
    """The start of the day, else hour, minute or second, that holds the middle of two dates."""
    middle = (int(low) + int(high)) // 2
    cuts = (float(middle - middle % unit) for unit in _TIME_UNITS)
    return next((cut for cut in cuts if low <= cut < high), low)
