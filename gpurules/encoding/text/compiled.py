"""Numba's versions of the passes of `Corpus`. They hash and mark where the array code sorts."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.backends.numba.compiler import inlined, kernel
from gpurules.backends.numba.intrinsics import load, lowest_bit, prefetch
from gpurules.backends.numba.kernels import ONE
from gpurules.encoding.text.corpus import Corpus, Layer, Listed, PhraseCounts
from gpurules.encoding.text.hashing import CodeTable, Slabs, add_keys, add_words
from gpurules.encoding.text.prefixes import Prefixes
from gpurules.encoding.text.sorting import bits_for
from gpurules.encoding.text.splitting import JOINER, LETTER, UNSPACED
from gpurules.encoding.text.words import Words

_A, _Z, _SPACE, _COMMA, _SLASH = b"AZ ,/"
_AHEAD = 32
"""A count is prefetched into the cache this many words before it is used."""


class CompiledCorpus(Corpus):
    @classmethod
    def split(
        cls, device: Device, chunks: Iterable[tuple[Array, Array]], classes: HostArray
    ) -> Self:
        table, edges = CodeTable(), np.empty(0, np.int64)
        offsets, codes, spelled = [], [], []
        for text, byte_offsets in chunks:
            if len(edges) < 2 * len(text):
                edges = np.empty(3 * len(text), np.int64)
            offsets.append(np.zeros_like(byte_offsets))
            find_words(text, byte_offsets, classes, edges, offsets[-1])
            new, n_bytes = np.empty(2 * len(text), np.uint8), np.zeros(1, np.int64)
            codes.append(table.add(add_words, offsets[-1][-1], text, edges, new, n_bytes))
            spelled.append(new[: n_bytes[0]].tobytes())
        return cls.of_codes(device, offsets, codes, Words(b"".join(spelled)))

    def count_words(self, prefixes: Prefixes) -> HostArray:
        parents, words = prefixes.forest(), self.words
        last_rows, documents = np.full(len(parents), -1, np.int32), np.zeros(len(parents), np.int64)
        marks, first_row = (parents, last_rows, np.empty(len(parents) + 1, np.uint32)), 0
        for offsets, codes, copies in zip(
            self.offsets, words.codes, self.chunk_copies(), strict=True
        ):
            count_nodes(offsets, codes, words.numbers, first_row, *marks, copies, documents)
            first_row += len(copies)
        return documents[:-1]

    def find_phrases(self, starts: Layer, length: int) -> tuple[list[Array], list[PhraseCounts]]:
        # In a fit on short texts about every fourth phrase is new, so the table starts large. A
        # prediction looks for few phrases.
        table = CodeTable(0 if self.copies is None else min(self.n_words // 2, 1 << 21))
        words, codes = self.words, []
        keys = np.empty(max(map(len, words.codes)), np.int64)
        shape = starts.length, length, bits_for(words.n_numbers)
        for offsets, word_codes, start_codes in zip(
            self.offsets, words.codes, starts.codes, strict=True
        ):
            phrase_keys(
                offsets, word_codes, words.numbers, start_codes, starts.numbers, *shape, keys
            )
            codes.append(table.add(add_keys, len(word_codes), keys))
        keys = table.keys()
        del table
        tallies, first_row = np.zeros((len(keys), 2), np.int64), 1
        if self.copies is not None:
            for offsets, chunk, copies in zip(
                self.offsets, codes, self.chunk_copies(), strict=True
            ):
                count_codes(offsets, chunk, first_row, copies, tallies)
                first_row += len(copies)
        return codes, [PhraseCounts(keys, tallies[:, 0])]

    def list_items(self) -> Iterator[Listed]:
        (item_of, firsts), prefixes = self.first_items(), self.prefixes
        item_of = np.append(item_of, np.arange(len(self.singles), firsts[0], dtype=np.int32))
        parents, words = prefixes.forest(), self.words
        marks = parents, np.full(len(parents), -1, np.int32), np.empty(len(parents) + 1, np.uint32)
        last_rows = np.full(firsts[-1] + 1, -1, np.int32)
        of_codes = [
            np.where(layer.numbers < 0, -1, layer.numbers + first)
            for layer, first in zip(self.phrases, firsts, strict=False)
        ]
        most_a_word = 1 + len(np.unique(prefixes.length)) + len(self.phrases)
        items = np.empty(most_a_word * max(map(len, words.codes)) + 1, np.int32)
        slabs, first_row = Slabs(), 0
        for k, (offsets, codes) in enumerate(zip(self.offsets, words.codes, strict=True)):
            phrases = np.empty((len(self.phrases), len(codes)), np.int32)
            for layer, of_code, found in zip(self.phrases, of_codes, phrases, strict=True):
                look_up(of_code, layer.codes[k], found)
            lengths = np.empty(len(offsets) - 1, np.int64)
            nodes = offsets, codes, words.numbers, first_row, *marks, item_of
            size = list_items(*nodes, phrases, last_rows, lengths, items)
            first_row += len(lengths)
            kept = slabs.take(size)
            kept[:] = items[:size]
            yield lengths, kept


@inlined
def _decoded(text: HostArray, at: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return the code point that starts at ``at``, and where the next one starts."""
    first = np.uint64(text[at])
    if first < 0x80:
        return first, at + ONE
    size = np.uint64(2 + (first >= 0xE0) + (first >= 0xF0))
    code = first & (np.uint64(0x7F) >> size)
    for k in range(at + ONE, at + size):
        code = code << np.uint64(6) | np.uint64(text[k] & 0x3F)
    return min(code, np.uint64(0x10FFFF)), at + size


@inlined
def _within(block: Any, lowest: int, highest: int) -> np.uint64:
    return np.uint64((block >= lowest) & ~(block >= highest + 1))


@inlined
def _plain_bytes(text: HostArray, at: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return two masks of the next 64 bytes: the ASCII letters, and the characters in " ,-./"."""
    block = load(text, at, 64)
    letters = _within(block & 0xDF, _A, _Z)
    return letters, _within(block, _SPACE, _SPACE) | _within(block, _COMMA, _SLASH)


@kernel
def find_words(
    text: HostArray,
    byte_offsets: HostArray,
    classes: HostArray,
    edges: HostArray,
    offsets: HostArray,
) -> None:
    """Write each word's start and end in ``edges``, and how many words precede each document."""
    n_edges, has_plain_bytes = np.uint64(0), classes[_A] == LETTER
    for row in range(1, len(offsets)):
        at, stop, before = np.uint64(byte_offsets[row - 1]), np.uint64(byte_offsets[row]), 0
        while at < stop:
            if has_plain_bytes & (before <= LETTER) & (text[at] < 0x80):
                # A stretch of ASCII letters and blanks is split up to 63 bytes at a time.
                letters, blanks = _plain_bytes(text, at)
                size = min(lowest_bit(~(letters | blanks) | ONE << np.uint64(63)), stop - at)
                shifted = letters << ONE | np.uint64(before)
                changes = (letters ^ shifted) & (ONE << size) - ONE
                while changes:
                    edges[n_edges] = at + lowest_bit(changes)
                    n_edges, changes = n_edges + ONE, changes & changes - ONE
                at, before = at + size, np.int64(shifted >> size & ONE)  # type: ignore[assignment]
                if at == stop:
                    break
            code, after = _decoded(text, at)
            kind = classes[code]
            if kind == JOINER:
                joins = before == LETTER and after < stop
                kind = LETTER if joins and classes[_decoded(text, after)[0]] == LETTER else 0
            elif kind > JOINER:
                if before == UNSPACED:
                    at = after
                    continue
                kind = 0
            # This has no branch, since where a word ends is unpredictable.
            parts = (kind != LETTER) | (before != LETTER)
            edges[n_edges] = edges[n_edges + ONE] = at
            n_edges += np.uint64(parts & (before != 0)) + np.uint64(parts & (kind != 0))
            at, before = after, kind
        edges[n_edges] = stop
        n_edges += n_edges & ONE
        offsets[row] = n_edges >> ONE


@kernel
def phrase_keys(
    offsets: HostArray,
    words: HostArray,
    word_numbers: HostArray,
    starts: HostArray,
    start_numbers: HostArray,
    start_length: int,
    length: int,
    bits: int,
    keys: HostArray,
) -> None:
    """Write the key of the phrase that starts at each word, or -1. See `PhraseCounts`."""
    size = np.uint64(len(words))
    for at in range(size):
        keys[at] = start_numbers[np.uint32(starts[at])]
    for place in range(np.uint64(start_length), min(np.uint64(length), size)):
        for at in range(size - place):
            # The last term spreads the sign bit, so that a key of -1 stays -1.
            word = word_numbers[np.uint32(words[at + place])]
            keys[at] = keys[at] << bits | word | keys[at] >> 63
    for row in range(1, len(offsets)):
        for at in range(max(offsets[row - 1], offsets[row] - length + 1), offsets[row]):
            keys[at] = -1


@kernel
def count_codes(
    offsets: HostArray, codes: HostArray, first_row: int, copies: HostArray, tallies: HostArray
) -> None:
    """Count each code's documents in ``tallies[:, 0]``. Column 1 holds the last row that had it."""
    last = np.uint64(len(codes) - 1)
    for row in range(len(copies)):
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            prefetch(tallies, 2 * codes[min(at + np.uint64(_AHEAD), last)])
            code = np.uint32(codes[at])
            tallies[code, 0] += copies[row] * (tallies[code, 1] != first_row + row)
            tallies[code, 1] = first_row + row


@kernel
def look_up(table: HostArray, codes: HostArray, found: HostArray) -> None:
    for at in range(len(codes)):
        found[at] = table[np.uint32(codes[at])]


@inlined
def _nodes_of(
    codes: HostArray,
    numbers: HostArray,
    row: int,
    parents: HostArray,
    last_rows: HostArray,
    met: HostArray,
) -> np.uint64:
    """Put a row's distinct words and prefixes in ``met``, and return their number.

    Both are nodes of `Prefixes.forest`. The loops have no branch, since it would be unpredictable.
    """
    size = np.uint64(0)
    for k in range(len(codes)):
        met[size] = word = np.uint32(numbers[np.uint32(codes[k])])
        size += np.uint64(last_rows[word] != row)
        last_rows[word] = row
    # A root's parent is the last node, which every row has met already.
    last_rows[-1], done = row, np.uint64(0)
    while done < size:
        stop = size
        for at in range(done, stop):
            met[size] = parent = parents[met[at]]
            size += np.uint64(last_rows[parent] != row)
            last_rows[parent] = row
        done = stop
    return size


@kernel
def count_nodes(
    offsets: HostArray,
    codes: HostArray,
    numbers: HostArray,
    first_row: int,
    parents: HostArray,
    last_rows: HostArray,
    met: HostArray,
    copies: HostArray,
    documents: HostArray,
) -> None:
    """Add each row's ``copies`` to the ``documents`` of its distinct words and prefixes."""
    for row in range(len(copies)):
        words = codes[offsets[row] : offsets[row + 1]]
        for at in range(_nodes_of(words, numbers, first_row + row, parents, last_rows, met)):
            documents[met[at]] += copies[row]


@kernel
def list_items(
    offsets: HostArray,
    codes: HostArray,
    numbers: HostArray,
    first_row: int,
    parents: HostArray,
    last_node_rows: HostArray,
    met: HostArray,
    item_of: HostArray,
    phrases: HostArray,
    last_item_rows: HostArray,
    lengths: HostArray,
    items: HostArray,
) -> int:
    """Write the rows' distinct ``items`` and their ``lengths``, and return the number of items.

    ``phrases[k]`` holds the item that starts at each word, and ``item_of`` the item of each node.
    Both have -1 where there is none.
    """
    size = np.uint64(0)
    for k in range(len(lengths)):
        start, stop, row, before = (
            np.uint64(offsets[k]),
            np.uint64(offsets[k + 1]),
            first_row + k,
            size,
        )
        for layer in range(len(phrases)):
            for at in range(start, stop):
                prefetch(last_item_rows, phrases[layer, at] + 1)
        for at in range(_nodes_of(codes[start:stop], numbers, row, parents, last_node_rows, met)):
            items[size] = item = item_of[met[at]]
            size += np.uint64(item >= 0)
        last_item_rows[0] = row
        for layer in range(len(phrases)):
            for at in range(start, stop):
                items[size] = item = phrases[layer, at]
                size += np.uint64(last_item_rows[np.uint32(item + 1)] != row)
                last_item_rows[np.uint32(item + 1)] = row
        lengths[k] = size - before
    return np.int64(size)  # type: ignore[return-value]
