"""What the exports share in reading a column that is written as it was in training.

A model lists each column's forms, such as ``$#`` or ``%d/%m/%Y``: see `encoding.strings.forms`.
The functions here ask the code of `predict` what a form or a category means, so that no export
has a definition of its own.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from gpurules.encoding.strings import forms, numbers
from gpurules.encoding.strings.columns import sentinels
from gpurules.encoding.strings.dates import POSIX_LAST_YEAR
from gpurules.encoding.strings.parsing import POINT_CURRENCIES, TRUE_FALSE
from gpurules.encoding.strings.words import MISSING_IF_NEW, read_categories, spelling_key
from gpurules.rules.schema import ColumnType, Notation
from gpurules.rules.spelling import shown

FIELD = re.compile(r"%-?(\w)")
"""A field in the form of a date or a time, such as ``%d``."""
ISO_FORM = re.compile(r"%Y-%m-%d(?:t%H:%M(?::%S(?:\.%f)?)?(?:z|%z)?)?")
DECIMAL = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]+)?"
"""A number as a program writes it, in lower case, in a syntax that every engine knows."""
PLAIN_BOOLEANS = TRUE_FALSE | {"1": True, "1.0": True, "0": False, "0.0": False}
"""The ways in which an engine prints a typed boolean, or a number that stands for one."""

_DESCRIPTIONS = {
    forms.PLAIN: "numbers as text",
    forms.GAP: "blanks, padding or words for missing",
    forms.MARKED: "numbers with commas",
    forms.GROUPED: "digits in groups",
    forms.DOTTED: "whole numbers that look like fractions, such as 1.234",
    forms.BOOLEAN: "true and false as text",
    forms.DURATION: "durations",
    forms.OTHER: "cells in an unusual notation",
}


class Affixes(NamedTuple):
    """The text around a number's digits, and the sign and power of ten that it stands for."""

    before: str
    after: str
    is_negative: bool
    power: int


def written_forms(kind: ColumnType, notation: Notation) -> tuple[str, ...]:
    """The forms that the model lists, or else the usual ones for the column's unit or order."""
    written, unit, order = list(notation.written), notation.unit, notation.date_order
    if kind == "date" and not written and (order or notation.last_year):
        first, second = ("m", "d") if order == "mdy" else ("d", "m")
        years = "Yy" if notation.last_year else "Y"
        written = [f"%{first}{mark}%{second}{mark}%{year}" for mark in "/-" for year in years]
    elif unit == numbers.CLOCK and not written:
        written = ["%H:%M", "%H:%M:%S", "%H:%M %p"]
    elif unit and not written:
        written = [f"#{unit}", f"# {unit}", f"{unit}#", f"{unit} #"]
        written = [form for form in written if numbers.split_number(form.replace("#", "1"))]
    if notation.decimal_mark:
        written.append(forms.MARKED)
    if len(sentinels(kind, notation)) < len(notation.missing):
        written.append(forms.GAP)
    return tuple(dict.fromkeys(written))


def describe_form(form: str) -> str:
    return _DESCRIPTIONS.get(form, f"cells written as {shown(form)}")


def affixes_of(written: Iterable[str], unit: str) -> Iterator[Affixes]:
    """The affixes of each form that is a number in this unit, found by reading it around a 1."""
    for before, digits, after in (form.partition("#") for form in written):
        one = f"{before}1{after}"
        is_number = digits and "#" not in after and numbers.in_unit(one, unit)  # 1 pm is a time.
        if is_number and (factor := numbers.read_number(one, ".", unit)):
            yield Affixes(before, after, factor < 0, round(math.log10(abs(factor))))


def zeros_among(written: Iterable[str], unit: str) -> list[str]:
    """The forms that mean zero without a digit, as an accountant's ``$ -`` does."""
    return [form for form in written if numbers.read_number(form, ".", unit) == 0]


def has_doubtful_commas(notation: Notation) -> bool:
    """Whether training left it open if the comma of ``1,234`` is a decimal mark."""
    return notation.decimal_mark is None and notation.unit not in POINT_CURRENCIES


def last_short_year(notation: Notation) -> tuple[int, int]:
    """The latest year that two digits stand for, as its century and those digits."""
    return divmod(notation.last_year or POSIX_LAST_YEAR, 100)


def category_meanings(tested: Collection[str], notation: Notation) -> dict[str, str | None]:
    """The category that `predict` takes each known spelling for, or None where it is missing."""
    words = {*tested, *notation.literal, *notation.missing, *MISSING_IF_NEW}
    spellings = sorted({*words, *map(spelling_key, words)})
    return dict(zip(spellings, read_categories(spellings, tested, notation), strict=True))
