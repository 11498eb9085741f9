"""Turns a column of strings into typed values, by inferring a type or by following a model's."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gpurules.encoding.strings import dates, numbers, parsing
from gpurules.encoding.strings.conventions import Ambiguous, CellError, Conventions
from gpurules.encoding.strings.forms import forms_of
from gpurules.encoding.strings.parsing import TRUE_FALSE, Parsed
from gpurules.encoding.strings.words import NO_VALUE, tidy
from gpurules.rules.schema import ColumnType, Notation, Schema

MAY_BE_CODE = r"^(?:0[0-9]+|[0-9]{17,})$"
"""Digits may be a code if they have leading zeros, or are more than a float can keep."""
MANY_VALUES = 20
_ENOUGH_VALUES = 10
_SAMPLE_SIZE = 200
_MAY_BE_VALUE = re.compile(r"(?i)\D{0,20}\d.{0,50}|true|false|[-+]?inf(?:inity)?|\W{0,4}-\W{0,2}")
_BARE_DIGITS = re.compile(r"0|-?[1-9][0-9]*|")
_CODE_NAME = re.compile(r"(?i)zip|post|plz|code|fips|phone")
BOOLEANS = (
    TRUE_FALSE
    | dict.fromkeys(("t", "yes", "y", "1", "1.0"), True)
    | dict.fromkeys(("f", "no", "n", "0", "0.0"), False)
)


class Typed(NamedTuple):
    type: ColumnType
    values: list[Any]
    """The value of each string, or None where it is missing."""
    notation: Notation


class Misfit(CellError):
    """A cell is not of the type that its column must have."""

    def __init__(self, column: str, text: str, kind: ColumnType, unit: str | None = None) -> None:
        how = f" in {unit}" if unit and unit != numbers.CLOCK else ""
        noun = "time" if unit == numbers.CLOCK else kind
        super().__init__(column, text, f"is not a {noun}{how}, which is needed there")
        self.expected = f"{noun}s{how}"


def infer(
    name: str, texts: Sequence[str], counts: Sequence[int], conventions: Conventions
) -> Typed | None:
    """Infer the type and the values of distinct strings, or return None if they are words.

    ``counts`` holds the number of rows of each string.
    """
    notation = conventions.of(name)
    sample = _known(texts[:: len(texts) // _SAMPLE_SIZE + 1], notation)
    spread = list(sample.values())[:: len(sample) // MANY_VALUES + 1]
    if 2 * sum(map(is_value, spread)) < len(spread):
        return None  # A quick look at a sample spares categories and documents from being parsed.
    known = sample if len(texts) < _SAMPLE_SIZE else _known(texts, notation)
    words, rows = list(known.values()), [counts[k] for k in known]
    if not words or _are_codes(name, words):
        return None
    if parsed := parsing.plain_numbers(name, words, conventions):
        _require_one_scale(name, words, parsed.values, "", conventions)
        return _typed("number", texts, known, parsed, notation)
    if all(word.lower() in TRUE_FALSE for word in words):
        parsed = Parsed([TRUE_FALSE[word.lower()] for word in words], {})
        return _typed("boolean", texts, known, parsed, notation)

    def matters(fit: list[bool]) -> bool:
        return all(fit) or _are_slips(fit, rows)

    kind: ColumnType
    spread = sorted(words)[:: len(words) // _SAMPLE_SIZE + 1]
    if _are_dates(spread):
        kind, parsed = "date", parsing.parse_dates(name, words, None, conventions, matters)
    elif (unit := _unit(spread)) is not None:
        kind, parsed = "number", parsing.parse_numbers(name, words, unit, conventions, matters)
    else:
        return None
    fit = [value is not None for value in parsed.values]
    if _are_slips(fit, rows):
        text = texts[list(known)[fit.index(False)]]
        raise CellError(name, text, f"is not a {kind}, unlike the rest of its column", "type")
    if not all(fit):
        return None
    if kind == "number":
        _require_one_scale(name, words, parsed.values, unit or "", conventions)
    return _typed(kind, texts, known, parsed, notation)


def infer_declared(
    name: str,
    texts: Sequence[str],
    counts: Sequence[int],
    conventions: Conventions,
    digits_are_codes: bool,
) -> Typed | None:
    """Do as `infer` does, for a source that has types and yet stored this column as strings.

    That choice counts as evidence, so bare digits, or a few values that are in doubt, stay
    categories.
    """
    are_few = len(texts) <= MANY_VALUES
    if (are_few or digits_are_codes) and all(map(_BARE_DIGITS.fullmatch, texts)):
        return None
    try:
        return infer(name, texts, counts, conventions)
    except CellError as error:
        if not are_few or (isinstance(error, Ambiguous) and not conventions.last_try):
            raise
        return None


def convert(
    name: str,
    texts: Sequence[str],
    kind: ColumnType,
    conventions: Conventions,
    last_year: int | None = None,
) -> Typed:
    """Read distinct strings as the given ``kind``, and raise `Misfit` for one that is not.

    ``last_year`` is the latest year that two digits can mean, unless the column's notation has one.
    """
    notation = conventions.of(name)
    known = _known(texts, notation)
    words = list(known.values())
    if kind == "date":
        # Digits such as 20240131 count as a date only here, where a date is expected.
        words = [
            str(dates.read_iso(word) or word) if word[:8].isdigit() else word for word in words
        ]
        parsed = parsing.parse_dates(name, words, notation.last_year or last_year, conventions)
    elif kind == "boolean":
        parsed = Parsed([BOOLEANS.get(word.lower()) for word in words], {})
    else:
        digits = [str(int(TRUE_FALSE[w.lower()])) if w.lower() in TRUE_FALSE else w for w in words]
        plain = parsing.plain_numbers(name, digits, conventions)
        unit = "" if plain else _unit_for(name, digits, conventions)
        parsed = plain or parsing.parse_numbers(name, digits, unit, conventions)
        if kind == "number":
            _require_one_scale(name, words, parsed.values, unit, conventions)
    if None in parsed.values:
        text = texts[list(known)[parsed.values.index(None)]]
        raise Misfit(name, text, kind, notation.unit)
    return _typed(kind, texts, known, parsed, notation, is_new=name not in conventions.remembered)


def default_last_year(schema: Schema | None) -> int | None:
    """Return the latest year that two digits mean in new data, if training had no such years."""
    return None if schema is not None and schema.strings == "tidied" else dates.POSIX_LAST_YEAR


def is_value(text: str) -> bool:
    """Whether one tidy string could be a number, a date or a boolean."""
    if not _MAY_BE_VALUE.fullmatch(text):
        return False
    return (
        numbers.split_number(text) is not None
        or text.lower() in TRUE_FALSE
        or any(numbers.read_time(text, unit) is not None for unit in (numbers.CLOCK, ""))
        or dates.read_iso(text) is not None
        or dates.split_day(dates.split_time(text)[0], "dmy") is not None
    )


def sentinels(kind: ColumnType, notation: Notation) -> list[Any]:
    """Return the numbers or dates that mean missing, however they are written or stored."""
    if kind == "date":
        values: list[Any] = list(map(dates.read_iso, notation.missing))
    else:
        values = [numbers.read_number(text, ".", "") for text in notation.missing]
    return [value for value in values if value is not None and kind != "boolean"]


def _known(texts: Sequence[str], notation: Notation) -> dict[int, str]:
    """Return the tidied strings that are not missing, by their positions."""
    words, missing = enumerate(map(tidy, texts)), notation.missing
    return {k: word for k, word in words if word.lower() not in NO_VALUE and word not in missing}


def _typed(
    kind: ColumnType,
    texts: Sequence[str],
    known: dict[int, str],
    parsed: Parsed,
    notation: Notation,
    is_new: bool = True,
) -> Typed:
    values = list(parsed.values)
    if len(known) < len(texts):
        values = list(map(dict(zip(known, values, strict=True)).get, range(len(texts))))
    settled = {field: value for field, value in parsed.settled.items() if value is not None}
    notation = replace(notation, **settled) if settled else notation
    if is_new:
        notation = replace(notation, written=forms_of(texts, [*known.values()], kind, notation))
    return Typed(kind, values, notation)


def _are_slips(fit: Sequence[bool], rows: Sequence[int]) -> bool:
    """Whether so few cells misfit that they are mistakes, and no reason to make categories."""
    strays = sum(count for fits, count in zip(fit, rows, strict=True) if not fits)
    distinct = sum(fit)
    return (strays == 1 and distinct > 2) or (
        0 < strays <= (sum(rows) - strays) // 10 and distinct > MANY_VALUES
    )


def _are_codes(name: str, words: Sequence[str]) -> bool:
    """Whether leading zeros show these to be codes. They do not if they pad many to one width."""
    bare = re.sub(r"""(?m)^(?:="|')|"$""", "", "\n".join(words))
    if not (marked := re.findall(MAY_BE_CODE, bare, re.MULTILINE)):
        return False
    widths = set(map(len, marked))
    width = max(widths)
    is_padding = len(widths) == 1 and min(map(len, bare.split("\n"))) == width < 17
    # Long codes, such as postal ones, start with a zero about as often as with another digit.
    is_small = width <= 4 or 2 * len(marked) > len(words)
    is_quantity = is_padding and is_small and len(words) >= _ENOUGH_VALUES
    return not is_quantity or _CODE_NAME.search(name) is not None


def _are_dates(words: Sequence[str]) -> bool:
    days = [dates.split_time(word)[0] for word in words]
    parts = [part for day in days if (part := dates.split_day(day, "dmy"))]
    if 2 * len(parts) <= len(words) and not any(dates.read_iso(w) for w in words if "T" in w):
        return False
    if any(part[0] for part in parts) or re.search("[a-z]", "".join(days)):
        return True
    # Ranges and scores look like 10-14 too, but do not run through the days of a month.
    fewer, more = sorted([{part[1] for part in parts}, {part[2] for part in parts}], key=len)
    return len(more) > MANY_VALUES and max(fewer) <= 12


def _unit(words: Sequence[str]) -> str | None:
    """Return the unit that the words have as numbers, or None if they are better left as words.

    A few values with letters work just as well as categories, and may well be such: 5more, 2B.
    """
    unit = parsing.unit_of(words)
    units = [parts[2] for parts in map(numbers.split_number, words) if parts]
    if parsing.is_sign(unit) or not any(units):
        return unit
    if len(words) >= _ENOUGH_VALUES:
        return unit if 2 * units.count(unit) > len(units) else ""
    return None if set(units) & numbers.MULTIPLES.keys() else ""


def _unit_for(name: str, words: Sequence[str], conventions: Conventions) -> str:
    """Return the model's unit. If it has none, the cells may still have a currency or a % sign."""
    if remembered := _unit_in_rules(name, conventions):
        return remembered
    unit = parsing.unit_of(words)
    is_new_column = remembered is None
    return unit if is_new_column or (parsing.is_sign(unit) and unit != numbers.CLOCK) else ""


def _unit_in_rules(name: str, conventions: Conventions) -> str | None:
    """Return the unit that a model requires of a column, or None if the column's cells decide."""
    unit = conventions.of(name).unit or ""
    is_free = name in conventions.rescaled and unit in ("", "%")
    return None if is_free or name not in conventions.remembered else unit


def _require_one_scale(
    name: str, words: Sequence[str], values: Sequence[Any], unit: str, conventions: Conventions
) -> None:
    """``5`` and ``5%`` are a hundred times apart, so a column may have only one of the forms."""
    unit_in_rules = _unit_in_rules(name, conventions)
    expected = unit if unit_in_rules is None else unit_in_rules
    if "%" not in (unit, expected):
        return
    for word, value in zip(words, values, strict=True):
        if numbers.is_off_scale(word, value, expected):
            problem = "has no % sign" if expected == "%" else "has a % sign"
            others = "other cells of its column" if unit_in_rules is None else "the model's column"
            problem += f", unlike {others}, so it could be read 100 times too "
            problem += "large" if expected == "%" else "small"
            raise CellError(name, word, problem, None if unit_in_rules is None else "scale")
