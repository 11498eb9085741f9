"""Recognises columns that only name their rows, and columns of free text.

Throughout, ``counts`` holds the number of rows of each distinct value. Rows are counted and not
weighed, since weights do not make a column any less of an identifier.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.encoding.inputs.sparse import holds
from gpurules.encoding.strings.columns import is_value
from gpurules.rules.characters import UNSPACED, character_class

_SEVERAL_WORDS = 3
_SENTENCE = 8
_RARE = 2
_FEW_ROWS = 5
_MANY_VALUES = 20
_MANY_SINGLES = 10
_EXPECTED_REPEATS = 10
_WIDEST_STEP = 5
"""The widest mean gap between row numbers, which arises if the table is a sample of the rows."""
_LONG_NUMBER = 100_000

_SEPARATOR = re.compile(r"[\s,;|]")
_UNSPACED = re.compile(character_class(UNSPACED))
_WORD = re.compile(r"(?<![\w-])[^\W\d_]{2,}(?![\w-])")
_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_THING = "(row|record|serial|case|code|user|customer|patient|order|invoice|account|item|sample)"
_ID_NAME = re.compile(rf"(.* )?(id|pk|{_THING}id)|unnamed")
_VAGUE_NAME = re.compile(
    rf"(.* )?key|id .*|.+ (no|nr)|row|index|idx|#?|(.* )?{_THING} ?(num|number|index)"
)
"""Both identifiers and measurements have such names."""
_MEASURE_NAME = re.compile(
    r"\b(year|month|week|day|hour|minute|second|time|date|age)|"
    r"\b(amount|price|cost|income|salary|balance|score|rank|size|length|height|weight|distance)\b"
)


def is_free_text(counts: HostArray, lengths: HostArray) -> bool:
    """Whether half the distinct values are phrases, which seldom repeat or are whole sentences.

    ``lengths`` holds the `length_of` each value. Distinct values are judged, so that a filler such
    as "no comment" counts once, however many rows have it.
    """
    phrases = counts[lengths >= _SEVERAL_WORDS]
    if 2 * len(phrases) < max(len(counts), 1):
        return False
    n_rare, n_sentences = (phrases <= _RARE + 1).sum(), (lengths >= _SENTENCE).sum()
    return bool(
        2 * len(counts) > counts.sum()
        or 2 * n_rare >= max(len(phrases), 2 * _MANY_SINGLES)
        or 2 * n_sentences >= max(len(phrases), 2 * _MANY_VALUES)
    )


def length_of(value: object) -> int:
    """Count a value's words, up to the length of a sentence. A date or an amount is one word."""
    text = str(value)
    length = min(len(text.split(None, _SENTENCE)), _SENTENCE)
    # In a script without spaces a word has about two characters, so a Chinese name is not text.
    if length < _SENTENCE and not text.isascii():
        length = min(max(length, len(_UNSPACED.findall(text)) // 2), _SENTENCE)
    return 1 if _SEVERAL_WORDS <= length < _SENTENCE and is_value(text.strip()) else length


def is_phrase(value: object) -> bool:
    return length_of(value) >= _SEVERAL_WORDS


def share_words(values: Sequence[object]) -> bool:
    """Whether half the values are phrases that share a word with others, but not with all."""
    phrases = filter(_SEPARATOR.search, map(str, values))
    words = [set(_WORD.findall(phrase.lower())) for phrase in phrases]
    uses = Counter(word for phrase_words in words for word in phrase_words)
    shared = {word for word, n_values in uses.items() if 1 < n_values < len(values)}
    return 2 * sum(not shared.isdisjoint(phrase_words) for phrase_words in words) >= len(values)


def is_identifier(counts: HostArray) -> bool:
    """Whether nine values in ten are in only one or two rows, and these are most of the rows.

    A small table cannot repeat its values often, so there no value may repeat at all.
    """
    if len(counts) < _MANY_VALUES:
        return len(counts) >= _MANY_SINGLES and bool(counts.max() == 1)
    return mostly_rare(counts) and bool(2 * counts[counts <= _RARE].sum() > counts.sum())


def repeat_often(counts: HostArray) -> bool:
    return bool(counts.sum() > _FEW_ROWS * len(counts))


def mostly_rare(counts: HostArray) -> bool:
    return len(counts) >= _MANY_VALUES and bool(10 * (counts <= _RARE).sum() >= 9 * len(counts))


def repeats_at_random(
    counts: HostArray, rows: Callable[[], tuple[HostArray, HostArray, HostArray]]
) -> bool:
    """Whether nine rows in ten have a rare value, and equal values share a class only by chance.

    ``rows`` returns three arrays, such that ``copies[i]`` rows have ``codes[i]`` and
    ``classes[i]``.
    """
    if len(counts) < _MANY_VALUES or 10 * counts[counts <= _FEW_ROWS].sum() < 9 * counts.sum():
        return False

    def n_pairs(sizes: HostArray) -> int:
        return int((sizes * (sizes - 1)).sum()) // 2

    codes, classes, copies = rows()
    _, cell = np.unique(codes * (classes.max() + 1) + classes, return_inverse=True)
    cells, by_class = (np.bincount(key, copies).astype(np.int64) for key in (cell, classes))
    chance = n_pairs(by_class) / math.comb(int(by_class.sum()), 2)
    expected = chance * n_pairs(counts)
    return n_pairs(cells) < min(expected + 3 * math.sqrt(expected * (1 - chance)), n_pairs(counts))


def is_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(_spaced(name)) is not None


def is_numbered_id(
    device: Device, name: str, known: Callable[[], Array], n_distinct: int, n_rows: int
) -> bool:
    """Whether a column holds whole numbers that seldom repeat, under a name like ``customerId``.

    Under a vaguer name, such as ``index`` or ``Invoice No``, the numbers must also be long or never
    repeat. ``known`` returns the values, and is called only if the name and the counts fit.
    """
    xp, name = device.xp, _spaced(name)
    is_plain = _ID_NAME.fullmatch(name)
    if n_distinct < max(_MANY_SINGLES, n_rows / 3) or not (is_plain or _VAGUE_NAME.fullmatch(name)):
        return False
    values = known()
    are_long = 2 * xp.count_nonzero(values >= _LONG_NUMBER) > values.shape[0]
    if is_plain or holds(device, are_long):
        return _are_whole_within(device, values, math.inf)
    widest = max(_span_that_repeats(n_rows), n_rows)
    return n_distinct == n_rows and _are_whole_within(device, values, widest)


def is_row_number(
    device: Device, name: str, known: Callable[[], Array], n_distinct: int, n_rows: int
) -> bool:
    """Whether a column holds whole numbers, in any order, that never repeat yet leave few gaps."""
    if n_distinct < max(n_rows, _MANY_VALUES) or _MEASURE_NAME.search(_spaced(name)):
        return False
    widest = min(_span_that_repeats(n_rows), _WIDEST_STEP * n_rows)
    return _are_whole_within(device, known(), widest)


def _span_that_repeats(n_rows: int) -> float:
    """Return the widest range within which measurements would surely have repeated.

    Among n draws from r whole numbers, about n² / 2r pairs are equal.
    """
    return n_rows * n_rows / (2 * _EXPECTED_REPEATS)


def _are_whole_within(device: Device, values: Array, span: float) -> bool:
    xp = device.xp
    close = xp.max(values) < xp.min(values) + span
    return holds(device, close & xp.all(values == xp.floor(values)))


def _spaced(name: str) -> str:
    """Split a name into lower-case words: ``PassengerId`` and ``passenger_id`` give the same."""
    return " ".join(_NAME_PART.findall(name)).lower() or name
