"""Where the marks go in the chart of score against rules. Positions are per cent of the frame."""

import math
from collections.abc import Sequence


class Curve:
    def __init__(self, scores: Sequence[float]) -> None:
        """``scores[k]`` is the score of the first ``k`` rules."""
        self.scores, self.n_rules = scores, len(scores) - 1
        self.best = max(range(len(scores)), key=scores.__getitem__)
        step = _tick_distance(max(max(scores) - min(scores), 0.01))
        top = max(math.ceil(round(max(scores) / step, 9)), 1)
        bottom = min(math.floor(round(min(scores) / step, 9)), top - 1)
        self.y_ticks = [k * step for k in range(bottom, top + 1)]
        self.x_ticks = range(0, len(scores), max(round(_tick_distance(self.n_rules or 1)), 1))

    def x(self, size: float) -> float:
        return round(100 * min(max(size / self.n_rules, 0), 1), 2)

    def y(self, score: float) -> float:
        return round(100 * (self.y_ticks[-1] - score) / (self.y_ticks[-1] - self.y_ticks[0]), 2)

    def sizes(self, most: int) -> list[int]:
        """About ``most`` numbers of rules, evenly spaced from none to all."""
        return [*range(0, self.n_rules, math.ceil(self.n_rules / most)), self.n_rules]


def _tick_distance(span: float) -> float:
    """A round distance that cuts ``span`` into at most five parts."""
    unit = 10.0 ** math.floor(math.log10(span / 5))
    return next(unit * factor for factor in (1, 2, 5, 10) if 5 * unit * factor >= span)
