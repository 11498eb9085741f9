"""Terms in a few short documents, by `Tokeniser.words` and a dictionary.

This is the definition. `TermFinder` gives the same masks, but its arrays cost too much to set up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HostArray
from gpurules.encoding.text.documents import Documents
from gpurules.rules.tokeniser import Tokeniser, is_prefix


@dataclass(slots=True)
class _Node:
    """The words so far, in a trie of terms."""

    term: int | None = None
    """The number of the term that they are."""
    by_word: dict[str, "_Node"] = field(default_factory=dict)
    by_prefix: dict[int, dict[str, int]] = field(default_factory=dict)
    """The terms that go on with a prefix, by its length and then by its characters."""


class TermLookup:
    """Finds distinct terms: words, phrases and prefixes, or else substrings."""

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
        """For each term, the rows that have it."""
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
