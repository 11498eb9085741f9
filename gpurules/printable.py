"""Users' text, made harmless to show in a terminal or a page."""

import math
import re

# Control characters but the line feed, the marks that reorder or break a line, and the halves of
# surrogate pairs, which no encoding can write.
_STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """``text`` with every character that could steer the display spelled out, as in JSON."""
    return _STEERING.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def significant(number: float, digits: int = 5, *, signed: bool = False) -> str:
    """A quantity of any size, to ``digits`` significant digits or else to the nearest whole one."""
    sign = "+" * (signed and number != 0)
    if 10 ** (digits - 1) <= abs(number) < 1e16:
        return f"{number:{sign}.0f}"
    return f"{number:{sign}z.{digits}g}"


def percent(share: float) -> str:
    """To one decimal, or to two digits of a share so near 0 or 1 that it would round to it."""
    near = min(share, 1 - share)
    decimals = min(1 - math.floor(math.log10(100 * near)), 6) if 0 < near < 0.0005 else 1
    return f"{share:.{decimals}%}"


class Mention(str):
    """A column's name that remembers the line of rule text where it first stood.

    It equals the plain name, so two models that differ only in their layout are equal.
    """

    line: int


def mention(name: str, line: int) -> str:
    mentioned = Mention(name)
    mentioned.line = line
    return mentioned


def where_mentioned(name: str) -> str:
    """Return what a message adds after the name."""
    return f" (line {name.line} of the rules)" if isinstance(name, Mention) else ""
