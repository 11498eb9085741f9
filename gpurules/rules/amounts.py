"""The amounts of a regression model: whole points times a power of ten, so that sums are exact."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from gpurules.errors import InputError
from gpurules.rules.limits import MAX_EXPONENT, MAX_TOTAL, MIN_EXPONENT

TOO_MANY_DIGITS = (
    "the amounts cannot be added exactly: from the first digit of their sum to the last digit of "
    "the finest there may be 15 digits, so round them"
)


def power_of_ten(exponent: int) -> float:
    return float(f"1e{exponent}")


def exponent_of(scale: float) -> int:
    return round(math.log10(scale))


def scaling_of(scale: float) -> tuple[str, float]:
    """The operator and the operand with which an export repeats `amount_of`."""
    exponent = exponent_of(scale)
    return "/" if exponent < 0 else "*", power_of_ten(abs(exponent))


def amount_of(points: Any, scale: float) -> Any:
    """The float nearest to ``points`` times ``scale``, for a number or an array of float64.

    A float holds 10 exactly but not 0.1, so a small scale divides. That holds up to 10**22, beyond
    which the last bit of the result may be off.
    """
    return points * scale if scale >= 1 else points / power_of_ten(-exponent_of(scale))


def spell_amount(points: int, scale: float, *, signed: bool = True) -> str:
    """The exact decimal, which has an exponent only if it is very large or very small."""
    (digits,), exponent = in_lowest_terms([points], exponent_of(scale))
    amount = Decimal(f"{digits}e{exponent}")
    return format(amount, "+" * signed + ("f" if -7 <= amount.adjusted() < 16 else "e"))


def in_lowest_terms(points: Sequence[int], exponent: int) -> tuple[list[int], int]:
    """The same amounts, with the largest power of ten that keeps every one whole."""
    common = str(math.gcd(*points))
    if common == "0":
        return list(points), 0
    zeros = max(min(len(common) - len(common.rstrip("0")), MAX_EXPONENT - exponent), 0)
    return [n // 10**zeros for n in points], exponent + zeros


def as_points(amounts: Sequence[Decimal]) -> tuple[list[int], int]:
    """Turn checked amounts into whole points, and the exponent of ten that one point is worth."""
    ratios = [amount.as_integer_ratio() for amount in amounts]
    points, exponent = in_lowest_terms(
        [n * 10**-MIN_EXPONENT // d for n, d in ratios], MIN_EXPONENT
    )
    if sum(map(abs, points)) > MAX_TOTAL:
        raise InputError(TOO_MANY_DIGITS)
    return points, exponent


def check_amount(amount: Decimal) -> None:
    last_digit = amount.as_tuple().exponent
    if not isinstance(last_digit, int) or last_digit < MIN_EXPONENT or amount.adjusted() > 307:
        raise InputError(f"an amount must be below 1e308, with no digit below 1e{MIN_EXPONENT}")
