"""Which rules enter the model and which leave, judged on the objective's quadratic expansion.

This is forward selection and backward elimination by the sweep operator, which `hessian` explains.
It runs on the host, and reads no rows.
"""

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
"""A rule stays at this share of the merit needed to enter, or marginal rules would come and go."""
MOST_EXCHANGES = 8
"""A block makes at most so many exchanges a round, as each leaves the expansion less exact."""


class Selection:
    """A choice among rules. Those with a weight begin in the model, and the rest are candidates.

    A rule is in the model while it is swept. The Hessian's vector then holds its weight, and
    otherwise its gradient. The arrays here are in the Hessian's blocks, where a *pivot* is a rule's
    position in its block.
    """

    def __init__(self, problem: Problem, fit: Fit, hessian: Hessian) -> None:
        self.problem, self.fit, self.hessian = problem, fit, hessian
        rules = fit.model.rules
        self.sign = hessian.in_blocks(rules.sign)
        self.size = hessian.in_blocks(rules.size)
        self.is_pinned = hessian.in_blocks(rules.is_pinned)
        self.cost = problem.cost(self.size)
        self.chance_gain = hessian.in_blocks(rules.chance_gain * problem.chance_unit - rules.credit)
        """This is in nats, less the credit of a rule from ``start_from``."""

        # The intercepts are eliminated, so a rule's gradient loses its share of its output's.
        gradients = fit.gradients(problem)
        net_gradients = gradients[problem.n_outputs :] - fit.shares * gradients[rules.output]
        hessian.vector = hessian.in_blocks(net_gradients)
        # Sweeping turns a gradient into a Newton step, and the weight plus that is the best weight.
        hessian.sweep_all(fit.model.weights * rules.sign > 0)
        hessian.vector += hessian.in_blocks(fit.model.weights)

    @property
    def is_kept(self) -> HostArray:
        """Whether each rule is in the model."""
        is_given = self.fit.model.rules.is_given
        return np.asarray(self.hessian.by_rule(self.hessian.is_swept | self.is_pinned) | is_given)

    @property
    def model(self) -> Model:
        """The rules that are kept, at the weights that are best in the expansion."""
        is_given, is_kept = self.fit.model.rules.is_given, self.is_kept
        weights = self.hessian.by_rule(self.hessian.vector * self.hessian.is_swept)
        model = self.fit.with_weights(np.where(is_given, self.fit.model.weights, weights))
        return model.snapped(self.problem).only(is_kept)

    @property
    def losses(self) -> HostArray:
        """How far the objective would rise without each rule of the model."""
        return self._loss_of_dropping(self.hessian.vector * self.sign, -self.hessian.diagonal)

    def exchange(self, penalty: float, is_bold: bool) -> None:
        """Take in each candidate that pays because it makes rules of the model needless.

        The candidate saves the prices of those rules. They stay until the refit has shown that they
        are needless, and `eliminate` then drops them or else the candidate.
        """
        # The expansion cannot see a parent's whole weight move to its extension. A bold round
        # assumes that it will, and so refunds the parent's price.
        parents = [rule.parent for rule in self.fit.model.rules.records]
        forms = [(parent.size, parent.chance_gain) if parent else (0, 0) for parent in parents]
        sizes, chance_gains = np.reshape(forms, (-1, 2)).T
        refunds = self.problem.prices(sizes, chance_gains, penalty) * (sizes > 0) * is_bold
        refunds = self.hessian.in_blocks(refunds)

        blocks = np.arange(len(self.size))
        for _ in range(MOST_EXCHANGES):
            savings = np.maximum(self._savings(blocks, penalty), refunds[blocks])
            profits = self._gains(blocks) + savings - penalty * self.cost[blocks]
            profits[savings <= 0] = 0  # A candidate that replaces nothing is left to `admit`.
            is_worthwhile = profits.max(axis=1, initial=0) > 0
            blocks = blocks[is_worthwhile]
            if not len(blocks):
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
        hessian, shadow_price = self.hessian, 0.0
        while True:
            is_in = hessian.is_swept | self.is_pinned
            may_leave = hessian.is_swept & ~self.is_pinned
            # The merits are negated, so that `_leaders` finds the weakest rule of each block.
            demerits = np.where(may_leave, (self.chance_gain - self.losses) / self.cost, -math.inf)
            blocks, pivots = _leaders(demerits, self.size, -KEEPING * penalty, Budget())
            left = budget.less(is_in.sum(), self.size[is_in].sum())
            if not len(blocks) and min(left) < 0:
                # Every rule pays its way, but the budget is exceeded. So the weakest leave, and no
                # more of them than add up to the excess.
                excess = Budget(size=-left.size) if left.size < 0 else Budget(n_rules=-left.n_rules)
                blocks, pivots = _leaders(demerits, self.size, -math.inf, excess)
                shadow_price = max(shadow_price, TINY, -float(demerits[blocks, pivots].min()))
            if not len(blocks):
                return shadow_price
            hessian.sweep(blocks, pivots)

    @cached_property
    def _is_open(self) -> HostArray:
        """Whether each rule may still enter, which it may not if the model has its twin.

        A sign of 0 marks a user's rule, or the padding of a block.
        """
        hessian = self.hessian
        has_twin = (hessian.twins & hessian.is_swept[:, None, :]).any(axis=2)
        return np.asarray((self.sign != 0) & ~hessian.is_swept & ~has_twin)

    def _gains(self, blocks: HostArray) -> HostArray:
        """Return each candidate's gain less its chance gain, or -inf if it may not enter."""
        gradients = self.hessian.vector[blocks] * self.sign[blocks]
        curvatures = np.maximum(self.hessian.diagonal[blocks], TINY)
        gains = gain(gradients, curvatures) * self.problem.credibility(gradients / curvatures)
        may_enter = self._is_open[blocks] & (gradients > 0)
        return np.where(may_enter, gains - self.chance_gain[blocks], -math.inf)

    def _enter(self, blocks: HostArray, pivots: HostArray) -> None:
        hessian = self.hessian
        # A long step meets more curvature. Adding some here keeps the rule's first step short.
        hessian.diagonal[blocks, pivots] += abs(hessian.vector[blocks, pivots]) / LONGEST_STEP
        hessian.sweep(blocks, pivots)
        self._is_open[blocks] &= ~hessian.twins[blocks, pivots]
        self._is_open[blocks, pivots] = False

    def _savings(self, blocks: HostArray, penalty: float) -> HostArray:
        """For each candidate, add up the prices saved on the rules that it would make needless.

        What dropping those rules would still lose is subtracted.
        """
        hessian = self.hessian
        gradients = hessian.vector[blocks]
        curvatures = np.maximum(hessian.diagonal[blocks], TINY) + abs(gradients) / LONGEST_STEP
        # The arrays below have a line for each rule of the model, and a column for each candidate.
        block, pivot = np.nonzero(hessian.is_swept[blocks])
        rule = (blocks[block], pivot, None)
        weights, variances, signs = hessian.vector[rule], -hessian.diagonal[rule], self.sign[rule]
        overlaps = hessian.matrix[rule[:2]]
        slopes = overlaps / curvatures[block]
        # These are the rule's weight and its loss if dropped, once the candidate has entered.
        moved = weights - slopes * gradients[block]
        losses = self._loss_of_dropping(moved * signs, variances + slopes * overlaps)
        # A candidate saves no more than a rule is worth now, since a needless one leaves anyway.
        worth = np.minimum(self.chance_gain[rule] + penalty * self.cost[rule], self.losses[rule])
        line, candidate = np.nonzero(losses < KEEPING * worth)
        savings = worth[line, 0] - losses[line, candidate]
        places = block[line] * gradients.shape[1] + candidate
        return np.bincount(places, savings, gradients.size).reshape(gradients.shape)

    def _loss_of_dropping(self, weights: HostArray, variances: HostArray) -> HostArray:
        """Estimate, as Wald's test does, what is lost without a rule once the others adjust."""
        weights = np.maximum(weights, 0)
        losses = weights * weights / (2 * np.maximum(variances, TINY))
        return np.asarray(losses * self.problem.credibility(weights))


def _leaders(
    merits: HostArray, size: HostArray, bar: float, room: Budget
) -> tuple[HostArray, HostArray]:
    """Find the best rule of each block, if it is above the bar and there is room for it.

    The blocks do not affect each other, so they can all take a step at once. Where room is short,
    only the blocks that have one of the best rules overall take it. Returns the blocks and pivots.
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
