"""What the exports give besides labels: probabilities and reason codes, as tables of rules."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from gpurules.export.plan import Formula, Plan
from gpurules.prediction.attribution import Attribution
from gpurules.prediction.decisions import AnyMatch, FirstMatch
from gpurules.rules.model import Model
from gpurules.rules.rule import Label

MAX_EXPONENT = 600.0
"""Log-odds are clipped here, or `exp` could overflow. PostgreSQL also fails on an underflow."""


class Reason(NamedTuple):
    """A `gpurules.prediction.attribution.Reason`, with formulas in place of its conditions."""

    start: int
    steps: list[tuple[Formula, int]]
    codes: list[tuple[Formula, str]]


def distributions(model: Model) -> list[tuple[float, dict[Label, float]]]:
    """The probabilities of each rule of a decision list, and then of its default.

    Most labels share a rule's lowest probability. So an entry has that number, and a dict of only
    the labels that have more.
    """
    return [
        (least := min(row), {c: p for c, p in zip(model.classes, row, strict=True) if p > least})
        for row in FirstMatch(model).distributions.tolist()
    ]


def confidences(model: Model) -> dict[Label, tuple[dict[int, float], float]]:
    """The probabilities of each label, where any matching rule gives its label.

    An entry has those of the label's rules, by index and highest first, and the probability for a
    row that matches none of them.
    """
    decider = AnyMatch(model)
    by_label: dict[Label, dict[int, float]] = {label: {} for label in model.classes}
    for index, p in sorted(enumerate(decider.if_matched.tolist()), key=lambda pair: -pair[1]):
        by_label[model[index].label][index] = p
    pairs = zip(by_label.items(), decider.otherwise.tolist(), strict=True)
    return {label: (rules, otherwise) for (label, rules), otherwise in pairs}


def reasons(plan: Plan, model: Model, labels: Sequence[Label]) -> dict[Label, list[Reason]]:
    """The possible reasons for each label. A row's reasons are the heaviest that weigh above 0."""
    attribution, when = Attribution(model), cache(plan.when)
    return {
        label: [
            Reason(
                start,
                [(when(conditions), weight) for conditions, weight in steps],
                [(when(conditions), text) for conditions, text in bins],
            )
            for start, steps, bins in attribution.reasons(label)
        ]
        for label in labels
    }
