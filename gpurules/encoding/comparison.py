"""Conditions tested on one table column, which may have come back as another type."""

import datetime
import math
from collections.abc import Callable

import numpy as np

from gpurules.backends.device import Array, Device
from gpurules.encoding.cells import Cells, Coded, Numbers, Plain, Scale, as_number, scale_of
from gpurules.encoding.condition import Condition, Interval, Value
from gpurules.encoding.inputs import Documents
from gpurules.encoding.schema import Column
from gpurules.encoding.sparse import holds
from gpurules.encoding.values import to_microseconds
from gpurules.errors import InputError

_BOOLEANS = {"true": 1.0, "false": 0.0}


def tester(device: Device, column: Column, cells: Cells) -> Callable[[Condition], Array]:
    """A function from a condition on the column to the boolean array of the rows that meet it."""
    if isinstance(cells, Coded) and column.type in ("category", "text"):
        return _Strings(cells).test
    numbers = _as_numbers(device, column, cells)
    return lambda condition: _test_numbers(device, numbers, condition)


def as_documents(device: Device, name: str, cells: Cells) -> Documents:
    if isinstance(cells, Numbers):
        _require_blank(device, name, cells, "text")
        return Documents.read([None] * cells.values.shape[0])
    return Documents.read(cells.spread(list(map(str, cells.values)), None, object).tolist())


class _Strings:
    """Text equals only the same text, but a number, boolean or date equals any spelling of it."""

    def __init__(self, cells: Coded) -> None:
        self.cells = cells
        self.code_of = {v: code for code, v in enumerate(cells.values) if isinstance(v, str)}
        self.others = [(c, v) for c, v in enumerate(cells.values) if not isinstance(v, str)]

    def test(self, condition: Condition) -> Array:
        codes, value = self.cells.codes, condition.value
        if condition.op == "missing":
            return codes < 0
        if condition.op not in ("==", "!=") or value is None or isinstance(value, Interval):
            raise InputError(f"Column {condition.feature!r} holds categories, which have no order.")
        equal = np.zeros(len(self.cells.values), np.bool_)
        equal[self._codes_of(value)] = True
        return np.append(equal if condition.op == "==" else ~equal, False)[codes]

    def _codes_of(self, value: Plain) -> list[int]:
        if not isinstance(value, str):
            return [code for code, cell in enumerate(self.cells.values) if _spells(cell, value)]
        exact = [self.code_of[value]] if value in self.code_of else []
        return exact + [code for code, cell in self.others if _spells(value, cell)]


def _spells(spelling: Plain, value: Plain) -> bool:
    return _convert(spelling, scale_of(value) or "number") == as_number(value)


def _convert(value: Plain, scale: Scale) -> float | None:
    """The value as a number on the scale, or None if it is no such thing."""
    if not isinstance(value, str):
        return as_number(value) if (scale_of(value) == "date") == (scale == "date") else None
    text = value.strip()
    try:
        if scale == "date":
            return to_microseconds(datetime.datetime.fromisoformat(text))
        return _BOOLEANS[text.lower()] if text.lower() in _BOOLEANS else float(text)
    except ValueError:
        return None


def _as_numbers(device: Device, column: Column, cells: Cells) -> Numbers:
    scale: Scale = "date" if column.type == "date" else "number"
    if isinstance(cells, Coded):
        cells = Numbers(_parse(column, cells, scale), scale)
    elif column.type != "category" and (cells.scale == "date") != (scale == "date"):
        _require_blank(device, column.name, cells, f"{column.type}s")
    if column.type == "boolean":
        xp, values = device.xp, cells.values
        if not holds(device, xp.all((values == 0) | (values == 1) | xp.isnan(values))):
            raise _wrong_type(column.name, "values other than true and false", "booleans")
    return cells


def _parse(column: Column, cells: Coded, scale: Scale) -> Array:
    numbers = [math.nan if value == "" else _convert(value, scale) for value in cells.values]
    for code in np.unique(cells.codes[cells.codes >= 0]).tolist():
        if numbers[code] is None:
            raise _wrong_type(column.name, repr(cells.values[code]), f"{column.type}s")
    return cells.spread(numbers, math.nan, np.float64)


def _require_blank(device: Device, name: str, cells: Numbers, expected: str) -> None:
    """A column with no values has whatever type its reader guessed."""
    if not holds(device, device.xp.all(device.xp.isnan(cells.values))):
        raise _wrong_type(name, f"{cells.scale}s", expected)


def _wrong_type(name: str, found: str, expected: str) -> InputError:
    return InputError(f"Column {name!r} holds {found}, but the rules expect {expected}.")


def _test_numbers(device: Device, cells: Numbers, condition: Condition) -> Array:
    """Every comparison with NaN is false, so only the negations must mind missing values."""
    values, op, value = cells.values, condition.op, condition.value
    if op == "missing":
        return device.xp.isnan(values)
    if op in ("<=", ">"):
        return values <= _operand(value) if op == "<=" else values > _operand(value)
    if isinstance(value, Interval):
        equal = (values > _operand(value.low)) & (values <= _operand(value.high))
    elif isinstance(value, str):
        equal = values == _category_number(device, condition.feature, value, cells)
    else:
        equal = values == _operand(value)
    return equal if op in ("==", "absent") else ~(equal | device.xp.isnan(values))


def _operand(value: Value) -> float:
    """``present`` and ``absent`` have no value, and compare with zero."""
    return to_microseconds(value) if isinstance(value, datetime.date) else float(value or 0)  # type: ignore[arg-type]


def _category_number(device: Device, name: str, category: str, cells: Numbers) -> float:
    number = _convert(category, cells.scale)
    if number is None:
        return math.nan
    return number
