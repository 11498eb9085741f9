"""How large a model should be, and how stiff its ridges, by cross-validation along one path."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpurules.backends.additive import Masks
from gpurules.backends.requests import Differentiate
from gpurules.learners.boosted import constants
from gpurules.learners.boosted.model import Model
from gpurules.learners.boosted.problem import Problem
from gpurules.learners.boosted.stepwise import MOST_ROUNDS, Stepwise
from gpurules.learners.budget import Budget
from gpurules.learners.progress import Progress
from gpurules.learners.search import Search, together

STRETCH = 0.1
SURE_OF_TEMPERATURE = 10.0  # curvature imagined at a temperature of 1


class Stage(NamedTuple):
    """The folds' models after a round."""

    penalty: float
    stiffness: float
    size: float
    loss: float
    """On the rows that were held out."""
    model: Model
    """The first fold's."""


def best_stage(
    problem: Problem, empty: Model, most: Budget, seed: int, progress: Progress
) -> Search[Stage]:
    """Lower the penalty round by round, until the held-out rows no longer gain by it."""
    wanted = constants.HELD_OUT_MINORITY * constants.N_FOLDS / max(problem.minority, 1)
    parts = problem.engine.partition(constants.N_FOLDS, seed)[: math.ceil(wanted)]
    held_out = [problem.rows.among(part) for part in parts]
    problems = yield from together(problem.among(~part) for part in parts)
    folds = yield from together(Stepwise.starting_from(own, empty) for own in problems)

    penalty, stiffness, stages = problem.naming_cost, 1.0, []
    for _ in range(MOST_ROUNDS):
        are_cut_short = yield from together(fold.round(penalty, most) for fold in folds)
        judged = yield from together(map(_judge, folds, held_out))
        loss, slope, curvature = map(sum, zip(*judged, strict=True))
        size = sum(fold.fit.model.size for fold in folds) / len(folds)
        is_full = size >= 0.95 * most.size
        is_growing = 2 * sum(are_cut_short) > len(folds) and not is_full
        # What chance cannot explain is kept in any case: a small table has no rows to spare.
        if not (is_growing and penalty == problem.naming_cost):
            stages.append(Stage(penalty, stiffness, size, loss, folds[0].fit.model))
            best = _best(stages, problem.n_outputs)
            patience = constants.PATIENCE * best.size + constants.LEAST_PATIENCE
            is_solved = stages[0].loss < constants.SIGNIFICANT
            if is_full or is_solved or size > patience or penalty < 2 * constants.LEAST_PENALTY:
                break
        progress.reach(size / most.size)
        penalty *= 1 if is_growing else constants.PENALTY_DECAY
        # Scores that should be stretched were held too tightly, and the other way round.
        stretch = min(max(1 + slope / (max(curvature, 0) + SURE_OF_TEMPERATURE), 0.7), 1.4)
        stiffness = stiffness / stretch**constants.TEMPER
        stiffness = min(max(stiffness, constants.WEAKEST_RIDGE), constants.STRONGEST_RIDGE)
        for fold in folds:
            fold.problem = replace(fold.problem, stiffness=stiffness)
    if constants.DEBUG:
        for s in stages:
            print("   %.2f stiff %.2f size %.0f loss %.1f" % s[:4])
    return _best(
        stages or [Stage(penalty, stiffness, size, loss, folds[0].fit.model)], problem.n_outputs
    )


def _best(stages: Sequence[Stage], n_outputs: int) -> Stage:
    cost = constants.SIZE_COST / math.sqrt(n_outputs)
    costs = [stage.loss * (1 + cost * stage.size) for stage in stages]
    if costs[0] <= min(costs) + constants.SIGNIFICANT:
        return stages[0]
    bar = min(costs) + constants.NOISE
    return next(stage for stage, own in zip(stages, costs, strict=True) if own <= bar)


def _judge(fold: Stepwise, rows: Masks) -> Search[tuple[float, float, float]]:
    """The loss on other rows, and its slope and curvature as scores stretch about their mean."""
    problem, model = fold.problem, fold.fit.model
    weights = model.weights * abs(model.votes.sign)
    means = np.bincount(model.votes.output, fold.fit.shares * weights, problem.n_outputs)
    direction = np.r_[-means, weights]
    stretched = model.at(model.parameters + STRETCH * direction)
    here, there = yield [Differentiate(own.on(problem, rows)) for own in (model, stretched)]
    slope, later = (float((own.gradients * direction).sum()) for own in (here, there))
    return here.loss, slope, (slope - later) / STRETCH
