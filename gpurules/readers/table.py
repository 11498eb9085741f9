"""From the columns of any tabular file to the features and labels that were asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from gpurules.errors import InputError
from gpurules.readers import cells, wide
from gpurules.readers.conventions import CellError, ConventionError, Conventions, first
from gpurules.readers.dataset import Dataset, Request
from gpurules.readers.label_lists import as_lists
from gpurules.readers.lookalikes import warn_of_lookalikes
from gpurules.readers.names import resolve, shown
from gpurules.readers.options import ReadOptions, listed

if TYPE_CHECKING:
    from gpurules.rules.schema import ColumnType


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    lines: pl.Series
    """Where each row starts in the file."""
    untyped: frozenset[str] = frozenset()
    """String columns that may hold anything."""
    unit: str = "line"
    numbers: Mapping[str, pl.Series] = field(default_factory=dict)
    """The cells of untyped columns that the file holds as numbers, whatever the decimal mark."""

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"


def to_dataset(table: Table, request: Request, conventions: Conventions) -> Dataset:
    names = table.frame.columns
    target = None if request.target is None else resolve([request.target], names)[request.target]
    left_out = {target, *resolve(request.drop, names).values()}
    kinds = _requested_kinds(request)
    asked_as = {found: name for name, found in resolve(kinds, names).items()}
    for name in left_out.intersection(asked_as) - {target}:
        raise InputError(f"the column {shown(name)} is needed, so it cannot be dropped")
    if target in asked_as and asked_as[target] in request.text:
        raise InputError(f"the column {shown(target)} cannot be both the target and the text")
    y = None if target is None else labels(table, target, request.options)
    parsers = {
        name: _parser(table, name, kinds.get(asked_as.get(name, "")), request, conventions)
        for name in names
        if name not in left_out
    }
    if not parsers and request.types is None:
        raise InputError("no column is left to learn from; see --delimiter if there are more")
    if request.types is None:
        untyped = [table.frame[n] for n in parsers if n in table.untyped and n not in asked_as]
        parsers |= wide.plain_parsers(untyped, conventions)
    columns = _parse_all(table, parsers, conventions)
    for name in table.numbers.keys() & columns.keys():
        if (parsed := columns[name]).dtype.is_numeric():
            exact = table.numbers[name].fill_null(parsed).set(parsed.is_null(), None)
            columns[name] = parsed if exact.equals(parsed) else exact
    if request.types is None:
        for name in [name for name in parsers if kinds.get(asked_as.get(name, "")) != "text"]:
            warn_of_lookalikes(columns[name], table.place)
    X = pl.DataFrame(
        {asked_as.get(name, name): columns[name] for name in parsers}, height=table.frame.height
    )
    return Dataset(X, y=y, target=target)


def _requested_kinds(request: Request) -> dict[str, ColumnType]:
    kinds: dict[str, ColumnType] = {}
    if request.types is None:
        kinds.update((name, "category") for name in listed(request.options.categories))
    kinds.update((name, "text") for name in request.text)
    return {**kinds, **(request.types or {})}


def _parser(
    table: Table, name: str, kind: ColumnType | None, request: Request, conventions: Conventions
) -> Callable[[], pl.Series]:
    column = table.frame[name]
    if kind is None and request.types is not None:
        return lambda: column
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise InputError(
            f"the column {shown(name)} holds lists, records or bytes, which rules cannot test; "
            "leave it out with --drop"
        )
    if kind is not None:
        return partial(cells.convert, column, kind, conventions)
    if name in table.untyped:
        return partial(cells.infer, column, conventions)
    if column.dtype == pl.String:
        return partial(cells.tidy, column)
    return lambda: column


def _parse_all(
    table: Table, parsers: dict[str, Callable[[], pl.Series]], conventions: Conventions
) -> dict[str, pl.Series]:
    """An ambiguous column gets a second try, once the others have shown the file's conventions."""
    columns: dict[str, pl.Series] = {}
    for last_try in (False, True):
        conventions.last_try = last_try
        for name in [name for name in parsers if name not in columns]:
            try:
                columns[name] = parsers[name]()
            except CellError as error:
                if last_try or not isinstance(error, ConventionError):
                    value = shown(table.frame[name][error.row])
                    place = f"{table.place(error.row)}, column {shown(name)}"
                    raise InputError(f"{place}: {value} {error}") from None
    return columns


def labels(table: Table, target: str, options: ReadOptions) -> list[Any]:
    column = table.frame[target]
    if column.dtype == pl.String:
        unknown = ["?"] if target in table.untyped else []
        column = cells.tidy(column, ("", *unknown, *listed(options.missing)))
        column = as_lists(column) if target in table.untyped else column
    is_list = column.dtype in (pl.List, pl.Array)
    if is_list:
        column = pl.Series(column.to_list()) if column.dtype == pl.Array else column
        absent = column.is_null() | (column.list.len() > column.list.drop_nulls().list.len())
        single = column.explode()
    else:
        single = column.fill_nan(None) if column.dtype.is_float() else column
        absent = single.is_null()
    if single.dtype.is_nested() or single.dtype == pl.Binary:
        raise InputError(f"the labels in column {shown(target)} must be plain values, or lists")
    if absent.any():
        raise InputError(
            f"{table.place(first(absent))}: the label in column {shown(target)} is missing"
            + (f" ({absent.sum():,} rows have none)" if absent.sum() > 1 else "")
        )
    warn_of_lookalikes(column, table.place)
    return (column.cast(pl.String) if column.dtype.is_temporal() else column).to_list()
