"""How each database writes names and values, and reads a column as `predict` does."""

import datetime
import json
import math
from collections.abc import Sequence
from decimal import Decimal

from gpurules.export.plan import require_unicode
from gpurules.export.sql_syntax import Case, Dialect, chained, first_case
from gpurules.export.text import Lookup
from gpurules.rules.characters import Forms, character_class, escaped
from gpurules.rules.rule import Label
from gpurules.rules.schema import ColumnType
from gpurules.rules.spelling import shown
from gpurules.rules.tokeniser import Tokeniser

_NO_FORM = "§"
"""This separates the replacements in a list, since none of them contains it."""
_MOST_LAMBDAS = 5
"""Each nested lambda doubles the time that DuckDB takes to plan the innermost."""
_CUTS = (("><", ""), ("<", '","'), (">", '","'))
"""Once every digit is in angle brackets, these cut a JSON string around each run of digits."""


class DuckDB(Dialect):
    title = "DuckDB"

    def column(self, name: str, kind: ColumnType, numbers: Sequence[float]) -> str:
        column = self.name(name)
        return f"epoch_us({column})" if kind == "date" else self.typed_number(column)

    def number(self, value: float) -> str:
        if math.isinf(value):
            return f"CAST('{value}' AS DOUBLE)"
        # Without an exponent it would be a DECIMAL, which may convert to a neighbouring float.
        return repr(value) if "e" in repr(value) else f"{value!r}e0"

    def moment(self, value: datetime.datetime) -> str:
        return f"epoch_us(TIMESTAMP '{value}')"

    def label_list(self, conditions: dict[Label, str]) -> str:
        return f"list_filter({self._label_cases(conditions)}, lambda found: found IS NOT NULL)"

    def strongest(self, weighted: Sequence[tuple[str, str]], count: int) -> str:
        """A list is sorted within its row, where a subquery would become a join.

        The pairs have no names for their fields because version 1.3 loses them here.
        """
        pairs = ",\n  ".join(f"row({weight},\n  {text})" for weight, text in weighted)
        found = f"list_filter([\n  {pairs}], lambda found: found[1] > 0)"
        return f"list_transform(list_sort({found}, 'DESC')[1:{count}], lambda found: found[2])"

    def sum(self, parts: Sequence[str]) -> str:
        """DuckDB's planner takes quadratic time over a chain of additions, so this sums a list."""
        return "list_sum([" + ",\n    ".join(parts) + "])"

    def pick(self, place: str, labels: Sequence[Label]) -> str:
        """DuckDB's CASE would copy ``place`` into every branch."""
        return f"[{', '.join(map(self.label, labels))}][1 + {place}]"

    def text(self, value: str) -> str:
        return f'(CAST({value} AS text) COLLATE "C")'

    def is_typed(self, value: str) -> str:
        return f"regexp_full_match(typeof({value}), '.*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*|BOOLEAN')"

    def typed_number(self, value: str) -> str:
        """Without the cast, a FLOAT column would round a threshold. NaN sorts above all numbers."""
        return f"NULLIF(CAST({value} AS DOUBLE), 'NaN')"

    def typed_numbers(self, value: str) -> list[Case]:
        seconds = f"epoch_us(CAST(CAST({value} AS text) AS INTERVAL)) / 1e6"
        return [*super().typed_numbers(value), (f"typeof({value}) = 'INTERVAL'", seconds)]

    def error(self, message: str) -> str:
        return f"error({message})"

    def runs(self, text: str) -> str:
        return f"regexp_extract_all({text}, '[0-9]+')"

    def is_instant(self, text: str) -> str:
        return f"TRY_CAST({text} AS TIMESTAMP) IS NOT NULL"

    def instant(self, text: str, offset: str) -> str:
        return f"epoch_us(CAST({text} AS TIMESTAMP) - to_minutes({offset}))"

    def trimmed(self, text: str, characters: str) -> str:
        padding = f"[{''.join(self.escape(ord(character)) for character in characters)}]+"
        return f"regexp_replace({text}, '^{padding}|{padding}$', '', 'g')"

    def in_steps(self, steps: dict[str, str], result: str) -> str:
        """Where the steps are few, nest them as lambdas, since each subquery becomes a join."""
        if len(steps) > _MOST_LAMBDAS:
            return super().in_steps(steps, result)
        calls = (f"list_transform([{value}], lambda {name}:\n   " for name, value in steps.items())
        return "".join(calls) + result + ")[1]" * len(steps)

    def tokenised(self, name: str, tokeniser: Tokeniser, terms: Sequence[str]) -> str:
        """One string of the words, with a space on either side of each."""
        stop_words = Lookup.of(tokeniser, terms).stop_words
        text = self.folded(name, tokeniser, [*terms, *stop_words])
        words = f"regexp_extract_all({text}, {self.string(tokeniser.pattern(self.escape))})"
        if stopped := ", ".join(map(self.string, stop_words)):
            words = f"list_filter({words}, lambda word: word NOT IN ({stopped}))"
        return f"' ' || {self._joined(words, ' ')} || ' '"

    def has_term(self, document: str, term: str, negated: bool) -> str:
        return self.has_substring(document, f" {term} ".removesuffix("* "), negated)

    def has_substring(self, text: str, substring: str, negated: bool) -> str:
        return f"{'NOT ' * negated}contains({text}, {self.string(substring)})"

    def normalised(self, text: str) -> str:
        """DuckDB's nfc_normalize drops whatever follows a NUL."""
        parts = f"list_transform(string_split({text}, chr(0)), lambda part: nfc_normalize(part))"
        return self._joined(parts, "\0")

    def compatible(self, text: str, forms: Forms) -> str:
        """DuckDB has no NFKC, so each character is looked up in a list of replacements."""
        table = {chr(code): plain for code, plain in forms.table.items() if plain}
        before, after = self.string("".join(table)), self.string(_NO_FORM.join(table.values()))
        replaced = f"COALESCE(string_split({after}, '{_NO_FORM}')[strpos({before}, piece)], piece)"
        piece = self.string(f"[^{character_class(forms.replaced, self.escape)[1:]}+|(?s:.)")
        pieces = f"regexp_extract_all({text}, {piece})"
        return self._joined(f"list_transform({pieces}, lambda piece: {replaced})", "")

    def has_match(self, text: str, pattern: str) -> str:
        return f"regexp_matches({text}, {pattern})"

    def escape(self, code: int) -> str:
        return f"\\x{{{code:x}}}"

    def _joined(self, strings: str, separator: str) -> str:
        """Versions 1.3 and 1.4 join an empty list to NULL."""
        return f"COALESCE(array_to_string({strings}, {self.string(separator)}), '')"


class PostgreSQL(Dialect):
    """The SQL never holds a ``%``, which psycopg and other drivers take for a parameter."""

    title = "PostgreSQL"
    fence = " OFFSET 0"

    def column(self, name: str, kind: ColumnType, numbers: Sequence[float]) -> str:
        column = self.name(name)
        if kind == "date":
            return f"EXTRACT(EPOCH FROM {column})"
        if kind == "number":
            return f"NULLIF(CAST({column} AS float8), 'NaN')"
        text = f"CAST({column} AS text)"  # A boolean has no cast to a float.
        number = f"NULLIF(CAST({text} AS float8), 'NaN')"
        return f"(CASE {text} WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {number} END)"

    def number(self, value: float) -> str:
        return f"float8 '{value!r}'"

    def moment(self, value: datetime.datetime) -> str:
        return f"EXTRACT(EPOCH FROM TIMESTAMP '{value}')"

    def label_list(self, conditions: dict[Label, str]) -> str:
        return f"array_remove(ARRAY{self._label_cases(conditions)}, NULL)"

    def identity(self, name: str) -> bytes:
        return name.encode()[:63]

    def name(self, name: str) -> str:
        quoted = super().name(name)
        return "U&" + quoted.replace("\\", "\\\\").replace("%", r"\0025") if "%" in name else quoted

    def remainder(self, number: str, divisor: int) -> str:
        return f"mod({number}, {divisor})"

    def string(self, text: str) -> str:
        if "\0" in text:
            self.refuse(f"its text cannot hold the NUL character of {shown(text)}")
        if text.isprintable() and "\\" not in text and "%" not in text:
            return super().string(text)
        require_unicode(self.title, text)
        # Only in this form does a backslash mean the same under every setting of the server.
        doubled = text.replace("\\", "\\\\").replace("'", "''").replace("%", r"\x25")
        return "E'" + "".join(c if c.isprintable() else escaped(ord(c)) for c in doubled) + "'"

    def text(self, value: str) -> str:
        """This goes through JSON, since a cast would keep the collation and follow DateStyle.

        The planner would also evaluate the cast of a constant early, in a branch that is not taken.
        """
        return f"(to_json({value}) #>> '{{}}')"

    def is_typed(self, value: str) -> str:
        types = "CAST('{bool,int2,int4,int8,float4,float8,numeric}' AS regtype[])"
        return f"{self._type(value)} = ANY ({types})"

    def typed_number(self, value: str) -> str:
        text = self.text(value)
        cases = [
            (f"{self._type(value)} = regtype 'bool'", f"CAST({text} = 'true' AS int)"),
            (f"{self._type(value)} = regtype 'float4'", f"CAST({text} AS float4)"),
        ]
        return f"NULLIF({first_case(cases, f'CAST({text} AS float8)')}, 'NaN')"

    def typed_numbers(self, value: str) -> list[Case]:
        seconds = f"CAST(EXTRACT(EPOCH FROM CAST({self.text(value)} AS interval)) AS float8)"
        return [
            *super().typed_numbers(value),
            (f"{self._type(value)} = regtype 'interval'", seconds),
        ]

    def _type(self, value: str) -> str:
        """COALESCE turns a domain into its base type."""
        return f"pg_typeof(COALESCE({value}, NULL))"

    def error(self, message: str) -> str:
        return f"CAST({message} AS int)"

    def runs(self, text: str) -> str:
        return f"ARRAY(SELECT run[1] FROM regexp_matches({text}, '[0-9]+', 'g') AS run)"

    def is_instant(self, text: str) -> str:
        """The cast of `instant` raises an error by itself."""
        return self.true

    def instant(self, text: str, offset: str) -> str:
        return f"EXTRACT(EPOCH FROM CAST({text} AS timestamp)) - 60 * {offset}"

    def tokenised(self, name: str, tokeniser: Tokeniser, terms: Sequence[str]) -> str:
        """An object whose keys are the words, phrases and prefixes."""
        lookup = Lookup.of(tokeniser, terms)
        text = self.folded(name, tokeniser, [*terms, *lookup.stop_words])
        word = self.string(tokeniser.pattern(self.escape))
        found = f"regexp_matches({text}, {word}, 'g') WITH ORDINALITY AS found(word, place)"
        if stopped := ", ".join(map(self.string, lookup.stop_words)):
            found += f" WHERE word[1] NOT IN ({stopped})"
        # The end of the text may cut a phrase short, and a short word a prefix. That is harmless,
        # since the document has the shorter term too.
        keys = []
        for n_before, length in lookup.prefix_lengths:
            prefix = f"left(word[1], {length}) || '*'"
            run = f"ORDER BY place ROWS BETWEEN {n_before} PRECEDING AND 1 PRECEDING"
            before = f"string_agg(word[1], ' ') OVER ({run})"
            keys.append(f"concat_ws(' ', {before}, {prefix})" if n_before else prefix)
        for length in lookup.phrase_lengths:
            run = f"ORDER BY place ROWS BETWEEN CURRENT ROW AND {length - 1} FOLLOWING"
            keys.append(f"string_agg(word[1], ' ') OVER ({run})" if length > 1 else "word[1]")
        listed = f"SELECT ARRAY[{', '.join(keys)}] AS keys FROM {found}"
        return f"(SELECT jsonb_object_agg(term, 1) FROM ({listed}) AS terms, unnest(keys) AS term)"

    def has_term(self, document: str, term: str, negated: bool) -> str:
        """Many drivers would take the operator ``?`` for a parameter."""
        return f"{document} -> {self.string(term)} IS {'' if negated else 'NOT '}NULL"

    def has_substring(self, text: str, substring: str, negated: bool) -> str:
        return f"strpos({text}, {self.string(substring)}) {'=' if negated else '>'} 0"

    def normalised(self, text: str) -> str:
        return f"normalize({text}, NFC)"

    def compatible(self, text: str, forms: Forms) -> str:
        piece = self.string(f"([^{character_class(forms.replaced, self.escape)[1:]}*)(.?)")
        joined = "string_agg(piece[1] || normalize(piece[2], NFKC), '' ORDER BY place)"
        pieces = f"regexp_matches({text}, {piece}, 'g') WITH ORDINALITY AS pieces(piece, place)"
        return f"(SELECT {joined} FROM {pieces})"

    def has_match(self, text: str, pattern: str) -> str:
        return f"{text} ~ {pattern}"

    def escape(self, code: int) -> str:
        return escaped(code)


class SQLite(Dialect):
    title = "SQLite"
    greatest, least = "max", "min"
    true, false = "1", "0"
    name_quote = "`"  # In double quotes, the name of a column that is not there becomes a string.
    character, find = "char", "instr"
    fence = " LIMIT 1 OFFSET 0"
    has_dates = has_unicode = False
    stops_at_nul = True

    def column(self, name: str, kind: ColumnType, numbers: Sequence[float]) -> str:
        """Any column may hold text, and a cast alone would take a word for 0."""
        column = self.name(name)
        cases = [(self._is_decimal(column), self.typed_number(column))]
        if not _are_short(numbers):
            is_text = f"typeof({column}) = 'text' AND {self._is_decimal(column)}"
            cases.insert(0, (is_text, self.decimal(f"lower(trim({column}))")))
        if kind != "number":
            cases += [(f"lower({column}) = 'true'", "1"), (f"lower({column}) = 'false'", "0")]
        return first_case([*cases, (f"{column} <> ''", self.failure(name))], "NULL")

    def number(self, value: float) -> str:
        """SQLite may read a decimal as a neighbouring float, but it divides correctly."""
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
        return str((value - datetime.datetime(1970, 1, 1)) // datetime.timedelta(microseconds=1))

    def label_list(self, conditions: dict[Label, str]) -> str:
        entries = [
            f"CASE WHEN {c} THEN {self.string(',' + json.dumps(label))} ELSE '' END"
            for label, c in conditions.items()
        ]
        joined = chained(entries, "\n  || ")
        return f"('[' || substr({joined}, 2) || ']')"

    def strongest(self, weighted: Sequence[tuple[str, str]], count: int) -> str:
        return f"(SELECT json_group_array(column2) FROM ({self._heaviest(weighted, count)}))"

    def text(self, value: str) -> str:
        """Appending an empty string drops the column's collation."""
        return f"({value} || '')"

    def is_typed(self, value: str) -> str:
        return f"typeof({value}) IN ('integer', 'real')"

    def typed_number(self, value: str) -> str:
        return f"CAST({value} AS REAL)"

    def error(self, message: str) -> str:
        """SQLite cannot raise an error, but it fails on a bad JSON path and quotes the path."""
        return f"json_extract('{{}}', {message})"

    def translated(self, text: str, pairs: Sequence[tuple[str, str]]) -> str:
        for before, after in pairs:
            text = f"replace({text}, {self.string(before)}, {self.string(after)})"
        return text

    def runs(self, text: str) -> str:
        """A JSON array, in which the runs alternate with the text between them."""
        marked = self.translated(f"json_quote({text})", [(d, f"<{d}>") for d in "0123456789"])
        return f"'[' || {self.translated(marked, _CUTS)} || ']'"

    def run(self, runs: str, place: int) -> str:
        return f"json_extract({runs}, '$[{2 * place + 1}]')"

    def is_stray_number(self, text: str, allows_gaps: bool) -> str:
        """`column` already stops at any text that is neither a number nor empty."""
        return self.false if allows_gaps else f"{text} = ''"

    def _is_decimal(self, text: str) -> str:
        return f"CAST({text} AS NUMERIC) = {text}"

    def is_number(self, text: str, plain: str, in_lakhs: bool) -> str:
        """SQLite has no regular expressions, so GLOB patterns rule out each wrong grouping."""

        def fits(pattern: str) -> str:
            return f"ltrim({text}, '-+') || '.' GLOB '{pattern.replace('d', '[0-9]')}'"

        faults = [fits(fault) for fault in ("*[.e]* *", "*dddd* *", "* d *", "*[^0-9] *")]
        faults.append(fits("* dd *") + f" AND {fits('*ddd *')}" * in_lakhs)
        groups = f"{fits('[1-9]* ddd[.e]*')} AND NOT ({' OR '.join(faults)})"
        return f"{self._is_decimal(plain)} AND (instr({text}, ' ') = 0 OR {groups})"

    def decimal(self, text: str) -> str:
        """SQLite's cast may be a bit off, but arithmetic on two exact floats rounds correctly."""
        digits, places = self._digits_and_places(text)
        power = f"CAST('1e' || abs({places}) AS REAL)"
        exact = f"CASE WHEN {places} > 0 THEN {digits} / {power} ELSE {digits} * {power} END"
        return f"CASE WHEN {self._is_exact(text)} THEN {exact} ELSE CAST({text} AS REAL) END"

    def may_misread(self, text: str, numbers: Sequence[float]) -> str:
        """A decimal that is read inexactly matters only if it nearly equals one of the numbers."""
        nearby = {f"'{n * share:.11e}'" for n in numbers if n for share in (1 - 1e-14, 1 + 1e-14)}
        digits = f"replace(substr({text}, 1, instr({text} || 'e', 'e') - 1), '.', '')"
        is_long = f"length(trim({digits}, '-+0')) > 15"
        is_inexact = is_long if _are_short(numbers) else f"NOT ({self._is_exact(text)})"
        return f"{is_inexact} AND printf('%.11e', {text}) IN ({', '.join(sorted(nearby))})"

    def _is_exact(self, text: str) -> str:
        """A float holds the integers up to 2**53, and the powers of ten up to 10**22."""
        digits, places = self._digits_and_places(text)
        return f"{digits} BETWEEN -{2**53} AND {2**53} AND {places} BETWEEN -22 AND 22"

    def _digits_and_places(self, text: str) -> tuple[str, str]:
        """The integer that the digits spell, and the power of ten to divide it by."""
        digits, end = f"CAST(replace({text}, '.', '') AS INTEGER)", f"instr({text} || 'e', 'e')"
        decimals = f"max({end} - 1 - instr({text} || '.', '.'), 0)"
        return digits, f"({decimals} - CAST(substr({text}, {end} + 1) AS INTEGER))"

    def is_instant(self, text: str) -> str:
        """Without a modifier, SQLite would let 30 February pass."""
        return f"datetime(substr({text}, 1, 19), '+0 days') = substr({text}, 1, 19)"

    def instant(self, text: str, offset: str) -> str:
        """SQLite's date functions round to milliseconds, so the fraction is read separately."""
        seconds = f"strftime('%s', substr({text}, 1, 19)) - 60 * {offset}"
        return f"({seconds}) * 1000000 + substr({text}, 21)"


def _are_short(numbers: Sequence[float]) -> bool:
    """Whether SQLite's cast reads each number exactly, as it does up to four decimals."""
    return all(round(number, 4) == number and abs(number) < 1e11 for number in numbers)


DIALECTS: dict[str, Dialect] = {"duckdb": DuckDB(), "postgresql": PostgreSQL(), "sqlite": SQLite()}
