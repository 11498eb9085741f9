"""The points that a vote's rules give to one label, and their scaling for display."""

import math
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, Self

from gpurules.backends.arrays.device import Array
from gpurules.errors import InputError
from gpurules.rules.amounts import exponent_of
from gpurules.rules.conditions import Condition
from gpurules.rules.model import Model
from gpurules.rules.rule import NO_LABEL, Label
from gpurules.rules.spelling import shown

NO_AND_YES = [
    pair.split() for pair in ("0 1", "-1 1", "0.0 1.0", "-1.0 1.0", "false true", "no yes", "n y")
]


class Points(NamedTuple):
    start: int
    of_rule: dict[int, int]
    """The points by rule index. Rules with the same conditions are added up under the first."""


def has_two_sides(model: Model) -> bool:
    return model.label_form == "single" and len(model.classes) == 2


def positive_label(model: Model) -> Label | None:
    """Return the class that a score is for: the fit's positive class, or else the second of two."""
    return model.classes[1] if model.positive is None and has_two_sides(model) else model.positive


def are_no_and_yes(classes: Sequence[Label]) -> bool:
    """Whether two classes say by their names that the second is the one to look for."""
    return [str(label).lower() for label in classes] in NO_AND_YES


def chosen_label(model: Model, label: Label | None) -> Label:
    """Return the class that ``label`` equals or spells. The default is `positive_label`."""
    if label is None and not model.policy.has_classes:
        return NO_LABEL
    model.require_classes("labels")
    if label is None and (positive := positive_label(model)) is not None:
        return positive
    if label is None and len(model.classes) == 1:
        return model.classes[0]
    for found in (c for c in model.classes if c == label):
        return found
    for found in (c for c in model.classes if str(c) == str(label)):
        return found
    listed = ", ".join(map(shown, model.classes[:10])) + ", ..." * (len(model.classes) > 10)
    problem = "name the label to score" if label is None else f"there is no label {shown(label)}"
    raise InputError(f"{problem}: the model has {listed}")


def offset_for(model: Model, label: Label) -> int:
    """Return the part of the label's points that its probability leaves out."""
    against = -has_two_sides(model)
    return sum(
        points * (1 if offset_label == label else against) for offset_label, points in model.offsets
    )


def even_points(model: Model, label: Label) -> float:
    """Return the label's points at even odds.

    With several labels a row, that is half a point up.
    """
    return offset_for(model, label) + 0.5 * (model.label_form != "single")


def require_points(model: Model) -> None:
    if not model.policy.adds_points:
        raise InputError(
            "these rules have no points, since a match decides: RuleClassifier's rules have them"
        )


def points_among(model: Model, totals: Array, label: Label) -> Array:
    """Return each row's points for the label, given its totals for all the classes."""
    column = model.classes.index(label) if model.classes else 0
    return totals[:, column] - totals[:, 1 - column] if has_two_sides(model) else totals[:, column]


def points_for(model: Model, label: Label) -> Points:
    """Return the rules' points for a label. Of two classes, the other's points count against it."""
    require_points(model)
    against = -has_two_sides(model)
    start, first_with = 0, dict[frozenset[Condition], int]()
    of_rule: dict[int, int] = {}
    for index, rule in enumerate(model.rules + model.defaults):
        points = rule.points * (1 if rule.label == label else against)
        if not rule.conditions:
            start += points
        elif points:
            first = first_with.setdefault(frozenset(rule.conditions), index)
            of_rule[first] = of_rule.get(first, 0) + points
    return Points(start, {index: points for index, points in of_rule.items() if points})


class Scaling(NamedTuple):
    """Turns points into what a reader is shown: a lender's score, an amount, or the same points.

    That is ``(start + factor * points) / 10**decimals``, so a card's lines add up exactly.
    """

    start: int = 0
    factor: int = 1
    decimals: int = 0
    asked: tuple[float, float, float] | None = None
    """The ``base``, ``odds`` and ``pdo`` of a lender's score."""

    @classmethod
    def of(cls, model: Model, label: Label | None, *asked: float | None) -> Self:
        """Scale by `score` if any of its settings is given, and otherwise by the model's unit."""
        if any(value is not None for value in asked):
            return cls.score(model, label, *asked)
        require_points(model)
        exponent = 0 if model.classes else exponent_of(model.scale)
        return cls(0, 10 ** max(exponent, 0), max(-exponent, 0))

    @classmethod
    def score(
        cls,
        model: Model,
        label: Label | None,
        base: float | None = None,
        odds: float | None = None,
        pdo: float | None = None,
    ) -> Self:
        """Scale to a lender's score.

        The score is ``base`` at ``odds`` to 1 against the label, and rises by ``pdo`` each time
        those odds double.
        """
        require_points(model)
        if model.label_form == "single" and not has_two_sides(model):
            raise InputError("a scaled score needs two classes, or several labels a row")
        base, odds, pdo = map(_checked, _USUAL_SCALING, (base, odds, pdo))
        # Four digits are within 0.05% of the factor. A fitted model's usually needs no more than 3.
        factor = Decimal(f"{-pdo * model.scale / math.log(2):.4g}").normalize()
        decimals = max(-int(factor.as_tuple().exponent), 0)
        even = even_points(model, chosen_label(model, label))
        start = base - pdo * math.log2(odds) - float(factor) * even
        # The start is as round as the lines: with steps of 2.5, it is a multiple of 0.5.
        digits = int(factor.scaleb(decimals))
        unit = math.gcd(digits, 10**decimals)
        return cls(round(start * 10**decimals / unit) * unit, digits, decimals, (base, odds, pdo))

    def total(self, points: Any) -> Any:
        """Return what is shown for a row's points, which are a number or an array."""
        return self._decimal(self.start + self.factor * points)

    def step(self, points: int) -> Any:
        """Return what is shown for the points of one rule or bin."""
        return self._decimal(self.factor * points)

    def points_at(self, total: float) -> float:
        return float(total * 10**self.decimals - self.start) / self.factor

    def _decimal(self, digits: Any) -> Any:
        return digits / 10**self.decimals if self.decimals else digits


_USUAL_SCALING = {"base": (600, -1e6), "odds": (50, 1e-6), "pdo": (20, 1e-3)}
"""The default and the least value of each setting. The greatest is a million."""


def _checked(name: str, value: float | None) -> float:
    default, least = _USUAL_SCALING[name]
    value = default if value is None else value
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= value <= 1e6:
        raise InputError(f"{name} must be a number from {least:.7g} to 1000000, not {value!r}.")
    return float(value)
