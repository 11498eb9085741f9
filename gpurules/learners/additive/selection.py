"""Which rules enter the model and which leave, judged on the objective's quadratic expansion."""

import math
from functools import cached_property

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.reductions.gains import TINY, gain
from gpurules.learners.additive.hessian import Hessian
from gpurules.learners.additive.model import Fit, Model
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.refit import LONGEST_STEP
from gpurules.learners.additive.tuning import TUNING
from gpurules.learners.budget import Budget


class Selection:
    """The rules that have a weight begin in the model, and those of weight 0 are candidates.

    A rule's *merit* is what it saves beyond its chance gain, for each unit of its cost. The
    Hessian's vector holds the weight of each rule in the model, and the gradient of each other.
    """

    def __init__(self, problem: Problem, fit: Fit, hessian: Hessian) -> None:
        rules, gradients = fit.model.rules, fit.gradients(problem)
        self.problem, self.fit, self.hessian = problem, fit, hessian
        self.sign, self.size = hessian.in_blocks(rules.sign), hessian.in_blocks(rules.size)
        self.cost = problem.cost(self.size)
        self.chance = hessian.in_blocks(rules.chance * problem.chance_unit)
        net = gradients[problem.n_outputs :] - fit.shares * gradients[rules.output]
        hessian.vector = hessian.in_blocks(net)
        hessian.sweep_all(fit.model.weights * rules.sign > 0)
        hessian.vector += hessian.in_blocks(fit.model.weights)

    @property
    def is_kept(self) -> HostArray:
        """Whether each rule is in the model."""
        is_given = self.fit.model.rules.sign == 0
        return np.asarray(self.hessian.by_rule(self.hessian.is_swept) | is_given)

    @property
    def model(self) -> Model:
        """The rules that are kept, at the weights that are best in the expansion."""
        is_given, is_kept = self.fit.model.rules.sign == 0, self.is_kept
        weights = self.hessian.by_rule(self.hessian.vector) * is_kept
        model = self.fit.with_weights(np.where(is_given, self.fit.model.weights, weights))
        return model.at(model.parameters).only(is_kept)

    def exchange(self, price: float) -> None:
        """Take in each candidate that gains more than the rules that it makes needless lose."""
        hessian = self.hessian
        parent_sizes = hessian.in_blocks(np.array([r.replaces for r in self.fit.model.rules.records], float))
        refunds = np.where(parent_sizes > 0, price * self.problem.cost(parent_sizes) + (parent_sizes - 1) * self.problem.conjunction_cost * self.problem.chance_unit, 0) * TUNING.x6
        changed = np.arange(len(self.size))
        for _ in range(TUNING.most_exchanges):
            credits = np.maximum(self._credits(changed, price), refunds[changed])
            profits = (self._gains(changed) + credits - price * self.cost[changed]) * (credits > 0)
            pivots = profits.argmax(axis=1)
            is_worth = profits.max(axis=1) > 0
            if not len(changed := changed[is_worth]):
                return
            self._enter(changed, pivots[is_worth])

    def admit(self, penalty: float, room: Budget) -> bool:
        """Take in the best candidates while their merit passes the penalty and they have room.

        Returns whether a candidate of enough merit was left out.
        """
        merits, changed = np.empty(self.hessian.shape), np.arange(len(self.size))
        while True:
            merits[changed] = self._gains(changed) / self.cost[changed]
            changed, pivots = _leaders(merits * (self.size <= room.size), self.size, penalty, room)
            if not len(changed):
                return bool((merits > penalty).any())
            self._enter(changed, pivots)
            room = room.less(len(changed), self.size[changed, pivots].sum())

    def _gains(self, blocks: HostArray) -> HostArray:
        gradients = self.hessian.vector[blocks] * self.sign[blocks]
        gains = gain(gradients, np.maximum(self.hessian.diagonal[blocks], TINY)) - self.chance[blocks]
        return np.where(self.is_open[blocks] & (gradients > 0), gains, -1e30)

    @cached_property
    def is_open(self) -> HostArray:
        hessian = self.hessian
        has_twin = (hessian.twins & hessian.is_swept[:, None, :]).any(axis=2)
        return (self.sign != 0) & ~hessian.is_swept & ~has_twin

    def _enter(self, blocks: HostArray, pivots: HostArray) -> None:
        hessian = self.hessian
        # A long step meets more curvature, as `gain` allows for. This keeps the first short.
        hessian.diagonal[blocks, pivots] += abs(hessian.vector[blocks, pivots]) / LONGEST_STEP
        hessian.sweep(blocks, pivots)
        self.is_open[blocks] &= ~hessian.twins[blocks, pivots]
        self.is_open[blocks, pivots] = False

    def eliminate(self, penalty: float, budget: Budget) -> float:
        """Drop the rules of least merit, until all pass the penalty and fit the budget.

        Returns the highest merit that was dropped, or the penalty if that is more.
        """
        hessian, highest = self.hessian, penalty
        while True:
            merits = self.merits
            changed, pivots = _leaders(-merits, self.size, -penalty, Budget())
            left = budget.less(hessian.is_swept.sum(), self.size[hessian.is_swept].sum())
            if not len(changed) and min(left) < 0:
                excess = Budget(size=-left.size) if left.size < 0 else Budget(-left.n_rules)
                changed, pivots = _leaders(-merits, self.size, -math.inf, excess, may_pass=True)
            if not len(changed):
                return highest
            highest = max(highest, merits[changed, pivots].max())
            hessian.sweep(changed, pivots)

    @property
    def merits(self) -> HostArray:
        """The merit of each rule in the model, by Wald's test. It is infinite for the others."""
        losses = _loss_of_dropping(self.hessian.vector * self.sign, -self.hessian.diagonal)
        return np.where(self.hessian.is_swept, (losses - self.chance) / self.cost, math.inf)

    def _credits(self, blocks: HostArray, price: float) -> HostArray:
        """For each candidate: what is saved by dropping the rules that it would make needless."""
        hessian, sign = self.hessian, self.sign[blocks]
        vector, diagonal = hessian.vector[blocks], hessian.diagonal[blocks]
        block, rule = np.nonzero(hessian.is_swept[blocks])
        weight, variance = vector[block, rule, None], -diagonal[block, rule, None]
        rule_sign = sign[block, rule, None]
        prices = (self.chance[blocks] + price * self.cost[blocks])[block, rule, None]
        worth = np.minimum(prices, _loss_of_dropping(weight * rule_sign, variance))
        # Each line below is for one rule of the model, after each candidate of its block enters.
        curvatures = np.maximum(diagonal, TINY) + abs(vector) / LONGEST_STEP
        overlaps = hessian.matrix[blocks[block], rule]
        slopes = overlaps / curvatures[block]
        losses = _loss_of_dropping(
            (weight - slopes * vector[block]) * rule_sign, variance + slopes * overlaps
        )
        savings = np.where(losses < TUNING.keeping * worth, worth - losses, 0.0)
        credits, (first,) = np.zeros(vector.shape), np.nonzero(np.diff(block, prepend=-1))
        credits[block[first]] = np.add.reduceat(savings, first) if len(first) else 0
        return credits * TUNING.x1


def _loss_of_dropping(weights: HostArray, variances: HostArray) -> HostArray:
    """What the objective loses without a rule, once the others have made up for it."""
    weights = np.maximum(weights, 0)
    return np.asarray(weights * weights / (2 * np.maximum(variances, TINY)))


def _leaders(
    merits: HostArray, size: HostArray, bar: float, room: Budget, may_pass: bool = False
) -> tuple[HostArray, HostArray]:
    """The best rule of each block, if it is above the bar and among those there is room for.

    The blocks do not affect each other, so they can all take a step at once. With ``may_pass``,
    the last rule may be larger than the room that is left.
    """
    pivots, flat = merits.argmax(axis=1), merits.reshape(-1)
    (places,) = np.nonzero(flat > bar)
    sizes = size.reshape(-1)[places]
    if len(places) > room.n_rules or sizes.sum() > room.size:
        order = np.argsort(-flat[places], kind="stable")
        needed = sizes[order].cumsum() - may_pass * (sizes[order] - 1)
        places = places[order[(needed <= room.size) & (np.arange(len(order)) < room.n_rules)]]
    (blocks,) = np.nonzero(np.bincount(places // merits.shape[1]))
    return blocks, pivots[blocks]
