"""What the rules so far say about the data: how large its effects are, and how many.

These are empirical Bayes estimates. They need no held-out rows, and so depend on no seed.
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

WIDEST_STIFFNESS = 8.0
BORDERLINE = 6.0
"""A significant rule is borderline up to so many times the level of significance."""
LISTED, FEWEST_DISCOVERIES = 1024, 16


class Standing(NamedTuple):
    """The learned rules of a model, with an element for each."""

    rules: Rules
    losses: HostArray
    """What the objective would lose without it."""
    freedom: HostArray
    """Its degrees of freedom, from 0 if the ridge holds its weight to 1 if the rows do."""

    @classmethod
    def of(cls, selection: Selection) -> "Standing":
        hessian = selection.hessian
        is_in = hessian.by_rule(hessian.is_swept)
        rules, variances = selection.fit.model.rules.only(is_in), -hessian.by_rule(hessian.diagonal)
        freedom = 1 - rules.ridge * selection.problem.stiffness * variances[is_in]
        return cls(rules, hessian.by_rule(selection.losses)[is_in], freedom)

    def merits(self, problem: Problem) -> HostArray:
        """Each rule's merit, in units of the level of significance, under full doubt."""
        beyond_chance = self.losses - self.rules.chance * problem.naming_cost
        return np.asarray(beyond_chance / problem.cost(self.rules.size) / problem.significance)

    def n_borderline(self, problem: Problem) -> float:
        """Where effects of all sizes occur, some are only just significant.

        Those that chance would give are left out: about one in 100 columns, and at most two.
        """
        count = int(np.count_nonzero(self.merits(problem) < BORDERLINE))
        return max(count - min(problem.n_columns / 100, 2), 0)

    def stiffness(self, problem: Problem, fit: Fit) -> float:
        """A step towards the stiffness at which probabilities are calibrated, as MacKay's is.

        There, the ridges shrink the scores by as much as fitting to noise has stretched them.
        """
        # The rules of rival classes share their degrees of freedom.
        extra = TUNING.extra_optimism + problem.trust * TUNING.trusted_extra_optimism
        optimism = TUNING.optimism + extra / problem.rivalry
        # Some nats on both sides keep a few rules from moving it far.
        ratio = (optimism * self.freedom.sum() + 10) / (2 * fit.regularisation(problem) + 10)
        stiffness = problem.stiffness * min(max(float(ratio), 1 / 3), 3)
        return min(max(stiffness, 1 / WIDEST_STIFFNESS), WIDEST_STIFFNESS)

    def doubt(self, problem: Problem, fit: Fit) -> float:
        """The more that significant conjunctions explain, the likelier a weak one is real."""
        significant = self.rules.records[self.merits(problem) > 1]
        share = sum(len(rule.conditions) > 1 for rule in significant) / (len(significant) + 4)
        explained = share * (1 - fit.derivatives.loss / max(problem.null_loss, 1e-9))
        ratio = TUNING.interaction / max(explained, TUNING.interaction)
        return max(ratio * np.sqrt(ratio).item(), TUNING.least_doubt)


def discoveries(problem: Problem, fit: Fit) -> Search[HostArray]:
    """The gains of the terms and categories that are significant together, though none is alone.

    Such are the names of many products of a few rows each. The test is Benjamini and Hochberg's,
    at a false discovery rate of a half, on `Problem.surprise`.
    """
    roots = [Parent(output) for output in range(problem.n_outputs)]
    size = -(-LISTED // problem.n_outputs)
    (found,) = yield [best_conditions(problem, fit, roots, size, 0.0, problem.language.against)]
    runs = map(problem.engine.run_of, found.item.tolist())
    surprise = np.where([bool(run and run.ordered) for run in runs], 0.0, problem.surprise(found))
    order, ranks = np.argsort(-surprise, kind="stable"), np.arange(1.0, len(surprise) + 1)
    n_tests = 2 * problem.n_choices * problem.n_outputs
    count = int(ranks[surprise[order] > host_ln(2 * n_tests / ranks)].max(initial=0))
    gains = split_gain(host_ln, problem.prior, found.sums, found.totals)
    return np.asarray(gains[order[: count * (count >= FEWEST_DISCOVERIES)]])
