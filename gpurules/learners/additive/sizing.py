"""How large a model should be, and how stiff its ridges, by cross-validation along one path."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpurules.backends.additive import Masks
from gpurules.backends.requests import Differentiate
from gpurules.learners.additive import constants
from gpurules.learners.additive.model import Model
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.stepwise import MOST_ROUNDS, Stepwise
from gpurules.learners.budget import Budget
from gpurules.learners.progress import Progress
from gpurules.learners.search import Search, together

STRETCH, MOST_STRETCH = 0.1, 1.4
NEARLY = 0.95
SURE_OF_TEMPERATURE = 10.0  # curvature imagined at a temperature of 1


class Stage(NamedTuple):
    """The folds' models after a round."""

    penalty: float
    stiffness: float
    size: float
    cost: float
    """The loss on the rows that were held out, and what the size is charged."""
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
    size_cost = constants.SIZE_COST + problem.trust * constants.TRUSTED_SIZE_COST
    null_loss = problem.null_loss * len(parts) / constants.N_FOLDS
    significant = min(max(constants.NOTABLE * null_loss, constants.LIKELY), constants.SURE)
    # Each output needs rules of its own, and rival classes need them most.
    size_cost *= null_loss / math.sqrt(math.sqrt(problem.n_outputs) * problem.rivalry)

    penalty, stiffness, stages = problem.naming_cost, 1.0, list[Stage]()
    for _ in range(MOST_ROUNDS):
        are_cut_short = yield from together(fold.round(penalty, most) for fold in folds)
        judged = yield from together(map(_judge, folds, held_out))
        loss, slope, curvature = map(sum, zip(*judged, strict=True))
        stiffness = _tempered(stiffness, slope, curvature)
        size = sum(fold.fit.model.size for fold in folds) / len(folds)
        if penalty == problem.naming_cost:
            stages.clear()  # what chance cannot explain is kept in any case
        stages.append(Stage(penalty, stiffness, size, loss + size_cost * size, folds[0].fit.model))
        patience = constants.PATIENCE * _best(stages, significant).size + constants.LEAST_PATIENCE
        is_solved = stages[0].cost < significant
        is_spent = penalty < 2 * constants.LEAST_PENALTY
        is_growing = 2 * sum(are_cut_short) > len(folds)
        if size > min(patience, NEARLY * most.size) or (not is_growing and (is_solved or is_spent)):
            break
        progress.reach(size / most.size)
        penalty *= 1 if is_growing else constants.PENALTY_DECAY
        for fold in folds:
            fold.problem = replace(fold.problem, stiffness=stiffness)
    return _best(stages, significant)


def _tempered(stiffness: float, slope: float, curvature: float) -> float:
    """Scores that should be stretched were held too tightly, and the other way round."""
    stretch = 1 + slope / (max(curvature, 0) + SURE_OF_TEMPERATURE)
    stretch = min(max(stretch, 1 / MOST_STRETCH), MOST_STRETCH)
    stiffness /= stretch * stretch
    return min(max(stiffness, constants.WEAKEST_RIDGE), constants.STRONGEST_RIDGE)


def _best(stages: Sequence[Stage], significant: float) -> Stage:
    """The smallest that is about as good as any."""
    lowest = min(stage.cost for stage in stages)
    if stages[0].cost <= lowest + significant:
        return stages[0]
    return next(stage for stage in stages if stage.cost <= lowest + constants.NOISE)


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
