"""The features of table columns. Each is a run of items, of which a row has exactly one."""

import datetime
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import Run
from gpurules.encoding.cells import Plain
from gpurules.encoding.thresholds import date_between, number_between
from gpurules.encoding.values import from_microseconds
from gpurules.rules.conditions import Condition, Cut, Equality, Interval, Missing, Threshold, Within
from gpurules.rules.schema import Column


@dataclass(frozen=True)
class RunFeature(ABC):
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
    values: Sequence[Plain]

    @property
    def n_known(self) -> int:
        return len(self.values)

    def _comparison(self, item: int, negated: bool) -> Condition:
        return Equality.of(self.column.name, self.values[item], negated=negated)


@dataclass(frozen=True)
class Ranks(Categories):
    """Ordered categories. The column's order also has those that no training row has."""

    def _comparison(self, item: int, negated: bool) -> Condition:
        order = self.column.notation.order
        last = self.values[item] if item < self.n_known - 1 else order[-1]
        return Cut.at(Threshold.of(self.column.name, last, negated=negated), order)


@dataclass(frozen=True)
class Bins(RunFeature):
    """Ordered bins."""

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
    """The two bins of a column of 0 and 1, named by their values and not by a threshold."""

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
