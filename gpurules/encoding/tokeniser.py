"""Documents to terms."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.rules.tokeniser import Tokeniser

if TYPE_CHECKING:
    import polars as pl

_CHUNK_BYTES = 1 << 20


class TermRows(NamedTuple):
    """Document ``r`` has the terms numbered ``items[offsets[r]:offsets[r + 1]]``, rising."""

    terms: pl.Series
    """In code point order."""
    offsets: HostArray
    items: HostArray


def tokenise(
    tokeniser: Tokeniser, documents: pl.Series, only: Sequence[str] | None = None
) -> TermRows:
    """The terms of each document: all of them, or those in ``only``."""
    import polars as pl

    categories = pl.Categories.random()
    # Polars forgets the categories once no series uses them.
    numbering = pl.Series(dtype=pl.Categorical(categories))
    wanted = None if only is None else pl.Series(only, dtype=pl.String).implode()

    def distinct_terms(chunk: pl.Series) -> tuple[HostArray, HostArray]:
        found = _occurrences(tokeniser, chunk)
        if wanted is not None:
            found = found.filter(pl.col("term").is_in(wanted))
        codes = found["term"].cast(numbering.dtype).to_physical().to_numpy()
        rows, codes = _sorted_pairs(found["row"].to_numpy(), codes)
        return np.bincount(rows, minlength=len(chunk)), codes

    def renumbered(chunk: tuple[HostArray, HostArray]) -> HostArray:
        lengths, codes = chunk
        return _sorted_pairs(np.repeat(np.arange(len(lengths)), lengths), rank[codes])[1]

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        chunks = list(pool.map(distinct_terms, _chunks(documents)))
        # Threads meet terms in no fixed order, so number them afresh.
        terms = categories.to_series()
        order = terms.arg_sort().to_numpy()
        rank = np.argsort(order)
        items = np.concatenate(list(pool.map(renumbered, chunks)))
    offsets = np.cumsum(np.concatenate([[0], *(lengths for lengths, _ in chunks)]))
    return TermRows(terms.gather(order), offsets, items)


def _occurrences(tokeniser: Tokeniser, documents: pl.Series) -> pl.DataFrame:
    """A ``row`` and a ``term`` for every occurrence."""
    import polars as pl

    row, term = pl.col("row"), pl.col("term")
    # Normalising costs as much as finding the words, and ASCII has no need of it.
    beyond_ascii = pl.when(term.str.len_bytes() != term.str.len_chars()).then(term)
    text = beyond_ascii.str.normalize("NFC").fill_null(term)
    text = text.str.to_lowercase() if tokeniser.lowercase else text
    stop_words = pl.Series(list(tokeniser.stop_words), dtype=pl.String).implode()
    words = (
        documents.to_frame("term")
        .select(text.str.extract_all(r"\w\w+"))
        .with_row_index("row")
        .explode("term")
        .filter(term.is_not_null() & ~term.is_in(stop_words))
    )
    grams = [words]
    while len(grams) < tokeniser.ngrams and grams[-1].height:
        joined = pl.concat_str([term.shift(-k) for k in range(len(grams) + 1)], separator=" ")
        grams.append(words.with_columns(joined).filter(row == row.shift(-len(grams))))
    return pl.concat(grams)


def _chunks(documents: pl.Series) -> list[pl.Series]:
    """At least one slice, and each of about `_CHUNK_BYTES`."""
    sizes = documents.str.len_bytes().fill_null(0).to_numpy()
    ends = np.flatnonzero(np.diff(np.cumsum(sizes, dtype=np.int64) // _CHUNK_BYTES)) + 1
    return [documents[a:b] for a, b in itertools.pairwise([0, *ends.tolist(), len(documents)])]


def _sorted_pairs(rows: HostArray, codes: HostArray) -> tuple[HostArray, HostArray]:
    """The distinct pairs. For integers, sorting is much faster than `np.unique`'s hashing."""
    keys = np.sort(rows.astype(np.int64) << 32 | codes)
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return keys >> 32, keys.astype(np.int32)
