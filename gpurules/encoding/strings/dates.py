"""Reads one date. A time with a zone becomes UTC, and a month or quarter its first day."""

import datetime
import functools
import re

POSIX_LAST_YEAR = 2068
LEAP_YEAR = 2000
"""The year of a day that is given without one. It has a 29 February."""

MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {name[:3]: number for number, name in enumerate(MONTH_NAMES.split(), 1)}
_MONTH = rf"(?P<m>{MONTH_NAMES.replace(' ', '|')}|sept|{'|'.join(_MONTHS)})\.?"
_LOOSE_MONTH = rf"(?P<m>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_CENTURY = r"(?P<y>(?:1[6-9]|2[01])\d\d)"
"""A year from 1600 to 2199. Without a day, any other four digits are more likely a code."""
# The groups a and b are the day and the month, in either order.
_DAY_FORMS = (
    r"(?P<y>\d{4})[-/.年] ?(?P<m>\d\d?)[-/.月] ?(?P<d>\d\d?)日?",
    r"(?P<a>\d\d?)(?P<mark>[-/])(?P<b>\d\d?)(?P=mark)" + _YEAR,
    r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<y>\d{4})",
    r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)",
    rf"{_DAY}[-/. ]*{_LOOSE_MONTH}[-/, ]*{_YEAR}",
    rf"{_LOOSE_MONTH}[-/ ]{_DAY}[-/, ]+{_YEAR}",
    rf"(?P<y>\d{{4}})[-/ ]{_MONTH}(?:[-/ ]{_DAY})?",
    rf"{_CENTURY}[-/m年](?P<m>\d\d?)月?",
    rf"(?P<m>\d\d?)[-/]{_CENTURY}",
    rf"{_MONTH}[-/, ]*(?P<y>\d{{4}})",
    rf"{_MONTH}(?:-| ?')(?P<y>\d\d)",
    rf"{_CENTURY}[-/ ]?(?:q(?P<q>[1-4])|w(?P<w>\d\d?))",
    rf"q(?P<q>[1-4])[-/ ]{_YEAR}",
    rf"{_DAY}[-/. ]+{_MONTH}",
    rf"{_MONTH} {_DAY}",
    r"(?P<a>\d\d?)[-/](?P<b>\d\d?)",
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
TIME = re.compile(
    r"(?:t|,? +(?:at )?|(?<=\d{4}):)(\d\d?)(?::|\.(?=\d\d\.\d\d[. ]))([0-5]\d)"
    r"(?:[:.]([0-5]\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?(?![^ ])",
    re.ASCII,
)
ISO = re.compile(r"\d{4}-\d\d-\d\d|\d{8}T", re.ASCII)


def read_date(text: str, order: str, last_year: int) -> datetime.date | None:
    if ISO.match(text) and (moment := read_iso(text)):
        return moment
    return join_date(*split_time(text), order, last_year)


def join_date(
    day: str, time: datetime.timedelta | None, order: str, last_year: int
) -> datetime.date | None:
    """Join a day and a time. A year of two digits is the latest such year up to ``last_year``."""
    if (midnight := _midnight(day, order, last_year)) is None:
        return None
    try:
        return midnight.date() if time is None else midnight + time
    except OverflowError:
        return None


@functools.lru_cache(1 << 16)
def _midnight(day: str, order: str, last_year: int) -> datetime.datetime | None:
    if (parts := split_day(day, order)) is None:
        return None
    digits, month, day_of_month, week = parts
    year = int(digits or LEAP_YEAR)
    year = last_year - (last_year - year) % 100 if len(digits) == 2 else year
    try:
        if week:
            return datetime.datetime.fromisocalendar(year, week, 1)
        return datetime.datetime(year, month, day_of_month)
    except ValueError:
        return None


def read_iso(text: str) -> datetime.date | None:
    try:
        if len(text) <= 10:
            return datetime.date.fromisoformat(text)
        moment = datetime.datetime.fromisoformat(text)
        offset = moment.utcoffset()
        return moment if offset is None else moment.replace(tzinfo=None) - offset
    except (ValueError, OverflowError):
        return None


def split_time(text: str) -> tuple[str, datetime.timedelta | None]:
    """Split a text into the words for the day, and the time since that midnight in UTC."""
    text = text[:100].lower().replace("\u202f", " ")
    if ":" not in text and text.count(".") < 2:
        return text, None
    if not (found := TIME.search(text)) or int(found[1]) > 24:
        return text, None
    hours, minutes, seconds, half, sign, zone_hours, zone_minutes = found.groups("")
    hour = int(hours) % 12 + 12 * (half == "p") if half else int(hours)
    offset = int(zone_hours or 0) * 60 + int(zone_minutes or 0)
    minute = hour * 60 + int(minutes) + (offset if sign == "-" else -offset)
    time = datetime.timedelta(0, minute * 60 + float(seconds.replace(",", ".") or 0))
    return f"{text[: found.start()]} {text[found.end() :]}".strip(), time


def match_day(day: str) -> re.Match[str] | None:
    day = _WEEKDAY.sub("", " ".join(day.split()))
    return next(filter(None, (re.fullmatch(form, day, re.ASCII) for form in _DAY_FORMS)), None)


@functools.lru_cache(1 << 16)
def split_day(day: str, order: str) -> tuple[str, int, int, int] | None:
    """Return the year as written, the month, the day, and the week if that is given instead."""
    if (found := match_day(day)) is None:
        return None
    part = found.groupdict("")
    if "a" in part:
        part[order[0]], part[order[1]] = part["a"], part["b"]
    month = part.get("m") or str(3 * int(part.get("q") or 1) - 2)
    number = _MONTHS.get(month[:3]) or int(month)
    return part.get("y", ""), number, int(part.get("d") or 1), int(part.get("w") or 0)
