"""Lines of a delimited file to rows of cells, each with its line number.

Polars splits the blocks in which every row is well formed and whole. It takes any quoting and
names no line, so the other blocks go through the ``csv`` module.
"""

import csv
import io
from collections.abc import Iterator

import polars as pl

from gpurules.errors import InputError
from gpurules.readers import limits
from gpurules.readers.layout import DECORATION, Layout

LINE = "line"


def split_rows(first: list[str], later: Iterator[str], layout: Layout) -> Iterator[pl.DataFrame]:
    """Frames of the columns "0", "1", ... and ``LINE``, from a list of lines and later blocks."""
    start = layout.header_end + 1
    pending = first[layout.header_end :]
    later_lines = (block.split("\n")[:-1] for block in later)
    while block := "\n".join([*pending, ""]) or next(later, ""):
        lines = pl.Series([block]).str.split("\n")[0][:-1]
        frame, used = _split_plain(lines, layout)
        frames, pending = [frame.with_columns(pl.col(LINE) + start)], []
        start += used
        if used < len(lines):
            reader = _Reader(lines[used:].to_list(), later_lines, start, layout)
            frames.append(reader.frame().with_columns(pl.col(LINE) + start))
            start, pending = start + reader.position, reader.lines[reader.position :]
        yield pl.concat(frames)


def _schema(layout: Layout) -> dict[str, type[pl.DataType]]:
    return {str(position): pl.String for position in range(len(layout.names))}


def _split_plain(lines: pl.Series, layout: Layout) -> tuple[pl.DataFrame, int]:
    """The rows that need no second look, and how many of the first lines they take."""
    nothing = pl.DataFrame(schema=_schema(layout) | {LINE: pl.Int64}), 0
    delimiter = rf"\x{ord(layout.delimiter):02x}"
    cell = f'[^"{delimiter}]*'
    cell = cell if layout.quotes == "text" else f'(?:"(?:[^"]|"")*"|{cell})'
    n_quotes = lines.str.count_matches('"', literal=True)
    rows, used = lines.to_frame("text").with_row_index(LINE), len(lines)
    # In TSV, a quote that joins lines may be a stray one, which `_Reader` looks into.
    if (n_quotes % 2).sum() and layout.delimiter != "\t":
        rows, used = _joined(rows, n_quotes)
    if len(layout.names) > 1:  # Otherwise a blank line is a row whose one cell is empty.
        rows = rows.filter(pl.col("text").str.contains(rf"\S|{delimiter}"))
    if rows.is_empty() or layout.delimiter == " ":
        return nothing
    if n_quotes.sum() and not rows["text"].str.contains(f"^{cell}(?:{delimiter}{cell})*$").all():
        return nothing
    cells = _whole_rows(rows.select("text"), layout)
    return nothing if cells is None else (cells.with_columns(rows[LINE].cast(pl.Int64)), used)


def _joined(lines: pl.DataFrame, n_quotes: pl.Series) -> tuple[pl.DataFrame, int]:
    """Each record as one text, up to one whose quote stays open, and the lines that they take."""
    is_last = n_quotes.cum_sum() % 2 == 0
    used = int(is_last.arg_true()[-1]) + 1 if is_last.any() else 0
    record = (is_last.cum_sum() - is_last)[:used].alias("record")
    records = lines[:used].group_by(record, maintain_order=True)
    return records.agg(pl.first(LINE), pl.col("text").str.join("\n")), used


def _whole_rows(records: pl.DataFrame, layout: Layout) -> pl.DataFrame | None:
    """None unless every record has a cell for each column."""
    # Polars refuses a long row but fills up a short one, which then loses this last cell.
    ending, text = f'{layout.delimiter}"end"\n', io.BytesIO()
    text.write(b"\n")  # or Polars would take a cell's first bytes for a file signature
    records.write_csv(text, include_header=False, quote_style="never", line_terminator=ending)
    try:
        cells = pl.read_csv(
            text.getvalue(),
            skip_lines=1,
            has_header=False,
            separator=layout.delimiter,
            schema=_schema(layout) | {"end": pl.String},
        )
    except (pl.exceptions.ComputeError, pl.exceptions.SchemaError):
        return None
    return cells.drop("end") if cells["end"].count() == len(records) else None


class _Reader:
    """Reads the records that start in ``lines``, which grows if the last one runs past them."""

    def __init__(
        self, lines: list[str], blocks: Iterator[list[str]], start: int, layout: Layout
    ) -> None:
        self.lines, self.blocks, self.start, self.layout = lines, blocks, start, layout
        self.position = 0
        self.record_length = 0

    def frame(self) -> pl.DataFrame:
        rows, offsets, end, width = [], [], len(self.lines), len(self.layout.names)
        records = self._parse(self, strict=True)
        while (offset := self.position) < end:
            cells = self._next_record(records)
            line = self.lines[offset].strip(f" \t\x1a\xa0{self.layout.delimiter}")
            is_blank = len(cells) < 2 or self.layout.delimiter == " "
            if width > 1 and (DECORATION.fullmatch(line) and len(cells) == 1 if line else is_blank):
                continue
            rows.append(self._fitted(cells, offset) if line else [""] * width)
            offsets.append(offset)
        schema = _schema(self.layout)
        frame = pl.DataFrame(rows, schema=schema, orient="row")
        return frame.with_columns(pl.Series(LINE, offsets, pl.Int64))

    def _next_record(self, records: Iterator[list[str]]) -> list[str]:
        offset, self.record_length = self.position, 0
        if self.layout.quotes == "text":
            return next(self)[:-1].split(self.layout.delimiter)
        try:
            cells = next(records)
        except csv.Error:
            self.position = offset + 1
            return self._loosely_quoted(offset)
        if self.position > offset + 1 and self.layout.quotes is None:
            self._refuse_joined_rows(offset)
        return cells

    def _refuse_joined_rows(self, offset: int) -> None:
        """In TSV that was never quoted, two stray quotes would swallow the rows between them."""
        tabs = len(self.layout.names) - 1
        spanned = self.lines[offset : self.position]
        if self.layout.delimiter == "\t" and all(line.count("\t") == tabs for line in spanned):
            raise InputError(
                f"line {self.start + offset}: a quote joins {len(spanned)} lines that each look "
                "like a row; give --quotes text if they are rows, or --quotes csv if they are one"
            )

    def __iter__(self) -> "_Reader":
        return self

    def __next__(self) -> str:
        if self.position == len(self.lines):
            self.lines.extend(next(self.blocks))
        line = self.lines[self.position] + "\n"
        self.position += 1
        self.record_length += len(line)
        if self.record_length > limits.MAX_LINE_LENGTH:
            raise csv.Error
        return line

    def _parse(self, lines: Iterator[str], *, strict: bool) -> Iterator[list[str]]:
        delimiter = self.layout.delimiter
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    def _loosely_quoted(self, offset: int) -> list[str]:
        """One line whose quotes break the rules, if there is no doubt where its cells end."""
        line = self.lines[offset]
        if self.layout.delimiter == "\t":  # many writers of TSV never quote
            return line.split("\t")
        if line.count('"') % 2 == 0:
            return next(self._parse(iter([line]), strict=False))
        raise InputError(
            f"line {self.start + offset}: a quote is not closed where its cell ends, or not within "
            f'{limits.MAX_LINE_LENGTH:,} characters; a quote inside a quoted cell is written ""'
        )

    def _fitted(self, cells: list[str], offset: int) -> list[str]:
        width = len(self.layout.names)
        if len(cells) == width:
            return cells
        if len(cells) in self.layout.widths:
            return cells + [""] * (width - len(cells))
        width = len(self.layout.header or self.layout.names)
        model = (
            f"the header on line {self.layout.header_end}"
            if self.layout.header
            else "the first row"
        )
        advice = (
            f"a cell that holds {self.layout.delimiter!r} needs quotes"
            if len(cells) > width
            else "a missing value needs its delimiter too"
        )
        raise InputError(
            f"line {self.start + offset} has {len(cells)} cell(s), but {model} has {width}; "
            f"{advice} (see also --delimiter, --header-line)"
        )
