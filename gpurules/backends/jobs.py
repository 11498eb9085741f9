"""The plain arrays that pass between the engine and a backend.

A backend keeps masks of rows in numbered slots. A *literal* is ``2 * slot`` for a mask, or
``2 * slot + 1`` for its complement. Slot 0 holds every row of positive weight and is part of
every conjunction, so the literal 0 pads a list of literals. Slots 1 to K hold the classes.
"""

from typing import NamedTuple

from gpurules.backends.device import Array, Device, HostArray

NO_CONDITION = -1


class Jobs(NamedTuple):
    """A batch of covers to count, each split into the same number of disjoint groups of rows."""

    table: HostArray
    """int32, a line a job: its slot of weights, a literal a group, then the cover's literals."""
    n_groups: int

    @property
    def weight_slots(self) -> HostArray:
        return self.table[:, 0]

    @property
    def groups(self) -> HostArray:
        return self.table[:, 1 : 1 + self.n_groups]

    @property
    def covers(self) -> HostArray:
        return self.table[:, 1 + self.n_groups :]

    def part(self, lines: slice | list[int]) -> "Jobs":
        return Jobs(self.table[lines], self.n_groups)


class Tally(NamedTuple):
    """Per-item counts of a batch of jobs, in ticks, sorted by job and then item.

    Items that a cover does not touch may be left out or be there with zeros. Tallies of
    separate rows add up, which is all that partitioned data needs.
    """

    job: Array
    item: Array
    counts: Array
    """int64 ``[len(item), n_groups]``."""
    totals: Array
    """int64 ``[n_jobs, n_groups]``: the weight of each cover's groups."""

    def places(self, device: Device, items: Array) -> Array:
        """Where some items are in the tally of one job; ``len(item)`` for one that it lacks."""
        xp = device.xp
        listed = xp.concat([self.item, device.full(1, 2**62, xp.int64)])
        at = xp.searchsorted(listed, items)
        return xp.where(listed[at] == items, at, self.item.shape[0])

    def padded_counts(self, device: Device) -> Array:
        """With a last line of zeros, which stands for the items that the tally lacks."""
        zeros = device.zeros((1, self.counts.shape[1]), device.xp.int64)
        return device.xp.concat([self.counts, zeros])
