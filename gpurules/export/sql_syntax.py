"""`Dialect`: the SQL that databases share, and the methods that each of them supplies.

Every dialect has the abstract methods. Those for text and for cells refuse the export by default,
so a new dialect can start without them.
"""

import datetime
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeAlias

from gpurules.export.notation import DECIMAL
from gpurules.export.plan import refuse, require_unicode
from gpurules.export.text import (
    DOTTED_I,
    RECENT_MARKS,
    capitals,
    marks,
    sigma_context,
    small_letters,
)
from gpurules.rules.characters import Forms, character_class
from gpurules.rules.conditions import Scalar
from gpurules.rules.rule import Label
from gpurules.rules.schema import ColumnType
from gpurules.rules.spelling import shown
from gpurules.rules.tokeniser import Tokeniser

Case: TypeAlias = tuple[str, str]
"""A test, and the value that it leads to."""

GROUP = 32
"""Long chains are bracketed in groups, since SQLite and DuckDB limit their depth to 1,000."""


def grouped(parts: Sequence[str], join: Callable[[Sequence[str]], str]) -> str:
    """Join the parts as a tree, `GROUP` at a time. ``join`` must be associative."""
    while len(parts) > 1:
        groups = [parts[start : start + GROUP] for start in range(0, len(parts), GROUP)]
        parts = [join(group) if len(group) > 1 else group[0] for group in groups]
    return parts[0]


def chained(parts: Sequence[str], operator: str) -> str:
    return grouped(parts, lambda group: f"({operator.join(group)})")


def first_case(cases: Sequence[Case], otherwise: str) -> str:
    """The value of the first case whose test holds."""
    whens = "".join(f"\n    WHEN {test} THEN {value}" for test, value in cases)
    return f"CASE{whens}\n    ELSE {otherwise} END" if cases else otherwise


class Dialect(ABC):
    title: str
    greatest, least = "GREATEST", "LEAST"
    true, false = "TRUE", "FALSE"
    name_quote = '"'
    character = "chr"
    find = "strpos"
    fence = ""
    """This ends a subquery, and stops the planner from computing its columns at each use."""
    has_dates = has_unicode = True
    """Whether it has types for dates and durations, and whether it can normalise Unicode."""
    stops_at_nul = False
    """Whether its text can hold a NUL character, which its string functions take for the end."""

    @abstractmethod
    def column(self, name: str, kind: ColumnType, numbers: Sequence[float]) -> str:
        """A typed column in the form of `operand`, and NULL where it is missing or NaN.

        The rules compare it with ``numbers``.
        """

    @abstractmethod
    def number(self, value: float) -> str:
        """An expression for exactly this float64."""

    @abstractmethod
    def moment(self, value: datetime.datetime) -> str:
        """A time in UTC, as a number that can be compared with a `column` of dates."""

    @abstractmethod
    def label_list(self, conditions: dict[Label, str]) -> str:
        """The labels whose conditions hold."""

    def identity(self, name: str) -> bytes:
        """Two names with the same identity are one column to the database."""
        return name.encode().lower()

    def refuse(self, reason: str) -> NoReturn:
        refuse(self.title, reason)

    def name(self, name: str) -> str:
        require_unicode(self.title, name)
        if not name or "\0" in name:
            self.refuse(f"no column can be named {shown(name)}")
        quote = self.name_quote
        return quote + name.replace(quote, quote * 2) + quote

    def string(self, text: str) -> str:
        require_unicode(self.title, text)
        parts = []
        for printable, run in itertools.groupby(text, str.isprintable):
            if printable:
                parts.append("'" + "".join(run).replace("'", "''") + "'")
            else:
                parts += [f"{self.character}({ord(c)})" for c in run]
        return chained(parts or ["''"], " || ")

    def operand(self, value: Scalar) -> str:
        if isinstance(value, str):
            return self.string(value)
        if isinstance(value, datetime.datetime):
            return self.moment(value)
        return self.number(float(value))

    def label(self, label: Label) -> str:
        if isinstance(label, bool):
            return self.true if label else self.false
        if isinstance(label, int) and abs(label) >= 2**63:
            self.refuse(f"the label {shown(label)} does not fit a 64-bit integer")
        return str(label) if isinstance(label, int) else self.operand(label)

    def sum(self, parts: Sequence[str]) -> str:
        return chained(parts, "\n    + ")

    def remainder(self, number: str, divisor: int) -> str:
        return f"({number}) % {divisor}"

    def strongest(self, weighted: Sequence[tuple[str, str]], count: int) -> str:
        """The list of the ``count`` heaviest strings among those whose weight is above 0."""
        return f"ARRAY({self._heaviest(weighted, count)})"

    def _heaviest(self, weighted: Sequence[tuple[str, str]], count: int) -> str:
        rows = ",\n  ".join(f"({weight},\n  {text})" for weight, text in weighted)
        order = f"WHERE column1 > 0 ORDER BY column1 DESC LIMIT {count}"
        return f"SELECT column2 FROM (VALUES\n  {rows}) AS weighted\n{order}"

    def pick(self, place: str, labels: Sequence[Label]) -> str:
        """The label at this place, counted from 0."""
        cases = "".join(f"  WHEN {n} THEN {self.label(label)}\n" for n, label in enumerate(labels))
        return f"CASE {place}\n{cases}END"

    def _label_cases(self, conditions: dict[Label, str]) -> str:
        cases = (f"CASE WHEN {c} THEN {self.label(label)} END" for label, c in conditions.items())
        return "[\n  " + ",\n  ".join(cases) + "\n]"

    # Cells: what `sql_cells` needs to read a column whose type it does not know.

    def text(self, value: str) -> str:
        """A value of any type as text that is compared exactly. A date is in ISO 8601."""
        self._refuse_cells()

    def is_typed(self, value: str) -> str:
        """The test that a value has a numeric or boolean type."""
        self._refuse_cells()

    def typed_number(self, value: str) -> str:
        """Convert a value that `is_typed` to float64, and NaN to NULL. Any type must compile."""
        self._refuse_cells()

    def typed_numbers(self, value: str) -> list[Case]:
        """The cases that turn a cell that is not text into a number. Durations are seconds."""
        return [(self.is_typed(value), self.typed_number(value))]

    def error(self, message: str) -> str:
        """A number that stops the query if it is evaluated, unless the message is NULL."""
        self._refuse_cells()

    def runs(self, text: str) -> str:
        """The runs of digits in a text."""
        self._refuse_cells()

    def run(self, runs: str, place: int) -> str:
        """One of the `runs`, counted from 0."""
        return f"{runs}[{place + 1}]"

    def has_match(self, text: str, pattern: str) -> str:
        """The test that a regular expression, given as SQL, matches somewhere in the text."""
        self._refuse_cells()

    def is_stray_number(self, text: str, allows_gaps: bool) -> str:
        """The test for lower-case text that is no number, although `column` might read it."""
        words = "-?inf(inity)?|true|false" + "|nan" * allows_gaps
        return "NOT " + self.has_match(text, f"'^ *({DECIMAL}|{words}) *$'")

    def may_misread(self, text: str, numbers: Sequence[float]) -> str | None:
        """The test that a decimal may land on the wrong side of one of the numbers, or None."""
        return None

    def is_number(self, text: str, plain: str, in_lakhs: bool) -> str:
        """The test for a decimal with spaces between its groups. ``plain`` is it without them.

        With ``in_lakhs``, the groups may also be those of India: 12 34 567.
        """
        groups = "[1-9][0-9]{0,2}( [0-9]{3})+" + "|[1-9][0-9]?( [0-9]{2})+ [0-9]{3}" * in_lakhs
        pattern = f"'^[-+]?(([0-9]+|{groups})([.][0-9]*)?|[.][0-9]+)(e[-+]?[0-9]+)?$'"
        return self.has_match(text, pattern)

    def decimal(self, text: str) -> str:
        """The float64 nearest to a decimal."""
        return f"CAST({text} AS double precision)"

    def is_instant(self, text: str) -> str:
        """Whether the calendar has this time, such as ``2024-01-31 10:00:00.000000``."""
        self._refuse_cells()

    def instant(self, text: str, offset: str) -> str:
        """Convert such a time to a `moment`. Its zone is ``offset`` minutes ahead of UTC."""
        self._refuse_cells()

    def trimmed(self, text: str, characters: str) -> str:
        """The text without these characters at its ends. Most databases cannot trim a NUL."""
        return f"trim({text}, {self.string(characters.replace(chr(0), ''))})"

    def in_steps(self, steps: dict[str, str], result: str) -> str:
        """The result, which may use the steps by their names. Each step is computed once."""
        tables, source = [], ""
        for number, (name, value) in enumerate(steps.items(), 1):
            selected = f"{'*, ' * bool(source)}{value} AS {name}{source}"
            tables.append(f"step_{number} AS (SELECT {selected}{self.fence})")
            source = f" FROM step_{number}"
        return (
            "(WITH " + ",\n   ".join(tables) + f"\n   SELECT {result}{source})" if steps else result
        )

    def failure(self, name: str) -> str:
        """An `error` that names the column and its cell."""
        message = self.string(f"gpurules cannot read this cell of column {shown(name)}: ")
        return self.error(f"{message} || {self.text(self.name(name))}")

    def _refuse_cells(self) -> NoReturn:
        self.refuse("it reads only tidy values: if the table has those, pass typed=True")

    # Text: the steps of the tokeniser.

    def tokenised(self, name: str, tokeniser: Tokeniser, terms: Sequence[str]) -> str:
        """The column's document, in a form in which any of ``terms`` can be looked up."""
        self._refuse_text()

    def has_term(self, document: str, term: str, negated: bool) -> str:
        """The test that a `tokenised` document has a term, spelled as by `text.key`."""
        self._refuse_text()

    def has_substring(self, text: str, substring: str, negated: bool) -> str:
        """The test for a substring. LIKE would read ``%`` and ``_`` as wildcards."""
        self._refuse_text()

    def normalised(self, text: str) -> str:
        """The text in NFC."""
        self._refuse_text()

    def compatible(self, text: str, forms: Forms) -> str:
        """The text with only the characters that ``forms`` replaces put in NFKC."""
        self._refuse_text()

    def has_recent_marks(self, text: str) -> str:
        """The test for two neighbouring marks that versions of Unicode normalise differently."""
        recent, mark = (character_class(ranges, self.escape) for ranges in (RECENT_MARKS, marks()))
        pair = self.string(f"{recent}({mark}|{recent})|{mark}{recent}")
        # The short pattern rules out nearly every document sooner.
        return f"{self.has_match(text, self.string(recent))} AND {self.has_match(text, pair)}"

    def escape(self, code: int) -> str:
        """The character with this code, as a regular expression writes it."""
        self._refuse_text()

    def translated(self, text: str, pairs: Sequence[tuple[str, str]]) -> str:
        """The text with the second character of each pair in place of the first."""
        before, after = (self.string("".join(side)) for side in zip(*pairs, strict=True))
        return f"translate({text}, {before}, {after})"

    def folded(self, name: str, tokeniser: Tokeniser, sought: Sequence[str]) -> str:
        """The column's text, normalised so that the strings in ``sought`` can be found in it.

        ``lower`` depends on the engine and its locale, so each capital is translated by name.
        """
        text = f"COALESCE(CAST({self.name(name)} AS text), '')"
        if forms := tokeniser.forms:
            ignored = self.string(character_class(forms.ignored, self.escape))
            text = self.compatible(f"regexp_replace({text}, {ignored}, '', 'g')", forms)
        text = self.normalised(text)
        pairs = [(apostrophe, "'") for apostrophe in tokeniser.apostrophes]
        if tokeniser.lowercase:
            letters = small_letters(tokeniser, sought)
            text = self._with_final_sigma(text) if letters & {"σ", "ς"} else text
            text = f"replace({text}, '{DOTTED_I}', '{DOTTED_I.lower()}')"
            pairs += [(c, small) for small in sorted(letters) for c in capitals().get(small, "")]
        return self.translated(text, pairs) if pairs else text

    def _with_final_sigma(self, text: str) -> str:
        cased, ignorable = (character_class(one, self.escape)[1:-1] for one in sigma_context())
        final = f"([{cased}][{ignorable}]*)Σ([{ignorable}]*(?:[^{cased}{ignorable}]|$))"
        replacement = self.string(r"\1ς\2")
        return f"regexp_replace({text}, {self.string(final)}, {replacement}, 'g')"

    def _refuse_text(self) -> NoReturn:
        self.refuse(
            "the rules test words or substrings, and it has neither Unicode normalisation nor "
            "regular expressions to find them with. DuckDB and PostgreSQL have both"
        )
