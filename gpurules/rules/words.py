"""The words of one line of rule text, and the values that they stand for."""

import datetime
import json
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import NamedTuple, NoReturn, TypeVar

from gpurules.errors import InputError
from gpurules.rules.spelling import BARE, DATE, is_reserved, quote, shown

T = TypeVar("T")

QUOTED = '"'
"""In a phrase that a `Line` looks for, this stands for any quoted word."""

_TOKEN = re.compile(
    rf"""\s*+(?:(?P<comment>\#.*)
    | (?P<quoted>"(?:[^"\\]|\\.)*+")
    | (?P<bare>{DATE}(?!{BARE})|{BARE})
    | (?P<mark>=>|[=<>!]=?|\S)
    )""",
    re.VERBOSE,
)
# With a leading zero, as in 007, digits are text.
_INTEGER = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,399})")
_NUMBER = re.compile(r"(?ai)[+-]?(?:inf|(?:(?:0|[1-9]\d*)\.?|\d*\.\d+)(?:e[+-]?\d+)?)")


def read_date(text: str) -> datetime.datetime:
    try:
        return datetime.datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{shown(text)} is not a valid date") from None


class Word(NamedTuple):
    text: str
    kind: str
    """This is ``quoted``, ``bare``, or ``mark`` for punctuation."""

    def label(self) -> str | bool | int | float:
        """What the word stands for, going by its spelling alone."""
        if self.kind == "quoted":
            return self.text
        if self.text.lower() in ("true", "false"):
            return self.text.lower() == "true"
        if _INTEGER.fullmatch(self.text):
            return int(self.text)
        return float(self.text) if _NUMBER.fullmatch(self.text) else self.text

    def amount(self) -> Decimal:
        """The exact number that the word spells."""
        if self.kind == "bare" and _NUMBER.fullmatch(self.text):
            with suppress(InvalidOperation):  # The exponent may have too many digits.
                return Decimal(self.text)
        raise InputError(f"expected an amount, such as +3 or -0.25, found {shown(self.text)}")

    def value(self) -> str | bool | float | datetime.datetime:
        """Like `label`, for the right side of a comparison."""
        if self.kind == "bare" and re.fullmatch(DATE, self.text):
            return read_date(self.text)
        label = self.label()
        return label if isinstance(label, str | bool) else float(self.text)


class Line:
    """Reads a line from left to right."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        found = list(_TOKEN.finditer(self.text))
        self.comment = found.pop()["comment"] if found and found[-1]["comment"] else ""
        """The rest of the line from its ``#`` on."""
        self.words = [_word(match) for match in found]
        self._keys = [QUOTED if w.kind == "quoted" else w.text.upper() for w in self.words]
        self._at = 0

    @property
    def done(self) -> bool:
        return self._at == len(self.words)

    @property
    def hash_is_in_doubt(self) -> bool:
        """Whether the ``#`` looks like part of a word, as in ``#refund => bad`` or ``x => C#``."""
        before = self.text.removesuffix(self.comment)
        is_in_head = "=>" in self.comment and Word("=>", "mark") not in self.words
        if is_in_head and re.match(r"#[^\s#]", self.comment):
            return True
        return bool(self.comment) and before[-1:].isalpha()

    def sees(self, phrase: str) -> bool:
        """Whether these unquoted words come next, in any case. A first ``_`` is any word."""
        skipped, keys = _keys_of(phrase)
        start = self._at + skipped
        return self._keys[start : start + len(keys)] == keys

    def accept(self, phrase: str) -> bool:
        """Step over these words if they come next."""
        if seen := self.sees(phrase):
            self._at += len(_keys_of(phrase)[1])
        return seen

    def name_before(self, phrase: str) -> str | None:
        """Step over a name and these words if they come next."""
        if not self.sees(f"_ {phrase}"):
            return None
        name = self.word("a term or column").text
        self.expect(phrase)
        return name

    def expect(self, phrase: str) -> None:
        if not self.accept(phrase):
            self.fail(quote(phrase))

    def word(self, what: str) -> Word:
        """The next name or value."""
        if self.done or self.words[self._at].kind == "mark":
            self.fail(f"{what}, bare or in straight double quotes")
        word = self.words[self._at]
        if word.kind == "bare" and is_reserved(word.text):
            self.fail(f"{what} (a keyword needs double quotes to be one)")
        self._at += 1
        return word

    def number(self) -> float:
        return float(self._matching(_NUMBER, "a number"))

    def integer(self) -> int:
        return int(self._matching(_INTEGER, "a whole number"))

    def signed_integer(self) -> int | None:
        coming = "" if self.done else self.words[self._at].text
        if coming.startswith(("+", "-")) and _INTEGER.fullmatch(coming):
            return self.integer()
        if coming.startswith(("+", "-", "\u2212", "\u2013")):
            self.fail("points, as a whole number with its sign, such as +3 or -3")
        if _NUMBER.fullmatch(coming):
            self.fail(
                "points with their sign, such as +3 (a label with spaces needs double quotes)"
            )
        return None

    def listed(self, read: Callable[["Line"], T]) -> list[T]:
        """One or more entries, with commas between them."""
        entries = [read(self)]
        while self.accept(","):
            entries.append(read(self))
        return entries

    def end(self) -> None:
        if not self.done:
            self.fail("the end of the line (text with spaces needs double quotes)")

    def fail(self, expected: str) -> NoReturn:
        found = "the end of the line" if self.done else shown(self.words[self._at].text)
        raise InputError(f"expected {expected}, found {found}")

    def _matching(self, pattern: re.Pattern[str], what: str) -> str:
        if self.done or not pattern.fullmatch(self.words[self._at].text):
            self.fail(what)
        return self.word(what).text


@cache
def _keys_of(phrase: str) -> tuple[bool, list[str]]:
    return phrase.startswith("_ "), phrase.removeprefix("_ ").upper().split()


def _word(match: re.Match[str]) -> Word:
    kind = str(match.lastgroup)
    text = match[kind]
    if kind == "quoted":
        try:
            return Word(json.loads(text, strict=False), kind)
        except ValueError:
            raise InputError(f"bad escape in {shown(text[1:-1])}: double a backslash") from None
    if text == '"':
        raise InputError("a double quote is never closed")
    if not text.isprintable():
        raise InputError(f"{shown(text)} holds an invisible character")
    return Word(text, kind)
