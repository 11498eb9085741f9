"""What a search for association rules is asked for, and the measures that rank its rules."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.errors import InputError

Total: TypeAlias = HostArray | float
Measure: TypeAlias = Callable[[HostArray, HostArray, Total, Total], HostArray]
"""Scores a rule from its ``p`` and ``n``, and the weights of all positives and all negatives.

A measure must never fall as ``p`` rises, nor rise with ``n``. The search's bounds rest on that.
"""


def support(p: HostArray, n: HostArray, total_p: Total, total_n: Total) -> HostArray:
    return p / (total_p + total_n)


def confidence(p: HostArray, n: HostArray, *_: Total) -> HostArray:
    return _ratio(p, p + n)


def lift(p: HostArray, n: HostArray, total_p: Total, total_n: Total) -> HostArray:
    return confidence(p, n) / (total_p / (total_p + total_n))


def certainty_factor(p: HostArray, n: HostArray, total_p: Total, total_n: Total) -> HostArray:
    prior = total_p / (total_p + total_n)
    return _ratio(confidence(p, n) - prior, 1 - prior)


def correlation(p: HostArray, n: HostArray, total_p: Total, total_n: Total) -> HostArray:
    covered = p + n
    spread = covered * (total_p + total_n - covered) * (total_p * total_n)
    return _ratio(p * total_n - n * total_p, np.sqrt(spread))


MEASURES: dict[str, Measure] = {
    measure.__name__: measure
    for measure in (support, confidence, lift, certainty_factor, correlation)
}


def p_value(p: HostArray, n: HostArray, total_p: HostArray, total_n: HostArray) -> HostArray:
    """Apply Fisher's exact test, one-sided, to the weights rounded to whole rows."""
    from scipy.stats import hypergeom

    cells = np.rint(np.column_stack([p, n, total_p - p, total_n - n]))
    cells, which = np.unique(cells, axis=0, return_inverse=True)
    p, n, other_p, _ = cells.T
    tail: HostArray = hypergeom.sf(p - 1, cells.sum(axis=1), p + other_p, p + n)
    return tail[which]


def _ratio(numerator: HostArray, denominator: Total) -> HostArray:
    """Where the denominator is 0, so is the numerator, and the ratio counts as 0."""
    ratio: HostArray = numerator / np.maximum(denominator, 1e-300)
    return ratio


MOST_HELD = 5_000_000
"""A search may hold so many found rules, and so many that wait to be extended."""


class Consequent(NamedTuple):
    """The right side of a rule: the rows that satisfy it, those that do not, and their weights."""

    positives: Rows
    negatives: Rows
    total_p: float
    total_n: float


@dataclass(frozen=True)
class Query:
    measure: Measure
    top: int | None
    max_conditions: int
    min_support: float = 0.0
    min_confidence: float = 0.0
    min_improvement: float = 0.0
    redundant: bool = False
    max_candidates: float = np.inf

    def check_candidates(self, n_candidates: int, length: int) -> None:
        if n_candidates > self.max_candidates:
            raise InputError(
                f"the search would count {n_candidates:,} rules of {length} conditions for one "
                f"label, and max_candidates is {self.max_candidates:,}: {self._remedy(length)}"
            )

    def check_held(self, n_found: int, n_waiting: int, length: int) -> None:
        if max(n_found, n_waiting) > MOST_HELD:
            raise InputError(
                f"the search would hold more than {MOST_HELD:,} rules of up to {length} "
                f"conditions: {self._remedy(length + (n_found <= MOST_HELD))}"
            )

    def _remedy(self, too_long: int) -> str:
        or_top = ", set top," * (self.top is None)
        return f"raise min_support{or_top} or set max_conditions to {too_long - 1}"


def offered_codes(engine: Engine, negation: bool) -> HostArray:
    """List the code of every condition that a rule may have. See `ItemCondition.from_code`."""
    offered = np.tile([True, negation], (engine.n_items, 1))
    for run in engine.runs:
        column, n_known = offered[run.start : run.stop], run.known_stop - run.start
        column[n_known:, 1] = False
        if run.ordered:
            column[: n_known - 1], column[n_known - 1] = True, False
        # With two categories, the negation of one is just the other.
        elif n_known <= 2:
            column[:, 1] = False
    return np.flatnonzero(offered).astype(np.int32)
