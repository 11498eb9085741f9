"""Which documents have some given terms."""

import bisect
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding.text.corpus import Corpus, Layer, phrase_steps
from gpurules.encoding.text.documents import Documents
from gpurules.encoding.text.prefixes import Prefixes
from gpurules.encoding.text.scanning import Site, list_items, scan
from gpurules.encoding.text.sorting import bits_for, owners
from gpurules.encoding.text.words import Words
from gpurules.errors import BackendError
from gpurules.rules.tokeniser import Tokeniser, is_prefix

HOST_PART = 1 << 26
"""The most text whose words a thread holds at once. Each part looks its distinct words up."""

Slots: TypeAlias = tuple[int, ...]


class Ending(NamedTuple):
    """A term that ends in a prefix, whose words have the slots ``low:high``."""

    head: Slots
    """The words before the prefix, if the term is a phrase."""
    low: int
    high: int
    n_characters: int


class TermFinder:
    """Finds distinct terms: words, phrases and prefixes, or else substrings.

    The terms' words, and the ends of the prefixes' ranges, are sorted into *landmarks*. A word of a
    document is numbered by its slot among them, so a corpus has a fixed, small vocabulary, in which
    a prefix is a range as it is in a fit.
    """

    def __init__(self, tokeniser: Tokeniser, terms: Sequence[str], substrings: bool) -> None:
        self._tokeniser = tokeniser.for_substrings() if substrings else tokeniser.for_words()
        split = list if substrings else self._tokeniser.words_of
        spelled = {term: split(term) for term in terms}
        starts = {
            term: spelled[term].pop() for term in spelled if is_prefix(term) and not substrings
        }
        ranges = {term: (start, start + chr(sys.maxunicode)) for term, start in starts.items()}
        landmarks = sorted(
            {word for words in (*spelled.values(), *ranges.values()) for word in words}
        )
        self._landmarks, self._n_slots = Words.of(landmarks), 2 * len(landmarks) + 1

        def slot(word: str) -> int:
            return 2 * bisect.bisect_left(landmarks, word) + 1

        slots = {term: tuple(map(slot, words)) for term, words in spelled.items()}
        whole = {slots[term] for term in slots if term not in starts}
        endings = {
            term: Ending(slots[term], slot(start), slot(end), len(start))
            for term, (start, end) in ranges.items()
        }
        sought: dict[str, Slots | Ending] = {**slots, **endings}
        singles = sorted(words for words in whole if len(words) == 1)
        self._singles = np.array(singles, np.int64).reshape(-1)
        prefixes = [ending for ending in endings.values() if not ending.head]
        low, high, length = np.array([one[1:] for one in prefixes], np.int32).reshape(-1, 3).T
        self._prefixes = Prefixes(low, high, length, self._n_slots)
        phrases, open_phrases = self._plan_phrases(
            [words for words in whole if len(words) > 1],
            [ending for ending in endings.values() if ending.head],
        )
        self._n_items = len(singles) + len(prefixes) + len(phrases)
        items = [*singles, *prefixes, *phrases, *open_phrases]
        item_of = {key: item for item, key in enumerate(items)}
        self._items = np.array([item_of[sought[term]] for term in terms], np.int64)

    def _plan_phrases(
        self, phrases: list[Slots], endings: list[Ending]
    ) -> tuple[list[Slots], list[Ending]]:
        """Work out the keys to keep at each step. Returns both kinds in their items' order."""
        self._lengths = sorted(set(map(len, phrases)))
        self._steps: list[tuple[int, HostArray]] = []
        self._endings: dict[int, HostArray] = {}
        """By the length of their heads: the two keys that bound each range, and its characters."""
        followed = phrases + [ending.head for ending in endings]
        self._first_words = np.full(self._n_slots, -1, np.int32)
        self._first_words[[words[0] for words in followed]] = [words[0] for words in followed]
        numbers, reached = {words[:1]: words[0] for words in followed}, 1
        shift, listed = bits_for(self._n_slots), []
        for length in phrase_steps(sorted(set(map(len, followed))), self._n_slots):
            if length > 1:
                kept = sorted({words[:length] for words in followed if len(words) >= length})
                keys = np.array([numbers[words[:reached]] for words in kept], np.int64)
                for place in range(reached, length):
                    keys = keys << shift | [words[place] for words in kept]
                self._steps.append((length, keys))
                numbers, reached = {words: number for number, words in enumerate(kept)}, length
                listed += kept * (length in self._lengths)
            if table := [
                (numbers[head] << shift | low, numbers[head] << shift | high, n_characters)
                for head, low, high, n_characters in endings
                if len(head) == length
            ]:
                self._endings[length] = np.array(table, np.int64).T.copy()
        return listed, sorted(endings, key=lambda ending: len(ending.head))

    def masks(self, documents: Documents, hardware: Hardware) -> tuple[Device, Array]:
        """For each term, the rows that have it, on the device that found them."""
        if site := Site.on_a_gpu(documents, hardware):
            with suppress(BackendError), site.device.active():
                return site.device, self._masks(documents, site, site.chunk_size)
        site = Site.on_the_host(documents.size, hardware.n_jobs)
        n_rounds = documents.size // (site.n_threads * HOST_PART) + 1
        size = (documents.size + documents.n_rows) // (n_rounds * site.n_threads) + 1
        return HOST, self._masks(documents, site, size)

    def _masks(self, documents: Documents, site: Site, part_size: int) -> Array:
        parts = documents.cut(slice(0, documents.n_rows), part_size, multiple=64)
        masks = site.map(partial(self._part_masks, documents, site=site), parts)
        return site.device.xp.concat(masks, axis=1)

    def _part_masks(self, documents: Documents, rows: slice, site: Site) -> Array:
        device, xp = site.device, site.device.xp
        corpus = scan(documents, rows, self._tokeniser, site)
        slots, codes = corpus.spellings.slots_among(self._landmarks, device), corpus.words.codes
        words = Layer(codes, slots, self._n_slots)
        corpus = replace(corpus, words=words, singles=self._singles, prefixes=self._prefixes)
        starts = Layer(codes, xp.take(device.upload(self._first_words), slots), self._n_slots)
        open_phrases = list(self._ending_masks(corpus, starts))
        for length, keys in self._steps:
            corpus = corpus.with_phrases(length, starts).keeping(device.upload(keys), self._lengths)
            starts = corpus.phrases[-1]
            open_phrases += self._ending_masks(corpus, starts)
        if corpus.phrases and starts.length not in self._lengths:  # These are only heads.
            corpus = replace(corpus, phrases=corpus.phrases[:-1])
        masks = _item_masks(corpus, self._n_items)
        masks = xp.concat([masks, *open_phrases]) if open_phrases else masks
        return xp.take(masks, device.upload(self._items), axis=0)

    def _ending_masks(self, corpus: Corpus, heads: Layer) -> Iterator[Array]:
        """The masks of the phrases in which a prefix follows one of the ``heads``, if any does.

        Among the sorted phrases of a head and one more word, such a phrase is a range. So it is
        found as a prefix is, in a corpus whose words are those phrases.
        """
        if heads.length not in self._endings:
            return
        device, (*bounds, lengths) = corpus.device, self._endings[heads.length]
        corpus = corpus.with_phrases(heads.length + 1, heads)
        assert corpus.phrase_counts is not None
        keys, (codes, numbers, n_keys, _) = corpus.phrase_counts.keys, corpus.phrases[-1]
        low, high = (
            device.download(device.xp.searchsorted(keys, device.upload(b))) for b in bounds
        )
        # An empty range may start after the last key, so that place is a word too.
        ranges = Prefixes(low.astype(np.int32), high.astype(np.int32), lengths, n_keys + 1)
        words = Layer(codes, numbers, n_keys + 1)
        corpus = replace(
            corpus, words=words, singles=self._singles[:0], prefixes=ranges, phrases=()
        )
        yield _item_masks(corpus, len(ranges))


def _item_masks(corpus: Corpus, n_items: int) -> Array:
    device = corpus.device
    offsets, items = list_items(Site(device), [corpus])
    item_rows, n_rows = owners(device, offsets, items.shape[0]), offsets.shape[0] - 1
    members = device.xp.astype(items, device.xp.int64)
    return bits.from_members(device, members, item_rows, n_items, n_rows)
