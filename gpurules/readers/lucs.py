"""The LUCS-KDD ``.num`` format: a row a line, as item numbers, with the class last."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from gpurules.errors import InputError
from gpurules.readers.dataset import OWN_TARGET, Dataset, Request
from gpurules.readers.names import resolve, shown
from gpurules.readers.numbered import features
from gpurules.readers.source import Source


def datasets(source: Source, request: Request) -> Iterator[Dataset]:
    for lines in request.batches(source.numbered_lines(request.options.encoding)):
        rows = [_items(number, line) for number, line in lines]
        y = None
        if (target := request.target_or(OWN_TARGET)) is not None:
            target = resolve([target], [OWN_TARGET])[target]
            y = [str(row.pop()) for row in rows]
        items = np.fromiter(chain.from_iterable(rows), np.int64)
        counts = np.array([len(row) for row in rows])
        found = features("item", counts, items, np.ones(len(items)), request)
        yield replace(found.as_matrix(), y=y, target=target)


def _items(number: int, line: str) -> list[int]:
    words = line.split()
    for word in words:
        if not (word.isascii() and word.isdigit() and len(word) <= 18):
            raise InputError(f"line {number}: {shown(word)} is not an item number")
    return [int(word) for word in words]
