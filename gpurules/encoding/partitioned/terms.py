"""One vocabulary for all partitions of some documents: that of the documents in one piece."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.dask.tasks import Cluster, Future
from gpurules.encoding.comparison import as_documents
from gpurules.encoding.features import Terms
from gpurules.encoding.inputs import Documents, read_input
from gpurules.encoding.options import Options
from gpurules.encoding.partitioned.collection import table_of
from gpurules.encoding.partitioned.labels import Labelled
from gpurules.encoding.text.corpus import Corpus
from gpurules.encoding.text.scanning import Site, scan
from gpurules.encoding.text.selection import choose_terms
from gpurules.encoding.text.sorting import offsets_of
from gpurules.rules.tokeniser import Tokeniser

Entries = tuple[HostArray, HostArray]
"""The offsets and items of an `ItemMatrix`, which is tied to its process's device."""


def agree_on_terms(
    cluster: Cluster,
    xs: list[Future],
    labelled: list[Future],
    options: Options,
    column: tuple[int, str] | None = None,
) -> tuple[Terms, list[Future]]:
    """Of documents, or of a table's column. Returns each partition's `Entries` too."""
    corpora = cluster.map(_scanned, xs, labelled, tokeniser=options.text.tokeniser, column=column)
    vocabulary, corpora = choose_terms(cluster, Site(), corpora, options.text)
    return Terms(vocabulary, None if column is None else column[1]), cluster.map(_entries, corpora)


def _scanned(
    x: Any, labelled: Labelled, tokeniser: Tokeniser, column: tuple[int, str] | None
) -> Corpus:
    data = (
        read_input(x)
        if column is None
        else as_documents(HOST, column[1], table_of(x).cells(*column))
    )
    assert isinstance(data, Documents)
    corpus = scan(data, slice(0, data.n_rows), tokeniser, Site.on_the_host(data.size, n_jobs=1))
    return replace(corpus, copies=labelled.weights.repeats)


def _entries(corpus: Corpus) -> Entries:
    # Dask may need the corpus again, so this must not use it up.
    lengths, items = map(np.concatenate, zip(*corpus.list_items(), strict=True))
    return offsets_of(HOST, lengths), items
