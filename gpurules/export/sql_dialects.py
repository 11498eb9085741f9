"""How each database writes names and values, and reads a column as `predict` does."""

import datetime
import json
import math
from collections.abc import Sequence
from decimal import Decimal

from gpurules.encoding.values import to_microseconds
from gpurules.export.plan import require_unicode
from gpurules.export.sql_syntax import Dialect, chained
from gpurules.rules.characters import escaped
from gpurules.rules.conditions import (
    Scalar,
)
from gpurules.rules.rule import Label
from gpurules.rules.schema import ColumnType
from gpurules.rules.spelling import shown


class DuckDB(Dialect):
    title = "DuckDB"

    def column(self, name: str, kind: ColumnType) -> str:
        column = self.name(name)
        if kind in ("category", "text"):
            return column
        # Without the cast, a FLOAT column would round the threshold. NaN sorts above all numbers.
        number = f"NULLIF(CAST({column} AS DOUBLE), 'NaN')"
        return f"epoch_us({column})" if kind == "date" else number

    def number(self, value: float) -> str:
        if math.isinf(value):
            return f"CAST('{value}' AS DOUBLE)"
        # Without an exponent it would be a DECIMAL, which may convert to a neighbouring float.
        return repr(value) if "e" in repr(value) else f"{value!r}e0"

    def moment(self, value: datetime.datetime) -> str:
        return f"epoch_us(TIMESTAMP '{value}')"

    def label_list(self, conditions: dict[Label, str]) -> str:
        return f"list_filter({self._label_cases(conditions)}, lambda found: found IS NOT NULL)"

    def sum(self, parts: Sequence[str]) -> str:
        """Its planner takes quadratic time over a chain of additions."""
        return "list_sum([" + ",\n    ".join(parts) + "])"

    def pick(self, place: str, labels: Sequence[Label]) -> str:
        """Its CASE would copy ``place`` into every branch."""
        return f"[{', '.join(map(self.label, labels))}][1 + {place}]"


class PostgreSQL(Dialect):
    title = "PostgreSQL"
    fence = " OFFSET 0"

    def column(self, name: str, kind: ColumnType) -> str:
        column = self.name(name)
        if kind == "date":
            return f"EXTRACT(EPOCH FROM {column})"
        if kind in ("flag", "boolean"):
            # A boolean has no cast to a float, but '0' is a value of both.
            return f"(CASE WHEN CAST({column} AS text) <> 'NaN' THEN {column} <> '0' END)"
        return f"NULLIF(CAST({column} AS float8), 'NaN')" if kind == "number" else column

    def operand(self, value: Scalar, kind: ColumnType) -> str:
        if kind in ("flag", "boolean"):
            return self.label(bool(value))
        return super().operand(value, kind)

    def number(self, value: float) -> str:
        return f"float8 '{value!r}'"

    def moment(self, value: datetime.datetime) -> str:
        return f"EXTRACT(EPOCH FROM TIMESTAMP '{value}')"

    def label_list(self, conditions: dict[Label, str]) -> str:
        return f"array_remove(ARRAY{self._label_cases(conditions)}, NULL)"

    def identity(self, name: str) -> bytes:
        return name.encode()[:63]

    def string(self, text: str) -> str:
        if "\0" in text:
            self.refuse(f"its text cannot hold the NUL character of {shown(text)}")
        if text.isprintable() and "\\" not in text:
            return super().string(text)
        require_unicode(self.title, text)
        # Only in this form does a backslash mean the same under every setting of the server.
        doubled = text.replace("\\", "\\\\").replace("'", "''")
        return "E'" + "".join(c if c.isprintable() else escaped(ord(c)) for c in doubled) + "'"


class SQLite(Dialect):
    title = "SQLite"
    greatest, least = "max", "min"
    true, false = "1", "0"
    name_quote = "`"  # In double quotes, the name of a column that is not there becomes a string.
    character = "char"

    def column(self, name: str, kind: ColumnType) -> str:
        column = self.name(name)
        if kind in ("category", "text"):
            return column
        if kind == "date":
            # SQLite's date functions round to milliseconds, so the fraction is read apart.
            whole = f"substr({column}, 1, 19) || ltrim(substr({column}, 20), '.0123456789')"
            fraction = f"round(CAST('0' || substr({column}, 20, 7) AS REAL) * 1000000)"
            return f"(strftime('%s', {whole}) * 1000000 + {fraction})"
        # A table imported from CSV holds text, which the cast alone would take for 0.
        number = f"CAST(NULLIF({column}, '') AS REAL)"
        if kind == "number":
            return number
        return f"(CASE lower({column}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {number} END)"

    def hours(self, name: str) -> str:
        hour, minute, second = (f"strftime('%{part}', {self.name(name)})" for part in "HMf")
        return f"(({hour} * 3600 + {minute} * 60 + {second}) / 3600.0)"

    def number(self, value: float) -> str:
        """SQLite may read a decimal as a neighbouring float, but its arithmetic rounds rightly."""
        if math.isinf(value):
            return "9e999" if value > 0 else "-9e999"
        top, bottom = Decimal(repr(value)).as_integer_ratio()
        if abs(top) <= 2**53 and bottom <= 2**53:
            return f"{top}.0" if bottom == 1 else f"({top} / {bottom}.0)"
        fraction, exponent = math.frexp(value)
        whole, rest = divmod(abs(exponent - 53), 60)
        factors = [
            f"CAST({int(fraction * 2**53)} AS REAL)",
            *["(1 << 60)"] * whole,
            f"(1 << {rest})",
        ]
        return f"({(' * ' if exponent > 53 else ' / ').join(factors)})"

    def moment(self, value: datetime.datetime) -> str:
        return str(int(to_microseconds(value)))

    def label_list(self, conditions: dict[Label, str]) -> str:
        entries = [
            f"CASE WHEN {c} THEN {self.string(',' + json.dumps(label))} ELSE '' END"
            for label, c in conditions.items()
        ]
        joined = chained(entries, "\n  || ")
        return f"('[' || substr({joined}, 2) || ']')"

    def first_few(self, listed: str, count: int) -> str:
        """The columns of ``json_each`` would hide the table's. Two paths or more give an array."""
        paths = ", ".join([*(f"'$[{place}]'" for place in range(count)), "'$.none'"])
        return f"(rtrim(json_extract({listed}, {paths}), ',nul]') || ']')"


DIALECTS: dict[str, Dialect] = {"duckdb": DuckDB(), "postgresql": PostgreSQL(), "sqlite": SQLite()}
