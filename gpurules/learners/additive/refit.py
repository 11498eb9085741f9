"""All weights refitted together, by L-BFGS. The blocks' inverse is its first guess at a step."""

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.learners.additive import constants
from gpurules.learners.additive.model import Fit
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.sweeps import Blocks
from gpurules.learners.search import Search

LEAST_CURVATURE = 0.1  # of an intercept: a label without positives would run away
CONVERGED = 1e-5  # of the objective


def refit(
    problem: Problem, fit: Fit, blocks: Blocks, is_member: HostArray, most_steps: int
) -> Search[Fit]:
    """``is_member`` flags the fit's rules among those of the blocks."""
    n_outputs, votes, shares = problem.n_outputs, fit.model.votes, fit.shares
    totals = fit.derivatives.curvatures[:n_outputs] + LEAST_CURVATURE
    history: list[tuple[HostArray, HostArray, float]] = []
    objective, downhill, length = fit.objective(problem), fit.downhill(problem), 1.0
    solve = blocks.solver(is_member)

    def newton(gradient: HostArray) -> HostArray:
        step = solve(gradient[n_outputs:] - shares * gradient[votes.output])
        following = np.bincount(votes.output, shares * step, n_outputs)
        return np.concatenate([gradient[:n_outputs] / totals - following, step])

    for _ in range(most_steps):
        may_move = (fit.model.weights * votes.sign > 0) | (downhill[n_outputs:] * votes.sign > 0)
        is_free = np.concatenate([np.ones(n_outputs, bool), may_move])
        step, factors = downhill * is_free, []
        for moved, change, bend in reversed(history):
            factors.append(_dot(moved, step) / bend)
            step = step - factors[-1] * change
        step = newton(step * is_free)
        if history:
            _, change, bend = history[-1]
            guessed = _dot(change, newton(change))
            step *= bend / guessed if guessed > 0 else 1.0
        for (moved, change, bend), factor in zip(history, reversed(factors), strict=True):
            step += (factor - _dot(change, step) / bend) * moved
        step = np.clip(step * is_free * length, -constants.LONGEST_STEP, constants.LONGEST_STEP)
        if abs(_dot(step, downhill)) < CONVERGED * objective:
            break

        parameters = fit.model.parameters
        trial = yield from Fit.of(problem, fit.model.at(parameters + step))
        moved, onward = trial.model.parameters - parameters, trial.downhill(problem)
        change = (downhill - onward) * is_free
        if (bend := _dot(moved, change)) > 0:
            history.append((moved, change, bend))
        if (reached := trial.objective(problem)) < objective:
            fit, objective, downhill, length = trial, reached, onward, 1.0
        else:
            length /= 2
    return fit


def _dot(a: HostArray, b: HostArray) -> float:
    return float((a * b).sum())
