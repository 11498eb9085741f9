"""A device that runs the CUDA kernels: what it must offer, and the checks before a launch."""

import operator
from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any

import numpy as np

from gpurules.backends.cuda.source import Parameter, Tuning, signatures, source
from gpurules.backends.device import Array, Device, HostArray

WAVES = 4  # a grid may fill the device this many times over, which evens out unequal blocks


class CudaDevice(Device, ABC):
    tuning = Tuning()

    @property
    @abstractmethod
    def description(self) -> str:
        """The hardware, in words."""

    @property
    @abstractmethod
    def n_multiprocessors(self) -> int: ...

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def is_plain(self, array: object, dtype: type[Any]) -> bool:
        """Whether this is a C-contiguous array of that type, on this device."""

    @abstractmethod
    def start(self, kernel: str, n_blocks: int, arguments: tuple[Any, ...]) -> None:
        """Queue a kernel whose arguments have been checked, and return without waiting."""

    def launch(self, kernel: str, n_blocks: int, *arguments: Array | float) -> None:
        """Run a kernel on blocks of ``tuning.block_size`` threads.

        CuPy checks nothing about a kernel's arguments, so a mistake would read or write the
        wrong memory. Numbers get their declared type here, and are refused if they do not fit.
        """
        parameters = signatures(source(self.tuning))[kernel]
        if len(arguments) != len(parameters):
            raise TypeError(f"{kernel} takes {len(parameters)} arguments, not {len(arguments)}")
        if n_blocks >= 2**31:
            raise OverflowError(f"{kernel} cannot run on {n_blocks} blocks")
        checked = [self._checked(kernel, *pair) for pair in zip(parameters, arguments, strict=True)]
        if n_blocks:
            self.start(kernel, n_blocks, tuple(checked))

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.xp.empty(shape, dtype=dtype, device=self.place)

    def blocks_for(self, n_threads: int) -> int:
        return -(-n_threads // self.tuning.block_size)

    def grid_for(self, n_threads: int) -> int:
        """Blocks for a kernel that strides over its work."""
        return min(self.blocks_for(n_threads), WAVES * self.resident_blocks)

    def stretches(self, length: int) -> int:
        return -(-length // self.tuning.stretch)

    def upload_tables(self, *tables: HostArray) -> list[Array]:
        """Several tables as flat int32 arrays, by one upload."""
        whole = self.upload(np.concatenate([table.ravel() for table in tables], dtype=np.int32))
        bounds = np.cumsum([0, *(table.size for table in tables)]).tolist()
        return [whole[start:stop] for start, stop in pairwise(bounds)]

    @property
    def resident_blocks(self) -> int:
        """How many blocks fill the device."""
        return self.n_multiprocessors * self.tuning.resident_blocks

    def _checked(self, kernel: str, parameter: Parameter, value: Any) -> Any:
        name, _, dtype, is_array = parameter
        if not is_array:
            return dtype(value if dtype is np.float64 else operator.index(value))
        if not self.is_plain(value, dtype):
            raise TypeError(
                f"{name} of {kernel} must be a contiguous {dtype.__name__} array on {self.place}"
            )
        return value
