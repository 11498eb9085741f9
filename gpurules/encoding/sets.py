"""The rows that meet groups of conditions, from the rows that meet each condition."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurules.backends.device import Array, Device, HostArray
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


def from_members(device: Device, members: Groups, masks: Array) -> Array:
    """The mask of each set, from the ``masks`` of ``members.conditions``.

    A negated set needs all of its members. Any of them is the same as not all of their negations.
    """
    take = device.xp.take
    flips = np.array([0 if c.negated else 2**64 - 1 for c in members.conditions], np.uint64)
    flips = device.upload(flips)[:, None]
    first, *later = map(device.upload, members.levels)
    masks = masks ^ flips
    met = take(masks, first, axis=0)
    for level in later:
        met[: level.shape[0], :] &= take(masks, level, axis=0)
    return take(met ^ take(flips, first, axis=0), device.upload(np.argsort(members.order)), axis=0)
