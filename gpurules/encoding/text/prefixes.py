"""Prefixes of words as terms. In a sorted list of words, each prefix is a range."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.encoding.text.sorting import shifted
from gpurules.encoding.text.words import Words

SHORTEST = 4
"""A prefix has at least this many characters, since shorter ones join unrelated words."""
LONGEST = 20
LEAST_ADDED = 0.05
"""A prefix must be in this share more documents than the commonest term within it. It also matches
words that training lacks, and a smaller gain is not worth that risk."""
COMMON = 5
"""A term in this many documents is not shortened to gain one more, which may be a typo."""


@dataclass(frozen=True)
class Prefixes:
    """Prefix ``k`` is the first ``length[k]`` characters of the words ``low[k]:high[k]``."""

    low: HostArray
    high: HostArray
    length: HostArray
    n_words: int

    @classmethod
    def shared_by(cls, words: Words, wanted: bool = True) -> "Prefixes":
        """Find the prefixes after which words differ, longest first.

        Any other prefix matches the same words as a longer one.
        """
        shared = _shared_characters(words) if wanted else np.zeros(0, np.int8)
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

    def find(self, device: Device, rows: Array, words: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the distinct ``(rows, prefixes)`` pairs for sorted, distinct ``(rows, words)``."""
        if not len(self):
            return
        xp = device.xp
        # An extra prefix, which no row has, stands for none.
        of_word, parent = (device.upload(links % (len(self) + 1)) for links in self.tree)
        low = device.upload(np.append(self.low, np.int32(-1)))
        # A document's words are sorted, so a prefix is a repeat if the previous word is in its
        # range.
        before = xp.where(rows == shifted(device, rows, -1), shifted(device, words, -1), -1)
        prefixes = xp.take(of_word, words)
        while (new := device.flagged(xp.take(low, prefixes) > before)).shape[0]:
            rows, before, prefixes = (xp.take(values, new) for values in (rows, before, prefixes))
            yield rows, prefixes
            prefixes = xp.take(parent, prefixes)

    def add_rows(self, documents: HostArray, of_words: HostArray) -> HostArray:
        """Flag the prefixes that have clearly more documents than each term that they cover."""
        (of_word, parent), adds = self.tree, np.zeros(len(self), bool)
        most = np.zeros(len(self) + 1, np.int64)
        np.maximum.at(most, of_word, of_words)
        for length in np.unique(self.length)[::-1]:
            level = np.flatnonzero(self.length == length)
            margin = np.maximum(LEAST_ADDED * most[level], most[level] >= COMMON)
            adds[level] = documents[level] > most[level] + margin
            np.maximum.at(most, parent[level], np.where(adds[level], documents[level], most[level]))
        return adds

    def forest(self) -> HostArray:
        """Return the parent of each node: the words, the prefixes, and a last one for none."""
        parents, none = np.concatenate([*self.tree, [-1]]), self.n_words + len(self)
        return np.where(parents < 0, none, parents + self.n_words).astype(np.uint32)

    @cached_property
    def tree(self) -> tuple[HostArray, HostArray]:
        """The longest prefix of each word, and the next shorter one of each prefix, or -1."""
        of_word, parent = np.full(self.n_words, -1, np.int32), np.full(len(self), -1, np.int32)
        for length in np.unique(self.length):
            level = np.flatnonzero(self.length == length)
            low, sizes = self.low[level], self.high[level] - self.low[level]
            parent[level] = of_word[low]
            words = np.repeat(low - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
            of_word[words] = np.repeat(level, sizes)
        return of_word, parent


def _shared_characters(words: Words) -> HostArray:
    """Count the leading characters that each word shares with the next, up to `LONGEST`."""
    text, shared = words.text, np.zeros(max(len(words) - 1, 0), np.int8)
    pairs, here, there = np.arange(len(shared)), words.offsets[:-2], words.offsets[1:-1]
    # The words are distinct, so they differ at the latest where the shorter one ends.
    while len(same := np.flatnonzero((text[here] == text[there]) & (shared[pairs] < LONGEST))):
        pairs, here, there = pairs[same], here[same] + 1, there[same] + 1
        shared[pairs] += text[here] & 0xC0 != 0x80
    return shared


def starting_with(words: Sequence[str], start: str) -> tuple[int, int]:
    """Return the range of the sorted ``words`` that have this prefix."""
    low = bisect.bisect_left(words, start)
    return low, bisect.bisect_right(words, start, low, key=lambda word: word[: len(start)])
