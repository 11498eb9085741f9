"""Reads the numeric columns of a table where they are worked on, which may take an upload.

Columns travel to a GPU in their stored type, and are widened to float64 there.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HOST, Array, HostArray
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding.inputs import Table
from gpurules.encoding.inputs.cells import Numbers, from_array, from_column, is_portable
from gpurules.encoding.placement import Result, Site, on_gpu_or_host

LARGEST_CHUNK = 2**27  # bytes
_AS_A_BYTE_OF_TEXT = 8
"""This many bytes of a table take the host about as long as one byte of text."""
_CELLS_A_CACHE_LINE = 16
"""Picking one cell out of a row costs the host about as much as uploading this many."""
_ROWS_A_BLOCK = 2**12


def work_on_table(
    work: Callable[[Site], Result],
    table: Table,
    n_numeric: int,
    bytes_needed: int,
    hardware: Hardware,
) -> Result:
    """Call `on_gpu_or_host` for work on ``n_numeric`` columns of a table."""
    if not (n_numeric and table.n_rows):
        return work(Site(table.device))
    array = table.numeric_array if table.device is HOST else None
    n_bytes = n_numeric * table.n_rows * (8 if array is None else array.itemsize)
    return on_gpu_or_host(work, hardware, n_bytes // _AS_A_BYTE_OF_TEXT, bytes_needed, table.device)


def numeric_columns(site: Site, table: Table, positions: Sequence[int]) -> Iterator[Numbers]:
    """Read these columns onto the site as they are asked for, within half of its spare memory."""
    device, array = site.device, table.numeric_array
    size, by_rows = 0, array is not None and table.device is HOST and _lies_by_rows(array)
    if by_rows and device is HOST and len(positions) > 1 and table.n_rows > _ROWS_A_BLOCK:
        for column in _transposed(table.source, positions):
            yield _numeric(from_array("", column, HOST))
        return
    if by_rows and device is not HOST and array is not None:
        size = min(len(positions), site.spare_bytes // 4 // array[:, 0].nbytes)
    if size * _CELLS_A_CACHE_LINE < table.width:
        for position in positions:
            yield _numeric(from_column("", table.column(position), table.device, device))
        return
    for first in range(0, len(positions), size):
        columns = _uploaded_by_rows(site, table.source, positions[first : first + size])
        for position in range(columns.shape[1]):
            yield _numeric(from_array("", columns[:, position], device))
        del columns


def _transposed(array: HostArray, positions: Sequence[int]) -> HostArray:
    """Copy out some columns a block of rows at a time, so that each cache line is read once."""
    columns = np.empty((len(positions), len(array)), array.dtype)
    for rows in bits.row_slices(len(array), _ROWS_A_BLOCK):
        for column, position in zip(columns, positions, strict=True):
            column[rows] = array[rows, position]
    return columns


def _uploaded_by_rows(site: Site, array: HostArray, positions: Sequence[int]) -> Array:
    """Upload whole rows, a chunk at a time, and let the GPU pick out the columns."""
    device, xp = site.device, site.device.xp
    step = max(min(LARGEST_CHUNK, site.spare_bytes // 8) // array[0].nbytes, 1)
    wanted = device.upload(np.array(positions, np.int64))
    columns = device.zeros((len(array), len(positions)), getattr(xp, array.dtype.name))
    for first in range(0, len(array), step):
        rows = slice(first, min(first + step, len(array)))
        columns[rows, :] = xp.take(device.upload(array[rows]), wanted, axis=1)
    return columns


def _lies_by_rows(array: HostArray) -> bool:
    return is_portable(array) and abs(array.strides[1]) < abs(array.strides[0])


def _numeric(cells: object) -> Numbers:
    assert isinstance(cells, Numbers)
    return cells
