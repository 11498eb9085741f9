"""The conditions on what a document, or a row of a matrix, has."""

from typing import Self, final

from gpurules.backends.arrays.device import Array
from gpurules.rules.conditions.base import AsNumber, Condition, Value
from gpurules.rules.schema import ColumnType
from gpurules.rules.spelling import quote, spell_name
from gpurules.rules.words import QUOTED, Line


class Substring(str):
    """A term that is looked for as it stands, anywhere in a document, and not as words."""


class _Term(Condition):
    @property
    def terms(self) -> tuple[str, ...]:
        return (self.feature,)


@final
class Presence(_Term):
    """``bike``, ``NOT bike`` and ``review HAS refund``.

    In text, the term may be a phrase, and may end in a prefix, as ``refund*`` and
    ``"cancel your*"`` do. In a matrix it is a name.
    """

    ops = ("present", "absent")

    @classmethod
    def read(cls, line: Line) -> Self | None:
        """Read ``column HAS term``. The grammar itself reads a term that stands alone."""
        column = line.name_before("HAS")
        return None if column is None else cls.of(line.word("a term").text, column=column)

    def __str__(self) -> str:
        return f"{'NOT ' * self.negated}{in_column(self.column, False)}{spell_name(self.feature)}"

    def can_test(self, column_type: ColumnType) -> bool:
        return column_type == ("flag" if self.column is None else "text")

    def holds(self, values: Array, as_number: AsNumber) -> Array:
        return self._signed((values < 0) | (values > 0), values)


@final
class Contains(_Term):
    """``CONTAINS "GATTACA"`` and ``NOT url CONTAINS ".exe"``: the presence of a `Substring`."""

    ops = Presence.ops

    @classmethod
    def takes(cls, feature: str, value: Value) -> bool:
        return isinstance(feature, Substring)

    @classmethod
    def read(cls, line: Line) -> Self | None:
        found, column = read_opening(line, QUOTED, substring=True)
        return cls.of(Substring(line.word("a substring").text), column=column) if found else None

    def __str__(self) -> str:
        return f"{'NOT ' * self.negated}{in_column(self.column, True)}{quote(self.feature)}"

    def can_test(self, column_type: ColumnType) -> bool:
        return column_type == "text" and self.column is not None


def in_column(column: str | None, substring: bool) -> str:
    """What is written before a term, or a set of them."""
    if column is None:
        return "CONTAINS " * substring
    return f"{spell_name(column)} {'CONTAINS' if substring else 'HAS'} "


def read_opening(line: Line, then: str, *, substring: bool) -> tuple[bool, str | None]:
    """Step over what `in_column` writes, if ``then`` follows it. Return if it did, and the column.

    Only what follows makes CONTAINS, ANY or NONE a keyword, so they stay free as names.
    """
    keyword = "CONTAINS" if substring else "HAS"
    if line.sees(f"_ {keyword} {then}"):
        return True, line.name_before(keyword)
    if substring:
        return line.sees(f"{keyword} {then}") and line.accept(keyword), None
    return line.sees(then), None
