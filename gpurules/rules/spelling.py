"""How names, values and comments are written, so that they read back and print harmlessly."""

import datetime
import json
import re
from collections.abc import Iterable

from gpurules.printable import printable

KEYWORDS = frozenset({"AND", "OR", "NOT", "HAS", "IS", "IN", "OTHERWISE"})
"""These words are reserved in upper and lower case."""
HEADS = frozenset({"ALWAYS", "START"})
"""These are reserved only in capitals, since in lower case they are common terms."""

# Other quotation marks may not open a word, or 'foul' would be a value that includes them.
BARE = r"""(?!['`‘’‚“”„«»])[^\s"#(),:;\[\]{}=<>!≤≥≠]+"""
DATE = r"\d{4}-\d\d-\d\d(?:T\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?"
_NOT_TEXT = rf"true|false|{DATE}|[+-]?(?:inf|(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?)"


def is_reserved(word: str) -> bool:
    return word.upper() in KEYWORDS or word in HEADS


def quote(text: str) -> str:
    """A JSON string in which everything that a terminal would not simply show is escaped."""
    escaped = (c if c.isprintable() and c not in '"\\' else json.dumps(c)[1:-1] for c in text)
    return '"' + "".join(escaped) + '"'


def spell_name(name: str) -> str:
    is_plain = name.isprintable() and re.fullmatch(BARE, name) and not is_reserved(name)
    return name if is_plain else quote(name)


def spell_number(number: float) -> str:
    """The shortest digits that give the same float."""
    return repr(float(number)).removesuffix(".0")


def spell_label(label: str | bool | int | float) -> str:
    """Text is quoted where it could pass for another type: ``"7"``, ``7`` and ``7.0`` differ."""
    if not isinstance(label, str):
        return str(label)
    return quote(label) if re.fullmatch(_NOT_TEXT, label, re.IGNORECASE) else spell_name(label)


def spell_value(value: str | bool | float | datetime.datetime) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return spell_label(value) if isinstance(value, str | bool) else spell_number(value)


def shown(value: object) -> str:
    """Something from a file, short and safe enough for a message."""
    text = value if isinstance(value, str) else str(value)
    return quote(text if len(text) <= 60 else text[:60] + "...")


STALE = "stale counts"
EDITED = "edited by hand"
"""A recount gives an edited rule this comment, since its checksum no longer shows the edit."""

_REMARKS = (
    STALE,
    r"(?P<stem>[^\s#*]++)\*: (?P<words>(?P=stem)[^\s#,]*+(?:, (?P=stem)[^\s#,]*+)*+)",
)
"""The forms of the remarks that printing adds. Any other text after ``#`` is a user's comment."""
_REMARK = re.compile(rf"# (?:{'|'.join(_REMARKS)})\s*+(?=#|$)")


def spell_comments(texts: Iterable[str]) -> str:
    """The comments at the end of a rule's line, without line breaks or control characters."""
    return "".join(f"  # {printable(' '.join(words))}" for words in map(str.split, texts) if words)


def read_comment(text: str) -> str:
    """What a reviewer wrote, in the part of a line from its ``#`` on."""
    return " ".join(_REMARK.sub("", text).removeprefix("#").split())


def read_prefix_words(text: str) -> dict[str, tuple[str, ...]]:
    """The words behind each prefix, from the remarks in the same part of a line."""
    remarks = (remark for remark in _REMARK.finditer(text) if remark["stem"])
    return {remark["stem"] + "*": tuple(remark["words"].split(", ")) for remark in remarks}
