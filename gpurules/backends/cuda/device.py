"""A device that runs the CUDA kernels: what it must offer, and the checks before a launch."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.backends.contract import Jobs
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


class Lines(NamedTuple):
    """The rows of each line."""

    masks: Array
    n_words: int
    table: Array
    width: int
    n_groups: int
    n_lines: int

    @classmethod
    def of(cls, masks: Array, jobs: Jobs, table: Array) -> "Lines":
        """``table`` is that of the jobs, on the device."""
        n_jobs, width = jobs.table.shape
        return cls(masks, masks.shape[1], table, width, jobs.n_groups, n_jobs * jobs.n_groups)

    def grid(self, device: CudaDevice) -> int:
        """For ``for_each_word`` in masks.cu."""
        return device.grid_for(self.n_lines * 32 * -(-self.n_words // 32))


class Amounts(NamedTuple):
    """What a row adds to a line: its four sums in the line's output or, with none, its weight."""

    weights: Array
    derived: Array
    n_outputs: int
    output_of: Array

    @property
    def n_sums(self) -> int:
        return 4 if self.n_outputs else 1


class Touched(NamedTuple):
    """Where a batch has left counts: see ``for_each_touched`` in count.cu."""

    entries: Array
    pieces: Array
    capacity: int
    sizes: Array
    """int64 ``[lines + 1, 3]``: see ``Size`` in count.cu."""
    subwarp: int
