"""Which documents have some given terms."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from gpurules.backends.matrix import ItemMatrix
from gpurules.encoding.text.prefixes import Prefixes, starting_with
from gpurules.encoding.text.scanning import scan
from gpurules.encoding.text.vocabulary import Vocabulary
from gpurules.rules.tokeniser import Tokeniser, is_prefix


def find_terms(
    texts: Sequence[str], tokeniser: Tokeniser, terms: Sequence[str], substrings: bool = False
) -> ItemMatrix:
    """Item ``k`` is ``terms[k]``. They are distinct: words, phrases and prefixes, or substrings."""
    tokeniser = tokeniser.for_substrings() if substrings else tokeniser.for_words()
    corpus = scan(texts, tokeniser)
    number = {word: k for k, word in enumerate(corpus.words)}
    ranges: dict[int, tuple[int, int, int]] = {}
    by_length: dict[int, dict[int, list[int]]] = defaultdict(dict)
    for k, term in enumerate(terms):
        if is_prefix(term) and not substrings:
            ranges[k] = (*starting_with(corpus.words, term[:-1]), len(term) - 1)
            continue
        words = term if substrings else tokeniser.words_of(term)
        if all(word in number for word in words):
            by_length[len(words)][k] = [number[word] for word in words]
    singles = by_length.pop(1, {})
    low, high, length = np.array(list(ranges.values()), np.int32).reshape(-1, 3).T
    vocabulary = Vocabulary(
        tokeniser,
        corpus.words,
        np.array([word for (word,) in singles.values()], np.int64),
        Prefixes(low, high, length, len(corpus.words)),
        [np.array(list(phrases.values())) for phrases in by_length.values()],
    )
    found = vocabulary.matrix(corpus)
    term_of = np.array([*singles, *ranges, *itertools.chain(*by_length.values())], np.int32)
    return ItemMatrix(found.offsets, term_of[found.items], len(terms))
