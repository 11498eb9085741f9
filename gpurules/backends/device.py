"""Where arrays live, and the few primitives that the array API standard lacks."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import array_api_compat.numpy
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""An array of some device's namespace. The standard has no static type to offer."""

HostArray: TypeAlias = NDArray[Any]


class Device:
    """The host, with NumPy. Other devices override the primitives."""

    xp: Any = array_api_compat.numpy
    place: Any = "cpu"
    """The ``device=`` argument of the namespace's creation functions."""

    def active(self) -> AbstractContextManager[object]:
        """A context in which operations run on this device."""
        return nullcontext()

    def upload(self, array: HostArray) -> Array:
        return array

    def download(self, array: Array) -> HostArray:
        return np.asarray(array)

    def scatter(self, target: Array, index: Array, values: Array) -> None:
        """Set elements of a 1-D array. A repeated index has one value."""
        target[index] = values

    def scatter_add(self, target: Array, index: Array, values: Array) -> None:
        """Add 32- or 64-bit integers into a 1-D array. Repeated indices accumulate."""
        np.add.at(target, index, values)

    def scatter_max(self, target: Array, index: Array, values: Array) -> None:
        """Raise the elements of a 1-D float64 array to at least ``values``. None is NaN."""
        np.maximum.at(target, index, values)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.xp.zeros(shape, dtype=dtype, device=self.place)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: Any) -> Array:
        return self.xp.full(shape, value, dtype=dtype, device=self.place)

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, dtype=self.xp.int64, device=self.place)

    def receive(self, array: Array, source: "Device") -> Array:
        """The array on this device, copied only if it lives elsewhere."""
        if type(source) is type(self) and source.place == self.place:
            return array
        with source.active():
            on_host = source.download(array)
        return self.upload(on_host)


HOST = Device()
