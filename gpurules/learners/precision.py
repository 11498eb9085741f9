"""The most recall at a given precision, from counts on rows that the rules were not grown on."""

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from gpurules.backends.scores import laplace


class Cut(NamedTuple):
    n_steps: int
    precision: float | None
    """None if no row is accepted."""


def loosest_cut(steps: Iterable[tuple[float, float]], min_precision: float) -> Cut:
    """Each step accepts more positives and negatives. How many steps to take.

    Precision counts three imagined rows, two of them wrong, so that a few lucky ones do not meet a
    high target. If no
    number of steps is precise enough, it is the number that comes nearest.
    """
    sums = accumulate(steps, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    cuts = [(p, Cut(k, laplace(p, n, 1, 3))) for k, (p, n) in enumerate(sums, start=1) if p]

    def merit(option: tuple[float, Cut]) -> tuple[float, float]:
        p, precision = option[0], option[1].precision or 0.0
        return p if precision >= min_precision else 0.0, precision

    return max(cuts, key=merit)[1] if cuts else Cut(0, None)
