"""What it takes to launch the kernels: the device, a queue of work, and their common arguments.

A *line* is one group of one job.
"""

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

WAVES = 4
"""A grid may fill the device this many times over, which evens out unequal blocks."""


class CudaDevice(Device, ABC):
    """A device that runs the kernels. `CupyDevice` is the real one, and the tests emulate one."""

    tuning = Tuning()

    @property
    @abstractmethod
    def description(self) -> str:
        """The name of the hardware, for messages."""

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

        CuPy checks nothing about a kernel's arguments, so a mistake would read or write the wrong
        memory. Numbers get their declared type here, and are refused if they do not fit. Checking
        arrays takes longer than launching, so they are checked only at a kernel's first launch in
        each fit.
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
        """Check the arrays among the arguments, and return the kernel's parameters."""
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
        """The number of blocks for a kernel that loops over its work with a grid stride."""
        return min(self.blocks_for(n_threads), WAVES * self.resident_blocks)

    def stretches(self, length: int) -> int:
        return -(-length // self.tuning.stretch)

    def upload_tables(self, *tables: HostArray) -> list[Array]:
        """Upload several tables at once, as flat int32 arrays. A float64 takes two elements."""
        flat = [t.ravel().view(np.int32) if t.dtype == np.float64 else t.ravel() for t in tables]
        # Each table starts at an even index, since a double must be aligned.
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
    """Work that is put off until the next operation, so that all the tables take one upload."""

    def __init__(self, device: CudaDevice) -> None:
        self._device = device
        self._waiting: list[tuple[Callable[..., None], tuple[HostArray, ...]]] = []

    def add(self, work: Callable[..., None], *tables: HostArray) -> None:
        """Queue a call of ``work``, which will get the tables once they are on the device."""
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
    """The arguments from which a kernel finds the rows of each line."""

    masks: Array
    n_words: int
    table: Array
    width: int
    n_groups: int
    n_lines: int

    @classmethod
    def of(cls, masks: Array, jobs: Jobs, table: Array) -> "Lines":
        """``table`` is the jobs' table, already on the device."""
        n_jobs, width = jobs.table.shape
        return cls(masks, masks.shape[1], table, width, jobs.n_groups, n_jobs * jobs.n_groups)

    def grid(self, device: CudaDevice) -> int:
        """The number of blocks for a kernel that uses ``for_each_word`` in masks.cu."""
        return device.grid_for(self.n_lines * 32 * -(-self.n_words // 32))


class Amounts(NamedTuple):
    """What a row adds to a line: its four sums in the line's output, or else just its weight."""

    weights: Array
    derived: Array
    n_outputs: int
    output_of: Array

    @property
    def n_sums(self) -> int:
        return 4 if self.n_outputs else 1


class Touched(NamedTuple):
    """The arguments from which ``for_each_touched`` in count.cu finds a batch's non-zero counts."""

    entries: Array
    pieces: Array
    capacity: int
    sizes: Array
    """int64 ``[lines + 1, 3]``: see ``Size`` in count.cu."""
    subwarp: int
