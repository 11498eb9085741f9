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

from gpurules.encoding.strings import forms, numbers
from gpurules.encoding.strings.columns import BOOLEANS, sentinels
from gpurules.encoding.strings.dates import LEAP_YEAR
from gpurules.encoding.strings.parsing import TRUE_FALSE
from gpurules.encoding.strings.words import NO_VALUE, PADDING, spelling_key, tidy
from gpurules.export.notation import (
    FIELD,
    ISO_FORM,
    PLAIN_BOOLEANS,
    affixes_of,
    last_short_year,
    zeros_among,
)
from gpurules.export.plan import Plan
from gpurules.export.sql_syntax import Case, Dialect, chained, first_case
from gpurules.prediction.masks.comparison import as_scale

_TIMES = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f")
"""A database's type for times of day has these forms when it is cast to text."""
_OFFSETS = ("+%h", "-%h", "+%h:%i", "-%h:%i")
_REPLACEMENTS_A_STEP = 10
"""SQLite's parser overflows at about thirty nested calls."""


def read_columns(plan: Plan, sql: Dialect) -> dict[str, str]:
    """The SQL for each column's value, comparable with `Dialect.operand`, or NULL if missing."""
    # Where durations have no type, each loader stores them in another unit.
    unreadable = (forms.OTHER,) if sql.has_dates else (forms.OTHER, forms.DURATION)
    plan.require_typed(lambda form: form not in unreadable)
    return {name: _read(plan, sql, name) for name in plan.columns}


def _read(plan: Plan, sql: Dialect, name: str) -> str:
    """Choose how to read one column. One that was tidy in training needs only a cast."""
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
    return sql.column(name, kind, reader.numbers)


def stray_cells(plan: Plan, sql: Dialect) -> Iterator[Case]:
    """The cases that stop the query at text which the database would read unlike `predict`."""
    for name, kind in plan.columns.items():
        if name in plan.terms or name in plan.substrings:
            yield sql.has_recent_marks(sql.text(sql.name(name))), sql.failure(name)
        if kind == "text" or plan.typed:
            continue
        reader, column = _Reader(plan, sql, name), sql.name(name)
        is_cast = kind in ("number", "flag") and name not in plan.written
        tests = list(reader.stray_numbers()) if is_cast else []
        if sql.stops_at_nul:
            tested = (c for c in reader.values if isinstance(c, str) and "\0" in c)
            is_tested = reader.among(sql.text(column), tested)
            tests.append(f"{sql.find}({column}, {sql.string(chr(0))}) > 0 AND NOT {is_tested}")
        if tests:
            yield f"NOT {sql.is_typed(column)} AND {chained(tests, ' OR ')}", reader.failure


class _Reader:
    """Reads one column in steps, each of which has a name that the later ones use."""

    def __init__(self, plan: Plan, sql: Dialect, name: str) -> None:
        self.plan, self.sql, self.name = plan, sql, name
        self.column, self.notation = sql.name(name), plan.notations[name]
        self.values = plan.operands(name)
        self.prefix, self.steps = plan.fresh_name("cell"), dict[str, str]()
        self.forms = [form for form in plan.written.get(name, ()) if form != forms.DURATION]
        self.gaps = () if plan.is_coded(name) else ("", "nan")
        """The words for missing in a column that had none in training."""
        self.forms += _TIMES * (name in plan.times)

    @property
    def failure(self) -> str:
        return self.sql.failure(self.name)

    @property
    def numbers(self) -> list[float]:
        """The numbers that the column is compared with, including those that mean missing."""
        ends = [end for v in self.values for end in (v if isinstance(v, tuple) else [v])]
        ends += sentinels("number", self.notation)
        return [float(end) for end in ends if isinstance(end, int | float) and math.isfinite(end)]

    def step(self, title: str, expression: str) -> str:
        """Add a step, and return the name that stands for its value."""
        self.steps[name := f"{self.prefix}_{title}"] = expression
        return name

    def result(self, cases: Sequence[Case], otherwise: str | None = None) -> str:
        """The column's whole expression. A cell that meets no case is an error by default."""
        return self.sql.in_steps(self.steps, first_case(cases, otherwise or self.failure))

    def among(self, text: str, choices: Iterable[str]) -> str:
        listed = list(map(self.sql.string, sorted(set(choices))))
        return f"{text} IN ({', '.join(listed)})" if listed else self.sql.false

    def cell(self) -> str:
        """The cell as tidy text, or NULL if it means missing."""
        text = self.sql.text(self.column)
        if not self.forms:
            is_gap = self.among(f"lower({text})", self.gaps)
            return self.step("text", first_case([(is_gap, "NULL")], text))
        text = self.step("text", self.sql.trimmed(text, PADDING))
        tests = [self.among(f"lower({text})", NO_VALUE)]
        tests += [self.among(text, self.notation.missing)] if self.notation.missing else []
        return self.step("known", first_case([(" OR ".join(tests), "NULL")], text))

    def boolean(self) -> str:
        """Read a boolean as 1 or 0."""
        words = BOOLEANS if self.forms else PLAIN_BOOLEANS
        cell = f"lower({self.cell() if self.forms else self.sql.text(self.column)})"
        cases = [
            (self.among(cell, (w for w in words if words[w] == value)), str(value))
            for value in (1, 0)
        ]
        is_nan = f"({self.sql.is_typed(self.column)} AND {cell} = 'nan')"
        is_gap = f"{cell} IS NULL OR {is_nan} OR {self.among(cell, self.gaps)}"
        return self.result([*cases, (is_gap, "NULL")])

    # Numbers, times of day and durations.

    def stray_numbers(self) -> Iterator[str]:
        """The tests for text that a cast reads wrongly, or accepts although it is no number."""
        sql, cell = self.sql, f"lower({self.sql.text(self.column)})"
        if doubt := sql.may_misread(f"trim({cell})", self.numbers):
            yield doubt
        yield sql.is_stray_number(cell, allows_gaps=bool(self.gaps))

    def number(self) -> str:
        """Read a number, a time of day or a duration in any of the column's forms."""
        sql, cell = self.sql, self.cell()
        cases = [*sql.typed_numbers(self.column), (f"{cell} IS NULL", "NULL")]
        if forms.BOOLEAN in self.forms:
            cases += [(f"lower({cell}) = '{word}'", str(int(n))) for word, n in TRUE_FALSE.items()]
        if times := [form for form in self.forms if "%H" in form]:
            cases += self._times(cell, times)
        has_spaces, has_comma = forms.GROUPED in self.forms, self.notation.decimal_mark == ","
        # After this translation, spaces separate the groups and the decimal mark is a point.
        marks = [(space, " ") for space in "'’\xa0\u202f\u2009"] if has_spaces else [(" ", "_")]
        marks += [(".", " "), (",", ".")] if has_comma else [(",", " ")]
        digits = self.step("digits", first_case(list(self._unwrapped(cell)), "''"))
        number = self.step("number", sql.translated(f"lower({digits})", marks))
        for infinity in ("inf", "-inf"):
            is_infinite = self.among(number, (infinity, f"{infinity}inity"))
            cases.append((is_infinite, sql.number(float(infinity))))
        plain = self.step("plain", f"replace({number}, ' ', '')")
        test = sql.is_number(number, plain, in_lakhs=not has_spaces)
        test += f" AND {sql.find}({number} || 'e', '.e') = 0" * has_comma
        if doubt := sql.may_misread(plain, self.numbers):
            cases.append((doubt, self.failure))
        return self.result([*cases, (test, sql.decimal(plain))])

    def _unwrapped(self, cell: str) -> Iterator[Case]:
        """A case for each form, which turns a cell such as ``($1.5k)`` into ``-1.5e3``."""
        string, unit = self.sql.string, self.notation.unit or ""
        if zeros := zeros_among(self.forms, unit):
            yield self.among(cell, zeros), "'0'"
        wrapped = {re.sub(" *# *", "#", form) for form in self.forms} - {forms.PLAIN}
        # Training may have had no negative amounts.
        wrapped |= {f"-{form}" for form in wrapped if not form.startswith("#")}
        longest_first = sorted(wrapped, key=lambda form: (-len(form), form))
        for before, after, is_negative, power in affixes_of(longest_first, unit):
            tests = [f"substr({cell}, 1, {len(before)}) = {string(before)}"] if before else []
            if after:
                tests.append(f"substr({cell}, length({cell}) - {len(after) - 1}) = {string(after)}")
                tests.append(f"{self.sql.find}({cell}, {string(f'  {after}')}) = 0")
            length = f", length({cell}) - {len(before + after)}" if after else ""
            parts = ["'-'"] * is_negative + [f"trim(substr({cell}, {len(before) + 1}{length}))"]
            yield " AND ".join(tests), " || ".join(parts + [f"'e{power}'"] * bool(power))
        is_bare = numbers.read_number("1", ".", unit) is not None
        yield (self.sql.true if is_bare else f"ltrim({cell}, '0.,') = ''"), cell

    def _times(self, cell: str, written: Sequence[str]) -> Iterator[Case]:
        """A case for each form of time. It computes as `numbers.read_time` does, to round alike."""
        sql, cell = self.sql, self.step("lower", f"lower({cell})")
        for form, tests, runs in self._fields(cell, self._shape(cell), written):
            whole = {field: f"CAST({run} AS bigint)" for field, run in runs.items()}
            tests += [f"length({runs[f]}) = 2 AND {runs[f]} < '60'" for f in "MS" if f in runs]
            tests.append(f"{_padded(runs['H'])} <= '12'" if "%p" in form else "")
            tests.append(f"length({runs['f']}) <= 13" if "f" in runs else "")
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
        """Convert an hour that is written with AM or PM to one from 0 to 23."""
        is_late = f"{self.sql.find}(replace({cell}, '.', ''), 'pm') > 0"
        return f"({self.sql.remainder(hour, 12)} + CASE WHEN {is_late} THEN 12 ELSE 0 END)"

    def _shape(self, text: str, title: str = "shape") -> str:
        """The text with a 9 for each digit."""
        return self.step(title, self.sql.translated(text, [(digit, "9") for digit in "012345678"]))

    def _fields(
        self, cell: str, shape: str, written: Iterable[str]
    ) -> Iterator[tuple[str, list[str], dict[str, str]]]:
        """For each form, the test that a cell has it, and the cell's digits for each field.

        The test compares the cell's outline, in which every run of digits is a single 9.
        """
        collapsed = f"replace(replace(replace({shape}, '9', '<>'), '><', ''), '<>', '9')"
        outline, runs = self.step("outline", collapsed), self.step("runs", self.sql.runs(cell))
        for form in dict.fromkeys(written):
            pieces = FIELD.split(form)
            choices = [
                forms.WORDS.get(f"%{piece}", ["9"]) if place % 2 else [piece]
                for place, piece in enumerate(pieces)
            ]
            fields = [field for field in pieces[1::2] if f"%{field}" not in forms.WORDS]
            test = self.among(outline, map("".join, itertools.product(*choices)))
            yield form, [test], {field: self.sql.run(runs, k) for k, field in enumerate(fields)}

    # Dates.

    def date(self) -> str:
        """Rewrite the cell in ISO 8601, and then check and read that."""
        sql, cell = self.sql, self.cell()
        iso = cell = self.step("lower", f"lower({cell})")
        dated = (form for form in self.forms if "%" in form)
        if written := [form for form in dated if not ISO_FORM.fullmatch(form.replace(" ", "t"))]:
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
        """A case for each form, which checks a cell's fields and writes them in ISO 8601."""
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
            century, last = last_short_year(self.notation)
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

        meanings = self.plan.meanings(self.name)
        keys = sorted(set(map(spelling_key, meanings)))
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
        """The test that a cell is one of the spellings which `spelling_key` maps to this key."""
        if key in TRUE_FALSE:
            return f"lower({cell}) = '{key}'"
        if not _has_spellings(key):
            return f"{cell} = {self.sql.string(key)}"
        return f"{cell} = '{key}' OR (rtrim({cell}, '0') = '{key}.' AND {cell} <> '{key}.')"

    def _category_of_number(self, text: str) -> str:
        """The category of a typed cell, since a loader may turn ``07`` or ``TRUE`` into a value."""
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
    """The digits, with a zero in front if there is only one."""
    return f"substr('0', length({digits})) || {digits}"


def _has_spellings(key: str) -> bool:
    return key in TRUE_FALSE or spelling_key(f"{key}.0") == key


def _equivalents(texts: Iterable[str]) -> list[tuple[str, str]]:
    """The replacements that do the work of NFC for the texts' characters, longest first."""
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
