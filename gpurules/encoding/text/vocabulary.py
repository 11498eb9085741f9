"""A list of terms, held as numbers and spelled only when asked, and the rows that have them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.matrix import ItemMatrix
from gpurules.encoding.text.corpus import Corpus
from gpurules.encoding.text.keys import distinct_by_row
from gpurules.encoding.text.phrases import PhraseIndex
from gpurules.encoding.text.prefixes import Prefixes
from gpurules.rules.tokeniser import Tokeniser


@dataclass(frozen=True)
class Vocabulary:
    """The items are words, then prefixes, then phrases by length: ties go to the simplest."""

    tokeniser: Tokeniser
    words: Sequence[str]
    """The corpus's."""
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

    def matrix(self, corpus: Corpus) -> ItemMatrix:
        """The terms of each document. The corpus must have the same ``words``."""
        item_of = np.full(len(self.words), -1, np.int32)
        item_of[self.singles] = np.arange(len(self.singles))
        indexes = {
            start: PhraseIndex(phrases, len(self.words), corpus.is_compiled)
            for start, phrases in zip(self.starts[2:], self.phrases, strict=False)
            if len(phrases)
        }
        lister = self._list_compiled if corpus.is_compiled else self._list
        lengths, items = lister(corpus, item_of, indexes)
        return ItemMatrix(np.append(0, np.cumsum(lengths)), items, len(self))

    def _list(
        self, corpus: Corpus, item_of: HostArray, indexes: dict[int, PhraseIndex]
    ) -> tuple[HostArray, HostArray]:
        """How many items each row has, and all of them. ``indexes`` go by their first item."""
        lengths, items = [], []
        for chunk in corpus.chunks:
            singles = chunk.distinct.renumbered(item_of, len(self.singles) < len(self.words))
            blocks = [(singles.rows(), singles.words)]
            blocks += [(rows, found + self.starts[1]) for rows, found in self.prefixes.find(chunk)]
            rows = chunk.rows()
            for start, index in indexes.items():
                found = index.find(chunk)
                at = np.flatnonzero(found >= 0)
                blocks.append((rows.take(at), found.take(at) + start))
            offsets, own = distinct_by_row(blocks, chunk.n_rows, len(self))
            lengths.append(np.diff(offsets))
            items.append(own)
        return np.concatenate(lengths), np.concatenate(items)

    def _list_compiled(
        self, corpus: Corpus, item_of: HostArray, indexes: dict[int, PhraseIndex]
    ) -> tuple[HostArray, HostArray]:
        from gpurules.encoding.kernels.terms import list_items

        parent, of_prefixes = self.prefixes.forest(), np.arange(*self.starts[1:3], dtype=np.int32)
        last_rows = np.full(len(parent), -1, np.int32), np.full(len(self) + 1, -1, np.int32)
        nodes = (parent, np.append(item_of, of_prefixes), last_rows)
        lengths, items = np.zeros(corpus.n_rows, np.int64), []
        most_a_word = 1 + len(np.unique(self.prefixes.length)) + len(indexes)
        for chunk, first in corpus.with_first_rows():
            phrases = np.empty((len(indexes), len(chunk.words)), np.int32)
            for k, (start, index) in enumerate(indexes.items()):
                found = index.find(chunk)
                phrases[k] = found + start | found >> 31  # The sign's bits keep -1 as it is.
            own = np.empty(most_a_word * len(chunk.words) + 1, np.int32)
            size = list_items(chunk.offsets, chunk.words, phrases, first, *nodes, lengths, own)
            items.append(own[:size].copy())
        return lengths, np.concatenate(items)
