"""Finding and numbering the words of UTF-8 text."""

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.numba.intrinsics import prefetch
from gpurules.backends.numba.kernels import ONE, compiled, inlined

PADDING = b" " * 8
"""After the text, so that its last word ends, and eight bytes can be read from anywhere in it."""

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_AHEAD = 12
"""How many words ahead a slot is fetched."""
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(0xFFFFFFFF)


@inlined
def _decoded(text: HostArray, at: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The code point that starts here, and where the next does."""
    first = np.uint64(text[at])
    if first < 0x80:
        return first, at + ONE
    size = np.uint64(2 + (first >= 0xE0) + (first >= 0xF0))
    code = first & (np.uint64(0x7F) >> size)
    for byte in text[at + ONE : at + size]:
        code = code << np.uint64(6) | np.uint64(byte & 0x3F)
    return code, at + size


@compiled
def find_spans(
    text: HostArray, classes: HostArray, kinds: tuple[int, ...], is_alphanumeric: bool
) -> tuple[HostArray, HostArray]:
    """Where each word starts and ends. ``kinds`` are the values of ``classes``, rising."""
    letter, _, unspaced, joiner, _ = kinds
    starts, ends = np.empty(len(text), np.int64), np.empty(len(text), np.int64)
    at = n_starts = n_ends = np.uint64(0)
    before = 0
    while at < np.uint64(len(text)):
        code, after = _decoded(text, at)
        kind = classes[code]
        if kind == joiner:
            joins = before == letter and classes[_decoded(text, after)[0]] == letter
            kind = letter if joins else 0
        elif kind > joiner:
            if before == unspaced:
                at = after
                continue
            kind = 0
        # No branch: where a word ends is unpredictable.
        parts = (kind != letter) | (before != letter)
        starts[n_starts] = ends[n_ends] = at
        n_starts += np.uint64(parts & (kind != 0))
        n_ends += np.uint64(parts & (before != 0))
        at, before = after, kind
    if is_alphanumeric:
        n_ends = np.uint64(0)
        for k in range(n_starts):
            starts[n_ends], ends[n_ends] = starts[k], ends[k]
            n_ends += np.uint64(np.int64(_decoded(text, np.uint64(starts[k]))[1]) < ends[k])
    return starts[:n_ends], ends[:n_ends]


class WordTable:
    """Numbers words from 0, whatever their script and length.

    It is a trie of pieces of eight bytes, in one hash table. A slot holds a piece, and beside it
    the link to it and its number. The link is the number of the piece before, and whether this one
    ends the word. No word holds a zero byte, so a piece of 0 marks a free slot.
    """

    def __init__(self) -> None:
        self._slots = np.zeros((1 << 10, 2), np.uint64)
        self._sizes = np.zeros(2, np.uint64)
        """How many pieces go on, and how many end a word."""
        self._spellings: list[bytes] = []

    def add(self, text: HostArray, starts: HostArray, ends: HostArray) -> HostArray:
        numbers, done, known = np.empty(len(starts), np.int32), 0, int(self._sizes[1])
        while (done := _add(text, starts, ends, done, self._slots, self._sizes, numbers)) >= 0:
            slots = np.zeros((4 * len(self._slots), 2), np.uint64)
            _move(self._slots, slots)
            self._slots = slots
        self._spellings.append(_new_words(text, starts, ends, numbers, known).tobytes())
        return numbers

    def spelled(self) -> list[str]:
        return b"".join(self._spellings).decode().split(" ")[:-1]


@inlined
def _piece(text: HostArray, at: np.uint64, end: np.uint64) -> np.uint64:
    """Up to eight bytes, which the compiler reads with one load."""
    piece = np.uint64(0)
    for k in range(8):
        piece |= np.uint64(text[at + np.uint64(k)]) << np.uint64(8 * k)
    return piece << np.uint64(64) - np.uint64(8) * min(end - at, np.uint64(8))


@inlined
def _home(slots: HostArray, piece: np.uint64, link: np.uint64) -> np.uint64:
    mixed = piece * _GOLDEN + (link >> ONE)
    return np.uint64((mixed ^ mixed >> _HALF) * _GOLDEN >> _HALF) & np.uint64(len(slots) - 1)


@inlined
def _slot_of(slots: HostArray, piece: np.uint64, link: np.uint64) -> np.uint64:
    slot, last = _home(slots, piece, link), np.uint64(len(slots) - 1)
    while (slots[slot, 0] != piece or slots[slot, 1] >> _HALF != link) and slots[slot, 0]:
        slot = (slot + ONE) & last
    return np.uint64(slot)


@compiled
def _add(
    text: HostArray,
    starts: HostArray,
    ends: HostArray,
    first: int,
    slots: HostArray,
    sizes: HostArray,
    numbers: HostArray,
) -> int:
    """Returns the word at which the table became too full, or -1."""
    for k in range(first, len(starts)):
        soon = np.uint64(min(k + _AHEAD, len(starts) - 1))
        piece = _piece(text, np.uint64(starts[soon]), np.uint64(ends[soon]))
        prefetch(slots, np.uint64(2) * _home(slots, piece, ONE))
        at, end, before = np.uint64(starts[k]), np.uint64(ends[k]), np.uint64(0)
        while at < end:
            piece, at = _piece(text, at, end), at + np.uint64(8)
            is_last = np.uint64(at >= end)
            link = before << ONE | is_last
            slot = _slot_of(slots, piece, link)
            if not slots[slot, 0]:
                if 2 * (sizes[0] + sizes[1]) >= len(slots):
                    return k
                sizes[is_last] += ONE
                slots[slot, 0], slots[slot, 1] = piece, link << _HALF | sizes[is_last]
            before = slots[slot, 1] & _LOW_HALF
        numbers[k] = before - ONE
    return -1


@compiled
def _move(old: HostArray, new: HostArray) -> None:
    for k in range(len(old)):
        if old[k, 0]:
            slot = _slot_of(new, old[k, 0], old[k, 1] >> _HALF)
            new[slot, 0], new[slot, 1] = old[k, 0], old[k, 1]


@compiled
def _new_words(
    text: HostArray, starts: HostArray, ends: HostArray, numbers: HostArray, known: int
) -> HostArray:
    """Those numbered from ``known``, each with a space after it."""
    spelled, size = np.empty(len(text) + len(starts), np.uint8), 0
    for k in range(len(numbers)):
        if numbers[k] == known:
            for byte in text[starts[k] : ends[k]]:
                spelled[size] = byte
                size += 1
            spelled[size] = ord(" ")
            size, known = size + 1, known + 1
    return spelled[:size]
