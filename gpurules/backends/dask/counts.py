"""One job's counts as they travel, and their sum over the shards."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.contract import Histogram


class Counts(NamedTuple):
    """What one shard counted in one group of a job's rows: only touched items, or fewer."""

    item: HostArray
    counts: HostArray
    total: int
    unsent: int
    """The most that a term can have if it is not listed. Table columns are always listed."""

    @classmethod
    def narrowed(cls, item: HostArray, counts: HostArray, total: int, unsent: int) -> "Counts":
        item, counts = (a.astype(np.min_scalar_type(a.max(initial=0))) for a in (item, counts))
        return cls(item, counts, int(total), int(unsent))


class Sum(NamedTuple):
    """What all shards counted. An item's counts lie between ``counts`` and ``counts + slack``."""

    item: HostArray
    counts: HostArray
    """``[groups, len(item)]``, as ``slack`` is."""
    slack: HostArray
    totals: HostArray
    unsent: HostArray
    """The slack of the items that no shard listed."""

    def histogram(self) -> Histogram:
        """Of the items that are fully known."""
        item, counts = self.item, self.counts
        if self.unsent.any():
            known = np.flatnonzero(~self.slack.any(axis=0))
            item, counts = item[known], counts.take(known, axis=1)
        return Histogram(np.zeros_like(item), item, counts.T, self.totals[None, :])

    def ranges(self) -> tuple[HostArray, HostArray, HostArray]:
        """The places of the other items, and their least and most counts.

        One more place, ``len(item)``, stands for any item that is not listed.
        """
        places = np.flatnonzero(self.slack.any(axis=0))
        unsent = self.unsent[:, None]
        least = np.hstack([self.counts.take(places, axis=1), np.zeros_like(unsent)])
        most = least + np.hstack([self.slack.take(places, axis=1), unsent])
        return np.append(places, len(self.item)), least, np.minimum(most, self.totals[:, None])

    def with_exact(self, places: HostArray, by_shard: Sequence[HostArray]) -> "Sum":
        """With each shard's exact ``[places, groups]``. It changes in place."""
        self.counts[:, places], self.slack[:, places] = np.sum(by_shard, axis=0).T, 0
        return self


def distinct(parts: Sequence[HostArray]) -> tuple[HostArray, HostArray]:
    """The distinct integers, and the place among them of each one given."""
    listed = np.concatenate(parts, dtype=np.int64, casting="unsafe")
    order = np.argsort(listed, kind="stable")  # quick where stretches are sorted
    is_new = np.diff(listed[order], prepend=-1) != 0
    place = np.empty_like(order)
    place[order] = np.cumsum(is_new) - 1
    return listed[order[is_new]], place


def add_up(by_shard: Sequence[Sequence[Counts]], in_run: HostArray) -> Sum:
    """``by_shard`` has each shard's groups. ``in_run`` flags the items of table columns."""
    totals, unsent = np.array([[own[2:] for own in shard] for shard in by_shard]).sum(axis=0).T
    parts = [(group, own) for shard in by_shard for group, own in enumerate(shard)]
    item, place = distinct([own.item for _, own in parts])
    counts, slack = np.zeros((2, len(totals), len(item)), np.int64)
    start = 0
    for group, own in parts:
        places, start = place[start : start + len(own.item)], start + len(own.item)
        counts[group][places] += own.counts.astype(np.int64)
        if own.unsent:
            slack[group][places] -= own.unsent
    if unsent.any():
        slack += unsent[:, None]
        slack *= ~in_run[item]
    return Sum(item, counts, slack, totals, unsent)
