"""Reads documents chunk by chunk into a `Corpus`, and lists the items of finished corpora."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.arrays.threads import thread_count
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding import placement
from gpurules.encoding.inputs.documents import Documents, Utf8
from gpurules.encoding.placement import Result, Site, on_gpu_or_host
from gpurules.encoding.text import splitting
from gpurules.encoding.text.corpus import Corpus, Listed
from gpurules.encoding.text.sorting import offsets_of
from gpurules.encoding.text.words import Words
from gpurules.errors import BackendError
from gpurules.rules.tokeniser import Tokeniser

HOST_CHUNK = 1 << 20
"""The temporary arrays of this much text stay in the cache. Less is not worth a thread."""
GPU_CHUNK = 1 << 27
WORK_A_CHARACTER = 256
"""The bytes of a GPU's memory that a chunk may need, if every character is a word."""
CHARACTER_TABLES = 1 << 22
"""The bytes of a GPU's memory that the tables of `splitting` take."""


def work_on_text(
    work: Callable[[Site], Result], documents: Documents, hardware: Hardware
) -> Result:
    """Call `on_gpu_or_host` for work on documents. On a GPU, each must fit in one chunk."""
    size = documents.size
    most_threads = size // HOST_CHUNK
    n_threads = min(most_threads, thread_count(hardware.n_jobs)) if most_threads > 1 else 1

    def work_at(site: Site) -> Result:
        if site.device is not HOST and documents.sizes.max(initial=0) >= chunk_size(site):
            raise BackendError("a document is too long to encode on this GPU")
        is_compiled = site.device is HOST and placement.pay_for(size)
        return work(replace(site, n_threads=n_threads, is_compiled=is_compiled))

    return on_gpu_or_host(work_at, hardware, size, CHARACTER_TABLES)


def chunk_size(site: Site) -> int:
    """How many characters are split into words at once."""
    if site.device is HOST:
        # Kernels need few temporary arrays, and threads wait for each other between kernels.
        return 4 * HOST_CHUNK if site.is_compiled else HOST_CHUNK
    # One document can make a chunk twice as long, which then takes half of the spare memory.
    return min(GPU_CHUNK, site.spare_bytes // (4 * WORK_A_CHARACTER))


def scan(documents: Documents, rows: slice, tokeniser: Tokeniser, site: Site) -> Corpus:
    """Find the words of these rows, exactly as `Tokeniser.words` would."""
    kind = Corpus
    if site.is_compiled:
        from gpurules.encoding.text.compiled import CompiledCorpus

        kind = CompiledCorpus
    chunks = (
        _chunk(documents, at, tokeniser, site) for at in documents.cut(rows, chunk_size(site))
    )
    classes = splitting.character_classes(tokeniser)
    corpus = kind.split(site.device, chunks, classes)
    corpus = replace(corpus, spellings=corpus.spellings.folded(tokeniser))
    unwanted = _unwanted(corpus.spellings, tokeniser, site.device)
    return corpus.without(unwanted) if unwanted.any() else corpus


def list_items(site: Site, corpora: Sequence[Corpus]) -> tuple[Array, Array]:
    """Return the offsets and items of one `ItemMatrix` for all the corpora, which are used up.

    Each chunk is freed once it has been read, so that little more than the matrix is ever held.
    """

    def listed(corpus: Corpus) -> Iterator[Listed]:
        for k, chunk in enumerate(corpus.list_items()):
            yield chunk
            corpus.forget(k)

    device, xp = site.device, site.device.xp
    chunks: list[Any] = list(itertools.chain(*site.map(list, list(map(listed, corpora)))))
    offsets = offsets_of(device, xp.concat([lengths for lengths, _ in chunks]))
    starts = [0, *itertools.accumulate(items.shape[0] for _, items in chunks)]
    whole = xp.empty(starts[-1], dtype=xp.int32, device=device.place)

    def move(k: int) -> None:
        if starts[k] < starts[k + 1]:
            whole[starts[k] : starts[k + 1]] = chunks[k][1]
        chunks[k] = None

    site.map(move, range(len(chunks)))
    return offsets, whole


def _chunk(
    documents: Documents, rows: slice, tokeniser: Tokeniser, site: Site
) -> tuple[Array, Array]:
    """Return the text and the offsets of these documents on the device, ready to be split."""
    device, blocks = site.device, [rows]
    if device is not HOST:  # A GPU's chunk is large, so the host's threads share its reading.
        blocks = documents.cut(rows, HOST_CHUNK)
    pieces, sizes = zip(*replace(site, device=HOST).map(documents.utf8, blocks), strict=True)
    utf8 = Utf8.joined(pieces, np.concatenate(sizes))
    text, offsets = map(device.upload, utf8)
    text, offsets, unusual = splitting.screen(device, text, offsets, tokeniser)
    if unusual:
        text, offsets = map(device.upload, splitting.with_rows_folded(utf8, unusual, tokeniser))
        if tokeniser.fold_forms:  # Starting again from `utf8` restored the ignored characters.
            text, offsets, _ = splitting.screen(device, text, offsets, tokeniser)
    return text, offsets


def _unwanted(words: Words, tokeniser: Tokeniser, device: Device) -> HostArray:
    unwanted = np.zeros(len(words), bool)
    if tokeniser.analyzer == "alphanumeric":
        unwanted |= words.n_characters() < 2
    if tokeniser.analyzer != "char" and (stopped := sorted(tokeniser.stop_words - {""})):
        unwanted |= device.download(words.slots_among(Words.of(stopped), device)) % 2 == 1
    return unwanted
