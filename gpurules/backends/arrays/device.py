"""Where arrays live, and the few primitives that the array API standard lacks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import Any, TypeAlias

import array_api_compat.numpy
import numpy as np
import scipy.sparse
from numpy.typing import NDArray

Array: TypeAlias = Any
"""An array on any device. The array API standard offers no static type for it."""

HostArray: TypeAlias = NDArray[Any]

MEMBERS_A_PRODUCT = 2**20


class Device:
    """A place for arrays. The basic primitives are NumPy's, and other devices override them."""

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
        """Set elements of a 1-D array. A repeated index must have the same value each time."""
        target[index] = values

    def scatter_add(self, target: Array, index: Array, values: Array) -> None:
        """Add 32- or 64-bit integers into a 1-D array. Repeated indices accumulate."""
        np.add.at(target, index, values)

    def scatter_max(self, target: Array, index: Array, values: Array) -> None:
        """Raise the elements of a 1-D float64 array to at least ``values``. No value may be NaN."""
        np.maximum.at(target, index, values)

    def flagged(self, flags: Array) -> Array:
        """The int64 indices at which a 1-D boolean array is true. It waits for a GPU once."""
        return self.xp.nonzero(flags)[0]

    def widened(self, numbers: Array) -> Array:
        """Copy the numbers to float64."""
        return self.xp.astype(numbers, self.xp.float64)

    def pack(self, flags: Array) -> Array:
        """The inverse of `unpack`. The last word is filled up with zeros."""
        xp, n_words = self.xp, -(-flags.shape[0] // 64)
        padded = self.zeros(n_words * 64, xp.uint64)
        padded[: flags.shape[0]] = xp.astype(flags, xp.uint64)
        positions = xp.astype(self.arange(64), xp.uint64)
        return xp.sum(xp.reshape(padded, (n_words, 64)) << positions, axis=1)

    def unpack(self, words: Array) -> Array:
        """The bits of a 1-D uint64 array as booleans, each word's lowest first."""
        xp = self.xp
        octets = xp.astype(words[:, None] >> xp.astype(self.arange(8) * 8, xp.uint64), xp.uint8)
        return xp.reshape(octets[..., None] & xp.astype(1 << self.arange(8), xp.uint8) != 0, (-1,))

    def gather_sums(self, offsets: Array, members: Array, values: Array) -> Array:
        """For each list ``members[offsets[k]:offsets[k + 1]]``, sum those lines of ``values``.

        ``values`` is 2-D int64. This is a sparse 0/1 matrix times a dense one.
        """
        xp = self.xp
        running = xp.cumulative_sum(xp.take(values, members, axis=0), axis=0, include_initial=True)
        at_offsets = xp.take(running, offsets, axis=0)
        return at_offsets[1:, :] - at_offsets[:-1, :]

    def scatter_sums(self, offsets: Array, members: Array, values: Array, n_lines: int) -> Array:
        """The transpose of `gather_sums`: each list adds its line of ``values`` to its members."""
        xp, width = self.xp, values.shape[1]
        sums = self.zeros(n_lines * width, xp.int64)
        cells = xp.astype(members, xp.int64)[:, None] * width + self.arange(width)
        added = xp.repeat(values, offsets[1:] - offsets[:-1], axis=0)
        self.scatter_add(sums, xp.reshape(cells, (-1,)), xp.reshape(added, (-1,)))
        return xp.reshape(sums, (n_lines, width))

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


class Host(Device):
    """The CPU. It gives the same results as `Device`, from NumPy's and SciPy's faster loops."""

    def pack(self, flags: Array) -> Array:
        octets = np.zeros(-(-len(flags) // 64) * 8, np.uint8)
        octets[: -(-len(flags) // 8)] = np.packbits(flags, bitorder="little")
        return octets.view("<u8")

    def __reduce__(self) -> str:
        """Unpickle as the `HOST` of the receiving process."""
        return "HOST"

    def unpack(self, words: Array) -> Array:
        octets = np.ascontiguousarray(words, "<u8").view(np.uint8)
        return np.unpackbits(octets, bitorder="little").view(bool)

    def gather_sums(self, offsets: Array, members: Array, values: Array) -> Array:
        values = np.ascontiguousarray(values)
        sums = [
            scipy.sparse.csr_array(arrays, (lists.stop - lists.start, len(values))) @ values
            for lists, arrays in _in_parts(offsets, members, MEMBERS_A_PRODUCT)
        ]
        return sums[0] if len(sums) == 1 else np.concatenate(sums)

    def scatter_sums(self, offsets: Array, members: Array, values: Array, n_lines: int) -> Array:
        sums = (
            scipy.sparse.csc_array(arrays, (n_lines, lists.stop - lists.start)) @ values[lists]
            for lists, arrays in _in_parts(offsets, members, max(MEMBERS_A_PRODUCT, n_lines))
        )
        return sum(sums, next(sums))


def _in_parts(offsets: HostArray, members: HostArray, size: int) -> Iterator[tuple[slice, Any]]:
    """Yield a few lists at a time, as the three arrays of a SciPy sparse matrix.

    SciPy needs an int64 value for each member, which would take too much memory for all of them.
    """
    inner = np.searchsorted(offsets, range(size, len(members), size))
    for first, stop in pairwise([0, *np.unique(inner).tolist(), len(offsets) - 1]):
        listed = members[offsets[first] : offsets[stop]]
        starts = (offsets[first : stop + 1] - offsets[first]).astype(members.dtype)
        yield slice(first, stop), (np.ones(len(listed), np.int64), listed, starts)


HOST = Host()
