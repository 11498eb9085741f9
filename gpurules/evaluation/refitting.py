"""The points of fixed rules, by a ridge logistic regression on the rows that they cover."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, log_softmax

from gpurules.backends.device import HostArray
from gpurules.prediction.decisions import Vote
from gpurules.rules import Model, Rule
from gpurules.rules.limits import MAX_POINTS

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

    best = fitted(np.zeros(n_rules + n_classes))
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
