"""A sparse matrix on the host or on a GPU. The user's arrays are never written to."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.errors import InputError

HOST_BLOCK = 1 << 16
"""A block of this many entries stays in the processor's cache."""
GPU_BLOCK = 1 << 27
"""A GPU is waited for after each block, so its blocks are large."""


@dataclass(frozen=True)
class Sparse:
    """A matrix in CSR form, as the user stored it. Entries may be unsorted, repeated or zero."""

    device: Device
    offsets: Array
    indices: Array
    data: Array
    width: int
    is_canonical: bool = False

    @classmethod
    def read(cls, matrix: Any, device: Device, name: str) -> "Sparse":
        xp = device.xp
        if len(matrix.shape) != 2:
            raise InputError(f"{name} is a sparse array of shape {matrix.shape}, not a matrix.")
        rows = matrix if matrix.format == "csr" else matrix.tocsr()
        offsets = xp.astype(rows.indptr, xp.int64)
        end = int(device.download(offsets[-1:])[0])
        data = rows.data[:end]
        if xp.isdtype(data.dtype, "complex floating"):
            raise InputError(f"Complex data not supported in {name}.")
        if xp.isdtype(data.dtype, "real floating") and holds(device, xp.any(xp.isnan(data))):
            raise InputError(
                f"The sparse matrix {name} contains NaN, which is neither present nor absent."
            )
        return cls(device, offsets, rows.indices[:end], data, int(matrix.shape[1]))

    @property
    def n_rows(self) -> int:
        return int(self.offsets.shape[0]) - 1

    def of_rows(self, rows: slice) -> "Sparse":
        if rows.stop - rows.start == self.n_rows:
            return self
        first, stop = (int(self.offsets[row]) for row in (rows.start, rows.stop))
        return self._part(rows, slice(first, stop))

    def restricted(self, wanted: Array) -> "Sparse":
        """Keep the entries of the columns for which the boolean array ``wanted`` is true."""
        return self._keeping(self.device.xp.take(wanted, self.indices))

    def entries_in(self, columns: HostArray) -> tuple[HostArray, HostArray, HostArray]:
        """Return the rows, places in ``columns`` and values of a few sorted columns' entries."""
        device, xp, wanted = self.device, self.device.xp, self.device.upload(columns)
        indices = xp.astype(self.indices, xp.int64)
        is_wanted = xp.take(wanted, xp.searchsorted(wanted[:-1], indices)) == indices
        kept = self._keeping(is_wanted).canonical()
        rows, indices, values = map(device.download, (kept.rows(), kept.indices, kept.data))
        return rows, np.searchsorted(columns, indices), values.astype(np.float64)

    def dense_columns(self, columns: HostArray) -> HostArray:
        """Return a few sorted columns as a dense array on the host."""
        rows, places, values = self.entries_in(columns)
        dense = np.zeros((self.n_rows, len(columns)), order="F")
        dense[rows, places] = values
        return dense

    def canonical(self) -> "Sparse":
        """Add up repeated entries and drop zeros. The arrays are copied only if there are any."""
        if self.is_canonical:
            return self
        matrix = self._summed() if self._has_repeats() else self
        non_zero = self.device.xp.astype(matrix.data, self.device.xp.bool, copy=False)
        if not holds(self.device, self.device.xp.all(non_zero)):
            matrix = matrix._keeping(non_zero)
        return replace(matrix, is_canonical=True)

    def rows(self) -> Array:
        """Return the row of each entry."""
        # A running sum over the entries would overflow, since CuPy counts it in 32 bits.
        lengths = self.offsets[1:] - self.offsets[:-1]
        return self.device.xp.repeat(self.device.arange(self.n_rows), lengths)

    def items(self) -> Array:
        """Return the column indices as contiguous int32.

        Kernels trust them, so they are checked.
        """
        xp = self.device.xp
        if self.width >= 2**31:
            raise InputError(f"X has {self.width:,} columns; the limit is {2**31 - 1:,}.")
        indices = self.indices
        if indices.shape[0] and holds(
            self.device, (xp.min(indices) < 0) | (xp.max(indices) >= self.width)
        ):
            raise InputError("The sparse matrix X is damaged: a column index is out of range.")
        strided = hasattr(indices, "flags") and not indices.flags.c_contiguous
        return xp.astype(indices, xp.int32, copy=strided)

    def _keeping(self, keep: Array) -> "Sparse":
        xp = self.device.xp
        (entry,) = xp.nonzero(keep)
        offsets = xp.astype(xp.searchsorted(entry, self.offsets), xp.int64)
        indices, data = xp.take(self.indices, entry), xp.take(self.data, entry)
        return Sparse(self.device, offsets, indices, data, self.width)

    def _keys(self) -> Array:
        return self.rows() * self.width + self.device.xp.astype(self.indices, self.device.xp.int64)

    def _has_repeats(self) -> bool:
        blocks = row_blocks(self.device, self.offsets, self.indices.shape[0])
        return any(self._part(*block)._has_equal_keys() for block in blocks)

    def _part(self, rows: slice, entries: slice) -> "Sparse":
        offsets = self.offsets[rows.start : rows.stop + 1] - entries.start
        return Sparse(self.device, offsets, self.indices[entries], self.data[entries], self.width)

    def _has_equal_keys(self) -> bool:
        """Whether a row has a column twice. Rows that are sorted need no sort to tell."""
        device, xp = self.device, self.device.xp
        n_entries = self.indices.shape[0]
        if n_entries < 2:
            return False
        # Rows are sorted if the indices fall only where a row starts.
        (fall,) = xp.nonzero(self.indices[1:] <= self.indices[:-1])
        if fall.shape[0] < self.n_rows:
            next_start = xp.take(self.offsets, xp.searchsorted(self.offsets, fall + 1))
            if holds(device, xp.all(next_start == fall + 1)):
                return False
        narrowest = xp.int32 if self.n_rows * self.width < 2**31 else xp.int64
        keys = xp.sort(xp.astype(self._keys(), narrowest, copy=False), stable=False)
        return holds(device, xp.any(keys[1:] == keys[:-1]))

    def _summed(self) -> "Sparse":
        device, xp = self.device, self.device.xp
        keys = self._keys()
        order = xp.argsort(keys, stable=True)
        keys, data = xp.take(keys, order), xp.astype(xp.take(self.data, order), xp.float64)
        # A segmented scan leaves each sum in the last of its entries. It adds in the same order on
        # every device, so the sums are rounded alike.
        step = 1
        while step < keys.shape[0] and holds(device, xp.any(same := keys[step:] == keys[:-step])):
            data = xp.concat([data[:step], data[step:] + xp.where(same, data[:-step], 0.0)])
            step *= 2
        last = xp.concat([keys[1:] != keys[:-1], device.full(1, True, xp.bool)])
        ordered = Sparse(device, self.offsets, xp.take(self.indices, order), data, self.width)
        return ordered._keeping(last)


def holds(device: Device, truth: Array) -> bool:
    """Download a 0-d boolean array."""
    return bool(device.download(truth))


def row_blocks(device: Device, offsets: Array, n_entries: int) -> list[tuple[slice, slice]]:
    """Split a matrix into blocks of whole rows, and return each block's rows and entries.

    Working block by block needs little memory beside the matrix.
    """
    xp, n_rows = device.xp, offsets.shape[0] - 1
    size = HOST_BLOCK if device is HOST else GPU_BLOCK
    if n_entries <= size:
        return [(slice(0, n_rows), slice(0, n_entries))]
    inner = xp.searchsorted(offsets, device.upload(np.arange(size, n_entries, size)))
    rows = [0, *device.download(inner).tolist(), n_rows]
    entries = [0, *device.download(xp.take(offsets, inner)).tolist(), n_entries]
    pairs = zip(itertools.pairwise(rows), itertools.pairwise(entries), strict=True)
    return [(slice(first, stop), slice(*within)) for (first, stop), within in pairs if first < stop]
