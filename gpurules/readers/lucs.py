"""The LUCS-KDD ``.num`` format: a row a line, as item numbers, with the class last."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix

from gpurules.errors import InputError
from gpurules.readers.dataset import Dataset, Request
from gpurules.readers.names import resolve, shown
from gpurules.readers.source import numbered_lines

_CLASS = "class"
_ITEM_NAME = re.compile(r"item(0|[1-9][0-9]{0,17})")


def datasets(path: Path, request: Request) -> Iterator[Dataset]:
    lines = chain.from_iterable(numbered_lines(path, request.options.encoding))
    rows = [_items(number, line) for number, line in lines]
    if not rows:
        raise InputError("the file is empty")
    if request.text:
        raise InputError("a .num file has no text column")
    y = None
    if (target := request.target_or(_CLASS)) is not None:
        resolve([target], [_CLASS])
        y = [str(row.pop()) for row in rows]
    items = _columns(rows, request)
    names = [f"item{item}" for item in items]
    yield Dataset(_matrix(rows, items), names, y, target=None if y is None else _CLASS)


def _items(number: int, line: str) -> list[int]:
    words = line.split()
    for word in words:
        if not (word.isascii() and word.isdigit() and len(word) <= 18):
            raise InputError(f"line {number}: {shown(word)} is not an item number")
    return [int(word) for word in words]


def _columns(rows: list[list[int]], request: Request) -> list[int]:
    """The file's items and the model's: an item that no row has is absent, not missing."""
    items = {f"item{item}": item for item in sorted(set(chain.from_iterable(rows)))}
    for name in request.types or ():
        if not (match := _ITEM_NAME.fullmatch(name)):
            raise InputError(f"there is no column {shown(name)}; a .num file has item1, item2, ...")
        items[name] = int(match[1])
    dropped = set(resolve(request.drop, list(items)).values())
    return sorted(item for name, item in items.items() if name not in dropped)


def _matrix(rows: list[list[int]], items: list[int]) -> csr_matrix:
    position = {item: column for column, item in enumerate(items)}
    kept = [sorted({position[item] for item in row if item in position}) for row in rows]
    indices = np.fromiter(chain.from_iterable(kept), np.int64)
    offsets = np.cumsum([0, *map(len, kept)])
    return csr_matrix((np.ones(len(indices), np.int8), indices, offsets), (len(rows), len(items)))
