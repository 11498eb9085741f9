"""The search: rounds that add many rules, refit them all, and drop what is no longer needed."""

from dataclasses import replace

import numpy as np

from gpurules.learners.additive.candidates import Proposer, too_few_rows
from gpurules.learners.additive.hessian import Hessian
from gpurules.learners.additive.inference import Standing, discoveries
from gpurules.learners.additive.model import Fit, Model
from gpurules.learners.additive.problem import LEAST_PENALTY, Problem
from gpurules.learners.additive.refit import refit
from gpurules.learners.additive.selection import Selection
from gpurules.learners.additive.tuning import TUNING
from gpurules.learners.budget import Budget
from gpurules.learners.progress import Progress
from gpurules.learners.search import Search

MOST_ROUNDS = 40
FEWEST_NEW = 8
"""A round may double the number of rules, and may always add so many."""
import os

DEBUG = os.environ.get("DEBUG")


def search(problem: Problem, sample: Problem, model: Model, progress: Progress) -> Search[Fit]:
    """From a model without learned rules to the final fit. ``sample`` may be the problem itself."""
    stepwise = Stepwise(sample, (yield from Fit.of(sample, model)), progress)
    if len(model.rules):
        yield from stepwise.drop(stepwise.penalty, TUNING.refit_steps)
    if min(problem.limit) > 0:
        yield from stepwise.add_significant_rules()
        yield from stepwise.add_weak_rules()
    if sample is not problem:
        yield from stepwise.move_to(problem)
    yield from stepwise.drop(0.0, 2 * TUNING.refit_steps)
    return stepwise.fit


class Stepwise:
    """The state of a search. The model is within the limit after every round."""

    def __init__(self, problem: Problem, fit: Fit, progress: Progress) -> None:
        self.problem, self.fit, self.progress, self.limit = problem, fit, progress, problem.limit
        self.proposer = Proposer(problem)
        self.standing = Standing(fit.model.rules.only(np.zeros(0, int)), *np.zeros((2, 0)))
        self.penalty = max(problem.significance, min(problem.size_cost, problem.naming_cost))
        """The merit that a rule needs in order to enter."""
        self.shadow_price: float | None = None
        """Once the limit has been reached: the highest merit that was last dropped for its sake."""

    @property
    def is_full(self) -> bool:
        return self.shadow_price is not None

    def add_significant_rules(self) -> Search[None]:
        """Take in what chance cannot explain, and screen for pairs whenever that runs short."""
        best, may_screen = self.fit, True
        for _ in range(MOST_ROUNDS):
            is_growing = yield from self.round(self._room())
            best, has_progressed = self._better(best)
            if is_growing and not self.is_full:
                continue
            if may_screen:
                yield from self.proposer.screen_pairs(self.problem, self.fit)
            may_screen = bool(self.proposer.hints) and has_progressed and not self.is_full
            if self.is_full or not (has_progressed or self.proposer.hints):
                return

    def add_weak_rules(self) -> Search[None]:
        """Go on to the end of the budget or, without one, as far as weak rules are worthwhile."""
        problem, doubt = self.problem, self.standing.doubt(self.problem, self.fit)
        if not problem.budget.is_open:
            self.penalty = LEAST_PENALTY
        elif not self.is_full:
            gains = yield from discoveries(problem, self.fit)
            n_vouching = self.standing.n_borderline(problem) + len(gains)
            if not n_vouching:
                return
            size = self.fit.model.size + TUNING.weak_conditions * n_vouching
            self.limit = Budget(size=min(self.limit.size, size))
            weakest = max(problem.size_cost, TUNING.weakest_gain + problem.trust * TUNING.trusted_weakest_gain)
            self.penalty = min(self.penalty, weakest, gains.min(initial=np.inf) / 2)
            doubt *= 1 - min(len(gains) / problem.n_choices, 1)
        yield from self._converge(doubt)
        # A table can run out of rules that beat chance before its budget is spent.
        while not (problem.budget.is_open or self.is_full) and self.problem.doubt > 0.01:
            yield from self._converge(self.problem.doubt / 3)
        if self.is_full and min(left := self._left()) > 0:
            best = self.fit
            yield from self.round(left)
            self.fit, _ = self._better(best)

    def move_to(self, problem: Problem) -> Search[None]:
        """Let all the rows decide on the rules that a sample has shortlisted."""
        is_settled = self.is_full and self.standing.merits(self.problem).min(initial=np.inf) > 2
        self.problem = replace(problem, stiffness=self.problem.stiffness, doubt=self.problem.doubt)
        rules = self.fit.model.rules
        refused = yield from too_few_rows(problem, rules.records[rules.sign != 0])
        is_kept = np.array([rule.identity not in refused for rule in rules.records], bool)
        self.fit = yield from Fit.of(problem, self.fit.model.only(is_kept))
        # What the sample could not see cannot displace a rule that was significant even there.
        if not is_settled:
            if problem.budget.is_open:
                self.limit = problem.limit
                self.penalty = max(
                    problem.significance, min(problem.size_cost, problem.naming_cost)
                )
            yield from self.round(self._room())

    def round(self, room: Budget) -> Search[bool]:
        """Returns whether more rules would have paid the penalty than there was room for."""
        problem, before = self.problem, self.fit.model
        n_places, price = max(int(min(room)), FEWEST_NEW), max(self.shadow_price or 0, self.penalty)
        model = yield from self.proposer.with_candidates(
            problem, self.fit, n_places, self.penalty, price
        )
        fit, hessian = yield from Hessian.at(problem, model)
        selection = Selection(problem, fit, hessian)
        selection.exchange(price)
        is_growing = selection.admit(self.penalty, room)
        is_kept = selection.is_kept
        self.fit = yield from refit(
            problem, fit.only(is_kept), hessian, is_kept, TUNING.refit_steps
        )
        yield from self.drop(self.penalty, TUNING.refit_steps // 2)

        # Extensions take most of a round's time on text. While the model grows, and few of them
        # enter, they get less of it.
        model, old = self.fit.model, {rule.identity for rule in before.rules.records}
        added = [
            len(rule.conditions) > 1 for rule in model.rules.records if rule.identity not in old
        ]
        effort = max(
            4 * sum(added) / max(len(added), 1), self.proposer.effort / 2, 1 / 8, problem.trust
        )
        self.proposer.effort = min(effort, 1.0) if is_growing and not self.is_full else 1.0
        self.progress.reach(max(model.size / self.limit.size, model.n_rules / self.limit.n_rules))
        if DEBUG:
            print(
                f"  pen {self.penalty:.2f} price {price:.2f} st {problem.stiffness:.2f} doubt {problem.doubt:.2f} k {model.n_rules} size {model.size} loss {self.fit.derivatives.loss:.1f} total {self._total(self.fit):.1f} grow {is_growing} full {self.is_full} effort {self.proposer.effort:.2f} nb {self.standing.n_borderline(problem)} limit {self.limit.size}"
            )
        return is_growing

    def drop(self, penalty: float, refit_steps: int) -> Search[None]:
        """Eliminate the rules that do not pay the penalty or fit the limit, and refit the rest."""
        problem, fit, weights = self.problem, self.fit, self.fit.model.weights
        # The rows of a strong rule are so certain that they have next to no curvature, but they
        # would gain some if it went. So the Hessian is taken with the large weights shrunk.
        tempered = weights / (1 + abs(weights * fit.model.rules.sign) / TUNING.tempering)
        _, hessian = yield from Hessian.at(problem, fit.with_weights(tempered))
        selection = Selection(problem, fit, hessian)
        self.shadow_price = selection.eliminate(penalty, self.limit) or self.shadow_price
        is_kept, self.standing = selection.is_kept, Standing.of(selection)
        if not is_kept.all():
            fit = yield from Fit.of(problem, selection.model)
        self.fit = yield from refit(problem, fit, hessian, is_kept, refit_steps)

    def _converge(self, doubt: float) -> Search[None]:
        """Go on until two rounds in a row are idle, and keep the best model of them all."""
        self.problem, best, n_idle = replace(self.problem, doubt=doubt), self.fit, 0
        for _ in range(MOST_ROUNDS):
            if not self.is_full:
                stiffness = self.standing.stiffness(self.problem, self.fit)
                self.problem = replace(self.problem, stiffness=stiffness)
            is_growing = yield from self.round(self._room())
            best, has_progressed = self._better(best)
            n_idle = 0 if has_progressed or (is_growing and not self.is_full) else n_idle + 1
            if n_idle == 2:
                break
        self.fit = best

    def _better(self, best: Fit) -> tuple[Fit, bool]:
        """The better of that fit and the present one, and whether this is better by much."""
        saved, objective = self._total(best) - self._total(self.fit), best.objective(self.problem)
        at_stake = min(objective, self.problem.null_loss - objective)
        has_progressed = saved > max(TUNING.least_progress * at_stake, self.penalty)
        return self.fit if saved > 0 else best, has_progressed

    def _total(self, fit: Fit) -> float:
        """What the search minimises: the objective, and the prices of the rules."""
        prices = self.problem.prices(fit.model.rules.size, fit.model.rules.chance, self.penalty)
        return fit.objective(self.problem) + float(prices.sum())

    def _left(self) -> Budget:
        return self.limit.less(self.fit.model.n_rules, self.fit.model.size)

    def _room(self) -> Budget:
        n_rules, size = (max(TUNING.overshoot * limit, FEWEST_NEW / 2) for limit in self.limit)
        room = self._left().less(-n_rules, -size)
        growth = max(self.fit.model.n_rules, FEWEST_NEW, self.problem.n_outputs)
        return Budget(min(room.n_rules, growth), room.size)
