"""Parses a column's distinct strings as numbers or dates, with None for those that do not fit."""

import datetime
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from gpurules.encoding.strings import dates, numbers
from gpurules.encoding.strings.conventions import CellError, Conventions

TRUE_FALSE = {"true": True, "false": False}
_SHOWS_POINT = re.compile(
    r"(?m)\.(?:[0-9]{0,2}|[0-9]{4,}|[0-9]*[eE][-+0-9]+)$|^[+-]?(?:0?|[0-9]{4,})\."
)
"""Matches a point that cannot be a thousands separator, and so must be the decimal mark."""
_PLAIN = re.compile(r"[-+0-9.,eE\n]*")
POINT_CURRENCIES = ("$", "US$", "£", "¥", "₹", "USD", "GBP")
_FEW = 3


class Parsed(NamedTuple):
    values: Sequence[Any]
    settled: dict[str, Any]
    """The fields of `Notation` that the reading depended on."""


def plain_numbers(name: str, texts: Sequence[str], conventions: Conventions) -> Parsed | None:
    """Parse a column quickly if all its numbers are as a program writes them, or return None."""
    joined = "\n".join(texts)
    with suppress(ValueError):
        if not _PLAIN.fullmatch(joined):
            return None
        if "." not in joined and "," not in joined:
            is_whole = "e" not in joined.lower() and max(map(len, texts), default=0) < 19
            return Parsed(list(map(int if is_whole else float, texts)), {})
        if mark := plain_mark(name, joined, conventions):
            values = list(
                map(float, texts if mark == "." else (t.replace(",", ".") for t in texts))
            )
            conventions.learn("decimal_mark", name, mark)
            return Parsed(values, {"decimal_mark": ","} if mark == "," else {})
    return None


def plain_mark(name: str, lines: str, conventions: Conventions) -> str | None:
    """Return the only mark in lines of plain numbers, if it is known to be the decimal mark."""
    mark = "," if "," in lines else "."
    if mark == "," and "." in lines:
        return None
    if fixed := conventions.fixed("decimal_mark", name):
        return mark if fixed == mark else None
    return mark if _SHOWS_POINT.search(lines.replace(",", ".")) else None


def unit_of(texts: Sequence[str]) -> str:
    """Return the commonest currency or unit among the strings."""
    if 2 * sum(numbers.read_time(text, numbers.CLOCK) is not None for text in texts) > len(texts):
        return numbers.CLOCK
    units = Counter(parts[2] for parts in map(numbers.split_number, texts) if parts and parts[2])
    if len(units) > 1 and units.keys() <= numbers.MULTIPLES.keys():
        return ""
    unit = max(sorted(units), key=units.__getitem__, default="")
    return "" if unit in numbers.MULTIPLES and units[unit] < len(texts) else unit


def is_sign(unit: str) -> bool:
    """Whether the unit leaves no doubt that the digits beside it are a number."""
    return unit in ("%", numbers.CLOCK) or re.fullmatch(numbers.CURRENCY, unit) is not None


def parse_numbers(
    name: str,
    texts: Sequence[str],
    unit: str,
    conventions: Conventions,
    matters: Callable[[list[bool]], bool] = any,
) -> Parsed:
    """Parse numbers with whichever decimal mark fits the column.

    ``matters`` is given a flag for each string, which is true if either mark fits it. If it returns
    False, the column is not going to be used as numbers, so no mark is chosen.
    """
    parts = [numbers.in_unit(text, unit) for text in texts]
    readings = {
        mark: [
            numbers.join_number(*part, mark) if part else numbers.read_time(text, unit)
            for text, part in zip(texts, parts, strict=True)
        ]
        for mark in ".,"
    }
    digits = [part[0] for part in parts if part]
    usual = _usual_mark(digits, unit, conventions.point_is_usual)
    mark = _chosen("decimal_mark", name, texts, readings, conventions, matters, usual)
    # A decimal point is the default, so it is recorded only where it explains commas.
    is_news = mark == "," or any("," in number for number in digits)
    settled = {"decimal_mark": mark if is_news else None, "unit": unit or None}
    return Parsed(readings[mark or "."], settled)


def _usual_mark(digits: Sequence[str], unit: str, point_is_usual: bool) -> str | None:
    """Guess the decimal mark of a column in which three digits follow every mark."""
    with_comma = sum("," in number for number in digits)
    if unit in POINT_CURRENCIES if with_comma else point_is_usual:
        return "."
    # Fractions nearly always have a mark, so several bare numbers in the hundreds show that the
    # mark separates thousands.
    small = sum(len(number.lstrip("-")) == 3 for number in digits)
    if min(small, sum(len(number) > 4 for number in digits)) >= _FEW:
        return "." if with_comma else ","
    return None


def parse_dates(
    name: str,
    texts: Sequence[str],
    last_year: int | None,
    conventions: Conventions,
    matters: Callable[[list[bool]], bool] = any,
) -> Parsed:
    """Parse dates in whichever order fits. Without ``last_year``, the strings set the century."""
    iso = [dates.read_iso(text) if dates.ISO.match(text) else None for text in texts]
    if None not in iso:
        return Parsed(iso, {})
    splits = list(map(dates.split_time, texts))
    parts = [part for day in {day for day, _ in splits} if (part := dates.split_day(day, "dmy"))]
    short_years = {int(part[0]) for part in parts if len(part[0]) == 2}
    if last_year is None and short_years:
        last_year = _last_year(short_years)
        # If the "years" run through 1 to 31 and the "days" are few, the two are the other way
        # round.
        n_days = len({part[2] for part in parts})
        if (
            short_years <= set(range(1, 32))
            and len(short_years) > max(20, 2 * n_days)
            and n_days > 1
        ):
            raise CellError(name, texts[0], "may start with its year, which needs four digits")
    until = last_year or dates.POSIX_LAST_YEAR
    readings = {
        order: [
            moment or dates.join_date(*split, order, until)
            for moment, split in zip(iso, splits, strict=True)
        ]
        for order in ("dmy", "mdy")
    }
    order = _chosen("date_order", name, texts, readings, conventions, matters)
    settled = {"date_order": order, "last_year": last_year if short_years else None}
    return Parsed(readings[order or "dmy"], settled)


def _last_year(short_years: set[int]) -> int:
    """Return the latest year that two digits can mean in this column.

    Years are taken to be past, unless they run on from the present and end within fifty years. The
    century turns in the middle of the years that do not occur, which leaves room for new data.
    """
    now = latest = datetime.date.today().year
    while latest < now + 50 and (
        step := next((k for k in (1, 2) if (latest + k) % 100 in short_years), 0)
    ):
        latest += step
    latest = latest if latest < now + 50 else now
    years = [latest - (latest - year) % 100 for year in short_years]
    return max(latest, (max(years) + min(years) + 99) // 2)


def _chosen(
    setting: str,
    name: str,
    texts: Sequence[str],
    readings: dict[str, list[Any]],
    conventions: Conventions,
    matters: Callable[[list[bool]], bool],
    usual: str | None = None,
) -> str | None:
    fit = [a is not None or b is not None for a, b in zip(*readings.values(), strict=True)]
    return conventions.choose(setting, name, texts, readings, usual) if matters(fit) else None
