"""The declarations of an ARFF file, and its rules for quoting."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gpurules.errors import InputError
from gpurules.readers.names import check_distinct, clean, shown

# Python and Polars read this alike. The last choice is a quote that is never closed.
TOKEN = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[{}]|%.*|[^ \t,{}%'"][^ \t,{}%]*|['"]"""
QUOTES = ("'", '"')

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_ISO_DATE = "yyyy-MM-dd'T'HH:mm:ss"
# The fields of Java's SimpleDateFormat, which ARFF uses, as strftime writes them.
_DATE_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m",
    "dd": "%d", "d": "%d", "EEEE": "%A", "EEE": "%a", "HH": "%H", "H": "%H",
    "hh": "%I", "h": "%I", "mm": "%M", "m": "%M", "ss": "%S", "s": "%S", "SSS": "%3f",
    "a": "%p", "Z": "%#z", "X": "%#z", "XX": "%#z", "XXX": "%#z",
}  # fmt: skip


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: Literal["numeric", "nominal", "string", "date"]
    values: tuple[str, ...] = ()
    date_format: str = ""


def read_header(lines: Iterator[tuple[int, str]]) -> tuple[str, list[Attribute]]:
    """Consume the lines up to ``@data``, for the relation's name and the attributes."""
    relation = ""
    attributes: list[Attribute] = []
    for number, line in lines:
        try:
            tokens = _tokens(line)
            keyword = tokens[0].lower() if tokens else ""
            if keyword == "@data":
                return relation, _complete(attributes, tokens[1:])
            if keyword == "@attribute":
                attributes.append(_attribute(tokens[1:]))
            elif keyword == "@relation":
                relation = " ".join(map(unquote, tokens[1:]))
            elif tokens:
                raise InputError(f"expected @relation, @attribute or @data, not {shown(line)}")
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
    raise InputError("there is no @data line")


def unquote(token: str) -> str:
    if not token.startswith(QUOTES):
        return token
    return re.sub(r"\\([0-3][0-7]{2}|u00[0-9A-Fa-f]{2}|.)", _unescape, token[1:-1])


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if len(code) == 1:
        return _ESCAPES.get(code, code)
    return chr(int(code[1:], 16) if code.startswith("u") else int(code, 8))


def _tokens(line: str) -> list[str]:
    tokens = []
    for match in re.finditer(TOKEN, line):
        if match[0] in QUOTES:
            raise InputError("a quote is not closed")
        if not match[0].startswith("%"):
            tokens.append(match[0])
    return tokens


def _complete(attributes: list[Attribute], rest: list[str]) -> list[Attribute]:
    if rest:
        raise InputError("rows must start on the line after @data")
    if not attributes:
        raise InputError("no @attribute comes before @data")
    check_distinct([attribute.name for attribute in attributes])
    return attributes


def _attribute(tokens: list[str]) -> Attribute:
    if len(tokens) < 2:
        raise InputError("@attribute needs a name and a type")
    name, kind, rest = clean(unquote(tokens[0])), tokens[1].lower(), tokens[2:]
    if kind == "{":
        return Attribute(name, "nominal", _nominal_values(rest))
    if kind.partition("[")[0] in ("numeric", "real", "integer"):  # a range may follow
        return Attribute(name, "numeric")
    if kind == "string":
        return Attribute(name, "string")
    if kind == "date":
        pattern = " ".join(map(unquote, rest)) or _ISO_DATE
        return Attribute(name, "date", date_format=_strftime(pattern))
    raise InputError(
        f"the type {shown(tokens[1])} of {shown(name)} is not numeric, string, date or {{...}}; "
        "a name with spaces needs quotes"
    )


def _nominal_values(tokens: list[str]) -> tuple[str, ...]:
    if "}" not in tokens or "{" in tokens or tokens.index("}") != len(tokens) - 1:
        raise InputError("the list of values must end the line, with one '}'")
    return tuple(dict.fromkeys(clean(unquote(token)) for token in tokens[:-1]))


def _strftime(pattern: str) -> str:
    def translate(match: re.Match[str]) -> str:
        if match[2] is None:
            return (match[1] or match[0][0]).replace("%", "%%")
        if match[0] not in _DATE_FIELDS:
            raise InputError(f"{shown(match[0])} in the date format {shown(pattern)} is unknown")
        return _DATE_FIELDS[match[0]]

    return re.sub(r"'([^']*)'|([A-Za-z])\2*|%", translate, pattern)
