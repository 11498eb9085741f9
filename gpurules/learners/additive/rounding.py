"""From weights to small whole points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurules.learners.additive import constants
from gpurules.learners.additive.model import Fit, Model
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.refit import LEAST_CURVATURE
from gpurules.learners.search import Search, together


class Rounded(NamedTuple):
    model: Model
    point: float
    """The log-odds of one point. Every weight is a whole number of them."""
    loss: float


def rounded(problem: Problem, fit: Fit, grains: Sequence[float], halves: bool) -> Search[Rounded]:
    """The first of the grains, each the log-odds of a point, that loses next to nothing.

    With ``halves``, as for several labels a row, even odds lie half a point above 0.
    """
    options = yield from together(_round(problem, fit, grain, halves / 2) for grain in grains)
    gained = max(problem.null_loss - fit.derivatives.loss, 0)
    bar = fit.derivatives.loss + max(constants.ROUNDING_LOSS * gained, 1.0)
    return next((option for option in options if option.loss <= bar), options[-1])


def _round(problem: Problem, fit: Fit, point: float, even: float) -> Search[Rounded]:
    model, n_outputs = fit.model, problem.n_outputs
    weights = np.rint(model.weights / point) * point
    start = model.start + np.bincount(
        model.votes.output, fit.shares * (model.weights - weights), n_outputs
    )
    _, (_, gradients, curvatures, _) = yield from Fit.of(
        problem, Model(model.votes, start, weights)
    )
    refitted = start + gradients[:n_outputs] / (curvatures[:n_outputs] + LEAST_CURVATURE)
    model = Model(model.votes, (np.rint(refitted / point + even) - even) * point, weights)
    return Rounded(model, point, (yield from Fit.of(problem, model)).derivatives.loss)
