"""The code that `python.py` copies into an export.

The functions read a row, and whatever they import is copied with them. The strings are the
export's public functions for each way of deciding, in which ROW stands for the argument.
"""

import datetime
import math
import re
import unicodedata
from typing import Any

from gpurules.encoding.strings.columns import BOOLEANS
from gpurules.encoding.strings.dates import read_date
from gpurules.encoding.strings.numbers import read_number
from gpurules.encoding.strings.words import NO_VALUE, spelling_key, tidy


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _known(value: Any, missing: tuple[str, ...] = ()) -> Any:
    """None if the value is missing, and otherwise the value without padding."""
    if not isinstance(value, str):
        return None if _is_missing(value) else value
    text = tidy(value)
    return None if text.lower() in NO_VALUE or text in missing else text


def _not_a_word(value: Any) -> Any:
    """Among categories that are compared with numbers or dates, a word need not mean missing."""
    if isinstance(value, str) and not re.fullmatch(r"(?i)[-+.]*\d.*|true|false", value.strip()):
        raise ValueError(f"{value!r} is a word, unlike in training")
    return value


def _number(value: Any) -> float:
    """The value as a float, with a duration in seconds. A missing value is NaN."""
    if (value := _known(value)) is None:
        return math.nan
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if type(value).__name__ == "timedelta64":
        return float(value / type(value)(1, "s"))
    if isinstance(value, str):
        if "_" in value or not re.fullmatch("[!-~]+", value):  # Only `float` would read these.
            raise ValueError(f"{value!r} is written unlike in training")
        value = {"true": 1, "false": 0}.get(value.lower(), value)
    return float(value)


def _boolean(value: Any) -> float:
    if (value := _known(value)) is None:
        return math.nan
    truth = BOOLEANS.get(value.lower()) if isinstance(value, str) else value
    if truth not in (0, 1):
        raise ValueError(f"{value!r} is not a boolean, unlike in training")
    return float(truth)


def _date(value: Any) -> float:
    """The value in microseconds since 1970. A time without a zone is in UTC."""
    if (value := _known(value)) is None:
        return math.nan
    if isinstance(value, int) or "W" in str(value):  # Only `fromisoformat` would read these.
        raise ValueError(f"{value!r} is written unlike in training")
    moment = datetime.datetime.fromisoformat(str(value))
    elapsed = moment.replace(tzinfo=None) - datetime.datetime(1970, 1, 1)
    elapsed -= moment.utcoffset() or datetime.timedelta()
    return float(elapsed // datetime.timedelta(microseconds=1))


def _written_number(value: Any, marks: str, unit: str) -> Any:
    """Read a string. One with a comma must mean the same under all the decimal ``marks``."""
    if isinstance(value, datetime.time):
        value = value.replace(tzinfo=None).isoformat()
    if not isinstance(value, str) or value.lower() in ("true", "false"):
        return value
    first, *others = (read_number(value, mark, unit) for mark in marks[: 1 + ("," in value)])
    return _only_reading(value, [] if first is None else [first, *others])


def _written_date(value: Any, orders: list[str], last_years: list[int]) -> Any:
    """Read a string, which must mean the same under all the settings that training left open."""
    if not isinstance(value, str):
        return value
    return _only_reading(value, [read_date(value, o, year) for o in orders for year in last_years])


def _only_reading(text: str, readings: list[Any]) -> Any:
    if len(found := set(readings) - {None}) != 1:
        raise ValueError(f"{text!r} is written unlike in training")
    return found.pop()


def _category(value: Any, meanings: dict[str, str | None]) -> str | None:
    """The category that a string stands for, whatever its padding and however 3.0 is spelled."""
    if (text := _string(value)) is None:
        return None
    known = (form for form in (text, tidy(text), spelling_key(text)) if form in meanings)
    return meanings.get(next(known, text), text)


def _string(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if _is_missing(value):
        return None
    raise TypeError(f"expected a string, not {value!r}")


def _folded(text: str | None, lowercase: bool, replacements: dict[int, str], *forms: Any) -> str:
    """Normalise text. ``forms`` holds the patterns of the characters to drop and to put in NFKC."""
    text = text or ""
    if forms and not text.isascii():
        text = forms[0].sub("", text)
        text = forms[1].sub(lambda form: unicodedata.normalize("NFKC", form[0]), text)
    text = unicodedata.normalize("NFC", text)
    return (text.lower() if lowercase else text).translate(replacements)


def _terms(
    text: str, word: re.Pattern[str], stop_words: set[str], phrases: list[int], prefixes: list[Any]
) -> set[str]:
    """The terms of a text that the rules could ask for.

    ``phrases`` lists their lengths in words. For each kind of term that ends in a prefix,
    ``prefixes`` has the number of words before the prefix, and the number of its characters.
    """
    words = [one for one in word.findall(text) if one not in stop_words]
    terms = {" ".join(words[at : at + length]) for length in phrases for at in range(len(words))}
    for n_before, length in prefixes:
        starts = [one[:length] + "*" for one in words]
        before = (words[k:] for k in range(n_before))
        terms.update(map(" ".join, zip(*before, starts[n_before:], strict=False)))
    return terms


FIRST_MATCH = (
    '''def predict(ROW):
    """The label."""
    return next(_matches(ROW))[1]''',
    '''def predict_proba(ROW):
    """The probability of each label."""
    least, others = _PROBABILITIES[next(_matches(ROW))[0]]
    return {label: others.get(label, least) for label in CLASSES}''',
    '''def reasons(ROW, label=_LABEL, most=3):
    """A list with the one rule that decided, whatever the label."""
    return [_REASONS[next(_matches(ROW))[0]]]''',
)

ANY_MATCH = (
    '''def predict(ROW):
    """The list of labels."""
    found = {label for _, label, _ in _matches(ROW)}
    return [label for label in CLASSES if label in found]''',
    '''def predict_proba(ROW):
    """The probability of each label."""
    best = dict(_OTHERWISE)
    for number, label, _ in _matches(ROW):
        best[label] = max(best[label], _PROBABILITIES[number])
    return best''',
)

WINNER = (
    '''def predict(ROW):
    """The label."""
    totals = _totals(ROW)
    return max(totals, key=totals.get)''',
    '''def predict_proba(ROW):
    """The probability of each label."""
    totals = {k: total - _OFFSETS.get(k, 0) for k, total in _totals(ROW).items()}
    best = max(totals.values())
    odds = [math.exp((total - best) * _SCALE) for total in totals.values()]
    whole = sum(odds)
    return {label: part / whole for label, part in zip(totals, odds)}''',
)

SURE_WINNER = (
    '''def predict(ROW):
    """The label, or ABSTAIN if the best is not far enough ahead."""
    totals = _totals(ROW)
    best, second = sorted(totals, key=totals.get, reverse=True)[:2]
    return best if totals[best] - totals[second] >= _LEADS[best] else ABSTAIN''',
    *WINNER[1:],
)

ABOVE_ZERO = (
    '''def predict(ROW):
    """The list of labels."""
    return [label for label, total in _totals(ROW).items() if total > 0]''',
    '''def predict_proba(ROW):
    """The probability of each label."""
    logits = {k: (total - _OFFSETS.get(k, 0) - 0.5) * _SCALE for k, total in _totals(ROW).items()}
    return {k: math.exp(min(x, 0)) / (1 + math.exp(-abs(x))) for k, x in logits.items()}''',
)

AMOUNT = '''def predict(ROW):
    """The number: the start and the amounts of the matching rules, added up."""
    return ({start} + sum(points for _, _, points in _matches(ROW))) {scaling}'''

LEAD = '''def points(ROW, label=_LABEL):
    """The label's points less those of the other."""
    totals = _totals(ROW)
    return 2 * totals[label] - sum(totals.values())'''

TOTAL = '''def points(ROW, label):
    """The label's points."""
    return _totals(ROW)[label]'''

TOTALS = """def _totals(ROW):
    totals = dict(_START)
    for _, label, added in _matches(ROW):
        totals[label] += added
    return totals"""

REASONS = '''def reasons(ROW, label=_LABEL, most=3):
    """What speaks most for the label, or raises the number most, strongest first."""
    if label not in _REASONS:
        raise ValueError("label must be one of CLASSES")
    holds, found = _tests(ROW), []
    for start, steps, codes in _REASONS[label]:
        weight = start + sum(added for test, added in steps if holds[test])
        if weight > 0:
            found.append((weight, next(code for test, code in codes if holds[test])))
    return [code for _, code in sorted(found, reverse=True)[:most]]'''
