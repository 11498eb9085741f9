"""The settings that say how documents become terms."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gpurules.errors import InputError, require_count

MAX_NGRAMS = 100


@dataclass(frozen=True)
class Tokeniser:
    """A word is a run of two or more Unicode word characters, after NFC normalisation.

    A term is a word or, up to ``ngrams``, neighbouring words joined by one space. Stop words
    are removed first.
    """

    lowercase: bool = True
    stop_words: frozenset[str] = frozenset()
    ngrams: int = 1

    @classmethod
    def from_parameters(
        cls, lowercase: bool, stop_words: str | Iterable[str] | None, ngrams: int
    ) -> Tokeniser:
        """Check an estimator's parameters. Stop words are folded as the documents will be."""
        if not isinstance(lowercase, bool | np.bool_):
            raise InputError(f"lowercase must be True or False, not {lowercase!r}.")
        require_count("ngrams", ngrams, 1)
        if ngrams > MAX_NGRAMS:
            raise InputError(f"ngrams must be at most {MAX_NGRAMS}, not {ngrams}.")
        folded = frozenset(map(cls(bool(lowercase)).fold, _stop_words(stop_words)))
        return cls(bool(lowercase), folded, int(ngrams))

    def fold(self, text: str) -> str:
        """The text as it is spelled in terms."""
        text = unicodedata.normalize("NFC", str(text))
        return text.lower() if self.lowercase else text


def english_stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # Slow to import.

    return frozenset(ENGLISH_STOP_WORDS)


def _stop_words(stop_words: str | Iterable[str] | None) -> Iterable[str]:
    if stop_words is None:
        return ()
    if isinstance(stop_words, str):
        if stop_words == "english":
            return english_stop_words()
    elif isinstance(stop_words, Iterable):
        words = list(stop_words)
        if all(isinstance(word, str) for word in words):
            return words
    raise InputError(f'stop_words must be "english", a list of words or None, not {stop_words!r}.')
