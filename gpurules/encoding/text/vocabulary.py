"""The terms of a fit, which are held as numbers and spelled only when asked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.encoding.text.prefixes import LONGEST, Prefixes, starting_with
from gpurules.encoding.text.words import Words
from gpurules.rules.characters import JOINERS, character_class
from gpurules.rules.tokeniser import Tokeniser, is_prefix

FEWEST_SHOWN, MOST_SHOWN = 5, 4
"""A model lists up to 4 words for a prefix, each from at least 5 documents, since a rarer word
could identify a document."""


_JOINER = re.compile(character_class(JOINERS))


@dataclass(frozen=True)
class Vocabulary:
    """The items are words, then prefixes, then phrases by length, so ties go to the simplest."""

    tokeniser: Tokeniser
    words: Words
    """All the distinct words of the documents, sorted."""
    documents: HostArray
    """The number of documents that have each word. It ignores weights if prefixes were sought."""
    singles: HostArray
    """The numbers of the words that are terms by themselves."""
    prefixes: Prefixes
    phrases: Sequence[HostArray]
    """For each length, ``[phrases, length]`` of word numbers."""

    @cached_property
    def starts(self) -> list[int]:
        """The first item of the words, the prefixes and each length of phrase; then the end."""
        sizes = [0, len(self.singles), len(self.prefixes), *map(len, self.phrases)]
        return list(np.cumsum(sizes).tolist())

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, item: int) -> str:
        if not 0 <= item < len(self):
            raise IndexError(item)
        kind = sum(start <= item for start in self.starts) - 1
        at = item - self.starts[kind]
        if kind == 0:
            return self.words[int(self.singles[at])]
        if kind == 1:
            return self.words[int(self.prefixes.low[at])][: self.prefixes.length[at]] + "*"
        words = [self.words[number] for number in self.phrases[kind - 2][at].tolist()]
        return "".join(words) if self.tokeniser.analyzer == "char" else self.tokeniser.spell(words)

    def prefix_items(self) -> HostArray:
        """Return, for each item, the item of the longest prefix that it starts with, or -1."""
        of_word, parent = self.prefixes.tree
        of_phrases = (of_word[phrases[:, 0]] for phrases in self.phrases)
        prefixes = np.concatenate([of_word[self.singles], parent, *of_phrases])
        return np.where(prefixes < 0, -1, prefixes + self.starts[1])

    def implies(self, item: int, other: int) -> bool:
        """Whether every text that has the term ``item`` also has the term ``other``."""
        term, wider = self[item], self[other]
        if self.tokeniser.analyzer == "char":
            return wider in term and item != other
        words, part = (" ".join(self.tokeniser.words_of(one)) for one in (term, wider))
        before, after = f" {words}{' *'[is_prefix(term)]}", f" {part}{' ' * (not is_prefix(wider))}"
        return after in before and item != other

    def commonest_words(self, start: str) -> dict[str, int]:
        """Return the commonest words that have this prefix, with their numbers of documents."""
        low, high = starting_with(self.words, start)
        order = low + np.argsort(-self.documents[low:high], kind="stable")[:MOST_SHOWN]
        counts = {self.words[word]: int(self.documents[word]) for word in order.tolist()}
        return {word: count for word, count in counts.items() if count >= FEWEST_SHOWN}


def standing_for(name: str, vocabulary: Vocabulary) -> HostArray:
    """Return the items through which a rule could test a forbidden word, phrase or prefix.

    These are the terms that contain the name, and the prefixes that match it. Where every character
    is a word, the parts of the name count too.
    """
    tokeniser, words = vocabulary.tokeniser, vocabulary.words
    name = tokeniser.fold(name)
    if tokeniser.analyzer == "char":
        return _items(vocabulary, [_equal_to(words, one) for one in name], with_parts=True)
    parts = tokeniser.word.findall(name)
    is_open = is_prefix(name) and bool(name.rstrip("*"))
    if is_open and len(parts) <= 1:
        parts = [name.rstrip("*")]
    last = _starting if is_open else _forms_of
    places = [_forms_of(words, part) for part in parts[:-1]] + [last(words, p) for p in parts[-1:]]
    items = _items(vocabulary, places, with_parts=tokeniser.is_unspaced("".join(parts)))
    return np.union1d(items, _prefixes_of(parts[0], vocabulary)) if len(parts) == 1 else items


def _prefixes_of(word: str, vocabulary: Vocabulary) -> HostArray:
    """Return the items of the prefixes that match a word, which need not be in the documents."""
    prefixes, matches = vocabulary.prefixes, np.zeros(len(vocabulary.prefixes), bool)
    for length in range(1, min(len(word), LONGEST) + 1):
        low, high = starting_with(vocabulary.words, word[:length])
        matches |= (prefixes.length == length) & (prefixes.low == low) & (prefixes.high == high)
    return vocabulary.starts[1] + np.flatnonzero(matches)


def _equal_to(words: Sequence[str], word: str) -> HostArray:
    matches = np.zeros(len(words), bool)
    low, high = starting_with(words, word)
    matches[low : min(low + 1, high)] = low < high and words[low] == word
    return matches


def _starting(words: Sequence[str], start: str) -> HostArray:
    matches = np.zeros(len(words), bool)
    matches[slice(*starting_with(words, start))] = True
    return matches


def _forms_of(words: Sequence[str], word: str) -> HostArray:
    """Flag the words that contain this one: ``john`` is in ``john's``, ``amour`` in ``l'amour``."""
    matches = _equal_to(words, word)
    matches[[k for k, one in enumerate(words) if word in one and word in _JOINER.split(one)]] = True
    return matches


def _items(vocabulary: Vocabulary, places: list[HostArray], with_parts: bool = False) -> HostArray:
    """Return the items that contain a name. ``places[k]`` flags the words that match its word k."""
    if not places:
        return np.zeros(0, np.int64)

    def overlap(phrases: HostArray) -> HostArray:
        spare = phrases.shape[1] - len(places)
        found = np.zeros(len(phrases), bool)
        # At a negative shift, the phrase starts that far into the name.
        for shift in range(spare, 1) if spare < 0 and with_parts else range(spare + 1):
            columns = phrases.T[max(shift, 0) :]
            pairs = zip(places[max(-shift, 0) :], columns, strict=False)
            found |= np.all([allowed[column] for allowed, column in pairs], axis=0)
        return found

    before = np.cumsum(np.append(0, places[0] & (len(places) == 1)))
    prefixes = before[vocabulary.prefixes.high] > before[vocabulary.prefixes.low]
    kinds = [overlap(vocabulary.singles[:, None]), prefixes, *map(overlap, vocabulary.phrases)]
    return np.flatnonzero(np.concatenate(kinds))
