"""Reads a column of strings as the numbers, dates or categories that they spell.

This adapts `Coded` columns to `encoding.strings`, which sees each distinct string only once.
The file readers do the same for Polars columns, which keep integers and dates as such.
"""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HOST, Device, HostArray
from gpurules.encoding.inputs.cells import (
    Cells,
    Coded,
    Numbers,
    Scale,
    from_array,
    scale_of,
    to_microseconds,
)
from gpurules.encoding.strings import columns
from gpurules.encoding.strings.conventions import CellError, Conventions
from gpurules.encoding.strings.words import read_categories
from gpurules.errors import InputError
from gpurules.rules.schema import Column, ColumnType, Schema


@contextmanager
def naming_cells(*, for_rules: bool) -> Iterator[None]:
    """Turn a `CellError` into an `InputError` that names the column and suggests a remedy."""
    try:
        yield
    except CellError as error:
        problem = f"which {error}. Correct it, or convert the column"
        if for_rules and isinstance(error, columns.Misfit):
            problem = f"but the rules expect {error.expected}"
        elif error.setting == "scale":
            problem += " to numbers, in which 5% is 0.05"
        elif error.setting and not for_rules:
            problem += ", if need be to a categorical type"
        raise InputError(f"Column {error.column!r} holds {error.text!r}, {problem}.") from None


def in_training(
    name: str, cells: Coded, counts: HostArray, *, is_number: bool, are_codes: bool
) -> tuple[Column, Numbers] | None:
    """Read a training column as numbers, dates or booleans. Returns None if it holds words.

    ``is_number`` says that the user declared it numeric. ``are_codes`` says that strings of bare
    digits are categories.
    """
    texts, conventions = list(map(str, cells.values)), Conventions()

    def read() -> columns.Typed | None:
        if is_number:
            return columns.convert(name, texts, "number", conventions)
        return columns.infer_declared(name, texts, counts.tolist(), conventions, are_codes)

    with naming_cells(for_rules=False):
        typed = conventions.read_all({name: read})[name]
    if typed is None:
        return None
    column = Column(name, typed.type, notation=typed.notation)
    return column, _spread(cells, typed.values, typed.type)


def in_prediction(
    device: Device,
    column: Column,
    cells: Cells,
    mentioned: Collection[str],
    schema: Schema,
    conventions: Conventions,
) -> Cells:
    """Read new cells as the model's ``column``, whose rules name the ``mentioned`` categories."""
    if column.type == "text":
        return cells
    if isinstance(cells, Coded) and column.type == "category":
        return _categories(column, cells, mentioned, schema)
    if isinstance(cells, Coded):
        cells = _values(column, cells.within(cells.codes >= 0), schema, conventions)
    values = cells.values
    for sentinel in columns.sentinels(cells.scale, column.notation):
        values = device.xp.where(values == _as_float(sentinel), math.nan, values)
    return Numbers(values, cells.scale)


def as_floats(name: str, array: HostArray) -> HostArray:
    """Convert weights or targets to float64. They may be strings that spell numbers."""
    cells = from_array(name, array, HOST) if array.dtype.kind in "OUT" and array.ndim == 1 else None
    if not isinstance(cells, Coded):
        return array.astype(np.float64)
    read = in_training(name, cells, np.zeros(0), is_number=True, are_codes=False)
    assert read is not None
    return np.asarray(read[1].values)


def _categories(column: Column, cells: Coded, mentioned: Collection[str], schema: Schema) -> Coded:
    texts = [value for value in cells.values if isinstance(value, str)]
    if schema.strings == "tidied":
        read = read_categories(texts, mentioned, column.notation)
    elif column.notation.missing:
        read = [None if text in column.notation.missing else text for text in texts]
    else:
        return cells
    meaning: dict[Any, str | None] = dict(zip(texts, read, strict=True))
    return cells if read == texts else cells.renamed([meaning.get(v, v) for v in cells.values])


def _values(column: Column, cells: Coded, schema: Schema, conventions: Conventions) -> Numbers:
    texts = [value for value in cells.values if isinstance(value, str)]
    for value in cells.values:
        if (scale := scale_of(value)) and (scale == "date") != (column.type == "date"):
            raise columns.Misfit(column.name, str(value), column.type)
    last_year = columns.default_last_year(schema)
    typed = columns.convert(column.name, texts, column.type, conventions, last_year)
    meaning: dict[Any, Any] = dict(zip(texts, typed.values, strict=True))
    kind: ColumnType = "date" if column.type == "date" else "number"
    return _spread(cells, [meaning.get(value, value) for value in cells.values], kind)


def _spread(cells: Coded, values: list[Any], kind: ColumnType) -> Numbers:
    scale: Scale = "date" if kind == "date" else "boolean" if kind == "boolean" else "number"
    numbers = cells.spread(list(map(_as_float, values)), math.nan, np.float64)
    return Numbers(numbers, scale, any(type(value) is float for value in values))


def _as_float(value: Any) -> float:
    if value is None:
        return math.nan
    return float(value) if isinstance(value, int | float) else to_microseconds(value)
