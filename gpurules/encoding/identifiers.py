"""Whether a column only names its rows, and whether its strings are free text.

``counts`` has the number of rows of each distinct value. Rows are counted, not weighed: weights
do not make an identifier any less of one.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from gpurules.backends.device import Array, Device, HostArray
from gpurules.encoding.sparse import holds
from gpurules.rules.characters import UNSPACED, character_class

_SEVERAL_WORDS = 3
_RARE = 2
_FEW_ROWS = 5
_MANY_VALUES = 20
_MANY_SINGLES = 10
_EXPECTED_REPEATS = 10

_SEPARATOR = re.compile(r"[\s,;|]")
_UNSPACED = re.compile(character_class(UNSPACED))
_WORD = re.compile(r"(?<![\w-])[^\W\d_]{2,}(?![\w-])")
_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_THING = "(row|record|serial|case|code|user|customer|patient|order|invoice|account|item|sample)"
_ID_NAME = re.compile(
    r"(.* )?(id|key|pk)|id .*|.+ (no|nr)|row|index|idx|unnamed|#?|"
    rf"(.* )?{_THING} ?(id|num|number|index)"
)
_TIME_NAME = re.compile(r"\b(year|month|week|day|hour|minute|second|time|date|age)")


def is_free_text(n_rows: int, n_values: int, are_long: Iterable[bool]) -> bool:
    """There are over half as many values as rows, and at least half `has_several_words`."""
    return 2 * n_values > n_rows and 2 * sum(are_long) >= max(n_values, 1)


def has_several_words(value: object) -> bool:
    text = str(value)
    if len(text.split(None, _SEVERAL_WORDS)) >= _SEVERAL_WORDS:
        return True
    # Without spaces, a real word is about two characters. So a Chinese name is no text.
    return not text.isascii() and len(_UNSPACED.findall(text)) >= 2 * _SEVERAL_WORDS


def share_words(values: Sequence[object]) -> bool:
    """At least half the values are phrases with a word that is in some others, but not in all."""
    phrases = filter(_SEPARATOR.search, map(str, values))
    words = [set(_WORD.findall(phrase.lower())) for phrase in phrases]
    uses = Counter(word for own in words for word in own)
    shared = {word for word, n_values in uses.items() if 1 < n_values < len(values)}
    return 2 * sum(not shared.isdisjoint(own) for own in words) >= len(values)


def is_identifier(counts: HostArray) -> bool:
    """Nine values in ten are in one or two rows, and these are most of the rows.

    A small table cannot repeat its values often, so there no value may repeat at all.
    """
    if len(counts) < _MANY_VALUES:
        return len(counts) >= _MANY_SINGLES and bool(counts.max() == 1)
    rare = counts[counts <= _RARE]
    return 10 * len(rare) >= 9 * len(counts) and bool(2 * rare.sum() > counts.sum())


def repeats_at_random(
    counts: HostArray, codes: HostArray, classes: HostArray, copies: HostArray
) -> bool:
    """Nine rows in ten have a rare value, and rows of one value share a class only by chance.

    ``copies[i]`` rows have the value ``codes[i]`` and the class ``classes[i]``.
    """
    if len(counts) < _MANY_VALUES or 10 * counts[counts <= _FEW_ROWS].sum() < 9 * counts.sum():
        return False

    def n_pairs(sizes: HostArray) -> int:
        return int((sizes * (sizes - 1)).sum()) // 2

    _, cell = np.unique(codes * (classes.max() + 1) + classes, return_inverse=True)
    cells, by_class = (np.bincount(key, copies).astype(np.int64) for key in (cell, classes))
    chance = n_pairs(by_class) / math.comb(int(by_class.sum()), 2)
    expected = chance * n_pairs(counts)
    return n_pairs(cells) < min(expected + 3 * math.sqrt(expected * (1 - chance)), n_pairs(counts))


def is_numbered_id(device: Device, name: str, values: Array, n_distinct: int, n_rows: int) -> bool:
    """Whole numbers, seldom repeated, under a name such as ``id`` or ``customerId``."""
    return (
        n_distinct >= max(_MANY_SINGLES, n_rows / 3)
        and _ID_NAME.fullmatch(_spaced(name)) is not None
        and _are_whole(device, values)
    )


def is_row_number(device: Device, name: str, values: Array, n_distinct: int, n_rows: int) -> bool:
    """Whole numbers that rise or fall with the row, too close together to be distinct by chance.

    Measurements drawn from a range of r whole numbers would repeat about n² / 2r times in n rows.
    """
    xp = device.xp
    if n_distinct < max(n_rows, _MANY_VALUES) or _TIME_NAME.search(_spaced(name)):
        return False
    rises = values[1:] > values[:-1]
    widest = n_rows * n_rows / (2 * _EXPECTED_REPEATS)
    close = xp.max(values) < xp.min(values) + widest
    return holds(device, xp.all(rises == rises[0]) & close) and _are_whole(device, values)


def _are_whole(device: Device, values: Array) -> bool:
    return holds(device, device.xp.all(values == device.xp.floor(values)))


def _spaced(name: str) -> str:
    """``PassengerId`` and ``passenger_id`` give ``passenger id``."""
    return " ".join(_NAME_PART.findall(name)).lower() or name
