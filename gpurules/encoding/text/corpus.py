"""Documents as sequences of word numbers. For substrings, every character is a word."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.encoding import kernels
from gpurules.encoding.text.keys import distinct_by_row


@dataclass(frozen=True)
class Chunk:
    """Some documents, few enough that the work on them stays in the processor's cache."""

    offsets: HostArray
    words: HostArray
    """int32. Those of document ``r`` are ``words[offsets[r]:offsets[r + 1]]``."""

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    def rows(self) -> HostArray:
        """The document of each word."""
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), np.diff(self.offsets))

    @cached_property
    def distinct(self) -> "Chunk":
        """Each document's words once, rising."""
        n_words = int(self.words.max(initial=0)) + 1
        return Chunk(*distinct_by_row([(self.rows(), self.words)], self.n_rows, n_words))

    def renumbered(self, numbers: HostArray, leaves_out: bool) -> "Chunk":
        """If it ``leaves_out`` words, those are the ones numbered -1."""
        words = numbers.take(self.words)
        if not leaves_out:
            return Chunk(self.offsets, words)
        kept = np.flatnonzero(words >= 0)
        return Chunk(np.searchsorted(kept, self.offsets), words[kept])


@dataclass(frozen=True)
class Corpus:
    words: Sequence[str]
    """In code point order, so the words with one prefix have neighbouring numbers."""
    chunks: Sequence[Chunk]
    n_characters: int

    @property
    def is_compiled(self) -> bool:
        """Whether to work on it with the compiled kernels."""
        return kernels.pay_for(self.n_characters)

    @property
    def n_rows(self) -> int:
        return sum(chunk.n_rows for chunk in self.chunks)

    def with_first_rows(self) -> Iterator[tuple[Chunk, int]]:
        firsts = itertools.accumulate((chunk.n_rows for chunk in self.chunks), initial=0)
        return zip(self.chunks, firsts, strict=False)

    def numbered_as(self, words: Sequence[str]) -> "Corpus":
        """The same documents, in a longer list of words."""
        number = dict(zip(words, range(len(words)), strict=True))
        numbers = np.fromiter(map(number.__getitem__, self.words), np.int32)
        chunks = [chunk.renumbered(numbers, False) for chunk in self.chunks]
        return Corpus(words, chunks, self.n_characters)

    def joined(self) -> Chunk:
        lengths = np.concatenate([[0], *(np.diff(chunk.offsets) for chunk in self.chunks)])
        return Chunk(np.cumsum(lengths), np.concatenate([chunk.words for chunk in self.chunks]))
