"""RIPPER's description length: the bits for a list of rules, and for the rows it gets wrong."""

from dataclasses import dataclass
from functools import lru_cache
from math import log2
from typing import NamedTuple

from gpurules.backends.engine import Engine

REDUNDANCY = 0.5  # many lists of conditions say the same, so a rule is charged half its bits


class Outcome(NamedTuple):
    """The weight of the positives and negatives that a list of rules covers, and that it leaves."""

    p: float
    n: float
    missed: float
    rejected: float

    def with_rule(self, p: float, n: float) -> "Outcome":
        return Outcome(self.p + p, self.n + n, self.missed - p, self.rejected - n)


@dataclass(frozen=True)
class Coding:
    n_conditions: int
    """How many conditions there are to choose from."""
    false_positive_share: float
    """The share of all errors that is expected to be false positives."""

    def rule_bits(self, length: int) -> float:
        return _rule_bits(self.n_conditions, length)

    def data_bits(self, outcome: Outcome) -> float:
        p, n, missed, rejected = outcome
        covered, uncovered = p + n, missed + rejected
        if covered > uncovered:
            expected_n, expected_missed = self.false_positive_share * (n + missed), missed
        else:
            expected_n, expected_missed = n, (1 - self.false_positive_share) * (n + missed)
        return (
            log2(covered + uncovered + 1)
            + subset_bits(covered, n, expected_n)
            + subset_bits(uncovered, missed, expected_missed)
        )


def count_conditions(engine: Engine, negation: bool) -> int:
    a_value = 2 if negation else 1
    n_terms = engine.n_items - sum(run.stop - run.start for run in engine.runs)
    return a_value * n_terms + sum(
        (run.known_stop - run.start) * (2 if run.ordered else a_value) + run.has_missing
        for run in engine.runs
    )


def subset_bits(size: float, chosen: float, expected: float) -> float:
    """The bits that pick ``chosen`` out of ``size`` things, where ``expected`` were foreseen."""
    if size == 0:
        return 0.0
    # Keeps the cost finite where the expectation is impossible.
    chance = min(max(expected / size, 1e-12), 1 - 1e-12)
    return -chosen * log2(chance) - (size - chosen) * log2(1 - chance)


@lru_cache(256)
def _rule_bits(n_conditions: int, length: int) -> float:
    if length == 0:
        return 0.0
    length_bits = log2(length) + 2 * log2(log2(length)) if length > 1 else 0.0
    return REDUNDANCY * (length_bits + subset_bits(max(n_conditions, length), length, length))
