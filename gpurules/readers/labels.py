"""The labels of a table's rows: from one column, or from a column of 0 and 1 for each."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from gpurules.encoding.strings.conventions import Conventions
from gpurules.encoding.strings.words import read_labels
from gpurules.errors import InputError, RuleWarning
from gpurules.printable import counted
from gpurules.readers import cells
from gpurules.readers.dataset import Request
from gpurules.readers.label_lists import as_lists
from gpurules.readers.lookalikes import warn_of_lookalikes
from gpurules.readers.names import shown
from gpurules.rules.schema import Notation

Place = Callable[[int], str]


def from_column(column: pl.Series, request: Request, place: Place, *, untyped: bool) -> list[Any]:
    """None for a row that has no label."""
    missing = request.missing_labels
    if column.dtype in (pl.String, pl.Categorical):
        own = cells.Distinct(column.cast(pl.String))
        commonest = [text for _, text in sorted(zip(own.counts, own.texts, strict=True))][::-1]
        read = read_labels(commonest, request.classes, missing, untyped=untyped)
        column = own.spread(list(map(dict(zip(commonest, read, strict=True)).get, own.texts)))
        column = as_lists(column) if untyped else column
    column = cells.without_sentinels(column, Notation(missing))
    column = pl.Series(column.name, column.to_list()) if column.dtype == pl.Array else column
    single = column.explode() if column.dtype == pl.List else column
    if single.dtype.is_nested() or single.dtype == pl.Binary:
        raise InputError(
            f"the labels in column {shown(column.name)} must be plain values, or lists"
        )
    if (
        column.dtype == pl.List
        and (gaps := column.list.len() > column.list.drop_nulls().list.len()).any()
    ):
        raise InputError(f"{place(cells.first(gaps))}: the label list has one that is missing")
    warn_of_lookalikes(column, place)
    column = column.fill_nan(None) if column.dtype.is_float() else column
    return (column.cast(pl.String) if column.dtype.is_temporal() else column).to_list()


def from_indicators(columns: Sequence[pl.Series], conventions: Conventions) -> list[Any]:
    """The names of the columns that hold 1, or None for a row in which any is missing."""
    flags = [cells.convert(own, "boolean", conventions, None, ()).values for own in columns]
    names = [column.name for column in columns]
    rows = zip(*(own.to_list() for own in flags), strict=True)
    return [None if None in row else list(itertools.compress(names, row)) for row in rows]


def labelled_rows(y: Sequence[Any], place: Place) -> list[int]:
    rows = [row for row, label in enumerate(y) if label is not None]
    if not rows:
        raise InputError(f"{place(0)}: the label is missing, as in every row")
    if len(rows) < len(y):
        message = f"left out {counted(len(y) - len(rows), 'row')} without a label"
        warnings.warn(f"{message}, first {place(y.index(None))}", RuleWarning, stacklevel=2)
    return rows
