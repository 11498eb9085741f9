"""From rows to histograms."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gpurules.backends.device import Array, Device

ENTRIES_A_PASS = 2**16  # keeps the temporaries of a pass in the cache
FULL_TABLE_CELLS = 2  # an entry: up to here, a count for every item is cheapest
FLAGGED_ITEMS = 400  # an entry: up to here, a flag for every item is cheaper than sorting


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
        """The touched keys (``job * n_items + item``), rising, and their counts by group."""
        xp, row = self.device.xp, members.row
        n_entries = int(xp.sum(self.offsets[row + 1] - self.offsets[row]))
        if n_jobs * n_groups * self.n_items <= FULL_TABLE_CELLS * n_entries:
            key, counts = self._in_full_table(members, n_jobs, n_groups)
        else:
            key, counts = self._in_touched_cells(members, n_jobs, n_groups)
        return key, counts.T  # so each group's counts are contiguous

    def entries(self, row: Array) -> Iterator[tuple[slice, Array, Array]]:
        """The rows' items, a pass at a time: which rows, their lengths, and their items."""
        mean_length = max(1.0, self.items.shape[0] / max(self.offsets.shape[0] - 1, 1))
        rows_a_pass = math.ceil(ENTRIES_A_PASS / mean_length)
        for first in range(0, row.shape[0], rows_a_pass):
            part = slice(first, min(first + rows_a_pass, row.shape[0]))
            start = self.offsets[row[part]]
            lengths = self.offsets[row[part] + 1] - start
            yield part, lengths, self.device.xp.take(self.items, spans(self.device, start, lengths))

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
        """This costs what the covers hold, and next to nothing for the rest of the vocabulary."""
        device, xp, (line, row, weight) = self.device, self.device.xp, members
        n_keys, first_key = n_jobs * self.n_items, line // n_groups * self.n_items
        passes = [
            (part, lengths, xp.repeat(first_key[part], lengths) + items)
            for part, lengths, items in self.entries(row)
        ]
        if n_keys <= FLAGGED_ITEMS * sum(keys.shape[0] for *_, keys in passes):
            flags = device.zeros(n_keys, xp.bool)
            for *_, keys in passes:
                device.scatter(flags, keys, device.full((), True, xp.bool))
            (touched,) = xp.nonzero(flags)
        else:
            keys = xp.concat([line[:0], *(keys for *_, keys in passes)])
            touched = xp.sort(xp.unique_values(keys), stable=False)
        size = touched.shape[0]
        place = xp.empty(n_keys, dtype=xp.int32, device=device.place)  # read only where touched
        device.scatter(place, touched, xp.astype(device.arange(size), xp.int32))
        counts, first_cell = device.zeros(n_groups * size, xp.int64), line % n_groups * size
        for part, lengths, keys in passes:
            cell = xp.repeat(first_cell[part], lengths)
            cell += xp.take(place, keys)
            device.scatter_add(counts, cell, xp.repeat(weight[part], lengths))
        return touched, xp.reshape(counts, (n_groups, size))


def spans(device: Device, start: Array, lengths: Array) -> Array:
    """The ranges ``start[i]`` to ``start[i] + lengths[i] - 1``, end to end."""
    shift = device.xp.repeat(start + lengths - device.xp.cumulative_sum(lengths), lengths)
    shift += device.arange(shift.shape[0])
    return shift
