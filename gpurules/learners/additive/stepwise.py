"""The search: rounds that add many rules, refit them all, and drop what is no longer needed."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpurules.learners.additive.candidates import Proposer, have_enough_rows
from gpurules.learners.additive.extensions import Parent
from gpurules.learners.additive.hessian import Hessian
from gpurules.learners.additive.model import Fit, Model
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.refit import refit
from gpurules.learners.additive.selection import Selection
from gpurules.learners.additive.tuning import TUNING
from gpurules.learners.budget import Budget
from gpurules.learners.progress import Progress
from gpurules.learners.search import Search

MOST_ROUNDS = 40
import os
DEBUG = os.environ.get("DEBUG")


class Stepwise:
    def __init__(self, problem: Problem, fit: Fit, progress: Progress) -> None:
        self.problem, self.fit, self.progress = problem, fit, progress
        self.proposer, self.limit = Proposer(problem), problem.limit
        self.penalty = self.price = min(max(TUNING.significant * problem.naming_cost, problem.worth), problem.naming_cost)
        self.merits = np.zeros(0)
        self.degrees_of_freedom = 0.0
        self.is_full = False

    @classmethod
    def run(cls, problem: Problem, model: Model, progress: Progress) -> Search["Stepwise"]:
        search = cls(problem, (yield from Fit.of(problem, model)), progress)
        if len(model.rules):
            yield from search.drop(TUNING.refit_steps)
        if min(problem.limit) <= 0:
            return search
        yield from search.converge(1)
        if not search.is_full:
            search.lower_penalty()
        yield from search.converge(TUNING.patience)
        while not (problem.budget.is_open or search.is_full) and search.problem.doubt > 0.01:
            search.problem = replace(search.problem, doubt=search.problem.doubt / 3)
            yield from search.converge(TUNING.patience)
        return search

    def lower_penalty(self) -> None:
        problem = self.problem
        rules = self.fit.model.rules
        n_long = sum(len(rule.conditions) > 1 for rule in rules.records)
        x = n_long / (len(rules) + 4) * (1 - self.fit.derivatives.loss / problem.null_loss)
        doubt = max(min(TUNING.y2 / max(x, 1e-9), 1) ** 1.5, TUNING.y8)
        doubt *= (self.fit.derivatives.loss / problem.null_loss) ** (TUNING.y3 * problem.trust)
        self.problem = problem = replace(problem, doubt=doubt)
        if not problem.budget.is_open:
            self.penalty = self.price = TUNING.least_penalty
            return
        n_borderline = np.count_nonzero(self.merits < TUNING.borderline * self.penalty)
        if not n_borderline:
            return
        worth = problem.worth
        self.penalty = self.price = min(max(worth * doubt ** TUNING.y5, TUNING.weakest + TUNING.y6 * problem.trust), self.penalty)
        self.limit = Budget(size=min(self.limit.size, self.fit.model.size + TUNING.vouched * n_borderline))

    def converge(self, patience: int) -> Search[None]:
        best, n_idle = self.fit, 0
        for _ in range(MOST_ROUNDS):
            if not self.is_full and patience > 1:
                self.adapt_stiffness()
            is_growing = yield from self.round()
            progress = self.total(best) - self.total(self.fit)
            best = self.fit if progress > 0 else best
            gained = self.problem.null_loss - best.objective(self.problem)
            is_idle = progress < max(TUNING.progress * min(gained, best.objective(self.problem)), self.penalty)
            n_idle = n_idle + 1 if is_idle and (self.is_full or not is_growing) else 0
            if DEBUG:
                m = self.fit.model
                print(f"  pen {self.penalty:.2f} price {self.price:.2f} st {self.problem.stiffness:.2f} k {m.n_rules} size {m.size} loss {self.fit.derivatives.loss:.1f} total {self.total(self.fit):.1f} grow {is_growing} full {self.is_full} effort {self.proposer.effort:.2f} nb {np.count_nonzero(self.merits < TUNING.borderline * self.penalty)}")
            if n_idle >= patience:
                break
        self.fit = best

    def finish(self) -> Search[None]:
        self.penalty = 0.0
        yield from self.drop(10)

    def total(self, fit: Fit) -> float:
        problem, rules = self.problem, fit.model.rules
        costs = rules.chance * problem.chance_unit + self.penalty * problem.cost(rules.size)
        return fit.objective(problem) + float(costs.sum())

    def adapt_stiffness(self) -> None:
        problem = self.problem
        expected = TUNING.optimism * self.degrees_of_freedom + TUNING.sure
        factor = expected / (2 * self.fit.regularisation(problem) + TUNING.sure)
        stiffness = problem.stiffness * min(max(factor ** TUNING.y9, 1 / 3), 3.0)
        stiffness = min(max(stiffness, 1 / TUNING.widest_stiffness), TUNING.widest_stiffness)
        self.problem = replace(problem, stiffness=stiffness)

    def round(self, hints: Sequence[Parent] = ()) -> Search[bool]:
        problem, before = self.problem, self.fit.model
        room = self._room()
        n_places = max(int(min(room)), TUNING.fewest_new)
        candidates = yield from self.proposer.candidates(problem, self.fit, n_places, self.penalty, self.price, hints)
        fit, hessian = yield from Hessian.at(problem, candidates)
        if TUNING.temper2:
            w = fit.model.weights
            tempered = fit.with_weights(w / (1 + abs(w * fit.model.rules.sign) / TUNING.temper2))
            _, hessian = yield from Hessian.at(problem, tempered)
        selection = Selection(problem, fit, hessian)
        if TUNING.x8: selection.exchange(self.price)
        is_growing = selection.admit(self.penalty, room)
        if not TUNING.x8: selection.exchange(self.price)
        is_kept = selection.is_kept
        self.fit = yield from refit(problem, fit.only(is_kept), hessian, is_kept, TUNING.refit_steps)
        if DEBUG: print("     mid", self.fit.model.n_rules, self.fit.model.size, round(self.fit.objective(problem)))
        yield from self.drop(TUNING.refit_steps // 2)
        old = {rule.identity for rule in before.rules.records}
        model = self.fit.model
        self.proposer.learn_from(problem, [r for r in model.rules.records if r.identity not in old])
        if TUNING.x11 and (self.is_full or not is_growing): self.proposer.effort = 1.0
        self.progress.reach(max(model.size / self.limit.size, model.n_rules / self.limit.n_rules))
        return is_growing

    def drop(self, refit_steps: int) -> Search[None]:
        problem = self.problem
        fit = self.fit
        w = fit.model.weights
        tempered = fit.with_weights(w / (1 + abs(w * fit.model.rules.sign) / TUNING.temper))
        _, hessian = yield from Hessian.at(problem, tempered)
        selection, penalty = Selection(problem, fit, hessian), TUNING.keeping * self.penalty
        highest = selection.eliminate(penalty, self.limit)
        self.is_full |= highest > penalty
        self.price = max(highest, self.penalty) if highest > penalty else self.price
        is_kept = selection.is_kept
        if not is_kept.all():
            fit = yield from Fit.of(problem, selection.model)
        self.merits = selection.merits[hessian.is_swept]
        shrinkage = hessian.in_blocks(selection.fit.model.rules.ridge) * problem.stiffness * -hessian.diagonal
        self.degrees_of_freedom = float(((1 - shrinkage) * (1 + TUNING.y4 / TUNING.optimism * problem.naming_cost * hessian.in_blocks(selection.fit.model.rules.chance)))[hessian.is_swept].sum())
        self.fit = yield from refit(problem, fit, hessian, is_kept, refit_steps)

    def move_to(self, problem: Problem) -> Search[None]:
        self.problem = problem = replace(problem, stiffness=self.problem.stiffness)
        model = self.fit.model
        is_kept = (yield from have_enough_rows(problem, model.rules)) | (model.rules.sign == 0)
        self.fit = yield from Fit.of(problem, model.only(is_kept))
        if not (self.is_full and self.merits.min(initial=0 if not len(self.merits) else math.inf) > problem.naming_cost):
            yield from self.round()

    def _room(self) -> Budget:
        model = self.fit.model
        left = self.limit.less(model.n_rules, model.size)
        growth = max(model.n_rules, TUNING.fewest_new, self.problem.n_outputs)
        if not (self.is_full and min(left) > 0) or getattr(self, "_filled", False):
            self._filled = False
            extra = (max(TUNING.overshoot * limit, TUNING.fewest_new / 2) for limit in self.limit)
            left = Budget(*(a + b for a, b in zip(left, extra, strict=True)))
        else:
            self._filled = True
        return Budget(min(left.n_rules, growth), left.size)
