"""Dates and times as they are written. A time with a zone becomes UTC."""

import polars as pl

from gpurules.readers.conventions import Conventions

_MONTH_NAMES = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTHS = {name: str(number) for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_MONTH = rf"((?:{'|'.join(_MONTHS)})[a-z]*)\.?"
_YEAR = r"(\d{4}|\d\d)"
_TIME = (
    r"(?:t|,? +)(?<hour>\d\d?):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?<half>[ap]m)? ?(?:z|utc|gmt|(?<sign>[+-])(?<zone_hours>\d\d):?(?<zone_minutes>\d\d)?)?$"
)
# Each pattern with the groups that hold its year, month and day.
_UNMISTAKABLE = {
    r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)$": (1, 2, 3),
    r"^(\d\d?)\.(\d\d?)\.(\d{4})$": (3, 2, 1),
    rf"^(\d\d?)[-. ]+{_MONTH}[-, ]+{_YEAR}$": (3, 2, 1),
    rf"^{_MONTH} (\d\d?),? (\d{{4}})$": (3, 1, 2),
}
_EITHER_ORDER = rf"^(\d\d?)(?:/(\d\d?)/{_YEAR}|-(\d\d?)-(\d{{4}}))$"
_MAY_BE_DATE = r"(?i)^(?:\d+[-/.]\d+[-/.]\d|\d\d?[-. ]+[a-z]{3}|[a-z]{3,9}\.? \d)"


def may_be_dates(cells: pl.Series) -> bool:
    return cells.str.contains(_MAY_BE_DATE).any()


def parse_dates(cells: pl.Series, conventions: Conventions) -> pl.Series:
    """Date or Datetime, null where a cell is neither."""
    text = cells.str.to_lowercase()
    days = text.str.replace(_TIME, "")
    dates = _date(days, r"^(\d{4})-(\d\d)-(\d\d)$", 1, 2, 3)
    if dates.null_count() > cells.null_count():
        for pattern, groups in _UNMISTAKABLE.items():
            dates = dates.fill_null(_date(days, pattern, *groups))
        either = days.str.extract(_EITHER_ORDER, 0).str.replace_all("-", "/")
        readings = {
            order: dates.fill_null(_date(either, r"(\d+)/(\d+)/(\d+)", 3, month, day))
            for order, month, day in (("dmy", 2, 1), ("mdy", 1, 2))
        }
        dates = conventions.choose("date_order", cells, readings)
    if days.equals(text):
        return dates
    return dates.cast(pl.Datetime("us")) + _time_of_day(text)


def _date(text: pl.Series, pattern: str, *groups: int) -> pl.Series:
    parts = text.str.extract_groups(pattern).struct.unnest()
    year, month, day = (parts.to_series(group - 1) for group in groups)
    # Two-digit years as in POSIX: 69 is 1969, and 68 is 2068.
    year = year.str.replace(r"^(69|[7-9]\d)$", "19${1}").str.replace(r"^(\d\d)$", "20${1}")
    month = month.str.head(3).replace(_MONTHS)
    return (year + "-" + month + "-" + day).str.to_date("%Y-%m-%d", strict=False)


def _time_of_day(text: pl.Series) -> pl.Series:
    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    half, hour = pl.col("half"), part("hour")
    hours = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    offset = part("zone_hours") * 60 + part("zone_minutes")
    minutes = hours * 60 + part("minute") + pl.when(sign="-").then(offset).otherwise(-offset)
    microseconds = ((minutes * 60 + part("second")) * 1e6).round().cast(pl.Int64)
    parts = text.str.extract_groups(_TIME).struct.unnest()
    return parts.select(pl.when(hour <= 24).then(microseconds).cast(pl.Duration("us"))).to_series()
