"""Reads ``X``, from whatever library, as `Documents`, a `Sparse` matrix or a `Table`.

Fits and predictions both start here. `cells` converts a table's columns, `spelled` reads those that
spell numbers or dates, `uploads` takes them to a GPU, and `partitions` opens a Dask collection.
"""

from __future__ import annotations

import numbers
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

import narwhals as nw
import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.engine.selection import device_of
from gpurules.encoding.inputs.cells import (
    Cells,
    Numbers,
    from_column,
    holds_numbers,
    holds_sparse_numbers,
    is_missing,
    is_partitioned,
    require_blank,
)
from gpurules.encoding.inputs.documents import ArrowDocuments, Documents
from gpurules.encoding.inputs.sparse import Sparse
from gpurules.errors import InputError

__all__ = [
    "Documents",
    "Layout",
    "Table",
    "as_documents",
    "holds_utf8",
    "read_documents",
    "read_input",
    "require_distinct",
]

_RESHAPE = (
    "Reshape your data with X.reshape(-1, 1) if it is one column, "
    "or X.reshape(1, -1) if it is one row."
)
OLDEST_PYARROW = 18
"""This is the first version that can convert the string views of Polars."""
ROWS_AS_STRINGS = 1000
"""A column of fewer documents is quicker to turn into Python strings than to read in place."""
FEW_ROWS, FEW_CELLS = 64, 4096


@dataclass(frozen=True)
class Table:
    """A 2-D array or a data frame. A column is converted only when it is asked for."""

    device: Device
    source: Any
    names: list[str] | None = None

    @cached_property
    def n_rows(self) -> int:
        return int(self.source.shape[0])

    @property
    def width(self) -> int:
        return int(self.source.shape[1])

    @property
    def numeric_array(self) -> Array | None:
        """The source, if it is a single array of real numbers or booleans, and otherwise None."""
        if isinstance(self.source, nw.DataFrame):
            return None
        if self.device is HOST:
            return self.source if self.source.dtype.kind in "biuf" else None
        return (
            None if self.device.xp.isdtype(self.source.dtype, "complex floating") else self.source
        )

    @property
    def has_numbers(self) -> bool:
        """Whether any column is held as numbers, and not as strings that spell them."""
        if isinstance(self.source, nw.DataFrame):
            return any(dtype.is_numeric() for dtype in self.source.schema.values())
        if self.device is not HOST or self.source.dtype.kind != "O":
            return self.numeric_array is not None
        return any(isinstance(c, numbers.Real) and c == c for c in self.source.flat)

    def column(self, position: int) -> Any:
        """Return the column as a Narwhals series or a 1-D array."""
        if isinstance(self.source, nw.DataFrame):
            return self.source.get_column(self._labels[position])
        return self.source[:, position]

    def of_rows(self, rows: slice) -> Table:
        is_whole = rows.stop - rows.start == self.n_rows
        return self if is_whole else Table(self.device, self.source[rows, :], self.names)

    def holds_numbers(self, position: int) -> bool:
        """Whether the type of a column says that its cells are `Numbers`."""
        if isinstance(self.source, nw.DataFrame):
            return holds_numbers(self.column(position))
        return self.numeric_array is not None

    def as_sparse(self, positions: Sequence[int] | None = None) -> Sparse | None:
        """Return these columns, or all, as a sparse matrix, if pandas stores each of them so."""
        if not (isinstance(self.source, nw.DataFrame) and self.source.implementation.is_pandas()):
            return None
        frame, arrays = self.source.to_native(), []
        for position in range(self.width) if positions is None else positions:
            array = frame[self._labels[position]].array
            is_sparse = holds_sparse_numbers(array) and not is_missing(array.fill_value)
            if not is_sparse or array.fill_value or np.isnan(array.sp_values).any():
                return None
            arrays.append(array)
        if not arrays:
            return None
        from scipy.sparse import csc_array

        values = np.concatenate([array.sp_values for array in arrays])
        rows = np.concatenate([array.sp_index.indices for array in arrays])
        offsets = np.cumsum([0, *(array.npoints for array in arrays)])
        return Sparse.read(
            csc_array((values, rows, offsets), (self.n_rows, len(arrays))), HOST, "X"
        )

    def cells(self, position: int, name: str) -> Cells:
        return from_column(name, self.column(position), self.device)

    def as_objects(self, position: int) -> list[Any] | None:
        """Return a column of a small table as Python values, or None if there is no quick way.

        With only a few rows, asking a data frame for a column and its type costs more than all the
        rest of a prediction.
        """
        if self.device is not HOST or self.n_rows > FEW_ROWS:
            return None
        if not isinstance(self.source, nw.DataFrame):
            return list(self.source[:, position].tolist()) if self.source.dtype == object else None
        if self.source.implementation.is_polars():
            column = self.source.to_native().to_series(position)
            return None if column.dtype.is_temporal() else list(column.to_list())
        return None if self._objects is None else list(self._objects[:, position])

    @cached_property
    def _objects(self) -> HostArray | None:
        if self.source.implementation.is_pandas() and self.n_rows * self.width <= FEW_CELLS:
            # A column that no rule tests may hold a value that Python cannot represent, such as a
            # date after the year 9999.
            with suppress(ValueError, OverflowError, NotImplementedError):
                return np.asarray(self.source.to_native().to_numpy(dtype=object))
        return None

    @cached_property
    def _labels(self) -> list[Any]:
        return list(self.source.columns)


class Layout(NamedTuple):
    """The kind of an input and its columns, which all its partitions must share."""

    kind: Literal["documents", "sparse", "table"]
    width: int = 0
    names: list[str] | None = None

    @classmethod
    def of(cls, data: Documents | Sparse | Table) -> Layout:
        if isinstance(data, Documents):
            return cls("documents")
        if isinstance(data, Sparse):
            return cls("sparse", data.width)
        return cls("table", data.width, data.names)


def read_input(X: Any) -> Documents | Sparse | Table:
    if is_partitioned(X):
        raise InputError(
            "Only a classifier's fit, predict and predict_proba take a Dask collection. "
            "Here, pass X.compute() or a part of it."
        )
    device = device_of(X)
    if hasattr(type(X), "tocsr"):
        with device.active():
            return Sparse.read(X, device, "X")
    if device is not HOST:
        return _from_array(X, device)
    if isinstance(X, str | bytes):
        decoded = ".decode()" * isinstance(X, bytes)
        raise InputError(
            f"X is a single string. Pass a list of documents, such as [text{decoded}]."
        )
    if isinstance(X, Sequence):
        return _from_sequence(X)
    if nw.dependencies.is_pandas_like_dataframe(X):
        require_distinct("The column names of X", list(map(str, X.columns.tolist())))
    try:
        wrapped = nw.from_native(X, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"The column names of X must be distinct. {error}") from error
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, nw.DataFrame):
        return Table(HOST, wrapped, _names(wrapped.columns))
    if isinstance(wrapped, nw.Series):
        return read_documents(wrapped)
    return _from_array(X, HOST)


def read_documents(cells: Sequence[Any] | nw.Series[Any]) -> Documents:
    if isinstance(cells, nw.Series):
        if len(cells) >= ROWS_AS_STRINGS and holds_utf8(cells) and _has_pyarrow():
            # A pandas 2 series has no Arrow stream, so PyArrow would make a chunk of each string.
            is_pandas = cells.implementation.is_pandas_like()
            return ArrowDocuments(cells.to_arrow() if is_pandas else cells.to_native())
        cells = cells.to_list()
    if set(map(type, cells)) <= {str}:
        return Documents(cells if isinstance(cells, list) else list(cells))
    for row, cell in enumerate(cells):
        if isinstance(cell, bytes | bytearray):
            raise InputError(
                f"X[{row}] is bytes, but a document must be a string. Decode the documents, as "
                "with [text.decode('utf-8') for text in X], or give load_files an encoding."
            )
        if not isinstance(cell, str) and not is_missing(cell):
            raise InputError(
                f"X has one dimension, so it must hold documents, but X[{row}] is of type "
                f"{type(cell).__name__}, not a string. {_RESHAPE}"
            )
    return Documents([cell if isinstance(cell, str) else "" for cell in cells])


def as_documents(device: Device, name: str, cells: Cells) -> Documents:
    """Read a table's column as documents. A column of numbers is accepted only if it is empty."""
    if isinstance(cells, Numbers):
        require_blank(device, name, cells, "text")
        return read_documents([None] * cells.values.shape[0])
    return read_documents(cells.spread(list(map(str, cells.values)), None, object).tolist())


@cache
def _has_pyarrow() -> bool:
    """PyArrow is optional, so the installed version may be too old, or may fail to load."""
    try:
        import pyarrow
    except ImportError:
        return False
    return int(pyarrow.__version__.partition(".")[0]) >= OLDEST_PYARROW


def holds_utf8(column: nw.Series[Any]) -> bool:
    """Whether a column keeps strings as Arrow does. pandas may keep Python objects instead."""
    if column.dtype != nw.String:
        return False
    native = column.to_native()
    return not column.implementation.is_pandas_like() or "pyarrow" in getattr(
        native.dtype, "storage", ""
    )


def require_distinct(what: str, names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise InputError(f"{what} must be distinct, but {name!r} occurs {count} times.")


def _names(labels: Sequence[Any]) -> list[str] | None:
    """Return the column names, or None if pandas only numbered the columns in order."""
    numbered = all(isinstance(label, numbers.Integral) for label in labels)
    if numbered and sorted(labels) == list(range(len(labels))):
        return None if list(labels) == sorted(labels) else [f"x{label}" for label in labels]
    return [str(label) for label in labels]


def _from_sequence(rows: Sequence[Any]) -> Documents | Table:
    if not rows or not isinstance(rows[0], list | tuple | np.ndarray):
        return read_documents(rows)
    for number, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != len(rows[0]):
            raise InputError(f"X[{number}] is not a row of {len(rows[0])} values, as X[0] is.")
    return _table(np.array(rows, dtype=object), HOST)


def _from_array(X: Any, device: Device) -> Documents | Table:
    if device is not HOST:
        return _table(X, device)
    array = np.asarray(X)
    if array.ndim == 0:
        raise InputError(
            f"X must be a list of documents, a matrix, an array or a table, not {type(X).__name__}."
        )
    if array.ndim == 1 and array.dtype.kind in "OUTS":
        return _from_sequence(array.tolist())
    if np.ma.is_masked(X):
        array = np.where(X.mask, np.array(None), array)
    return _table(array, HOST)


def _table(array: Array, device: Device) -> Table:
    if array.ndim != 2:
        raise InputError(f"Expected a 2D array, but X has shape {array.shape}. {_RESHAPE}")
    return Table(device, array)
