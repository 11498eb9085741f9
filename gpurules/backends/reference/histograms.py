"""Builds the histograms of the reference backend from the rows of the covers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gpurules.backends.arrays.device import Array, Device

ENTRIES_A_PASS = 2**16
"""This keeps the temporary arrays of a pass in the cache."""
ENTRIES_A_PRODUCT = 2**18
FULL_TABLE_CELLS = 2
"""Up to this many counters for each entry, a full table of counters is the cheapest way."""
FLAGGED_ITEMS = 400
"""Up to this many items for each entry, flagging the touched items is cheaper than sorting them."""


class Members(NamedTuple):
    """The covered rows of a batch, each with its line (``job * n_groups + group``) and weight."""

    line: Array
    row: Array
    weight: Array


@dataclass(frozen=True)
class HistogramBuilder:
    device: Device
    offsets: Array
    items: Array
    n_items: int

    def count(self, members: Members, n_jobs: int, n_groups: int) -> tuple[Array, Array]:
        """The sorted keys ``job * n_items + item`` that occur, and their counts by group."""
        xp, row = self.device.xp, members.row
        n_entries = int(xp.sum(self.offsets[row + 1] - self.offsets[row]))
        if n_jobs * n_groups * self.n_items <= FULL_TABLE_CELLS * n_entries:
            key, counts = self._in_full_table(members, n_jobs, n_groups)
        else:
            key, counts = self._in_touched_cells(members, n_jobs, n_groups)
        # This keeps each group's counts contiguous.
        return key, counts.T

    def add_up(self, job: Array, row: Array, sums: Array, n_jobs: int) -> tuple[Array, Array]:
        """`count` for rows that each add a line of ``sums``. The last sum must be positive."""
        device, xp, n_keys = self.device, self.device.xp, n_jobs * self.n_items
        if not row.shape[0]:
            return row, sums
        if n_keys <= row.shape[0] * self.mean_length:
            table = device.zeros((n_keys, sums.shape[1]), xp.int64)
            for part, lengths, keys in self.entries(row, max(n_keys, ENTRIES_A_PRODUCT)):
                if n_jobs > 1:
                    keys = keys + xp.repeat(xp.astype(job[part] * self.n_items, xp.int32), lengths)
                offsets = xp.cumulative_sum(lengths, include_initial=True)
                table += device.scatter_sums(offsets, keys, sums[part, :], n_keys)
            (key,) = xp.nonzero(table[:, -1] != 0)
            return key, xp.take(table, key, axis=0)
        lengths, items = self._entries_of(row)
        keys = xp.repeat(job * self.n_items, lengths) + items
        key, place = self._places([keys], n_keys)
        offsets = xp.cumulative_sum(lengths, include_initial=True)
        return key, device.scatter_sums(offsets, xp.take(place, keys), sums, key.shape[0])

    @property
    def mean_length(self) -> float:
        return max(1.0, self.items.shape[0] / max(self.offsets.shape[0] - 1, 1))

    def entries(
        self, row: Array, n_entries: int | None = None
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Yield the rows' items in passes of about ``n_entries``.

        Each pass has its slice of ``row``, the lengths of those rows, and their items.
        """
        rows_a_pass = math.ceil((n_entries or ENTRIES_A_PASS) / self.mean_length)
        for first in range(0, row.shape[0], rows_a_pass):
            part = slice(first, min(first + rows_a_pass, row.shape[0]))
            yield part, *self._entries_of(row[part])

    def _entries_of(self, row: Array) -> tuple[Array, Array]:
        device, xp = self.device, self.device.xp
        start = self.offsets[row]
        lengths = self.offsets[row + 1] - start
        return lengths, xp.take(self.items, spans(device, start, lengths))

    def _in_full_table(self, members: Members, n_jobs: int, n_groups: int) -> tuple[Array, Array]:
        device, xp, (line, row, weight) = self.device, self.device.xp, members
        n_keys = n_jobs * self.n_items
        first_cell = line % n_groups * n_keys + line // n_groups * self.n_items
        counts = device.zeros(n_groups * n_keys, xp.int64)
        for part, lengths, items in self.entries(row):
            cell = xp.repeat(first_cell[part], lengths)
            cell += items
            device.scatter_add(counts, cell, xp.repeat(weight[part], lengths))
        counts = xp.reshape(counts, (n_groups, n_keys))
        (key,) = xp.nonzero(xp.any(counts != 0, axis=0))
        return key, xp.take(counts, key, axis=1)

    def _in_touched_cells(
        self, members: Members, n_jobs: int, n_groups: int
    ) -> tuple[Array, Array]:
        """Count at a cost that depends on the covers' entries, and hardly on the vocabulary."""
        device, xp, (line, row, weight) = self.device, self.device.xp, members
        n_keys, first_key = n_jobs * self.n_items, line // n_groups * self.n_items
        passes = [
            (part, lengths, xp.repeat(first_key[part], lengths) + items)
            for part, lengths, items in self.entries(row)
        ]
        touched, place = self._places([line[:0], *(keys for *_, keys in passes)], n_keys)
        size = touched.shape[0]
        counts, first_cell = device.zeros(n_groups * size, xp.int64), line % n_groups * size
        for part, lengths, keys in passes:
            cell = xp.repeat(first_cell[part], lengths)
            cell += xp.take(place, keys)
            device.scatter_add(counts, cell, xp.repeat(weight[part], lengths))
        return touched, xp.reshape(counts, (n_groups, size))

    def _places(self, keys: list[Array], n_keys: int) -> tuple[Array, Array]:
        """The sorted distinct keys, and a table from each such key to its index among them."""
        device, xp = self.device, self.device.xp
        if n_keys <= FLAGGED_ITEMS * sum(part.shape[0] for part in keys):
            flags = device.zeros(n_keys, xp.bool)
            for part in keys:
                device.scatter(flags, part, device.full((), True, xp.bool))
            (touched,) = xp.nonzero(flags)
        else:
            touched = xp.sort(xp.unique_values(xp.concat(keys)), stable=False)
        # It need not be cleared, since only the touched keys are read.
        place = xp.empty(n_keys, dtype=xp.int32, device=device.place)
        device.scatter(place, touched, xp.astype(device.arange(touched.shape[0]), xp.int32))
        return touched, place


def spans(device: Device, start: Array, lengths: Array) -> Array:
    """The ranges ``start[i]`` to ``start[i] + lengths[i] - 1``, end to end."""
    shift = device.xp.repeat(start + lengths - device.xp.cumulative_sum(lengths), lengths)
    shift += device.arange(shift.shape[0])
    return shift
