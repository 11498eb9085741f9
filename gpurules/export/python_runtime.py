"""The functions that `python.py` copies into an export. They use only the standard library."""

import datetime
import math
import re
import unicodedata
from typing import Any


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _number(value: Any) -> float:
    """NaN if it is missing, since that meets no comparison."""
    if isinstance(value, str):
        value = {"": None, "true": 1, "false": 0}.get(value.strip().lower(), value)
    return math.nan if _is_missing(value) else float(value)


def _date(value: Any) -> float:
    """Microseconds since 1970. A time without a zone is in UTC."""
    if _is_missing(value) or str(value) == "":
        return math.nan
    moment = datetime.datetime.fromisoformat(str(value).strip())
    elapsed = moment.replace(tzinfo=None) - datetime.datetime(1970, 1, 1)
    elapsed -= moment.utcoffset() or datetime.timedelta()
    return float(elapsed // datetime.timedelta(microseconds=1))


def _string(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if _is_missing(value):
        return None
    raise TypeError(f"expected a string, not {value!r}")


def _terms(
    text: str | None, word: re.Pattern[str], lowercase: bool, stop_words: set[str], ngrams: int
) -> set[str]:
    text = unicodedata.normalize("NFC", text or "")
    found = word.findall(text.lower() if lowercase else text)
    words = [one for one in found if one not in stop_words]
    terms = set(words)
    for length in range(2, ngrams + 1):
        terms.update(" ".join(words[at : at + length]) for at in range(len(words) - length + 1))
    return terms
