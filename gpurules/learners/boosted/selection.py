"""Forward selection and backward elimination, by second-order gain for each unit of size."""

import math
from typing import NamedTuple

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.reductions.gains import gain
from gpurules.learners.boosted import constants
from gpurules.learners.boosted.model import Fit, Model
from gpurules.learners.boosted.problem import Problem
from gpurules.learners.boosted.sweeps import TINY, Blocks
from gpurules.learners.budget import Budget


class Selected(NamedTuple):
    is_kept: HostArray
    is_cut_short: bool
    """Whether a candidate that pays its penalty was left out for want of room."""


def forward(
    problem: Problem, fit: Fit, blocks: Blocks, penalty: float, room: Budget, most_size: float
) -> Selected:
    """Take in the best of the rules of weight 0, each net of the model and of those before it.

    The last may pass the ``room`` that is left, but none is larger than ``most_size``.
    """
    votes, downhill = fit.model.votes, fit.downhill(problem)
    blocks.vector = blocks.of(downhill[problem.n_outputs :] - fit.shares * downhill[votes.output])
    is_old = (fit.model.weights != 0) | (votes.sign == 0)
    blocks.sweep_all(is_old & (votes.sign != 0))
    sign, n_conditions = blocks.of(votes.sign), blocks.of(votes.n_conditions)
    size = np.maximum(blocks.of(votes.size), 1)
    is_open = blocks.of(~is_old) & (size <= most_size)
    is_open &= ~(blocks.twins & blocks.is_swept[:, None, :]).any(axis=2)
    merits = np.empty(size.shape)
    changed = np.arange(blocks.n_blocks)
    while True:
        pull = np.maximum(blocks.vector[changed] * sign[changed], 0)
        gains = gain(pull, np.maximum(blocks.diagonal[changed], TINY))
        merit = problem.merit(gains, n_conditions[changed], size[changed])
        merits[changed] = np.where(is_open[changed], merit, 0)
        changed, pivots = _leaders(merits, size, penalty, room)
        if not len(changed):
            is_cut_short = bool((merits > penalty).any())
            return Selected(blocks.by_rule(blocks.is_swept) | (votes.sign == 0), is_cut_short)
        # As in `gain`, a long step meets more curvature. This also keeps the first step short.
        damping = abs(blocks.vector[changed, pivots]) / constants.LONGEST_STEP
        blocks.matrix[changed, pivots, pivots] += damping
        blocks.sweep(changed, pivots)
        is_open[changed] &= ~blocks.twins[changed, pivots]
        is_open[changed, pivots] = False
        room = room.less(len(changed), size[changed, pivots].sum())


def backward(
    problem: Problem, fit: Fit, blocks: Blocks, penalty: float, budget: Budget
) -> tuple[HostArray, Model]:
    """Drop the rules that the others can best stand in for: which are kept, and the model then."""
    model, votes = fit.model, fit.model.votes
    blocks.sweep_all(model.weights * votes.sign > 0)
    blocks.vector = blocks.of(model.weights)
    sign, n_conditions = blocks.of(votes.sign), blocks.of(votes.n_conditions)
    size = np.maximum(blocks.of(votes.size), 1)
    while True:
        weights = np.maximum(blocks.vector * sign, 0)
        wald = weights * weights / (2 * np.maximum(-blocks.diagonal, TINY))
        merits = np.where(blocks.is_swept, problem.merit(wald, n_conditions, size), math.inf)
        left = budget.less(blocks.is_swept.sum(), size[blocks.is_swept].sum())
        excess = Budget(-left.n_rules, -left.size)
        changed, pivots = _leaders(-merits, size, -penalty, Budget())
        if not len(changed) and max(excess) > 0:
            # With both limits passed, the other one is seen to next.
            own = Budget(size=excess.size) if excess.size > 0 else Budget(excess.n_rules)
            changed, pivots = _leaders(-merits, size, -math.inf, own)
        if not len(changed):
            break
        blocks.sweep(changed, pivots)
    is_kept = blocks.by_rule(blocks.is_swept) | (votes.sign == 0)
    weights = np.where(votes.sign == 0, model.weights, blocks.by_rule(blocks.vector) * is_kept)
    shift = np.bincount(votes.output, fit.shares * (model.weights - weights), problem.n_outputs)
    return is_kept, model.at(np.r_[model.start + shift, weights]).only(is_kept)


def _leaders(
    merits: HostArray, size: HostArray, bar: float, room: Budget
) -> tuple[HostArray, HostArray]:
    """The best rule of each block, if it is above the bar and among the best that there is room for.

    The blocks do not affect each other, so they can all take a step at once.
    """
    (places,) = np.nonzero(merits.reshape(-1) > bar)
    places = places[np.argsort(-merits.reshape(-1)[places], kind="stable")]
    sizes = size.reshape(-1)[places]
    places = places[
        (np.cumsum(sizes) - sizes < room.size) & (np.arange(len(places)) < room.n_rules)
    ]
    blocks, first = np.unique(places // merits.shape[1], return_index=True)
    return blocks, places[first] % merits.shape[1]
