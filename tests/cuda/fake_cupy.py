"""A stand-in for the CuPy module itself, so that `CupyDevice`'s own lines run: two GPUs."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import array_api_strict
import numpy as np

from gpurules.backends.cuda import backend as cuda_backend
from gpurules.backends.cuda import cupy_device
from gpurules.backends.cuda.source import COMPILER_OPTIONS
from tests.cuda.devices import StrictArray
from tests.cuda.emulator import TINY, module_of


class OutOfMemoryError(MemoryError):
    pass


class Gpu(array_api_strict.Device):
    """``cupy.cuda.Device``. GPUs 0 and 1 are array-api-strict's device1 and device2."""

    __slots__ = ("id",)
    current = [0]  # noqa: RUF012
    attributes = {"MultiProcessorCount": 2}  # noqa: RUF012
    mem_info = (2**30, 2**31)

    def __init__(self, number=None):
        self.id = self.current[-1] if number is None else number
        super().__init__(f"device{self.id + 1}")

    def __enter__(self):
        self.current.append(self.id)

    def __exit__(self, *error):
        self.current.pop()


class Dtype(type(array_api_strict.int64)):
    """Equal to NumPy's type too, as CuPy's is."""

    def __eq__(self, other):
        return self._np_dtype == getattr(other, "_np_dtype", other)

    def __hash__(self):
        return super().__hash__()


def cupy_array(values, gpu=None):
    return array_api_strict.asarray(np.array(values, order="C"), device=Gpu(gpu))


class csr_matrix:
    __module__ = "cupyx.scipy.sparse._csr"
    format = "csr"

    def __init__(self, matrix, gpu=None):
        self.shape, self.data = matrix.shape, cupy_array(matrix.data.astype(np.float32), gpu)
        self.indptr, self.indices = cupy_array(matrix.indptr, gpu), cupy_array(matrix.indices, gpu)

    def tocsr(self):
        return self


class RawModule:
    launched_on = set()  # noqa: RUF012

    def __init__(self, code, options):
        assert options == COMPILER_OPTIONS
        self.code, self.gpu = code, Gpu()

    def get_function(self, name):
        def launch(grid, block, arguments):
            assert Gpu() == self.gpu
            self.launched_on.add(self.gpu.id)
            plain = [a if isinstance(a, np.generic) else a._array for a in arguments]
            module_of(self.code).run(name, *grid, *block, plain, seed=0)

        return launch


def _scatter(ufunc, dtypes):
    def at(target, index, values):
        assert target._array.dtype in dtypes
        assert target.device == index.device == values.device == Gpu()
        ufunc.at(target._array, index._array, values._array)

    return SimpleNamespace(at=at)


_POOL = SimpleNamespace(free_bytes=lambda: 512, get_limit=lambda: 0)
MODULE = SimpleNamespace(
    __version__="stand-in",
    ndarray=StrictArray,
    asarray=lambda array, order: cupy_array(array),
    empty=lambda shape, dtype: cupy_array(np.empty(shape, dtype)),
    asnumpy=lambda array: array._array.copy(),
    add=_scatter(np.add, (np.int32, np.uint32, np.uint64)),
    maximum=_scatter(np.maximum, (np.float64,)),
    RawModule=RawModule,
    get_default_memory_pool=lambda: _POOL,
    cuda=SimpleNamespace(
        Device=Gpu,
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        runtime=SimpleNamespace(
            getDeviceCount=lambda: 2, getDeviceProperties=lambda n: {"name": b"GPU %d" % n}
        ),
    ),
)

# What a CuPy array has beyond the standard, as far as `CupyDevice` uses it.
_ARRAY_EXTRAS = {
    "__module__": "cupy",
    "dtype": property(lambda self: Dtype(self._array.dtype)),
    "flags": property(lambda self: self._array.flags),
    "set": lambda self, values: np.copyto(self._array, values),
    "view": lambda self, dtype: self._new(self._array.view(dtype), device=self.device),
    "astype": lambda self, dtype: self._new(self._array.astype(dtype), device=self.device),
}


@contextmanager
def installed():
    _forget_earlier_gpus()
    try:
        with (
            mock.patch.object(cupy_device, "cupy", MODULE),
            mock.patch.multiple(cupy_device.CupyDevice, xp=array_api_strict, tuning=TINY),
            mock.patch.multiple(StrictArray, create=True, **_ARRAY_EXTRAS),
        ):
            yield
    finally:
        _forget_earlier_gpus()


def _forget_earlier_gpus():
    RawModule.launched_on.clear()
    for cached in (cuda_backend.probe, cupy_device._module, cupy_device._function):
        cached.cache_clear()
