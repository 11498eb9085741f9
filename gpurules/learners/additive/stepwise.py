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
from gpurules.learners.search import Progress, Search
from gpurules.learners.task import Budget

MOST_ROUNDS = 40
FEWEST_NEW = 8
"""A round may double the number of rules, and may always add so many."""
OVERSHOOT = 0.25
"""A bold round may pass the limit by this share."""
PLENTY_BORDERLINE = 50
LEAST_SHARPENING = 1.1
"""A regression takes up a new estimate of the noise if its precision is so many times as high."""


def search(
    problem: Problem, sample: Problem, model: Model, progress: Progress
) -> Search["Stepwise"]:
    """From a model without learned rules to the search's end. ``sample`` may be the problem."""
    stepwise = yield from Stepwise.starting_at(sample, sample, model, progress)
    if min(problem.limit) > 0:
        yield from stepwise.add_significant_rules()
        yield from stepwise.add_weak_rules()
    if sample is problem:
        yield from stepwise.drop(0.0, 2 * TUNING.refit_steps)
        return stepwise

    # The sample has made a shortlist, and all the rows decide.
    model, shadow_price = stepwise.fit.model, stepwise.shadow_price
    problem, sample = (
        replace(problem, precision=stepwise.problem.precision),
        replace(sample, precision=stepwise.problem.precision),
    )
    refused = yield from too_few_rows(problem, model.rules.records[model.rules.sign != 0])
    is_kept = np.array([rule.identity not in refused for rule in model.rules.records], bool)
    stepwise = yield from Stepwise.starting_at(problem, sample, model.only(is_kept), progress)
    # If the budget turned significant rules away, what the sample could not see has no hope.
    if shadow_price < 2 * sample.significance and min(problem.limit) > 0:
        yield from stepwise.add_significant_rules(is_shortlisted=True)
        if not (stepwise.is_full or problem.budget.is_open):
            yield from stepwise.add_weak_rules()
    return stepwise


class Stepwise:
    """The state of a search. The model is within the limit after every round."""

    def __init__(self, problem: Problem, fit: Fit, progress: Progress) -> None:
        self.problem, self.fit, self.progress, self.limit = problem, fit, progress, problem.limit
        self.proposer = Proposer(problem)
        self.standing = Standing(fit.model.rules.only(np.zeros(0, int)), *np.zeros((2, 0)))
        self.penalty = problem.first_penalty
        """A rule needs this merit in order to enter."""
        self.shadow_price = 0.0
        """The highest merit that was last dropped for the sake of the limit."""
        self.left_out = 0.0
        """The highest merit of a candidate that the last round did not take."""

    @classmethod
    def starting_at(
        cls, problem: Problem, sample: Problem, model: Model, progress: Progress
    ) -> Search["Stepwise"]:
        stepwise = cls(problem, (yield from Fit.of(problem, model)), progress)
        if len(model.rules):
            yield from stepwise.drop(stepwise.penalty, 2 * TUNING.refit_steps, sample)
        return stepwise

    @property
    def is_full(self) -> bool:
        return self.shadow_price > 0

    def add_significant_rules(self, is_shortlisted: bool = False) -> Search[None]:
        """Take in what chance cannot explain, and screen for pairs whenever that runs short."""
        # A sample has already seen to the pairs and the common extensions.
        best, may_screen = self.fit, not is_shortlisted
        self.proposer.effort = effort = self.problem.trust if is_shortlisted else 1.0
        for _ in range(MOST_ROUNDS):
            is_growing = yield from self.round(is_bold=True)
            best, has_progressed = self._better(best)
            if self._estimate_noise():
                best, has_progressed = self.fit, True
            if is_growing:
                continue
            if may_screen:
                yield from self.proposer.screen_pairs(self.problem, self.fit)
            may_screen, self.proposer.effort = bool(self.proposer.hints) and has_progressed, effort
            # If weak rules are sure to follow, their rounds will finish the work on these.
            is_plenty = self.standing.n_borderline(self.problem) > PLENTY_BORDERLINE
            if self.is_full or is_plenty or not (has_progressed or self.proposer.hints):
                return

    def add_weak_rules(self) -> Search[None]:
        """Go on to the end of the budget or, without one, as far as weak rules are worthwhile.

        Each borderline rule and each discovery suggests that weaker effects exist: it *vouches*.
        """
        problem, has_budget = self.problem, not self.problem.budget.is_open
        gains = np.zeros(0) if self.is_full else (yield from discoveries(problem, self.fit))
        n_vouching = self.standing.n_borderline(problem) + len(gains)
        if has_budget:
            self.penalty = LEAST_PENALTY
        elif n_vouching:
            weakest = TUNING.weakest_gain + problem.trust * TUNING.trusted_weakest_gain
            worthwhile = max(problem.size_cost, min(weakest, gains.min(initial=np.inf) / 2))
            size = self.fit.model.size + TUNING.weak_conditions * n_vouching
            self.penalty = min(self.penalty, worthwhile)
            self.limit = Budget(size=min(self.limit.size, size))
        else:
            # Nothing suggests weak effects, so what is only just significant is chance too.
            yield from self.drop(max(self.penalty, problem.naming_cost), TUNING.refit_steps)
            return
        undiscovered = 1 - min(len(gains) / problem.n_choices, 1)
        yield from self._converge(self.standing.doubt(problem, self.fit) * undiscovered)
        # A table can run out of rules that beat chance before its budget is spent.
        while has_budget and n_vouching and not self.is_full and self.problem.doubt > 0.01:
            yield from self._converge(self.problem.doubt / 3)

    def round(self, is_bold: bool) -> Search[bool]:
        """Propose, select, refit and drop. Returns whether the model is still growing fast.

        A bold round takes in many rules on trial. A cautious one makes a few changes, which the
        quadratic expansion judges better.
        """
        problem, before, room = self.problem, self.fit.model, self._room(is_bold)
        n_wanted, price = 2 * max(int(min(room)), FEWEST_NEW), max(self.shadow_price, self.penalty)
        model = yield from self._with_candidates(n_wanted, price)
        fit, hessian = yield from Hessian.at(problem, model, problem)
        selection = Selection(problem, fit, hessian)
        selection.exchange(price, is_bold)
        self.left_out = selection.admit(self.penalty, room)
        is_kept, n_steps = selection.is_kept, TUNING.refit_steps
        self.fit = yield from refit(problem, fit.only(is_kept), hessian, is_kept, n_steps)
        yield from self.drop(self.penalty, n_steps // 2)

        model = self.fit.model
        self.proposer.learn_from(problem, before, model)
        self.progress.reach(max(model.size / self.limit.size, model.n_rules / self.limit.n_rules))
        lacked_room = self.left_out > self.penalty
        return lacked_room and not self.is_full and model.n_rules > 1.25 * before.n_rules

    def drop(self, penalty: float, refit_steps: int, sample: Problem | None = None) -> Search[None]:
        """Eliminate the rules that do not pay the penalty or fit the limit, and refit the rest."""
        problem, fit, weights = self.problem, self.fit, self.fit.model.weights
        # The rows of a strong rule are so certain that they have next to no curvature, but they
        # would gain some if it went. So the Hessian is taken with the large weights shrunk.
        tempered = weights / (1 + abs(weights * fit.model.rules.sign) / TUNING.tempering)
        _, hessian = yield from Hessian.at(problem, fit.with_weights(tempered), sample or problem)
        selection = Selection(problem, fit, hessian)
        self.shadow_price = selection.eliminate(penalty, self.limit) or self.shadow_price
        is_kept, self.standing = selection.is_kept, Standing.of(selection)
        if not is_kept.all():
            fit = yield from Fit.of(problem, selection.model)
        self.fit = yield from refit(problem, fit, hessian, is_kept, refit_steps)

    def _estimate_noise(self) -> bool:
        """Returns whether the estimate has changed. Less noise makes more rules significant."""
        problem = self.problem.after(self.fit.derivatives.loss, self.fit.model.n_rules)
        factor = problem.precision / self.problem.precision
        if factor < LEAST_SHARPENING:
            return False
        self.problem, self.fit = problem, self.fit.scaled(factor)
        self.penalty, self.shadow_price = problem.first_penalty, self.shadow_price * factor
        return True

    def _with_candidates(self, n_wanted: int, price: float) -> Search[Model]:
        return self.proposer.propose(self.problem, self.fit, n_wanted, self.penalty, price)

    def _converge(self, doubt: float) -> Search[None]:
        """Switch between bold and cautious rounds until neither gains, and keep the best fit."""
        self.problem = replace(self.problem, doubt=doubt)
        best, is_bold, n_idle = self.fit, True, 0
        for _ in range(MOST_ROUNDS):
            if not self.is_full:
                stiffness = self.standing.stiffness(self.problem, self.fit)
                self.problem = replace(self.problem, stiffness=stiffness)
            is_growing = yield from self.round(is_bold)
            best, has_progressed = self._better(best)
            n_idle = 0 if has_progressed or is_growing else n_idle + 1
            if n_idle:
                self.fit, is_bold = best, not is_bold
            if n_idle == 2:
                # If the limit turns significant rules away, a better set of them may exist.
                if self.is_full and self.left_out > self.problem.significance:
                    yield from self._detour()
                    best, has_progressed = self._better(best)
                if not has_progressed:
                    break
                n_idle, is_bold = 0, True
        self.fit = best

    def _detour(self) -> Search[None]:
        """Grow to twice the limit and back. Rules that only pay together then have time to form."""
        limit = self.limit
        for factor in (2, 2, 1):
            self.limit, self.proposer.effort = Budget(*(factor * most for most in limit)), 1.0
            yield from self.round(is_bold=True)

    def _better(self, best: Fit) -> tuple[Fit, bool]:
        """The better of that fit and the present one, and whether this is better by much."""
        saved, objective = self._total(best) - self._total(self.fit), best.objective(self.problem)
        at_stake = min(objective, self.problem.null_loss - objective)
        has_progressed = saved > max(TUNING.least_progress * at_stake, self.penalty)
        return self.fit if saved > 0 else best, has_progressed

    def _total(self, fit: Fit) -> float:
        """What the search minimises: the objective, and the prices of the rules."""
        prices = self.problem.prices(fit.model.rules.size, fit.model.rules.chance, self.penalty)
        return fit.objective(self.problem) + float((prices - fit.model.rules.credit).sum())

    def _room(self, is_bold: bool) -> Budget:
        """How much a round may add. It may pass the limit, since it then drops the least useful."""
        model = self.fit.model
        room = self.limit.less(model.n_rules, model.size)
        if is_bold:
            room = room.less(*(-max(OVERSHOOT * most, FEWEST_NEW) for most in self.limit))
        elif min(room) <= 0:
            room = room.less(-2, -2)
        growth = max(model.n_rules, FEWEST_NEW, self.problem.n_outputs)
        return Budget(min(room.n_rules, growth), room.size)
