"""Documents to terms."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.encoding.values import require_count
from gpurules.errors import InputError

if TYPE_CHECKING:
    import polars as pl


class Postings(NamedTuple):
    """Term ``terms[t]`` is in the distinct documents ``rows[offsets[t]:offsets[t + 1]]``."""

    terms: pl.Series
    """In code point order."""
    offsets: HostArray
    rows: HostArray


@dataclass(frozen=True)
class Tokeniser:
    """A word is a run of two or more Unicode word characters, after NFC normalisation.

    A term is a word or, up to ``ngrams``, neighbouring words joined by one space. Stop words
    are removed first.
    """

    lowercase: bool = True
    stop_words: frozenset[str] = frozenset()
    ngrams: int = 1

    @classmethod
    def from_parameters(
        cls, lowercase: bool, stop_words: str | Iterable[str] | None, ngrams: int
    ) -> Tokeniser:
        """Check an estimator's parameters. Stop words are folded as the documents will be."""
        if not isinstance(lowercase, bool | np.bool_):
            raise InputError(f"lowercase must be True or False, not {lowercase!r}.")
        require_count("ngrams", ngrams, 1)
        words = (unicodedata.normalize("NFC", word) for word in _stop_words(stop_words))
        folded = frozenset(str(word.lower() if lowercase else word) for word in words)
        return cls(bool(lowercase), folded, int(ngrams))

    def postings(self, documents: pl.Series, only: Sequence[str] | None = None) -> Postings:
        """Where each term occurs: every term, or those of ``only`` that occur at all."""
        import polars as pl

        pairs = self._occurrences(documents)
        if only is not None:
            pairs = pairs.filter(pl.col("term").is_in(list(only)))
        grouped = pairs.unique().group_by("term").agg("row").sort("term")
        table = grouped.collect(engine="streaming")
        offsets = np.zeros(table.height + 1, np.int64)
        np.cumsum(table["row"].list.len().to_numpy(), dtype=np.int64, out=offsets[1:])
        return Postings(table["term"], offsets, table["row"].explode().drop_nulls().to_numpy())

    def _occurrences(self, documents: pl.Series) -> pl.LazyFrame:
        import polars as pl

        text = pl.col("term").str.normalize("NFC")
        text = text.str.to_lowercase() if self.lowercase else text
        row, term = pl.col("row"), pl.col("term")
        words = (
            documents.to_frame("term")
            .lazy()
            .with_row_index("row")
            .with_columns(text.str.extract_all(r"\w\w+"))
            .explode("term")
            .filter(term.is_not_null() & ~term.is_in(list(self.stop_words)))
        )
        grams = [
            words.select(
                row.filter(row == row.shift(1 - n)),
                pl.concat_str([term.shift(-k) for k in range(n)], separator=" ").filter(
                    row == row.shift(1 - n)
                ),
            )
            for n in range(2, self.ngrams + 1)
        ]
        return pl.concat([words, *grams])


def _stop_words(stop_words: str | Iterable[str] | None) -> Iterable[str]:
    if stop_words is None:
        return ()
    if isinstance(stop_words, str):
        if stop_words == "english":
            from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

            return frozenset(ENGLISH_STOP_WORDS)
    elif isinstance(stop_words, Iterable):
        words = list(stop_words)
        if all(isinstance(word, str) for word in words):
            return words
    raise InputError(f'stop_words must be "english", a list of words or None, not {stop_words!r}.')
