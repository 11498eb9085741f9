"""A GPU through CuPy. No other module calls CuPy, and importing this one imports it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any, Self

import array_api_compat.cupy
import cupy
import numpy as np

from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.cuda.source import COMPILER_OPTIONS, Tuning, source
from gpurules.backends.device import Array, HostArray
from gpurules.errors import BackendError

# `cupy.asarray` does not wait for the GPU, but copies through pinned memory of the array's size.
LARGEST_STAGED_UPLOAD = 2**24


class CupyDevice(CudaDevice):
    xp = array_api_compat.cupy

    def __init__(self, number: int | None = None) -> None:
        """The GPU of that number, or the current one."""
        n_gpus = cupy.cuda.runtime.getDeviceCount()
        if number is not None and number >= n_gpus:
            raise BackendError(f"there is no GPU {number}: CUDA finds {n_gpus}, numbered from 0")
        self.place = cupy.cuda.Device(number)

    @classmethod
    def holding(cls, data: Any) -> Self:
        """The GPU that a CuPy array or sparse matrix is on."""
        array = data if isinstance(data, cupy.ndarray) else data.data
        return cls(array.device.id)

    @property
    def description(self) -> str:
        name = cupy.cuda.runtime.getDeviceProperties(self.place.id)["name"].decode()
        return f"CuPy {cupy.__version__} on {name}"

    @cached_property
    def n_multiprocessors(self) -> int:
        return int(self.place.attributes["MultiProcessorCount"])

    @contextmanager
    def active(self) -> Iterator[None]:
        # CuPy creates arrays on the current GPU, whatever their ``device=`` says.
        with self.place:
            try:
                yield
            except cupy.cuda.memory.OutOfMemoryError as error:
                raise BackendError(
                    f"GPU {self.place.id} has {self.free_bytes():,} bytes free: {error}"
                ) from error

    def free_bytes(self) -> int:
        with self.place:
            pool = cupy.get_default_memory_pool()
            free = self.place.mem_info[0] + pool.free_bytes()
            limit = pool.get_limit()
            return int(min(free, limit - pool.used_bytes()) if limit else free)

    def upload(self, array: HostArray) -> Array:
        with self.place:
            if array.nbytes <= LARGEST_STAGED_UPLOAD:
                return cupy.asarray(array, order="C")
            result = cupy.empty(array.shape, array.dtype)
            result.set(np.ascontiguousarray(array))
            return result

    def download(self, array: Array) -> HostArray:
        result: HostArray = cupy.asnumpy(array)
        return result

    def scatter_add(self, target: Array, index: Array, values: Array) -> None:
        if target.dtype == np.int64:  # CUDA's own atomic is unsigned, and gives the same bits
            target, values = target.view(np.uint64), values.astype(np.uint64)
        cupy.add.at(target, index, values)

    def scatter_max(self, target: Array, index: Array, values: Array) -> None:
        cupy.maximum.at(target, index, values)

    def is_plain(self, array: object, dtype: type[Any]) -> bool:
        return (
            isinstance(array, cupy.ndarray)
            and array.dtype == dtype
            and array.flags.c_contiguous
            and array.device == self.place
        )

    def start(self, kernel: str, n_blocks: int, arguments: tuple[Any, ...]) -> None:
        with self.place:
            function = _function(self.tuning, self.place.id, kernel)
            function((n_blocks,), (self.tuning.block_size,), arguments)


@cache
def _module(tuning: Tuning, number: int) -> Any:
    """The kernels for one GPU. CuPy compiles them on first use, and keeps the result on disk."""
    return cupy.RawModule(code=source(tuning), options=COMPILER_OPTIONS)


@cache
def _function(tuning: Tuning, number: int, kernel: str) -> Any:
    return _module(tuning, number).get_function(kernel)
