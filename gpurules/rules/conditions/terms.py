"""The conditions on what a document, or a row of a matrix, has."""

from typing import Self, final

from gpurules.backends.device import Array
from gpurules.rules.conditions.base import AsNumber, Condition
from gpurules.rules.schema import ColumnType
from gpurules.rules.spelling import spell_name
from gpurules.rules.words import Line


class Substring(str):
    """A term that is sought among a document's characters, and not among its words."""


@final
class Presence(Condition):
    """``bike``, ``NOT bike`` and ``review HAS refund``."""

    ops = ("present", "absent")

    @classmethod
    def read(cls, line: Line) -> Self | None:
        """A name alone is what the grammar falls back on."""
        column = line.name_before("HAS")
        return None if column is None else cls.of(line.word("a term").text, column=column)

    def __str__(self) -> str:
        place = "" if self.column is None else f"{spell_name(self.column)} HAS "
        return f"{'NOT ' * self.negated}{place}{spell_name(self.feature)}"

    @property
    def terms(self) -> tuple[str, ...]:
        return (self.feature,)

    def can_test(self, column_type: ColumnType) -> bool:
        return column_type == ("flag" if self.column is None else "text")

    def holds(self, values: Array, as_number: AsNumber) -> Array:
        return self._signed((values < 0) | (values > 0), values)
