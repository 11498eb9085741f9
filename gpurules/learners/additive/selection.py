"""Forward selection and backward elimination, by second-order gain for each unit of size."""

import math

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.reductions.gains import gain
from gpurules.learners.additive import constants
from gpurules.learners.additive.model import Fit, Model
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.sweeps import TINY, Blocks
from gpurules.learners.budget import Budget


class Forward:
    """Takes in the best of the rules of weight 0, each net of the model and of those before it."""

    def __init__(self, problem: Problem, fit: Fit, blocks: Blocks, most_size: float) -> None:
        votes, downhill = fit.model.votes, fit.downhill(problem)
        self.blocks, self.is_given = blocks, votes.sign == 0
        blocks.vector = blocks.of(
            downhill[problem.n_outputs :] - fit.shares * downhill[votes.output]
        )
        is_old = (fit.model.weights != 0) | self.is_given
        blocks.sweep_all(is_old & ~self.is_given)
        self.sign, self.size = blocks.of(votes.sign), np.maximum(blocks.of(votes.traits.size), 1)
        self.chance = blocks.of(votes.traits.chance * problem.chance_unit)
        self.is_open = blocks.of(~is_old) & (self.size <= most_size)
        self.is_open &= ~(blocks.twins & blocks.is_swept[:, None, :]).any(axis=2)

    @property
    def is_kept(self) -> HostArray:
        return np.asarray(self.blocks.by_rule(self.blocks.is_swept) | self.is_given)

    def take(self, penalty: float, room: Budget) -> bool:
        """The last may pass the room. Returns whether more would have paid their penalty."""
        return self._take(self.chance, self.size, penalty, room)

    def try_out(self, are_eligible: HostArray, least_gain: float, n_rules: int) -> None:
        """Whatever their size: elimination will tell whether they can replace others."""
        self.is_open &= self.blocks.of(are_eligible)
        self._take(0 * self.chance, np.ones_like(self.size), least_gain, Budget(n_rules))

    def _take(self, chance: HostArray, size: HostArray, bar: float, room: Budget) -> bool:
        blocks, merits, changed = self.blocks, np.empty(size.shape), np.arange(len(size))
        while True:
            pull = np.maximum(blocks.vector[changed] * self.sign[changed], 0)
            gains = gain(pull, np.maximum(blocks.diagonal[changed], TINY))
            merits[changed] = (gains - chance[changed]) / size[changed] * self.is_open[changed]
            changed, pivots = _leaders(merits, size, bar, room)
            if not len(changed):
                return bool((merits > bar).any())
            # As in `gain`, a long step meets more curvature. This also keeps the first step short.
            damping = abs(blocks.vector[changed, pivots]) / constants.LONGEST_STEP
            blocks.matrix[changed, pivots, pivots] += damping
            blocks.sweep(changed, pivots)
            self.is_open[changed] &= ~blocks.twins[changed, pivots]
            self.is_open[changed, pivots] = False
            room = room.less(len(changed), size[changed, pivots].sum())


def backward(
    problem: Problem, fit: Fit, blocks: Blocks, penalty: float, budget: Budget
) -> tuple[HostArray, Model]:
    """Drop the rules that the others can best stand in for: which are kept, and the model then."""
    model, votes = fit.model, fit.model.votes
    blocks.sweep_all(model.weights * votes.sign > 0)
    blocks.vector, were_swept = blocks.of(model.weights), blocks.is_swept.copy()
    sign, chance = blocks.of(votes.sign), blocks.of(votes.traits.chance) * problem.chance_unit
    size = np.maximum(blocks.of(votes.traits.size), 1)
    while True:
        weights = np.maximum(blocks.vector * sign, 0)
        wald = weights * weights / (2 * np.maximum(-blocks.diagonal, TINY))
        merits = np.where(blocks.is_swept, (wald - chance) / size, math.inf)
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
    # A large rule may have gone last, and left room for small ones that went before it.
    while (left := budget.less(blocks.is_swept.sum(), size[blocks.is_swept].sum())).n_rules > 0:
        pull = np.maximum(blocks.vector * sign, 0)
        merits = (gain(pull, np.maximum(blocks.diagonal, TINY)) - chance) / size
        fits = were_swept & ~blocks.is_swept & (size <= left.size)
        changed, pivots = _leaders(merits * fits, size, penalty / constants.KEEPING, Budget(1))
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
    """The best rule of each block, if it is above the bar and among those there is room for.

    The blocks do not affect each other, so they can all take a step at once.
    """
    pivots, flat = merits.argmax(axis=1), merits.reshape(-1)
    (places,) = np.nonzero(flat > bar)
    sizes = size.reshape(-1)[places]
    if len(places) > room.n_rules or sizes.sum() > room.size:
        order = np.argsort(-flat[places], kind="stable")
        has_room = (sizes[order].cumsum() - sizes[order] < room.size) & (
            np.arange(len(order)) < room.n_rules
        )
        places = places[order[has_room]]
    (blocks,) = np.nonzero(np.bincount(places // merits.shape[1]))
    return blocks, pivots[blocks]
