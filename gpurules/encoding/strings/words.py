"""Strings that stay words: which mean missing, and which are one category or label."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache

from gpurules.rules.schema import Notation

PADDING = " \t\n\r\0\xa0\u200b\u3000\ufeff"
MISSING = frozenset(("", "?", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", r"\N"))
"""Missing in any column of a text file, which has no other way to say so."""
MISSING_IF_NEW = MISSING | {"NA", "None"}
"""Missing in a column of categories that did not have them in training."""
NO_VALUE = frozenset(
    {spelling.lower() for spelling in MISSING}
    | {"na", "n.a", "n.a.", "na.", "+nan", "-nan", "nat", "none", "nil", "missing", "unknown"}
    | {"-", "–", "—", ".", "--", "..", "(null)", "[null]", "(blank)", "undefined"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
    | {"0000-00-00", "0000-00-00 00:00:00"}
)
"""In lower case. These can be categories, so they are missing only among other kinds of value."""

RESPELLED = re.compile(r"(-?[0-9]+)\.0+|(?i:true|false)")


def tidy(text: str) -> str:
    """Trimmed, with accents in one spelling."""
    text = text.strip(PADDING)
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def spelling_key(text: str) -> str:
    """Equal for one value as pandas, R and Excel write it: 3 and 3.0, or True and TRUE."""
    text = tidy(text)
    return (found[1] or text.lower()) if (found := RESPELLED.fullmatch(text)) else text


def literal_categories(categories: Iterable[str]) -> tuple[str, ...]:
    """Those that `read_categories` would take for missing, or for one another, unless told."""
    alike = defaultdict(list)
    for category in categories:
        alike[spelling_key(category)].append(category)
    groups = (own for key, own in alike.items() if len(own) > 1 or key in MISSING_IF_NEW)
    return tuple(sorted(category for own in groups for category in own))


def read_categories(
    texts: Sequence[str], mentioned: Collection[str], notation: Notation, *, respell: bool = True
) -> list[str | None]:
    """Each text as the category that a model knows it by, or None where it is missing.

    Without ``respell``, only padding and accents may differ, and ``NA`` is a category.
    """
    return list(map(_category_reader(tuple(mentioned), notation, respell), texts))


@lru_cache(256)
def _category_reader(
    mentioned: tuple[str, ...], notation: Notation, respell: bool
) -> Callable[[str], str | None]:
    """It is kept, since for a few rows it takes longer to make than to use."""
    key, absent = (spelling_key, MISSING_IF_NEW) if respell else (tidy, MISSING)
    known = {*mentioned, *notation.literal}
    # Of several with one key, the tidiest stands for new spellings.
    meaning: dict[str, str | None] = dict.fromkeys(absent)
    meaning |= {key(own): own for own in sorted(known, key=lambda own: (own == key(own), own))}
    meaning |= dict.fromkeys(map(key, notation.missing))

    def read(text: str) -> str | None:
        own = text if text in known else tidy(text)
        return own if own in known and own not in notation.missing else meaning.get(key(own), own)

    return read


def read_labels(
    texts: Sequence[str], classes: Collection[str], missing: Collection[str], *, untyped: bool
) -> list[str | None]:
    """Distinct labels, the commonest first, with one spelling for each value and None for none.

    ``untyped`` says that the file has no way of its own to say that a label is missing.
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
        unlabelled = absent  # as in null against alternative
    spelled = {spelling_key(word): word for word in (*reversed(words), *classes)}
    return [
        word if word in classes else None if word in unlabelled else spelled[spelling_key(word)]
        for word in words
    ]
