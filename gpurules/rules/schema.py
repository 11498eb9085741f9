"""What a model must know about its input in order to test conditions on new data."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from gpurules.rules.tokeniser import Tokeniser

ColumnType: TypeAlias = Literal["flag", "number", "category", "boolean", "date", "text"]
"""A ``flag`` is present where it is not zero. A ``date`` is a datetime without a zone, in UTC."""


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type: ColumnType
    position: int | None = None
    """Where the column is in input that has no column names."""


@dataclass(frozen=True)
class Schema:
    """The input of a model: documents, or columns (a matrix, an array or a table)."""

    kind: Literal["text", "columns"]
    columns: tuple[Column, ...] = ()
    """Only the columns that the rules mention: a matrix may have millions."""
    width: int | None = None
    """How many columns input without column names must have."""
    tokeniser: Tokeniser | None = None
    text_column: str | None = None
    """For ``text``: the column of a file or table that held the documents, if any."""
