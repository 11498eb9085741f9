"""The scale and the starting points that turn a vote into probabilities."""

import math
from collections.abc import Sequence

from gpurules.backends.engine import Engine
from gpurules.backends.losses import POINT, SOFTMAX
from gpurules.backends.requests import Weigh, gradients_of
from gpurules.backends.rows import Rows
from gpurules.learners.counting import RULES_A_STEP
from gpurules.learners.search import Search
from gpurules.learners.theory import ItemRule

FULL_POINTS = 100
WEAKEST, STRONGEST = 0.5, 16.0  # the log-odds that FULL_POINTS may be worth
N_HALVINGS = 6
N_START_STEPS = 3


def calibrate(
    engine: Engine, rules: Sequence[ItemRule], totals: Sequence[float], default: int
) -> Search[tuple[float, list[int]]]:
    """The log-odds of a point, and each class's start, of greatest likelihood.

    The rules were chosen to fit these rows, so each is charged with one more error than it makes.
    The class ``default`` starts ahead of the others, so it gets the rows that no rule matches.
    """
    start = [math.log(total + 0.5) for total in totals]
    votes = _Votes(engine, rules)
    low, high = WEAKEST / FULL_POINTS, STRONGEST / FULL_POINTS
    for _ in range(N_HALVINGS):
        scale = math.sqrt(low * high)
        for _ in range(N_START_STEPS):
            used = votes.set(scale, start)
            unexplained = yield from votes.shortfalls(votes.starts)
            start = [
                own + math.log((total + 0.5) / (max(total - short, 0) + 0.5))
                for own, total, short in zip(used, totals, unexplained, strict=True)
            ]
            start = [min(own, start[default]) for own in start]
        votes.set(scale, start)
        shortfalls = yield from votes.shortfalls(votes.rules)
        slope = sum(r.points * (short - 1) for r, short in zip(rules, shortfalls, strict=True))
        low, high = (scale, high) if slope >= 0 else (low, scale)
    scale = float(f"{scale:.2g}")
    points = [round((own - min(start)) / scale) for own in start]
    points[default] += points.index(max(points)) != default
    return scale, points


class _Votes:
    """The engine's scores, in which the starts are rules that cover every row."""

    def __init__(self, engine: Engine, rules: Sequence[ItemRule]) -> None:
        self.engine = engine
        self.starts = [ItemRule((), label, 0, 0) for label in range(len(engine.classes))]
        self.rules = rules
        self.given = [0] * (len(self.starts) + len(rules))
        engine.start_scores(SOFTMAX, [0] * len(self.starts))

    def set(self, scale: float, start: Sequence[float]) -> list[float]:
        """Returns the starts as they were rounded."""
        log_odds = [*(own - max(start) for own in start), *(r.points * scale for r in self.rules)]
        wanted = [round(own / POINT) for own in log_odds]
        changes = zip([*self.starts, *self.rules], wanted, self.given, strict=True)
        self.engine.update_scores(
            [(r.label, new - old, self._rows(r)) for r, new, old in changes if new != old]
        )
        self.given = wanted
        return [points * POINT for points in wanted[: len(start)]]

    def shortfalls(self, rules: Sequence[ItemRule]) -> Search[list[float]]:
        """For each rule: the weight of its label in its rows, less what the vote expects."""
        classes, found = self.engine.classes, []
        for first in range(0, len(rules), RULES_A_STEP):
            replies = yield [
                Weigh([self._rows(r)], (classes[r.label], ~classes[r.label]), gradients_of(r.label))
                for r in rules[first : first + RULES_A_STEP]
            ]
            found += [too_low - too_high for ((too_low, too_high),) in replies]
        return found

    def _rows(self, rule: ItemRule) -> Rows:
        return self.engine.cover(rule.conditions)
