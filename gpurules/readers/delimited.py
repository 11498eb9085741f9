"""CSV and TSV, as people and spreadsheets save them."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain

import polars as pl

from gpurules.errors import InputError
from gpurules.readers import names
from gpurules.readers.dataset import Dataset, Request
from gpurules.readers.layout import Layout, find_delimiter, find_layout
from gpurules.readers.quoting import requoted
from gpurules.readers.records import LINE, split_rows
from gpurules.readers.source import Source
from gpurules.readers.table import Table, conventions_for, to_dataset

_TOTAL = r"(?i)^\s*(grand )?(totals?|sum):?\s*$"


def datasets(source: Source, request: Request) -> Iterator[Dataset]:
    with closing(source.text_blocks(request.options.encoding)) as blocks:
        head = next(blocks, "")
        delimiter = find_delimiter(head.split("\n")[:-1], request)
        texts: Iterator[str] = chain([head], blocks)
        if request.options.quotes is None:
            texts = requoted(texts, delimiter)
        lines = next(texts).split("\n")[:-1]
        layout = find_layout(lines, delimiter, request)
        request = with_roles(request, layout)
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        conventions = conventions_for(request, point_is_usual=delimiter != ";")
        frames = data_rows(split_rows(lines, texts, layout), layout, request)
        if _has_bare_na(head, delimiter):
            frames = (frame.with_columns(pl.col(pl.String).replace("NA", None)) for frame in frames)
        for frame in frames if request.in_batches else [pl.concat(frames, rechunk=True)]:
            yield to_dataset(to_table(frame, layout, request), request, conventions)


def with_roles(request: Request, layout: Layout) -> Request:
    """What the file says of its columns holds for those that the user says nothing of."""
    declared = {name: role for name, role in zip(layout.names, layout.roles, strict=False) if name}
    request = request.with_targets([name for name, role in declared.items() if role == "target"])
    asked = {
        names.fold(name)
        for name in (*request.names, *request.drop, *(request.options.numbers or ()))
    }
    roles = {name: role for name, role in declared.items() if names.fold(name) not in asked}
    dropped = [name for name, role in roles.items() if role == "drop"]
    categories = [name for name, role in roles.items() if role == "category"]
    return replace(request, drop=[*request.drop, *dropped], categories=categories)


def _has_bare_na(head: str, delimiter: str) -> bool:
    """R quotes every string, so that NA without quotes is missing even among categories."""
    ends = rf"[\n{re.escape(delimiter)}]"
    if not head.startswith('"') or '"NA"' in head or not re.search(f"{ends}NA{ends}", head):
        return False
    bare = re.sub(r'"[^"]*"', '"', head[:100_000].rpartition("\n")[0]).rpartition('"')[0]
    cells = set(re.split(ends, bare)) - {"NA", "TRUE", "FALSE", "NaN"}
    return "\n" in bare and not any(
        re.fullmatch(r"(?!Inf$)[^\W\d][^\d\"]*", cell) for cell in cells
    )


def data_rows(
    frames: Iterator[pl.DataFrame], layout: Layout, request: Request
) -> Iterator[pl.DataFrame]:
    found = False
    for frame in frames:
        if len(layout.names) > 1 and layout.header:  # Joined files repeat the header.
            frame = _without(frame, layout.header)
        if not request.keeps_empty_rows:
            frame = _without(frame, [""] * len(layout.names))
        if not frame.is_empty():
            found = True
            yield frame
    if not found:
        raise InputError(f"there are no rows below the header on line {layout.header_end}")


def _without(frame: pl.DataFrame, row: list[str]) -> pl.DataFrame:
    same = frame
    for position, cell in enumerate(row):
        same = same.filter(pl.nth(position).fill_null("").str.strip_chars() == cell)
        if same.is_empty():
            return frame
    return frame.join(same, on=LINE, how="anti", maintain_order="left")


def to_table(frame: pl.DataFrame, layout: Layout, request: Request) -> Table:
    columns = []
    for position, name in enumerate(layout.names):
        cells = frame.to_series(position)
        if name or request.types is not None or not _is_filler(cells, position):
            columns.append(cells.alias(name or names.positional(position)))
    names.check_distinct([column.name for column in columns])
    if request.types is None or request.targets:
        _refuse_totals(frame)
    cells_only = pl.DataFrame(columns)
    return Table(cells_only, frame[LINE], untyped=frozenset(cells_only.columns))


def _is_filler(unnamed: pl.Series, position: int) -> bool:
    """An empty column, or the row index that pandas and R write, which can give the label away."""
    counts_up = (unnamed.cast(pl.Int64, strict=False).diff() == 1).sum() > len(unnamed) / 2
    is_index = position == 0 and (counts_up or unnamed.is_unique().all())
    return is_index or (unnamed.fill_null("").str.strip_chars() == "").all()


def _refuse_totals(frame: pl.DataFrame) -> None:
    """The last row is a spreadsheet's totals if it alone says so, and holds little else."""
    *last, line = frame.row(-1)
    cells = pl.Series(last, dtype=pl.String).fill_null("").str.strip_chars()
    words = cells.str.contains(r"\p{L}").arg_true()
    if len(words) == 1 and cells.str.contains(r"\d").any():
        says_total = frame.to_series(words[0]).str.contains(_TOTAL)
        if says_total[-1] and says_total.sum() == 1:
            raise InputError(f"line {line} holds totals, not data; remove it")
