"""What the items stand for. Each kind of feature numbers its own items from 0."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from gpurules.rules.conditions import Condition, Presence
from gpurules.rules.tokeniser import Tokeniser

if TYPE_CHECKING:
    import polars as pl


class Feature(Protocol):
    """Consecutive items: a vocabulary, the columns of a 0/1 matrix, or one table column."""

    @property
    def n_items(self) -> int: ...

    def condition(self, item: int, negated: bool) -> Condition: ...

    def items_of(self, name: str) -> Sequence[int]: ...


@dataclass(frozen=True)
class ColumnNames:
    """The given names, or ``x0``, ``x1``, ... without making a string for every column."""

    width: int
    given: Sequence[str] | None = None

    def __getitem__(self, position: int) -> str:
        return f"x{position}" if self.given is None else self.given[position]

    def position(self, name: str) -> int | None:
        if self.given is not None:
            return self._positions.get(name)
        if re.fullmatch("x(0|[1-9][0-9]{0,18})", name) and int(name[1:]) < self.width:
            return int(name[1:])
        return None

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.given or ())}


@dataclass(frozen=True)
class Flags:
    """The columns of a 0/1 matrix."""

    names: ColumnNames

    @property
    def n_items(self) -> int:
        return self.names.width

    def condition(self, item: int, negated: bool) -> Condition:
        return Presence.of(self.names[item], negated=negated)

    def items_of(self, name: str) -> range:
        return _just(self.names.position(name))


@dataclass(frozen=True)
class Terms:
    """The vocabulary of the documents, or of a table's text column."""

    terms: pl.Series
    tokeniser: Tokeniser
    column: str | None = None

    @property
    def n_items(self) -> int:
        return len(self.terms)

    def condition(self, item: int, negated: bool) -> Condition:
        return Presence.of(self.terms[item], column=self.column, negated=negated)

    def items_of(self, name: str) -> Sequence[int]:
        """A word or phrase also stands for the n-grams that hold it."""
        if name == self.column:
            return range(self.n_items)
        phrase = f" {' '.join(self.tokeniser.fold(name).split())} "
        return (" " + self.terms + " ").str.contains(phrase, literal=True).arg_true().to_list()


def _just(item: int | None) -> range:
    return range(0) if item is None else range(item, item + 1)
