"""What the exports need to repeat the tokeniser in engines whose own Unicode tables differ."""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from gpurules.rules.characters import FORMS_IN_SUBSTRINGS, RECENT_CAPITALS, Ranges
from gpurules.rules.tokeniser import Tokeniser, is_prefix

DOTTED_I = "İ"
"""The one letter whose lower case is two characters."""
RECENT_MARKS: Ranges = (
    *((0x897, 0x89F), (0x8CA, 0x8D2), (0xC3C, 0xC3C), (0x1715, 0x1715), (0x1AC1, 0x1AFF)),
    *((0x1DFA, 0x1DFA), (0x105D2, 0x105D2), (0x105DA, 0x105DA), (0x10D69, 0x10D6D)),
    *((0x10EFA, 0x10EFF), (0x10F82, 0x10F85), (0x11070, 0x11070), (0x11382, 0x11391)),
    *((0x113B8, 0x113D0), (0x11F41, 0x11F42), (0x1611E, 0x1612F), (0x16D63, 0x16D6A)),
    *((0x1E08F, 0x1E08F), (0x1E2AE, 0x1E2AE), (0x1E4EC, 0x1E4EF), (0x1E5EE, 0x1E5EF)),
    (0x1E6E3, 0x1E6F5),
)
"""Only versions of Unicode after 13, which PostgreSQL 14 has, reorder or compose these."""


class Lookup(NamedTuple):
    """Which phrases and prefixes of a document must be listed, to look up a model's terms."""

    phrase_lengths: list[int]
    """The lengths of the phrases, in words."""
    prefix_lengths: list[tuple[int, int]]
    """How many words of a phrase come before the prefix, and how many characters it has."""
    stop_words: list[str]

    @classmethod
    def of(cls, tokeniser: Tokeniser, terms: Sequence[str]) -> "Lookup":
        phrases = sorted({len(tokeniser.words_of(term)) for term in terms if not is_prefix(term)})
        open_ended = (tokeniser.words_of(term) for term in terms if is_prefix(term))
        prefixes = sorted({(len(words) - 1, len(words[-1])) for words in open_ended})
        # A stop word is no term, so it matters only inside a phrase or under a prefix.
        return cls(phrases, prefixes, stop_words(tokeniser) if prefixes or phrases != [1] else [])


class SigmaContext(NamedTuple):
    """Σ becomes ς after a cased letter and not before one. Ignorable characters do not count."""

    cased: Ranges
    ignorable: Ranges


def key(tokeniser: Tokeniser, term: str) -> str:
    """The term with a space between all its words, also in scripts that write none."""
    return " ".join(tokeniser.words_of(term)) + "*" * is_prefix(term)


def stop_words(tokeniser: Tokeniser) -> list[str]:
    """The stop words that can occur. The others are not words, or not in lower case."""
    words = sorted(filter(tokeniser.word.fullmatch, tokeniser.stop_words))
    return [word for word in words if not tokeniser.lowercase or word == _lower(word)]


def small_letters(tokeniser: Tokeniser, sought: Iterable[str]) -> set[str]:
    """The small letters whose capitals an export must convert.

    They are those in the sought terms, and those whose capital is too new to count as a letter and
    so would split a word.
    """
    is_word = tokeniser.word.fullmatch
    recent = {small for capital, small in RECENT_CAPITALS.items() if not is_word(capital + "a")}
    return recent.union(*sought) if tokeniser.lowercase else set()


@cache
def capitals() -> dict[str, str]:
    """For each character, the others whose lower case it is."""
    found: dict[str, str] = defaultdict(str)
    for character in map(chr, _code_points()):
        if (small := RECENT_CAPITALS.get(character, character.lower())) != character:
            found[small] += character
    return dict(found)


@cache
def marks() -> Ranges:
    """The characters that are, or are folded to, combining marks, and those that are ignored."""
    forms = ((code, unicodedata.normalize("NFKC", chr(code))) for code in _code_points())
    combining = {code for code, form in forms if unicodedata.combining(form[0])}
    return _ranges(combining) + FORMS_IN_SUBSTRINGS.ignored


@cache
def sigma_context() -> SigmaContext:
    cased, after_letter = (
        {code for code in _code_points() if f"{start}{chr(code)}Σ".lower().endswith("ς")}
        for start in ("", "a")
    )
    return SigmaContext(_ranges(cased), _ranges(after_letter - cased))


def _lower(word: str) -> str:
    return word.lower().translate(str.maketrans(RECENT_CAPITALS))


def _code_points() -> Iterable[int]:
    """The planes that have letters with case, or characters that case ignores."""
    return itertools.chain(range(0x20000), range(0xE0000, 0xE1000))


def _ranges(codes: set[int]) -> Ranges:
    lows, highs = (sorted(code for code in codes if code + side not in codes) for side in (-1, 1))
    return tuple(zip(lows, highs, strict=True))
