"""From the columns of any tabular file to the features and labels that were asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from gpurules.encoding.strings.conventions import CellError, Conventions
from gpurules.errors import InputError
from gpurules.readers import cells, labels
from gpurules.readers.dataset import Dataset, Request
from gpurules.readers.labels import warn_of_lookalikes
from gpurules.readers.names import fold, resolve, shown
from gpurules.readers.options import listed
from gpurules.rules.schema import ColumnType, Notation

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_REMEDIES = {
    "decimal_mark": "; correct it, or give --decimal-mark '.' or --decimal-mark ','",
    "date_order": "; correct it, or give --date-order dmy or --date-order mdy",
    "type": "; correct or remove it, or give --missing with that value, or --categories with that "
    "column",
    "scale": "; correct it, or give --numbers with that column if the 5% of one form is the 0.05 "
    "of the other",
}


@dataclass(frozen=True)
class Table:
    """The columns of a file, before their types and roles are settled."""

    frame: pl.DataFrame
    lines: pl.Series
    """Where each row starts in the file."""
    untyped: frozenset[str] = frozenset()
    """The columns that are strings only because the format has no other type."""
    unit: str = "line"
    numbers: Mapping[str, pl.Series] = field(default_factory=dict)
    """The exact values of the cells that a workbook stores as numbers, by column."""
    weights: NDArray[np.float64] | None = None

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def only(self, rows: list[int]) -> Table:
        numbers = {name: column[rows] for name, column in self.numbers.items()}
        weights = None if self.weights is None else self.weights[rows]
        frame, lines = self.frame[rows], self.lines[rows]
        return replace(self, frame=frame, lines=lines, numbers=numbers, weights=weights)


def conventions_for(request: Request, *, point_is_usual: bool = True) -> Conventions:
    options: Any = request.options
    given = Notation(
        options.spellings_of_missing, (), options.decimal_mark, None, options.date_order
    )
    remembered = {c.name: c.notation for c in request.schema.columns} if request.schema else {}
    numbers = set(map(fold, options.numbers or ()))
    rescaled = [name for name in remembered if fold(name) in numbers]
    return Conventions(given, remembered, point_is_usual, rescaled)


def to_dataset(table: Table, request: Request, conventions: Conventions) -> Dataset:
    """Take the labels and weights out of a table, and read the other columns in their types."""
    names = table.frame.columns
    targets = resolve(request.targets, names)
    dropped = set(resolve(request.drop, names).values())
    kinds = _requested_kinds(request)
    asked_as = {found: name for name, found in resolve(kinds, names).items()}
    for name in dropped.intersection(asked_as).difference(targets.values()):
        raise InputError(f"the column {shown(name)} is needed, so it cannot be dropped")
    for name in targets.values():
        if asked_as.get(name) in request.text:
            raise InputError(f"the column {shown(name)} cannot be both the target and the text")
    weight = resolve(request.weight, names).values()
    for name in {*targets.values(), *asked_as}.intersection(weight):
        raise InputError(f"the column {shown(name)} has another use, so it cannot be --weight")
    labelled, rows = labels_of(table, request, conventions)
    table = table.only(rows) if labelled.unlabelled else table
    for name in weight:
        table = _weighted(table, name, request, conventions)
    left_out = {*dropped, *targets.values(), *weight}
    headings = {asked_as.get(name, name): name for name in names if name not in left_out}
    if not headings and request.types is None:
        raise InputError("no column is left to learn from; see --delimiter if there are more")
    readers = {
        name: partial(_read, table, heading, name, kinds.get(name), request, conventions)
        for name, heading in headings.items()
    }
    with _placing_cells(table, headings):
        read = conventions.read_all(readers)
    X = pl.DataFrame([column.values for column in read.values()], height=table.frame.height)
    notations = {name: _with_table_mark(column, conventions) for name, column in read.items()}
    return replace(labelled, X=X, weights=table.weights, notations=notations)


def labels_of(
    table: Table, request: Request, conventions: Conventions
) -> tuple[Dataset, list[int]]:
    """A data set with only its labels, and the rows that have them."""
    targets = resolve(request.targets, table.frame.columns)
    if not targets:
        return Dataset(table.frame), []
    target = None
    if request.indicators:
        with _placing_cells(table, targets):
            columns = [table.frame[heading].alias(name) for name, heading in targets.items()]
            y = labels.from_indicators(columns, conventions)
    else:
        (target,) = targets.values()
        y = labels.from_column(
            table.frame[target], request, table.place, untyped=target in table.untyped
        )
    rows = labels.labelled_rows(y, table.place)
    kept = [y[row] for row in rows]
    labelled = Dataset(table.frame, y=kept, target=target, unlabelled=len(y) - len(rows))
    if target in table.untyped:
        labelled = replace(labelled, target_conventions=conventions)
    return labelled, rows


def _weighted(table: Table, name: str, request: Request, conventions: Conventions) -> Table:
    """The table with the weights of a column, times any that the file gives its rows."""
    with _placing_cells(table, {name: name}):
        reader = partial(_read, table, name, name, "number", request, conventions)
        weights = conventions.read_all({name: reader})[name].values.cast(pl.Float64)
    if (is_bad := ~(weights.is_finite() & (weights >= 0)).fill_null(False)).any():
        row = cells.first(is_bad)
        found = "missing" if weights[row] is None else f"{weights[row]:g}"
        raise InputError(
            f"{table.place(row)}, column {shown(name)}: a weight must be a number of 0 or more, "
            f"but it is {found}"
        )
    given = weights.to_numpy()
    return replace(table, weights=given if table.weights is None else given * table.weights)


def _requested_kinds(request: Request) -> dict[str, ColumnType]:
    kinds: dict[str, ColumnType] = {}
    if request.types is None:
        kinds.update((name, "category") for name in listed(request.options.categories))
        kinds.update((name, "category") for name in request.categories)
        kinds.update((name, "number") for name in request.options.numbers or ())
    kinds.update((name, "text") for name in request.text)
    return {**kinds, **(request.types or {})}


def _read(
    table: Table,
    heading: str,
    name: str,
    kind: ColumnType | None,
    request: Request,
    conventions: Conventions,
) -> cells.Read:
    """Read the file's column ``heading`` as ``name``. Its type is inferred if ``kind`` is None."""
    column = table.frame[heading].alias(name)
    if kind is None and request.types is not None:
        return cells.Read(column, Notation())
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise InputError(
            f"the column {shown(name)} holds lists, records or bytes, which rules cannot test; "
            "leave it out with --drop"
        )
    if kind == "number" and heading in table.numbers:
        stored = table.numbers[heading]
        values, notation = cells.convert(
            column.set(stored.is_not_null(), None), kind, conventions, request.schema, ()
        )
        values = stored.fill_null(values).alias(name)
    elif kind is None:
        values, notation = cells.infer(column, conventions, untyped=heading in table.untyped)
    elif kind == "category" and request.types is None:
        values, notation = cells.as_categories(column, conventions)
    else:
        mentioned = request.mentioned.get(name, ())
        values, notation = cells.convert(column, kind, conventions, request.schema, mentioned)
    if heading in table.numbers and values.dtype.is_numeric():
        exact = table.numbers[heading].fill_null(values).set(values.is_null(), None)
        values = values if exact.equals(values) else exact.alias(name)
    if request.types is None and kind != "text":
        warn_of_lookalikes(values, table.place)
    return cells.Read(cells.without_sentinels(values, notation), notation)


def _with_table_mark(read: cells.Read, conventions: Conventions) -> Notation:
    """Give a column of whole numbers the table's decimal comma, in case new data has fractions."""
    has_none = read.values.dtype.is_integer() and not read.notation.decimal_mark
    if has_none and conventions.shown("decimal_mark") == ",":
        return replace(read.notation, decimal_mark=",")
    return read.notation


@contextmanager
def _placing_cells(table: Table, headings: Mapping[str, str]) -> Iterator[None]:
    """Add the line, the column and a remedy to an error about a cell."""
    try:
        yield
    except CellError as error:
        name = headings[error.column]
        texts = table.frame[name].cast(pl.String)
        row = cells.first((texts == error.text) | (cells.documents(texts) == error.text))
        raise InputError(
            f"{table.place(row)}, column {shown(name)}: {shown(texts[row])} {error}"
            + _REMEDIES.get(error.setting or "", "")
        ) from None
