"""Prefixes of words. In a sorted list of words, each is a range."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.encoding.text.corpus import Chunk

SHORTEST = 4
"""Shorter prefixes join unrelated words."""
LONGEST = 20


@dataclass(frozen=True)
class Prefixes:
    """Prefix ``k`` is the first ``length[k]`` characters of the words ``low[k]:high[k]``."""

    low: HostArray
    high: HostArray
    length: HostArray
    n_words: int

    @classmethod
    def shared_by(cls, words: Sequence[str]) -> "Prefixes":
        """Those at which words part, longest first. Any other has the words of a longer one."""
        letters = np.array(words, f"U{LONGEST}").view(np.uint32).reshape(-1, LONGEST)
        differ = letters[1:] != letters[:-1]
        shared = np.where(differ.any(axis=1), differ.argmax(axis=1), LONGEST)
        found = [np.zeros((3, 0), np.int32)]
        for length in range(int(shared.max(initial=0)), SHORTEST - 1, -1):
            edges = np.flatnonzero(np.diff(shared >= length, prepend=False, append=False))
            low, last = edges[::2], edges[1::2]
            parting = np.flatnonzero(shared == length)
            parts = np.searchsorted(parting, last) > np.searchsorted(parting, low)
            found.append(np.stack([low, last + 1, np.full(len(low), length)])[:, parts])
        low, high, lengths = np.concatenate(found, axis=1, dtype=np.int32)
        return cls(low, high, lengths, len(words))

    def __len__(self) -> int:
        return len(self.low)

    def only(self, kept: HostArray) -> "Prefixes":
        return Prefixes(self.low[kept], self.high[kept], self.length[kept], self.n_words)

    def find(self, chunk: Chunk) -> Iterator[tuple[HostArray, HostArray]]:
        """``(rows, prefixes)``, in several blocks, with no pair twice."""
        if not len(self):
            return
        of_word, parent = self._tree
        rows, words = chunk.distinct.rows(), chunk.distinct.words
        # A document's words rise, so it has met a prefix if the word before is in its range.
        before = np.full(len(words) + 1, -1, np.int32)
        before[1:] = words
        before[chunk.distinct.offsets] = -1
        before, prefixes = before[:-1], of_word.take(words)
        while len(new := np.flatnonzero(self._low_or_none.take(prefixes) > before)):
            rows, before, prefixes = rows.take(new), before.take(new), prefixes.take(new)
            yield rows, prefixes
            prefixes = parent.take(prefixes)

    def add_rows(self, documents: HostArray, of_words: HostArray) -> HostArray:
        """Which are in more documents than each word and longer prefix that they cover."""
        of_word, parent = self._tree
        most = np.zeros(len(self) + 1, np.int64)
        np.maximum.at(most, of_word, of_words)
        np.maximum.at(most, parent, documents)
        return np.asarray(documents > most[:-1])

    def forest(self) -> HostArray:
        """The parent of each word, then of each prefix, as nodes. A last node stands for none."""
        parents, none = np.concatenate([*self._tree, [-1]]), self.n_words + len(self)
        return np.where(parents < 0, none, parents + self.n_words).astype(np.uint32)

    @cached_property
    def _tree(self) -> tuple[HostArray, HostArray]:
        """The longest prefix of each word, and the next shorter one of each prefix, or -1."""
        of_word, parent = np.full(self.n_words, -1, np.int32), np.full(len(self), -1, np.int32)
        for length in np.unique(self.length):
            own = np.flatnonzero((self.length == length) & (self.low < self.high))
            low, sizes = self.low[own], self.high[own] - self.low[own]
            parent[own] = of_word[low]
            words = np.repeat(low - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
            of_word[words] = np.repeat(own, sizes)
        return of_word, parent

    @cached_property
    def _low_or_none(self) -> HostArray:
        return np.append(self.low, np.int32(-1))


def starting_with(words: Sequence[str], start: str) -> tuple[int, int]:
    """The range of the sorted ``words`` that have this prefix."""
    low = bisect.bisect_left(words, start)
    return low, bisect.bisect_right(words, start, low, key=lambda word: word[: len(start)])
