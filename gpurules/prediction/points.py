"""A vote seen from one label: what each rule adds to its points."""

from typing import NamedTuple

from gpurules.errors import InputError
from gpurules.rules.conditions import Condition
from gpurules.rules.model import Model
from gpurules.rules.rule import NO_LABEL, Label
from gpurules.rules.spelling import shown


class Points(NamedTuple):
    start: int
    of_rule: dict[int, int]
    """By a rule's index. Rules with the same conditions are added up under the first of them."""


def has_two_sides(model: Model) -> bool:
    return model.label_form == "single" and len(model.classes) == 2


def chosen_label(model: Model, label: Label | None) -> Label:
    """The class that ``label`` names, or spells. Of two, the default is the second."""
    if label is None and not model.policy.has_classes:
        return NO_LABEL
    model.require_classes("labels")
    if label is None and (has_two_sides(model) or len(model.classes) == 1):
        return model.classes[-1]
    for found in (c for c in model.classes if c == label):
        return found
    for found in (c for c in model.classes if str(c) == str(label)):
        return found
    listed = ", ".join(map(shown, model.classes[:10])) + ", ..." * (len(model.classes) > 10)
    problem = "name the label to score" if label is None else f"there is no label {shown(label)}"
    raise InputError(f"{problem}: the model has {listed}")


def offset_for(model: Model, label: Label) -> int:
    """The part of the label's points that its probability leaves out."""
    against = -has_two_sides(model)
    return sum(points * (1 if own == label else against) for own, points in model.offsets)


def points_for(model: Model, label: Label) -> Points:
    """Between two classes, points for the other one count against this one."""
    if not model.policy.adds_points:
        raise InputError(
            "these rules have no points, since a match decides: RuleClassifier's rules have them"
        )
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
