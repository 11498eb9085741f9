"""The rules that a search has found, and the bar that the next one must clear."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.learners.theory import Conditions

PADDING = -1


class Mined(NamedTuple):
    """Arrays with an element a rule."""

    codes: HostArray
    """``[rules, longest]``: any PADDING, then the codes of its plain conditions, then the rest."""
    consequent: HostArray
    p: HostArray
    n: HostArray
    merit: HostArray

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def lengths(self) -> HostArray:
        return np.asarray(np.count_nonzero(self.codes != PADDING, axis=1))

    def at(self, places: HostArray | slice) -> Self:
        return type(self)(*(own[places] for own in self))

    def conditions(self, place: int) -> Conditions:
        codes = self.codes[place].tolist()
        return tuple(ItemCondition.from_code(code) for code in codes if code != PADDING)

    def ranked(self) -> Self:
        """By merit, then by support, then the shortest, then in the order of the columns."""
        return self.at(np.lexsort((self.consequent, *self.codes.T[::-1], -self.p, -self.merit)))


class Found:
    """Keeps the ``top`` best rules, or all."""

    def __init__(self, top: int | None, longest: int) -> None:
        self._top, self._longest = top, longest
        self._bar: tuple[float, float, int] | None = None
        self.forget()

    def forget(self) -> None:
        """Drop the rules, but keep the bar, which they will clear again."""
        integers, reals = np.zeros(0, np.int32), np.zeros(0)
        self._parts = [Mined(integers.reshape(0, self._longest), integers, reals, reals, reals)]
        self.size = 0

    def clears_bar(self, merit: HostArray, p: HostArray, length: int) -> HostArray:
        if self._bar is None:
            return np.ones(len(p), bool)
        least, least_p, longest = self._bar
        wins_tie = p >= least_p if length <= longest else p > least_p
        return np.where(wins_tie, merit >= least, merit > least)

    def add(self, rules: Mined) -> None:
        """Their codes may be in any order, and need no padding."""
        codes = np.full((len(rules.p), self._longest), PADDING, np.int32)
        # Sorted with the bit for negation moved from last to first.
        keys = np.sort(rules.codes >> 1 | (rules.codes & 1) << 30, axis=1)
        codes[:, self._longest - keys.shape[1] :] = (keys & 2**30 - 1) << 1 | keys >> 30
        self._parts.append(rules._replace(codes=codes))
        self.size += len(codes)
        if self._top is not None and self.size >= self._top:
            best = self.ranked().at(slice(self._top))
            self._parts, self.size = [best], self._top
            self._bar = (best.merit[-1], best.p[-1], best.lengths[-1])

    def ranked(self) -> Mined:
        return Mined.joined(self._parts).ranked()
