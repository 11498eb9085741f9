"""Sets of integers, many at a time: a hash table, and distinct pairs."""

from typing import Any

import numpy as np

from gpurules.backends.device import HostArray

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SLOTS_A_KEY = 4


class KeyTable:
    """Numbers uint64 keys from 0, by linear probing."""

    def __init__(self, is_compiled: bool = False) -> None:
        self._is_compiled = is_compiled
        self._size = 0
        self._keys = np.zeros(0, np.uint64)
        self._grow(1)

    @property
    def keys(self) -> HostArray:
        """In the order of their numbers."""
        return self._keys[: self._size]

    def find(self, keys: HostArray) -> HostArray:
        """Each key's number, or -1."""
        slots = self._home(keys)
        if self._is_compiled:
            from gpurules.encoding.kernels.terms import find_keys

            return find_keys(keys, slots, self._numbers, self._keys)
        numbers = self._numbers.take(slots)
        at = np.flatnonzero((self._keys.take(numbers) != keys) & (numbers >= 0))
        slots = slots[at]
        while len(at):
            slots = (slots + 1) & (len(self._numbers) - 1)
            numbers[at] = found = self._numbers.take(slots)
            taken = (self._keys.take(found) != keys[at]) & (found >= 0)
            at, slots = at[taken], slots[taken]
        return numbers

    def add(self, keys: HostArray) -> HostArray:
        """Each key's number, which is new if the key is."""
        numbers = self.find(keys)
        at = np.flatnonzero(numbers < 0)
        new, place = np.unique(keys[at], return_inverse=True)
        numbers[at] = self._size + place
        self.extend(new)
        return numbers

    def extend(self, new: HostArray) -> None:
        """Number these keys in their order. They must be distinct, and not here yet."""
        start, stop = self._size, self._size + len(new)
        if stop > len(self._keys):
            self._grow(stop)
        self._keys[start:stop], self._size = new, stop
        self._place(start)

    def _home(self, keys: HostArray) -> HostArray:
        hashes = keys * _GOLDEN
        hashes >>= np.uint64(65 - len(self._numbers).bit_length())
        return hashes.view(np.int64)

    def _grow(self, n_keys: int) -> None:
        capacity = 1 << n_keys.bit_length()
        self._keys = np.concatenate([self.keys, np.zeros(capacity - self._size, np.uint64)])
        self._numbers = np.full(capacity * _SLOTS_A_KEY, -1, np.int32)
        self._place(0)

    def _place(self, start: int) -> None:
        numbers = np.arange(start, self._size, dtype=np.int32)
        slots = self._home(self.keys[start:])
        while len(numbers):
            free = self._numbers[slots] < 0
            self._numbers[slots[free]] = numbers[free]
            lost = self._numbers[slots] != numbers
            numbers, slots = numbers[lost], (slots[lost] + 1) & (len(self._numbers) - 1)


def bits_for(count: int) -> int:
    """The bits that hold any number below ``count``."""
    return max(count - 1, 1).bit_length()


def is_first(values: HostArray) -> HostArray:
    """Where a sorted array has a value for the first time."""
    first = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=first[1:])
    return first


def distinct_by_row(
    blocks: list[tuple[HostArray, HostArray]], n_rows: int, n_values: int
) -> tuple[HostArray, HostArray]:
    """From ``(rows, values)`` in int32 to offsets and each row's distinct values, rising."""
    shift = bits_for(n_values)
    # Narrow keys sort twice as fast.
    dtype: Any = np.int32 if bits_for(n_rows + 1) + shift < 32 else np.int64
    keys = np.concatenate([rows.astype(dtype, copy=False) << shift | own for rows, own in blocks])
    keys.sort()
    keys = keys.compress(is_first(keys))
    offsets = np.searchsorted(keys, np.arange(n_rows + 1, dtype=dtype) << shift)
    keys &= (1 << shift) - 1
    return offsets, keys.astype(np.int32, copy=False)
