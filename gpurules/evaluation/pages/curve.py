"""The score against the number of rules, as a chart that stretches to any width."""

import math
from collections.abc import Iterator, Sequence

from gpurules.evaluation.pages.markup import Html, joined, tag
from gpurules.evaluation.pages.rule_parts import percent
from gpurules.printable import counted

_POINTS = 500
"""About the most points to draw."""
_READINGS = 100
"""About the most points that show their figures under the pointer."""


def chart(curve: Sequence[float], measure: str) -> Html:
    n_rules = len(curve) - 1
    if not n_rules:
        return tag("p", f"There are no rules: the defaults alone score {percent(curve[0])}.")
    step = _step(max(max(curve) - min(curve), 0.01))
    top = max(math.ceil(round(max(curve) / step, 9)), 1)
    bottom = min(math.floor(round(min(curve) / step, 9)), top - 1)

    def x(size: float) -> float:
        return round(100 * size / n_rules, 2)

    def y(score: float) -> float:
        return round(100 * (top - score / step) / (top - bottom), 2)

    def level(score: float) -> Iterator[Html]:
        at = f"{y(score)}%"
        yield tag("line", x1=0, x2="100%", y1=at, y2=at)
        yield tag("text", f"{round(100 * score, 6):g}%", y=at, dx=-8, dy=4, text_anchor="end")

    def reading(size: int, width: int) -> Html:
        left, right = x(max(size - width / 2, 0)), x(min(size + width / 2, n_rules))
        band = tag("rect", x=f"{left}%", width=f"{right - left:.2f}%", height="100%")
        dot = tag("circle", cx=f"{x(size)}%", cy=f"{y(curve[size])}%", r=4)
        figures = f"{counted(size, 'rule')}: {percent(curve[size])}"
        return tag("g", band, dot, tag("text", figures, x="100%", y=-12, text_anchor="end"))

    line = " ".join(f"{x(size)},{y(curve[size])}" for size in _sizes(n_rules, _POINTS))
    shapes = tag("polygon", points=f"0,100 {line} 100,100"), tag("polyline", points=line)
    drawing = tag(
        "svg",
        (level(k * step) for k in range(bottom, top + 1)),
        (
            tag("text", f"{size:,}", x=f"{x(size)}%", y="100%", dy=20, text_anchor="middle")
            for size in range(0, n_rules + 1, max(round(_step(n_rules)), 1))
        ),
        tag("svg", shapes, viewBox="0 0 100 100", preserveAspectRatio="none"),
        (reading(size, math.ceil(n_rules / _READINGS)) for size in _sizes(n_rules, _READINGS)),
        role="img",
        aria_label=f"The {measure} goes from {percent(curve[0])} to {percent(curve[-1])}",
    )
    best = max(range(len(curve)), key=curve.__getitem__)
    note = (
        f"The {measure} of the first rules alone, with the same defaults. It is highest, "
        f"{percent(curve[best])}, with {counted(best, 'rule')}."
    )
    return joined([tag("p", note, class_="faint"), tag("div", drawing, class_="chart")])


def _sizes(n_rules: int, most: int) -> list[int]:
    return [*range(0, n_rules, math.ceil(n_rules / most)), n_rules]


def _step(span: float) -> float:
    """A round distance between ticks that cuts ``span`` into at most five parts."""
    unit = 10.0 ** math.floor(math.log10(span / 5))
    return next(unit * factor for factor in (1, 2, 5, 10) if 5 * unit * factor >= span)
