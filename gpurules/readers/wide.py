"""Typing the plain columns of a wide, short table all at once.

`cells.infer` makes some twenty calls a column, which is nearly all of its time where columns are
short. Here they are laid end to end, and those that leave no doubt get the same answer.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from gpurules.readers import cells
from gpurules.readers.conventions import ConventionError, Conventions
from gpurules.readers.numbers import MAY_BE_THOUSANDS, SETTING

MIN_COLUMNS = 50
MAX_ROWS = 1000
_CELLS_AT_ONCE = 1_000_000
_PLAIN_NUMBER = r"^[+-]?[0-9]{1,16}(?:\.[0-9]{1,24}(?:[eE][+-]?[0-9]{1,3})?)?$"

Parser = Callable[[], pl.Series]


def plain_parsers(columns: list[pl.Series], conventions: Conventions) -> dict[str, Parser]:
    """What `cells.infer` would do, for the columns that hold only words or only plain numbers."""
    if len(columns) < MIN_COLUMNS or len(columns[0]) > MAX_ROWS:
        return {}
    step = _CELLS_AT_ONCE // len(columns[0])
    groups = (columns[start : start + step] for start in range(0, len(columns), step))
    return {name: p for group in groups for name, p in _parsers(group, conventions).items()}


def _parsers(columns: list[pl.Series], conventions: Conventions) -> dict[str, Parser]:
    height = len(columns[0])

    def anywhere(mask: pl.Series) -> list[bool]:
        return list(np.any(mask.fill_null(False).to_numpy().reshape(-1, height), axis=1))

    words = cells.words_of(pl.concat(columns, rechunk=True), conventions)
    values = cells.values_of(words)
    floats, integers = values.cast(pl.Float64, strict=False), values.cast(pl.Int64, strict=False)
    pointed = values.str.contains(".", literal=True)
    may_be_values = anywhere(values.str.contains(f"^(?:{cells.MAY_BE_VALUE})"))
    odd = anywhere(~values.str.contains(_PLAIN_NUMBER) | values.str.contains(cells.CODE))
    fractional = anywhere(pointed)
    shows_mark = anywhere(pointed & ~values.str.contains(MAY_BE_THOUSANDS))

    parsers: dict[str, Parser] = {}
    for k, column in enumerate(columns):
        if not may_be_values[k]:
            parsers[column.name] = partial(words.slice, k * height, height)
        elif not odd[k] and not fractional[k]:
            parsers[column.name] = partial(integers.slice, k * height, height)
        elif not odd[k]:
            part = floats.slice(k * height, height)
            parsers[column.name] = partial(_fractions, column, part, shows_mark[k], conventions)
    return parsers


def _fractions(
    column: pl.Series, floats: pl.Series, shows_mark: bool, conventions: Conventions
) -> pl.Series:
    mark = conventions.fixed(SETTING, column.name) or ("." if shows_mark else None)
    if mark is None and not conventions.last_try:
        raise ConventionError(0, "waits for the other columns", floats)
    if (mark or conventions.elsewhere(SETTING, "." if conventions.point_is_usual else None)) != ".":
        return cells.infer(column, conventions)
    conventions.learn(SETTING, column.name, ".")
    return floats
