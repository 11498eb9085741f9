"""Reads one number, with either decimal mark, grouped digits, signs, currencies and units."""

import re

CLOCK = "clock"
"""The unit of times of day, which are read as hours: 14:30 is 14.5."""
MULTIPLES = {"k": 3, "K": 3, "M": 6, "B": 9, "bn": 9}
CURRENCY = (
    r"[A-Z]{0,2}[$\xa2-\xa5\u0e3f\u20a0-\u20c0\uffe0\uffe1\uffe5]|(?:Rs|kr|Fr)\.?|zł|Kč|Rp|RM"
    r"|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|ZAR|KRW|SGD|HKD"
)

TYPOGRAPHIC = str.maketrans(
    "０１２３４５６７８９．，＋－％−–’\xa0\u202f\u2009", "0123456789.,+-%--'   "
)
# Excel, NumPy and Python's repr wrap values in these ways.
_ENCLOSED = re.compile(r"""="(.*)"|b?'(.*?)'?|(?:np\.\w+|Decimal)\('?(.*?)'?\)""")
_BARE_NUMBER = re.compile(r"-?[0-9][0-9.,]*")
_WRAPPED_NUMBER = re.compile(
    rf"([-+(]?)(?:({CURRENCY}) *([-+(]?))?"
    r"([0-9.,](?:[0-9.,' ]*[0-9.])?|(?ai:inf(?:inity)?)|-)(?:[eE]([+-]?[0-9]{1,4}))?([-)]?)"
    rf" ?(%|{CURRENCY}|(?<!\.)°?[^\W\d_]{{1,12}}\.?(?:[/ ][^\W\d_]{{1,6}}[23]?)?"
    r"|[cdk]?m[23]|°|)([-)]?)"
)
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
DIGITS = {
    mark: re.compile(
        # Digits are grouped in threes or, as in India, like 12,34,567.
        rf"-?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+"
        rf"|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
        rf"(?:{decimal}\d*)?|{decimal}\d+|(?ai:inf(?:inity)?))"
    )
    for mark, decimal, group in ((".", r"\.", ","), (",", ",", r"\."))
}
_AS_PYTHON = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
TIME = re.compile(
    r"(?ai)(?:(-?\d{1,6}) days?,? \+?)?(\d{1,3}|^-?\d{1,5}(?=:\d\d:\d\d))"
    r"(?:[:h]([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?|(?= ?[ap]))"
    r" ?(?:([ap])\.?m\.?)?(?:z|\+00(?::?00)?)?"
)


def split_number(text: str) -> tuple[str, int | None, str] | None:
    """Split a text into its signed digits, its power of ten, and its currency or unit."""
    if _BARE_NUMBER.fullmatch(text):
        return text, None, ""
    if len(text) > 400:
        return None
    if enclosed := _ENCLOSED.fullmatch(text):
        text = "".join(enclosed.groups(""))
    if not (found := _WRAPPED_NUMBER.fullmatch(text.translate(TYPOGRAPHIC))):
        return None
    opening, currency, inner, digits, exponent, closing, unit, last = found.groups("")
    sign, power = _SIGNS.get(opening + inner + closing + last), int(exponent) if exponent else None
    # Accountants write zero as a dash.
    if digits == "-" and (currency or re.fullmatch(CURRENCY, unit)):
        digits = "0"
    if currency and unit in MULTIPLES:
        power, unit = (power or 0) + MULTIPLES[unit], ""
    if sign is None or digits == "-" or (currency and unit):
        return None
    if unit == "%":
        power = (power or 0) - 2
    return sign + digits, power, currency or (unit.removesuffix("s") if len(unit) > 3 else unit)


def join_number(digits: str, power: int | None, mark: str) -> float | None:
    """Return the number, as an int if it is written so, or None if it does not fit the mark."""
    if not DIGITS[mark].fullmatch(digits):
        return None
    plain = digits.translate(_AS_PYTHON[mark])
    if not plain[-1].isalpha() and power is not None:
        return float(f"{plain}e{power}")
    return int(plain) if len(plain) < 19 and plain.lstrip("-").isdigit() else float(plain)


def in_unit(text: str, unit: str) -> tuple[str, int | None] | None:
    """Return the digits and power of ten of a number that is in ``unit`` or names no unit."""
    if (parts := split_number(text)) is None:
        return None
    digits, power, named = parts
    if named in ("", unit):
        return digits, power
    if named in MULTIPLES and unit not in MULTIPLES:
        return digits, (power or 0) + MULTIPLES[named]
    return None


def is_off_scale(text: str, value: float | None, unit: str) -> bool:
    """Whether a number has a per cent sign that its column lacks, or lacks the one that it has.

    It could then mean either of two values that are a hundred times apart.
    """
    has_sign = "%" in text or "％" in text
    return has_sign != (unit == "%") and abs(value or 0) not in (0, float("inf"))


def read_time(text: str, unit: str) -> float | None:
    """Read a time of day in hours if the unit is `CLOCK`, and else a pandas duration in seconds."""
    if not (found := TIME.fullmatch(text)):
        return None
    days, hours, minutes, seconds, half = found.groups("")
    if not (minutes or half) or (half and int(hours) > 12) or bool(days) == (unit == CLOCK):
        return None
    if hours.startswith("-"):  # A spreadsheet's duration may be negative.
        return None if half else -(read_time(text[1:], unit) or 0)
    hour = int(hours) % 12 + 12 * (half in "pP") if half else int(hours)
    total = (int(days or 0) * 24 + hour) * 3600 + int(minutes or 0) * 60
    return (total + float(seconds.replace(",", ".") or 0)) / (1 if days else 3600)


def read_number(text: str, mark: str, unit: str) -> float | None:
    parts = in_unit(text, unit)
    value = read_time(text, unit) if parts is None else join_number(*parts, mark)
    return None if is_off_scale(text, value, unit) else value
