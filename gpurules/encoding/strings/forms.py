"""The forms in which a column's cells are written, which a model keeps for its exports.

A number's form has ``#`` for its digits, as in ``($#)``. The form of a date, a time of day or a
duration has the fields of ``strftime``, as in ``%d/%m/%Y %H:%M``, and is in lower case otherwise.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from gpurules.encoding.strings import dates, numbers
from gpurules.rules.schema import Column, ColumnType, Notation

PLAIN = "#"
"""A number with nothing around it."""
GAP = "?"
"""A blank, a word for missing, or padding around a value."""
GROUPED = "# #"
"""Digits in groups that are set apart by spaces or apostrophes."""
MARKED = "#,#"
"""Digits with a comma. A model does not list it, since its decimal mark says as much."""
DOTTED = "#.#"
"""A bare whole number, such as ``1.234`` beside decimal commas, that looks like a fraction."""
BOOLEAN = "true"
DURATION = "duration"
"""The column had a dtype for durations, so it held no strings. It is compared in seconds."""
OTHER = "other"
"""Cells that no form describes."""

MONTHS = dates.MONTH_NAMES.split()
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
WORDS = {
    "%B": MONTHS,
    "%b": [*(name[:3] for name in MONTHS), "sept"],
    "%A": _WEEKDAYS,
    "%a": [name[:3] for name in _WEEKDAYS],
    "%o": ["st", "nd", "rd", "th"],
    "%p": ["am", "pm", "a.m.", "p.m."],
}
"""The fields that are words. Every other field is a run of digits, and ``%z`` is an offset."""

_MOST_FORMS = 24
_ONE_DIGIT = str.maketrans("023456789", "1" * 9)
_FIELD_OF = {word: field for field, words in WORDS.items() for word in words}
_WORD = re.compile(r"[ap]\.m\.|[a-z]+")


def forms_of(
    texts: Sequence[str], words: Sequence[str], kind: ColumnType, notation: Notation
) -> tuple[str, ...]:
    """Return the forms of distinct strings. ``words`` are those with a value, tidied.

    A column of plain numbers has no forms, since every engine can read those.
    """
    forms = {GAP} if list(texts) != list(words) else set()
    # Cells that differ only in their digits have one form, so one of them stands for all.
    outlines = "\0".join(words).translate(_ONE_DIGIT).split("\0")
    for word in dict(zip(outlines, words, strict=False)).values() if words else ():
        if kind == "date":
            forms.add(_date_form(word, notation.date_order or "dmy"))
        else:
            forms.update(_number_forms(word, notation.unit or ""))
        if notation.decimal_mark == "," and re.fullmatch(r"-?\d{1,3}\.\d{3}", word):
            forms.add(DOTTED)
    if OTHER in forms or len(forms) > _MOST_FORMS:
        return (OTHER,)
    return () if forms == {PLAIN} else tuple(sorted(forms))


def with_gaps(column: Column, blanks: Sequence[str]) -> Column:
    """Note in a column's forms that it had blank cells, if any were set aside before reading."""
    notation = column.notation.joined(Notation(written=(GAP,)))
    return replace(column, notation=notation) if blanks else column


def is_duration(form: str) -> bool:
    return form == DURATION or "%d day" in form


def _number_forms(text: str, unit: str) -> list[str]:
    if text.lower() in ("true", "false"):
        return [BOOLEAN]
    if (parts := numbers.in_unit(text, unit)) is None:
        return [_time_form(text)]
    digits, plain = re.escape(parts[0].lstrip("-")), text.translate(numbers.TYPOGRAPHIC)
    # The name of a type, as in np.int64(6), may have the same digits.
    found = re.compile(rf"{digits}(?:[eE][+-]?[0-9]+)?").search(plain, plain.find("(") + 1)
    if found is None:
        return [text]  # An accountant's zero is a dash beside the currency.
    if not re.fullmatch(r"[-+.,0-9a-zA-Z' ’\xa0\u202f\u2009]+", text[slice(*found.span())]):
        return [OTHER]
    before, after = text[: found.start()], text[found.end() :]
    before = "" if before in ("-", "+") else before
    if "e" in found[0].lower() and (numbers.in_unit(f"{before}1{after}", unit) or parts)[1]:
        return [OTHER]  # It has two powers of ten, as 1e-05% does.
    return [f"{before}#{after}", *[GROUPED] * bool(re.search("[' ]", found[0]))]


def _time_form(text: str) -> str:
    if (found := numbers.TIME.fullmatch(text)) is None or not re.fullmatch(r"\d{1,3}", found[2]):
        return OTHER
    return _with_fields(text.lower(), "d" * bool(found[1]) + _time_fields(found[3], found[4]))


def _date_form(text: str, order: str) -> str:
    text = text.lower()
    day, time = dates.split_time(text)
    if (parts := dates.match_day(day)) is None or parts.groupdict().get("w"):
        return OTHER
    written = {name: part for name, part in parts.groupdict("").items() if part.isdigit()}
    letters = {"a": order[0], "b": order[1], "y": "Y" if len(written.get("y", "")) == 4 else "y"}
    fields = "".join(letters.get(name, name) for name in sorted(written, key=parts.start))
    if time is not None and (found := dates.TIME.search(text.replace("\u202f", " "))):
        place = len(re.findall("[0-9]+", text[: found.start()]))
        fields = fields[:place] + _time_fields(found[2], found[3]) + fields[place:]
        if len(found[3] or "") > len("59.999999") and not dates.ISO.match(text):
            return OTHER  # Outside ISO 8601, the digits beyond microseconds are rounded.
        if found[5]:
            text = f"{text[: found.start(5)]}%z{text[found.end() :]}"
    form = _with_fields(text, fields)
    if form.startswith("%Y-%m-%d") and not re.match(r"\d{4}-\d\d-\d\d(?:$|.\d\d)", text):
        form = form.replace("%m", "%-m")  # Without its leading zeros, it is not ISO 8601.
    return form if re.search("%-?[mqbB]", form) else OTHER


def _time_fields(minutes: str | None, seconds: str | None) -> str:
    return "H" + "M" * bool(minutes) + ("" if not seconds else "S" if seconds.isdigit() else "Sf")


def _with_fields(text: str, fields: str) -> str:
    """Put a field in place of each run of digits, and of each word that varies between cells."""
    between = re.split("[0-9]+", _WORD.sub(lambda word: _FIELD_OF.get(word[0], word[0]), text))
    if len(between) != len(fields) + 1:
        return OTHER
    pairs = itertools.zip_longest(between, (f"%{field}" for field in fields), fillvalue="")
    return "".join(itertools.chain(*pairs))
