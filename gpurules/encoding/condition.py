"""A condition in the user's terms: names and real values, with no item numbers."""

import datetime
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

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
