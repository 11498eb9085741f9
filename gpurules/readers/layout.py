"""Where a delimited file's header is, and what separates its cells."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from gpurules.errors import InputError
from gpurules.readers import names
from gpurules.readers.options import ReadOptions

# A tie goes to the earlier one, since commas also turn up inside numbers and names.
_DELIMITERS = "\t;,|"
_NO_DELIMITER = "\x1f"
SAMPLE_RECORDS = 100


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    """Empty where a column has no name."""
    widths: frozenset[int]
    """How many cells a row may have: some writers end rows, or the header, with delimiters."""
    header_end: int
    """The header's last line."""
    quotes: str | None


@dataclass(frozen=True)
class _Record:
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def find_layout(lines: Sequence[str], wanted: Sequence[str], options: ReadOptions) -> Layout:
    """Read the layout off the first lines. Names known to be in the header help to find it."""
    # By default the csv module refuses a cell of 128 kB, which a document can exceed.
    csv.field_size_limit(2**31 - 1)
    skipped = (options.header_line or 1) - 1
    folded = {names.fold(name) for name in wanted}
    given = options.separator or ("\t" if options.format == "tsv" else None)
    delimiter = given or _find_delimiter(lines, skipped, folded)
    records = _sample(lines, skipped, delimiter)
    header = _header(records, folded, options)
    columns = _column_names(header)
    widths = {len(columns), len(header.cells), max(_usual_width(records), len(columns))}
    return Layout(delimiter, columns, frozenset(widths), header.last_line, options.quotes)


def grid_layout(
    rows: Sequence[Sequence[str | None]], wanted: Sequence[str], options: ReadOptions
) -> Layout:
    """The same for the first rows of a sheet, whose cells are already apart."""
    numbered = islice(enumerate(rows, 1), (options.header_line or 1) - 1, None)
    records = (_Record(n, n, [(cell or "").strip() for cell in row]) for n, row in numbered)
    sample = list(islice((record for record in records if record.filled), SAMPLE_RECORDS))
    header = _header(sample, {names.fold(name) for name in wanted}, options)
    columns = _column_names(header)
    columns += [""] * (len(header.cells) - len(columns))
    return Layout(_NO_DELIMITER, columns, frozenset([len(columns)]), header.last_line, None)


def _header(records: Sequence[_Record], wanted: set[str], options: ReadOptions) -> _Record:
    if not records:
        where = f" from line {options.header_line} on" if options.header_line else ""
        raise InputError(f"the file is empty{where}")
    return records[0] if options.header_line else _find_header(records, wanted)


def _sample(lines: Sequence[str], skipped: int, delimiter: str) -> list[_Record]:
    reader = csv.reader(
        (line + "\n" for line in islice(lines, skipped, None)),
        delimiter=delimiter,
        skipinitialspace=True,
    )
    records: list[_Record] = []
    previous = skipped
    for cells in reader:
        record = _Record(previous + 1, skipped + reader.line_num, [c.strip() for c in cells])
        previous = record.last_line
        if record.filled:
            records.append(record)
        if len(records) == SAMPLE_RECORDS:
            break
    return records


def _find_delimiter(lines: Sequence[str], skipped: int, wanted: set[str]) -> str:
    samples = {delimiter: _sample(lines, skipped, delimiter) for delimiter in _DELIMITERS}
    fits = {d: _fit(records, wanted) for d, records in samples.items() if records}
    if not fits:
        return _DELIMITERS[0]
    best = max(fits, key=fits.__getitem__)
    if len(_find_header(samples[best], wanted).cells) > 1:
        return best
    return _NO_DELIMITER  # one column, so its commas are text


def _fit(records: Sequence[_Record], wanted: set[str]) -> tuple[int, bool, float]:
    """How much the records look like a table with the wanted columns."""
    header = _find_header(records, wanted)
    alike = sum(len(record.cells) == len(header.cells) for record in records)
    return _matches(header, wanted), len(header.cells) > 1, alike / len(records)


def _find_header(records: Sequence[_Record], wanted: set[str]) -> _Record:
    """The record with the wanted names or else the first that is too full to be a title."""
    width = _usual_width(records)
    named = max(
        _possible_headers(records, width),
        key=lambda record: (_matches(record, wanted), len(record.cells) == width),
    )
    if _matches(named, wanted):
        return named
    fullest = max(len(record.filled) for record in records if len(record.cells) == width)
    return next(record for record in records if 2 * len(record.filled) > fullest)


def _possible_headers(records: Sequence[_Record], width: int) -> list[_Record]:
    """Leave out what follows a complete row without a blank line between: that is data."""
    possible: list[_Record] = []
    in_table, previous = False, 0
    for record in records:
        in_table = in_table and record.first_line == previous + 1
        if not in_table:
            possible.append(record)
        in_table = in_table or len(set(record.filled)) >= width > 1
        previous = record.last_line
    return possible


def _matches(record: _Record, wanted: set[str]) -> int:
    return len(wanted.intersection(map(names.fold, record.cells))) if wanted else 0


def _usual_width(records: Sequence[_Record]) -> int:
    counts = Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (counts[width], width))


def _column_names(header: _Record) -> list[str]:
    columns = [names.clean(cell) for cell in header.cells]
    while not columns[-1]:
        columns.pop()
    names.check_size(len(columns))
    try:
        names.check_distinct([name for name in columns if name])
    except InputError as error:
        raise InputError(
            f"line {header.first_line}: {error}; if that is not the header, give --header-line"
        ) from None
    return columns
