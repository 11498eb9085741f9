"""Documents, held as Python strings or in Arrow's format, and read as UTF-8 a chunk at a time."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HOST, Device, HostArray
from gpurules.errors import InputError

PADDING = bytes(64)
"""These bytes follow every text, so that a vector load can start anywhere in it."""


class Utf8(NamedTuple):
    """Document ``r`` is ``text[offsets[r]:offsets[r + 1]]``. `PADDING` follows the last."""

    text: HostArray
    offsets: HostArray

    @classmethod
    def joined(cls, pieces: Sequence[bytes | memoryview], sizes: HostArray) -> Utf8:
        """Join pieces that each hold any number of documents, whose lengths are ``sizes``."""
        text = np.concatenate([np.frombuffer(piece, np.uint8) for piece in (*pieces, PADDING)])
        return cls(text, np.append(0, np.cumsum(sizes, dtype=np.int64)))


class Documents:
    """Documents that are Python strings. A missing document is an empty one."""

    device: Device = HOST

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts, self.n_rows = texts, len(texts)

    @property
    def texts(self) -> Sequence[str]:
        return self._texts

    @cached_property
    def sizes(self) -> HostArray:
        """Each document's length in characters or in bytes, whichever is at hand."""
        return np.fromiter(map(len, self.texts), np.int64, self.n_rows)

    @property
    def size(self) -> int:
        return int(self.sizes.sum())

    def utf8(self, rows: slice) -> tuple[bytes | memoryview, HostArray]:
        """Return the bytes of these documents end to end, and the number of bytes in each."""
        try:
            encoded = list(map(str.encode, self.texts[rows]))
        except UnicodeEncodeError as error:
            raise InputError(
                "A document is not valid Unicode: "
                f"it holds the surrogate {error.object[error.start]!a}."
            ) from None
        return b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(encoded))

    def cut(self, rows: slice, size: int, multiple: int = 1) -> list[slice]:
        """Cut the rows into one or more slices of about ``size`` characters.

        The number of rows in every slice but the last is a multiple of ``multiple``.
        """
        ends = np.cumsum(self.sizes[rows] + 1)
        cuts = np.searchsorted(ends, np.arange(size, ends.max(initial=0), size), side="right")
        inner = np.unique(cuts // multiple * multiple)
        bounds = [rows.start, *(rows.start + inner[inner > 0]).tolist(), rows.stop]
        return list(itertools.starmap(slice, itertools.pairwise(bounds)))


class ArrowDocuments(Documents):
    """A column of strings in Arrow's format, whose bytes are read with no Python string for each.

    PyArrow does the reading, since Polars' own functions hang in a process that has been forked.
    """

    def __init__(self, column: Any) -> None:
        import pyarrow as pa

        self._column, self.n_rows = pa.chunked_array(column), len(column)

    @cached_property
    def texts(self) -> Sequence[str]:
        return [text or "" for text in self._column.to_pylist()]

    @cached_property
    def sizes(self) -> HostArray:
        return np.concatenate([_sizes(part) for part in self._column.chunks], dtype=np.int64)

    def utf8(self, rows: slice) -> tuple[bytes | memoryview, HostArray]:
        part = self._column[rows].cast("large_string").combine_chunks().fill_null("")
        try:
            part.validate(full=True)  # PyArrow reads Parquet's strings without checking them.
        except ValueError:
            raise InputError("A document is not valid UTF-8.") from None
        _, offsets, text = part.buffers()
        offsets = np.frombuffer(offsets, np.int64, len(part) + 1, 8 * part.offset)
        return memoryview(text)[offsets[0] : offsets[-1]], np.diff(offsets)


def _sizes(strings: Any) -> HostArray:
    import pyarrow.compute

    if strings.type != "string_view" or not len(strings):
        sizes = pyarrow.compute.binary_length(strings.cast("large_string"))
        return np.asarray(sizes.fill_null(0))
    # PyArrow cannot measure string views. Each is four int32, and the first is the length.
    views = np.frombuffer(strings.buffers()[1], np.int32, 4 * len(strings), 16 * strings.offset)
    return np.asarray(views[::4] * np.asarray(strings.is_valid()))
