"""Chooses the terms that a fit considers. Only counts decide, and these add up over parts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.arrays.threads import even_bounds
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding.inputs.documents import Documents
from gpurules.encoding.options import TextOptions
from gpurules.encoding.placement import Site, Workers
from gpurules.encoding.text.corpus import Corpus, PhraseCounts, phrase_steps
from gpurules.encoding.text.prefixes import Prefixes
from gpurules.encoding.text.scanning import list_items, scan, work_on_text
from gpurules.encoding.text.sorting import bits_for
from gpurules.encoding.text.vocabulary import Vocabulary
from gpurules.encoding.text.words import Words
from gpurules.errors import BackendError

FEW_DOCUMENTS = 20
"""With at most this many documents, a phrase that is in only one may still make a rule."""
MERGED_AT_ONCE = 4
BYTES_A_WORD, BYTES_A_PHRASE = 24, 80
"""The GPU memory needed for each word of the text, and for each phrase that starts there."""


def encode_texts(
    documents: Documents, copies: HostArray, options: TextOptions, hardware: Hardware
) -> tuple[Vocabulary, ItemMatrix]:
    """Return the vocabulary and the matrix. Document ``r`` counts as ``copies[r]`` documents.

    The matrix may be on a GPU. If encoding does not fit there, the host does it, and the fit may
    still upload the result.
    """
    return work_on_text(partial(_encode, documents, copies, options), documents, hardware)


def _encode(
    documents: Documents, copies: HostArray, options: TextOptions, site: Site
) -> tuple[Vocabulary, ItemMatrix]:
    def scanned(rows: slice) -> Corpus:
        return replace(scan(documents, rows, options.tokeniser, site), copies=copies[rows])

    parts = [slice(0, documents.n_rows)]
    if site.device is HOST:
        parts = documents.cut(parts[0], (documents.size + documents.n_rows) // site.n_threads + 1)
    _require_room(site, 4 * documents.size)
    corpora = site.map(scanned, parts)
    n_lengths = len(options.phrase_lengths)
    _require_room(site, corpora[0].n_words * (BYTES_A_WORD + BYTES_A_PHRASE * n_lengths))
    vocabulary, corpora = choose_terms(site, site, corpora, options)
    offsets, items = list_items(site, corpora)
    return vocabulary, ItemMatrix(offsets, items, len(vocabulary), device=site.device)


def _require_room(site: Site, n_bytes: int) -> None:
    if site.device is not HOST and n_bytes > site.spare_bytes // 2:
        raise BackendError("the text is too long to encode on this GPU")


def choose_terms(
    workers: Workers, site: Site, corpora: list[Any], options: TextOptions
) -> tuple[Vocabulary, list[Any]]:
    """Return the vocabulary of all the scanned corpora together, and the corpora ready to list.

    ``site`` is where a single worker adds up the counts of several corpora.
    """
    n, device = len(corpora), site.device
    n_documents = workers.fetch(workers.submit(sum, workers.map(_n_documents, corpora)))
    # Most phrases are in only one document, and leaving them out keeps the vocabulary small.
    least = max(options.min_df, 2 if n_documents > FEW_DOCUMENTS else 1)
    spellings = workers.map(attrgetter("spellings"), corpora)
    words = _reduced(workers, partial(Words.union, device=device), spellings)
    corpora = workers.map(Corpus.numbered_in, corpora, [words] * n)
    prefixes = workers.submit(partial(Prefixes.shared_by, wanted=options.prefixes), words)
    counts = _reduced(workers, sum, workers.map(_word_counts, corpora, [prefixes] * n))
    choose = partial(_words_and_prefixes, options=options, least=least)
    chosen = workers.submit(choose, words, prefixes, counts)
    vocabulary: Vocabulary = workers.fetch(chosen)
    corpora = workers.map(_with_terms, corpora, [chosen] * n)

    lengths, n_words = options.phrase_lengths, len(vocabulary.words)
    phrases = np.arange(n_words, dtype=np.min_scalar_type(n_words))[:, None]
    for length in phrase_steps(lengths, n_words):
        corpora = workers.map(Corpus.with_phrases, corpora, length=length)
        found = workers.map(attrgetter("phrase_counts"), corpora)
        counts = _reduced(workers, partial(_merged, site=site), found)
        keys = workers.submit(partial(_common, device=device, least=least), counts)
        del found, counts
        corpora = workers.map(Corpus.keeping, corpora, [keys] * n, lengths=lengths)
        phrases = _extended(phrases, device.download(workers.fetch(keys)), length, n_words)
        if not len(phrases):
            break
        if length in lengths:
            vocabulary = replace(vocabulary, phrases=[*vocabulary.phrases, phrases])
    return vocabulary, corpora


def _reduced(workers: Workers, merge: Callable[[Any], Any], parts: list[Any]) -> Any:
    """Merge a few parts at a time, so that the work is shared and no worker holds them all."""
    groups = [parts[at : at + MERGED_AT_ONCE] for at in range(0, len(parts), MERGED_AT_ONCE)]
    merged = workers.map(merge, groups)
    return merged[0] if len(merged) == 1 else _reduced(workers, merge, merged)


def _n_documents(corpus: Corpus) -> int:
    return int(np.sum(corpus.copies))  # type: ignore[arg-type]


def _word_counts(corpus: Corpus, prefixes: Prefixes) -> HostArray:
    """Return two lines of document counts: with the copies, and with each document once."""
    assert corpus.copies is not None
    with_copies = once = corpus.count_words(prefixes)
    if len(prefixes) and corpus.copies.max(initial=0) > 1:
        once = replace(corpus, copies=np.minimum(corpus.copies, 1)).count_words(prefixes)
    return np.stack([with_copies, once])


def _words_and_prefixes(
    words: Words, prefixes: Prefixes, documents: HostArray, options: TextOptions, least: int
) -> Vocabulary:
    of_words, of_prefixes = np.split(documents[0], [len(words)])
    singles = np.flatnonzero((of_words >= options.min_df) & (options.ngrams[0] == 1))
    useful = prefixes.add_rows(of_prefixes, of_words) & (of_prefixes >= least)
    once = documents[1, : len(words)]
    return Vocabulary(options.tokeniser, words, once, singles, prefixes.only(useful), [])


def _merged(parts: Sequence[PhraseCounts], site: Site) -> PhraseCounts:
    """Add up counts that are sorted by key. Each thread takes a range of the keys."""
    if len(parts) == 1:
        return parts[0]
    longest = max((part.keys for part in parts), key=len)
    bounds = longest[even_bounds(len(longest), site.n_threads)[1:-1]] if len(longest) else []
    cuts = [[0, *np.searchsorted(part.keys, bounds), len(part.keys)] for part in parts]

    def add_range(k: int) -> PhraseCounts:
        ranges = [slice(*at[k : k + 2]) for at in cuts]
        within = [
            PhraseCounts(p.keys[r], p.documents[r]) for p, r in zip(parts, ranges, strict=True)
        ]
        return PhraseCounts.added(within, HOST)[0]

    sums = site.map(add_range, range(len(bounds) + 1))
    return PhraseCounts(*map(np.concatenate, zip(*sums, strict=True)))


def _common(counts: PhraseCounts, device: Device, least: int) -> Array:
    is_common = (counts.documents >= least) & (counts.keys >= 0)
    return device.xp.take(counts.keys, device.flagged(is_common))


def _extended(starts: HostArray, keys: HostArray, length: int, n_words: int) -> HostArray:
    """Return the words of the phrases with these keys, given those of the shorter ``starts``."""
    phrases, bits = np.empty((len(keys), length), starts.dtype), bits_for(n_words)
    for place in reversed(range(starts.shape[1], length)):
        phrases[:, place] = keys & (1 << bits) - 1
        keys = keys >> bits
    phrases[:, : starts.shape[1]] = starts.take(keys, axis=0)
    return phrases


def _with_terms(corpus: Corpus, vocabulary: Vocabulary) -> Corpus:
    return replace(corpus, singles=vocabulary.singles, prefixes=vocabulary.prefixes)
