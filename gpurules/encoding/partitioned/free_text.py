"""Which columns are free text, told from digests so that no document leaves its worker."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.dask.tasks import Cluster, Future
from gpurules.encoding.cells import Coded
from gpurules.encoding.features import ColumnNames
from gpurules.encoding.identifiers import is_free_text, is_phrase, length_of
from gpurules.encoding.partitioned.collection import table_of
from gpurules.encoding.partitioned.labels import Labelled

DIGEST_BYTES = 16


class _Digests(NamedTuple):
    """Of the distinct values."""

    counts: HostArray
    digests: HostArray
    lengths: HostArray


def text_columns(
    cluster: Cluster, xs: list[Future], labelled: list[Future], names: ColumnNames
) -> list[int]:
    """The positions of the columns that `is_free_text` accepts."""
    found = cluster.gather(cluster.map(_with_phrases, xs, names=names))
    candidates = sorted(set().union(*found))
    verdicts = [
        cluster.submit(_is_text, cluster.map(_digest, xs, labelled, position=at, name=names[at]))
        for at in candidates
    ]
    return [at for at, is_text in zip(candidates, cluster.gather(verdicts), strict=True) if is_text]


def _with_phrases(x: Any, names: ColumnNames) -> list[int]:
    table = table_of(x)
    if table.numeric_array is not None:
        return []
    columns = (table.cells(position, names[position]) for position in range(table.width))
    return [
        position
        for position, cells in enumerate(columns)
        if isinstance(cells, Coded) and any(map(is_phrase, cells.values))
    ]


def _digest(x: Any, labelled: Labelled, position: int, name: str) -> _Digests | None:
    """None if the partition holds anything but plain strings."""
    cells, counted = table_of(x).cells(position, name), labelled.weights.units > 0
    texts: Sequence[Any] = []
    counts = np.zeros(0, np.int64)
    if isinstance(cells, Coded):
        cells, _ = cells.within(counted).without_blanks()
        texts, counts = cells.values, np.bincount(cells.codes[counted] + 1, minlength=1)[1:]
        if cells.order != "none" or not all(isinstance(text, str) for text in texts):
            return None
    elif (counted & ~np.isnan(cells.values)).any():
        return None
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    joined = b"".join(hashlib.blake2b(own, digest_size=DIGEST_BYTES).digest() for own in encoded)
    lengths = np.fromiter(map(length_of, texts), np.int8)
    return _Digests(counts, np.frombuffer(joined, f"S{DIGEST_BYTES}"), lengths)


def _is_text(parts: Sequence[_Digests | None]) -> bool:
    if any(part is None for part in parts):
        return False
    counts, digests, lengths = map(np.concatenate, zip(*filter(None, parts), strict=True))
    _, first, which = np.unique(digests, return_index=True, return_inverse=True)
    return is_free_text(np.bincount(which, counts, len(first)), lengths[first])
