"""The backends that tests run on, and how to make each one the backend of a fit."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

from gpurules.backends import numba_backend, selection
from gpurules.backends.array_backend import ArrayBackend
from gpurules.backends.device import Device

BACKENDS = ["numpy", "numba-1", "numba-2", "strict"]
every_backend = pytest.mark.parametrize("backend", BACKENDS)


class StrictDevice(Device):
    """array-api-strict, which has nothing but the standard, on a device of its own."""

    def __init__(self):
        import array_api_strict

        self.xp, self.place = array_api_strict, array_api_strict.Device("device1")

    def upload(self, array):
        return self.xp.asarray(array, device=self.place, copy=True)

    def download(self, array):
        return self.memory(array).copy()

    def scatter_add(self, target, index, values):
        np.add.at(*map(self.memory, (target, index, values)))

    def scatter_max(self, target, index, values):
        np.maximum.at(*map(self.memory, (target, index, values)))

    def memory(self, array):
        assert array.device == self.place
        return array._array


@contextmanager
def running_on(backend):
    """Yields the settings that put an estimator or `open_engine` on this backend."""
    if backend == "numpy":
        yield {"backend": "numpy"}
    elif backend.startswith("numba"):
        # Test data is small, and would never be shared out among threads.
        with mock.patch.object(numba_backend, "ENTRIES_A_THREAD", 1):
            yield {"backend": "numba", "n_jobs": int(backend[-1])}
    elif backend == "strict":

        def on_strict(matrix, labels, weights, device, memory_budget):
            return ArrayBackend(matrix, labels, weights, StrictDevice(), memory_budget)

        with mock.patch.object(selection, "ArrayBackend", on_strict):
            yield {"backend": "numpy"}
    else:
        raise ValueError(backend)


@contextmanager
def engine_on(backend, problem, **settings):
    with running_on(backend) as on, selection.open_engine(*problem, **on, **settings) as engine:
        yield engine
