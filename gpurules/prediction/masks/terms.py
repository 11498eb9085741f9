"""Finds the documents that have the terms of a model.

`TermLookup` is the definition, and the quickest way for a few short documents. `TermFinder` gives
the same masks with the array code of `encoding.text`, which takes longer to set up.
"""

import bisect
import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding.inputs.documents import Documents
from gpurules.encoding.placement import Site
from gpurules.encoding.text.corpus import Corpus, Layer, phrase_steps
from gpurules.encoding.text.prefixes import Prefixes
from gpurules.encoding.text.scanning import chunk_size, list_items, scan, work_on_text
from gpurules.encoding.text.sorting import bits_for, owners
from gpurules.encoding.text.words import Words
from gpurules.rules.conditions import Condition, Substring
from gpurules.rules.tokeniser import Tokeniser, is_prefix

LOOKED_UP_BELOW = 3000
"""Less text than this is looked up word by word. A row counts as `CHARACTERS_A_ROW` more."""
CHARACTERS_A_ROW = 20
HOST_PART = 1 << 26
"""The most text that a thread holds at once. Parts are large, since each sorts its words anew."""

Slots: TypeAlias = tuple[int, ...]


class TermTests:
    """Conditions on the terms of one text. Each way of searching is built at its first use."""

    def __init__(self, tokeniser: Tokeniser | None, conditions: Sequence[Condition]) -> None:
        self._tokeniser = tokeniser or Tokeniser()
        # A word and a substring may be spelled alike.
        keys = [(isinstance(c.feature, Substring), c.feature) for c in conditions]
        slot_of = {key: slot for slot, key in enumerate(sorted(set(keys)))}
        self._kinds = [
            ([term for _, term in same], substrings)
            for substrings, same in itertools.groupby(slot_of, itemgetter(0))
        ]
        self._slots = np.array([slot_of[key] for key in keys], np.int64)
        self._negated = np.array([c.negated for c in conditions], np.uint64)

    def masks(self, documents: Documents, hardware: Hardware) -> tuple[Device, Array]:
        """Return a device, and on it a mask for each condition."""
        n_rows = documents.n_rows
        if not self._kinds:
            return HOST, np.zeros((0, bits.word_count(n_rows)), np.uint64)
        size = documents.size + CHARACTERS_A_ROW * n_rows
        found: list[tuple[Device, Array]]
        if size < LOOKED_UP_BELOW and hardware.device_for(size) is HOST:
            found = [(HOST, lookup.masks(documents)) for lookup in self._lookups]
        else:
            found = [finder.masks(documents, hardware) for finder in self._finders]
        device = found[0][0]
        with device.active():
            present = device.xp.concat([device.receive(masks, holder) for holder, masks in found])
            return device, with_absences(device, n_rows, present, self._slots, self._negated)

    @cached_property
    def _lookups(self) -> list["TermLookup"]:
        return [TermLookup(self._tokeniser, *kind) for kind in self._kinds]

    @cached_property
    def _finders(self) -> list["TermFinder"]:
        return [TermFinder(self._tokeniser, *kind) for kind in self._kinds]


def with_absences(
    device: Device, n_rows: int, present: Array, slots: HostArray, negated: HostArray
) -> Array:
    """Return each condition's mask. ``present[slot]`` has the rows that contain its term."""
    xp = device.xp
    masks = xp.take(present, device.upload(slots), axis=0)
    masks ^= device.upload(negated)[:, None] * bits.pack(device, device.full(n_rows, True, xp.bool))
    return masks


@dataclass(slots=True)
class _Node:
    """A node in a trie of terms, which stands for the words on the path to it."""

    term: int | None = None
    """The number of the term that ends here, if one does."""
    by_word: dict[str, "_Node"] = field(default_factory=dict)
    by_prefix: dict[int, dict[str, int]] = field(default_factory=dict)
    """The terms that go on with a prefix, by its length and then by its characters."""


class TermLookup:
    """Finds distinct terms with `Tokeniser.words` and a trie, or substrings with ``in``."""

    def __init__(self, tokeniser: Tokeniser, terms: Sequence[str], substrings: bool) -> None:
        self._tokeniser = tokeniser.for_substrings() if substrings else tokeniser.for_words()
        self._terms, self._substrings, self._root = terms, substrings, _Node()
        for number, term in enumerate(() if substrings else terms):
            node, words = self._root, self._tokeniser.words_of(term)
            start = words.pop() if is_prefix(term) else None
            for word in words:
                node = node.by_word.setdefault(word, _Node())
            if start is None:
                node.term = number
            else:
                node.by_prefix.setdefault(len(start), {})[start] = number

    def masks(self, documents: Documents) -> HostArray:
        """Return, for each term, the mask of the rows that have it."""
        documents.utf8(slice(0, documents.n_rows))  # This refuses what is not valid Unicode.
        masks = np.zeros((len(self._terms), bits.word_count(documents.n_rows)), np.uint64)
        terms_in = self._substrings_in if self._substrings else self._words_in
        for row, text in enumerate(documents.texts):
            masks[list(terms_in(text)), row // 64] |= np.uint64(1 << row % 64)
        return masks

    def _substrings_in(self, text: str) -> Iterator[int]:
        folded = self._tokeniser.fold(text)
        return (number for number, term in enumerate(self._terms) if term in folded)

    def _words_in(self, text: str) -> Iterator[int]:
        begun: list[_Node] = []
        for word in self._tokeniser.words(text):
            nodes, begun = [self._root, *begun], []
            for node in nodes:
                for length, starts in node.by_prefix.items():
                    if word[:length] in starts:
                        yield starts[word[:length]]
                if longer := node.by_word.get(word):
                    begun.append(longer)
                    if longer.term is not None:
                        yield longer.term


class Ending(NamedTuple):
    """A term that ends in a prefix, whose words have the slots ``low:high``."""

    head: Slots
    """The words before the prefix, if the term is a phrase."""
    low: int
    high: int
    n_characters: int


class TermFinder:
    """Finds distinct terms with array code: words, phrases and prefixes, or else substrings.

    The terms' words, and the ends of the prefixes' ranges, are sorted into *landmarks*. A word of a
    document is numbered by its slot among them. A corpus thus has a small, fixed vocabulary, in
    which a prefix is a range, just as it is in a fit.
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
        """Work out which keys to keep at each length. Returns both lists in the order of items."""
        self._lengths = sorted(set(map(len, phrases)))
        self._steps: list[tuple[int, HostArray]] = []
        self._endings: dict[int, HostArray] = {}
        """The endings by the length of their heads: each range's two bounding keys, and its
        length."""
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
        """Return a device, and on it the mask of the rows that have each term."""
        return work_on_text(partial(self._masks_at, documents), documents, hardware)

    def _masks_at(self, documents: Documents, site: Site) -> tuple[Device, Array]:
        part_size = chunk_size(site)
        if site.device is HOST:
            n_rounds = documents.size // (site.n_threads * HOST_PART) + 1
            part_size = (documents.size + documents.n_rows) // (n_rounds * site.n_threads) + 1
        parts = documents.cut(slice(0, documents.n_rows), part_size, multiple=64)
        masks = site.map(partial(self._part_masks, documents, site=site), parts)
        return site.device, site.device.xp.concat(masks, axis=1)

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
        # These phrases only lead up to prefixes, and are not terms.
        if corpus.phrases and starts.length not in self._lengths:
            corpus = replace(corpus, phrases=corpus.phrases[:-1])
        masks = _item_masks(corpus, self._n_items)
        masks = xp.concat([masks, *open_phrases]) if open_phrases else masks
        return xp.take(masks, device.upload(self._items), axis=0)

    def _ending_masks(self, corpus: Corpus, heads: Layer) -> Iterator[Array]:
        """Yield the masks of the terms in which a prefix follows one of the ``heads``, if any.

        Among the sorted phrases of a head and one more word, such a term is a range. So it is found
        as a prefix is, in a corpus whose words are those phrases.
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
