"""All weights refitted together, by L-BFGS. The blocks' inverse is its first guess at a step."""

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.learners.boosted import constants
from gpurules.learners.boosted.model import Fit
from gpurules.learners.boosted.problem import Problem
from gpurules.learners.boosted.sweeps import Blocks
from gpurules.learners.search import Search

LEAST_CURVATURE = 0.1  # of an intercept: a label without positives would run away
CONVERGED = 1e-5  # of the objective


def refit(
    problem: Problem, fit: Fit, blocks: Blocks, is_member: HostArray, most_steps: int
) -> Search[Fit]:
    """``is_member`` flags the fit's rules among those of the blocks."""
    n_outputs, votes, shares = problem.n_outputs, fit.model.votes, fit.shares
    totals = fit.derivatives.curvatures[:n_outputs] + LEAST_CURVATURE
    history: list[tuple[HostArray, HostArray]] = []
    objective, length = fit.objective(problem), 1.0

    def newton(gradient: HostArray) -> HostArray:
        step = blocks.solve(is_member, gradient[n_outputs:] - shares * gradient[votes.output])
        following = np.bincount(votes.output, shares * step, n_outputs)
        return np.concatenate([gradient[:n_outputs] / totals - following, step])

    for _ in range(most_steps):
        downhill = fit.downhill(problem)
        may_move = (fit.model.weights * votes.sign > 0) | (downhill[n_outputs:] * votes.sign > 0)
        is_free = np.concatenate([np.ones(n_outputs, bool), may_move])
        step, factors = downhill * is_free, []
        for moved, change in reversed(history):
            factors.append(_dot(moved, step) / _dot(moved, change))
            step = step - factors[-1] * change
        step = newton(step * is_free)
        if history:
            moved, change = history[-1]
            guessed = _dot(change, newton(change))
            step *= _dot(moved, change) / guessed if guessed > 0 else 1.0
        for (moved, change), factor in zip(history, reversed(factors), strict=True):
            step += (factor - _dot(change, step) / _dot(moved, change)) * moved
        step = np.clip(step * is_free * length, -constants.LONGEST_STEP, constants.LONGEST_STEP)
        if abs(_dot(step, downhill)) < CONVERGED * objective:
            break

        trial = yield from Fit.of(problem, fit.model.at(fit.model.parameters + step))
        moved = trial.model.parameters - fit.model.parameters
        change = (downhill - trial.downhill(problem)) * is_free
        if _dot(moved, change) > 0:
            history.append((moved, change))
        if (reached := trial.objective(problem)) < objective:
            fit, objective, length = trial, reached, 1.0
        else:
            length /= 2
    return fit


def _dot(a: HostArray, b: HostArray) -> float:
    return float((a * b).sum())
