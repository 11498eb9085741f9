"""Reads a Polars column of strings, by passing each distinct one to `encoding.strings` once."""

from __future__ import annotations

import datetime
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gpurules.encoding.strings import columns, forms, words
from gpurules.encoding.strings.conventions import Conventions
from gpurules.encoding.strings.parsing import plain_mark
from gpurules.encoding.tables.identifiers import is_free_text, length_of
from gpurules.rules.schema import ColumnType, Notation, Schema

BULK_ROWS = 2000
"""From this length on, Polars converts plain numbers, or recognises prose, sooner than Python."""
_PLAIN = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+(?:[eE][-+]?[0-9]+)?")
# Eight words without a digit cannot be a number or a date. U+001C to U+001F are left out, since
# Python takes them for spaces and Polars does not.
_SENTENCE = r"^\s*(?:[^\s0-9\x1c-\x1f]+\s+){8}"


class Read(NamedTuple):
    values: pl.Series
    notation: Notation


class Distinct:
    """The strings of a column in the order in which they come, and the number of rows of each."""

    def __init__(self, column: pl.Series) -> None:
        self._column, self._cells = column, column.to_list()
        counted = Counter(self._cells)
        counted.pop(None, None)
        self.texts: list[str] = list(counted)
        self.counts = list(counted.values())

    def spread(self, values: Sequence[Any], kind: ColumnType = "category") -> pl.Series:
        """The column with these values in place of its strings."""
        if kind == "category" and values == self.texts:
            return self._column
        name, dtype = self._column.name, _dtype(kind, values)
        if len(values) == len(self._cells):
            return pl.Series(name, values, dtype, strict=False)
        distinct = pl.Series(name, [*values, None], dtype, strict=False)
        code = {text: k for k, text in enumerate([*self.texts, None])}
        return distinct.gather(np.fromiter(map(code.__getitem__, self._cells), np.uint32))


def first(mask: pl.Series) -> int:
    """The index of the first true value."""
    return int(mask.arg_true()[0])


def documents(cells: pl.Series, *, keep_empty: bool = False) -> pl.Series:
    """Tidy long strings that seldom repeat, as `words.tidy` would. An empty one becomes null.

    Only the strings that may change are copied. The rest stay in the buffers of ``cells``.
    """
    padding = f"[{words.PADDING}]"
    padded = (cells.str.contains(f"^{padding}") | cells.str.contains(f"{padding}$")).arg_true()
    if len(padded):
        cells = cells.clone().scatter(padded, cells[padded].str.strip_chars(words.PADDING))
    # Counting characters is far quicker than searching them, and rules out all ASCII strings.
    wide = (cells.str.len_bytes() != cells.str.len_chars()).arg_true()
    accented = wide.filter(cells[wide].str.contains(r"[^\x00-\u02ff]"))
    if len(accented):
        cells = cells.clone().scatter(accented, cells[accented].str.normalize("NFC"))
    return cells if keep_empty else _without(cells, cells == "")


def infer(column: pl.Series, conventions: Conventions, *, untyped: bool) -> Read:
    """Infer a column's type, and read it. ``untyped`` says that the file has only strings."""
    name, notation = column.name, conventions.of(column.name)
    if column.dtype != pl.String:
        return Read(column, notation)
    if untyped and (numbers := _in_bulk(column, conventions)):
        return numbers
    if _is_prose(column):
        return Read(documents(column), Notation())
    distinct = Distinct(column)
    if untyped:
        typed = columns.infer(name, distinct.texts, distinct.counts, conventions)
    else:
        typed = columns.infer_declared(name, distinct.texts, distinct.counts, conventions, True)
    if typed is not None:
        return Read(distinct.spread(typed.values, typed.type), typed.notation)
    # In a document "N/A" stays a word, as it will in prediction.
    lengths = np.fromiter(map(length_of, distinct.texts), np.int8)
    if is_free_text(np.array(distinct.counts), lengths):
        return Read(documents(column), Notation())
    return _categories(distinct, words.MISSING if untyped else {""}, notation)


def as_categories(column: pl.Series, conventions: Conventions) -> Read:
    """Read a column as categories, in a categorical type so that the learner leaves them so."""
    notation = conventions.of(column.name)
    if column.dtype == pl.Enum:
        return Read(column, notation)
    values, notation = _categories(Distinct(column.cast(pl.String)), words.MISSING, notation)
    return Read(values.cast(pl.Categorical), notation)


def convert(
    column: pl.Series,
    kind: ColumnType,
    conventions: Conventions,
    schema: Schema | None,
    mentioned: Collection[str],
) -> Read:
    """Convert a column to a model's type. ``mentioned`` are the categories in its rules."""
    name, notation = column.name, conventions.of(column.name)
    is_tidied = schema is not None and schema.strings == "tidied"
    if _has_type(column.dtype, kind, is_tidied):
        return Read(column, notation)
    cells = column.cast(pl.String)
    if kind == "text":
        return Read(documents(cells), Notation())
    if kind in ("number", "flag") and (numbers := _in_bulk(cells, conventions)):
        return numbers
    distinct = Distinct(cells)
    if kind == "category":
        values = words.read_categories(distinct.texts, mentioned, notation, respell=is_tidied)
        return Read(distinct.spread(values), notation)
    last_year = columns.default_last_year(schema)
    typed = columns.convert(name, distinct.texts, kind, conventions, last_year)
    return Read(distinct.spread(typed.values, kind), typed.notation)


def without_sentinels(column: pl.Series, notation: Notation) -> pl.Series:
    """Put null for the values that mean missing, such as -9, whatever their type or spelling."""
    if not notation.missing:
        return column
    if column.dtype.is_numeric():
        absent = list(map(float, columns.sentinels("number", notation)))
        return _without(column, column.cast(pl.Float64).is_in(absent))
    if column.dtype in (pl.Date, pl.Datetime):
        days = columns.sentinels("date", notation)
        moments = pl.Series(days, dtype=pl.Datetime("us"), strict=False).implode()
        return _without(column, column.cast(pl.Datetime("us")).is_in(moments))
    if column.dtype in (pl.Enum, pl.Categorical):
        return _without(column, column.cast(pl.String).is_in(notation.missing))
    return column


def _without(column: pl.Series, absent: pl.Series) -> pl.Series:
    if not absent.any():
        return column
    return pl.select(pl.when(absent).then(None).otherwise(column).alias(column.name)).to_series()


def _categories(distinct: Distinct, absent: Collection[str], notation: Notation) -> Read:
    tidied = list(map(words.tidy, distinct.texts))
    missing = (*notation.missing, *sorted({word for word in tidied if word and word in absent}))
    values = [None if not word or word in missing else word for word in tidied]
    return Read(distinct.spread(values), replace(notation, missing=tuple(dict.fromkeys(missing))))


def _dtype(kind: ColumnType, values: Sequence[Any]) -> Any:
    types = set(map(type, values))
    if kind == "date":
        return pl.Datetime("us") if datetime.datetime in types else pl.Date
    if kind in ("number", "flag"):
        return pl.Float64 if float in types else pl.Int64
    return pl.Boolean if kind == "boolean" else pl.String


def _has_type(dtype: pl.DataType, kind: ColumnType, is_tidied: bool) -> bool:
    return {
        "flag": dtype.is_numeric() or dtype == pl.Boolean,
        "number": dtype.is_numeric(),
        "category": dtype == pl.Enum or (is_tidied and dtype.is_float()),
        "boolean": dtype == pl.Boolean,
        "date": dtype in (pl.Date, pl.Datetime),
        "text": False,
    }[kind]


def _is_prose(cells: pl.Series) -> bool:
    """Whether distinct sentences outnumber all the other cells, which leaves no doubt of text."""
    if len(cells) < BULK_ROWS:
        return False
    sentences = cells.filter(cells.str.contains(_SENTENCE))
    needed = max(cells.count() - len(sentences), columns.MANY_VALUES)
    return sentences.head(2 * needed).n_unique() >= needed


def _in_bulk(cells: pl.Series, conventions: Conventions) -> Read | None:
    """Read a long column of plain numbers in Polars, as `parsing.plain_numbers` would.

    Return None if any cell needs a closer look.
    """
    name, notation = cells.name, conventions.of(cells.name)
    if len(cells) < BULK_ROWS or notation.unit == "%":
        return None
    head = "\n".join(filter(_PLAIN.fullmatch, cells.head(BULK_ROWS).drop_nulls().to_list()))
    mark = plain_mark(name, head, conventions)
    if not head or (mark == "," and cells.str.contains(".", literal=True).any()):
        return None
    pointed = cells.str.replace(",", ".", literal=True) if mark == "," else cells
    floats = pointed.cast(pl.Float64, strict=False).fill_nan(None)
    others = cells.filter(floats.is_null()).drop_nulls().unique()
    if any(words.tidy(cell).lower() not in words.NO_VALUE for cell in others):
        return None
    if cells.str.contains(columns.MAY_BE_CODE).any():
        return None
    if len(others) and name not in conventions.remembered:
        notation = replace(notation, written=(forms.PLAIN, forms.GAP))
    if (integers := cells.cast(pl.Int64, strict=False)).null_count() == floats.null_count():
        return Read(integers, notation)
    if mark is None:
        return None
    conventions.learn("decimal_mark", name, mark)
    return Read(floats, replace(notation, decimal_mark=",") if mark == "," else notation)
