"""A list of terms, held as numbers and spelled only when asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.encoding.text.prefixes import Prefixes, starting_with
from gpurules.encoding.text.words import Words
from gpurules.rules.tokeniser import Tokeniser, is_prefix

FEWEST_SHOWN, MOST_SHOWN = 5, 4
"""A model names a few of the words behind a prefix. A rarer word could identify a document."""


@dataclass(frozen=True)
class Vocabulary:
    """The items are words, then prefixes, then phrases by length: ties go to the simplest."""

    tokeniser: Tokeniser
    words: Words
    """All the words of the documents, in order."""
    documents: HostArray
    """In how many documents each word is, however much they weigh, if prefixes were sought."""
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
        """For each item, that of the longest prefix that it starts with, or -1."""
        of_word, parent = self.prefixes.tree
        of_phrases = (of_word[phrases[:, 0]] for phrases in self.phrases)
        prefixes = np.concatenate([of_word[self.singles], parent, *of_phrases])
        return np.where(prefixes < 0, -1, prefixes + self.starts[1])

    def implies(self, item: int, other: int) -> bool:
        """Whether every text that has one term has another."""
        term, wider = self[item], self[other]
        if self.tokeniser.analyzer == "char":
            return wider in term and item != other
        words, part = (" ".join(self.tokeniser.words_of(one)) for one in (term, wider))
        before, after = f" {words}{' *'[is_prefix(term)]}", f" {part}{' ' * (not is_prefix(wider))}"
        return after in before and item != other

    def commonest_words(self, start: str) -> dict[str, int]:
        """Some of the words that start so, with their documents."""
        low, high = starting_with(self.words, start)
        order = low + np.argsort(-self.documents[low:high], kind="stable")[:MOST_SHOWN]
        counts = {self.words[word]: int(self.documents[word]) for word in order.tolist()}
        return {word: count for word, count in counts.items() if count >= FEWEST_SHOWN}
