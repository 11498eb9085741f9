"""The terms that would let a forbidden word, phrase or prefix back in."""

import re
from collections.abc import Sequence

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.encoding.text.prefixes import LONGEST, starting_with
from gpurules.encoding.text.vocabulary import Vocabulary
from gpurules.rules.characters import JOINERS, character_class
from gpurules.rules.tokeniser import is_prefix

_JOINER = re.compile(character_class(JOINERS))


def standing_for(name: str, vocabulary: Vocabulary) -> HostArray:
    """The items that hold the name, and the prefixes that match it.

    Where every character is a word, a name is also made of its parts, so those count too.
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
    """The items of the prefixes that match a word, which the documents need not have."""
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
    """``john`` is also in ``john's``, and ``amour`` in ``l'amour``."""
    matches = _equal_to(words, word)
    matches[[k for k, one in enumerate(words) if word in one and word in _JOINER.split(one)]] = True
    return matches


def _items(vocabulary: Vocabulary, places: list[HostArray], with_parts: bool = False) -> HostArray:
    """``places[k]`` says which words may be the name's word ``k``."""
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
