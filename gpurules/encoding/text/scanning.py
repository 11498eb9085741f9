"""Strings to a corpus: the words of `Tokeniser.words`, found with arrays."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.encoding import kernels
from gpurules.encoding.text.corpus import Chunk, Corpus
from gpurules.encoding.text.keys import KeyTable, is_first
from gpurules.errors import InputError
from gpurules.rules import characters
from gpurules.rules.tokeniser import Analyzer, Tokeniser

CHUNK_CHARACTERS = 1 << 18

_KINDS = _LETTER, _SYMBOL, _UNSPACED, _JOINER, _MARK = tuple(range(1, 6))
_KEY_BYTES = 8
_FIRST_BYTES = np.array([(1 << 8 * n) - 1 for n in range(_KEY_BYTES + 1)], np.uint64)
_BEYOND_ASCII = np.uint64(0x8080808080808080)
_CHARACTER = 1 << 63
_LISTED = _CHARACTER + sys.maxunicode + 1
_HALVED = 3 << 62
_HALF_BITS = 31


def scan(texts: Sequence[str], tokeniser: Tokeniser) -> Corpus:
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    n_characters = int(lengths.sum())
    is_compiled = tokeniser.analyzer != "char" and kernels.pay_for(n_characters)
    scanner = _CompiledScanner(tokeniser) if is_compiled else _Scanner(tokeniser)
    try:
        chunks = [scanner.read(some) for some in _in_chunks(texts, lengths)]
    except UnicodeEncodeError as error:
        raise InputError(
            "A document is not valid Unicode: "
            f"it holds the surrogate {error.object[error.start]!a}."
        ) from None
    spelled = scanner.spelled()
    stopped = () if tokeniser.analyzer == "char" else tokeniser.stop_words
    order = sorted(range(len(spelled)), key=spelled.__getitem__)
    if stopped:
        order = [k for k in order if spelled[k] not in stopped]
    numbers = np.full(len(spelled), -1, np.int32)
    numbers[order] = np.arange(len(order))
    for k, chunk in enumerate(chunks):
        chunks[k] = chunk.renumbered(numbers, len(order) < len(spelled))
    return Corpus([spelled[k] for k in order], chunks, n_characters)


def _in_chunks(texts: Sequence[str], lengths: HostArray) -> Iterator[Sequence[str]]:
    """At least one."""
    ends = np.cumsum(lengths + 1)
    cuts = np.flatnonzero(np.diff(ends // CHUNK_CHARACTERS)) + 1
    return (texts[a:b] for a, b in itertools.pairwise([0, *cuts.tolist(), len(texts)]))


class _CompiledScanner:
    def __init__(self, tokeniser: Tokeniser) -> None:
        from gpurules.encoding.kernels.words import WordTable

        self._tokeniser, self._table = tokeniser, WordTable()

    def read(self, texts: Sequence[str]) -> Chunk:
        from gpurules.encoding.kernels.words import PADDING, find_spans

        folded, analyzer = self._tokeniser.fold, self._tokeniser.analyzer
        encoded = [folded(text).encode() for text in texts]
        lengths = np.fromiter(itertools.chain([0], map(len, encoded)), np.int64)
        text = np.frombuffer(b" ".join([b"", *encoded, PADDING]), np.uint8)
        starts, ends = find_spans(text, _classes(analyzer), _KINDS, analyzer == "alphanumeric")
        offsets = np.searchsorted(starts, np.cumsum(lengths + 1))
        return Chunk(offsets, self._table.add(text, starts, ends))

    def spelled(self) -> list[str]:
        return self._table.spelled()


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
    letters, singles = classes == _LETTER, (classes == _SYMBOL) | (classes == _UNSPACED)
    letters[1:-1] |= (classes[1:-1] == _JOINER) & letters[:-2] & letters[2:]
    marks = np.flatnonzero(classes == _MARK)
    bases = np.maximum.accumulate(marks * is_first(marks - np.arange(len(marks)))) - 1
    marks = marks[classes[bases] == _UNSPACED]
    # The character after each of these is in the same word.
    joined = letters[:-1] & letters[1:]
    joined[marks - 1] = True
    inside = letters | singles
    inside[marks] = True
    starts = np.flatnonzero(inside[1:] > joined)
    lengths = np.flatnonzero(inside[:-1] > joined)
    lengths -= starts
    starts += 1
    return starts, lengths


def _code_points(text: str) -> HostArray:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


@cache
def _classes(analyzer: Analyzer) -> HostArray:
    """The class of every code point, or 0 for one that only separates words."""
    classes = {_LETTER: characters.WORD_CHARACTERS}
    if analyzer == "word":
        classes = {
            _LETTER: characters.LETTERS,
            _JOINER: characters.JOINERS,
            _SYMBOL: characters.SYMBOLS,
            _UNSPACED: characters.UNSPACED,
            _MARK: characters.MARKS,
        }
    table = np.zeros(sys.maxunicode + 1, np.uint8)
    for kind, ranges in classes.items():
        for low, high in ranges:
            table[low : high + 1] = kind
    return table
