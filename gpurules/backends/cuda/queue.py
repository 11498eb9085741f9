"""Work that waits for the next operation, so that all their tables take one upload."""

from collections.abc import Callable
from itertools import islice

from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.cuda.device import CudaDevice


class Queue:
    def __init__(self, device: CudaDevice) -> None:
        self._device = device
        self._waiting: list[tuple[Callable[..., None], tuple[HostArray, ...]]] = []

    def add(self, work: Callable[..., None], *tables: HostArray) -> None:
        """``work`` will be called with the tables on the device."""
        self._waiting.append((work, tables))

    def run(self, *tables: HostArray) -> list[Array]:
        """Do all the work in order, and return these further tables on the device."""
        waiting, self._waiting = self._waiting, []
        earlier = [table for _, its_tables in waiting for table in its_tables]
        if not (earlier or tables):
            return []
        on_device = iter(self._device.upload_tables(*earlier, *tables))
        for work, its_tables in waiting:
            work(*islice(on_device, len(its_tables)))
        return list(on_device)

    def clear(self) -> None:
        self._waiting.clear()
