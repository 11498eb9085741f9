"""Documents to terms."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tokeniser:
    """A word is a run of two or more Unicode word characters, after NFC normalisation.

    A term is a word or, up to ``ngrams``, neighbouring words joined by one space. Stop words
    are removed first.
    """

    lowercase: bool = True
    stop_words: frozenset[str] = frozenset()
    ngrams: int = 1
