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
        """The terms of each document, rising. The corpus must have the same ``words``."""
        item_of = np.full(len(self.words), -1, np.int32)
        item_of[self.singles] = np.arange(len(self.singles))
        indexes = [
            (start, PhraseIndex(phrases, len(self.words)))
            for start, phrases in zip(self.starts[2:], self.phrases, strict=False)
            if len(phrases)
        ]
        lengths, items = [np.zeros(1, np.int64)], []
        for chunk in corpus.chunks:
            singles = chunk.distinct.renumbered(item_of, len(self.singles) < len(self.words))
            blocks = [(singles.rows(), singles.words)]
            blocks += [(rows, found + self.starts[1]) for rows, found in self.prefixes.find(chunk)]
            word_rows = chunk.rows()
            for start, index in indexes:
                rows, found = index.find(chunk, word_rows)
                blocks.append((rows, found + start))
            offsets, own = distinct_by_row(blocks, chunk.n_rows, len(self))
            lengths.append(np.diff(offsets))
            items.append(own)
        return ItemMatrix(np.cumsum(np.concatenate(lengths)), np.concatenate(items), len(self))
