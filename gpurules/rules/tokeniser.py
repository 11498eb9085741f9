"""What a word, a phrase, a prefix and a substring are, and how their terms are spelled.

This is the definition. `gpurules.encoding.text` finds the same words with arrays.
"""

import bisect
import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, TypeAlias

from gpurules.rules import characters
from gpurules.rules.characters import character_class, escaped

Analyzer: TypeAlias = Literal["word", "alphanumeric", "char"]

_RECENT = characters.RECENT_CAPITALS
# One range beyond the basic plane is much quicker to search for than its letters.
_MAYBE_RECENT = re.compile(
    f"[{''.join(c for c in _RECENT if ord(c) <= 0xFFFF)}\U00010000-{max(_RECENT)}]"
)


@dataclass(frozen=True)
class Tokeniser:
    """How a model reads a document.

    With ``analyzer="word"``, a word is a run of letters and digits, which apostrophes may join,
    or one symbol, or one character of a script without spaces. With ``"alphanumeric"`` it is a
    run of two or more word characters. With ``"char"``, a fit offers substrings instead.
    """

    lowercase: bool = True
    stop_words: frozenset[str] = frozenset()
    analyzer: Analyzer = "word"

    def for_substrings(self) -> "Tokeniser":
        return Tokeniser(self.lowercase, analyzer="char")

    def for_words(self) -> "Tokeniser":
        return replace(self, analyzer="word") if self.analyzer == "char" else self

    def fold(self, text: str) -> str:
        """The text as terms spell it."""
        if text.isascii():
            return text.lower() if self.lowercase else text
        text = unicodedata.normalize("NFC", text)
        if self.lowercase:
            text = _MAYBE_RECENT.sub(lambda found: _RECENT.get(found[0], found[0]), text.lower())
        return text.replace("’", "'") if self.analyzer == "word" else text

    def pattern(self, escape: Callable[[int], str] = escaped) -> str:
        """The regular expression of one word of folded text, in syntax that all engines share."""
        if self.analyzer == "alphanumeric":
            return character_class(characters.WORD_CHARACTERS, escape) + "{2,}"
        letter, joiner, single = (
            character_class(ranges, escape)
            for ranges in (characters.LETTERS, characters.JOINERS, characters.SINGLES)
        )
        return f"{letter}+(?:{joiner}{letter}+)*|{single}"

    @property
    def word(self) -> re.Pattern[str]:
        return _compiled(self.analyzer)

    def words(self, text: str) -> list[str]:
        """The words of a document, without the stop words."""
        found = self.word.findall(self.for_words().fold(text))
        return [word for word in found if word not in self.stop_words]

    def words_of(self, term: str) -> list[str]:
        """The words of a word or a phrase. For a prefix, the start of one."""
        parts = term.removesuffix("*").split(" ")
        if term.isascii():
            return parts
        return [word for part in parts for word in (part if self.is_unspaced(part) else [part])]

    def spell(self, words: Sequence[str]) -> str:
        """The term of these neighbouring words."""
        runs = itertools.groupby(words, self.is_unspaced)
        return " ".join(("" if unspaced else " ").join(run) for unspaced, run in runs)

    def is_unspaced(self, text: str) -> bool:
        """Whether this is text of a script whose every character is a word."""
        return self.analyzer != "alphanumeric" and bool(text) and all(map(_is_unspaced, text))

    def why_impossible(self, term: str, substring: bool = False) -> str | None:
        """Why no document could have the term, if that is so."""
        reader = self.for_substrings() if substring else self.for_words()
        if not term:
            return "it is empty"
        if not substring and (reason := reader._why_no_words(term)):
            return reason
        # Lower-casing can leave a letter and an accent that only compose in lower case.
        if self.lowercase and term != term.lower():
            return f'documents are put in lower case, so write "{_short(term.lower())}"'
        if not any(unicodedata.is_normalized("NFC", form) for form in (term, term.upper())):
            return "its accents are separate characters, and documents are normalised to NFC"
        return None

    def _why_no_words(self, term: str) -> str | None:
        if is_prefix(term):
            start = term[:-1]
            if start and any(map(self.word.fullmatch, (start, start + "a"))):
                return None
            return "a prefix is the start of one word, and then *"
        words = self.words_of(term)
        if all(map(self.word.fullmatch, words)) and self.spell(words) == term:
            stopped = [word for word in words if word in self.stop_words]
            return f'"{_short(stopped[0])}" is a stop word' if stopped else None
        if self.analyzer == "alphanumeric":
            return "a word is a run of two or more letters, digits or underscores"
        if read := self.spell(self.words(term)):
            return f'a document with this text has the term "{_short(read)}", so write that'
        return "it has no word or symbol. CONTAINS finds any text"


def is_prefix(term: str) -> bool:
    """No word holds an asterisk."""
    return term.endswith("*")


def english_stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # Slow to import.

    return frozenset(ENGLISH_STOP_WORDS)


@cache
def _compiled(analyzer: Analyzer) -> re.Pattern[str]:
    return re.compile(Tokeniser(analyzer=analyzer).pattern())


def _is_unspaced(character: str) -> bool:
    code = ord(character)
    before = bisect.bisect(characters.UNSPACED, code, key=lambda bounds: bounds[0])
    return before > 0 and code <= characters.UNSPACED[before - 1][1]


def _short(text: str) -> str:
    """Safe for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "...")[1:-1]
