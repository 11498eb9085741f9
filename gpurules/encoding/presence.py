"""Item matrices in which an item is simply there or not: terms, and the columns of 0/1 data."""

import numpy as np

from gpurules.backends.arrays.dense import BitMatrix
from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Weights
from gpurules.encoding.blocks import row_blocks
from gpurules.encoding.cells import Numbers
from gpurules.encoding.features import ColumnNames, Terms
from gpurules.encoding.inputs import Documents, Table
from gpurules.encoding.options import Options
from gpurules.encoding.sparse import Sparse, holds
from gpurules.encoding.text.selection import encode_texts
from gpurules.encoding.weights import RowWeights

_FIRST_ROWS, _MANY_ROWS = 256, 2**16


def encode_documents(
    documents: Documents, weights: RowWeights, options: Options, column: str | None = None
) -> tuple[Terms, ItemMatrix]:
    terms, matrix = encode_texts(documents, weights.repeats, options.text, options.hardware)
    return Terms(terms, column), matrix


def encode_sparse(matrix: Sparse) -> ItemMatrix:
    matrix = matrix.canonical()
    return ItemMatrix(matrix.offsets, matrix.items(), matrix.width, device=matrix.device)


def encode_binary(table: Table, names: ColumnNames, weights: Weights) -> ItemMatrix | None:
    """The items of a table that holds only 0 and 1 in the rows that count, or else None."""
    device, xp = table.device, table.device.xp
    if table.n_rows > _MANY_ROWS and _begins_with_other_values(table, weights):
        return None
    left_out = weights.units == 0
    array = table.numeric_array
    if array is None and (array := _binary_columns(table, names, left_out)) is None:
        return None
    # Rows are counted first and listed after, so that only the items are as large as the table.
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


def _begins_with_other_values(table: Table, weights: Weights) -> bool:
    """Most long tables show in their first rows that they are not of 0 and 1."""
    device, left_out = table.device, weights.units[:_FIRST_ROWS] == 0
    head = table.of_rows(slice(0, _FIRST_ROWS))
    if (array := head.numeric_array) is not None:
        return _ones(device, array, left_out) is None
    numeric = filter(head.holds_numbers, range(head.width))
    columns = (np.asarray(head.cells(position, "").values) for position in numeric)
    return any(not (np.isin(values, (0, 1)) | left_out).all() for values in columns)


def _is_one(device: Device, array: Array) -> Array:
    return array if array.dtype == device.xp.bool else array == 1


def _ones(device: Device, array: Array, left_out: HostArray) -> Array | None:
    """None if a row that counts has any value but 0 and 1."""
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
