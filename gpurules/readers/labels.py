"""The labels of a table's rows: from one column, or from a column of 0 and 1 for each label."""

import ast
import itertools
import json
import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from gpurules.encoding.strings import columns as strings
from gpurules.encoding.strings.conventions import CellError, Conventions
from gpurules.encoding.strings.words import read_labels
from gpurules.errors import InputError, RuleWarning
from gpurules.printable import counted
from gpurules.readers import cells
from gpurules.readers.cells import first
from gpurules.readers.dataset import Dataset, Request
from gpurules.readers.names import fold, shown
from gpurules.rules.schema import Notation

Place = Callable[[int], str]
"""Gives a row's position in the file, such as "line 7", for a message."""
_ITEM = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|-?(?:0|[1-9][0-9]{0,17})""")
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})(?:\s*+,\s*+|\s++|(?=\])))*+\]")
_MOST_VALUES = 1000
"""A column with more values holds names or free text, where two spellings do no harm."""


def from_column(column: pl.Series, request: Request, place: Place, *, untyped: bool) -> list[Any]:
    """Each row's label or list of labels, or None if it has no label."""
    missing = request.missing_labels
    if column.dtype in (pl.String, pl.Categorical):
        distinct = cells.Distinct(column.cast(pl.String))
        ranked = sorted(zip(distinct.counts, distinct.texts, strict=True), reverse=True)
        commonest = [text for _, text in ranked]
        read = read_labels(commonest, request.classes, missing, untyped=untyped)
        label_of = dict(zip(commonest, read, strict=True))
        column = distinct.spread([label_of[text] for text in distinct.texts])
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
    flags = [cells.convert(column, "boolean", conventions, None, ()).values for column in columns]
    names = [column.name for column in columns]
    rows = zip(*(column.to_list() for column in flags), strict=True)
    return [None if None in row else list(itertools.compress(names, row)) for row in rows]


def as_numbers(dataset: Dataset) -> Dataset:
    """The data set with floats for labels that are text, read as the file's other numbers are."""
    y, name = dataset.y or [], dataset.target or "class"
    if y and isinstance(y[0], list):
        raise InputError("a regression model needs one number a row, not several labels")
    dataset = replace(dataset, is_quantity=True)
    if not y or not isinstance(y[0], str):
        return dataset
    texts = list(dict.fromkeys(y))
    conventions = replace(dataset.target_conventions or Conventions(), last_try=True)
    try:
        values = strings.convert(name, texts, "number", conventions).values
    except CellError as error:
        advice = "; give --decimal-mark '.' or ','" * (error.setting == "decimal_mark")
        raise InputError(f"the target {shown(name)}: {shown(error.text)} {error}{advice}") from None
    numbers = {t: math.nan if v is None else float(v) for t, v in zip(texts, values, strict=True)}
    return replace(dataset, y=list(map(numbers.__getitem__, y)))


def distinct_numbers(dataset: Dataset) -> list[float]:
    """The values of a target that holds numbers. A target of words, codes or times has none."""
    if not dataset.y or isinstance(dataset.y[0], list | bool):
        return []
    counts = Counter(dataset.y)
    if not isinstance(dataset.y[0], str):
        return list(map(float, counts))
    if dataset.target_conventions is None:
        return []
    texts, conventions = list(counts), replace(dataset.target_conventions, last_try=True)
    try:
        typed = strings.infer(dataset.target or "class", texts, list(counts.values()), conventions)
    except CellError as error:
        if len(texts) <= strings.MANY_VALUES or not re.search(r"\d[.,]\d", " ".join(texts)):
            return []
        raise InputError(
            f"the target {shown(error.column)}: {shown(error.text)} {error}; correct it or, if "
            "the values are classes, give --learner additive"
        ) from None
    if typed is None or typed.type != "number" or typed.notation.unit == "clock":
        return []
    return [float(value) for value in typed.values if value is not None]


def labelled_rows(y: Sequence[Any], place: Place) -> list[int]:
    """The indices of the rows that have a label. Warn if any have none."""
    rows = [row for row, label in enumerate(y) if label is not None]
    if not rows:
        raise InputError(f"{place(0)}: the label is missing, as in every row")
    if len(rows) < len(y):
        message = f"left out {counted(len(y) - len(rows), 'row')} without a label"
        warnings.warn(f"{message}, first {place(y.index(None))}", RuleWarning, stacklevel=2)
    return rows


def as_lists(column: pl.Series) -> pl.Series:
    """A column of lists if every cell spells one, and otherwise the column as it is."""
    if not column.str.starts_with("[").all():
        return column
    cells = column.drop_nulls().unique().to_list()
    if not cells or not all(map(_LIST.fullmatch, cells)):
        return column
    with suppress(ValueError, SyntaxError):
        lists = {cell: list(map(_label, _ITEM.findall(cell))) for cell in cells}
        types = {type(label) for labels in lists.values() for label in labels}
        are_intervals = types == {int} and all(len(labels) == 2 for labels in lists.values())
        if len(types) <= 1 and not are_intervals:
            inner = pl.Int64 if types == {int} else pl.String
            return pl.Series(column.name, list(map(lists.get, column)), pl.List(inner))
    return column


def _label(item: str) -> object:
    try:
        return json.loads(item)
    except ValueError:
        return ast.literal_eval(item)


def warn_of_lookalikes(column: pl.Series, place: Place) -> None:
    """Warn of two categories or labels that differ only in case or spacing."""
    # The first rows of free text rule it out, so its other documents are never hashed.
    if column.dtype != pl.String or column.head(2 * _MOST_VALUES).n_unique() > _MOST_VALUES:
        return
    if len(values := column.unique(maintain_order=True)) > _MOST_VALUES:
        return
    seen: dict[str, str] = {}
    for value in filter(None, values.to_list()):
        key = fold(unicodedata.normalize("NFKC", value)).rstrip(".")
        # Single letters are codes, in which case often matters.
        if len(key) > 1 and seen.setdefault(key, value) != value:
            warnings.warn(
                f"{place(first(column == value))}, column {shown(column.name)}: {shown(value)} and "
                f"{shown(seen[key])} count as different values; if they are one, spell them alike",
                RuleWarning,
                stacklevel=2,
            )
            return
