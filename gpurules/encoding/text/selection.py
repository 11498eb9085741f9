"""Which terms a fit considers. That depends only on counts, which add up over partitions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.matrix import ItemMatrix
from gpurules.encoding.text.corpus import Corpus
from gpurules.encoding.text.options import TextOptions
from gpurules.encoding.text.phrases import Phrases, count_phrases
from gpurules.encoding.text.prefixes import Prefixes
from gpurules.encoding.text.scanning import scan
from gpurules.encoding.text.vocabulary import Vocabulary

FEW_DOCUMENTS = 20
"""Among no more documents than this, a phrase of a single one may still make a rule."""


class Counts(NamedTuple):
    """In how many documents each possible term is."""

    n_documents: int
    words: HostArray
    prefixes: HostArray
    phrases: list[Phrases]

    @classmethod
    def merged(cls, parts: Sequence["Counts"]) -> "Counts":
        n_documents, words, prefixes, phrases = zip(*parts, strict=True)
        by_length = [Phrases.merged(same) for same in zip(*phrases, strict=True)]
        return cls(sum(n_documents), np.sum(words, axis=0), np.sum(prefixes, axis=0), by_length)


def encode_texts(
    texts: Sequence[str], copies: HostArray, options: TextOptions
) -> tuple[Vocabulary, ItemMatrix]:
    """Document ``r`` counts as ``copies[r]`` documents."""
    corpus = scan(texts, options.tokeniser)
    prefixes = possible_prefixes(corpus.words, options)
    counts = count(corpus, prefixes, copies, options, _least(int(copies.sum()), options))
    vocabulary = choose(corpus.words, prefixes, counts, options)
    return vocabulary, vocabulary.matrix(corpus)


def possible_prefixes(words: Sequence[str], options: TextOptions) -> Prefixes:
    return replace(Prefixes.shared_by(words if options.prefixes else []), n_words=len(words))


def count(
    corpus: Corpus, prefixes: Prefixes, copies: HostArray, options: TextOptions, least: int = 1
) -> Counts:
    """Phrases in fewer than ``least`` documents are left out."""
    copies = copies.astype(np.int64)
    counter = _count_compiled if corpus.is_compiled else _count_words
    of_words, of_prefixes = counter(corpus, prefixes, copies)
    lengths = range(max(options.ngrams[0], 2), options.ngrams[1] + 1)
    phrases = count_phrases(corpus, lengths, copies, least) if lengths else []
    return Counts(int(copies.sum()), of_words, of_prefixes, phrases)


def _count_words(corpus: Corpus, prefixes: Prefixes, copies: HostArray) -> list[HostArray]:
    """The documents of each word, and of each prefix."""
    of_words, of_prefixes = (np.zeros(len(some), np.int64) for some in (corpus.words, prefixes))
    for chunk, first in corpus.with_first_rows():
        distinct, own = chunk.distinct, copies[first : first + chunk.n_rows]
        np.add.at(of_words, distinct.words, np.repeat(own, np.diff(distinct.offsets)))
        for rows, found in prefixes.find(chunk):
            np.add.at(of_prefixes, found, own.take(rows))
    return [of_words, of_prefixes]


def _count_compiled(corpus: Corpus, prefixes: Prefixes, copies: HostArray) -> list[HostArray]:
    from gpurules.encoding.kernels.terms import count_nodes

    parent = prefixes.forest()
    last_row, documents = np.full(len(parent), -1, np.int32), np.zeros(len(parent), np.int64)
    for chunk, first in corpus.with_first_rows():
        count_nodes(chunk.offsets, chunk.words, first, copies, parent, last_row, documents)
    return np.split(documents[:-1], [len(corpus.words)])


def choose(
    words: Sequence[str], prefixes: Prefixes, counts: Counts, options: TextOptions
) -> Vocabulary:
    least = _least(counts.n_documents, options)
    singles = np.flatnonzero((counts.words >= options.min_df) & (options.ngrams[0] == 1))
    if len(prefixes):
        useful = prefixes.add_rows(counts.prefixes, counts.words)
        prefixes = prefixes.only(useful & (counts.prefixes >= least))
    phrases = [some.words.compress(some.documents >= least, axis=0) for some in counts.phrases]
    return Vocabulary(options.tokeniser, words, singles, prefixes, phrases)


def _least(n_documents: int, options: TextOptions) -> int:
    """The documents that a phrase or a prefix must be in. Most phrases are in only one."""
    return max(options.min_df, 2 if n_documents > FEW_DOCUMENTS else 1)
