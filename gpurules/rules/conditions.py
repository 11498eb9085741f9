"""A condition in the user's terms: names and real values, with no item numbers."""

import datetime
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from gpurules.rules.spelling import spell_name, spell_value

Op: TypeAlias = Literal["present", "absent", "==", "!=", "<=", ">", "missing"]


class Interval(NamedTuple):
    """The values ``low < x <= high``: one bin of a discretised column, used as a category."""

    low: float | datetime.datetime
    high: float | datetime.datetime


Value: TypeAlias = str | bool | float | datetime.datetime | Interval | None


@dataclass(frozen=True, slots=True)
class Condition:
    """One test of a rule. A missing value satisfies no comparison, as in SQL.

    ``feature`` is a term or a matrix column for ``present`` and ``absent``, and a table column
    for the other operators. A term of a table's text column names that column in ``column``.
    """

    feature: str
    op: Op
    value: Value = None
    column: str | None = None

    def __str__(self) -> str:
        name = spell_name(self.feature)
        if self.op == "missing":
            return f"{name} IS MISSING"
        if self.value is None:
            test = name if self.column is None else f"{spell_name(self.column)} HAS {name}"
            return test if self.op == "present" else f"NOT {test}"
        if isinstance(self.value, Interval):
            low, high = map(spell_value, self.value)
            return f"{name} {'IN' if self.op == '==' else 'NOT IN'} ({low}, {high}]"
        return f"{name} {self.op} {spell_value(self.value)}"
