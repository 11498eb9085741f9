"""What the exports give besides labels: probabilities and reason codes, as tables of rules."""

from collections.abc import Sequence
from typing import NamedTuple

from gpurules.prediction.decisions import AnyMatch, FirstMatch
from gpurules.prediction.points import points_for
from gpurules.rules.model import Model
from gpurules.rules.rule import Label, Rule

MAX_EXPONENT = 600.0
"""Further out, a sum of powers of e could overflow, and PostgreSQL refuses to underflow."""


class Reason(NamedTuple):
    rule: int
    """Its index. That of a first match's default is one past the rules."""
    matches: bool
    """Whether the reason is that the rule matches, or that it does not."""
    code: str


def distributions(model: Model) -> list[tuple[float, dict[Label, float]]]:
    """For each rule of a first match, then the default: its least probability, and the others."""
    return [
        (least := min(row), {c: p for c, p in zip(model.classes, row, strict=True) if p > least})
        for row in FirstMatch(model).distributions.tolist()
    ]


def confidences(model: Model) -> dict[Label, tuple[dict[int, float], float]]:
    """For each label of an any match: its rules' probabilities, highest first, and that of none."""
    decider = AnyMatch(model)
    by_label: dict[Label, dict[int, float]] = {label: {} for label in model.classes}
    for index, p in sorted(enumerate(decider.if_matched.tolist()), key=lambda pair: -pair[1]):
        by_label[model[index].label][index] = p
    pairs = zip(by_label.items(), decider.otherwise.tolist(), strict=True)
    return {label: (rules, otherwise) for (label, rules), otherwise in pairs}


def reasons(model: Model, labels: Sequence[Label]) -> dict[Label, list[Reason]]:
    """What can speak for each label, strongest first. A first match gives only one."""
    if model.decision == "vote":
        return {label: _by_points(model, label) for label in labels}
    if model.decision == "first":
        in_order = [Reason(index, True, _code(rule)) for index, rule in enumerate(model)]
        in_order.append(Reason(len(model), True, "OTHERWISE"))
        return dict.fromkeys(labels, in_order)
    ranked = confidences(model)
    return {k: [Reason(i, True, _code(model[i])) for i in ranked[k][0]] for k in labels}


def _by_points(model: Model, label: Label) -> list[Reason]:
    """A rule weighs by how far it lifts a row above the average row of training.

    So to escape a common rule against the label is a reason, and to escape a rare one hardly is.
    """
    total = sum(model.class_totals) if model.label_form == "single" else 0
    lifts = {}
    for index, points in points_for(model, label).of_rule.items():
        share = min(model[index].covered / total, 1) if total and index not in model.stale else 0
        code = _code(model[index])
        reason = Reason(index, points > 0, code if points > 0 else f"NOT ({code})")
        lifts[reason] = points * ((points > 0) - share)
    return sorted((reason for reason in lifts if lifts[reason] > 0), key=lambda r: -lifts[r])


def _code(rule: Rule) -> str:
    return " AND ".join(map(str, rule.conditions)) or "ALWAYS"
