"""CSV and TSV, as people and spreadsheets save them."""

from collections.abc import Iterator
from contextlib import closing

import polars as pl

from gpurules.errors import InputError
from gpurules.readers import names
from gpurules.readers.conventions import Conventions
from gpurules.readers.dataset import Dataset, Request
from gpurules.readers.layout import Layout, find_layout
from gpurules.readers.records import LINE, split_rows
from gpurules.readers.source import Source
from gpurules.readers.table import Table, to_dataset

_TOTAL = r"(?i)^\s*(grand )?(totals?|sum):?\s*$"


def datasets(source: Source, request: Request) -> Iterator[Dataset]:
    with closing(source.text_blocks(request.options.encoding)) as blocks:
        lines = next(blocks, "").split("\n")[:-1]
        layout = find_layout(lines, request.names, request.options)
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        conventions = Conventions(request.options, point_is_usual=layout.delimiter != ";")
        frames = data_rows(split_rows(lines, blocks, layout), layout)
        for frame in frames if request.in_batches else [pl.concat(frames, rechunk=True)]:
            yield to_dataset(to_table(frame, layout, request), request, conventions)


def data_rows(frames: Iterator[pl.DataFrame], layout: Layout) -> Iterator[pl.DataFrame]:
    found = False
    for frame in frames:
        if len(layout.names) > 1:
            # Joined files repeat the header, and spreadsheets save empty rows as bare delimiters.
            frame = _without(_without(frame, layout.names), [""] * len(layout.names))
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
            columns.append(cells.alias(name or f"column_{position + 1}"))
    names.check_distinct([column.name for column in columns])
    if request.types is None or request.target is not None:
        _refuse_totals(frame)
    cells_only = pl.DataFrame(columns)
    return Table(cells_only, frame[LINE], untyped=frozenset(cells_only.columns))


def _is_filler(unnamed: pl.Series, position: int) -> bool:
    """An empty column, or the row index that pandas and R write, which can give the label away."""
    is_index = position == 0 and unnamed.is_unique().all()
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
