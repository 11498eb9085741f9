"""What a model must know about its input in order to test conditions on new data."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, TypeAlias

from gpurules.rules.tokeniser import Tokeniser

ColumnType: TypeAlias = Literal["flag", "number", "category", "boolean", "date", "text"]
"""A ``flag`` is present where it is not zero. A ``date`` is a datetime without a zone, in UTC."""


@dataclass(frozen=True, slots=True)
class Notation:
    """What training settled about how a column's values are written."""

    missing: tuple[str, ...] = ()
    """Spellings of missing. A number or date among them is missing however it is stored."""
    literal: tuple[str, ...] = ()
    """Categories that would otherwise be read as missing, or as one another."""
    decimal_mark: Literal[".", ","] | None = None
    unit: str | None = None
    """A currency, ``%``, a unit such as ``kg``, or ``clock`` for times of day, held as hours."""
    date_order: Literal["dmy", "mdy"] | None = None
    last_year: int | None = None
    """The latest year that two digits stand for."""
    written: tuple[str, ...] = ()
    """The forms of the cells in training, such as ``$#`` or ``%d/%m/%Y``, which the exports read.

    A column that held typed values or plain numbers has none. See `encoding.strings.forms`.
    """
    order: tuple[str, ...] = ()
    """The categories of an ordered column, from the lowest."""

    def joined(self, other: "Notation") -> "Notation":
        """Merge two notations. Forms and words for missing add up, and otherwise this one wins."""
        merged: dict[str, Any] = {name: value for name, value in asdict(self).items() if value}
        merged["missing"] = tuple(dict.fromkeys((*self.missing, *other.missing)))
        merged["written"] = tuple(sorted({*self.written, *other.written}))
        return replace(other, **merged)


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type: ColumnType
    position: int | None = None
    """Where the column is in input that has no column names."""
    notation: Notation = Notation()


@dataclass(frozen=True)
class Schema:
    """The input of a model: documents, or columns (a matrix, an array or a table)."""

    kind: Literal["text", "columns"]
    columns: tuple[Column, ...] = ()
    """The columns that the rules mention. The others are left out, as there may be millions."""
    width: int | None = None
    """How many columns input without column names must have."""
    tokeniser: Tokeniser | None = None
    text_column: str | None = None
    """The name of the column that held the documents, if text was read from a table."""
    strings: Literal["exact", "tidied"] = "exact"
    """Whether a category must be spelled exactly, or may be padded or a new word for missing."""


def orders_of(columns: Iterable[Column]) -> dict[str, tuple[str, ...]]:
    """The categories of each ordered column."""
    return {column.name: column.notation.order for column in columns if column.notation.order}
