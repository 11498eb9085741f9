"""What the items stand for. Each kind of feature numbers its own items from 0."""

import bisect
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.encoding.text.forbidding import standing_for
from gpurules.encoding.text.vocabulary import Vocabulary
from gpurules.rules.conditions import Condition, Presence, Substring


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
    without: Sequence[int] = ()
    """The positions of the columns that are no flags, rising."""
    order: HostArray | None = None
    """For each item, its place among the flags. With None, the items are in that order."""

    @property
    def n_items(self) -> int:
        return self.names.width - len(self.without)

    def condition(self, item: int, negated: bool) -> Condition:
        return Presence.of(self.name_of(item), negated=negated)

    def name_of(self, item: int) -> str:
        place = item if self.order is None else int(self.order[item])
        n_before = bisect.bisect_right(
            range(len(self.without)), place, key=lambda k: self.without[k] - k
        )
        return self.names[place + n_before]

    def items_of(self, name: str) -> range:
        if (position := self.names.position(name)) is None or position in self.without:
            return range(0)
        place = position - bisect.bisect(self.without, position)
        item = place if self.order is None else int(self.item_at[place])
        return range(item, item + 1)

    @cached_property
    def item_at(self) -> HostArray:
        """The inverse of ``order``, as int32."""
        items = np.arange(self.n_items, dtype=np.int32)
        if self.order is not None:
            items[self.order] = items.copy()
        return items


@dataclass(frozen=True)
class Terms:
    """The vocabulary of the documents, or of a table's text column."""

    vocabulary: Vocabulary
    column: str | None = None

    @property
    def n_items(self) -> int:
        return len(self.vocabulary)

    def condition(self, item: int, negated: bool) -> Condition:
        term = self.vocabulary[item]
        if self.vocabulary.tokeniser.analyzer == "char":
            term = Substring(term)
        return Presence.of(term, column=self.column, negated=negated)

    def items_of(self, name: str) -> Sequence[int]:
        """A name stands for every term that would let it back in."""
        if name == self.column:
            return range(self.n_items)
        return list(standing_for(name, self.vocabulary).tolist())
