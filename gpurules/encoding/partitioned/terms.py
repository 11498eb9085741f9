"""One vocabulary for all partitions of some documents."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpurules.backends.dask.tasks import Cluster, Future
from gpurules.backends.device import HOST, HostArray
from gpurules.encoding.comparison import as_documents
from gpurules.encoding.features import Terms
from gpurules.encoding.inputs import Documents, read_input
from gpurules.encoding.options import Options
from gpurules.encoding.partitioned.collection import table_of
from gpurules.encoding.partitioned.labels import Labelled
from gpurules.encoding.presence import document_copies, encode_documents

if TYPE_CHECKING:
    import polars as pl

MERGED_AT_ONCE = 8

Entries = tuple[HostArray, HostArray]
"""The offsets and items of an `ItemMatrix`, which is tied to its process's device."""


class _Tokenised(NamedTuple):
    frequencies: pl.DataFrame
    """Each ``term`` of the partition, and the number of its ``documents``."""
    entries: Entries


def agree_on_terms(
    cluster: Cluster,
    xs: list[Future],
    labelled: list[Future],
    options: Options,
    column: tuple[int, str] | None = None,
) -> tuple[Terms, list[Future]]:
    """Of documents, or of a table's column. Returns each partition's `Entries` too."""
    tokenised = cluster.map(_tokenise, xs, labelled, options=options, column=column)
    parts = cluster.map(attrgetter("frequencies"), tokenised)
    while len(parts) > MERGED_AT_ONCE:
        starts = range(0, len(parts), MERGED_AT_ONCE)
        parts = [cluster.submit(_merged, parts[at : at + MERGED_AT_ONCE]) for at in starts]
    vocabulary = cluster.submit(partial(_vocabulary, min_df=options.min_df), parts)
    entries = cluster.map(_renumbered, tokenised, [vocabulary] * len(xs))
    name = None if column is None else column[1]
    return Terms(cluster.fetch(vocabulary), options.tokeniser, name), entries


def _tokenise(
    x: Any, labelled: Labelled, options: Options, column: tuple[int, str] | None
) -> _Tokenised:
    import polars as pl

    data = (
        read_input(x)
        if column is None
        else as_documents(HOST, column[1], table_of(x).cells(*column))
    )
    assert isinstance(data, Documents)
    weights = labelled.weights
    terms, matrix = encode_documents(data, weights, replace(options, min_df=1))
    documents = np.ones(matrix.n_items, np.int64)
    if options.min_df > 1:
        copies = document_copies(weights)
        by_entry = np.repeat(copies, np.diff(matrix.offsets))
        documents = np.bincount(matrix.items, by_entry, matrix.n_items).astype(np.int64)
    frequencies = pl.DataFrame({"term": terms.terms, "documents": documents})
    return _Tokenised(frequencies, (matrix.offsets, matrix.items))


def _merged(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    import polars as pl

    return pl.concat(parts).group_by("term").sum()


def _vocabulary(parts: Sequence[pl.DataFrame], min_df: int) -> pl.Series:
    merged = _merged(parts)
    return merged["term"].filter(merged["documents"] >= min_df).sort()


def _renumbered(own: _Tokenised, vocabulary: pl.Series) -> Entries:
    numbered = vocabulary.to_frame("term").with_row_index("item")
    found = own.frequencies.join(numbered, on="term", how="left", maintain_order="left")["item"]
    offsets, items = own.entries
    items = found.cast(int).fill_null(-1).to_numpy().astype(np.int32)[items]
    if not found.null_count():
        return offsets, items
    kept = np.flatnonzero(items >= 0)
    return np.searchsorted(kept, offsets), items[kept]
