"""The sets of conditions of one length, and which of them may be joined into longer ones.

Sets that differ only in their last condition are a *family*. As in Eclat, a set is extended by
the last condition of each later member of its family, so every set is made once.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from gpurules.backends.arrays.device import HostArray

Promising: TypeAlias = Callable[[HostArray, HostArray, HostArray], HostArray]
"""Of the most positives, the fewest negatives, and the confidence to beat: whether it may do."""


class Level(NamedTuple):
    """Arrays with an element a set. A family is consecutive, by falling ``removed``."""

    codes: HostArray
    p: HostArray
    n: HostArray
    removed: HostArray
    """The negatives that the last condition removes. In a longer set it can remove no more."""
    to_beat: HostArray
    """The highest confidence known of the set and its subsets."""
    n_partners: HostArray
    """How many of the sets that follow it are worth joining it with."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def pairs(self, sets: HostArray) -> tuple[HostArray, HostArray]:
        """The places of these sets, each repeated, and those of their partners."""
        sizes = self.n_partners[sets]
        first = np.repeat(sets + 1 - (np.cumsum(sizes) - sizes), sizes)
        return np.repeat(sets, sizes), first + np.arange(len(first))

    def most_removed(self, sets: HostArray, n_conditions: int) -> HostArray:
        """The most negatives that so many more conditions could remove from each set."""
        total = np.zeros(len(sets))
        for step in range(1, n_conditions + 1):
            n_partners = self.n_partners[sets]
            total += self.removed[sets + np.minimum(step, n_partners)] * (step <= n_partners)
        return total

    def narrowed(self, to_add: int, promising: Promising) -> Self:
        """Without the partners that cannot help a set, if it may grow by ``to_add`` conditions.

        This is what makes negation tractable: nearly every absent term keeps all the positives,
        but few remove enough negatives.
        """
        sets = np.flatnonzero(self.n_partners)
        n = self.n[sets] - self.most_removed(sets, to_add - 1)
        n_partners, low, high = np.zeros_like(self.n_partners), sets, sets + self.n_partners[sets]
        probe = sets + 1  # which settles most sets, before a bisection of the others
        while len(sets):
            fewest = np.maximum(n - self.removed[probe], 0)
            helps = promising(self.p[sets], fewest, self.to_beat[sets])
            low, high = np.where(helps, probe, low), np.where(helps, high, probe - 1)
            n_partners[sets] = low - sets
            sets, n, low, high = (own[low < high] for own in (sets, n, low, high))
            probe = (low + high + 1) // 2
        places = np.arange(len(n_partners))
        reach = np.maximum.accumulate(np.where(n_partners > 0, places + n_partners, -1))
        (kept,) = np.nonzero(places <= reach)
        return type(self)(*(own.take(kept, axis=0) for own in (*self[:-1], n_partners)))


def n_later(family: HostArray) -> HostArray:
    """For each set: how many of its family follow it. ``family`` never falls."""
    return np.asarray(np.cumsum(np.bincount(family))[family] - np.arange(len(family)) - 1)
