"""The conditions on the value in a table's column."""

import datetime
import math
from typing import Any, Self, final

from gpurules.backends.arrays.device import Array
from gpurules.errors import InputError
from gpurules.rules.conditions.base import AsNumber, Condition, Interval, Scalar, Value
from gpurules.rules.schema import ColumnType
from gpurules.rules.spelling import spell_name, spell_value
from gpurules.rules.words import Line


class _Comparison(Condition):
    """A condition that is written as a name, an operator and a value."""

    value: Scalar

    @classmethod
    def read(cls, line: Line) -> Self | None:
        for op in cls.ops:
            if (name := line.name_before(op)) is not None:
                return cls(name, op, line.word("a value").value())
        return None

    def __str__(self) -> str:
        return f"{spell_name(self.feature)} {self.op} {spell_value(self.value)}"

    def value_suits(self, column_type: ColumnType) -> bool:
        return is_of_type(self.value, column_type)


@final
class Equality(_Comparison):
    """``odor == foul`` and ``odor != foul``."""

    ops = ("==", "!=")

    @classmethod
    def read(cls, line: Line) -> Self | None:
        if line.sees("_ < >") or line.sees("_ ≠"):
            raise InputError("not equal is written !=")
        if (name := line.name_before("=")) is not None:
            return cls.of(name, line.word("a value").value())
        return super().read(line)

    def can_test(self, column_type: ColumnType) -> bool:
        return column_type not in ("flag", "text")

    def holds(self, values: Array, as_number: AsNumber) -> Array:
        return self._signed(values == as_number(self.value), values)


@final
class Threshold(_Comparison):
    """``size <= 1.75`` and ``size > 1.75``."""

    ops = ("<=", ">")

    @classmethod
    def read(cls, line: Line) -> Self | None:
        if any(map(line.sees, ("_ <", "_ >=", "_ ≤", "_ ≥"))) and not line.sees("_ < >"):
            raise InputError("thresholds are written with <= and >, not with < or >=")
        return super().read(line)

    @property
    def above(self) -> bool:
        return self.op == ">"

    @property
    def negated(self) -> bool:
        """Neither ``<=`` nor ``>`` counts as a negation."""
        return False

    def opposite(self) -> Self:
        return self.of(self.feature, self.value, negated=not self.above)

    def can_test(self, column_type: ColumnType) -> bool:
        return column_type in ("number", "date")

    def holds(self, values: Array, as_number: AsNumber) -> Array:
        return values > as_number(self.value) if self.above else values <= as_number(self.value)


@final
class Within(Condition):
    """``size IN (1, 2.5]`` and ``size NOT IN (1, 2.5]``: equality with an `Interval`."""

    ops = Equality.ops
    value: Interval

    @classmethod
    def takes(cls, feature: str, value: Value) -> bool:
        return isinstance(value, Interval)

    @classmethod
    def read(cls, line: Line) -> Self | None:
        negated = line.sees("_ NOT IN")
        if (name := line.name_before("NOT IN" if negated else "IN")) is None:
            return None
        line.expect("(")
        low: Any = line.word("the lower bound").value()
        line.expect(",")
        high: Any = line.word("the upper bound").value()
        if not line.accept("]"):
            line.fail('"]" (IN takes an interval, such as (1, 2], or a set, such as {a, b})')
        return cls.of(name, Interval(low, high), negated=negated)

    def __str__(self) -> str:
        low, high = map(spell_value, self.value)
        return f"{spell_name(self.feature)} {'NOT ' * self.negated}IN ({low}, {high}]"

    def can_test(self, column_type: ColumnType) -> bool:
        return column_type in ("number", "date")

    def value_suits(self, column_type: ColumnType) -> bool:
        # Either end may be open, even between dates.
        pairs = zip(self.value, (-math.inf, math.inf), strict=True)
        ends: list[Any] = [end for end, far in pairs if end != far]
        typed = all(is_of_type(end, column_type) for end in ends)
        return typed and (len(ends) < 2 or ends[0] < ends[1])

    def holds(self, values: Array, as_number: AsNumber) -> Array:
        low, high = map(as_number, self.value)
        return self._signed((values > low) & (values <= high), values)


@final
class Missing(Condition):
    """``age IS MISSING``."""

    ops = ("missing",)

    @classmethod
    def read(cls, line: Line) -> Self | None:
        if (name := line.name_before("IS")) is None:
            return None
        if not line.accept("MISSING"):
            line.fail("MISSING (there is no IS NOT, and a value is compared with == or !=)")
        return cls.of(name)

    def __str__(self) -> str:
        return f"{spell_name(self.feature)} IS MISSING"

    def can_test(self, column_type: ColumnType) -> bool:
        return True

    def holds(self, values: Array, as_number: AsNumber) -> Array:
        return values != values


def type_of(value: object) -> ColumnType | None:
    """The type of the columns that hold such values, if any do."""
    if isinstance(value, str | bool):
        return "category" if isinstance(value, str) else "boolean"
    if isinstance(value, datetime.datetime):
        return "date" if value.tzinfo is None else None
    return "number" if isinstance(value, int | float) and value == value else None


def is_of_type(value: object, column_type: ColumnType) -> bool:
    """Whether a column of this type can hold the value. A category can be of any type."""
    return type_of(value) is not None and column_type in (type_of(value), "category")
