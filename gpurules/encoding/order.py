"""An order of the columns that depends on what they hold, and not on where they stand.

A column's *key* is a sum over the rows of its item, times the row's weight, times a hash of what
no order of the columns changes: the row's classes and the sum of its items. So keys ignore the
order of the rows, add up over partitions, and take a weight like so many repeats.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpurules.backends.dense import BitMatrix
from gpurules.backends.device import HOST, Array, Device, HostArray
from gpurules.backends.matrix import ItemMatrix, Labels
from gpurules.backends.sampling import mix
from gpurules.encoding.features import Feature, Flags

MOST_ENTRIES = 2**22
"""The flags of a larger or wider matrix keep their order, since renumbering copies the entries."""
_HASH_BITS = 16


def column_keys(
    device: Device, blocks: Sequence[Any], labels: Labels, units: HostArray
) -> HostArray:
    """The int64 keys of a table's columns. A text column's item is its number of terms."""
    xp = device.xp
    if not blocks:
        return np.zeros(0, np.int64)
    columns = [np.diff(b.offsets) if isinstance(b, ItemMatrix) else b for b in blocks]
    sums = device.zeros(len(units), xp.int32)
    for column in columns:
        sums += column if device is HOST else xp.astype(column, xp.int32)
    by_row = _row_factors(device, sums, labels, units)
    if device is HOST:  # This casts a few cells at a time.
        return np.array([np.einsum("i,i", column, by_row) for column in columns])
    return device.download(xp.stack([xp.sum(xp.astype(c, xp.int64) * by_row) for c in columns]))


def sortable_flags(features: Sequence[Feature], n_entries: int) -> Flags | None:
    """The columns of a 0/1 matrix, if the data has such and is small enough."""
    if features and isinstance(flags := features[0], Flags):
        return flags if max(n_entries, flags.n_items) <= MOST_ENTRIES else None
    return None


def flag_keys(matrix: ItemMatrix, labels: Labels, units: HostArray) -> HostArray:
    """The int64 key of each item, as if it were a column of 0 and 1."""
    device = matrix.device
    by_row = _row_factors(device, matrix.offsets[1:] - matrix.offsets[:-1], labels, units)
    if isinstance(matrix, BitMatrix):
        octets, factors = matrix.octets, np.pad(by_row, (0, -len(by_row) % 8))
        by_bit = [np.einsum("i,ij", factors[bit::8], octets >> bit & 1) for bit in range(8)]
        return np.asarray(np.sum(by_bit, axis=0))
    sums = device.scatter_sums(matrix.offsets, matrix.items, by_row[:, None], matrix.n_items)
    return device.download(sums[:, 0])


def by_key(keys: HostArray, names: Sequence[str] | None) -> HostArray:
    """The columns by falling key, and then by name, the shortest first, or else by position."""
    by_name = np.arange(len(keys))
    if names is not None:
        by_name = np.array(sorted(range(len(keys)), key=names.__getitem__), np.int64)
        lengths = np.fromiter(map(len, names), np.int64, len(names))
        by_name = by_name[np.argsort(lengths[by_name], kind="stable")]
    return by_name[np.argsort(-keys[by_name], kind="stable")]


def sorted_flags(flags: Flags, keys: HostArray) -> Flags:
    names = flags.names.given
    if names is not None and flags.without:
        names = [flags.name_of(item) for item in range(flags.n_items)]
    return replace(flags, order=by_key(keys[: flags.n_items], names))


def renumbered(matrix: ItemMatrix, item_at: HostArray) -> ItemMatrix:
    """The matrix with new numbers for its first items. The others keep theirs."""
    device = matrix.device
    if isinstance(matrix, BitMatrix):
        return BitMatrix(matrix.octets.take(np.argsort(item_at), axis=1), matrix.offsets)
    numbers = np.append(item_at, np.arange(len(item_at), matrix.n_items, dtype=np.int32))
    items = device.upload(numbers)[matrix.items]
    return ItemMatrix(matrix.offsets, items, matrix.n_items, matrix.runs, device)


def _row_factors(device: Device, sums: Array, labels: Labels, units: HostArray) -> Array:
    xp, classes = device.xp, np.zeros(len(units), np.uint64)
    np.add.at(
        classes,
        labels.rows,
        mix(np.arange(1, labels.n_classes + 1, dtype=np.uint64))[labels.classes],
    )
    hashes = mix(xp.astype(sums, xp.uint64) + device.upload(classes)) >> (64 - _HASH_BITS)
    return (xp.astype(hashes, xp.int64) + 1) * xp.astype(device.upload(units), xp.int64)
