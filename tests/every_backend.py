"""The backends that tests run on, and how to make each one the backend of a fit.

array-api-strict is imported late: a machine that runs only the GPU's tests may not have it.
"""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

from gpurules.backends.arrays import threads as numba_threads
from gpurules.backends.arrays.device import Device
from gpurules.backends.cuda import backend as cuda_backend
from gpurules.backends.engine import selection
from gpurules.backends.numba import additive as numba_additive
from gpurules.backends.numba import by_frequency
from gpurules.backends.reference.backend import ArrayBackend


def on_a_card(name):
    return pytest.param(name, marks=pytest.mark.gpu)


BACKENDS = [
    "numpy",
    "numba-1",
    "numba-2",
    "strict",  # the definition, on array-api-strict
    "emulated",  # the CuPy backend, with its kernels on the emulator
    on_a_card("cupy"),
    on_a_card("cupy-definition"),  # the definition, on CuPy
]
every_backend = pytest.mark.parametrize("backend", BACKENDS)


class StrictDevice(Device):
    """array-api-strict, which has nothing but the standard, on a device of its own."""

    def __init__(self):
        import array_api_strict

        self.xp, self.place = array_api_strict, array_api_strict.Device("device1")

    def upload(self, array):
        return self.xp.asarray(np.array(array, order="C"), device=self.place)

    def download(self, array):
        return self.memory(array).copy()

    def scatter(self, target, index, values):
        self.memory(target)[self.memory(index)] = self.memory(values)

    def scatter_add(self, target, index, values):
        np.add.at(*map(self.memory, (target, index, values)))

    def scatter_max(self, target, index, values):
        np.maximum.at(*map(self.memory, (target, index, values)))

    def memory(self, array):
        assert array.device == self.place
        return array._array


def real_gpu():
    """The current GPU. Skips the test if there is none."""
    available, detail = cuda_backend.probe(None)
    if not available:
        pytest.skip(f"needs a physical GPU: {detail}")
    return cuda_backend.gpu(None)


@contextmanager
def running_on(backend):
    """Yields the settings that put an estimator or `open_engine` on this backend."""
    if backend == "numpy":
        yield {"backend": "numpy"}
    elif backend.startswith("numba"):
        # Test data is small, and would never be shared out among threads or cut up.
        with (
            mock.patch.multiple(numba_threads, ENTRIES_A_THREAD=1, N_CORES=9),
            mock.patch.multiple(numba_additive, CELLS_A_BLOCK=0, FEWEST_WORDS=2),
            mock.patch.multiple(
                by_frequency, UNTIERED_ITEMS=4, FIRST_TIER_ITEMS=1, NARROW_ITEMS=50
            ),
        ):
            yield {"backend": "numba", "n_jobs": int(backend[-1])}
    elif backend == "strict":
        with _definition_on(StrictDevice()):
            yield {"backend": "numpy"}
    elif backend == "emulated":
        from tests.cuda.devices import EmulatedDevice, as_the_gpu

        with as_the_gpu(EmulatedDevice()):
            yield {"backend": "cupy"}
    elif backend == "cupy":
        real_gpu()
        yield {"backend": "cupy"}
    elif backend == "cupy-definition":
        with _definition_on(real_gpu()):
            yield {"backend": "numpy"}
    else:
        raise ValueError(backend)


@contextmanager
def engine_on(backend, problem, **settings):
    with running_on(backend) as on, selection.open_engine(*problem, **on, **settings) as engine:
        yield engine


def _definition_on(device):
    def on_device(matrix, labels, weights, host, memory_budget):
        return ArrayBackend(matrix, labels, weights, device, memory_budget)

    return mock.patch.object(selection, "ArrayBackend", on_device)
