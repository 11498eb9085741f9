"""What the rules so far say about the data: how large its effects are, and how many.

These are empirical Bayes estimates, which steer the search's second phase. They need no held-out
rows, and so depend on no seed.
"""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.logarithm import host_ln
from gpurules.backends.reductions.gains import split_gain
from gpurules.learners.additive.candidates import best_conditions
from gpurules.learners.additive.extensions import Parent
from gpurules.learners.additive.model import Fit, Rules
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.selection import Selection
from gpurules.learners.additive.tuning import TUNING
from gpurules.learners.search import Search

MOST_RIDGE_SCALE = 8.0
"""`Problem.ridge_scale` stays between this and its inverse."""
BORDERLINE = 6.0
"""A significant rule is borderline up to so many times the level of significance."""
MOST_TESTED = 1024
"""So many of the best conditions are tested for being `discoveries`."""
FEWEST_DISCOVERIES = 16
"""Fewer than these are taken for chance."""


class RuleStatistics(NamedTuple):
    """The learned rules of a model, and arrays with an element for each."""

    rules: Rules
    losses: HostArray
    """How far the objective would rise without the rule."""
    freedom: HostArray
    """Its degrees of freedom: 0 if the ridge sets its weight, and 1 if the rows do."""

    @classmethod
    def of(cls, selection: Selection) -> "RuleStatistics":
        hessian = selection.hessian
        is_in = hessian.by_rule(hessian.is_swept)
        rules, variances = selection.fit.model.rules.only(is_in), -hessian.by_rule(hessian.diagonal)
        freedom = 1 - rules.ridge * selection.problem.ridge_scale * variances[is_in]
        return cls(rules, hessian.by_rule(selection.losses)[is_in], freedom)

    def merits(self, problem: Problem) -> HostArray:
        """Return each rule's merit at its full chance gain, over the level of significance."""
        beyond_chance = self.losses - self.rules.chance_gain * problem.naming_cost
        return np.asarray(beyond_chance / problem.cost(self.rules.size) / problem.significance)

    def n_borderline(self, problem: Problem) -> float:
        """Count the rules that are only just significant. They suggest that weaker effects exist.

        Those that chance would give are subtracted: about one in 100 columns, and at most two.
        """
        count = int(np.count_nonzero(self.merits(problem) < BORDERLINE))
        return max(count - min(problem.n_columns / 100, 2), 0)

    def ridge_scale(self, problem: Problem, fit: Fit) -> float:
        """Move the ridges' scale towards calibrated probabilities, as MacKay's update does.

        At that scale, the ridges shrink the scores by as much as fitting noise has stretched them.
        """
        # The rules of rival classes share their degrees of freedom.
        extra = TUNING.extra_optimism + problem.narrowness * TUNING.narrow_extra_optimism
        optimism = TUNING.optimism + extra / problem.multiclass_factor
        # Adding 10 nats to both sides keeps a few rules from moving the scale far.
        ratio = (optimism * self.freedom.sum() + 10) / (2 * fit.regularisation(problem) + 10)
        ridge_scale = problem.ridge_scale * min(max(float(ratio), 1 / 3), 3)
        return min(max(ridge_scale, 1 / MOST_RIDGE_SCALE), MOST_RIDGE_SCALE)

    def chance_scale(self, problem: Problem, fit: Fit) -> float:
        """Estimate how much of its chance gain a rule should be charged.

        The more that significant conjunctions explain, the likelier it is that a weak one is real.
        """
        significant = self.rules.records[self.merits(problem) > 1]
        share = sum(len(rule.conditions) > 1 for rule in significant) / (len(significant) + 4)
        explained = share * (1 - fit.derivatives.loss / max(problem.null_loss, 1e-9))
        ratio = TUNING.interaction / max(explained, TUNING.interaction)
        return max(ratio * np.sqrt(ratio).item(), TUNING.least_chance_scale)


def discoveries(problem: Problem, fit: Fit) -> Search[HostArray]:
    """Return the gains of the terms and categories that are significant only as a group.

    An example is the names of many products of a few rows each. The test is Benjamini and
    Hochberg's, at a false discovery rate of a half, on `Problem.surprise`.
    """
    roots = [Parent(output) for output in range(problem.n_outputs)]
    size = -(-MOST_TESTED // problem.n_outputs)
    (found,) = yield [best_conditions(problem, fit, roots, size, 0.0, problem.language.may_lower)]
    runs = map(problem.engine.run_of, found.item.tolist())
    surprise = np.where([bool(run and run.ordered) for run in runs], 0.0, problem.surprise(found))
    order, ranks = np.argsort(-surprise, kind="stable"), np.arange(1.0, len(surprise) + 1)
    n_tests = 2 * problem.n_choices * problem.n_outputs
    count = int(ranks[surprise[order] > host_ln(2 * n_tests / ranks)].max(initial=0))
    gains = split_gain(host_ln, problem.prior, found.sums, found.totals)
    return np.asarray(gains[order[: count * (count >= FEWEST_DISCOVERIES)]])
