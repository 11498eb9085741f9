"""Sparse matrices and arrays of 0 and 1 as items.

Most of their columns are *flags*: the item is present wherever the cell is not zero. A sparse
matrix may also hold *measurements*, such as an age beside one-hot codes. Those are found here, and
the driver has them binned like the columns of a table.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.dense import BitMatrix
from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Run, Weights
from gpurules.encoding.features import ColumnNames
from gpurules.encoding.inputs import Table
from gpurules.encoding.inputs.cells import Numbers
from gpurules.encoding.inputs.sparse import Sparse, holds, row_blocks
from gpurules.encoding.tables.assembly import joined_lists
from gpurules.encoding.tables.summary import sum_by

_FREE_CELLS = 10_000_000
_CELLS_AN_ENTRY = 4
"""A measurement has an item in every row. These limits keep a wide matrix from getting dense."""
_MANY_TIMES = 10
"""A column that is never below this, where it is not zero, does not count a word."""
_ONE = 2**30
"""Norms are added up in fixed point, with this as 1, so that every device agrees."""

OverParts = Callable[..., list[Any]]
"""Calls a function with each part's canonical matrix and weights, and gathers the results."""


def encode_flags(data: Sparse | Table, weights: Weights, names: ColumnNames) -> ItemMatrix | None:
    """Make an item of each column. Returns None for a table with values other than 0 and 1."""
    return encode_sparse(data) if isinstance(data, Sparse) else encode_binary(data, names, weights)


def encode_sparse(matrix: Sparse) -> ItemMatrix:
    matrix = matrix.canonical()
    return ItemMatrix(matrix.offsets, matrix.items(), matrix.width, device=matrix.device)


def encode_binary(table: Table, names: ColumnNames, weights: Weights) -> ItemMatrix | None:
    """Make an item of each column, unless a row with weight has a value other than 0 and 1."""
    device, xp = table.device, table.device.xp
    left_out = weights.units == 0
    array = table.numeric_array
    if array is None and (array := _binary_columns(table, names, left_out)) is None:
        return None
    # The ones are counted in a first pass and listed in a second, so that no temporary array is as
    # large as the table.
    cell_offsets = device.arange(table.n_rows + 1) * table.width
    blocks = [rows for rows, _ in row_blocks(device, cell_offsets, table.n_rows * table.width)]
    offsets, total = device.zeros(table.n_rows + 1, xp.int64), 0
    for rows in blocks:
        if (present := _ones(device, array[rows, :], left_out[rows])) is None:
            return None
        offsets[rows.start + 1 : rows.stop + 1] = xp.count_nonzero(present, axis=1)
    offsets = xp.cumulative_sum(offsets)
    n_entries = int(device.download(offsets[-1:])[0])
    if device is HOST and BitMatrix.suits(table.n_rows, table.width, n_entries):
        return BitMatrix.of_ones(array, offsets)
    items = device.zeros(n_entries, xp.int32)
    for rows in blocks:
        (cells,) = xp.nonzero(xp.reshape(_is_one(device, array[rows, :]), (-1,)))
        # NumPy divides by a constant several times faster than it takes the remainder.
        cells -= cells // table.width * table.width
        items[total : total + cells.shape[0]] = xp.astype(cells, xp.int32)
        total += cells.shape[0]
    return ItemMatrix(offsets, items, table.width, device=device)


def _is_one(device: Device, array: Array) -> Array:
    return array if array.dtype == device.xp.bool else array == 1


def _ones(device: Device, array: Array, left_out: HostArray) -> Array | None:
    """Return where the array is 1, or None if a row with weight has a value besides 0 and 1."""
    xp, present = device.xp, _is_one(device, array)
    if array.dtype == xp.bool:
        return present
    is_binary = xp.all(present | (array == 0), axis=1) | device.upload(left_out)
    return present if holds(device, xp.all(is_binary)) else None


def _binary_columns(table: Table, names: ColumnNames, left_out: HostArray) -> Array | None:
    columns = []
    for position in range(table.width):
        cells = table.cells(position, names[position])
        if not isinstance(cells, Numbers) or cells.scale == "date":
            return None
        columns.append(cells.values == 1)
        if not (columns[-1] | (cells.values == 0) | left_out).all():
            return None
    return np.stack(columns, axis=1)


class _Tally(NamedTuple):
    """What one part of a matrix says about its columns."""

    columns: HostArray
    """The columns that have an entry in a row with weight."""
    weights: HostArray
    """``[4, columns]``: the weight of the rows where a column is non-zero, negative, 1, and 2."""
    total: int
    n_rows: int
    n_entries: int


def find_measurements(over_parts: OverParts) -> HostArray:
    """Return the sorted positions of the columns that hold measurements.

    Such a column has several values, and is either non-zero in most rows or negative in some. The
    counts of common words, and rows that are normalised as TF-IDF is, are not measurements.
    """
    none = np.zeros(0, np.int64)
    if all(over_parts(_is_binary)) or any(map(all, zip(*over_parts(_is_normalised), strict=True))):
        return none
    columns, weights, total, n_rows, n_entries = zip(*over_parts(_tally), strict=True)
    found, at = np.unique(np.concatenate(columns), return_inverse=True)
    present, negative, once, twice = (
        sum_by(HOST, at, line, len(found)) for line in np.hstack(weights)
    )
    is_common, is_signed = 2 * present > sum(total), negative > 0
    fits = int(is_signed.sum()) * sum(n_rows) <= max(_FREE_CELLS, _CELLS_AN_ENTRY * sum(n_entries))
    is_nearly_a_flag = (10 * once >= 9 * present) & (present < sum(total))
    chosen = (is_common & ~is_nearly_a_flag) | (is_signed & fits)
    if not chosen.any():
        return none
    least, most, has_fractions = np.stack(over_parts(_ranges, columns=found[chosen]), axis=1)
    least, most = least.min(axis=0), most.max(axis=0)
    # If many rare columns reach a count of 2, the matrix counts words. A common column with small
    # whole numbers is then a word such as "the".
    is_bag_of_words = 20 * np.count_nonzero(twice[~is_common]) > np.count_nonzero(~is_common)
    is_word = is_bag_of_words & (least > 0) & (least < _MANY_TIMES) & ~has_fractions.any(axis=0)
    return np.asarray(found[chosen][(least < most) & ~is_word])


def beside_flags(
    flags: ItemMatrix, measured: ItemMatrix, columns: HostArray, runs: tuple[Run, ...]
) -> ItemMatrix:
    """Join the flags, without those of the measured ``columns``, and the measurements' items."""
    offsets, items = (HOST.receive(array, flags.device) for array in (flags.offsets, flags.items))
    kept = np.flatnonzero(~np.isin(items, columns))
    items = items[kept] - np.searchsorted(columns, items[kept]).astype(np.int32)
    rest = ItemMatrix(np.searchsorted(kept, offsets), items, flags.n_items - len(columns))
    return joined_lists(HOST, rest.n_rows, [rest, measured], [rest.n_items, measured.n_items], runs)


def _is_binary(matrix: Sparse, weights: Weights) -> bool:
    xp = matrix.device.xp
    return matrix.data.dtype == xp.bool or holds(matrix.device, xp.all(matrix.data == 1))


def _is_normalised(matrix: Sparse, weights: Weights) -> tuple[bool, ...]:
    """Whether every row has length 1 in the L2 norm, and whether in the L1 norm."""
    device, xp = matrix.device, matrix.device.xp
    sizes = xp.abs(xp.astype(matrix.data, xp.float64))
    if holds(device, xp.any(sizes > 1.001)):
        return False, False

    def are_one(parts: Any) -> bool:
        sums = sum_by(device, matrix.rows(), xp.astype(parts * _ONE, xp.int64), matrix.n_rows)
        return holds(device, xp.all((sums == 0) | (xp.abs(sums - _ONE) < _ONE // 1000)))

    return are_one(sizes * sizes), are_one(sizes)


def _tally(matrix: Sparse, weights: Weights) -> _Tally:
    device, xp = matrix.device, matrix.device.xp
    slots, columns = xp.astype(matrix.items(), xp.int64), None
    if matrix.width > max(slots.shape[0], _FREE_CELLS):
        columns = xp.sort(xp.unique_values(slots), stable=False)
        slots = xp.searchsorted(columns, slots)
    columns = device.arange(matrix.width) if columns is None else columns
    lengths = matrix.offsets[1:] - matrix.offsets[:-1]
    units = xp.repeat(device.upload(weights.units.astype(np.int64)), lengths)
    data, size = xp.astype(matrix.data, xp.float64), columns.shape[0]
    sums = [sum_by(device, slots, units, size)]
    for chosen in (data < 0, data == 1, data == 2):
        sums.append(sum_by(device, slots[chosen], units[chosen], size))
    seen = sums[0] > 0
    found = np.stack([device.download(line[seen]) for line in sums])
    total = int(weights.units.sum(dtype=np.int64))
    return _Tally(device.download(columns[seen]), found, total, matrix.n_rows, slots.shape[0])


def _ranges(matrix: Sparse, weights: Weights, columns: HostArray) -> HostArray:
    """Return each column's least and greatest non-zero value, and whether it has fractions."""
    rows, slots, values = matrix.entries_in(columns)
    counted = weights.units[rows] > 0
    slots, values = slots[counted], values[counted]
    ranges = np.repeat([[np.inf], [-np.inf], [0.0]], len(columns), axis=1)
    np.minimum.at(ranges[0], slots, values)
    np.maximum.at(ranges[1], slots, values)
    ranges[2, slots[values != np.floor(values)]] = 1
    return ranges
