"""A device that runs the CUDA kernels: what it must offer, and the checks before a launch."""

import operator
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.backends.cuda.source import Parameter, Tuning, signatures, source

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

    def launch(self, kernel: str, n_blocks: int, *arguments: Array) -> None:
        """Run a kernel on blocks of ``tuning.block_size`` threads.

        CuPy checks nothing about a kernel's arguments, so a mistake would read or write the
        wrong memory. Numbers get their declared type here, and are refused if they do not fit.
        Arrays are checked at a kernel's first launch by this object, which is to say once a fit:
        checking them takes longer than launching.
        """
        parameters = self._checked.get(kernel) or self.check(kernel, arguments)
        if len(arguments) != len(parameters):
            raise TypeError(f"{kernel} takes {len(parameters)} arguments, not {len(arguments)}")
        if n_blocks >= 2**31:
            raise OverflowError(f"{kernel} cannot run on {n_blocks} blocks")
        typed = [
            value if is_array else dtype(value if dtype is np.float64 else operator.index(value))
            for (_, _, dtype, is_array), value in zip(parameters, arguments, strict=True)
        ]
        if n_blocks:
            self.start(kernel, n_blocks, tuple(typed))

    def check(self, kernel: str, arguments: tuple[Any, ...]) -> list[Parameter]:
        """The kernel's parameters, if the arrays among the arguments suit them."""
        parameters = signatures(source(self.tuning))[kernel]
        for (name, _, dtype, is_array), value in zip(parameters, arguments, strict=False):
            if is_array and not self.is_plain(value, dtype):
                wanted = f"a contiguous {dtype.__name__} array on {self.place}"
                raise TypeError(f"{name} of {kernel} must be {wanted}")
        self._checked[kernel] = parameters
        return parameters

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
        """Several tables as flat int32 arrays, by one upload. A float64 takes two places."""
        flat = [t.ravel().view(np.int32) if t.dtype == np.float64 else t.ravel() for t in tables]
        # Each starts at an even place, since a double must be aligned.
        whole, parts, start = np.zeros(sum(t.size + 1 for t in flat), np.int32), [], 0
        for table in flat:
            parts.append(slice(start, start + table.size))
            whole[parts[-1]] = table
            start += table.size + table.size % 2
        on_device = self.upload(whole)
        return [on_device[part] for part in parts]

    @property
    def resident_blocks(self) -> int:
        """How many blocks fill the device."""
        return self.n_multiprocessors * self.tuning.resident_blocks

    @cached_property
    def _checked(self) -> dict[str, list[Parameter]]:
        return {}
