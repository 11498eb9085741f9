"""Java's regular expressions that turn a cell, written as in training, into a tidy value.

PMML and Elasticsearch can both replace the matches of such a pattern, so they share these steps.
A cell that has been understood ends in `READ`, and a missing one is `READ` alone. Any other cell
must be an error in the engine.
"""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from gpurules.encoding.strings import dates, forms, numbers
from gpurules.encoding.strings.columns import BOOLEANS
from gpurules.encoding.strings.parsing import TRUE_FALSE
from gpurules.encoding.strings.words import NO_VALUE, PADDING, spelling_key
from gpurules.export.notation import (
    DECIMAL,
    FIELD,
    PLAIN_BOOLEANS,
    affixes_of,
    has_doubtful_commas,
    last_short_year,
    zeros_among,
)
from gpurules.export.plan import Plan
from gpurules.prediction.masks.comparison import as_scale
from gpurules.rules.schema import Notation
from gpurules.rules.spelling import shown

READ = "\ufdd0"
"""Unicode sets this code aside for a program's internal use."""


class Rewrite(NamedTuple):
    """Replace every match of a pattern."""

    pattern: str
    replacement: str


def escaped(text: str) -> str:
    """A pattern that matches exactly this text."""
    return "".join(c if c.isascii() and c.isalnum() else f"\\x{{{ord(c):x}}}" for c in text)


def _one_of(texts: Iterable[str]) -> str:
    """A pattern for any of the texts. If there are none, it matches nothing."""
    choices = list(map(escaped, sorted(texts)))
    return f"(?:{'|'.join(choices)})" if choices else "(?!)"


def _whole(pattern: str, replacement: str) -> Rewrite:
    return Rewrite(rf"^(?:{pattern})\z", replacement)


_TRIM = Rewrite(rf"^[{escaped(PADDING)}]+|[{escaped(PADDING)}]+\z", "")
CATEGORY_KEY = (
    _TRIM,
    _whole(r"(-?\d+)\.0+", "$1"),
    *(_whole(f"(?i){word}", word) for word in TRUE_FALSE),
)
"""These steps give a category's `spelling_key`, except that they cannot compose accents."""

_SPACES = escaped(" '’\xa0\u202f\u2009")
_DATE_FIELDS = {
    "Y": r"(\d{4})",
    "y": r"(\d\d)",
    **dict.fromkeys("mdHMS", r"(\d\d?)"),
    "q": "([1-4])",
    "f": r"(\d{1,6})(?:[0-4]\d*)?",  # `predict` would round any other seventh digit up.
    "p": r"([ap])\.?m\.?",
    "z": r"([-+])(\d\d):?(\d\d)?",
    **dict.fromkeys("bB", f"({_one_of(forms.WORDS['%b'] + forms.WORDS['%B'])})"),
    **dict.fromkeys("aA", _one_of(forms.WORDS["%a"] + forms.WORDS["%A"])),
    "o": _one_of(forms.WORDS["%o"]),
}
_ISO_DATE = (
    r"(\d{4})-(\d\d)-(\d\d)"
    r"(?:[Tt ](\d\d):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?:Z|([-+])(\d\d):?(\d\d)?)?)?"
)
_LEAP_YEAR = r"\d\d(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00"
_NO_SUCH_DAY = rf"\d{{4}}-(?:02-3|(?:0[469]|11)-31)|(?!{_LEAP_YEAR})\d{{4}}-02-29"


def can_read(form: str) -> bool:
    """Whether patterns can read the form. Neither engine has a type for durations."""
    is_known = set(FIELD.findall(form)) <= _DATE_FIELDS.keys()
    return form not in (forms.DURATION, forms.OTHER) and (is_known or "#" in form)


def rewrites(plan: Plan, name: str, *, numbers_as_text: bool) -> tuple[Rewrite, ...]:
    """The steps for a column of numbers, flags, booleans or dates.

    A boolean becomes ``true`` or ``false``, and a date ``2020-01-31T09:15:00.000000+00:00``. A
    number is as Java writes it, or has the parts that `has_times` describes. ``numbers_as_text``
    says that the engine turns a typed number into a string before these steps see it.
    """
    kind, notation = plan.columns[name], plan.notations[name]
    written = plan.written.get(name, ())
    gaps = "NaN" if plan.is_coded(name) else f"(?i:{_one_of(NO_VALUE)})"
    steps = [_TRIM, _whole(f"{gaps}|{_one_of(notation.missing)}", READ)]
    if kind == "date":
        steps += _dates(written, notation)
    elif kind == "boolean":
        words = PLAIN_BOOLEANS if plan.is_coded(name) else BOOLEANS
        for word, value in TRUE_FALSE.items():
            spellings = _one_of(text for text in words if words[text] == value)
            steps.append(_whole(f"(?i){spellings}", word + READ))
    else:
        steps += _numbers(written, notation, numbers_as_text)
        steps += _times(notation) if has_times(plan, name) else ()
    return tuple(steps)


def has_times(plan: Plan, name: str) -> bool:
    """Whether the column's values become ``days:hours:minutes:seconds:divisor``.

    A pattern cannot compute, so the engine must add up the seconds and divide by the divisor.
    """
    has_hours = any("%H" in form or name in plan.times for form in plan.written.get(name, ()))
    return plan.columns[name] != "date" and has_hours


def _numbers(written: Collection[str], notation: Notation, as_text: bool) -> Iterator[Rewrite]:
    """The steps for numbers: take off the affixes, check the groups, and then drop their marks."""
    mark, unit = notation.decimal_mark or ".", notation.unit or ""
    yield from (_whole(f"(?i){word}", f"{value:d}{READ}") for word, value in TRUE_FALSE.items())
    yield _whole(r"(?i)(?:\+|(-))?inf(?:inity)?", f"$1Infinity{READ}")
    if not written:
        yield _whole(f"(?i){DECIMAL}", f"$0{READ}")
        return
    yield _whole(r"-?0(?:\.0)?", f"0{READ}")
    # In a column of percentages, the text 5.0 and the number 5.0 are a hundred times apart. So
    # only other columns take what may have been a typed number.
    if as_text and mark == "," and unit != "%":
        # This may be a typed number or a group of thousands, so it must become an error.
        yield _whole(r"-?[1-9]\d{0,2}\.\d\d[1-9]", "$0?")
        yield _whole(r"(-?\d+)\.(0|\d*[1-9])(E-?\d+)?", f"$1,$2$3{READ}")

    plain = sorted({forms.PLAIN, *written} - {forms.GROUPED, forms.MARKED, forms.DOTTED})
    yield from (_whole(escaped(zero), f"0{READ}") for zero in zeros_among(plain, unit))
    signed = [one for f in plain for one in (f, f"-{f}", f"+{f}", f"({f})", f.replace("#", "-#"))]
    by_meaning = defaultdict(set)
    for before, after, is_negative, power in affixes_of(signed, unit):
        first = r"\d" if before[-1:].isalpha() else r"[\d.,]"  # Rs.5 is not a half.
        number = rf"({first}[\d.,{_SPACES}]*(?:[eE][-+]?\d+)?)"
        by_meaning[is_negative, power].add(escaped(before) + number + escaped(after))
    for (is_negative, power), patterns in by_meaning.items():
        digits = "".join(f"${group + 1}" for group in range(len(patterns)))
        value = "-" * is_negative + digits + f"e{power}" * bool(power)
        yield _whole("|".join(sorted(patterns)), value + READ)

    yield Rewrite(rf"[{_SPACES}](?=.*{READ})", "'")
    grouped = numbers.DIGITS[mark].pattern.replace("(?a", "(?")  # Java's default is ASCII.
    valid = rf"(?:{grouped})(?:[eE][-+]?\d+)?{READ}"
    doubtful = r"|(?=-?\d{1,3},\d{3}(?![\d.,]))" * has_doubtful_commas(notation)
    yield _whole(f"(?:(?!{valid}){doubtful})(.+){READ}", "$1")
    yield Rewrite(rf"[{'.' if mark == ',' else ','}'](?=.*{READ})", "")
    if mark == ",":
        yield Rewrite(rf",(?=.*{READ})", ".")


def _times(notation: Notation) -> Iterator[Rewrite]:
    """The steps for times of day and durations, which give the parts that `has_times` lists."""
    yield _whole(f"(.+){READ}", f"0:0:0:$1:1{READ}")
    rest = r"[:h]([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?"
    if notation.unit != numbers.CLOCK:
        yield _whole(rf"(-?\d+) days?,? \+?(\d+){rest}", f"$1:$2:$3:0$4.$5:1{READ}")
        return
    yield _whole(rf"(?i)(\d+){rest} ?(?:z|\+00(?::?00)?)?", f"0:$1:$2:0$3.$4:3600{READ}")
    yield _whole(rf"-(\d+){rest}", f"0:-$1:-$2:-0$3.$4:3600{READ}")
    for half, days in (("a", 0), ("p", 0.5)):
        pattern = rf"(?i)(?:12|(0?\d|1[01]))(?:{rest})? ?{half}\.?m\.?"
        yield _whole(pattern, f"{days}:0$1:0$2:0$3.$4:3600{READ}")


def _dates(written: Iterable[str], notation: Notation) -> Iterator[Rewrite]:
    """The steps for dates. Each form becomes ISO 8601 with spare zeros, which are then cut."""
    yield _whole(_ISO_DATE, _near_iso(["Y", "m", "d", "H", "M", "S", "f", "z", "zh", "zm"]))
    letters = set()
    for form in (form for form in written if FIELD.search(form)):
        pattern, groups = "(?i)", list[str]()
        for place, part in enumerate(FIELD.split(form)):
            pattern += _DATE_FIELDS[part] if place % 2 else escaped(part)
            if place % 2 and part not in "aAo":
                groups += ["z", "zh", "zm"] if part == "z" else [part]
        letters.update(groups)
        yield _whole(pattern, _near_iso(groups))
    if "y" in letters:
        century, last = last_short_year(notation)
        recent = _one_of(f"{year:02}" for year in range(last + 1))
        yield Rewrite(f"^(?={recent}-.*{READ})", f"{century:02}")
        yield Rewrite(rf"^(?=\d\d-.*{READ})", f"{century - 1:02}")
    for number, month in enumerate(forms.MONTHS if letters & {"b", "B"} else (), 1):
        yield Rewrite(f"(?i)-0{month[:3]}[a-z]*-", f"-{number:02}-")
    for quarter in range(4 * ("q" in letters)):
        yield Rewrite(f"-0q{quarter + 1}-", f"-{3 * quarter + 1:02}-")
    if "p" in letters:
        yield Rewrite(r"(?i)T0*(?:12|(\d|1[01]))a:", "T00$1:")
        yield from (Rewrite(f"(?i)T0*{hour}p:", f"T{hour % 12 + 12}:") for hour in range(1, 13))
    day = r"(\d{4})-0*(0[1-9]|1[0-2])-0*(0[1-9]|[12]\d|3[01])"
    time = r"T0*([01]\d|2[0-3]):0*([0-5]\d):0*([0-5]\d\.\d{6})\d*\+?([-+])0*(\d\d):0*([0-5]\d)"
    # The next step spoils a date whose fields are out of range, and the last takes its mark away.
    yield _whole(rf"{day}{time}{READ}|(.+){READ}", f"$1-$2-$3T$4:$5:$6$7$8:$9{READ}")
    yield _whole(f"(?={_NO_SUCH_DAY}|-)(.+){READ}", "$1")


def _near_iso(groups: list[str]) -> str:
    """The replacement for a date's pattern, whose groups hold these fields."""
    part = defaultdict(str, {field: f"${number}" for number, field in enumerate(groups, 1)})
    year = part["Y"] or part["y"] or dates.LEAP_YEAR
    month = part["m"] or part["b"] or part["B"] or f"q{part['q']}"
    time = f"00{part['H']}{part['p']}:00{part['M']}:00{part['S']}.{part['f']}000000"
    zone = f"+{part['z']}00{part['zh']}:00{part['zm']}"
    return f"{year}-0{month}-0{part['d'] or 1}T{time}{zone}{READ}"


def category_gaps(plan: Plan, name: str) -> tuple[str, ...]:
    """The spelling keys that mean missing. Refuse a column in which two categories share a key."""
    meanings = plan.meanings(name)
    for word, meaning in meanings.items():
        if meaning != meanings[key := spelling_key(word)]:
            plan.refuse(
                f"column {shown(name)} has the categories {shown(word)} and {shown(key)}, which it "
                "would take for one. To compare every category exactly as it is spelled, pass "
                "typed=True (or --typed)"
            )
    return with_decomposed(spelling_key(word) for word in meanings if meanings[word] is None)


def with_decomposed(texts: Iterable[str]) -> tuple[str, ...]:
    """Each text with its accents composed and decomposed, since no pattern can compose them."""
    return tuple(dict.fromkeys(unicodedata.normalize(f, t) for t in texts for f in ("NFC", "NFD")))


def lost_spellings(plan: Plan, name: str) -> list[str]:
    """What becomes of tested codes such as ``007`` or ``1.50`` if a loader takes them for numbers.

    `predict` still knows such a number for its code, but an engine would see a new category.
    """
    printed = {text for code in _codes(plan, name) for text in (repr(code), f"{code:.15g}")}
    if plan.tidies_strings:
        return sorted(set(map(spelling_key, printed)) - plan.meanings(name).keys())
    return sorted(printed.difference(plan.operands(name)))


def _codes(plan: Plan, name: str) -> list[float]:
    """The numbers that the tested categories look like."""
    codes = (as_scale(category, "number") for category in plan.operands(name))
    return [code for code in codes if code is not None and math.isfinite(code)]


def category_rewrites(plan: Plan, name: str) -> tuple[Rewrite, ...]:
    """The steps that give a category, marked as `rewrites` marks a value.

    The engine prints a number or a boolean before these steps see it. They leave unread any string
    that `predict` would take for another category if it had been such a value.
    """
    codes = _codes(plan, name)
    known = plan.meanings(name) if plan.tidies_strings else plan.operands(name)
    printed = ["NaN", *(word for word, value in TRUE_FALSE.items() if value in codes)]
    lost = [escaped(one) for one in (*lost_spellings(plan, name), *printed) if one not in known]
    if any(code and not 1e-3 <= abs(code) < 1e7 for code in codes):  # Java writes an exponent.
        lost.append(r"-?\d\.\d+E-?\d+")
    unless_lost = rf"(?!(?:{'|'.join(lost)})\z)" * bool(lost)
    if not plan.tidies_strings:
        # The mark before the text tells an empty category from a missing one.
        return (_whole(f"(?s)(?!{READ}\\z){unless_lost}.*", f"{READ}$0{READ}"),)
    pattern = f"(?s){_one_of(category_gaps(plan, name))}|{READ}|{unless_lost}(.*)"
    return (*CATEGORY_KEY, _whole(pattern, f"$1{READ}"))
