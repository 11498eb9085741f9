"""The numeric columns of a table on the host, read on a GPU. They travel in their own type."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding.inputs import Table
from gpurules.encoding.inputs.cells import Numbers, from_array, from_column, is_portable
from gpurules.errors import BackendError

Result = TypeVar("Result")

LARGEST_CHUNK = 2**27  # bytes
_AS_A_BYTE_OF_TEXT = 8
"""So many bytes of a table are about as much work for the host."""
_CELLS_A_CACHE_LINE = 16
"""To pick one column out of rows costs the host about as much as to upload so many."""


class Place(NamedTuple):
    """Where the numeric columns of a table are worked on."""

    device: Device
    spare_bytes: int = 0
    """What a GPU has beyond the least that the work needs."""

    def numbers(self, table: Table, positions: Sequence[int]) -> Iterator[Numbers]:
        """These columns, read as they are asked for. They may hold half of the spare bytes."""
        device, array = self.device, table.numeric_array
        size = 0
        if device is not table.device and array is not None and _lies_by_rows(array):
            size = min(len(positions), self.spare_bytes // 4 // array[:, 0].nbytes)
        if size * _CELLS_A_CACHE_LINE < table.width:
            for position in positions:
                yield _numeric(from_column("", table.column(position), table.device, device))
            return
        for first in range(0, len(positions), size):
            columns = self._uploaded(table.source, positions[first : first + size])
            for position in range(columns.shape[1]):
                yield _numeric(from_array("", columns[:, position], device))
            del columns

    def _uploaded(self, array: HostArray, positions: Sequence[int]) -> Array:
        """Whole rows go up, a chunk at a time, and the GPU picks out the columns."""
        device, xp = self.device, self.device.xp
        step = max(min(LARGEST_CHUNK, self.spare_bytes // 8) // array[0].nbytes, 1)
        wanted = device.upload(np.array(positions, np.int64))
        columns = device.zeros((len(array), len(positions)), getattr(xp, array.dtype.name))
        for first in range(0, len(array), step):
            rows = slice(first, min(first + step, len(array)))
            columns[rows, :] = xp.take(device.upload(array[rows]), wanted, axis=1)
        return columns


def where_best(
    work: Callable[[Place], Result],
    table: Table,
    n_numeric: int,
    bytes_needed: int,
    hardware: Hardware,
) -> Result:
    """Work on ``n_numeric`` columns of a table, on the GPU that holds it or that suits it.

    If the table is on the host, so is the work where the GPU has too little memory for it.
    """
    device = table.device
    if not (n_numeric and table.n_rows):
        return work(Place(device))
    if device is HOST:
        array = table.numeric_array
        cell_bytes = 8 if array is None else array.itemsize
        device = hardware.device_for(n_numeric * table.n_rows * cell_bytes // _AS_A_BYTE_OF_TEXT)
    if device is HOST:
        return work(Place(HOST))
    spare_bytes = hardware.room_on(device) - bytes_needed
    if table.device is not HOST:
        return work(Place(device, max(spare_bytes, 0)))
    if spare_bytes >= 0:
        try:
            with device.active():
                return work(Place(device, spare_bytes))
        except BackendError:  # Something else has taken the memory since.
            pass
    return work(Place(HOST))


def _lies_by_rows(array: HostArray) -> bool:
    return is_portable(array) and abs(array.strides[1]) < abs(array.strides[0])


def _numeric(cells: object) -> Numbers:
    assert isinstance(cells, Numbers)
    return cells
