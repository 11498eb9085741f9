"""The points of fixed rules, by a ridge logistic regression on the rows that they cover."""

import math
import warnings
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, log_softmax

from gpurules.backends.device import HostArray
from gpurules.errors import RuleWarning
from gpurules.prediction.decisions import Vote
from gpurules.prediction.points import has_two_sides, positive_label
from gpurules.rules import Model, Rule
from gpurules.rules.conditions import Condition, Cut, Equality, Missing, Threshold, Within, as_cut
from gpurules.rules.limits import MAX_POINTS
from gpurules.rules.schema import orders_of

RIDGE = 1.0
"""A rule's log-odds are taken to be normal, with a variance of one over this."""
START_RIDGE = 0.01
"""Only enough to hold back the start of a class that has no rows."""


def with_refitted_points(
    model: Model, covers: csr_array, truth: HostArray, weights: HostArray
) -> tuple[tuple[Rule, ...], tuple[Rule, ...]]:
    """The rules and the defaults. ``covers`` is rows by rules, and ``truth`` rows by classes."""
    vote, (n_rules, n_classes) = Vote(model), (len(model), len(model.classes))
    # Fractions, such as weights that add up to 1, do not make the rows less evidence.
    weights = weights / min(float(weights[weights > 0].mean()), 1.0)
    if vote.single_label:
        weights = weights * truth.any(axis=1)
    by_rule = covers.T.tocsr()
    ridge = np.concatenate([np.full(n_rules, RIDGE), np.full(n_classes, START_RIDGE)])

    def objective(parameters: HostArray) -> tuple[float, HostArray]:
        table = np.zeros((n_rules, n_classes))
        table[np.arange(n_rules), vote.labels] = parameters[:n_rules]
        logits = covers @ table + parameters[n_rules:]
        if vote.single_label:
            logs = log_softmax(logits, axis=1)
            losses, predicted = -logs * truth, np.exp(logs)
        else:
            losses, predicted = np.logaddexp(0, logits) - logits * truth, expit(logits)
        gradients = (predicted - truth) * weights[:, None]
        own = (by_rule @ gradients)[np.arange(n_rules), vote.labels]
        loss = weights @ losses.sum(axis=1) + ridge @ parameters**2 / 2
        return float(loss), np.concatenate([own, gradients.sum(axis=0)]) + ridge * parameters

    def fitted(guess: HostArray, bounds: object = None) -> HostArray:
        return np.asarray(minimize(objective, guess, jac=True, method="L-BFGS-B", bounds=bounds).x)

    def in_points(log_odds: HostArray) -> list[int]:
        return [round(x) for x in np.clip(log_odds / vote.scale, -MAX_POINTS, MAX_POINTS).tolist()]

    best = fitted(
        np.zeros(n_rules + n_classes), monotone_bounds(model) + [(None, None)] * n_classes
    )
    points = in_points(best[:n_rules])
    # The starts make up for the rounding.
    best[:n_rules] = np.array(points) * vote.scale
    start = fitted(best, [(w, w) for w in best[:n_rules]] + [(None, None)] * n_classes)[n_rules:]
    starts = in_points(start - start[0] if vote.single_label else start + vote.scale / 2)
    starts = [start + offset for start, offset in zip(starts, vote.offsets.tolist(), strict=True)]
    rules, defaults = (
        tuple(replace(rule, points=p) for rule, p in zip(*pair, strict=True))
        for pair in ((model.rules, points), (model.defaults, starts))
    )
    return rules, defaults


def monotone_bounds(model: Model) -> list[tuple[float | None, float | None]]:
    """The least and the most points of each rule that keep the model's ``monotone`` directions.

    A sum of rules keeps them if each rule does, so a rule that goes both ways can have no points.
    """
    directions, orders = dict(model.monotone), orders_of(model.schema.columns)
    bounds: list[tuple[float | None, float | None]] = []
    for rule in model:
        towards = -1 if has_two_sides(model) and rule.label != positive_label(model) else 1
        signs = {
            towards * directions[part.subject] * side
            for condition in rule.conditions
            for part in (condition.members if condition.terms else [as_cut(condition, orders)])
            if part.subject in directions
            for side in _sides(part)
        }
        bounds.append((0 if 1 in signs else None, 0 if -1 in signs else None))
    if both := [str(number) for number, pair in enumerate(bounds, 1) if pair == (0, 0)]:
        message = f"monotone allows no points for rule {', '.join(both)}, which rises and falls"
        warnings.warn(f"{message}: change the rule or the monotone line", RuleWarning, stacklevel=5)
    return bounds


def _sides(condition: Condition) -> list[int]:
    """+1 if a rise in the column can make the condition hold, and -1 if it can make it fail."""
    sign = -1 if condition.negated else 1
    match condition:
        case Missing():
            return []
        case Cut():
            return [sign * side for side in _sides(condition.value.threshold)]
        case Threshold():
            return [] if condition.value == math.inf else [1 if condition.above else -1]
        case Within(value=(low, high)):
            return [sign] * (low != -math.inf) + [-sign] * (high != math.inf)
        case Equality() if condition.value in (0, 1):  # A column of 0 and 1, or of booleans.
            return [sign if condition.value else -sign]
    return [sign] if condition.terms else [1, -1]
