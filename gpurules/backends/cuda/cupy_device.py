"""A GPU through CuPy. No other module calls CuPy, and importing this one imports it."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import array_api_compat.cupy
import cupy
import numpy as np

from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.cuda.source import COMPILER_OPTIONS, source
from gpurules.errors import BackendError

OLDEST_CUPY = "14.1.0"
"""This is the first version whose `repeat` takes an array of counts."""
# `cupy.asarray` does not wait for the GPU, but copies through pinned memory of the array's size.
LARGEST_STAGED_UPLOAD = 2**24


class CupyDevice(CudaDevice):
    xp = array_api_compat.cupy

    def __init__(self, number: int | None = None) -> None:
        """Use the GPU of that number, or the current one."""
        if np.lib.NumpyVersion(cupy.__version__) < OLDEST_CUPY:
            raise BackendError(
                f"gpurules needs CuPy {OLDEST_CUPY} or later, not {cupy.__version__}"
            )
        _do_without_an_unwritable_cache()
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
            # CuPy's error is a subclass of MemoryError, and RMM raises a plain one.
            except MemoryError as error:
                raise BackendError(
                    f"GPU {self.place.id} has {self.free_bytes():,} bytes free: {error}"
                ) from error

    def free_bytes(self) -> int:
        with self.place:
            allocate, (free, total) = cupy.cuda.get_allocator(), self.place.mem_info
            pool = getattr(allocate, "__self__", None)
            if not isinstance(pool, cupy.cuda.MemoryPool):
                # Another library's pool, such as RMM's, keeps memory that CUDA counts as taken.
                # Asking only for more than CUDA has left cannot make that pool grow.
                return _largest_block(allocate, free, total - free)
            free, limit = free + pool.free_bytes(), pool.get_limit()
            return int(min(free, limit - pool.used_bytes()) if limit else free)

    def upload(self, array: HostArray) -> Array:
        with self.place:
            if array.nbytes <= LARGEST_STAGED_UPLOAD:
                # With unified memory CuPy shares the array, and kernels write to some uploads.
                return cupy.asarray(np.array(array, order="C"))
            result = cupy.empty(array.shape, array.dtype)
            result.set(np.ascontiguousarray(array))
            return result

    def download(self, array: Array) -> HostArray:
        result: HostArray = cupy.asnumpy(array)
        return result

    def scatter_add(self, target: Array, index: Array, values: Array) -> None:
        cupy.add.at(target, index, values)

    def scatter_max(self, target: Array, index: Array, values: Array) -> None:
        # CuPy's `maximum.at` rounds float64 to float32, but is exact on integers.
        keys = _in_order(target.view(np.int64))
        cupy.maximum.at(keys, index, _in_order(values.view(np.int64)))
        target[...] = _in_order(keys).view(np.float64)

    def widened(self, numbers: Array) -> Array:
        wide = super().widened(numbers)
        if numbers.dtype != np.float32:
            return wide
        # CuPy compiles every kernel to read a subnormal float32 as 0, so those are converted from
        # their bits.
        xp, bits = self.xp, numbers.view(np.int32)
        size = bits & 2**31 - 1
        subnormal = xp.astype(xp.where(bits < 0, -size, size), xp.float64) * 2.0**-149
        return xp.where(size < 2**23, subnormal, wide)

    def is_plain(self, array: object, dtype: type[Any]) -> bool:
        return (
            isinstance(array, cupy.ndarray)
            and array.dtype == dtype
            and array.flags.c_contiguous
            and array.device == self.place
        )

    def start(self, kernel: str, n_blocks: int, arguments: tuple[Any, ...]) -> None:
        with self.place:
            function = _function(source(self.tuning), self.place.id, kernel)
            function((n_blocks,), (self.tuning.block_size,), arguments)


@cache
def _do_without_an_unwritable_cache() -> None:
    """Keep CuPy's cache in memory if its folder is read-only, or its first kernel would fail."""
    try:
        folder = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"0")
    # `expanduser` raises RuntimeError if the user has no home folder.
    except (OSError, RuntimeError):
        os.environ.setdefault("CUPY_CACHE_IN_MEMORY", "1")


def _in_order(bits: Array) -> Array:
    """Map the bits of float64 to int64 that sort as the floats do. The map is its own inverse."""
    return bits ^ (bits >> 63 & 2**63 - 1)


def _largest_block(allocate: Callable[[int], object], least: int, most: int) -> int:
    """Find the largest size that can be allocated, to within 1%. ``least`` is known to fit."""
    while most > 1.01 * least + 1:
        size = (least + most) // 2
        try:
            allocate(size)
            least = size
        except (MemoryError, RuntimeError):
            most = size
    return int(least)


@cache
def _module(code: str, number: int) -> Any:
    """The kernels for one GPU. CuPy compiles them on first use, and keeps the result on disk."""
    return cupy.RawModule(code=code, options=COMPILER_OPTIONS)


@cache
def _function(code: str, number: int, kernel: str) -> Any:
    return _module(code, number).get_function(kernel)
