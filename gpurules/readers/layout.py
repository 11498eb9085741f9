"""What separates the cells of a table, what its columns are called, and where its rows start."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Literal

from gpurules.encoding.strings.columns import is_value
from gpurules.encoding.strings.words import NO_VALUE
from gpurules.encoding.tables.identifiers import is_id_name, is_phrase
from gpurules.errors import InputError, RuleWarning
from gpurules.readers import names
from gpurules.readers.dataset import Request

_MOST_DESCRIBING = 3
"""At most this many rows of types or units are looked for under the header."""
_TYPE = re.compile(
    r"(?i)(?:nullable\(|lowcardinality\(|<)*(?:u?int(?:eger)?|(?:big|small|tiny)int|long|float|real"
    r"|double(?: precision)?|dbl|decimal|num(?:eric|ber)?|bool(?:ean)?|lgl|str(?:ing)?|text|object"
    r"|n?(?:var)?char(?:acter)?|chr|date(?:time)?|time(?:stamp)?|categor(?:y|ical)|factor|fct"
    r"|nominal|ordinal|discrete|continuous)\d*(?:[(\[].*)?[)>]*|[-+=: ]*---[-+=: ]*"
)
"""A column's type, or the line that databases draw under its name."""
_ORANGE_TYPE = re.compile(r"[cdst]?|continuous|discrete|string|text|time|\S+( \S+)+")
_ORANGE_FLAGS = re.compile(r"(?:(?:class|meta|ignore|weight|[cmiw]|\S+=\S*)(?: |$))*")

Role = Literal["target", "drop", "category", "feature"]
# A tie goes to the earlier delimiter, since commas also turn up inside numbers and names.
_DELIMITERS = "\t;,|"
_NO_DELIMITER = "\x1f"
_QUOTED_NAMES = re.compile(r'"[^"]*"(?: "[^"]*")+')
SAMPLE_RECORDS = 100
DECORATION = re.compile(
    r"[-+= ]*---[-+= ]*|\(\d+ rows?( affected)?\)|\d+ rows? (selected|in set).*"
)
"""A line that a database's client draws or adds."""


@dataclass(frozen=True)
class Record:
    """One row of cells, which may span several lines."""

    first_line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def matches(self, wanted: Collection[str]) -> int:
        """How many of the wanted column names are among the cells."""
        return len(set(wanted).intersection(map(names.fold, self.cells))) if wanted else 0


def usual_width(records: Sequence[Record]) -> int:
    counts = Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (counts[width], width))


def find_header(records: Sequence[Record], wanted: Collection[str]) -> Record:
    """The record with the wanted names or else the first that is too full to be a title."""
    width = usual_width(records)
    named = max(
        _possible_headers(records, width),
        key=lambda record: (record.matches(wanted), len(record.cells) == width),
    )
    if named.matches(wanted):
        return named
    fullest = max(len(record.filled) for record in records if len(record.cells) == width)
    return next(record for record in records if 2 * len(record.filled) > fullest)


def _possible_headers(records: Sequence[Record], width: int) -> list[Record]:
    """The records that could be the header. Those right under a complete row are data."""
    possible: list[Record] = []
    in_table, previous = False, 0
    for record in records:
        in_table = in_table and record.first_line == previous + 1
        if not in_table:
            possible.append(record)
        in_table = in_table or len(set(record.filled)) >= width > 1
        previous = record.last_line
    return possible


def is_data(header: Record, below: Sequence[Record], wanted: Collection[str]) -> bool:
    """Whether what would be the header is a row like those below it."""
    values, recurring, phrases = [], 0, 0
    for cell, column in _above_columns(header, below):
        if cell.lower() in NO_VALUE:
            continue
        if cell not in column and names.fold(cell) in wanted:
            return False
        if not _are_values(column) and column:
            recurring += cell in column
            phrases += is_phrase(cell)
        elif is_value(cell):
            values.append(cell)
        elif column:
            return False
    if not header.matches(wanted) and any(map(names.is_positional, wanted)):
        return bool(values or recurring)
    # pandas numbers the columns of an array, and years are names too.
    steps = {int(b) - int(a) for a, b in pairwise(values) if (a + b).isdecimal() and len(a + b) < 9}
    if not below or (steps == {1} and not recurring):
        return False
    return bool(values) or (recurring > 0 and recurring + phrases > 1)


def describing(header: Record, below: Sequence[Record]) -> tuple[int, list[Role]]:
    """How many records under the header describe the columns, and the roles that they give."""
    if roles := _orange_roles(header, below):
        return roles
    for count in range(min(_MOST_DESCRIBING, len(below) - 1), 0, -1):
        if all(_describes(record, below[count:]) for record in below[:count]):
            return count, []
    return 0, []


def _describes(record: Record, below: Sequence[Record]) -> bool:
    """Whether a record names types, or has no data but words, such as units, above numbers."""
    above_values = above_categories = 0
    for cell, column in _above_columns(record, below):
        if cell in column or is_value(cell):
            return False
        if _are_values(column):
            above_values += cell.lower() not in NO_VALUE
        else:
            above_categories += 2 * len(set(column)) <= len(column) > 0
    are_types = all(map(_TYPE.fullmatch, record.filled))
    if are_types and (len(record.filled) > 1 or "---" in record.filled[0]):
        return True
    return above_values > 0 and above_values + above_categories > 1


def _orange_roles(header: Record, below: Sequence[Record]) -> tuple[int, list[Role]] | None:
    """`describing` for Orange, which writes a row of types, and one of flags that may be blank."""
    if (
        len(below) < 2
        or sum(not _ORANGE_TYPE.fullmatch(c) for c in below[0].cells) > len(below[0].cells) // 4
    ):
        return None
    types, flags = below[0].cells, below[1].cells
    if below[1].first_line == header.last_line + 3 and any(" " not in t for t in below[0].filled):
        count, flags = 1, []
        if len(below[0].filled) < len(header.cells) or _are_like_data(below[0], below[1:]):
            return None
    elif all(map(_ORANGE_FLAGS.fullmatch, flags)) and re.search(
        "class|meta|ignore", " ".join(flags)
    ):
        count = 2
    else:
        return None
    roles: list[Role] = []
    for position, kind in enumerate(types):
        flagged = set(" ".join(flags[position : position + 1]).split())
        if flagged & {"class", "c"}:
            roles.append("target")
        elif flagged & {"meta", "m", "ignore", "i", "weight", "w"}:
            roles.append("drop")
        else:
            roles.append("category" if kind in ("d", "discrete") or " " in kind else "feature")
    return count, roles


def _are_like_data(record: Record, below: Sequence[Record]) -> bool:
    return all(cell in column or " " in cell for cell, column in _above_columns(record, below))


def _above_columns(record: Record, below: Sequence[Record]) -> Iterator[tuple[str, list[str]]]:
    """Each cell with the known cells under it. Joined files repeat their header."""
    rows = [row.cells for row in below if row.cells != record.cells]
    for position, cell in enumerate(record.cells):
        column = (row[position] for row in rows if position < len(row))
        yield cell, [value for value in column if value.lower() not in NO_VALUE]


def _are_values(column: Sequence[str]) -> bool:
    last = column[-10:]
    return 2 * sum(map(is_value, last)) > len(last)


@dataclass(frozen=True)
class Layout:
    """How a file's table is laid out."""

    delimiter: str
    names: list[str]
    """The name of each column, or an empty string if it has none."""
    header: list[str] | None
    """The header's cells as they are written, if the file has a header."""
    widths: Collection[int]
    """How many cells a row may have. Those that it lacks are the last ones."""
    header_end: int
    """The last line before the rows."""
    quotes: str | None
    roles: Sequence[Role] = ()


def find_delimiter(lines: Sequence[str], request: Request) -> str:
    """The delimiter that makes the first lines look most like a table with the wanted columns."""
    # By default the csv module refuses a cell of 128 kB, which a document can exceed.
    csv.field_size_limit(2**31 - 1)
    options, wanted = request.options, _wanted(request)
    if given := options.separator or ("\t" if options.format == "tsv" else None):
        return given
    samples = {delimiter: _sample(lines, request, delimiter) for delimiter in _DELIMITERS}
    fits = {d: _fit(records, wanted) for d, records in samples.items() if records}
    if not fits:
        return _DELIMITERS[0]
    best = max(fits, key=fits.__getitem__)
    matches, has_several, _ = fits[best]
    if has_several:
        return best
    # R and NumPy separate cells by spaces. That is believed only if the header is quoted names,
    # or all the rows then have the same width.
    first, *widths = (len(record.cells) for record in _sample(lines, request, " ") or samples[best])
    are_even = len(set(widths)) == 1 and widths[0] > 1 and (first > 1 or widths[0] == 2)
    return " " if not matches and (are_even or _QUOTED_NAMES.fullmatch(lines[0])) else _NO_DELIMITER


def find_layout(lines: Sequence[str], delimiter: str, request: Request) -> Layout:
    """Read the layout off the first lines. Names known to be in the header help to find it."""
    return _layout(_sample(lines, request, delimiter), delimiter, request)


def grid_layout(rows: Sequence[Sequence[str | None]], request: Request) -> Layout:
    """Read the layout off the first rows of a sheet, whose cells are already separate."""
    numbered = islice(enumerate(rows, 1), (request.options.header_line or 1) - 1, None)
    records = (Record(n, n, [(cell or "").strip() for cell in row]) for n, row in numbered)
    sample = list(islice((record for record in records if record.filled), SAMPLE_RECORDS))
    return _layout(sample, _NO_DELIMITER, request)


def _layout(records: Sequence[Record], delimiter: str, request: Request) -> Layout:
    options, wanted = request.options, _wanted(request)
    if not records:
        where = f" from line {options.header_line} on" if options.header_line else ""
        raise InputError(f"the file is empty{where}")
    header = records[0] if options.header_line else find_header(records, wanted)
    below = records[records.index(header) + 1 :]
    if options.no_header or (not options.header_line and is_data(header, below, wanted)):
        width = usual_width(records)
        # A row with few cells filled would pass for a title.
        start = next(r for r in records if r is header or (len(r.cells) == width and r.filled[1:]))
        columns = request.positional_names(width)
        widths = _widths(records, width, {width})
        last_title = start.first_line - 1
        if request.keeps_empty_rows:  # Then only a line of another width is a title.
            above = records[: records.index(start)]
            last_title = max((r.last_line for r in above if len(r.cells) not in widths), default=0)
        return Layout(delimiter, columns, None, widths, last_title, options.quotes)
    count, roles = describing(header, below)
    for record in () if roles else below[:count]:
        _warn(f"left out line {record.first_line}, which describes the columns")
    last, below = [header, *below][count], below[count:]
    columns = [names.clean(cell) for cell in header.cells]
    named = max(position for position, name in enumerate(columns) if name) + 1
    widths = {named, len(columns)}
    if (extra := _shared_width(below) - len(columns)) > 0:
        if not any(any(row.cells[len(columns) :]) for row in below):
            columns += [""] * extra
        elif extra == 1 and _has_row_names(columns, below):
            columns, widths = ["", *columns], set()
            if any(row.cells[0] != str(number) for number, row in enumerate(below, 1)):
                _warn("left out the first column as row names, since the header is one name short")
        else:
            _warn(f"the header names {named} columns, but the rows have {len(columns) + extra}")
            columns += [""] * extra
    names.check_size(len(columns))
    columns = names.distinct(columns, request.targets)
    allowed = _widths(below, named, {*widths, len(columns)})
    return Layout(delimiter, columns, header.cells, allowed, last.last_line, options.quotes, roles)


def _shared_width(rows: Sequence[Record]) -> int:
    """The number of cells that nine rows in ten have, or 0."""
    width = usual_width(rows) if rows else 0
    return width if 10 * sum(len(row.cells) == width for row in rows) >= 9 * len(rows) else 0


def _has_row_names(columns: Sequence[str], rows: Sequence[Record]) -> bool:
    """Whether the rows start with names, whose column R leaves out of the header."""
    starts = {row.cells[0] for row in rows}
    are_fractions = any(re.fullmatch(r"-?\d*[.,]\d+", start) for start in starts)
    return len(starts) == len(rows) and not are_fractions and not is_id_name(columns[0])


def _widths(rows: Sequence[Record], named: int, widths: set[int]) -> Collection[int]:
    """The numbers of cells that a row may have.

    If many rows are short, the writer leaves out empty cells at the end, so any number will do. A
    few short rows mean that the file is damaged.
    """
    lengths = [len(row.cells) for row in rows]
    short = [k for k, length in enumerate(lengths) if length < named]
    # The two halves of a broken line have one cell more than a row.
    whole = [
        k
        for k in short
        if named + 1 - lengths[k] not in lengths[max(k - 1, 0) : k] + lengths[k + 1 : k + 2]
    ]
    is_habit = len(short) == len(rows) > 1 or len(whole) >= max(2, len(rows) / 20, len(short) / 4)
    return range(1, max(widths) + 1) if is_habit else widths


def _wanted(request: Request) -> set[str]:
    return {names.fold(name) for name in request.names}


def _warn(message: str) -> None:
    warnings.warn(message, RuleWarning, stacklevel=2)


def _sample(lines: Sequence[str], request: Request, delimiter: str) -> list[Record]:
    """The first records that have content, as this delimiter splits them."""
    previous = skipped = (request.options.header_line or 1) - 1
    reader = csv.reader(
        (line + "\n" for line in islice(lines, skipped, None)),
        delimiter=delimiter,
        skipinitialspace=True,
    )
    records: list[Record] = []
    for cells in reader:
        record = Record(previous + 1, skipped + reader.line_num, [c.strip() for c in cells])
        previous = record.last_line
        if record.filled and not (len(cells) == 1 and DECORATION.fullmatch(cells[0])):
            records.append(record)
        if len(records) == SAMPLE_RECORDS:
            break
    return records


def _fit(records: Sequence[Record], wanted: set[str]) -> tuple[int, bool, float]:
    """How much the records look like a table with the wanted columns."""
    header = find_header(records, wanted)
    alike = sum(len(record.cells) == len(header.cells) for record in records)
    return header.matches(wanted), len(header.cells) > 1, alike / len(records)
