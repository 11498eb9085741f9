"""An order of the columns that depends on what they hold, and not on where they stand.

Ties between conditions go to the lowest item, so without this order, shuffling the columns could
change the rules.

A column's *key* is a sum over the rows. Each row adds its item in the column, times its weight,
times a hash of its classes and of the sum of all its items. No order of the columns changes that
hash. Keys therefore ignore the order of the rows, add up over partitions, and treat a weight like
so many repeats of the row.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpurules.backends.arrays.dense import BitMatrix
from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Labels
from gpurules.backends.arrays.sampling import mix
from gpurules.backends.arrays.threads import in_threads
from gpurules.encoding.features import Flags
from gpurules.encoding.labels.weights import Labelled

MOST_ENTRIES = 2**22
"""The flags of a larger or wider matrix keep their order, since renumbering copies the entries."""
_HASH_BITS = 16
_ROWS_A_BLOCK, _GPU_ROWS_A_BLOCK = 2**17, 2**24


def column_keys(
    device: Device, blocks: Sequence[Any], labels: Labels, units: HostArray, n_jobs: int | None = 1
) -> HostArray:
    """Return the int64 key of each column. The item of a text column is its number of terms.

    A block is an `ItemMatrix` on any device, or an array of each row's item on ``device``.
    """
    xp = device.xp
    if not blocks:
        return np.zeros(0, np.int64)
    columns = [_lengths(device, b) if isinstance(b, ItemMatrix) else b for b in blocks]
    step = _ROWS_A_BLOCK if device is HOST else _GPU_ROWS_A_BLOCK

    def keys_from(first: int) -> Array:
        rows = slice(first, min(first + step, len(units)))
        sums = device.zeros(rows.stop - first, xp.int32)
        for column in columns:
            sums += column[rows]
        by_row = _row_factors(device, sums, labels, units, rows)
        if device is HOST:  # `einsum` casts a few cells at a time, and so makes no int64 copy.
            return np.array([np.einsum("i,i", column[rows], by_row) for column in columns])
        return xp.stack([xp.sum(column[rows] * by_row) for column in columns])

    keys = in_threads(keys_from, range(0, len(units), step), n_jobs if device is HOST else 1)
    return device.download(sum(keys, device.zeros(len(columns), xp.int64)))


def flag_keys(matrix: ItemMatrix, labelled: Labelled) -> HostArray:
    """Return the int64 key of each item, as if it were a column of 0 and 1."""
    device, labels, units = matrix.device, labelled.targets.labels, labelled.weights.units
    with device.active():
        by_row = _row_factors(device, _lengths(device, matrix), labels, units, slice(0, len(units)))
        if isinstance(matrix, BitMatrix):
            octets, factors = matrix.octets, np.pad(by_row, (0, -len(by_row) % 8))
            by_bit = [np.einsum("i,ij", factors[bit::8], octets >> bit & 1) for bit in range(8)]
            return np.asarray(np.sum(by_bit, axis=0))
        sums = device.scatter_sums(matrix.offsets, matrix.items, by_row[:, None], matrix.n_items)
        return device.download(sums[:, 0])


def by_key(keys: HostArray, names: Sequence[str] | None) -> HostArray:
    """Sort the columns by falling key. Ties go to the shorter name, or else to the earlier one."""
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
    """Give the first items of a matrix the numbers ``item_at``. The others keep theirs."""
    device = matrix.device
    if isinstance(matrix, BitMatrix):
        return BitMatrix(matrix.octets.take(np.argsort(item_at), axis=1), matrix.offsets)
    numbers = np.append(item_at, np.arange(len(item_at), matrix.n_items, dtype=np.int32))
    with device.active():
        items = device.upload(numbers)[matrix.items]
    return ItemMatrix(matrix.offsets, items, matrix.n_items, matrix.runs, device)


def _lengths(device: Device, matrix: ItemMatrix) -> Array:
    holder = matrix.device
    with holder.active():
        lengths = holder.xp.astype(matrix.offsets[1:] - matrix.offsets[:-1], holder.xp.int32)
    return device.receive(lengths, holder)


def _row_factors(
    device: Device, sums: Array, labels: Labels, units: HostArray, rows: slice
) -> Array:
    """Return each row's weight times its hash. ``sums`` holds the sum of each row's items."""
    xp, hashes = device.xp, device.xp.astype(sums, device.xp.uint64)
    pairs = slice(*np.searchsorted(labels.rows, [rows.start, rows.stop]))
    of_class = device.upload(mix(np.arange(1, labels.n_classes + 1, dtype=np.uint64)))
    of_pair = xp.take(of_class, device.upload(labels.classes[pairs]))
    labelled = labels.rows[pairs]
    if len(labelled) == sums.shape[0] and (labelled[1:] != labelled[:-1]).all():
        # Each row has one label, so a scatter, which holds the GIL, is not needed.
        hashes += of_pair
    else:
        device.scatter_add(hashes, device.upload(labelled) - rows.start, of_pair)
    factors = xp.astype(mix(hashes) >> (64 - _HASH_BITS), xp.int64) + 1
    return factors * device.upload(units[rows])
