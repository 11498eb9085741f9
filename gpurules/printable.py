"""Users' text, made harmless to show in a terminal or a page."""

import re

# Control characters but the line feed, the marks that reorder or break a line, and the halves of
# surrogate pairs, which no encoding can write.
_STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """``text`` with every character that could steer the display spelled out, as in JSON."""
    return _STEERING.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
