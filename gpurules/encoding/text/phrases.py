"""Phrases, each a row of word numbers: counting all of them, and finding some."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.encoding.text.corpus import Chunk, Corpus
from gpurules.encoding.text.keys import KeyTable, bits_for, is_first

_KEY_BITS = 64
_NUMBER_BITS = 31


class Phrases(NamedTuple):
    """Phrases of one length."""

    words: HostArray
    """``[phrases, length]``, in lexical order."""
    documents: HostArray

    @classmethod
    def merged(cls, parts: Sequence["Phrases"]) -> "Phrases":
        words, documents = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort(words.T[::-1])
        words = words[order]
        starts = np.flatnonzero(np.any([is_first(column) for column in words.T], axis=0))
        return cls(words[starts], np.add.reduceat(documents[order], starts))


def count_phrases(corpus: Corpus, lengths: range, copies: HostArray, least: int) -> list[Phrases]:
    """For each length, the phrases that are in at least ``least`` documents."""
    if lengths == range(2, 3) and corpus.is_compiled:
        return [_count_pairs(corpus, copies, least)]
    windows = _Windows(corpus)
    counted: list[Phrases] = []
    for length in lengths:
        # A phrase is no commoner than its start.
        if counted and not len(counted[-1].words):
            counted.append(Phrases(np.zeros((0, length), windows.dtype), counted[-1].documents))
            continue
        while windows.length < length:
            windows.extend()
        keys, documents = windows.count(copies, least, is_last=length == lengths[-1])
        counted.append(Phrases(windows.words_of(keys), documents))
    return counted


def _count_pairs(corpus: Corpus, copies: HostArray, least: int) -> Phrases:
    from gpurules.encoding.kernels.terms import count_pairs, file_pairs

    sizes = np.zeros(len(corpus.words), np.int64)
    for chunk in corpus.chunks:
        np.add.at(sizes, chunk.words, 1)
    starts = np.cumsum(sizes) - sizes
    cursors, pairs = starts.copy(), np.empty((sizes.sum(), 2), np.uint32)
    for chunk, first in corpus.with_first_rows():
        file_pairs(chunk.offsets, chunk.words, first, cursors, pairs)
    size, documents = count_pairs(starts, cursors, pairs, copies, least)
    words = pairs[:size].astype(np.min_scalar_type(len(corpus.words)))
    order = np.argsort(words[:, 0].astype(np.int64) << _NUMBER_BITS | words[:, 1])
    return Phrases(words.take(order, axis=0), documents.take(order))


class _Windows:
    """One integer for the ``length`` words from each position, in the order of those words.

    Word numbers are packed side by side. When no more fit, the keys are replaced by their ranks.
    """

    def __init__(self, corpus: Corpus) -> None:
        self.length = 1
        self.dtype = np.min_scalar_type(len(corpus.words))
        self._text = corpus.joined()
        self._words = self._text.words.view(np.uint32)
        self._keys = self._words.astype(np.uint64)
        self._bits = self._word_bits = bits_for(len(corpus.words))
        self._ranked_length = 0
        self._rank_start = np.zeros(1, np.int64)
        """A position at which the words of each rank stand."""

    def extend(self) -> None:
        self._make_room(self._word_bits)
        self._keys = self._keys[:-1]
        self._keys <<= np.uint64(self._word_bits)
        self._keys |= self._words[self.length :]
        self.length, self._bits = self.length + 1, self._bits + self._word_bits

    def count(self, copies: HostArray, least: int, is_last: bool) -> tuple[HostArray, HostArray]:
        """The keys that are in at least ``least`` documents, and in how many.

        The last count sorts the keys where they are, which saves a copy of the largest array.
        """
        row_bits = bits_for(self._text.n_rows)
        self._make_room(row_bits)
        rows, n_windows = self._text.rows().view(np.uint32), len(self._keys)
        keys = np.left_shift(self._keys, np.uint64(row_bits), out=self._keys if is_last else None)
        keys |= rows[:n_windows]
        # Windows that reach into the next document are sorted to the end, and cut off.
        across = np.flatnonzero(rows[:n_windows] != rows[self.length - 1 :])
        del rows
        keys[across] = np.iinfo(np.uint64).max
        keys.sort()
        keys = keys[: n_windows - len(across)]
        found = [_count_runs(block, row_bits, copies, least) for block in _blocks(keys, row_bits)]
        keys, documents = map(np.concatenate, zip(*found, strict=True))
        return keys, documents

    def words_of(self, keys: HostArray) -> HostArray:
        words = np.empty((len(keys), self.length), self.dtype)
        for place in reversed(range(self._ranked_length, self.length)):
            words[:, place] = keys & np.uint64((1 << self._word_bits) - 1)
            keys = keys >> np.uint64(self._word_bits)
        starts = self._rank_start[keys]
        for place in range(self._ranked_length):
            words[:, place] = self._words[starts + place]
        return words

    def _make_room(self, bits: int) -> None:
        if self._bits + bits > _KEY_BITS:
            order = np.argsort(self._keys)
            first = is_first(self._keys[order])
            self._keys[order] = np.cumsum(first) - 1
            self._rank_start, self._ranked_length = order[first], self.length
            self._bits = bits_for(len(self._rank_start))


def _blocks(keys: HostArray, row_bits: int, size: int = 1 << 16) -> list[HostArray]:
    """Slices that fit the cache, and part no phrase's keys."""
    firsts = keys[size::size] >> np.uint64(row_bits) << np.uint64(row_bits)
    return np.split(keys, np.searchsorted(keys, firsts))


def _count_runs(
    keys: HostArray, row_bits: int, copies: HostArray, least: int
) -> tuple[HostArray, HostArray]:
    phrases = keys >> np.uint64(row_bits)
    starts = np.flatnonzero(is_first(phrases))
    counted = copies.take((keys & np.uint64((1 << row_bits) - 1)).view(np.int64))
    counted *= is_first(keys)
    totals = np.concatenate([[0], np.cumsum(counted)])
    documents = np.diff(totals.take(starts), append=totals[-1])
    common = np.flatnonzero(documents >= least)
    return phrases.take(starts.take(common)), documents.take(common)


class PhraseIndex:
    """Finds the given distinct phrases, all of one length.

    Each step packs as many more words as fit beside the number of those before, and looks that up.
    """

    def __init__(self, phrases: HostArray, n_words: int, is_compiled: bool) -> None:
        self._length, self._word_bits = phrases.shape[1], bits_for(n_words)
        self._steps: list[tuple[range, KeyTable]] = []
        numbers = np.zeros(len(phrases), np.int32)
        for places in self._places():
            table = KeyTable(is_compiled)
            keys = self._packed(numbers, [phrases[:, place] for place in places])
            if places.stop < self._length:
                numbers = table.add(keys)
            else:
                table.extend(keys)
            self._steps.append((places, table))

    def find(self, chunk: Chunk) -> HostArray:
        """The phrase that starts at each word, or -1."""
        words, n_windows = chunk.words, max(len(chunk.words) - self._length + 1, 0)
        (places, table), *later = self._steps
        columns = [words[place : place + n_windows] for place in places]
        numbers = np.full(len(words), -1, np.int32)
        numbers[:n_windows] = table.find(self._packed(columns[0], columns[1:]))
        # These windows reach into the next document.
        for back in range(1, self._length):
            numbers[chunk.offsets[chunk.offsets >= back] - back] = -1
        for places, table in later:
            starts = np.flatnonzero(numbers >= 0)
            keys = self._packed(numbers[starts], [words[starts + at] for at in places])
            numbers[starts] = table.find(keys)
        return numbers

    def _places(self) -> Iterator[range]:
        start, room = 0, _KEY_BITS
        while start < self._length:
            stop = min(start + room // self._word_bits, self._length)
            yield range(start, stop)
            start, room = stop, _KEY_BITS - _NUMBER_BITS

    def _packed(self, first: HostArray, columns: Sequence[HostArray]) -> HostArray:
        keys = first.astype(np.int64)
        for column in columns:
            keys <<= self._word_bits
            keys |= column
        return keys.view(np.uint64)
