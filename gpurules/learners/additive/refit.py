"""Refits all the weights together by L-BFGS, with the Hessian's blocks as its preconditioner."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.learners.additive.hessian import Hessian
from gpurules.learners.additive.model import Fit
from gpurules.learners.additive.problem import Problem
from gpurules.learners.search import Search

LONGEST_STEP = 3.0
"""No weight moves further at once, since the loss's quadratic expansion says little beyond."""
LEAST_CURVATURE = 0.1
"""This is added to an intercept's curvature, or a label without positives would run away."""
CONVERGED = 1e-5
"""The refit ends when a step promises less than this share of the objective."""


class _Correction(NamedTuple):
    """A step that was tried, how far the gradient fell along it, and the product of the two."""

    step: HostArray
    fall: HostArray
    curvature: float


def refit(
    problem: Problem, fit: Fit, hessian: Hessian, is_member: HostArray, most_steps: int
) -> Search[Fit]:
    """Take up to ``most_steps`` steps, and return the best fit that was met.

    The Hessian may have more rules than the fit. ``is_member`` flags those that the fit has.
    """
    n_outputs, rules, shares = problem.n_outputs, fit.model.rules, fit.shares
    totals = fit.derivatives.curvatures[:n_outputs] + LEAST_CURVATURE
    objective, gradients = fit.objective(problem), fit.gradients(problem)
    solve = hessian.solver(is_member)
    history: list[_Correction] = []
    length = 1.0

    def newton(gradient: HostArray) -> HostArray:
        """Solve for the weights, and then for the intercepts, which the Hessian eliminated."""
        step = solve(gradient[n_outputs:] - shares * gradient[rules.output])
        following = np.bincount(rules.output, shares * step, n_outputs)
        return np.concatenate([gradient[:n_outputs] / totals - following, step])

    for _ in range(most_steps):
        # A weight of 0 stays there unless its gradient has the sign that the weight must keep.
        may_move = (fit.model.weights * rules.sign > 0) | (gradients[n_outputs:] * rules.sign > 0)
        is_free = np.concatenate([np.ones(n_outputs, bool), may_move])
        # This is the two-loop recursion of L-BFGS.
        step, factors = gradients * is_free, []
        for correction in reversed(history):
            factors.append(_dot(correction.step, step) / correction.curvature)
            step = step - factors[-1] * correction.fall
        step = newton(step * is_free)
        if history and (guessed := _dot(history[-1].fall, newton(history[-1].fall))) > 0:
            step *= history[-1].curvature / guessed
        for correction, factor in zip(history, reversed(factors), strict=True):
            step += (factor - _dot(correction.fall, step) / correction.curvature) * correction.step
        step = np.clip(step * is_free * length, -LONGEST_STEP, LONGEST_STEP)
        if abs(_dot(step, gradients)) < CONVERGED * objective:
            break

        parameters = fit.model.parameters
        trial = yield from Fit.of(problem, fit.model.at(parameters + step, problem))
        step, later_gradients = trial.model.parameters - parameters, trial.gradients(problem)
        fall = (gradients - later_gradients) * is_free
        if (curvature := _dot(step, fall)) > 0:
            history.append(_Correction(step, fall, curvature))
        if (reached := trial.objective(problem)) < objective:
            fit, objective, gradients, length = trial, reached, later_gradients, 1.0
        else:
            length /= 2
    return fit


def _dot(a: HostArray, b: HostArray) -> float:
    return float((a * b).sum())
