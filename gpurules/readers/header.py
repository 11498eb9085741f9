"""Which of a table's first records names the columns, and which only describe them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from gpurules.encoding.identifiers import is_phrase
from gpurules.encoding.strings.columns import is_value
from gpurules.encoding.strings.words import NO_VALUE
from gpurules.readers import names

_MOST_DESCRIBING = 3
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


@dataclass(frozen=True)
class Record:
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def matches(self, wanted: Collection[str]) -> int:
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
    """Leave out what follows a complete row without a blank line between: that is data."""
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
    """How many records under the header are no data, and the roles that they give the columns."""
    if roles := _orange_roles(header, below):
        return roles
    for count in range(min(_MOST_DESCRIBING, len(below) - 1), 0, -1):
        if all(_describes(record, below[count:]) for record in below[:count]):
            return count, []
    return 0, []


def _describes(record: Record, below: Sequence[Record]) -> bool:
    """It names types, or has words such as units above numbers and nothing that is data."""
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
    """Orange writes a row of types, and one of flags that may be blank."""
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
        own = set(" ".join(flags[position : position + 1]).split())
        if own & {"class", "c"}:
            roles.append("target")
        elif own & {"meta", "m", "ignore", "i", "weight", "w"}:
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
        yield cell, [own for own in column if own.lower() not in NO_VALUE]


def _are_values(column: Sequence[str]) -> bool:
    some = column[-10:]
    return 2 * sum(map(is_value, some)) > len(some)
