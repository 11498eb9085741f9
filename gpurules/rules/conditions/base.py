"""What every kind of condition supplies."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

from gpurules.backends.arrays.device import Array
from gpurules.errors import InputError
from gpurules.rules.schema import ColumnType
from gpurules.rules.spelling import shown
from gpurules.rules.words import Line

Scalar: TypeAlias = str | bool | float | datetime.datetime


class Interval(NamedTuple):
    """The values ``low < x <= high``: one bin of a discretised column, used as a category."""

    low: float | datetime.datetime
    high: float | datetime.datetime


Value: TypeAlias = Scalar | Interval | tuple[Scalar, ...] | None
AsNumber: TypeAlias = Callable[[Any], float]

KINDS: list[type["Condition"]] = []
"""Every kind, the newest first, so that a kind can take over a special case of an older one."""


class _ByKind(type):
    """Makes ``Condition(...)`` and `dataclasses.replace` give the class of the right kind."""

    def __call__(cls, feature: str, op: str, value: Any = None, column: str | None = None) -> Any:
        for kind in KINDS:
            if op in kind.ops and kind.takes(feature, value):
                return type.__call__(kind, feature, op, value, column)
        ops = dict.fromkeys(op for kind in reversed(KINDS) for op in kind.ops)
        raise InputError(f"the operator must be one of {', '.join(ops)}; found {shown(op)}")


@dataclass(frozen=True)
class Condition(metaclass=_ByKind):
    """One test of a rule. A missing value satisfies no comparison, as in SQL.

    ``feature`` is a term or a matrix column for ``present`` and ``absent``, and a table column
    for the other operators. A term of a table's text column names that column in ``column``.
    For ``in`` and ``not in``, ``value`` is a tuple of categories. For ``any of`` and ``none of`` it
    is a tuple of terms, and ``feature`` is empty.
    """

    feature: str
    op: str
    value: Value = None
    column: str | None = None

    ops: ClassVar[tuple[str, ...]] = ()
    """The kind's operator, then that of its negation if it has one."""

    def __init_subclass__(cls) -> None:
        if cls.ops:
            KINDS.insert(0, cls)

    @classmethod
    def takes(cls, feature: str, value: Value) -> bool:
        """Whether such a condition is of this kind. It separates kinds that share an operator."""
        return True

    @classmethod
    def of(
        cls, feature: str, value: Value = None, column: str | None = None, *, negated: bool = False
    ) -> Self:
        return cls(feature, cls.ops[negated], value, column)

    @classmethod
    def read(cls, line: Line) -> Self | None:
        """Read one from rule text or, if none comes next, leave the line where it is."""
        raise NotImplementedError

    @property
    def negated(self) -> bool:
        return self.op != self.ops[0]

    def opposite(self) -> Self:
        return replace(self, op=self.ops[not self.negated])

    @property
    def members(self) -> tuple["Condition", ...]:
        """The simple conditions that make it up. A condition that is no set has only itself.

        A set holds if any of its members does, and a negated set if all of them do.
        """
        return (self,)

    @property
    def size(self) -> int:
        """What it adds to the size of a model."""
        return len(self.members)

    @property
    def subject(self) -> str:
        """The column that it tests, where the input has columns. For a set, ask its members."""
        return self.feature if self.column is None else self.column

    @property
    def terms(self) -> tuple[str, ...]:
        """The terms, or columns of a matrix, whose presence it tests."""
        return ()

    def can_test(self, column_type: ColumnType) -> bool:
        raise NotImplementedError

    def value_suits(self, column_type: ColumnType) -> bool:
        return self.value is None

    def holds(self, values: Array, as_number: AsNumber) -> Array:
        """For each of a column's float64 values, NaN where missing, whether it meets this."""
        raise NotImplementedError

    def _signed(self, met: Array, values: Array) -> Array:
        """Apply the negation, if there is one. A missing value meets neither form."""
        return ~met & (values == values) if self.negated else met
