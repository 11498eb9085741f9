"""Which rules enter the model and which leave, judged on the objective's quadratic expansion."""

import math
from functools import cached_property

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.reductions.gains import TINY, gain
from gpurules.learners.additive.hessian import Hessian
from gpurules.learners.additive.model import Fit, Model
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.refit import LONGEST_STEP
from gpurules.learners.task import Budget

KEEPING = 0.8
"""A rule stays at this share of what it takes to enter, or marginal rules would come and go."""
MOST_EXCHANGES = 8
"""A block makes at most so many in a round, since each leaves the expansion less exact."""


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
        self.chance = hessian.in_blocks(rules.chance * problem.chance_unit - rules.credit)
        self.is_pinned = hessian.in_blocks(rules.is_pinned)
        net = gradients[problem.n_outputs :] - fit.shares * gradients[rules.output]
        hessian.vector = hessian.in_blocks(net)
        hessian.sweep_all(fit.model.weights * rules.sign > 0)
        hessian.vector += hessian.in_blocks(fit.model.weights)

    @property
    def is_kept(self) -> HostArray:
        """Whether each rule is in the model."""
        is_given = self.fit.model.rules.sign == 0
        return np.asarray(self.hessian.by_rule(self.hessian.is_swept | self.is_pinned) | is_given)

    @property
    def model(self) -> Model:
        """The rules that are kept, at the weights that are best in the expansion."""
        is_given, is_kept = self.fit.model.rules.sign == 0, self.is_kept
        weights = self.hessian.by_rule(self.hessian.vector * self.hessian.is_swept)
        model = self.fit.with_weights(np.where(is_given, self.fit.model.weights, weights))
        return model.at(model.parameters, self.problem).only(is_kept)

    @property
    def losses(self) -> HostArray:
        """What the objective would lose without each rule of the model, in blocks."""
        return self._loss_of_dropping(self.hessian.vector * self.sign, -self.hessian.diagonal)

    def exchange(self, price: float, is_bold: bool) -> None:
        """Take in each candidate that gains more than the rules that it makes needless lose.

        Every rule is charged ``price`` for each unit of its cost. A needless rule stays until the
        refit has shown that it is so, and `eliminate` then drops it or else the candidate.
        """
        # The expansion cannot see a parent's whole weight move to its extension, so a bold round
        # assumes that it will.
        parents = [rule.parent for rule in self.fit.model.rules.records]
        forms = [(parent.size, parent.chance) if parent else (0, 0) for parent in parents]
        sizes, chances = np.reshape(forms, (-1, 2)).T
        refunds = self.problem.prices(sizes, chances, price) * (sizes > 0) * is_bold
        refunds, blocks = self.hessian.in_blocks(refunds), np.arange(len(self.size))
        for _ in range(MOST_EXCHANGES):
            credits = np.maximum(self._credits(blocks, price), refunds[blocks])
            profits = self._gains(blocks) + credits - price * self.cost[blocks]
            profits[credits <= 0] = 0
            is_worthwhile = profits.max(axis=1, initial=0) > 0
            if not len(blocks := blocks[is_worthwhile]):
                return
            self._enter(blocks, profits[is_worthwhile].argmax(axis=1))

    def admit(self, penalty: float, room: Budget) -> float:
        """Take in the best candidates while their merit passes the penalty and they have room.

        Returns the highest merit that was left out.
        """
        merits, blocks = np.empty(self.size.shape), np.arange(len(self.size))
        while True:
            merits[blocks] = self._gains(blocks) / self.cost[blocks]
            fitting = np.where(self.size <= room.size, merits, 0)
            blocks, pivots = _leaders(fitting, self.size, penalty, room)
            if not len(blocks):
                return float(merits.max(initial=0))
            self._enter(blocks, pivots)
            room = room.less(len(blocks), self.size[blocks, pivots].sum())

    def eliminate(self, penalty: float, budget: Budget) -> float:
        """Drop the rules of least merit, until the rest pass the penalty and fit the budget.

        Returns the highest merit that had to go for the budget's sake, or 0 if none did.
        """
        hessian, highest = self.hessian, 0.0
        while True:
            is_in, may_leave = hessian.is_swept | self.is_pinned, hessian.is_swept & ~self.is_pinned
            demerits = np.where(may_leave, (self.chance - self.losses) / self.cost, -math.inf)
            blocks, pivots = _leaders(demerits, self.size, -KEEPING * penalty, Budget())
            left = budget.less(is_in.sum(), self.size[is_in].sum())
            if not len(blocks) and min(left) < 0:
                excess = Budget(size=-left.size) if left.size < 0 else Budget(-left.n_rules)
                blocks, pivots = _leaders(demerits, self.size, -math.inf, excess)
                highest = max(highest, TINY, -float(demerits[blocks, pivots].min()))
            if not len(blocks):
                return highest
            hessian.sweep(blocks, pivots)

    @cached_property
    def _is_open(self) -> HostArray:
        """Whether each rule may still enter."""
        hessian = self.hessian
        has_twin = (hessian.twins & hessian.is_swept[:, None, :]).any(axis=2)
        return np.asarray((self.sign != 0) & ~hessian.is_swept & ~has_twin)

    def _gains(self, blocks: HostArray) -> HostArray:
        """What each candidate would gain beyond chance."""
        gradients = self.hessian.vector[blocks] * self.sign[blocks]
        curvatures = np.maximum(self.hessian.diagonal[blocks], TINY)
        gains = gain(gradients, curvatures) * self.problem.credibility(gradients / curvatures)
        may_enter = self._is_open[blocks] & (gradients > 0)
        return np.where(may_enter, gains - self.chance[blocks], -math.inf)

    def _enter(self, blocks: HostArray, pivots: HostArray) -> None:
        hessian = self.hessian
        # A long step meets more curvature, as `gain` allows for. This keeps the first step short.
        hessian.diagonal[blocks, pivots] += abs(hessian.vector[blocks, pivots]) / LONGEST_STEP
        hessian.sweep(blocks, pivots)
        self._is_open[blocks] &= ~hessian.twins[blocks, pivots]
        self._is_open[blocks, pivots] = False

    def _credits(self, blocks: HostArray, price: float) -> HostArray:
        """For each candidate: what is saved by dropping the rules that it would make needless."""
        hessian = self.hessian
        gradients = hessian.vector[blocks]
        curvatures = np.maximum(hessian.diagonal[blocks], TINY) + abs(gradients) / LONGEST_STEP
        # The arrays below have a line for each rule of the model, and a column for each candidate.
        block, pivot = np.nonzero(hessian.is_swept[blocks])
        rule = (blocks[block], pivot, None)
        weights, variances, signs = hessian.vector[rule], -hessian.diagonal[rule], self.sign[rule]
        overlaps = hessian.matrix[rule[:2]]
        slopes = overlaps / curvatures[block]
        moved = weights - slopes * gradients[block]
        losses = self._loss_of_dropping(moved * signs, variances + slopes * overlaps)
        # A rule that is needless already is no credit to a candidate.
        worth = np.minimum(self.chance[rule] + price * self.cost[rule], self.losses[rule])
        line, candidate = np.nonzero(losses < KEEPING * worth)
        savings = worth[line, 0] - losses[line, candidate]
        places = block[line] * gradients.shape[1] + candidate
        return np.bincount(places, savings, gradients.size).reshape(gradients.shape)

    def _loss_of_dropping(self, weights: HostArray, variances: HostArray) -> HostArray:
        """Wald's estimate of what is lost without a rule, once the others have made up for it."""
        weights = np.maximum(weights, 0)
        losses = weights * weights / (2 * np.maximum(variances, TINY))
        return np.asarray(losses * self.problem.credibility(weights))


def _leaders(
    merits: HostArray, size: HostArray, bar: float, room: Budget
) -> tuple[HostArray, HostArray]:
    """The best rule of each block, if it is above the bar and some room is left for it.

    The blocks do not affect each other, so they can all take a step at once.
    """
    pivots, flat = merits.argmax(axis=1), merits.reshape(-1)
    (places,) = np.nonzero(flat > bar)
    sizes = size.reshape(-1)[places]
    if len(places) > room.n_rules or sizes.sum() > room.size:
        order = np.argsort(-flat[places], kind="stable")
        taken = sizes[order].cumsum() - sizes[order]
        places = places[order[(taken < room.size) & (np.arange(len(order)) < room.n_rules)]]
    (blocks,) = np.nonzero(np.bincount(places // merits.shape[1]))
    return blocks, pivots[blocks]
