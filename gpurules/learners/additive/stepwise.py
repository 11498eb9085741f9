"""The search: rounds that add many rules, refit them all, and drop what is no longer needed.

The package's docstring outlines the algorithm, and defines gain, merit and penalty.
"""

from dataclasses import replace

import numpy as np

from gpurules.learners.additive.candidates import Proposer, too_few_rows
from gpurules.learners.additive.hessian import Hessian
from gpurules.learners.additive.inference import RuleStatistics, discoveries
from gpurules.learners.additive.model import Fit, Model, Rules
from gpurules.learners.additive.problem import LEAST_PENALTY, Problem
from gpurules.learners.additive.refit import refit
from gpurules.learners.additive.selection import Selection
from gpurules.learners.additive.tuning import TUNING
from gpurules.learners.search import Progress, Search
from gpurules.learners.task import Budget

MOST_ROUNDS = 40
"""No run of rounds is longer than this, even if it is still making progress."""
FEWEST_NEW = 8
"""A round may double the number of rules, and may always add so many."""
OVERSHOOT = 0.25
"""A bold round may exceed the limit by this share, before it drops rules again."""
PLENTY_BORDERLINE = 50
"""So many borderline rules make it certain that weak rules will follow."""
FAST_GROWTH = 1.25
"""A model is growing fast while a round multiplies its number of rules by more than this."""
LEAST_SHARPENING = 1.1
"""A regression takes up a new estimate of the noise if its precision is so many times as high."""


def search(
    problem: Problem, sample: Problem, model: Model, progress: Progress
) -> Search["Stepwise"]:
    """Search from a model without learned rules, and return the final state.

    On large data, the search runs on a ``sample`` first. Otherwise that is the problem itself.
    """
    stepwise = yield from Stepwise.starting_at(
        problem=sample, sample=sample, model=model, progress=progress
    )
    if min(problem.limit) > 0:
        yield from stepwise.add_significant_rules()
        yield from stepwise.add_weak_rules()
    if sample is problem:
        yield from stepwise.drop(0.0, 2 * TUNING.refit_steps)
        return stepwise

    # The sample's rules are a shortlist. The search goes on from them with all the rows.
    model, shadow_price = stepwise.fit.model, stepwise.shadow_price
    problem = replace(problem, precision=stepwise.problem.precision)
    sample = replace(sample, precision=stepwise.problem.precision)
    refused = yield from too_few_rows(problem, model.rules.records[~model.rules.is_given].tolist())
    is_kept = np.array([rule.identity not in refused for rule in model.rules.records], bool)
    stepwise = yield from Stepwise.starting_at(problem, sample, model.only(is_kept), progress)
    # If the budget turned clearly significant rules away, rules too rare for the sample cannot win.
    if shadow_price < 2 * sample.significance and min(problem.limit) > 0:
        yield from stepwise.add_significant_rules(is_shortlisted=True)
        if not (stepwise.is_full or problem.budget.is_open):
            yield from stepwise.add_weak_rules()
    return stepwise


class Stepwise:
    """The state of a search. The model is within the limit after every round."""

    def __init__(self, problem: Problem, fit: Fit, progress: Progress) -> None:
        self.problem, self.fit, self.progress = problem, fit, progress
        self.proposer = Proposer(problem)
        self.limit = problem.limit
        """The budget that the model must fit at present."""
        self.penalty = problem.first_penalty
        """A rule needs this merit in order to enter."""
        self.shadow_price = 0.0
        """What one more unit of the limit would be worth: the highest merit that last had to be
        dropped to keep within it. It is 0 until the limit first forces a rule out."""
        self.best_left_out = 0.0
        """The highest merit of a candidate that the last round did not take."""
        self.statistics = RuleStatistics(Rules.of([], []), np.zeros(0), np.zeros(0))
        """What the last `drop` found out about the rules that it kept."""

    @classmethod
    def starting_at(
        cls, problem: Problem, sample: Problem, model: Model, progress: Progress
    ) -> Search["Stepwise"]:
        """Begin a search at this model, less the rules that do not pay on the problem's rows."""
        stepwise = cls(problem, (yield from Fit.of(problem, model)), progress)
        if len(model.rules):
            yield from stepwise.drop(stepwise.penalty, 2 * TUNING.refit_steps, sample)
        return stepwise

    @property
    def is_full(self) -> bool:
        """Whether the limit has forced a rule out."""
        return self.shadow_price > 0

    def add_significant_rules(self, is_shortlisted: bool = False) -> Search[None]:
        """Run the first phase, which takes in the rules that chance cannot explain.

        Whenever these run short, it screens for pairs of conditions that only gain together.
        ``is_shortlisted`` means that a search on a sample has already found the common rules.
        """
        effort = self.problem.narrowness if is_shortlisted else 1.0
        self.proposer.effort = effort
        best, may_screen = self.fit, not is_shortlisted
        for _ in range(MOST_ROUNDS):
            is_growing = yield from self.round(is_bold=True)
            best, has_progressed = self._better(best)
            if self._estimate_noise():
                best, has_progressed = self.fit, True
            if is_growing:
                continue
            if may_screen:
                yield from self.proposer.screen_pairs(self.problem, self.fit)
            may_screen = bool(self.proposer.hints) and has_progressed
            self.proposer.effort = effort
            # If weak rules are sure to follow, their rounds will finish the work on these.
            is_plenty = self.statistics.n_borderline(self.problem) > PLENTY_BORDERLINE
            if self.is_full or is_plenty or not (has_progressed or self.proposer.hints):
                return

    def add_weak_rules(self) -> Search[None]:
        """Run the second phase, which lowers the penalty below the level of significance.

        With a budget, it goes on until that is spent. Without one, it goes only as far as there are
        *signs* of weak effects. Each rule of borderline significance is a sign, and so is each of
        the `discoveries`. Every sign allows the model a few more conditions.
        """
        problem, has_budget = self.problem, not self.problem.budget.is_open
        gains = np.zeros(0) if self.is_full else (yield from discoveries(problem, self.fit))
        n_signs = self.statistics.n_borderline(problem) + len(gains)
        if has_budget:
            self.penalty = LEAST_PENALTY
        elif n_signs:
            weakest = TUNING.weakest_gain + problem.narrowness * TUNING.narrow_weakest_gain
            worthwhile = max(problem.size_cost, min(weakest, gains.min(initial=np.inf) / 2))
            size = self.fit.model.size + TUNING.weak_conditions * n_signs
            self.penalty = min(self.penalty, worthwhile)
            self.limit = Budget(size=min(self.limit.size, size))
        else:
            # Nothing suggests weak effects, so a rule that is only just significant is chance too.
            yield from self.drop(max(self.penalty, problem.naming_cost), TUNING.refit_steps)
            return
        # Where a large share of all conditions are discoveries, less of a gain is due to chance.
        undiscovered = 1 - min(len(gains) / problem.n_choices, 1)
        yield from self._converge(self.statistics.chance_scale(problem, self.fit) * undiscovered)
        # A table can run out of rules that beat their chance gain before its budget is spent.
        while has_budget and n_signs and not self.is_full and self.problem.chance_scale > 0.01:
            yield from self._converge(self.problem.chance_scale / 3)

    def round(self, is_bold: bool) -> Search[bool]:
        """Propose, select, refit and drop. Returns whether the model is still growing fast.

        A *bold* round takes in many rules on trial, even beyond the limit, and lets the refit show
        which to drop. A *cautious* round goes at most two rules beyond the limit. It changes less,
        so the quadratic expansion of the loss judges its changes better.
        """
        problem, before = self.problem, self.fit.model
        room = self._room(is_bold)
        # In a full model a new rule displaces another, so it must beat the shadow price too.
        exchange_penalty = max(self.shadow_price, self.penalty)

        # 1. Propose twice as many candidates as there is room for, since many will be near copies.
        n_wanted = 2 * max(int(min(room.n_rules, room.size)), FEWEST_NEW)
        with_candidates = yield from self._with_candidates(n_wanted, exchange_penalty)

        # 2. Differentiate the loss by the weights of the rules and the candidates.
        fit, hessian = yield from Hessian.at(problem, with_candidates, sample=problem)

        # 3. Select among the candidates, on the host. This sweeps the Hessian in place.
        selection = Selection(problem, fit, hessian)
        selection.exchange(exchange_penalty, is_bold)
        self.best_left_out = selection.admit(self.penalty, room)

        # 4. Refit all the kept rules, with the swept Hessian as the preconditioner. Selecting has
        # changed no weight, so the derivatives of step 2 are still a valid start.
        is_kept = selection.is_kept
        selected = fit.only(is_kept)
        self.fit = yield from refit(problem, selected, hessian, is_kept, TUNING.refit_steps)

        # 5. Drop the rules that have become needless, or that the limit has no room for.
        yield from self.drop(self.penalty, TUNING.refit_steps // 2)

        after = self.fit.model
        self.proposer.adjust_effort(problem, before, after)
        self.progress.reach(max(after.size / self.limit.size, after.n_rules / self.limit.n_rules))
        lacked_room = self.best_left_out > self.penalty
        return lacked_room and not self.is_full and after.n_rules > FAST_GROWTH * before.n_rules

    def drop(self, penalty: float, refit_steps: int, sample: Problem | None = None) -> Search[None]:
        """Eliminate the rules whose merit is too low or that exceed the limit; refit the rest."""
        problem, fit = self.problem, self.fit
        weights = fit.model.weights
        # The rows of a strong rule are so certain that they have next to no curvature, which would
        # make the rule look cheap to drop. So the Hessian is taken with the large weights shrunk.
        tempered = weights / (1 + abs(weights * fit.model.rules.sign) / TUNING.tempering)
        _, hessian = yield from Hessian.at(problem, fit.with_weights(tempered), sample or problem)
        selection = Selection(problem, fit, hessian)
        self.shadow_price = selection.eliminate(penalty, self.limit) or self.shadow_price
        self.statistics = RuleStatistics.of(selection)
        is_kept = selection.is_kept
        if not is_kept.all():
            # The rules that left had weights, so the scores have changed and need new derivatives.
            fit = yield from Fit.of(problem, selection.model)
        self.fit = yield from refit(problem, fit, hessian, is_kept, refit_steps)

    def _estimate_noise(self) -> bool:
        """Estimate a regression's noise again, and return whether the estimate has changed.

        Less noise makes more rules significant.
        """
        problem = self.problem.with_noise_of(self.fit.derivatives.loss, self.fit.model.n_rules)
        factor = problem.precision / self.problem.precision
        if factor < LEAST_SHARPENING:
            return False
        self.problem, self.fit = problem, self.fit.scaled(factor)
        self.penalty = problem.first_penalty
        self.shadow_price *= factor
        return True

    def _with_candidates(self, n_wanted: int, exchange_penalty: float) -> Search[Model]:
        """Return the search that adds a round's candidates. An update overrides this."""
        penalties = (self.penalty, exchange_penalty)
        return self.proposer.propose(self.problem, self.fit, n_wanted, *penalties)

    def _converge(self, chance_scale: float) -> Search[None]:
        """Switch between bold and cautious rounds until neither gains, and keep the best fit.

        While the model has room, the scale of the ridges is estimated again before each round.
        """
        self.problem = replace(self.problem, chance_scale=chance_scale)
        best, is_bold, n_idle = self.fit, True, 0
        for _ in range(MOST_ROUNDS):
            if not self.is_full:
                ridge_scale = self.statistics.ridge_scale(self.problem, self.fit)
                self.problem = replace(self.problem, ridge_scale=ridge_scale)
            is_growing = yield from self.round(is_bold)
            best, has_progressed = self._better(best)
            n_idle = 0 if has_progressed or is_growing else n_idle + 1
            if n_idle:
                self.fit, is_bold = best, not is_bold
            if n_idle == 2:
                # If the limit turns significant rules away, a better set of them may exist.
                is_crowded = self.is_full and self.best_left_out > self.problem.significance
                if is_crowded and self.problem.may_detour(self.fit.model.size):
                    yield from self._detour()
                    best, has_progressed = self._better(best)
                if not has_progressed:
                    break
                n_idle, is_bold = 0, True
        self.fit = best

    def _detour(self) -> Search[None]:
        """Grow to twice the limit and back, so that rules that only pay together can form."""
        limit = self.limit
        for factor in (2, 2, 1):
            self.limit = Budget(factor * limit.n_rules, factor * limit.size)
            self.proposer.effort = 1.0
            yield from self.round(is_bold=True)

    def _better(self, best: Fit) -> tuple[Fit, bool]:
        """Return the better of that fit and the present one, and whether this one wins by much."""
        saved = self._total(best) - self._total(self.fit)
        objective = best.objective(self.problem)
        # Progress is measured against the loss that is left or that was saved, whichever is less.
        at_stake = min(objective, self.problem.null_loss - objective)
        has_progressed = saved > max(TUNING.least_progress * at_stake, self.penalty)
        return self.fit if saved > 0 else best, has_progressed

    def _total(self, fit: Fit) -> float:
        """Return what the search minimises: the loss, the ridges and the prices of the rules."""
        rules = fit.model.rules
        prices = self.problem.prices(rules.size, rules.chance_gain, self.penalty)
        return fit.objective(self.problem) + float((prices - rules.credit).sum())

    def _room(self, is_bold: bool) -> Budget:
        """Return how much a round may add. It may exceed the limit, since it then drops rules."""
        model = self.fit.model
        n_rules, size = self.limit.less(model.n_rules, model.size)
        if is_bold:
            n_rules += max(OVERSHOOT * self.limit.n_rules, FEWEST_NEW)
            size += max(OVERSHOOT * self.limit.size, FEWEST_NEW)
        elif min(n_rules, size) <= 0:
            n_rules, size = n_rules + 2, size + 2
        most_new = max(model.n_rules, FEWEST_NEW, self.problem.n_outputs)
        return Budget(min(n_rules, most_new), size)
