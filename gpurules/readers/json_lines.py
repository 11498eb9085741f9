"""JSON Lines, with an object on each line, and the JSON documents that hold a whole table.

They are parsed row by row, because Polars neither names a bad line nor keeps mixed types.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import msgspec
import polars as pl

from gpurules.errors import InputError
from gpurules.readers import cells, names
from gpurules.readers.dataset import Dataset, Request
from gpurules.readers.source import MAX_LINE_LENGTH, Source
from gpurules.readers.table import Table, conventions_for, to_dataset

_DECODER = json.JSONDecoder(strict=False)  # A raw tab in a string is harmless.
_DOCUMENT = re.compile(r'\[|\{$|\{"[^"]*": ?\{"\d+":')
_Row = tuple[int, dict[str, Any]]
_STRINGS: frozenset[type] = frozenset({str})
_DTYPES = {
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
    frozenset({bool}): pl.Boolean,
    _STRINGS: pl.String,
}


class _Block:
    """A block of rows. Its strings move to Polars at once, so that no file is in memory twice."""

    def __init__(self, rows: list[_Row]) -> None:
        self.lines, self._rows = zip(*rows, strict=True)
        self.keys = list(dict.fromkeys(chain.from_iterable(self._rows)))
        self._strings = {
            key: _column([row.pop(key) for row in self._rows], _STRINGS)
            for key in list(self._rows[0])
            if all(key in row and isinstance(row[key], str | None) for row in self._rows)
        }

    def values(self, key: str) -> pl.Series | list[Any]:
        return self._strings[key] if key in self._strings else [row.get(key) for row in self._rows]


def datasets(source: Source, request: Request) -> Iterator[Dataset]:
    request, conventions = request.with_targets(), conventions_for(request)
    keys: dict[str, None] = {}  # These outlast a batch, since a row may leave any key out.
    unit, blocks = _rows(source.numbered_lines())
    for batch in request.batches([_Block(rows)] for rows in blocks if rows):
        keys.update(dict.fromkeys(chain.from_iterable(block.keys for block in batch)))
        table = replace(_table(batch, list(keys), request), unit=unit)
        yield to_dataset(table, request, conventions)


def _rows(blocks: Iterator[list[tuple[int, str]]]) -> tuple[str, Iterable[list[_Row]]]:
    """The word by which errors name a row, "line" or "record", and the blocks of rows."""
    head = next(blocks, [])
    blocks = chain([head], blocks)
    if not head or not _DOCUMENT.match(head[0][1]) or (head[1:] and head[0][1].endswith("}")):
        return "line", ([(n, _parse(n, line)) for n, line in block] for block in blocks)
    text, last = "", head[0][0]
    for block in blocks:
        for number, line in block:  # The blank lines are put back, for an error's line number.
            text += "\n" * (number - last) + line
            last = number
        if len(text) > MAX_LINE_LENGTH:
            raise InputError(
                f"a JSON document is longer than the limit of {MAX_LINE_LENGTH:,} "
                "characters; write JSON Lines"
            )
    rows = _parse(head[0][0], f'{{"table": {text}}}')["table"]
    if isinstance(rows, dict) and all(isinstance(column, dict) for column in rows.values()):
        # pandas writes an object for each column, whose keys are the index.
        index = dict.fromkeys(chain.from_iterable(rows.values()))
        names.check_size(len(rows), len(index))
        rows = [{name: column.get(key) for name, column in rows.items()} for key in index]
    rows = rows if isinstance(rows, list) else [rows]
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f"line {head[0][0]} is not a JSON object, nor starts a list of them")
    return "record", [list(enumerate(rows, 1))]


def _parse(number: int, line: str) -> dict[str, Any]:
    advice = "JSON Lines has one whole {...} object on each line"
    # msgspec is quicker but stricter, so the json module has the last word.
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        if isinstance(row := msgspec.json.decode(line), dict):
            return row
    try:
        row = _DECODER.decode(line)
    except json.JSONDecodeError as error:
        problem = f"{error.msg}, at character {error.colno}"
        number += error.lineno - 1
        raise InputError(f"line {number} is not valid JSON ({problem}); {advice}") from None
    except (RecursionError, ValueError):
        raise InputError(f"line {number} is nested too deeply or has too long a number") from None
    if not isinstance(row, dict):
        raise InputError(f"line {number} is not a JSON object; {advice}")
    return row


def _table(blocks: list[_Block], keys: list[str], request: Request) -> Table:
    lines = list(chain.from_iterable(block.lines for block in blocks))
    names.check_size(len(keys), len(lines))
    cleaned = [names.clean(_encodable(key)) for key in keys]
    names.check_distinct(cleaned)
    columns = {}
    for key, name in zip(keys, cleaned, strict=True):
        parts = [block.values(key) for block in blocks]
        kinds = _kinds(chain.from_iterable(part for part in parts if isinstance(part, list)))
        if request.target is not None and names.fold(name) == names.fold(request.target):
            values = list(chain.from_iterable(parts))
            columns[name] = _labels(values, _kinds(values), lines, request.multi_label)
        elif kinds <= _STRINGS:
            as_series = (_column(part, kinds) if isinstance(part, list) else part for part in parts)
            columns[name] = pl.concat(as_series)
        else:
            values = list(chain.from_iterable(parts))
            columns[name] = _column(values, _kinds(values))
    # Programs that export JSON often quote every value, so strings are read like cells of a CSV.
    strings = frozenset(name for name, column in columns.items() if column.dtype == pl.String)
    return Table(pl.DataFrame(columns, height=len(lines)), pl.Series(lines), strings)


def _kinds(values: Iterable[Any]) -> frozenset[type]:
    return frozenset(map(type, values)) - {type(None)}


def _column(values: list[Any], kinds: frozenset[type]) -> pl.Series:
    """Values of one type keep it. Anything else becomes text."""
    if dtype := _DTYPES.get(kinds):
        try:
            column = pl.Series(values, dtype=dtype)
        except (OverflowError, TypeError, UnicodeError):  # Over 64 bits, or half an emoji.
            pass
        else:
            return column.fill_nan(None) if dtype == pl.Float64 else column
    return pl.Series([_as_text(value) for value in values], dtype=pl.String)


def _labels(
    values: list[Any], kinds: frozenset[type], lines: list[int], as_lists: bool
) -> pl.Series:
    if kinds.isdisjoint({list, dict}) and not as_lists:
        return _column(values, kinds)
    lists = [value if isinstance(value, list) else [value] for value in values]
    unlabelled = pl.Series([value is None for value in values])
    for line, labels in zip(lines, lists, strict=True):
        if any(isinstance(label, list | dict) for label in labels):
            raise InputError(f"line {line}: a label must be a string, a number or a boolean")
    flat = list(chain.from_iterable(lists))
    column = _column(flat, _kinds(flat))
    column = cells.documents(column) if column.dtype == pl.String else column
    counts = pl.col("count")
    by_row = pl.lit(column.implode()).first().list.slice(counts.cum_sum() - counts, counts)
    frame = pl.DataFrame({"count": list(map(len, lists))})
    return frame.select(pl.when(~unlabelled).then(by_row)).to_series()


def _as_text(value: Any) -> str | None:
    if value is None:
        return None
    return _encodable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
