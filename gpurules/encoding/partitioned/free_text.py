"""Which columns are free text, told from digests so that no document leaves its worker."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.dask.tasks import Cluster, Future
from gpurules.backends.device import HostArray
from gpurules.encoding.cells import Coded
from gpurules.encoding.features import ColumnNames
from gpurules.encoding.identifiers import has_several_words, is_free_text
from gpurules.encoding.partitioned.collection import table_of
from gpurules.encoding.partitioned.labels import Labelled

DIGEST_BYTES = 16


class _Digests(NamedTuple):
    n_rows: int
    digests: HostArray
    """Of the distinct values."""
    are_long: HostArray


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
        if isinstance(cells, Coded) and any(map(has_several_words, cells.values))
    ]


def _digest(x: Any, labelled: Labelled, position: int, name: str) -> _Digests | None:
    """None if the partition holds anything but plain strings."""
    cells, counted = table_of(x).cells(position, name), labelled.weights.units > 0
    texts: Sequence[Any] = []
    if isinstance(cells, Coded):
        texts, known = cells.within(counted).values, counted & (cells.codes >= 0)
        if cells.order != "none" or not all(isinstance(text, str) for text in texts):
            return None
    elif (known := counted & ~np.isnan(cells.values)).any():
        return None
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    joined = b"".join(hashlib.blake2b(own, digest_size=DIGEST_BYTES).digest() for own in encoded)
    are_long = np.fromiter(map(has_several_words, texts), bool)
    return _Digests(int(known.sum()), np.frombuffer(joined, f"S{DIGEST_BYTES}"), are_long)


def _is_text(parts: Sequence[_Digests | None]) -> bool:
    if None in parts:
        return False
    n_rows, digests, are_long = zip(*filter(None, parts), strict=True)
    _, first = np.unique(np.concatenate(digests), return_index=True)
    return bool(is_free_text(sum(n_rows), len(first), np.concatenate(are_long)[first]))
