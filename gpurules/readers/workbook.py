"""Excel's xlsx. A sheet's cells are spelled out, and then read like those of a CSV."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import IO, Any

import fastexcel
import polars as pl

from gpurules.encoding.strings.forms import is_duration
from gpurules.errors import InputError, RuleWarning
from gpurules.readers import names
from gpurules.readers.dataset import Dataset, Request
from gpurules.readers.delimited import LINE, data_rows, to_table, with_roles
from gpurules.readers.layout import SAMPLE_RECORDS, Layout, grid_layout
from gpurules.readers.source import Source
from gpurules.readers.table import conventions_for, to_dataset

MAX_WORKBOOK_BYTES = 4_000_000_000
"""The largest size of a workbook once it is unpacked."""
MAX_EMPTY_GRID = 5_000_000
"""The most rows times columns in a sheet in which under one cell in a hundred is filled."""
LONGEST_DURATION = timedelta(days=3650)
"""Excel holds dates, times and durations alike as days. Below this they are not taken for dates."""
_EARLY_DATE = r"^1(?:89|9[01])\d-\d\d-\d\d "
_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,18})[^<>]*(?<!/)>""")
"""Finds the column and the row of a cell that has content, in a sheet's XML."""
_DAMAGE = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError)


def datasets(source: Source, request: Request) -> Iterator[Dataset]:
    content = source.file.read()
    try:
        _check_archive(content)
        book = fastexcel.read_excel(content)
        sheet, shown = _choose_sheet(book, request)
        numbers = _numbers(book, sheet, shown)
        has_times = any(text.str.contains(_EARLY_DATE).any() for text in shown)
        spans = _load(book, sheet, "duration").to_polars() if has_times else None
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"the file is damaged, or is not an Excel workbook ({cause})") from None
    try:
        yield _dataset(shown, numbers, spans, request)
    except InputError as error:
        raise InputError(f"sheet {names.shown(sheet)}: {error}") from None


def _check_archive(content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError("this is a zip archive, but no xlsx workbook; save the data as CSV")
        if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"unpacked, it is over the limit of {MAX_WORKBOOK_BYTES:,} bytes")
        for name in archive.namelist():
            with archive.open(name) as part:
                _check_grid(part)


def _check_grid(part: IO[bytes]) -> None:
    """Refuse a huge, nearly empty sheet, which would exhaust the memory as a full grid.

    The cells themselves are scanned, since the size that a sheet declares may be absent or wrong.
    """
    height = width = n_cells = 0
    rest = b""
    while chunk := part.read(1 << 22):
        whole, mark, rest = (rest[-(1 << 16) :] + chunk).rpartition(b">")
        if cells := _CELL.findall(whole + mark):
            letters, rows = map(set, zip(*cells, strict=True))
            height, width = max(height, *map(int, rows)), max(width, *map(_column_number, letters))
            n_cells += len(cells)
    names.check_size(width, height)
    if height * width > max(MAX_EMPTY_GRID, 100 * n_cells):
        raise InputError(
            f"a sheet reaches row {height:,} and column {width:,} with only {n_cells:,} cells, "
            f"past the limit of {MAX_EMPTY_GRID:,} for a mostly empty one; delete the "
            "stray cells far from the table (Ctrl+End finds them)"
        )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**k for k, letter in enumerate(reversed(letters.upper())))


def _load(book: Any, sheet: str, dtype: str) -> Any:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def _choose_sheet(book: Any, request: Request) -> tuple[str, pl.DataFrame]:
    """The sheet that is named, or else the only visible one with cells or the wanted columns."""
    if (asked := request.options.sheet) is not None:
        named = [name for name in book.sheet_names if names.fold(name) == names.fold(asked)]
        if not named:
            listing = ", ".join(map(names.shown, book.sheet_names))
            raise InputError(f"there is no sheet {names.shown(asked)}; the sheets are {listing}")
        return named[0], _load(book, named[0], "string").to_polars()
    loaded = {name: _load(book, name, "string") for name in book.sheet_names}
    grids = {n: s.to_polars() for n, s in loaded.items() if s.visible == "visible" and s.width}
    if not grids:
        raise InputError("no visible sheet has any cells")
    fitting = [name for name, grid in grids.items() if _has_columns(grid, request)] or list(grids)
    if len(fitting) > 1:
        listing = ", ".join(map(names.shown, fitting))
        raise InputError(f"the data may be in any of the sheets {listing}; give --sheet")
    return fitting[0], grids[fitting[0]]


def _has_columns(grid: pl.DataFrame, request: Request) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            names.resolve(request.names, _layout(grid, request).names)
    except InputError:
        return False
    return True


def _layout(grid: pl.DataFrame, request: Request) -> Layout:
    rows: Sequence[Any] = grid.head((request.options.header_line or 0) + 10 * SAMPLE_RECORDS).rows()
    return grid_layout(rows, request)


def _numbers(book: Any, sheet: str, shown: pl.DataFrame) -> pl.DataFrame:
    """The exact values of the cells that Excel holds as numbers, with null for the others.

    Loading a sheet as strings cuts numbers to nine decimals, and loading it as floats converts text
    such as 007 too. Loading it as booleans leaves text out, which shows where the numbers are.
    """
    floats, truths = (_load(book, sheet, dtype).to_polars() for dtype in ("float", "boolean"))
    return pl.DataFrame(
        column.set(truth.is_null() | text.is_in(["true", "false"]), None)
        for column, truth, text in zip(floats, truths, shown, strict=True)
    )


def _dataset(
    shown: pl.DataFrame, numbers: pl.DataFrame, spans: pl.DataFrame | None, request: Request
) -> Dataset:
    if spans is not None:
        shown = _with_times(shown, spans, request)
    layout = _layout(shown, request)
    request = with_roles(request, layout)
    below = zip(shown[layout.header_end :], numbers[layout.header_end :], strict=True)
    mark = request.options.decimal_mark or "."
    frame = pl.DataFrame({str(k): _spelled(*column, mark) for k, column in enumerate(below)})
    frame = frame.with_columns(pl.int_range(pl.len()).add(layout.header_end + 1).alias(LINE))
    (frame,) = data_rows(iter([frame]), layout, request)
    table = to_table(frame, layout, request)
    kept = numbers[frame[LINE] - 1]
    exact = {name: kept.to_series(k) for k, name in enumerate(layout.names)}
    return to_dataset(replace(table, unit="row", numbers=exact), request, conventions_for(request))


def _with_times(shown: pl.DataFrame, spans: pl.DataFrame, request: Request) -> pl.DataFrame:
    """Times and durations as hours, minutes and seconds, in place of the dates that they came as.

    ``spans`` has the days that Excel holds for each cell with the format of a date or time.
    """
    with warnings.catch_warnings(action="ignore"):
        layout = _layout(shown, request)
    dates = {names.fold(name) for name, kind in (request.types or {}).items() if kind == "date"}
    in_seconds = {
        names.fold(column.name)
        for column in (request.schema.columns if request.schema else ())
        if any(map(is_duration, column.notation.written))
    }
    for name, text, span in zip(map(names.fold, layout.names), shown, spans, strict=False):
        longest: Any = span[layout.header_end :].abs().max()
        if longest is not None and longest < LONGEST_DURATION and name not in dates:
            times = pl.Series(
                text.name, [_spelled_time(s, name in in_seconds) for s in span], pl.String
            )
            shown = shown.with_columns(times.fill_null(text))
            if longest and request.types is None and (span.dt.total_seconds() % 86_400 == 0).all():
                message = f"read the column {names.shown(name)} as durations, in hours"
                advice = "if it holds dates before 1914, save them as text"
                warnings.warn(f"{message}; {advice}", RuleWarning, stacklevel=2)
    return shown


def _spelled_time(span: timedelta | None, in_seconds: bool) -> str | None:
    """Spell a time as a clock, which is read in hours, or with days, which is read in seconds."""
    if span is None:
        return None
    if in_seconds:
        return f"{span.days} days {span % timedelta(days=1)}"
    hours, rest = divmod(abs(span), timedelta(hours=1))
    return f"{'-' * (span.days < 0)}{hours:02}{str(rest)[1:]}"


def _spelled(text: pl.Series, numbers: pl.Series, mark: str) -> pl.Series:
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
    digits = numbers.cast(pl.String).str.strip_suffix(".0").str.replace(".", mark, literal=True)
    return digits.fill_null(text)
