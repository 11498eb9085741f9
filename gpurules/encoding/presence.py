"""Item matrices in which an item is simply there or not: terms, and the columns of 0/1 data."""

import numpy as np

from gpurules.backends.device import Array, HostArray
from gpurules.backends.matrix import ItemMatrix, Weights
from gpurules.encoding.cells import Numbers
from gpurules.encoding.features import ColumnNames, Terms
from gpurules.encoding.inputs import Documents, Table
from gpurules.encoding.options import Options
from gpurules.encoding.sparse import Sparse, holds
from gpurules.encoding.text.selection import encode_texts
from gpurules.encoding.weights import RowWeights


def encode_documents(
    documents: Documents, weights: RowWeights, options: Options, column: str | None = None
) -> tuple[Terms, ItemMatrix]:
    terms, matrix = encode_texts(documents.texts, weights.repeats, options.text)
    return Terms(terms, column), matrix


def encode_sparse(matrix: Sparse) -> ItemMatrix:
    matrix = matrix.canonical()
    return ItemMatrix(matrix.offsets, matrix.items(), matrix.width, device=matrix.device)


def encode_binary(table: Table, names: ColumnNames, weights: Weights) -> ItemMatrix | None:
    """The items of a table that holds only 0 and 1 in the rows that count, or else None."""
    device, xp = table.device, table.device.xp
    left_out = weights.units == 0
    array = table.numeric_array
    if array is None:
        present = _binary_columns(table, names, left_out)
        if present is None:
            return None
    elif array.dtype == xp.bool:
        present = array
    else:
        present = array == 1
        if not holds(
            device, xp.all(xp.all(present | (array == 0), axis=1) | device.upload(left_out))
        ):
            return None
    rows, items = xp.nonzero(present)
    offsets = xp.astype(xp.searchsorted(rows, device.arange(table.n_rows + 1)), xp.int64)
    return ItemMatrix(offsets, xp.astype(items, xp.int32), table.width, device=device)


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
