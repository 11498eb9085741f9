"""The scorecard as a chart for each column. Positions are per cent of a chart's frame."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from gpurules.evaluation.scorecard import Entry, scorecard
from gpurules.prediction.bins import has_card
from gpurules.rules import Model
from gpurules.rules.conditions import Equality, Missing, OneOf, Threshold, Within
from gpurules.rules.rule import Label
from gpurules.rules.spelling import spell_name, spell_value

_CHARACTERS_ACROSS = 40
"""About so many fit under a chart."""


class Step(NamedTuple):
    entry: Entry
    left: float
    width: float
    tick: str
    """The threshold at its right edge, if there is room to print it."""


class Steps:
    """All the charts share one scale of points, so the columns can be compared."""

    def __init__(self, model: Model, label: Label | None) -> None:
        self.card = scorecard(model, label)
        self.columns = {
            name: entries
            for name, entries in self.card.by_column.items()
            if not any(c.terms and c.column for entry in entries for c in entry.conditions)
        }
        points = [entry.points for entries in self.columns.values() for entry in entries]
        self.low, self.high = min([0, *points]), max([0, *points])

    @classmethod
    def of(cls, model: Model, label: Label | None) -> "Steps | None":
        """None for a model that has no bins to draw."""
        steps = cls(model, label) if has_card(model) else None
        return steps if steps and steps.columns else None

    def place(self, points: float) -> float:
        return round(100 * (points - self.low) / ((self.high - self.low) or 1), 2)

    def across(self, entries: Sequence[Entry]) -> list[Step]:
        """The intervals of an ordered column side by side, or nothing for another column.

        The missing values follow them if training had any, or if they have points.
        """
        *known, missing = entries
        edges = [_upper_edge(entry) for entry in known[:-1]]
        if not edges or None in edges:
            return []
        shown = [*known, *[missing] * bool(missing.share or missing.points)]
        ticks = list(map(spell_value, edges))
        every = math.ceil((max(map(len, ticks)) + 1) * len(shown) / _CHARACTERS_ACROSS)
        ticks = [tick * (n % every == 0) for n, tick in enumerate(ticks)] + ["", ""]
        width = 100 / len(shown)
        return [
            Step(entry, round(n * width, 2), round(width, 2), ticks[n])
            for n, entry in enumerate(shown)
        ]

    @staticmethod
    def caption(name: str, entry: Entry) -> str:
        """A bin under its column's heading, which need not be repeated."""
        match entry.conditions:
            case (Equality(negated=True) | OneOf(negated=True),):
                return "any other"
            case (Missing(),):
                return "missing"
        rest = entry.text.removeprefix(spell_name(name)).lstrip()
        return rest.removeprefix("== ").removeprefix("IN ") or entry.text

    @staticmethod
    def is_missing(entry: Entry) -> bool:
        return any(isinstance(condition, Missing) for condition in entry.conditions)


def _upper_edge(entry: Entry) -> Any:
    match entry.conditions:
        case (Threshold(value=edge),) | (Within(value=(_, edge)),):
            return edge
    return None
