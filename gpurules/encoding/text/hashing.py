"""A compiled hash table that gives codes to words, and to the keys of phrases."""

from collections.abc import Callable

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.numba.compiler import inlined, kernel
from gpurules.backends.numba.intrinsics import local, prefetch
from gpurules.backends.numba.kernels import ONE
from gpurules.encoding.text.sorting import bits_for
from gpurules.encoding.text.words import END

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF, _LOW_HALF, _EIGHT = np.uint64(32), np.uint64(0xFFFFFFFF), np.uint64(8)
_BATCH = 128
"""This many slots are prefetched into the cache before the first of them is used."""


class Slabs:
    """Hands out int32 arrays that are parts of much larger ones.

    The system gives an array of that size huge pages, which are far quicker to touch, and takes it
    back when it is freed. The memory of many small ones would stay with the process.
    """

    SIZE = 1 << 23

    def __init__(self) -> None:
        self._free = np.empty(0, np.int32)

    def take(self, size: int) -> HostArray:
        if len(self._free) < size:
            self._free = np.empty(max(size, self.SIZE), np.int32)
        taken, self._free = self._free[:size], self._free[size:]
        return taken


class CodeTable:
    """Numbers words or 64-bit keys from 0, in the order in which it first meets them.

    Words are cut into pieces of eight bytes, which form a trie inside one hash table. Whole pieces
    are compared, so no two words can be confused. A slot holds a piece, its link, and its number,
    counted from 1. The link is the number of the preceding piece, plus a bit that says whether this
    piece ends the word. A key is treated as a word of one piece.
    """

    def __init__(self, n_slots: int = 0) -> None:
        self._slots = np.zeros((1 << max(bits_for(n_slots), 12), 2), np.uint64)
        self._sizes = np.zeros(2, np.uint64)
        """How many pieces are followed by another, and how many end a word."""
        self._slabs = Slabs()

    @property
    def n_codes(self) -> int:
        return int(self._sizes[1])

    def add(self, adder: Callable[..., int], size: int, *values: HostArray) -> HostArray:
        codes, done = self._slabs.take(size), 0
        while (done := adder(*values, done, self._slots, self._sizes, codes)) >= 0:
            growth = 4 if len(self._slots) < 1 << 20 else 2
            slots = np.zeros((growth * len(self._slots), 2), np.uint64)
            move_slots(self._slots, slots)
            self._slots = slots
        return codes

    def keys(self) -> HostArray:
        """Return the keys in the order of their codes."""
        keys = np.empty(self.n_codes + 1, np.uint64)
        list_keys(self._slots, keys)
        return keys[1:].view(np.int64)


@inlined
def _piece(text: HostArray, at: np.uint64, end: np.uint64) -> np.uint64:
    """Read up to eight bytes. The compiler turns the loop into a single load."""
    piece = np.uint64(0)
    for k in range(8):
        piece |= np.uint64(text[at + np.uint64(k)]) << np.uint64(8 * k)
    return piece << np.uint64(64) - _EIGHT * min(end - at, _EIGHT)


@inlined
def _home(slots: HostArray, piece: np.uint64, link: np.uint64) -> np.uint64:
    """Hash a piece to a slot. The order survives growth, so that rehashing is sequential."""
    mixed = piece * _GOLDEN + (link >> ONE)
    return np.uint64(((mixed ^ mixed >> _HALF) * _GOLDEN >> _HALF) * np.uint64(len(slots)) >> _HALF)


@inlined
def _slot_of(slots: HostArray, home: np.uint64, piece: np.uint64, link: np.uint64) -> np.uint64:
    """Return the slot that has the piece, or the free slot where it belongs."""
    slot, last = home, np.uint64(len(slots) - 1)
    while ((slots[slot, 0] != piece) | (slots[slot, 1] >> _HALF != link)) and slots[slot, 1]:
        slot = (slot + ONE) & last
    return np.uint64(slot)


@inlined
def _number(
    slots: HostArray, sizes: HostArray, home: np.uint64, piece: np.uint64, link: np.uint64
) -> np.uint64:
    """Return the piece's number, adding it if it is new, or 0 if the table must grow first."""
    slot = _slot_of(slots, home, piece, link)
    if not slots[slot, 1] and 2 * (sizes[0] + sizes[1]) < len(slots):
        sizes[link & ONE] += ONE
        slots[slot, 0], slots[slot, 1] = piece, link << _HALF | sizes[link & ONE]
    return np.uint64(slots[slot, 1] & _LOW_HALF)


@kernel
def add_words(
    text: HostArray,
    edges: HostArray,
    spelled: HostArray,
    n_bytes: HostArray,
    first: int,
    slots: HostArray,
    sizes: HostArray,
    codes: HostArray,
) -> int:
    """Code the words from ``first`` on. Returns the word at which the table got full, or -1.

    Each new word is appended to ``spelled``, in the form that `Words` holds.
    """
    pieces, homes = local((_BATCH,), np.uint64), local((_BATCH,), np.uint64)
    links, unfinished = local((_BATCH,), np.uint64), local((_BATCH,), np.uint64)
    for batch in range(first, len(codes), _BATCH):
        size, depth = np.uint64(min(len(codes) - batch, _BATCH)), np.uint64(0)
        for k in range(size):
            unfinished[k], links[k] = np.uint64(batch) + k, 0
        # The words of a batch advance by a piece together, so no branch depends on their lengths.
        while size:
            for k in range(size):
                start, end = _span(edges, unfinished[k])
                pieces[k] = _piece(text, start + depth, end)
                links[k] |= np.uint64(start + depth + _EIGHT >= end)
                homes[k] = _home(slots, pieces[k], links[k])
                prefetch(slots, np.uint64(2) * homes[k])
            n_left = np.uint64(0)
            for k in range(size):
                word, link, n_known = unfinished[k], links[k], sizes[1]
                number = _number(slots, sizes, homes[k], pieces[k], link)
                if not number:
                    return batch
                if sizes[1] > n_known:
                    start, end = _span(edges, word)
                    for at in range(start, end + ONE):
                        spelled[n_bytes[0]] = text[at] if at < end else END
                        n_bytes[0] += 1
                codes[word], unfinished[n_left], links[n_left] = number - ONE, word, number << ONE
                n_left += ~link & ONE
            size, depth = n_left, depth + _EIGHT
    return -1


@inlined
def _span(edges: HostArray, word: np.uint64) -> tuple[np.uint64, np.uint64]:
    return np.uint64(edges[word + word]), np.uint64(edges[word + word + ONE])


@kernel
def add_keys(
    keys: HostArray, first: int, slots: HostArray, sizes: HostArray, codes: HostArray
) -> int:
    """Code the keys from ``first`` on. Returns the key at which the table got full, or -1."""
    homes = local((_BATCH,), np.uint64)
    for batch in range(np.uint64(first), np.uint64(len(codes)), np.uint64(_BATCH)):
        size = min(np.uint64(len(codes)) - batch, np.uint64(_BATCH))
        for k in range(size):
            homes[k] = _home(slots, np.uint64(keys[batch + k]), ONE)
            prefetch(slots, np.uint64(2) * homes[k])
        for k in range(size):
            number = _number(slots, sizes, homes[k], np.uint64(keys[batch + k]), ONE)
            if not number:
                return np.int64(batch + k)  # type: ignore[return-value]
            codes[batch + k] = number - ONE
    return -1


@kernel
def move_slots(old: HostArray, new: HostArray) -> None:
    for k in range(len(old)):
        if old[k, 1]:
            piece, link = old[k, 0], old[k, 1] >> _HALF
            slot = _slot_of(new, _home(new, piece, link), piece, link)
            new[slot, 0], new[slot, 1] = old[k, 0], old[k, 1]


@kernel
def list_keys(slots: HostArray, keys: HostArray) -> None:
    """Write each key at its number. Free slots have the number 0, so ``keys[0]`` is junk."""
    for k in range(len(slots)):
        keys[slots[k, 1] & _LOW_HALF] = slots[k, 0]
