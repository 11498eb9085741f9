"""The scale and the starting points that turn a vote into probabilities."""

import math
from collections.abc import Sequence

import numpy as np

from gpurules.backends.engine import Engine
from gpurules.backends.handles.additive import Additive, Covers, Masks
from gpurules.backends.losses import SCORE_BITS, SCORE_UNIT, SOFTMAX
from gpurules.backends.requests import Differentiate
from gpurules.learners.search import Search
from gpurules.learners.theory import ItemRule

FULL_POINTS = 100
WEAKEST, STRONGEST = 0.5, 16.0  # the log-odds that FULL_POINTS may be worth
N_HALVINGS = 6
N_START_STEPS = 3
GRAIN = 2**SCORE_BITS // 4  # of the scores: the search needs no more than four steps a doubling


def calibrate(
    engine: Engine, rules: Sequence[ItemRule], totals: Sequence[float], default: int
) -> Search[tuple[float, list[int]]]:
    """The log-odds of a point, and each class's start, of greatest likelihood.

    The rules were chosen to fit these rows, so each is charged with one more error than it makes.
    The class ``default`` starts ahead of the others, so it gets the rows that no rule matches.
    """
    start = [math.log(total + 0.5) for total in totals]
    rules = sorted(rules, key=lambda rule: rule.label)
    votes = _Votes(engine, rules)
    low, high = WEAKEST / FULL_POINTS, STRONGEST / FULL_POINTS
    for _ in range(N_HALVINGS):
        scale = math.sqrt(low * high)
        for _ in range(N_START_STEPS):
            used, unexplained, _ = yield from votes.shortfalls(scale, start)
            start = [
                own + math.log((total + 0.5) / (max(total - short, 0) + 0.5))
                for own, total, short in zip(used, totals, unexplained, strict=True)
            ]
            start = [min(own, start[default]) for own in start]
        _, _, shortfalls = yield from votes.shortfalls(scale, start)
        slope = sum(r.points * (short - 1) for r, short in zip(rules, shortfalls, strict=True))
        low, high = (scale, high) if slope >= 0 else (low, scale)
    scale = float(f"{scale:.2g}")
    points = [round((own - min(start)) / scale) for own in start]
    points[default] += points.index(max(points)) != default
    return scale, points


class _Votes:
    def __init__(self, engine: Engine, rules: Sequence[ItemRule]) -> None:
        self.outputs = Masks(engine.classes), Masks([engine.all_rows] * len(engine.classes))
        labels = np.array([rule.label for rule in rules])
        self.covers = Covers(labels, Masks(engine.cover(rule.conditions) for rule in rules))
        self.points = np.array([rule.points for rule in rules])

    def shortfalls(self, scale: float, start: Sequence[float]) -> Search[list[list[float]]]:
        """The starts as they were rounded. Then, for each class and for each rule: the weight of
        its label in its rows, less what the vote expects."""
        log_odds = np.array(start) - max(start), self.points * scale
        starts, points = (np.rint(own / (GRAIN * SCORE_UNIT)) * GRAIN for own in log_odds)
        model = Additive(SOFTMAX, *self.outputs, starts, self.covers, points)
        (derivatives,) = yield [Differentiate(model)]
        gradients = np.split(derivatives.gradients, [len(start)])
        return [own.tolist() for own in (starts * SCORE_UNIT, *gradients)]
