"""The tokeniser as analysers of Lucene's, in the settings of Elasticsearch and OpenSearch."""

import itertools
import unicodedata
from typing import Any

from gpurules.export.rewriting import CATEGORY_KEY, escaped
from gpurules.export.text import DOTTED_I, capitals, stop_words
from gpurules.rules import characters
from gpurules.rules.tokeniser import Tokeniser

WORDS = "gpurules"
CHARACTERS = "gpurules_characters"
"""Each character is a token, so that a phrase query finds a substring, in text of any length."""
CATEGORIES = "gpurules_categories"
"""This normaliser tidies a category, as `predict` does for a fitted model."""
SUBFIELD = "characters"
MAX_WORD = 8000
"""Longer words are cut here: Lucene rejects a whole document for a term of over 32,766 bytes."""

_IGNORABLE = (
    r"\p{Mn}\p{Me}\p{Cf}\p{Lm}\p{Sk}'.:" + "\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027"
)
_IGNORABLE += "\ufe13\ufe52\ufe55\uff07\uff0e\uff1a"
_CASED = r"\p{IsLowercase}\p{IsUppercase}\p{IsTitlecase}"
_FINAL_SIGMA = f"([[{_CASED}]&&[^{_IGNORABLE}]][{_IGNORABLE}]*+)Σ(?![{_IGNORABLE}]*+[{_CASED}])"


def analysis(tokeniser: Tokeniser) -> dict[str, Any]:
    """The index's analysers. They depend only on the tokeniser, so new rules can reuse an index."""
    tokeniser = tokeniser.for_words()
    # ICU must leave alone the characters that are too new for `predict` to normalise.
    before = {f"{WORDS}_nfc": _normaliser("nfc", f"[:age={unicodedata.unidata_version}:]")}
    if tokeniser.lowercase:
        # The lowercase filter goes letter by letter, and so gets these two cases wrong.
        before[f"{WORDS}_final_sigma"] = _replacement(_FINAL_SIGMA, "$1ς")
        before[f"{WORDS}_dotted_i"] = _replacement(DOTTED_I, DOTTED_I.lower())
    for_words = dict(before)
    if tokeniser.apostrophes:
        for_words[f"{WORDS}_apostrophe"] = _replacement(f"[{tokeniser.apostrophes}]", "'")
    for_words = _plain(WORDS, tokeniser) | for_words
    for_characters = _plain(CHARACTERS, tokeniser.for_substrings()) | before
    after = ["lowercase"] if tokeniser.lowercase else []
    chains = {WORDS: (for_words, [f"{WORDS}_cut", *after]), CHARACTERS: (for_characters, after)}
    return {
        "char_filter": for_words | for_characters,
        "tokenizer": {
            WORDS: {"type": "pattern", "pattern": _word(tokeniser), "group": 1},
            CHARACTERS: {"type": "pattern", "pattern": "(?s).", "group": 0},
        },
        "filter": {f"{WORDS}_cut": _replacement(f"(?s)^(.{{{MAX_WORD}}}).+", "$1")},
        "analyzer": {
            name: {"type": "custom", "char_filter": list(first), "tokenizer": name, "filter": last}
            for name, (first, last) in chains.items()
        },
    }


def normalisation() -> dict[str, Any]:
    steps = {f"{CATEGORIES}_{n}": _replacement(*step) for n, step in enumerate(CATEGORY_KEY, 1)}
    normaliser = {"type": "custom", "char_filter": list(steps), "filter": []}
    return {"char_filter": steps, "normalizer": {CATEGORIES: normaliser}}


def _plain(analyser: str, tokeniser: Tokeniser) -> dict[str, dict[str, str]]:
    """The filters that do what `Tokeniser.plain` does."""
    if (forms := tokeniser.forms) is None:
        return {}
    return {
        f"{analyser}_ignored": _replacement(_class(forms.ignored), ""),
        f"{analyser}_forms": _normaliser("nfkc", characters.character_class(forms.replaced)),
    }


def _normaliser(form: str, only: str) -> dict[str, str]:
    return {"type": "icu_normalizer", "name": form, "mode": "compose", "unicode_set_filter": only}


def characters_of(field: str) -> str:
    """The field that holds the same text under the analyser `CHARACTERS`."""
    return f"{field}.{SUBFIELD}"


def _replacement(pattern: str, replacement: str) -> dict[str, str]:
    return {"type": "pattern_replace", "pattern": pattern, "replacement": replacement}


def _word(tokeniser: Tokeniser) -> str:
    """`Tokeniser.pattern` for Java, as group 1. Loops are possessive, or they would fill the stack.

    A stop filter leaves gaps, which break a phrase. So a stop word is matched outside the group,
    and never becomes a token.
    """
    if tokeniser.analyzer == "alphanumeric":
        letter = _class(characters.WORD_CHARACTERS)
        word, more, mark = f"{letter}{{2,}}+", letter, ""
    else:
        letter, joiner = _class(characters.LETTERS), _class(characters.JOINERS)
        symbol, mark = _class(characters.SYMBOLS), _class(characters.MARKS)
        word = f"{letter}++(?:{joiner}{letter}++)*+|{symbol}|{_class(characters.UNSPACED)}{mark}*+"
        more = f"{joiner}?{letter}"
    skipped = []
    # Java tries alternatives one by one, so they are grouped by their first character.
    for first, group in itertools.groupby(stop_words(tokeniser), key=lambda word: word[0]):
        rests = "|".join(_any_case(tokeniser, stop_word[1:]) for stop_word in group)
        skipped.append((first, f"{_any_case(tokeniser, first)}(?:{rests})"))
    runs = [pattern for first, pattern in skipped if tokeniser.word.fullmatch(first + "a")]
    unspaced = [pattern for first, pattern in skipped if tokeniser.is_unspaced(first)]
    symbols = [pattern for _, pattern in skipped if pattern not in runs + unspaced]
    ending = ((runs, more), (unspaced, mark))
    whole = [f"(?:{'|'.join(group)})(?!{longer})" for group, longer in ending if group]
    return "|".join([*whole, *symbols, f"({word})"])


def _any_case(tokeniser: Tokeniser, word: str) -> str:
    forms = (c + capitals().get(c, "") * tokeniser.lowercase for c in word)
    return "".join(f"[{escaped(cases)}]" for cases in forms)


def _class(ranges: characters.Ranges) -> str:
    """Java tries a class's ranges one by one, so a long one is nested as a search tree."""
    if len(ranges) <= 8:
        return characters.character_class(ranges, lambda code: escaped(chr(code)))
    size = -(-len(ranges) // 4)
    parts = (ranges[start : start + size] for start in range(0, len(ranges), size))
    guarded = (f"[{_class(((part[0][0], part[-1][1]),))}&&{_class(part)}]" for part in parts)
    return f"[{''.join(guarded)}]"
