"""Reads categories and labels: which strings mean missing, and which spell the same value."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache

from gpurules.rules.schema import Notation

PADDING = " \t\n\r\0\xa0\u200b\u3000\ufeff"
MISSING = frozenset(("", "?", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", r"\N"))
"""These are missing in any column of a text file, which has no other way to say so."""
MISSING_IF_NEW = MISSING | {"NA", "None"}
"""These are missing in a column of categories, unless training had them as categories."""
NO_VALUE = frozenset(
    {spelling.lower() for spelling in MISSING}
    | {"na", "n.a", "n.a.", "na.", "+nan", "-nan", "nat", "none", "nil", "missing", "unknown"}
    | {"-", "–", "—", ".", "--", "..", "(null)", "[null]", "(blank)", "undefined"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
    | {"0000-00-00", "0000-00-00 00:00:00"}
)
"""These may be categories, so in any case of letters they are missing only among other types."""

RESPELLED = re.compile(r"(-?[0-9]+)\.0+|(?i:true|false)")


def tidy(text: str) -> str:
    """Trim a string, and normalise its accents to NFC."""
    text = text.strip(PADDING)
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def spelling_key(text: str) -> str:
    """Return a key that pandas', R's and Excel's spellings share: 3 and 3.0, or True and TRUE."""
    text = tidy(text)
    return (found[1] or text.lower()) if (found := RESPELLED.fullmatch(text)) else text


def literal_categories(categories: Iterable[str]) -> tuple[str, ...]:
    """Return the categories that `read_categories` would take for missing, or for one another."""
    alike = defaultdict(list)
    for category in categories:
        alike[spelling_key(category)].append(category)
    groups = (group for key, group in alike.items() if len(group) > 1 or key in MISSING_IF_NEW)
    return tuple(sorted(category for group in groups for category in group))


def read_categories(
    texts: Sequence[str], mentioned: Collection[str], notation: Notation, *, respell: bool = True
) -> list[str | None]:
    """Return the category that a model knows each text by, or None where it is missing.

    Without ``respell``, only padding and accents may differ, and ``NA`` is a category.
    """
    return list(map(_category_reader(tuple(mentioned), notation, respell), texts))


@lru_cache(256)
def _category_reader(
    mentioned: tuple[str, ...], notation: Notation, respell: bool
) -> Callable[[str], str | None]:
    """Build the reader of one column. It is cached, since that takes longer than reading a row."""
    key, absent = (spelling_key, MISSING_IF_NEW) if respell else (tidy, MISSING)
    known = {*mentioned, *notation.literal}
    # If several categories share a key, a new spelling is read as the tidiest of them.
    meaning: dict[str, str | None] = dict.fromkeys(absent)
    meaning |= {
        key(name): name for name in sorted(known, key=lambda name: (name == key(name), name))
    }
    meaning |= dict.fromkeys(map(key, notation.missing))

    def read(text: str) -> str | None:
        word = text if text in known else tidy(text)
        return (
            word if word in known and word not in notation.missing else meaning.get(key(word), word)
        )

    return read


def read_labels(
    texts: Sequence[str], classes: Collection[str], missing: Collection[str], *, untyped: bool
) -> list[str | None]:
    """Give each label one spelling, or None if it is missing. ``texts`` has the commonest first.

    ``untyped`` says that the file has no way of its own to mark a label as missing.
    """
    words = [tidy(text) for text in texts]
    absent = {"", "?" * untyped, *missing}
    named = {word for word in words if word not in absent and word.lower() not in NO_VALUE}
    if named and all(re.fullmatch(r"[-+]?[0-9.]+|(?i:true|false)", word) for word in named):
        unlabelled = absent | (set(words) - named - {"none", "nil", "unknown", "Unknown"})
    else:
        unlabelled = absent | MISSING
    if not untyped or (
        not classes and len(set(words) - unlabelled) == 1 and len(set(words) - absent) == 2
    ):
        # One of just two labels is a class, as in "null" against "alternative".
        unlabelled = absent
    spelled = {spelling_key(word): word for word in (*reversed(words), *classes)}
    return [
        word if word in classes else None if word in unlabelled else spelled[spelling_key(word)]
        for word in words
    ]
