"""Lines of a delimited file to rows of cells, each with its line number.

Polars splits the blocks in which every line is one well-formed row. It overlooks short rows and
loses line numbers, so the other blocks go through the ``csv`` module.
"""

import csv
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
    blocks = (block.split("\n")[:-1] for block in later)
    while lines := pending or next(blocks, []):
        frame, used, pending = _split_plain(lines, layout), len(lines), []
        if frame is None:
            reader = _Reader(lines, blocks, start, layout)
            frame = reader.frame()
            used, pending = reader.position, lines[reader.position :]
        yield frame.with_columns(pl.col(LINE) + start)
        start += used


def _schema(layout: Layout) -> dict[str, type[pl.DataType]]:
    return {str(position): pl.String for position in range(len(layout.names))}


def _split_plain(lines: list[str], layout: Layout) -> pl.DataFrame | None:
    delimiter = rf"\x{ord(layout.delimiter):02x}"
    quoted = r'"(?:[^"]|"")*"'
    cell = f'(?:{quoted}|[^"{delimiter}]*)'
    rows = pl.DataFrame({"text": lines}).with_row_index(LINE)
    rows = rows.filter(pl.col("text").str.strip_chars() != "")
    text = rows["text"]
    if rows.is_empty() or layout.delimiter == " ":
        return None
    if text.str.contains('"', literal=True).any():
        well_formed = text.str.contains(f"^{cell}(?:{delimiter}{cell})*$").all()
        if layout.quotes == "text" or not well_formed:
            return None
        text = text.str.replace_all(quoted, "")
    if (text.str.count_matches(layout.delimiter, literal=True) != len(layout.names) - 1).any():
        return None
    cells = pl.read_csv(
        ("\n" + rows["text"].str.join("\n").item()).encode(),
        skip_lines=1,  # or Polars would take a cell's first bytes for a file signature
        has_header=False,
        separator=layout.delimiter,
        schema=_schema(layout),
    )
    return cells.with_columns(rows[LINE].cast(pl.Int64))


class _Reader:
    """Reads the records that start in ``lines``, which grows if the last one runs past them."""

    def __init__(
        self, lines: list[str], blocks: Iterator[list[str]], start: int, layout: Layout
    ) -> None:
        self.lines, self.blocks, self.start, self.layout = lines, blocks, start, layout
        self.position = 0
        self.record_length = 0

    def frame(self) -> pl.DataFrame:
        rows, offsets, end = [], [], len(self.lines)
        records = self._parse(self, strict=True)
        while (offset := self.position) < end:
            cells = self._next_record(records)
            line = self.lines[offset].strip(f" \t\x1a\xa0{self.layout.delimiter}")
            is_decoration = len(cells) == 1 < len(self.layout.names) and DECORATION.fullmatch(line)
            if line and not is_decoration:
                rows.append(self._fitted(cells, offset))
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
