"""Documents as sequences of word numbers, and the passes over all their words.

For substrings, every character is a word. These passes are the definition, in array code, and
`compiled` overrides them with compiled loops.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.encoding.text import sorting
from gpurules.encoding.text.prefixes import Prefixes
from gpurules.encoding.text.sorting import KEY_BITS, NUMBER_BITS, bits_for, owners
from gpurules.encoding.text.splitting import find_words
from gpurules.encoding.text.words import Words, number_words

Listed = tuple[Array, Array]
"""The number of items in each row of a chunk, and all those items."""


class Layer(NamedTuple):
    """The word, or the phrase of one length, that starts at each word of the documents.

    A chunk's ``codes`` are written once, before it is known what other chunks hold. Their meaning
    lies in the small table ``numbers``, so agreeing on a vocabulary needs no pass over the words.
    """

    codes: list[Array]
    """For each chunk, an int32 code for each of its words."""
    numbers: Array
    """int32, for each code: the number of its word or phrase, or -1 if that is not needed."""
    n_numbers: int
    length: int = 1


class PhraseCounts(NamedTuple):
    """A phrase's *key* is the number of its start, followed by the numbers of its other words."""

    keys: Array
    """int64. The key -1 stands for all the places where no needed phrase starts."""
    documents: Array

    @classmethod
    def added(cls, parts: Sequence[PhraseCounts], device: Device) -> tuple[PhraseCounts, Array]:
        """Add up the parts. Returns the sum, sorted by key, and each original key's place in it."""
        xp = device.xp
        keys, documents = (xp.concat(arrays) for arrays in zip(*parts, strict=True))
        numbers, examples = sorting.number(device, keys)
        totals = device.zeros(examples.shape[0], xp.int64)
        device.scatter_add(totals, numbers, documents)
        return cls(xp.take(keys, examples), totals), numbers


def phrase_steps(lengths: Iterable[int], n_words: int) -> Iterator[int]:
    """Yield the rising ``lengths``, and steps between them where a key cannot hold more words."""
    reached, room = 0, KEY_BITS
    for length in lengths:
        while reached < length:
            reached, room = min(reached + room // bits_for(n_words), length), KEY_BITS - NUMBER_BITS
            yield reached


@dataclass(frozen=True)
class Corpus:
    """The documents of one thread, one partition or one GPU."""

    device: Device
    offsets: Sequence[Array]
    """For each chunk: document ``r`` has the words from ``offsets[r]`` to ``offsets[r + 1]``."""
    words: Layer
    spellings: Words
    """The words that the numbers stand for. After a scan they are in any order, with repeats."""
    copies: HostArray | None = None
    """How many documents each one counts as. It is None in a prediction, which counts nothing."""
    singles: HostArray = field(default_factory=partial(np.zeros, 0, np.int64))
    """The numbers of the words that are terms by themselves."""
    prefixes: Prefixes = field(default_factory=partial(Prefixes.shared_by, Words(b"")))
    phrases: tuple[Layer, ...] = ()
    phrase_counts: PhraseCounts | None = None
    """The counts of the last layer of phrases, until `keeping` has chosen among them."""

    @classmethod
    def split(
        cls, device: Device, chunks: Iterable[tuple[Array, Array]], classes: HostArray
    ) -> Self:
        """Find and number the words in chunks, each of which is a UTF-8 text and its offsets."""
        xp, on_device = device.xp, device.upload(classes)
        offsets, codes, spelled, n_codes = [], [], [], 0
        for text, byte_offsets in chunks:
            starts, lengths = find_words(device, text, byte_offsets, on_device)
            numbers, examples = number_words(device, text, starts, lengths)
            offsets.append(xp.searchsorted(starts, byte_offsets))
            codes.append(numbers + n_codes)
            words = Words.at(device, text, xp.take(starts, examples), xp.take(lengths, examples))
            spelled.append(words.spelled)
            n_codes += examples.shape[0]
        return cls.of_codes(device, offsets, codes, Words(b"".join(spelled)))

    @classmethod
    def of_codes(
        cls, device: Device, offsets: Sequence[Array], codes: list[Array], spellings: Words
    ) -> Self:
        numbers = device.xp.astype(device.arange(len(spellings)), device.xp.int32)
        return cls(device, offsets, Layer(codes, numbers, len(spellings)), spellings)

    @property
    def n_words(self) -> int:
        """The total length of the documents, in words."""
        return sum(codes.shape[0] for codes in self.words.codes)

    def without(self, unwanted: HostArray) -> Self:
        """Take the ``unwanted`` spellings out of a scanned corpus, so that phrases span them."""
        device, xp = self.device, self.device.xp
        numbers = device.upload(np.where(unwanted, -1, np.cumsum(~unwanted) - 1).astype(np.int32))
        offsets, codes = [], []
        for chunk_offsets, chunk_codes in zip(self.offsets, self.words.codes, strict=True):
            words = xp.take(numbers, chunk_codes)
            kept = device.flagged(words >= 0)
            offsets.append(xp.searchsorted(kept, chunk_offsets))
            codes.append(xp.take(words, kept))
        return self.of_codes(device, offsets, codes, self.spellings.only(~unwanted))

    def numbered_in(self, words: Words) -> Self:
        """Number a scanned corpus by a sorted list that has all its words."""
        numbers = self.spellings.slots_among(words, self.device) // 2
        return replace(self, words=Layer(self.words.codes, numbers, len(words)), spellings=words)

    def count_words(self, prefixes: Prefixes) -> HostArray:
        """Count the documents that have each word, and then those that have each prefix."""
        device, xp = self.device, self.device.xp
        n_words = self.words.n_numbers
        documents = device.zeros(n_words + len(prefixes), xp.int64)
        for k, copies in enumerate(self.chunk_copies()):
            rows, words = self._distinct(k, self._numbers(self.words, k), n_words)
            device.scatter_add(documents, words, xp.take(copies, rows))
            for at_rows, found in prefixes.find(device, rows, words):
                device.scatter_add(documents, found + n_words, xp.take(copies, at_rows))
        return device.download(documents)

    def with_phrases(self, length: int, starts: Layer | None = None) -> Self:
        """Number and count the phrases of this length that begin with one of the ``starts``.

        By default those are the longest phrases so far, since no phrase is commoner than its start.
        """
        codes, found = self.find_phrases(starts or (self.words, *self.phrases)[-1], length)
        counts, numbers = PhraseCounts.added(found, self.device)
        layer = Layer(codes, numbers, counts.keys.shape[0], length)
        return replace(self, phrases=(*self.phrases, layer), phrase_counts=counts)

    def find_phrases(self, starts: Layer, length: int) -> tuple[list[Array], list[PhraseCounts]]:
        """Return each chunk's codes, and the keys and counts of the codes in their order."""
        device, xp = self.device, self.device.xp
        codes, found, n_codes = [], [], 0
        for k, copies in enumerate(self.chunk_copies()):
            keys = self._phrase_keys(k, starts, length)
            numbers, examples = sorting.number(device, keys)
            documents = device.zeros(examples.shape[0], xp.int64)
            if self.copies is not None:
                rows, phrases = self._distinct(k, numbers, examples.shape[0])
                device.scatter_add(documents, phrases, xp.take(copies, rows))
            codes.append(numbers + n_codes)
            found.append(PhraseCounts(xp.take(keys, examples), documents))
            n_codes += examples.shape[0]
        return codes, found

    def keeping(self, keys: Array, lengths: Sequence[int]) -> Self:
        """Keep only those of the newest phrases that have the sorted ``keys``, numbered in order.

        Shorter phrases stay only if they have one of the ``lengths``. The others were only steps on
        the way to longer ones.
        """
        assert self.phrase_counts is not None
        device, xp = self.device, self.device.xp
        found, (*shorter, newest) = self.phrase_counts.keys, self.phrases
        # An extra place, which no code leads to, takes the keys that this corpus lacks.
        at = xp.searchsorted(found, keys)
        is_found = xp.take(xp.concat([found, device.full(1, -1, xp.int64)]), at) == keys
        places = device.full(found.shape[0] + 1, -1, xp.int32)
        numbers = xp.astype(device.arange(keys.shape[0]), xp.int32)
        device.scatter(
            places, xp.where(is_found, at, found.shape[0]), xp.where(is_found, numbers, -1)
        )
        kept = Layer(newest.codes, xp.take(places, newest.numbers), keys.shape[0], newest.length)
        layers = (*(layer for layer in shorter if layer.length in lengths), kept)
        return replace(self, phrases=layers, phrase_counts=None)

    def list_items(self) -> Iterator[Listed]:
        """Yield each chunk's items, which are numbered: ``singles``, ``prefixes``, ``phrases``."""
        device, xp = self.device, self.device.xp
        item_of, firsts = self.first_items()
        of_word = device.upload(item_of)
        for k, offsets in enumerate(self.offsets):
            n_rows = offsets.shape[0] - 1
            rows, words = self._distinct(k, self._numbers(self.words, k), self.words.n_numbers)
            blocks = [(rows, xp.take(of_word, words))]
            for at_rows, found in self.prefixes.find(device, rows, words):
                blocks.append((at_rows, found + len(self.singles)))
            rows = owners(device, offsets, self.words.codes[k].shape[0])
            for layer, first in zip(self.phrases, firsts, strict=False):
                numbers = self._numbers(layer, k)
                blocks.append((rows, xp.where(numbers < 0, numbers, numbers + first)))
            rows, items = sorting.distinct_pairs(device, blocks, n_rows, firsts[-1])
            bounds = xp.searchsorted(rows, xp.astype(device.arange(n_rows + 1), rows.dtype))
            yield bounds[1:] - bounds[:-1], items

    def forget(self, chunk: int) -> None:
        """Free the memory of a chunk that has been listed. The corpus cannot be used afterwards."""
        for layer in (self.words, *self.phrases):
            layer.codes[chunk] = None

    def first_items(self) -> tuple[HostArray, list[int]]:
        """Return each word's item or -1, and the bounds of the items of each layer of phrases."""
        item_of = np.full(self.words.n_numbers, -1, np.int32)
        item_of[self.singles] = np.arange(len(self.singles))
        sizes = [len(self.singles) + len(self.prefixes), *(at.n_numbers for at in self.phrases)]
        return item_of, list(itertools.accumulate(sizes))

    def chunk_copies(self) -> Iterator[Array]:
        first = 0
        for offsets in self.offsets:
            n_rows = offsets.shape[0] - 1
            copies = np.zeros(n_rows) if self.copies is None else self.copies[first:][:n_rows]
            yield self.device.upload(copies.astype(np.int64))
            first += n_rows

    def _numbers(self, layer: Layer, chunk: int) -> Array:
        return self.device.xp.take(layer.numbers, layer.codes[chunk])

    def _distinct(self, chunk: int, numbers: Array, n_numbers: int) -> tuple[Array, Array]:
        offsets = self.offsets[chunk]
        pairs = owners(self.device, offsets, numbers.shape[0]), numbers
        return sorting.distinct_pairs(self.device, [pairs], offsets.shape[0] - 1, n_numbers)

    def _phrase_keys(self, chunk: int, starts: Layer, length: int) -> Array:
        device, xp, offsets = self.device, self.device.xp, self.offsets[chunk]
        keys = xp.astype(self._numbers(starts, chunk), xp.int64)
        size, words = keys.shape[0], xp.astype(self._numbers(self.words, chunk), xp.int64)
        ends = xp.take(offsets[1:], owners(device, offsets, size))
        is_phrase = (keys >= 0) & (device.arange(size) + length <= ends)
        words = xp.concat([words, device.zeros(length, xp.int64)])
        for place in range(starts.length, length):
            keys = keys << bits_for(self.words.n_numbers) | words[place : place + size]
        return xp.where(is_phrase, keys, -1)
