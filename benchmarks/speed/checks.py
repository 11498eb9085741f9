"""A measured figure beside its target."""

import math
from typing import NamedTuple

from benchmarks.speed.arena import Result


class Figure(NamedTuple):
    """The bounds of a figure. They differ only where a run was stopped at the cap."""

    low: float
    high: float

    @classmethod
    def of(cls, value: float | None, capped: bool = False) -> "Figure":
        if value is None:
            return cls(-math.inf, math.inf)
        return cls(value, math.inf if capped else value)

    def __str__(self) -> str:
        if self.low == self.high:
            return spell(self.low)
        if self.high < math.inf:
            return f"under {spell(self.high)}"
        return f"over {spell(self.low)}" if self.low > 0 else "unknown"


class Check(NamedTuple):
    what: str
    figure: Figure
    least: float = -math.inf
    most: float = math.inf

    @property
    def target(self) -> str:
        if self.least > -math.inf:
            return f"at least {spell(self.least)}"
        return f"at most {spell(self.most)}" if self.most < math.inf else ""

    @property
    def verdict(self) -> str:
        if not self.target:
            return ""
        if self.least <= self.figure.low and self.figure.high <= self.most:
            return "met"
        missed = self.figure.high < self.least or self.figure.low > self.most
        return "MISSED" if missed else "undecided: raise --cap"


def time_ratio(above: Result, below: Result) -> Figure:
    ratio = above.seconds / below.seconds
    return Figure(0 if below.capped else ratio, math.inf if above.capped else ratio)


def faster(own: Result, peer: Result, times: float) -> Check:
    what = f"{own.contestant}: times faster than {peer.contestant}"
    return Check(what, time_ratio(peer, own), least=times)


def score_beside(own: Result, peer: Result, slack: float) -> Check:
    points = None if own.capped or peer.capped else 100 * (own.score - peer.score)
    return Check(f"points of {own.metric} over {peer.contestant}", Figure.of(points), least=-slack)


def spell(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number + 0:.3g}"
