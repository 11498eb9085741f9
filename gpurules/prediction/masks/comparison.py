"""Tests conditions on one column, which may have come in another type than it had in training."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from gpurules.backends.arrays.device import Array, Device
from gpurules.encoding.inputs.cells import (
    Cells,
    Coded,
    Numbers,
    Plain,
    Scale,
    as_number,
    require_blank,
    scale_of,
    to_microseconds,
    wrong_type,
)
from gpurules.encoding.inputs.sparse import holds
from gpurules.encoding.strings.dates import read_iso
from gpurules.encoding.strings.parsing import TRUE_FALSE
from gpurules.encoding.strings.words import tidy
from gpurules.rules.conditions import Condition, Equality, Missing, Presence, Threshold, Within
from gpurules.rules.schema import Column

Range: TypeAlias = tuple[float, float, bool, bool, bool]
"""A test of numbers: its least and greatest value, and whether a number inside the range, a number
outside it, and a missing value pass."""

_EXACT_INTEGERS = 2**53


def compare(
    device: Device, column: Column, cells: Cells, conditions: Sequence[Condition]
) -> Iterator[Array]:
    """Yield a boolean array of the rows that meet each condition. Call `in_prediction` first."""
    if column.type not in ("category", "text") and isinstance(cells, Numbers):
        values = _as_numbers(device, column, cells)
        return (condition.holds(values, as_number) for condition in conditions)
    categories = [c.value for c in conditions if isinstance(c.value, str)]
    if isinstance(cells, Coded):
        cells = cells.as_numbers() or cells
    if isinstance(cells, Numbers):
        # A reader may have taken the categories "1" and "2", or "TRUE", for what they look like.
        values = cells.values
        number_of = {text: as_scale(text, cells.scale) for text in categories}
        all_text = len(categories) == sum(c.value is not None for c in conditions)
        if all_text and set(number_of.values()) == {None}:
            require_blank(device, column.name, cells, f"categories such as {categories[0]!r}")
        for text, number in number_of.items():
            if text.lstrip("-").isdecimal() and abs(number or 0) >= _EXACT_INTEGERS:
                expected = f"codes as text: as a number, {text} is rounded, and equals others"
                require_blank(device, column.name, cells, expected)
    else:
        values, number_of = _as_codes(cells, categories)
    operands: dict[Any, float] = {k: math.nan if v is None else v for k, v in number_of.items()}
    return (
        c.holds(values, operands.__getitem__)
        if c.value is None or isinstance(c.value, str)
        else c.holds(_read_as(scale_of(c.value) or "number", cells), as_number)
        for c in conditions
    )


def as_interval(condition: Condition) -> Range | None:
    """Return a condition as a `Range` of numbers, or None if it is no such test."""
    inside, outside = not condition.negated, condition.negated
    match condition:
        case Missing():
            return 0, 0, False, False, True
        case Presence(column=None):
            return 0, 0, outside, inside, False
        case Threshold(value=int() | float() as cut):
            return -math.inf, float(cut), not condition.above, condition.above, False
        case Equality(value=int() | float() as value):
            return float(value), float(value), inside, outside, False
        case Within(value=(int() | float() as low, int() | float() as high)) if low < math.inf:
            return math.nextafter(low, math.inf), float(high), inside, outside, False
    return None


def _read_as(scale: Scale, cells: Cells) -> Array:
    """Read categories on a scale.

    One that does not fit becomes infinity, and so matches nothing.
    """
    if isinstance(cells, Numbers):
        return cells.values
    numbers = [as_scale(value, scale) for value in cells.values]
    known = [math.inf if n is None or math.isnan(n) else n for n in numbers]
    return cells.spread(known, math.nan, np.float64)


def _as_codes(cells: Coded, categories: list[str]) -> tuple[Array, dict[str, float | None]]:
    """Number the rows and the categories, so that they get the same number where they match."""
    code_of = {text: code for code, text in enumerate(categories)}

    def code(value: Plain) -> int:
        if scale := scale_of(value):
            spellings = (text for text in categories if as_scale(text, scale) == as_number(value))
            value = next(spellings, value)
        return code_of.get(value, -1) if isinstance(value, str) else -1

    return cells.spread(list(map(code, cells.values)), math.nan, np.float64), dict(code_of)


def as_scale(value: Plain, scale: Scale) -> float | None:
    """Return the value as a number on the scale, or None if it cannot be read as one."""
    if not isinstance(value, str):
        return as_number(value) if (scale_of(value) == "date") == (scale == "date") else None
    text = tidy(value)
    if scale == "date":
        return None if (moment := read_iso(text)) is None else to_microseconds(moment)
    try:
        return float(TRUE_FALSE.get(text.lower(), text))
    except ValueError:
        return None


def _as_numbers(device: Device, column: Column, cells: Numbers) -> Array:
    if (cells.scale == "date") != (column.type == "date"):
        require_blank(device, column.name, cells, f"{column.type}s")
    xp, values = device.xp, cells.values
    unchecked = column.type == "boolean" and cells.scale != "boolean"
    if unchecked and not holds(device, xp.all((values == 0) | (values == 1) | xp.isnan(values))):
        raise wrong_type(column.name, "numbers other than 0 and 1", "booleans")
    return values
