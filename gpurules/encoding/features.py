"""What the items stand for: terms, the columns of a 0/1 matrix, bins and categories.

A *feature* owns consecutive items, which it numbers from 0, and words each as a condition.
"""

import bisect
import datetime
import itertools
import math
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import Run
from gpurules.encoding.inputs.cells import Plain, from_microseconds
from gpurules.encoding.text.vocabulary import Vocabulary, standing_for
from gpurules.rules.conditions import (
    Condition,
    Cut,
    Equality,
    Interval,
    Missing,
    Presence,
    Substring,
    Threshold,
    Within,
)
from gpurules.rules.schema import Column

_SLACK = 0.05
"""How far from the middle of a gap its threshold may be, as a share of the gap."""

_SECOND = 1_000_000
_TIME_UNITS = (86_400 * _SECOND, 3_600 * _SECOND, 60 * _SECOND, _SECOND, 1_000)


class Feature(Protocol):
    """The items of a vocabulary, of the columns of a 0/1 matrix, or of one table column."""

    @property
    def n_items(self) -> int: ...

    def condition(self, item: int, negated: bool) -> Condition: ...

    def items_of(self, name: str) -> Sequence[int]: ...


@dataclass(frozen=True)
class ColumnNames:
    """The given names, or else ``x0``, ``x1``, ..., which are made only when asked for."""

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
    """The columns of a 0/1 matrix. Each is one item, which a row has or lacks."""

    names: ColumnNames
    without: Sequence[int] = ()
    """The sorted positions of the columns that hold measurements, and so are not flags."""
    order: HostArray | None = None
    """For each item, its position among the flags. None means that the two orders agree."""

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
        """A column's name gives all its terms. Any other gives the terms that contain it."""
        if name == self.column:
            return range(self.n_items)
        return list(standing_for(name, self.vocabulary).tolist())


@dataclass(frozen=True)
class RunFeature(ABC):
    """One column of a table. Its items form a *run*, of which each row has exactly one."""

    column: Column
    has_missing: bool

    @property
    @abstractmethod
    def n_known(self) -> int:
        """The number of items, not counting the one for a missing value."""

    @abstractmethod
    def _comparison(self, item: int, negated: bool) -> Condition: ...

    @property
    def n_items(self) -> int:
        return self.n_known + self.has_missing

    def run(self, start: int) -> Run:
        return Run(start, start + self.n_items, isinstance(self, Bins | Ranks), self.has_missing)

    def condition(self, item: int, negated: bool) -> Condition:
        if item == self.n_known:
            return Missing.of(self.column.name)
        return self._comparison(item, negated)

    def items_of(self, name: str) -> range:
        return range(self.n_items if name == self.column.name else 0)

    def _value(self, number: float) -> float | datetime.datetime:
        return from_microseconds(number) if self.column.type == "date" else number

    def _at_most(self, cut: float, negated: bool) -> Condition:
        return Threshold.of(self.column.name, self._value(cut), negated=negated)


@dataclass(frozen=True)
class Categories(RunFeature):
    """Unordered categories, with an item for each."""

    values: Sequence[Plain]

    @property
    def n_known(self) -> int:
        return len(self.values)

    def _comparison(self, item: int, negated: bool) -> Condition:
        return Equality.of(self.column.name, self.values[item], negated=negated)


@dataclass(frozen=True)
class Ranks(Categories):
    """Ordered categories. The column's order may also list some that no training row has."""

    def _comparison(self, item: int, negated: bool) -> Condition:
        order = self.column.notation.order
        last = self.values[item] if item < self.n_known - 1 else order[-1]
        return Cut.at(Threshold.of(self.column.name, last, negated=negated), order)


@dataclass(frozen=True)
class Bins(RunFeature):
    """Ordered bins of numbers or dates. A bin's condition is a threshold just above it."""

    edges: HostArray
    """``[2, bins]``: the least and the greatest training value of each bin."""

    @property
    def n_known(self) -> int:
        return int(self.edges.shape[1])

    def _comparison(self, item: int, negated: bool) -> Condition:
        if item == self.n_known - 1:
            return self._at_most(math.inf, negated)
        low, high = float(self.edges[1, item]), float(self.edges[0, item + 1])
        choose = date_between if self.column.type == "date" else number_between
        return self._at_most(choose(low, high), negated)


@dataclass(frozen=True)
class YesOrNo(Bins):
    """A column of 0 and 1, whose conditions are worded as ``== 0`` and ``== 1``."""

    def _comparison(self, item: int, negated: bool) -> Condition:
        if item == 0:
            return Equality.of(self.column.name, float(negated))
        return super()._comparison(item, negated)


@dataclass(frozen=True)
class Intervals(RunFeature):
    """The intervals between ``cuts``, as unordered categories. The outer two are open."""

    cuts: Sequence[float]

    @property
    def n_known(self) -> int:
        return len(self.cuts) + 1

    def _comparison(self, item: int, negated: bool) -> Condition:
        if item == 0:
            return self._at_most(self.cuts[0] if self.cuts else math.inf, negated)
        if item == len(self.cuts):
            return self._at_most(self.cuts[-1], not negated)
        interval = Interval(self._value(self.cuts[item - 1]), self._value(self.cuts[item]))
        return Within.of(self.column.name, interval, negated=negated)


def runs_of(features: Sequence[Feature]) -> tuple[Run, ...]:
    """Return the run of each table column, when the features' items are numbered end to end."""
    starts = itertools.accumulate((feature.n_items for feature in features), initial=0)
    placed = zip(features, starts, strict=False)
    return tuple(feature.run(start) for feature, start in placed if isinstance(feature, RunFeature))


def shortest_near(target: float, tolerance: float) -> float:
    """Return the number with the fewest significant digits within ``tolerance`` of ``target``."""
    if abs(target) <= tolerance:
        return 0.0
    roundings = (float(f"{target:.{decimals}e}") for decimals in range(16))
    return next((number for number in roundings if abs(number - target) <= tolerance), target)


def number_between(low: float, high: float) -> float:
    """Return a short threshold ``t`` near the middle of a gap, such that ``low <= t < high``."""
    if high == math.inf:
        return 0.0 if low in (-math.inf, 0) else low
    if low == -math.inf:
        below = max(high - max(abs(high), 1), -sys.float_info.max)
        return number_between(below, high) if below < high else low
    # Each end is halved first, so that the sum cannot overflow.
    cut = shortest_near(low / 2 + high / 2, (high / 2 - low / 2) * (2 * _SLACK))
    # NumPy and SQL engines round a literal to float32 to compare it with a float32 column.
    with np.errstate(over="ignore"):
        rounds_up = np.array([low, cut], np.float32).tolist() == [low, high]
    return cut if low <= cut < high and not rounds_up else low + 0.0


def date_between(low: float, high: float) -> float:
    """Return a round time between two dates: the start of a day, hour, minute or second."""
    middle = (int(low) + int(high)) // 2
    cuts = (float(middle - middle % unit) for unit in _TIME_UNITS)
    return next((cut for cut in cuts if low <= cut < high), low)
