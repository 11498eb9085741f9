"""JSON Lines, with an object on each line, and the JSON documents that hold a whole table.

The ``json`` module parses them, because Polars neither names a bad line nor keeps mixed types.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import polars as pl

from gpurules.errors import InputError
from gpurules.readers import cells, limits, names
from gpurules.readers.dataset import Dataset, Request
from gpurules.readers.source import Source
from gpurules.readers.table import Table, conventions_for, to_dataset

_DECODER = json.JSONDecoder(strict=False)  # a raw tab in a string is harmless
_DOCUMENT = re.compile(r'\[|\{$|\{"[^"]*": ?\{"\d+":')
_Row = tuple[int, dict[str, Any]]
_DTYPES = {
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
    frozenset({bool}): pl.Boolean,
    frozenset({str}): pl.String,
}


def datasets(source: Source, request: Request) -> Iterator[Dataset]:
    request, conventions = request.with_targets(), conventions_for(request)
    keys: dict[str, None] = {}  # kept between batches, since a row may leave any key out
    unit, blocks = _rows(source.numbered_lines(request.options.encoding))
    for batch in request.batches(blocks):
        rows = dict(batch)
        keys.update(dict.fromkeys(chain.from_iterable(rows.values())))
        yield to_dataset(
            replace(_table(rows, list(keys), request), unit=unit), request, conventions
        )


def _rows(blocks: Iterator[list[tuple[int, str]]]) -> tuple[str, Iterable[list[_Row]]]:
    """What the rows are counted in, and the rows."""
    head = next(blocks, [])
    blocks = chain([head], blocks)
    if not head or not _DOCUMENT.match(head[0][1]) or (head[1:] and head[0][1].endswith("}")):
        return "line", ([(n, _parse(n, line)) for n, line in block] for block in blocks)
    text = ""
    for block in blocks:
        text += "".join(f"{line}\n" for _, line in block)
        if len(text) > limits.MAX_LINE_LENGTH:
            raise InputError(
                f"a JSON document is longer than the limit of {limits.MAX_LINE_LENGTH:,} "
                "characters; write JSON Lines"
            )
    rows = _parse(head[0][0], f'{{"table": {text}}}')["table"]
    if isinstance(rows, dict) and all(isinstance(column, dict) for column in rows.values()):
        index = dict.fromkeys(chain.from_iterable(rows.values()))  # by column, as pandas writes
        names.check_size(len(rows), len(index))
        rows = [{name: column.get(key) for name, column in rows.items()} for key in index]
    rows = rows if isinstance(rows, list) else [rows]
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f"line {head[0][0]} is not a JSON object, nor starts a list of them")
    return "record", [list(enumerate(rows, 1))]


def _parse(number: int, line: str) -> dict[str, Any]:
    advice = "JSON Lines has one whole {...} object on each line"
    try:
        row = _DECODER.decode(line)
    except json.JSONDecodeError as error:
        problem = f"{error.msg}, at character {error.colno}"
        raise InputError(f"line {number} is not valid JSON ({problem}); {advice}") from None
    except (RecursionError, ValueError):
        raise InputError(f"line {number} is nested too deeply or has too long a number") from None
    if not isinstance(row, dict):
        raise InputError(f"line {number} is not a JSON object; {advice}")
    return row


def _table(rows: dict[int, dict[str, Any]], keys: list[str], request: Request) -> Table:
    names.check_size(len(keys), len(rows))
    cleaned = [names.clean(_encodable(key)) for key in keys]
    names.check_distinct(cleaned)
    columns = {}
    for key, name in zip(keys, cleaned, strict=True):
        values = [row.get(key) for row in rows.values()]
        kinds = _kinds(values)
        if request.target is not None and names.fold(name) == names.fold(request.target):
            columns[name] = _labels(values, kinds, list(rows), request.multi_label)
        else:
            columns[name] = _column(values, kinds)
    # Programs that export JSON often quote every value, so strings are read like cells of a CSV.
    strings = frozenset(name for name, column in columns.items() if column.dtype == pl.String)
    return Table(pl.DataFrame(columns, height=len(rows)), pl.Series(list(rows)), strings)


def _kinds(values: Iterable[Any]) -> frozenset[type]:
    return frozenset(map(type, values)) - {type(None)}


def _column(values: list[Any], kinds: frozenset[type]) -> pl.Series:
    """Values of one type keep it. Anything else becomes text."""
    if dtype := _DTYPES.get(kinds):
        try:
            column = pl.Series(values, dtype=dtype)
        except (OverflowError, TypeError, UnicodeError):  # past 64 bits, or half an emoji
            pass
        else:
            return column.fill_nan(None) if dtype == pl.Float64 else column
    return pl.Series([_as_text(value) for value in values], dtype=pl.String)


def _labels(
    values: list[Any], kinds: frozenset[type], lines: list[int], as_lists: bool
) -> pl.Series:
    lists = [value if isinstance(value, list) else [value] for value in values]
    unlabelled = pl.Series([value is None for value in values])
    for line, labels in zip(lines, lists, strict=True):
        if any(isinstance(label, list | dict) for label in labels):
            raise InputError(f"line {line}: a label must be a string, a number or a boolean")
    if list not in kinds and not as_lists:
        return _column(values, kinds)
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
