"""A column of cells to typed values: by inference, or as a model's column type says."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import polars as pl

from gpurules.readers.conventions import CellError, ConventionError, Conventions, first
from gpurules.readers.dates import may_be_dates, parse_dates
from gpurules.readers.numbers import parse_numbers, plain_numbers
from gpurules.readers.options import listed

if TYPE_CHECKING:
    from gpurules.rules.schema import ColumnType

MISSING = ("", "?", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", r"\N")
"""Missing in any column."""
# These can be categories, so they are missing only among numbers, dates and booleans.
_NO_VALUE = (
    r"(?i)^(?:n[./]?a\.?|[+-]?nan|nat|none|null|nil|missing|unknown|[-–—.]|--"
    r"|#(?:n/a|div/0!|value!|ref!|name\?|num!|null!))$"
)
_PADDING = " \t\n\r\0\xa0\u200b\u3000\ufeff"
# Leading zeros, or more digits than a float keeps.
CODE = r"^(?:0\d+|\d{17,})$"
MAY_BE_VALUE = r"(?i)\W*\d|[a-z]{3,9}\.? \d|(?:true|false)$"
_TRUE_FALSE = {"true": True, "false": False}
_BOOLEANS = (
    _TRUE_FALSE
    | dict.fromkeys(("t", "yes", "y", "1", "1.0"), True)
    | dict.fromkeys(("f", "no", "n", "0", "0.0"), False)
)
_SAMPLE_SIZE = 200
_MANY_VALUES = 20


def tidy(cells: pl.Series, missing: tuple[str, ...] = ("",)) -> pl.Series:
    """Trimmed, with accents in one spelling, and null where missing."""
    cells = cells.str.strip_chars(_PADDING)
    accented = cells.str.contains(r"[^\x00-\u02ff]").arg_true()
    if len(accented):
        cells = cells.scatter(accented, cells.gather(accented).str.normalize("NFC"))
    absent = cells.is_in(missing)
    return cells.set(absent.fill_null(False), None) if absent.any() else cells


def infer(cells: pl.Series, conventions: Conventions) -> pl.Series:
    words = words_of(cells, conventions)
    sample = words.drop_nulls().head(_SAMPLE_SIZE)
    if not _may_be_values(sample.unique().to_list()):
        return words
    values = values_of(words)
    if values.null_count() == len(values) or values.str.contains(CODE).any():
        return words
    if (numbers := plain_numbers(values, conventions)) is not None:
        return numbers
    booleans = _booleans(values, _TRUE_FALSE)
    if booleans.null_count() == values.null_count():
        return booleans
    if may_be_dates(sample) and (dates := _attempt("date", values, conventions)) is not None:
        return dates
    numbers = _attempt("number", values, conventions)
    return words if numbers is None else numbers


def convert(column: pl.Series, kind: ColumnType, conventions: Conventions) -> pl.Series:
    """Cells, or values of another type, as values of ``kind``."""
    if _already(column.dtype, kind):
        return column
    cells = column.cast(pl.String)
    if kind == "text":
        return tidy(cells)
    words = words_of(cells, conventions)
    if kind == "category":
        return words
    values = values_of(words)
    if kind == "boolean":
        parsed = _booleans(values, _BOOLEANS)
    elif kind == "date":
        parsed = parse_dates(values, conventions)
    else:
        if kind == "flag":
            values = values.str.to_lowercase().replace({"true": "1", "false": "0"})
        parsed = parse_numbers(values, conventions)
    if (misfits := parsed.is_null() & values.is_not_null()).any():
        raise CellError(first(misfits), f"is not a {kind}, which the model needs there")
    return parsed


def _already(dtype: pl.DataType, kind: ColumnType) -> bool:
    return {
        "flag": dtype.is_numeric() or dtype == pl.Boolean,
        "number": dtype.is_numeric(),
        "category": dtype == pl.Enum,
        "boolean": dtype == pl.Boolean,
        "date": dtype in (pl.Date, pl.Datetime),
        "text": False,
    }[kind]


def words_of(cells: pl.Series, conventions: Conventions) -> pl.Series:
    return tidy(cells, (*MISSING, *listed(conventions.options.missing)))


def values_of(words: pl.Series) -> pl.Series:
    absent = words.str.contains(_NO_VALUE)
    return words.set(absent.fill_null(False), None) if absent.any() else words


def _may_be_values(sample: list[str]) -> bool:
    """A cheap look that spares categories and documents from being parsed."""
    return all(re.match(_NO_VALUE, cell) for cell in sample) or any(
        len(cell) < 50 and re.match(MAY_BE_VALUE, cell) for cell in sample
    )


def _booleans(values: pl.Series, spellings: dict[str, bool]) -> pl.Series:
    lower = values.str.to_lowercase()
    return lower.replace_strict(spellings, default=None, return_dtype=pl.Boolean)


def _attempt(kind: str, values: pl.Series, conventions: Conventions) -> pl.Series | None:
    parse = parse_dates if kind == "date" else parse_numbers
    try:
        parsed = parse(values, conventions)
    except ConventionError as error:
        # How to read 1,234 does not matter in a column of words.
        if _fits(error.any_reading, values, kind):
            raise
        return None
    return parsed if _fits(parsed, values, kind) else None


def _fits(parsed: pl.Series, values: pl.Series, kind: str) -> bool:
    """Whether all cells parsed. A few that did not are slips, and no reason for categories."""
    misfits = parsed.is_null() & values.is_not_null()
    strays, distinct = int(misfits.sum()), parsed.drop_nulls().n_unique()
    if (strays == 1 and distinct > 2) or (
        0 < strays <= parsed.count() // 10 and distinct > _MANY_VALUES
    ):
        raise CellError(
            first(misfits),
            f"is not a {kind}, unlike the rest of its column; correct or remove it, or give "
            "--missing with that value, or --categories with that column",
        )
    return strays == 0
