"""Whether a tokeniser could produce a term, told without Polars so that loading needs none."""

import unicodedata

from gpurules.errors import InputError
from gpurules.rules.spelling import shown
from gpurules.rules.tokeniser import Tokeniser


def check_term(term: str, tokeniser: Tokeniser | None) -> None:
    """Refuse a term that no document could have: its rule would silently never apply."""
    if tokeniser is None:
        raise InputError("a term needs a tokeniser, and the model has none")
    if reason := _why_impossible(term, tokeniser):
        raise InputError(f"the term {shown(term)} can never match: {reason}")


def _why_impossible(term: str, tokeniser: Tokeniser) -> str | None:
    words = term.split(" ")
    if any(len(word) < 2 or not all(map(_may_be_in_word, word)) for word in words):
        return "a word is a run of two or more letters, digits or underscores"
    if tokeniser.lowercase and term != term.lower():
        return f"documents are put in lower case, so write {shown(term.lower())}"
    # Lower-casing can leave a letter and an accent that only compose in lower case.
    if not any(unicodedata.is_normalized("NFC", form) for form in (term, term.upper())):
        return "its accents are separate characters, and documents are normalised to NFC"
    if len(words) > tokeniser.ngrams:
        return f"it has {len(words)} words, so under tokeniser: set ngrams {len(words)}"
    stopped = [word for word in words if word in tokeniser.stop_words]
    return f"{shown(stopped[0])} is a stop word" if stopped else None


def _may_be_in_word(character: str) -> bool:
    """Unicode's word characters, and those too new for Python to know."""
    category = unicodedata.category(character)
    return (
        category[0] in "LM"
        or category in ("Nd", "Nl", "Pc", "Cn")
        or character in "\u200c\u200d"
        or character.isupper()
        or character.islower()
    )
