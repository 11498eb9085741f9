"""SQL that reads a column's cells as `predict` does, and stops the query at a cell that it cannot.

SQLite has no regular expressions, so the readers use the string functions that every database has.
They read the forms that training saw, and ask `encoding.strings` what each form means.
"""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from gpurules.encoding.strings import forms, numbers
from gpurules.encoding.strings.columns import BOOLEANS
from gpurules.encoding.strings.dates import LEAP_YEAR, POSIX_LAST_YEAR
from gpurules.encoding.strings.parsing import TRUE_FALSE
from gpurules.encoding.strings.words import (
    MISSING_IF_NEW,
    NO_VALUE,
    PADDING,
    read_categories,
    spelling_key,
    tidy,
)
from gpurules.export.plan import Plan
from gpurules.export.sql_syntax import Case, Dialect, first_case
from gpurules.prediction.masks.comparison import as_scale

_FIELD = re.compile(r"%-?(\w)")
_ISO_FORM = re.compile(r"%Y-%m-%d(?:[ t]%H:%M(?::%S(?:\.%f)?)?(?:z|%z)?)?")
_TIMES = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f")
"""The forms that a database's own times of day have as text."""
_OFFSETS = ("+%h", "-%h", "+%h:%i", "-%h:%i")
_REPLACEMENTS_A_STEP = 10
"""SQLite's parser overflows at about thirty nested calls."""


def read_columns(plan: Plan, sql: Dialect) -> dict[str, str]:
    """Each column in the form of `Dialect.operand`, and NULL where it is missing."""
    # Where durations have no type, each loader stores them in another unit.
    unreadable = (forms.OTHER,) if sql.has_dates else (forms.OTHER, forms.DURATION)
    plan.require_typed(lambda _, form: form not in unreadable)
    return {name: _read(plan, sql, name) for name in plan.columns}


def _read(plan: Plan, sql: Dialect, name: str) -> str:
    if plan.columns[name] == "text" or (plan.columns[name] == "category" and plan.typed):
        return sql.name(name)
    reader, kind = _Reader(plan, sql, name), plan.columns[name]
    if kind == "category":
        return reader.category()
    if kind == "date" and (reader.forms or not sql.has_dates):
        return reader.date()
    if kind == "boolean" and not plan.typed:
        return reader.boolean()
    if reader.forms:
        return reader.number()
    if any(map(forms.is_duration, reader.notation.written)):
        return first_case(sql.typed_numbers(reader.column), reader.failure)
    tidy_column = sql.column(name, kind, reader.values)
    if plan.declared[name] == "category" and not plan.typed:
        # Among categories, the word NaN need not be missing.
        column = reader.column
        is_word = f"NOT {sql.is_typed(column)} AND lower({sql.text(column)}) = 'nan'"
        return first_case([(is_word, reader.failure)] * (kind == "number"), tidy_column)
    return tidy_column


class _Reader:
    """Reads one column in steps, each of which has a name that the later ones use."""

    def __init__(self, plan: Plan, sql: Dialect, name: str) -> None:
        self.plan, self.sql, self.name = plan, sql, name
        self.column, self.notation = sql.name(name), plan.notations[name]
        self.values: list[Any] = [c.value for c in plan.conditions[name] if c.value is not None]
        self.failure = sql.failure(name)
        self.prefix, self.steps = plan.fresh_name("cell"), dict[str, str]()
        # Among categories that are compared as numbers, no word is missing and no comma is a mark.
        written = () if plan.declared[name] == "category" else plan.written.get(name, ())
        self.forms = [form for form in written if form != forms.DURATION]
        self.forms += _TIMES * (name in plan.times)

    def step(self, title: str, expression: str) -> str:
        self.steps[name := f"{self.prefix}_{title}"] = expression
        return name

    def result(self, cases: Sequence[Case], otherwise: str | None = None) -> str:
        return self.sql.in_steps(self.steps, first_case(cases, otherwise or self.failure))

    def among(self, text: str, choices: Iterable[str]) -> str:
        listed = list(map(self.sql.string, sorted(set(choices))))
        return f"{text} IN ({', '.join(listed)})" if listed else self.sql.false

    def cell(self) -> str:
        """The cell as tidy text, or NULL if it means missing."""
        text = self.sql.text(self.column)
        if not self.forms:
            return self.step("text", f"NULLIF(NULLIF({text}, ''), 'NaN')")
        text = self.step("text", self.sql.trimmed(text, PADDING))
        tests = [self.among(f"lower({text})", NO_VALUE)]
        tests += [self.among(text, self.notation.missing)] if self.notation.missing else []
        return self.step("known", first_case([(" OR ".join(tests), "NULL")], text))

    def boolean(self) -> str:
        words = BOOLEANS if self.forms else TRUE_FALSE | {"1": 1, "1.0": 1, "0": 0, "0.0": 0}
        cell = f"lower({self.cell() if self.forms else self.sql.text(self.column)})"
        cases = [
            (self.among(cell, (w for w in words if words[w] == value)), str(value))
            for value in (1, 0)
        ]
        return self.result([*cases, (f"{cell} NOT IN ('', 'nan')", self.failure)], "NULL")

    # Numbers, times of day and durations.

    def number(self) -> str:
        sql, cell = self.sql, self.cell()
        cases = [*sql.typed_numbers(self.column), (f"{cell} IS NULL", "NULL")]
        if forms.BOOLEAN in self.forms:
            cases += [(f"lower({cell}) = '{word}'", str(int(n))) for word, n in TRUE_FALSE.items()]
        if times := [form for form in self.forms if "%H" in form]:
            cases += self._times(cell, times)
        has_spaces, has_comma = forms.GROUPED in self.forms, self.notation.decimal_mark == ","
        # Spaces come to set groups apart, and a point to be the decimal mark.
        marks = [(space, " ") for space in "'’\xa0\u202f\u2009"] if has_spaces else [(" ", "_")]
        marks += [(".", " "), (",", ".")] if has_comma else [(",", " ")]
        digits = self.step("digits", first_case(list(self._unwrapped(cell)), "''"))
        number = self.step("number", sql.translated(f"lower({digits})", marks))
        for sign in ("", "-"):
            infinity = self.among(number, (f"{sign}inf", f"{sign}infinity"))
            cases.append((infinity, sql.number(float(f"{sign}inf"))))
        plain = self.step("plain", f"replace({number}, ' ', '')")
        test = sql.is_number(number, plain, in_lakhs=not has_spaces)
        test += f" AND {sql.find}({number} || 'e', '.e') = 0" * has_comma
        return self.result([*cases, (test, sql.decimal(plain))])

    def _unwrapped(self, cell: str) -> Iterator[Case]:
        """For each form, its test, and the digits with the sign and power of ten that it means."""
        string, unit = self.sql.string, self.notation.unit or ""
        if zeros := [form for form in self.forms if numbers.read_number(form, ".", unit) == 0]:
            yield self.among(cell, zeros), "'0'"
        shapes = {
            (before.rstrip(" "), after.lstrip(" "))
            for before, digits, after in (form.partition("#") for form in self.forms)
            if digits and "#" not in after
        }
        # Training may have had no negative amounts.
        shapes |= {(f"-{before}", after) for before, after in shapes if before}
        for before, after in sorted(shapes - {("", "")}, key=lambda s: (-len("".join(s)), s)):
            if not (one := numbers.read_number(f"{before}1{after}", ".", unit)):
                continue
            tests = [f"substr({cell}, 1, {len(before)}) = {string(before)}"] if before else []
            if after:
                tests.append(f"substr({cell}, length({cell}) - {len(after) - 1}) = {string(after)}")
                tests.append(f"{self.sql.find}({cell}, {string(f'  {after}')}) = 0")
            length = f", length({cell}) - {len(before + after)}" if after else ""
            parts = ["'-'"] * (one < 0) + [f"trim(substr({cell}, {len(before) + 1}{length}))"]
            parts += [f"'e{power}'"] if (power := round(math.log10(abs(one)))) else []
            yield " AND ".join(tests), " || ".join(parts)
        is_bare = numbers.read_number("1", ".", unit) is not None
        yield (self.sql.true if is_bare else f"ltrim({cell}, '0.,') = ''"), cell

    def _times(self, cell: str, written: Sequence[str]) -> Iterator[Case]:
        """The arithmetic is that of `numbers.read_time`, so that it rounds alike."""
        sql, cell = self.sql, self.step("lower", f"lower({cell})")
        for form, tests, runs in self._fields(cell, self._shape(cell), written):
            whole = {field: f"CAST({run} AS bigint)" for field, run in runs.items()}
            tests += [f"length({runs[f]}) = 2 AND {runs[f]} < '60'" for f in "MS" if f in runs]
            tests.append(f"{_padded(runs['H'])} <= '12'" if "%p" in form else "")
            tests.append(f"length({runs['H']}) <= {2 if '%p' in form else 3}")
            hours = self._hour(cell, whole["H"]) if "%p" in form else whole["H"]
            if "d" in runs:
                hours = f"{'-' * form.startswith('-')}{whole['d']} * 24 + {hours}"
            total = f"({hours}) * 3600 + {whole.get('M', 0)} * 60"
            seconds = " || '.' || ".join(runs[field] for field in "Sf" if field in runs)
            total += f" + {sql.decimal(f'({seconds})')}" if seconds else ""
            total = f"CAST({total} AS double precision)"
            yield " AND ".join(filter(None, tests)), total if "d" in runs else f"{total} / 3600"

    def _hour(self, cell: str, hour: str) -> str:
        """An hour that is written with AM or PM, from 0 to 23."""
        is_late = f"{self.sql.find}(replace({cell}, '.', ''), 'pm') > 0"
        return f"({self.sql.remainder(hour, 12)} + CASE WHEN {is_late} THEN 12 ELSE 0 END)"

    def _shape(self, text: str, title: str = "shape") -> str:
        """The text with a 9 for each digit."""
        return self.step(title, self.sql.translated(text, [(digit, "9") for digit in "012345678"]))

    def _fields(
        self, cell: str, shape: str, written: Iterable[str]
    ) -> Iterator[tuple[str, list[str], dict[str, str]]]:
        """Each form, the test that a cell has it, and the cell's digits by the form's fields."""
        collapsed = f"replace(replace(replace({shape}, '9', '<>'), '><', ''), '<>', '9')"
        outline, runs = self.step("outline", collapsed), self.step("runs", self.sql.runs(cell))
        for form in dict.fromkeys(written):
            pieces = _FIELD.split(form)
            choices = [
                forms.WORDS.get(f"%{piece}", ["9"]) if place % 2 else [piece]
                for place, piece in enumerate(pieces)
            ]
            fields = [field for field in pieces[1::2] if f"%{field}" not in forms.WORDS]
            test = self.among(outline, map("".join, itertools.product(*choices)))
            yield form, [test], {field: self.sql.run(runs, k) for k, field in enumerate(fields)}

    # Dates.

    def date(self) -> str:
        """The cell is rewritten in ISO 8601, which is then checked and read."""
        sql, cell = self.sql, self.cell()
        iso = cell = self.step("lower", f"lower({cell})")
        if written := [f for f in self.forms if "%" in f and not _ISO_FORM.fullmatch(f)]:
            iso = self.step("iso", first_case(list(self._as_iso(cell, written)), cell))
        zone = self.step("zone", f"ltrim(substr({iso}, 12), '0123456789:.')")
        local = f"replace(substr({iso}, 1, length({iso}) - length({zone})), 't', ' ')"
        local = self.step("local", local)
        shape = self._shape(f"{local} || '|' || {zone}", "iso_shape")
        filled = f"{local} || substr('0000-00-00 00:00:00.000000', length({local}) + 1)"
        filled = self.step("filled", f"substr({filled}, 1, 26)")
        zones = ["", "z", *(sign + rest for sign in "+-" for rest in ("99", "9999", "99:99"))]
        tests = [
            f"{sql.find}('9999-99-99 99:99:99.999999999', substr({shape}, 1, length({local}))) = 1",
            f"(length({local}) IN (10, 16, 19) OR length({local}) > 20)",
            f"substr({filled}, 18, 2) < '60'",
            self.among(f"substr({shape}, length({local}) + 2)", zones),
            sql.is_instant(filled),
        ]
        sign, digits = f"substr({zone}, 1, 1)", f"replace({zone}, ':', '') || '00'"
        hours, minutes = (f"CAST({sign} || substr({digits}, {at}, 2) AS int)" for at in (2, 4))
        offset = f"CASE WHEN length({zone}) > 1 THEN {hours} * 60 + {minutes} ELSE 0 END"
        instant = (" AND ".join(tests), sql.instant(filled, offset))
        return self.result([(f"{cell} IS NULL", "NULL"), instant])

    def _as_iso(self, cell: str, written: Sequence[str]) -> Iterator[Case]:
        month = ""
        if any(re.search("%[bB]", form) for form in written):
            names = enumerate(forms.MONTHS, 1)
            cases = [(f"{self.sql.find}({cell}, '{m[:3]}') > 0", f"'{n:02}'") for n, m in names]
            month = self.step("month", first_case(cases, "NULL"))
        spelled = (form.replace("%z", offset) for form in written for offset in _OFFSETS)
        for form, tests, runs in self._fields(cell, self._shape(cell), spelled):
            # Forms with the same marks differ in where the year is, and in how long it is.
            widths = {"Y": "= 4", "y": "= 2", "d": "<= 2", "m": "<= 2", "H": "<= 2", "f": "<= 6"}
            if "%d.%m.%y" in form:
                widths |= {"d": "= 2", "m": "= 2"}
            tests += [f"length({runs[f]}) {width}" for f, width in widths.items() if f in runs]
            if "%p" in form:
                tests.append(f"{_padded(runs['H'])} <= '24'")
            if "Y" in runs and "d" not in runs and not re.search("%[bB]", form):
                tests.append(f"{runs['Y']} BETWEEN '1600' AND '2199'")
            if not self.notation.date_order and re.search("%d[-/]%m", form):
                tests.append(f"{_padded(runs['d'])} = {_padded(runs['m'])}")
            parts = [*self._day(runs, month), *self._time(cell, form, runs)]
            yield " AND ".join(tests), " || ".join(parts)

    def _day(self, runs: dict[str, str], month: str) -> list[str]:
        year = runs.get("Y", f"'{LEAP_YEAR}'")
        if short := runs.get("y"):
            century, last = divmod(self.notation.last_year or POSIX_LAST_YEAR, 100)
            late, early = f"'{century:02}'", f"'{century - 1:02}'"
            year = f"CASE WHEN {short} <= '{last:02}' THEN {late} ELSE {early} END || {short}"
        if "q" in runs:
            starts = " ".join(f"WHEN '{n}' THEN '{3 * n - 2:02}'" for n in range(1, 5))
            month = f"CASE {runs['q']} {starts} ELSE '' END"
        month = _padded(runs["m"]) if "m" in runs else month
        return [year, "'-'", month, "'-'", _padded(runs["d"]) if "d" in runs else "'01'"]

    def _time(self, cell: str, form: str, runs: dict[str, str]) -> Iterator[str]:
        if (hour := runs.get("H")) is None:
            return
        if "%p" in form:
            hour = f"CAST({self._hour(cell, f'CAST({hour} AS bigint)')} AS text)"
        yield f"' ' || {_padded(hour)}"
        marks = {"M": ":", "S": ":", "f": ".", "h": "-" if "-%h" in form else "+", "i": ":"}
        yield from (f"'{mark}' || {runs[field]}" for field, mark in marks.items() if field in runs)

    # Categories.

    def category(self) -> str:
        """The category that the rules know the cell by, as `words.read_categories` finds it."""
        sql, notation, text = self.sql, self.notation, self.sql.text(self.column)
        known = sorted({*self.values, *notation.literal})
        typed = (sql.is_typed(self.column), self._category_of_number(text))
        if not self.plan.tidies_strings:
            return first_case([typed], text)
        untidy = [one for one in known if one != tidy(one)]
        exact = [(self.among(text, untidy), text)] if untidy else []
        trimmed = sql.trimmed(text, PADDING)
        equivalents = _equivalents([*known, *notation.missing])
        if equivalents and sql.has_unicode:
            trimmed = sql.normalised(trimmed)
        for start in range(0, 0 if sql.has_unicode else len(equivalents), _REPLACEMENTS_A_STEP):
            pairs = equivalents[start : start + _REPLACEMENTS_A_STEP]
            trimmed = self.step(f"composed_{start}", sql.translated(trimmed, pairs))
        cell = first_case([typed, *exact], trimmed)

        keys = sorted({*map(spelling_key, (*known, *notation.missing)), *MISSING_IF_NEW})
        meanings = dict(zip(keys, read_categories(keys, known, notation), strict=True))
        absent = [key for key in keys if meanings[key] is None]
        changed = [k for k in keys if meanings[k] not in (k, None) or _has_spellings(k)]
        cell = self.step("text", cell)
        kept = [one for one in known if one not in notation.missing]
        cases = [(self.among(cell, kept), cell)] if kept and (changed or untidy) else []
        for key in changed:
            meaning = "NULL" if (category := meanings[key]) is None else sql.string(category)
            cases.append((self._spells(cell, key), meaning))
        return self.result([*cases, (self.among(cell, absent), "NULL")], cell)

    def _spells(self, cell: str, key: str) -> str:
        """The test that `spelling_key` gives this key."""
        if key in TRUE_FALSE:
            return f"lower({cell}) = '{key}'"
        if not _has_spellings(key):
            return f"{cell} = {self.sql.string(key)}"
        return f"{cell} = '{key}' OR (rtrim({cell}, '0') = '{key}.' AND {cell} <> '{key}.')"

    def _category_of_number(self, text: str) -> str:
        """A loader may have taken the categories ``07`` or ``TRUE`` for what they look like."""
        looks = {c: as_scale(c, "number") for c in self.values}
        values = {c: n for c, n in looks.items() if n is not None and not math.isnan(n)}
        is_doubtful = len({*values.values()}) < len(values) or (self.values and not values)
        if is_doubtful or any(abs(number) >= 2**53 for number in values.values()):
            words = {BOOLEANS.get(category.lower()): category for category in self.values}
            # DuckDB's reader of CSV takes a column of yes and no for booleans.
            are_booleans = None not in words and len(words) == len({*self.values})
            cases = [
                (f"{text} = '{word}'", self.sql.string(words.get(value, word)))
                for word, value in TRUE_FALSE.items()
            ]
            return first_case(cases * are_booleans, f"CAST({self.failure} AS text)")
        number = self.sql.typed_number(self.column)
        cases = [(f"{number} IS NULL", "NULL")]
        cases += [(f"{number} = {self.sql.number(values[c])}", self.sql.string(c)) for c in values]
        return first_case(cases, text)


def _padded(digits: str) -> str:
    """One digit gets a zero in front."""
    return f"substr('0', length({digits})) || {digits}"


def _has_spellings(key: str) -> bool:
    return key in TRUE_FALSE or spelling_key(f"{key}.0") == key


def _equivalents(texts: Iterable[str]) -> list[tuple[str, str]]:
    """The other spellings that NFC gives the characters of the texts, with the longest first."""
    pairs = set()
    for character in set(tidy("".join(texts))):
        base, *marks = list(unicodedata.normalize("NFD", character))
        for order, n in itertools.product(itertools.permutations(marks), range(len(marks))):
            spelling = unicodedata.normalize("NFC", base + "".join(order[:n])) + "".join(order[n:])
            if unicodedata.normalize("NFC", spelling) == character:
                pairs.add((spelling, character))
        pairs.update((other, character) for other in _duplicates().get(character, ""))
    return sorted(pairs, key=lambda pair: (-len(pair[0]), pair))


@cache
def _duplicates() -> dict[str, str]:
    """For each character, the others that NFC turns into it, as the ohm sign into an omega."""
    found: dict[str, str] = {}
    for other in map(chr, range(0x300, 0x2FA1E)):
        if (character := unicodedata.normalize("NFC", other)) != other:
            found[character] = found.get(character, "") + other
    return found
