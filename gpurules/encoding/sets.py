"""The rows that meet groups of conditions, from the rows that meet each condition."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.rules.conditions import Condition


class Groups(NamedTuple):
    """Groups of conditions as index arrays, so that one AND applies the n-th of them all."""

    conditions: tuple[Condition, ...]
    """The distinct ones."""
    order: HostArray
    """The groups, longest first: those that have an n-th condition then come before the rest."""
    levels: list[HostArray]
    """For each n, the number of the n-th condition of each group that has one, in ``order``."""

    @classmethod
    def of(cls, groups: Sequence[Sequence[Condition]]) -> "Groups":
        number: dict[Condition, int] = {}
        mentioned = [number.setdefault(c, len(number)) for group in groups for c in group]
        numbers = np.array(mentioned, dtype=np.int64)
        lengths = np.array(list(map(len, groups)), dtype=np.int64)
        order = np.argsort(-lengths, stable=True)
        starts = (np.cumsum(lengths) - lengths)[order]
        longer = (np.count_nonzero(lengths > n) for n in range(lengths.max(initial=0)))
        levels = [numbers[starts[:count] + n] for n, count in enumerate(longer)]
        return cls(tuple(number), order, levels)


class Sets:
    """A negated set needs all of its members. Any of them is not all of their negations."""

    def __init__(self, members: Groups) -> None:
        flips = [0 if condition.negated else 2**64 - 1 for condition in members.conditions]
        self._flips = np.array(flips, np.uint64)
        self._levels, self._places = members.levels, np.argsort(members.order)

    def __len__(self) -> int:
        return len(self._places)

    def from_members(self, device: Device, masks: Array) -> Array:
        """The mask of each set, from the ``masks`` of ``members.conditions``."""
        take, flips = device.xp.take, device.upload(self._flips)[:, None]
        first, *later = map(device.upload, self._levels)
        masks = masks ^ flips
        met = take(masks, first, axis=0)
        for level in later:
            met[: level.shape[0], :] &= take(masks, level, axis=0)
        return take(met ^ take(flips, first, axis=0), device.upload(self._places), axis=0)
