"""One vocabulary for all partitions of some documents: that of the documents in one piece."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from gpurules.backends.dask.tasks import Cluster, Future
from gpurules.backends.device import HOST, HostArray
from gpurules.encoding.comparison import as_documents
from gpurules.encoding.features import Terms
from gpurules.encoding.inputs import Documents, read_input
from gpurules.encoding.options import Options
from gpurules.encoding.partitioned.collection import table_of
from gpurules.encoding.partitioned.labels import Labelled
from gpurules.encoding.text import selection
from gpurules.encoding.text.corpus import Corpus
from gpurules.encoding.text.options import TextOptions
from gpurules.encoding.text.prefixes import Prefixes
from gpurules.encoding.text.scanning import scan
from gpurules.encoding.text.selection import Counts
from gpurules.encoding.text.vocabulary import Vocabulary

MERGED_AT_ONCE = 8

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
    text, n = options.text, len(xs)
    corpora = cluster.map(_scanned, xs, options=text, column=column)
    words = _reduced(cluster, _union, cluster.map(attrgetter("words"), corpora))
    corpora = cluster.map(Corpus.numbered_as, corpora, [words] * n)
    prefixes = cluster.submit(partial(selection.possible_prefixes, options=text), words)
    counted = cluster.map(_counted, corpora, [prefixes] * n, labelled, options=text)
    counts = _reduced(cluster, Counts.merged, counted)
    vocabulary = cluster.submit(partial(selection.choose, options=text), words, prefixes, counts)
    entries = cluster.map(_entries, corpora, [vocabulary] * n)
    return Terms(cluster.fetch(vocabulary), None if column is None else column[1]), entries


def _reduced(cluster: Cluster, merge: Callable[[Any], Any], parts: list[Future]) -> Future:
    while len(parts) > 1:
        starts = range(0, len(parts), MERGED_AT_ONCE)
        parts = [cluster.submit(merge, parts[at : at + MERGED_AT_ONCE]) for at in starts]
    return parts[0]


def _scanned(x: Any, options: TextOptions, column: tuple[int, str] | None) -> Corpus:
    data = (
        read_input(x)
        if column is None
        else as_documents(HOST, column[1], table_of(x).cells(*column))
    )
    assert isinstance(data, Documents)
    return scan(data.texts, options.tokeniser)


def _union(parts: Sequence[Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(sorted(itertools.chain(*parts))))


def _counted(
    corpus: Corpus, prefixes: Prefixes, labelled: Labelled, options: TextOptions
) -> Counts:
    return selection.count(corpus, prefixes, labelled.weights.repeats, options)


def _entries(corpus: Corpus, vocabulary: Vocabulary) -> Entries:
    matrix = vocabulary.matrix(corpus)
    return matrix.offsets, matrix.items
