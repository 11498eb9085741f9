"""Array primitives for sorting, numbering and scanning, which run on any device."""

from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device

KEY_BITS = 63
NUMBER_BITS = 31


class Numbered(NamedTuple):
    numbers: Array
    """int32: each value's place among the distinct values, in rising order."""
    examples: Array
    """For each number, the position of a value that has it."""


def bits_for(count: int) -> int:
    """Return the number of bits that hold any number below ``count``."""
    return max(count - 1, 1).bit_length()


def running_count(device: Device, flags: Array) -> Array:
    """Count the flags that are set up to and including each, as int32."""
    xp = device.xp
    return xp.cumulative_sum(xp.astype(flags, xp.int32), dtype=xp.int32)


def offsets_of(device: Device, lengths: Array) -> Array:
    return device.xp.cumulative_sum(lengths, dtype=device.xp.int64, include_initial=True)


def owners(device: Device, offsets: Array, size: int | None = None) -> Array:
    """Return the list that each element is in. Giving their number, ``size``, spares a download."""
    if device is HOST:
        return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    size = int(device.download(offsets[-1:])[0]) if size is None else size
    return device.xp.searchsorted(offsets[1:], device.arange(size), side="right")


def shifted(device: Device, values: Array, first: Any) -> Array:
    """Return the element before each, and ``first`` for the first."""
    earlier = device.xp.concat([device.full(1, first, values.dtype), values])
    return earlier[: values.shape[0]]


def is_first(device: Device, rising: Array) -> Array:
    """Flag the first occurrence of each value in a sorted array."""
    first = device.full(rising.shape[0], True, device.xp.bool)
    if rising.shape[0]:
        first[1:] = rising[1:] != rising[:-1]
    return first


def number(device: Device, keys: Array) -> Numbered:
    xp = device.xp
    order, rising = in_order(device, keys)
    first = is_first(device, rising)
    numbers = device.zeros(keys.shape[0], xp.int32)
    device.scatter(numbers, order, running_count(device, first) - 1)
    return Numbered(numbers, xp.take(order, device.flagged(first)))


def in_order(device: Device, keys: Array) -> tuple[Array, Array]:
    """Return the order that sorts the keys, and the sorted keys."""
    shift = bits_for(keys.shape[0])
    if device is HOST and keys.dtype == np.int64 and not keys.max(initial=0) >> KEY_BITS - shift:
        # NumPy's sort is far faster than its argsort, so the positions go in the keys' low bits.
        packed = keys << shift
        packed |= np.arange(len(keys))
        packed.sort()
        return packed & (1 << shift) - 1, np.right_shift(packed, shift, out=packed)
    order = device.xp.argsort(keys, stable=False)
    return order, device.xp.take(keys, order)


def number_sequences(device: Device, symbols: Array, offsets: Array) -> Numbered:
    """Number the non-empty lists ``symbols[offsets[k]:offsets[k + 1]]`` in lexical order.

    A list is its first symbol and its tail. The tails are numbered in the same way after their
    symbols have been joined in pairs, so the work halves each time, however long a list is. Nothing
    is hashed, so two lists get the same number only if they are equal.
    """
    xp = device.xp
    by_symbol = number(device, symbols)
    if symbols.shape[0] == offsets.shape[0] - 1:
        return by_symbol
    ranks, starts, stops = xp.astype(by_symbol.numbers, xp.int64) + 1, offsets[:-1], offsets[1:]
    longer = device.flagged(stops - starts > 1)
    tail_starts, tail_stops = xp.take(starts, longer) + 1, xp.take(stops, longer)
    pair_offsets = offsets_of(device, (tail_stops - tail_starts + 1) // 2)
    tail = owners(device, pair_offsets)
    left = xp.take(tail_starts - 2 * pair_offsets[:-1], tail) + 2 * device.arange(tail.shape[0])
    right = xp.minimum(left + 1, xp.take(tail_stops, tail) - 1)
    shift = bits_for(by_symbol.examples.shape[0] + 1)
    pairs = xp.take(ranks, left) << shift | xp.where(right > left, xp.take(ranks, right), 0)
    tails = number_sequences(device, pairs, pair_offsets)
    keys = xp.take(ranks, starts) << bits_for(tails.examples.shape[0] + 1)
    device.scatter(keys, longer, xp.take(keys, longer) | xp.astype(tails.numbers + 1, xp.int64))
    return number(device, keys)


def distinct_pairs(
    device: Device, blocks: list[tuple[Array, Array]], n_rows: int, n_values: int
) -> tuple[Array, Array]:
    """Return the distinct ``(row, value)`` pairs of all the blocks, sorted, as two arrays.

    Pairs whose value is -1 are left out.
    """
    xp, shift = device.xp, bits_for(n_values)
    # Narrow keys sort twice as fast.
    dtype = xp.int32 if bits_for(n_rows) + shift <= NUMBER_BITS else xp.int64
    parts = [xp.astype(rows, dtype) << shift | xp.astype(values, dtype) for rows, values in blocks]
    keys = xp.sort(xp.concat(parts), stable=False)
    keys = xp.take(keys, device.flagged(keys != shifted(device, keys, -1)))
    return keys >> shift, xp.astype(keys & (1 << shift) - 1, xp.int32)
