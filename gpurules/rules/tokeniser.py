"""What a word, a phrase, a prefix and a substring are, and how their terms are spelled.

This is the definition. `gpurules.encoding.text` finds the same words with arrays.
"""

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
_BEYOND_BASIC_PLANE = re.compile(f"[\U00010000-{max(_RECENT)}]")
_RECENT_IN_BASIC_PLANE = [capital for capital in _RECENT if ord(capital) <= 0xFFFF]


def _unspaced_word(escape: Callable[[int], str] = escaped) -> str:
    base, mark = characters.UNSPACED, characters.MARKS
    return f"{character_class(base, escape)}{character_class(mark, escape)}*"


_UNSPACED_WORD = re.compile(_unspaced_word())
_UNSPACED_TEXT = re.compile(f"(?:{_unspaced_word()})++")


@dataclass(frozen=True)
class Tokeniser:
    """How a model reads a document.

    With ``analyzer="word"``, a word is a run of letters and digits, which apostrophes may join,
    or one symbol, or one character of a script without spaces, with its marks. With
    ``"alphanumeric"`` it is a run of two or more word characters. With ``"char"``, a fit offers
    substrings instead.

    With ``fold_forms``, which every fit sets, ``ﬁ`` is read as ``fi`` and a soft hyphen as nothing.
    """

    lowercase: bool = True
    stop_words: frozenset[str] = frozenset()
    analyzer: Analyzer = "word"
    fold_forms: bool = False

    def for_substrings(self) -> "Tokeniser":
        return replace(self, stop_words=frozenset(), analyzer="char")

    def for_words(self) -> "Tokeniser":
        return replace(self, analyzer="word") if self.analyzer == "char" else self

    def fold(self, text: str) -> str:
        """The text as terms spell it."""
        return self._fold_case(unicodedata.normalize("NFC", self.plain(text)))

    def fold_characters(self, text: str) -> str:
        """The part of `fold` that may be done word by word. Folded text stays as it is."""
        return self._fold_case(self.plain(text))

    @property
    def forms(self) -> characters.Forms | None:
        if not self.fold_forms:
            return None
        is_char = self.analyzer == "char"
        return characters.FORMS_IN_SUBSTRINGS if is_char else characters.FORMS_IN_WORDS

    def plain(self, text: str) -> str:
        """Replace compatibility forms and drop format characters, as `fold` does first."""
        return self.forms.apply(text) if self.forms else text

    def _fold_case(self, text: str) -> str:
        """Put the text in lower case if that is set, and give every apostrophe one spelling."""
        if self.lowercase:
            text = text.lower() if text.isascii() else _lower(text)
        for apostrophe in self.apostrophes:
            text = text.replace(apostrophe, "'")
        return text

    @property
    def apostrophes(self) -> str:
        """The characters that are read as ``'``."""
        return characters.APOSTROPHES if self.analyzer == "word" else ""

    def pattern(self, escape: Callable[[int], str] = escaped) -> str:
        """The regular expression of one word of folded text, in syntax that all engines share."""
        if self.analyzer == "alphanumeric":
            return character_class(characters.WORD_CHARACTERS, escape) + "{2,}"
        letter, joiner, symbol = (
            character_class(ranges, escape)
            for ranges in (characters.LETTERS, characters.JOINERS, characters.SYMBOLS)
        )
        return f"{letter}+(?:{joiner}{letter}+)*|{symbol}|{_unspaced_word(escape)}"

    @property
    def word(self) -> re.Pattern[str]:
        return _compiled(self.analyzer)

    def words(self, text: str) -> list[str]:
        """The words of a document, without the stop words."""
        found = self.word.findall(self.for_words().fold(text))
        return [word for word in found if word not in self.stop_words]

    def words_of(self, term: str) -> list[str]:
        """The words of a word or a phrase. If it ends in ``*``, the last is the start of a word."""
        parts = term.removesuffix("*").split(" ")
        if term.isascii():
            return parts
        split = (_UNSPACED_WORD.findall(one) if self.is_unspaced(one) else [one] for one in parts)
        return list(itertools.chain.from_iterable(split))

    def spell(self, words: Sequence[str]) -> str:
        """The term of these neighbouring words."""
        runs = itertools.groupby(words, self.is_unspaced)
        return " ".join(("" if unspaced else " ").join(run) for unspaced, run in runs)

    def is_unspaced(self, text: str) -> bool:
        """Whether this is text of a script whose every character is a word."""
        return self.analyzer != "alphanumeric" and bool(_UNSPACED_TEXT.fullmatch(text))

    def respelled(self, term: str, substring: bool = False) -> str:
        """Respell a term that was written for a tokeniser which does not fold forms.

        If folding would leave nothing of the term, it stays as it is.
        """
        reader = self.for_substrings() if substring else self.for_words()
        if reader.plain(term) == term:
            return term
        if substring:
            return reader.fold(term) or term
        words = list(filter(None, reader.words_of(reader.fold(term))))
        return reader.spell(words) + "*" * is_prefix(term) if words else term

    def why_impossible(self, term: str, substring: bool = False) -> str | None:
        """Why no document could have the term, if that is so."""
        reader = self.for_substrings() if substring else self.for_words()
        if not term:
            return "it is empty"
        if changed := [c for c in term if reader.plain(c) != c]:
            code, plain = f"U+{ord(changed[0]):04X}", self.respelled(term, substring)
            if not reader.plain(changed[0]):
                advice = f', so write "{_short(plain)}"' * (plain != term)
                return f"the character {code} is taken out of documents{advice}"
            return f'the character {code} is folded in documents, so write "{_short(plain)}"'
        if not substring and (reason := reader._why_no_words(term)):
            return reason
        # Lower-casing can leave a letter and an accent that only compose in lower case.
        if self.lowercase and term != term.lower():
            return f'documents are put in lower case, so write "{_short(term.lower())}"'
        if not any(unicodedata.is_normalized("NFC", form) for form in (term, term.upper())):
            return "its accents are separate characters, and documents are normalised to NFC"
        return None

    def _why_no_words(self, term: str) -> str | None:
        words = self.words_of(term)
        is_spelled = self.spell(words) == term.removesuffix("*")
        if is_prefix(term):
            start = words.pop()
            is_spelled &= bool(start) and any(map(self.word.fullmatch, (start, start + "a")))
        if is_spelled and all(map(self.word.fullmatch, words)):
            stopped = [word for word in words if word in self.stop_words]
            return f'"{_short(stopped[0])}" is a stop word' if stopped else None
        if is_prefix(term) or "* " in term:
            read = self.spell(self.words(term)) + "*"
            is_slip = term.count("*") == 1 and read[-2:] == term[-2:] != "*"
            advice = f'. A document with this text has "{_short(read)}"{_unseen(term, read)}'
            return f"a prefix is the start of a term's last word, and then *{advice * is_slip}"
        if self.analyzer == "alphanumeric":
            return "a word is a run of two or more letters, digits or underscores"
        if read := self.spell(self.words(term)):
            advice = f'a document with this text has the term "{_short(read)}", so write that'
            return advice + _unseen(term, read)
        return "it has no word or symbol. CONTAINS finds any text"


def is_prefix(term: str) -> bool:
    """Whether a term ends in a prefix. No word holds an asterisk, so there is no doubt."""
    return term.endswith("*")


def english_stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # Slow to import.

    return frozenset(ENGLISH_STOP_WORDS)


@cache
def _compiled(analyzer: Analyzer) -> re.Pattern[str]:
    return re.compile(Tokeniser(analyzer=analyzer).pattern())


def _lower(text: str) -> str:
    """`str.lower`, also for capitals that are newer than this Python.

    One regular expression for all of those would take longer than the rest of the work.
    """
    text = text.lower()
    for capital in _RECENT_IN_BASIC_PLANE:
        text = text.replace(capital, _RECENT[capital])
    if len(text.encode("utf-16-le", "surrogatepass")) > 2 * len(text):
        return _BEYOND_BASIC_PLANE.sub(lambda one: _RECENT.get(one[0], one[0]), text)
    return text


def _unseen(term: str, read: str) -> str:
    """The end of a message that names an invisible character, if the two terms differ by one."""
    unseen = [c for c in term if c not in read and unicodedata.category(c) in ("Mn", "Cf")]
    return f", without the character U+{ord(unseen[0]):04X}" if unseen else ""


def _short(text: str) -> str:
    """The text, shortened and escaped for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "...")[1:-1]
