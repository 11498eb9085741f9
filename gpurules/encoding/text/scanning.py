"""Strings to a corpus: the words of `Tokeniser.words`, found with arrays."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.encoding.text.corpus import Chunk, Corpus
from gpurules.encoding.text.keys import KeyTable
from gpurules.errors import InputError
from gpurules.rules import characters
from gpurules.rules.tokeniser import Analyzer, Tokeniser

CHUNK_CHARACTERS = 1 << 18

_LETTER, _JOINER, _SINGLE = 1, 2, 3
_KEY_BYTES = 8
_FIRST_BYTES = np.array([(1 << 8 * n) - 1 for n in range(_KEY_BYTES + 1)], np.uint64)
_BEYOND_ASCII = np.uint64(0x8080808080808080)
_CHARACTER = 1 << 63
_LISTED = _CHARACTER + sys.maxunicode + 1
_HALVED = 3 << 62
_HALF_BITS = 31


def scan(texts: Sequence[str], tokeniser: Tokeniser) -> Corpus:
    scanner = _Scanner(tokeniser)
    chunks = [scanner.read(some) for some in _in_chunks(texts)]
    spelled = scanner.spelled()
    stopped = () if tokeniser.analyzer == "char" else tokeniser.stop_words
    order = [k for k, word in enumerate(spelled) if word not in stopped]
    order.sort(key=spelled.__getitem__)
    numbers = np.full(len(spelled), -1, np.int32)
    numbers[order] = np.arange(len(order))
    for k, chunk in enumerate(chunks):
        chunks[k] = chunk.renumbered(numbers, len(order) < len(spelled))
    return Corpus([spelled[k] for k in order], chunks)


def _in_chunks(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    """At least one."""
    ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    cuts = np.flatnonzero(np.diff(ends // CHUNK_CHARACTERS)) + 1
    return (texts[a:b] for a, b in itertools.pairwise([0, *cuts.tolist(), len(texts)]))


class _Scanner:
    """Numbers words by a 64-bit key that no other word has.

    An ASCII word's key is its bytes or, up to twice as long, the numbers of its two halves. One
    character's is its code point. Only the remaining words become Python strings, and their key is
    their place in a list. The top bits, which ASCII leaves clear, tell these kinds apart.
    """

    def __init__(self, tokeniser: Tokeniser) -> None:
        self._tokeniser = tokeniser
        self._table, self._halves = KeyTable(), KeyTable()
        self._listed: dict[str, int] = defaultdict(itertools.count(_LISTED).__next__)

    def read(self, texts: Sequence[str]) -> Chunk:
        folded = list(map(self._tokeniser.fold, texts))
        lengths = np.fromiter(itertools.chain([0], map(len, folded)), np.int64)
        if self._tokeniser.analyzer == "char":
            keys = _code_points("".join(folded)) + np.uint64(_CHARACTER)
            return Chunk(np.cumsum(lengths), self._table.add(keys))
        # The spaces end each document's last word, and let both its halves be read.
        starts, keys = self._words(" ".join(["", *folded, " " * 2 * _KEY_BYTES]))
        return Chunk(np.searchsorted(starts, np.cumsum(lengths + 1)), self._table.add(keys))

    def spelled(self) -> list[str]:
        keys, listed, halves = self._table.keys, list(self._listed), _as_ascii(self._halves.keys)
        words = _as_ascii(keys * (keys < _CHARACTER))
        others, last = np.flatnonzero(keys >= _CHARACTER), (1 << _HALF_BITS) - 1
        for at, key in zip(others.tolist(), keys[others].tolist(), strict=True):
            if key >= _HALVED:
                words[at] = halves[key >> _HALF_BITS & last] + halves[key & last]
            else:
                words[at] = listed[key - _LISTED] if key >= _LISTED else chr(key - _CHARACTER)
        return words

    def _words(self, text: str) -> tuple[HostArray, HostArray]:
        """Where each word starts, and its key."""
        codes = _code_points(text)
        narrow, wide = codes.astype(np.uint8), np.flatnonzero(codes > 127)
        table = _classes(self._tokeniser.analyzer)
        classes = np.frombuffer(bytearray(narrow.data).translate(table[:256].data), np.uint8)
        classes[wide] = table[codes[wide]]
        narrow[wide] = 0x80
        starts, lengths = _spans(classes)
        if self._tokeniser.analyzer == "alphanumeric":
            starts, lengths = starts[lengths > 1], lengths[lengths > 1]
        keys = _first_bytes(narrow, starts, lengths)
        at = np.flatnonzero((lengths > _KEY_BYTES) | (keys & _BEYOND_ASCII != 0))
        head, start, length = keys[at], starts[at], lengths[at]
        tail = _first_bytes(narrow, start + _KEY_BYTES, length - _KEY_BYTES)
        alone = length == 1
        keys[at[alone]] = codes[start[alone]] + np.uint64(_CHARACTER)
        halved = (length <= 2 * _KEY_BYTES) & ((head | tail) & _BEYOND_ASCII == 0)
        halves = self._halves.add(np.append(head[halved], tail[halved])).astype(np.uint64)
        head, tail = np.split(halves, 2)
        keys[at[halved]] = _HALVED | head << _HALF_BITS | tail
        rest, listed = ~(alone | halved), self._listed
        spans = zip(start[rest].tolist(), (start + length)[rest].tolist(), strict=True)
        keys[at[rest]] = np.array([listed[text[a:b]] for a, b in spans], np.uint64)
        return starts, keys


def _first_bytes(narrow: HostArray, starts: HostArray, lengths: HostArray) -> HostArray:
    """Up to eight from each start, as one integer."""
    windows = np.ndarray(len(narrow) - _KEY_BYTES + 1, "<u8", narrow, strides=(1,))
    return np.asarray(windows[starts] & _FIRST_BYTES.take(lengths, mode="clip"))


def _as_ascii(keys: HostArray) -> list[str]:
    letters = keys.astype("<u8").view(np.uint8).astype(np.uint32)
    return list(letters.view(f"U{_KEY_BYTES}").tolist())


def _spans(classes: HostArray) -> tuple[HostArray, HostArray]:
    """The start and length of each word. The first and last characters are in none."""
    letters, singles = classes == _LETTER, classes == _SINGLE
    letters[1:-1] |= (classes[1:-1] == _JOINER) & letters[:-2] & letters[2:]
    changes = letters[1:] != letters[:-1]
    starts = np.flatnonzero(changes & letters[1:] | singles[1:])
    lengths = np.flatnonzero(changes & letters[:-1] | singles[:-1])
    lengths -= starts
    starts += 1
    return starts, lengths


def _code_points(text: str) -> HostArray:
    try:
        return np.frombuffer(text.encode("utf-32-le"), "<u4")
    except UnicodeEncodeError as error:
        raise InputError(
            f"A document is not valid Unicode: it holds the surrogate {text[error.start]!a}."
        ) from None


@cache
def _classes(analyzer: Analyzer) -> HostArray:
    """The class of every code point, or 0 for one that only separates words."""
    classes = {_LETTER: characters.WORD_CHARACTERS}
    if analyzer == "word":
        classes = {
            _LETTER: characters.LETTERS,
            _JOINER: characters.JOINERS,
            _SINGLE: characters.SINGLES,
        }
    table = np.zeros(sys.maxunicode + 1, np.uint8)
    for kind, ranges in classes.items():
        for low, high in ranges:
            table[low : high + 1] = kind
    return table
