"""Lists of labels in the cells of a text file, as ``predict``, pandas and NumPy write them."""

import ast
import json
import re
from contextlib import suppress

import polars as pl

_ITEM = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|-?(?:0|[1-9][0-9]{0,17})""")
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})(?:\s*+,\s*+|\s++|(?=\])))*+\]")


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
