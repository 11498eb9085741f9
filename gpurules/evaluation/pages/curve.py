"""Where the marks go in a chart. Positions are per cent of the frame."""

import math
from collections.abc import Sequence


class Axis:
    def __init__(self, low: float, high: float) -> None:
        """It runs between round numbers that hold ``low`` and ``high``."""
        step = _tick_distance(max(high - low, abs(high) / 100, 1e-6) if low or high else 5)
        top = math.ceil(round(high / step, 9)) or int(low >= 0)
        bottom = min(math.floor(round(low / step, 9)), top - 1)
        self.ticks = [k * step for k in range(bottom, top + 1)]

    def x(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(100 * min(max(share, 0), 1), 2)

    def y(self, value: float) -> float:
        return round(100 - self.x(value), 2)


class Curve:
    """A loss against the number of rules. It also serves as the horizontal axis."""

    def __init__(self, losses: Sequence[float], measure: str = "log-loss") -> None:
        """``losses[k]`` is that of the first ``k`` rules."""
        self.losses, self.n_rules = losses, len(losses) - 1
        self.measure, self.title = measure, measure[0].upper() + measure[1:]
        self.best = min(range(len(losses)), key=losses.__getitem__)
        self.vertical = Axis(min(losses), max(losses))
        self.ticks = range(0, len(losses), max(round(_tick_distance(self.n_rules or 1)), 1))

    def x(self, size: float) -> float:
        return round(100 * min(max(size / self.n_rules, 0), 1), 2)

    def sizes(self, most: int) -> list[int]:
        """About ``most`` numbers of rules, evenly spaced from none to all."""
        return [*range(0, self.n_rules, math.ceil(self.n_rules / most)), self.n_rules]


def _tick_distance(span: float) -> float:
    """A round distance that cuts ``span`` into at most five parts."""
    unit = 10.0 ** math.floor(math.log10(span / 5))
    return next(unit * factor for factor in (1, 2, 5, 10) if 5 * unit * factor >= span)
