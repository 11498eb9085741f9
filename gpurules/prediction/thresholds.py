"""Gives a vote another threshold, by offsets that move the decision but not the probabilities."""

import math
from dataclasses import replace
from numbers import Real
from typing import TypeVar

import numpy as np

from gpurules.errors import InputError
from gpurules.prediction.decisions import Vote
from gpurules.prediction.distribution import known_profile, score_profile
from gpurules.prediction.points import chosen_label, has_two_sides, offset_for
from gpurules.rules import Model
from gpurules.rules.limits import MAX_POINTS
from gpurules.rules.rule import Label

AnyModel = TypeVar("AnyModel", bound=Model)


def with_threshold(model: AnyModel, probability: float, label: Label | None) -> AnyModel:
    model.require_classes("threshold")
    if not isinstance(probability, Real) or not 0 < probability < 1:
        raise InputError(
            f"the threshold must be a probability between 0 and 1, not {probability!r}"
        )
    if not model.policy.votes:
        raise InputError(
            "these rules have no threshold, since a match decides: compare predict_proba with it, "
            "or fit RuleClassifier, whose rules have points"
        )
    if model.abstain is not None:
        raise InputError("this vote abstains, so its leads are its thresholds: edit those instead")
    least = _least_points(Vote(model), float(probability))
    if model.label_form != "single":
        labels = model.classes if label is None else [chosen_label(model, label)]
        offsets = dict(model.offsets) | dict.fromkeys(labels, 1 - least)
    else:
        label = chosen_label(model, label)
        # The first class wins a tie, and any other needs one point more.
        offsets = {label: (label != model.classes[0]) - least}
    starts = (
        replace(r, points=r.points - model.offset_of(r.label) + offsets.get(r.label, 0))
        for r in model.defaults
    )
    moved = replace(
        model,
        defaults=tuple(starts),
        offsets=tuple((k, offsets[k]) for k in model.classes if offsets.get(k)),
    )
    if not (has_two_sides(model) and model.profile and (known := known_profile(model))):
        return moved
    offset = offset_for(moved, model.classes[1])
    second = min(sum(share for score, share in known.scores if score + offset > 0), 1.0)
    score = score_profile(moved, known.scores, (1 - second, second))
    return replace(moved, profile=replace(model.profile, score=score))


def _least_points(vote: Vote, probability: float) -> int:
    """Return the fewest points, over a rival's if there is one, that reach the probability.

    The result must be exact to the last bit, since a threshold is often one of the model's own
    probabilities.
    """
    guess = math.log(probability / (1 - probability)) / vote.scale
    if abs(guess) > MAX_POINTS / 2:
        raise InputError(f"the threshold {probability} is beyond what the points can reach")
    near = round(guess) + np.arange(-2, 4)
    found = vote.probabilities_of(np, np.column_stack([near, np.zeros_like(near)]))[:, 0]
    return int(near[min(int(np.count_nonzero(found < probability)), len(near) - 1)])
