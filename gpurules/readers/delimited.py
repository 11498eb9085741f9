"""CSV and TSV, as people and spreadsheets save them.

Polars splits the blocks in which every row is well formed and whole. It accepts broken quoting and
cannot name the line of an error, so the other blocks go through the ``csv`` module.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain

import polars as pl

from gpurules.errors import InputError
from gpurules.readers import names
from gpurules.readers.dataset import Dataset, Request
from gpurules.readers.layout import DECORATION, Layout, find_delimiter, find_layout
from gpurules.readers.source import MAX_LINE_LENGTH, Source
from gpurules.readers.table import Table, conventions_for, to_dataset

_TOTAL = r"(?i)^\s*(grand )?(totals?|sum):?\s*$"
_ESCAPED = re.compile(r"""\\([\\'"]|[,;|])""")
LINE = "line"


def datasets(source: Source, request: Request) -> Iterator[Dataset]:
    with closing(source.text_blocks()) as blocks:
        head = next(blocks, "")
        delimiter = find_delimiter(head.split("\n")[:-1], request)
        texts: Iterator[str] = chain([head], blocks)
        if request.options.quotes is None:
            texts = requoted(texts, delimiter)
        lines = next(texts).split("\n")[:-1]
        layout = find_layout(lines, delimiter, request)
        request = with_roles(request, layout)
        _require_text_column(request, layout)
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        conventions = conventions_for(request, point_is_usual=delimiter != ";")
        frames = data_rows(split_rows(lines, texts, layout), layout, request)
        if _has_bare_na(head, delimiter):
            frames = (frame.with_columns(pl.col(pl.String).replace("NA", None)) for frame in frames)
        for frame in frames if request.in_batches else [pl.concat(frames, rechunk=True)]:
            yield to_dataset(to_table(frame, layout, request), request, conventions)


def _require_text_column(request: Request, layout: Layout) -> None:
    """A file of plain documents looks like a CSV without the text column, so advise on that."""
    if not request.targets and list((request.types or {}).values()) == ["text"]:
        found = [name or names.positional(k) for k, name in enumerate(layout.names)]
        try:
            names.resolve(request.names, found)
        except InputError as error:
            raise InputError(
                f"{error}; if each line is a document, give --format fasttext"
            ) from None


def with_roles(request: Request, layout: Layout) -> Request:
    """Add the roles that the file gives its columns, except where the user names the column."""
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
    """Whether the file is R's, in which every string is quoted and so a bare NA is missing."""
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
    """The frames without repeated headers and, in labelled data, without empty rows."""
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
    """Whether a column is empty or a row index, which pandas and R write and can leak the label."""
    counts_up = (unnamed.cast(pl.Int64, strict=False).diff() == 1).sum() > len(unnamed) / 2
    is_index = position == 0 and (counts_up or unnamed.is_unique().all())
    return is_index or (unnamed.fill_null("").str.strip_chars() == "").all()


def _refuse_totals(frame: pl.DataFrame) -> None:
    """Refuse a last row that has numbers and one word, such as Total, which no other row has."""
    *last, line = frame.row(-1)
    cells = pl.Series(last, dtype=pl.String).fill_null("").str.strip_chars()
    words = cells.str.contains(r"\p{L}").arg_true()
    if len(words) == 1 and cells.str.contains(r"\d").any():
        says_total = frame.to_series(words[0]).str.contains(_TOTAL)
        if says_total[-1] and says_total.sum() == 1:
            raise InputError(f"line {line} holds totals, not data; remove it")


def requoted(blocks: Iterable[str], delimiter: str) -> Iterator[str]:
    """Rewrite the quoting of Weka, MySQL and others as that of standard CSV.

    For each block, the style is chosen that puts the most lines in rows of one width.
    """
    n_quotes = 0
    for block in blocks:
        text = _best_reading(block, delimiter, may_start_in_cell=n_quotes % 2 == 1)
        n_quotes += text.count('"')
        yield text


def _best_reading(block: str, delimiter: str, may_start_in_cell: bool) -> str:
    patterns = list(_cell_patterns(block, re.escape(delimiter)))
    if len(patterns) == 1:
        return block
    best, most, n_lines = block, -1, block.count("\n")
    for pattern in patterns:
        text = block if pattern is None else re.sub(pattern, _as_csv, block)
        openings = ("", '"') if may_start_in_cell else ("",)
        if (n_even := max(_even_lines(start + text, delimiter) for start in openings)) > most:
            best, most = text, n_even
        if most == n_lines:
            break
    return best


def _cell_patterns(block: str, delimiter: str) -> Iterator[str | None]:
    """The pattern of a cell in each possible style, the likeliest first. Standard CSV is None."""
    starts, ends = rf"(?<![^\n{delimiter}])", rf"(?=[\n{delimiter}])"
    has_only_escaped = not re.search(r'"(?<!\\")', block)
    if has_only_escaped and re.search(rf"'(?<![^\n{delimiter}]')", block):  # Weka
        yield rf"{starts}'((?:[^'\\\n]|\\.)*+)'{ends}"
    yield None
    if "\\" in block and re.search(rf'\\["{delimiter}]', block):  # MySQL, Spark, R's write.table
        quoted, bare = r'"((?:[^"\\]|\\[\s\S])*+)"', rf'(?!")((?:[^\n\\{delimiter}]|\\.)++)'
        yield rf"{starts}(?:{quoted}|{bare}){ends}"


def _as_csv(cell: re.Match[str]) -> str:
    return '"' + _ESCAPED.sub(r"\1", cell[cell.lastindex or 0]).replace('"', '""') + '"'


def _even_lines(text: str, delimiter: str) -> int:
    """How many lines are in rows of the commonest width.

    If rows were counted instead, a style would gain by breaking up a cell of many lines.
    """
    lines = (line + "\n" for line in text.split("\n"))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    lines_by_width: Counter[int] = Counter()
    while True:
        start = reader.line_num
        try:
            if row := next(reader):
                lines_by_width[len(row)] += reader.line_num - start
        except csv.Error:
            continue
        except StopIteration:
            return max(lines_by_width.values(), default=0)


def split_rows(first: list[str], later: Iterator[str], layout: Layout) -> Iterator[pl.DataFrame]:
    """Split the first lines and the later blocks into frames of "0", "1", ... and ``LINE``."""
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
    """Split well-formed lines with Polars. Return the rows, and how many lines they took."""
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
    """Join the lines of each record, until a quote stays open. Also return how many were used."""
    is_last = n_quotes.cum_sum() % 2 == 0
    used = int(is_last.arg_true()[-1]) + 1 if is_last.any() else 0
    record = (is_last.cum_sum() - is_last)[:used].alias("record")
    records = lines[:used].group_by(record, maintain_order=True)
    return records.agg(pl.first(LINE), pl.col("text").str.join("\n")), used


def _whole_rows(records: pl.DataFrame, layout: Layout) -> pl.DataFrame | None:
    """The cells of the records, or None unless every record has one for each column."""
    # Polars refuses a long row but pads a short one. An extra last cell exposes the short ones.
    ending, text = f'{layout.delimiter}"end"\n', io.BytesIO()
    text.write(b"\n")  # Otherwise Polars may take a cell's start for a file signature.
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
        if self.record_length > MAX_LINE_LENGTH:
            raise csv.Error
        return line

    def _parse(self, lines: Iterator[str], *, strict: bool) -> Iterator[list[str]]:
        delimiter = self.layout.delimiter
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    def _loosely_quoted(self, offset: int) -> list[str]:
        """Split a line whose quotes break the rules, if there is no doubt where its cells end."""
        line = self.lines[offset]
        if self.layout.delimiter == "\t":  # Many writers of TSV never quote.
            return line.split("\t")
        if line.count('"') % 2 == 0:
            return next(self._parse(iter([line]), strict=False))
        raise InputError(
            f"line {self.start + offset}: a quote is not closed where its cell ends, or not within "
            f'{MAX_LINE_LENGTH:,} characters; a quote inside a quoted cell is written ""'
        )

    def _fitted(self, cells: list[str], offset: int) -> list[str]:
        """Pad a short row if the layout allows that, and refuse any other of the wrong width."""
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
