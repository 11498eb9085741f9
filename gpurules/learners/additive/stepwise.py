"""Stepwise selection in wide rounds: add many rules, refit them all, drop what is not needed."""

import math

import numpy as np

from gpurules.learners.additive import constants
from gpurules.learners.additive.candidates import Proposer
from gpurules.learners.additive.model import Fit, Model, keys_of
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.refit import refit
from gpurules.learners.additive.selection import Forward, backward
from gpurules.learners.additive.sweeps import Blocks
from gpurules.learners.budget import Budget
from gpurules.learners.progress import Progress
from gpurules.learners.search import Search

MOST_ROUNDS = 60
STILL_GROWING = 1.125


class Stepwise:
    def __init__(self, problem: Problem, fit: Fit) -> None:
        self.problem, self.fit, self.proposer = problem, fit, Proposer()

    @classmethod
    def starting_from(cls, problem: Problem, model: Model) -> Search["Stepwise"]:
        search = cls(problem, (yield from Fit.of(problem, model)))
        if len(model.votes):
            yield from search.drop(0.0, Budget(), constants.REFIT_STEPS)
        return search

    def round(self, penalty: float, budget: Budget) -> Search[bool]:
        """Whether more rules would have paid the penalty than the round had room for."""
        problem, before = self.problem, self.fit.model
        room = self._room(budget)
        n_places = max(int(min(room)), constants.FEWEST_NEW)
        candidates = yield from self.proposer.candidates(problem, self.fit, n_places, penalty)
        model = before.joined(candidates)
        fit, blocks = yield from Blocks.around(problem, model)
        forward = Forward(problem, fit, blocks, budget.size)
        is_cut_short = forward.take(penalty, room)
        # Under a high penalty, a rule that could replace several would never pay its way in.
        if not is_cut_short and 2 * penalty > problem.naming_cost:
            are_near = model.votes.is_neighbour > 0
            forward.try_out(are_near, constants.TRIAL_GAIN * penalty, constants.RULES_ON_TRIAL)
        is_kept = forward.is_kept
        fit = fit.only(is_kept)
        added = fit.model.votes.only(fit.model.weights == 0)
        self.fit = yield from refit(problem, fit, blocks, is_kept, constants.REFIT_STEPS)
        yield from self.drop(penalty, budget, constants.REFIT_STEPS_AFTER_DROPS)

        votes, keys = self.fit.model.votes, keys_of(added.output, added.traits.unordered)
        stays = np.isin(keys, keys_of(votes.output, votes.traits.unordered))
        if self.fit.model.size > before.size:
            self.proposer.refused.clear()
        # So that the next round tries others. One that only made way for a larger one may return.
        spare = budget.size - self.fit.model.size
        may_return = (added.traits.size <= spare) & (spare < constants.FEWEST_OVER)
        self.proposer.refused.update(keys[~stays & ~may_return].tolist())
        self.proposer.learn_from(problem, added.only(stays))
        return is_cut_short

    def drop(self, penalty: float, budget: Budget, refit_steps: int) -> Search[None]:
        problem = self.problem
        fit, blocks = yield from Blocks.around(problem, self.fit.model)
        is_kept, model = backward(problem, fit, blocks, constants.KEEPING * penalty, budget)
        if not is_kept.all():
            fit = yield from Fit.of(problem, model)
        self.fit = yield from refit(problem, fit, blocks, is_kept, refit_steps)

    def converge(
        self, penalty: float, budget: Budget, n_left: int, progress: Progress
    ) -> Search[None]:
        """Grow as far as the penalty and the budget allow, and keep the best of a few rounds."""
        best, lowest = self.fit, math.inf
        for _ in range(MOST_ROUNDS):
            size = self.fit.model.size
            yield from self.round(penalty, budget)
            model = self.fit.model
            if (cost := self.fit.objective(self.problem) + penalty * model.size) < lowest:
                best, lowest = self.fit, cost
            progress.reach(max(model.size / budget.size, model.n_rules / budget.n_rules))
            is_full = min(budget.less(model.n_rules, model.size)) <= 0
            n_left -= is_full or model.size <= size * STILL_GROWING
            if not n_left:
                break
        self.fit = best
        yield from self.drop(0.0, budget, constants.LAST_REFIT_STEPS)

    def refit_on(self, problem: Problem) -> Search[Fit]:
        """On all the rows, of which the search had a sample."""
        fit, blocks = yield from Blocks.around(self.problem, self.fit.model)
        is_member = np.ones(len(fit.model.votes), bool)
        blocks.sweep_all(fit.model.votes.sign != 0)
        blocks.matrix *= self.problem.weights.sum() / problem.weights.sum()
        fit = yield from Fit.of(problem, fit.model)
        return (yield from refit(problem, fit, blocks, is_member, constants.REFIT_STEPS))

    def _room(self, budget: Budget) -> Budget:
        model = self.fit.model
        growth = max(constants.GROWTH * model.n_rules, constants.FEWEST_NEW, self.problem.n_outputs)
        most = (limit + max(constants.OVERSHOOT * limit, constants.FEWEST_OVER) for limit in budget)
        left = Budget(*most).less(model.n_rules, model.size)
        return Budget(min(left.n_rules, growth), left.size)
