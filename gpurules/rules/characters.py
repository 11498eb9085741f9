"""The classes of characters that words are made of, as ranges of code points.

A model must find the same words everywhere, but the Unicode tables of Python and of each engine
differ by version. So ``scripts/character_tables.py`` has written fixed tables to a JSON file.
"""

import json
import re
import sys
import unicodedata
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib.resources import files
from typing import TypeAlias

Ranges: TypeAlias = tuple[tuple[int, int], ...]

_TABLES = json.loads(files(__package__).joinpath("characters.json").read_bytes())


def _ranges(name: str) -> Ranges:
    bounds = (entry.split("-") for entry in _TABLES[name].split())
    return tuple((int(low, 16), int(high, 16)) for low, high in bounds)


WORD_CHARACTERS = _ranges("word_characters")
"""Unicode's ``\\w``: letters, marks, digits and connectors such as the underscore."""
LETTERS = _ranges("letters")
"""The word characters that run together, in scripts that put spaces between words."""
JOINERS = _ranges("joiners")
"""The apostrophe and the zero-width joiners, which belong to a word only between letters."""
UNSPACED = _ranges("unspaced")
"""The letters and digits of scripts that put no spaces between words, and the halves of flags."""
MARKS = _ranges("marks")
"""The vowel and tone marks of those scripts, which belong to the character before them."""
SYMBOLS = _ranges("symbols")
"""Each of these is a word by itself."""
APOSTROPHES = "’‘ʼ´`＇"
"""What keyboards and word processors write for ``'``."""
RECENT_CAPITALS: dict[str, str] = _TABLES["recent_capitals"]
"""The lower case of the letters that are newer than the oldest supported Python."""


class Forms:
    """The characters that are read as others, as in Unicode's NFKC_Casefold less its case folding.

    Those in ``replaced`` become their NFKC form, and those in ``ignored`` are taken out.
    """

    def __init__(self, replaced: Ranges, ignored: Ranges) -> None:
        self.replaced, self.ignored = replaced, ignored

    @cached_property
    def table(self) -> dict[int, str]:
        """The replacement of each character, as `str.translate` takes it."""
        forms = {code: unicodedata.normalize("NFKC", chr(code)) for code in _codes(self.replaced)}
        return forms | dict.fromkeys(_codes(self.ignored), "")

    def apply(self, text: str) -> str:
        if text.isascii():
            return text
        return self._candidates.sub(lambda run: run[0].translate(self.table), text)

    @cached_property
    def _candidates(self) -> re.Pattern[str]:
        """Finds runs that may need folding.

        Python tries ranges beyond the basic plane one by one, so a single range covers them all.
        """
        basic = (entry for entry in self.replaced + self.ignored if entry[1] <= 0xFFFF)
        one = character_class((*basic, (0x10000, sys.maxunicode)))
        return re.compile(f"{one}{one}*")  # With +, Python would not skip ahead to a match.


def _codes(ranges: Ranges) -> Iterator[int]:
    return (code for low, high in ranges for code in range(low, high + 1))


FORMS_IN_SUBSTRINGS = Forms(_ranges("forms_in_substrings"), _ranges("ignorable"))
FORMS_IN_WORDS = Forms(_ranges("forms_in_words"), _ranges("ignorable_in_words"))
"""Fewer characters are folded in words, since folding must not change where a word ends."""


def escaped(code: int) -> str:
    """A character as the regular expressions of Python and PostgreSQL write it."""
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def character_class(ranges: Ranges, escape: Callable[[int], str] = escaped) -> str:
    entries = (escape(low) + (f"-{escape(high)}" if high > low else "") for low, high in ranges)
    return f"[{''.join(entries)}]"
