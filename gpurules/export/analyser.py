"""The tokeniser as an analyser of Lucene's, in the settings of Elasticsearch and OpenSearch."""

import unicodedata
from typing import Any

from gpurules.export import characters
from gpurules.export.characters import DOTTED_I
from gpurules.export.plan import Plan, require_unicode
from gpurules.rules.spelling import shown
from gpurules.rules.tokeniser import Tokeniser

NAME = "gpurules"
MAX_WORD = 8000
"""In UTF-16 units. Lucene rejects a whole document for one term of over 32,766 bytes."""

_IGNORABLE = (
    r"\p{Mn}\p{Me}\p{Cf}\p{Lm}\p{Sk}'.:" + "\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027"
)
_IGNORABLE += "\ufe13\ufe52\ufe55\uff07\uff0e\uff1a"
_CASED = r"\p{IsLowercase}\p{IsUppercase}\p{IsTitlecase}"
_FINAL_SIGMA = f"([[{_CASED}]&&[^{_IGNORABLE}]][{_IGNORABLE}]*+)Σ(?![{_IGNORABLE}]*+[{_CASED}])"


def analysis(tokeniser: Tokeniser) -> dict[str, Any]:
    """It depends on the tokeniser alone, so new rules can use an old index."""
    before = {"nfc": {"type": "icu_normalizer", "name": "nfc", "mode": "compose"}}
    if tokeniser.lowercase:
        # The two cases that the lowercase filter, going letter by letter, gets wrong.
        before["final_sigma"] = _replacement(_FINAL_SIGMA, "$1ς")
        before["dotted_i"] = _replacement(DOTTED_I, DOTTED_I.lower())
    char_filters = {f"{NAME}_{name}": settings for name, settings in before.items()}
    return {
        "char_filter": char_filters,
        "tokenizer": {NAME: {"type": "pattern", "pattern": _word(tokeniser), "group": 0}},
        "filter": {f"{NAME}_length": {"type": "length", "min": 0, "max": MAX_WORD}},
        "analyzer": {
            NAME: {
                "type": "custom",
                "char_filter": list(char_filters),
                "tokenizer": NAME,
                "filter": [f"{NAME}_length", *(["lowercase"] if tokeniser.lowercase else [])],
            }
        },
    }


def check_fields(plan: Plan) -> None:
    """Refuse the names and terms that a query would not find again in an index."""
    for name in plan.columns:
        require_unicode(plan.form, name)
        if "*" in name or not all(part.strip() for part in name.split(".")):
            plan.refuse(f"{shown(name)} cannot be the name of a field")
    for terms in plan.terms.values():
        for term in terms:
            too_long = any(len(word.encode("utf-16-le")) > 2 * MAX_WORD for word in term.split())
            if too_long or not unicodedata.is_normalized("NFC", term):
                plan.refuse(f"the analyser would change the term {shown(term)} in a query")


def _replacement(pattern: str, replacement: str) -> dict[str, str]:
    return {"type": "pattern_replace", "pattern": pattern, "replacement": replacement}


def _word(tokeniser: Tokeniser) -> str:
    """A stop filter leaves gaps, which break a phrase. So stop words never become tokens."""
    stop_words = characters.stop_words(tokeniser) if tokeniser.ngrams > 1 else []
    if not stop_words:
        return r"(?U)\w{2,}"
    capitals = characters.capitals() if tokeniser.lowercase else {}
    spellings = (
        "".join(f"[{c}{capitals[c]}]" if c in capitals else c for c in word) for word in stop_words
    )
    return rf"(?U)\b(?!(?:{'|'.join(spellings)})\b)\w{{2,}}"
