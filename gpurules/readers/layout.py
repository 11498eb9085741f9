"""What separates the cells of a table, what its columns are called, and where its rows start."""

import csv
import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

from gpurules.encoding.identifiers import is_id_name
from gpurules.errors import InputError, RuleWarning
from gpurules.readers import names
from gpurules.readers.dataset import Request
from gpurules.readers.header import Record, Role, describing, find_header, is_data, usual_width

# A tie goes to the earlier one, since commas also turn up inside numbers and names.
_DELIMITERS = "\t;,|"
_NO_DELIMITER = "\x1f"
_QUOTED_NAMES = re.compile(r'"[^"]*"(?: "[^"]*")+')
SAMPLE_RECORDS = 100
DECORATION = re.compile(
    r"[-+= ]*---[-+= ]*|\(\d+ rows?( affected)?\)|\d+ rows? (selected|in set).*"
)
"""A line that a database's client draws or adds."""


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    """Empty where a column has no name."""
    header: list[str] | None
    """Its cells as they are written, if the file has one."""
    widths: Collection[int]
    """How many cells a row may have. Those that it lacks are the last ones."""
    header_end: int
    """The last line before the rows."""
    quotes: str | None
    roles: Sequence[Role] = ()


def find_delimiter(lines: Sequence[str], request: Request) -> str:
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
    # Spaces, which R and NumPy write, are text unless they part quoted names or even rows.
    widths = {len(record.cells) for record in _sample(lines, request, " ")[1:]}
    are_even = len(widths) == 1 and min(widths) > 1
    return " " if not matches and (are_even or _QUOTED_NAMES.fullmatch(lines[0])) else _NO_DELIMITER


def find_layout(lines: Sequence[str], delimiter: str, request: Request) -> Layout:
    """Read the layout off the first lines. Names known to be in the header help to find it."""
    return _layout(_sample(lines, request, delimiter), delimiter, request)


def grid_layout(rows: Sequence[Sequence[str | None]], request: Request) -> Layout:
    """The same for the first rows of a sheet, whose cells are already apart."""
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
    """R leaves their column out of the header."""
    starts = {row.cells[0] for row in rows}
    are_fractions = any(re.fullmatch(r"-?\d*[.,]\d+", start) for start in starts)
    return len(starts) == len(rows) and not are_fractions and not is_id_name(columns[0])


def _widths(rows: Sequence[Record], named: int, widths: set[int]) -> Collection[int]:
    """Any, if the writer leaves out empty cells at the end. A few short rows are damage."""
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
