"""Column names: cleaning them, and finding the ones that a user or a model asks for."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from gpurules.errors import InputError
from gpurules.printable import where_mentioned

MAX_COLUMNS = 100_000
"""The most columns in a table. A sparse matrix has no such limit."""
MAX_SPARSE_TABLE_CELLS = 200_000_000
"""The most cells in a table whose file leaves cells out, as sparse ARFF and JSON can."""
_LISTED_NAMES = 20


def clean(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def fold(name: str) -> str:
    """What is left of a name when letter case and spacing are ignored."""
    return " ".join(clean(name).casefold().split())


def shown(value: object) -> str:
    """A user's value for a message: quoted, without control characters, and short."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def check_distinct(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"the column name {shown(name)} appears {count} times")


def distinct(names: Sequence[str], targets: Iterable[str]) -> list[str]:
    """Rename a repeated ``n`` to ``n.1``, as pandas does.

    A repeated target is refused instead, since its copy would give the label away.
    """
    folded = set(map(fold, targets))
    check_distinct([name for name in names if fold(name) in folded])
    taken, repeats, result = set(names), Counter[str](), []
    for name in names:
        new = name
        while name and repeats[name] and new in taken:
            new = f"{name}.{repeats[name]}"
            repeats[name] += 1
        repeats[name] = max(repeats[name], 1)
        taken.add(new)
        result.append(new)
    return result


def positional(position: int) -> str:
    return f"column_{position + 1}"


def is_positional(name: str) -> bool:
    return re.fullmatch("column_[1-9][0-9]*", name) is not None


def check_size(columns: int, rows: int = 0) -> None:
    """Refuse a table before it is built. Give ``rows`` where the file can leave cells out."""
    if columns > MAX_COLUMNS:
        raise InputError(f"{columns:,} columns are more than the limit of {MAX_COLUMNS:,}")
    if rows * columns > MAX_SPARSE_TABLE_CELLS:
        raise InputError(
            f"{rows:,} rows of {columns:,} columns are more than the limit of "
            f"{MAX_SPARSE_TABLE_CELLS:,} cells"
        )


def resolve(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Map each wanted name to the file's spelling of it."""
    wanted, exact = list(wanted), set(names)
    alike = defaultdict(list)
    for name in exact.difference(wanted):
        alike[fold(name)].append(name)
    found = {}
    for name in dict.fromkeys(wanted):
        matches = [name] if name in exact else alike.pop(fold(name), [])
        if len(matches) != 1:
            raise _no_such_column(name, names)
        found[name] = matches[0]
    return found


def _no_such_column(name: str, names: Sequence[str]) -> InputError:
    message = f"there is no column {shown(name)}{where_mentioned(name)}"
    if near := difflib.get_close_matches(name, names):
        message += f" (did you mean {' or '.join(map(shown, near))}?)"
    more = ", ..." if len(names) > _LISTED_NAMES else ""
    listing = ", ".join(map(shown, names[:_LISTED_NAMES]))
    if all(map(is_positional, names)):
        more += " (the first row is read as data, as with --no-header; else give --header-line)"
    elif is_positional(name):
        more += " (if these are data, give --no-header)"
    return InputError(f"{message}; the columns are {listing}{more}")
