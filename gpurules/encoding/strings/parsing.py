"""A column's distinct strings as numbers, dates or booleans, with None for those that are not."""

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
"""In a plain number, a point that cannot be there to group thousands."""
_PLAIN = re.compile(r"[-+0-9.,eE\n]*")
POINT_CURRENCIES = ("$", "US$", "£", "¥", "₹", "USD", "GBP")
_FEW = 3


class Parsed(NamedTuple):
    values: Sequence[Any]
    settled: dict[str, Any]
    """The fields of `Notation` that the reading depended on."""


def plain_numbers(name: str, texts: Sequence[str], conventions: Conventions) -> Parsed | None:
    """The quick way, for a column that is all numbers as a program writes them."""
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
    """The one mark in some lines of plain numbers, if it is known to be the decimal mark."""
    mark = "," if "," in lines else "."
    if mark == "," and "." in lines:
        return None
    if fixed := conventions.fixed("decimal_mark", name):
        return mark if fixed == mark else None
    return mark if _SHOWS_POINT.search(lines.replace(",", ".")) else None


def unit_of(texts: Sequence[str]) -> str:
    """The commonest currency or unit of some strings."""
    if 2 * sum(numbers.read_time(text, numbers.CLOCK) is not None for text in texts) > len(texts):
        return numbers.CLOCK
    units = Counter(parts[2] for parts in map(numbers.split_number, texts) if parts and parts[2])
    if len(units) > 1 and units.keys() <= numbers.MULTIPLES.keys():
        return ""
    unit = max(sorted(units), key=units.__getitem__, default="")
    return "" if unit in numbers.MULTIPLES and units[unit] < len(texts) else unit


def is_sign(unit: str) -> bool:
    """Whether it leaves no doubt that the digits beside it are a number."""
    return unit in ("%", numbers.CLOCK) or re.fullmatch(numbers.CURRENCY, unit) is not None


def parse_numbers(
    name: str,
    texts: Sequence[str],
    unit: str,
    conventions: Conventions,
    matters: Callable[[list[bool]], bool] = any,
) -> Parsed:
    """``matters`` is told which strings are numbers by either mark, before one is chosen."""
    parts = [numbers.in_unit(text, unit) for text in texts]
    readings = {
        mark: [
            numbers.join_number(*own, mark) if own else numbers.read_time(text, unit)
            for text, own in zip(texts, parts, strict=True)
        ]
        for mark in ".,"
    }
    digits = [own[0] for own in parts if own]
    usual = _usual_mark(digits, unit, conventions.point_is_usual)
    mark = _chosen("decimal_mark", name, texts, readings, conventions, matters, usual)
    # The point goes without saying unless there are commas, whose meaning it then fixes.
    is_news = mark == "," or any("," in own for own in digits)
    settled = {"decimal_mark": mark if is_news else None, "unit": unit or None}
    return Parsed(readings[mark or "."], settled)


def _usual_mark(digits: Sequence[str], unit: str, point_is_usual: bool) -> str | None:
    """For a column in which every mark has three digits after it."""
    with_comma = sum("," in own for own in digits)
    if unit in POINT_CURRENCIES if with_comma else point_is_usual:
        return "."
    # Fractions would have a mark nearly always, and numbers under a thousand have none.
    small = sum(len(own.lstrip("-")) == 3 for own in digits)
    if min(small, sum(len(own) > 4 for own in digits)) >= _FEW:
        return "." if with_comma else ","
    return None


def parse_dates(
    name: str,
    texts: Sequence[str],
    last_year: int | None,
    conventions: Conventions,
    matters: Callable[[list[bool]], bool] = any,
) -> Parsed:
    """Without ``last_year``, the century of two-digit years is told from the strings."""
    iso = [dates.read_iso(text) if dates.ISO.match(text) else None for text in texts]
    if None not in iso:
        return Parsed(iso, {})
    splits = list(map(dates.split_time, texts))
    parts = [own for day in {day for day, _ in splits} if (own := dates.split_day(day, "dmy"))]
    short_years = {int(own[0]) for own in parts if len(own[0]) == 2}
    if last_year is None and short_years:
        last_year = _last_year(short_years)
        # "Years" that run through the days of a month, beside few "days", are the days.
        n_days = len({own[2] for own in parts})
        if (
            short_years <= set(range(1, 32))
            and len(short_years) > max(20, 2 * n_days)
            and n_days > 1
        ):
            raise CellError(name, texts[0], "may start with its year, which needs four digits")
    until = last_year or dates.POSIX_LAST_YEAR
    readings = {
        order: [
            own or dates.join_date(*split, order, until)
            for own, split in zip(iso, splits, strict=True)
        ]
        for order in ("dmy", "mdy")
    }
    order = _chosen("date_order", name, texts, readings, conventions, matters)
    settled = {"date_order": order, "last_year": last_year if short_years else None}
    return Parsed(readings[order or "dmy"], settled)


def _last_year(short_years: set[int]) -> int:
    """Years are past, unless they go on from the present and end within fifty years.

    The century turns in the middle of the years that do not occur, which leaves room for new data.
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
