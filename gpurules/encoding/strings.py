"""Whether a column of strings holds free text, identifiers or categories.

``counts`` has the number of rows of each distinct value. Rows are counted, not weighed: weights
do not make an identifier any less of one.
"""

from collections.abc import Sequence

from gpurules.backends.device import HostArray

_SEVERAL_WORDS = 3
_RARE = 2
_MANY_VALUES = 20
_MANY_SINGLES = 10


def is_free_text(values: Sequence[object], counts: HostArray) -> bool:
    """There are over half as many values as rows, and at least half have several words."""
    if 2 * len(values) <= counts.sum():
        return False
    n_long = sum(len(str(value).split(None, _SEVERAL_WORDS)) >= _SEVERAL_WORDS for value in values)
    return n_long > 0 and 2 * n_long >= len(values)


def is_identifier(counts: HostArray) -> bool:
    """Nine values in ten are in one or two rows, and these are most of the rows.

    A small table cannot repeat its values often, so there no value may repeat at all.
    """
    if len(counts) < _MANY_VALUES:
        return len(counts) >= _MANY_SINGLES and bool(counts.max() == 1)
    rare = counts[counts <= _RARE]
    return 10 * len(rare) >= 9 * len(counts) and bool(2 * rare.sum() > counts.sum())
