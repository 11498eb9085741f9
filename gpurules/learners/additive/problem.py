"""What an additive model is fitted to, what its rules may say, and their ridges and prices.

The package's docstring defines gain, chance gain, cost, merit, penalty and price.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.logarithm import host_ln, ln
from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.engine import Engine
from gpurules.backends.handles.additive import Masks
from gpurules.backends.handles.rows import Rows
from gpurules.backends.losses import LOSSES, SOFTMAX, Totals
from gpurules.backends.reductions.gains import Prior, Sums, ridge
from gpurules.backends.requests import Proposals
from gpurules.learners.additive.tuning import TUNING
from gpurules.learners.conjunctions import FLAT, Nesting, column_of
from gpurules.learners.search import Search, together, weigh_sides
from gpurules.learners.task import Budget, Task
from gpurules.learners.theory import Conjunction

LEAST_PENALTY = 0.05
"""Even with a budget to spend, a rule needs this merit."""
NARROW_COLUMNS = 40
"""A table of up to so many columns has a `Problem.narrowness` of 1."""
MOST_SIZE, MOST_SIZE_AN_OUTPUT = 1400, 30
"""Without a budget, a model has at most so many conditions, whichever is more."""
SAMPLED_MINORITY, SAMPLED_A_CONDITION = 2**14, 64
"""A sample needs so many rows outside the largest class, in all and for each condition."""
SAMPLED_AN_OUTPUT = 256
"""It also needs so many rows of each label."""


class Language(NamedTuple):
    """What a learned rule may say. `Task` describes the fields that come from it."""

    negation: bool
    max_conditions: int | None
    min_rows: float
    may_lower: bool
    """Whether a rule may have a negative weight, and so lower its output's score."""
    trend: Callable[[int], int] | None
    nesting: Nesting = FLAT

    @classmethod
    def of(cls, task: Task, may_lower: bool) -> Self:
        limits = (task.negation, task.max_conditions, task.min_rows)
        return cls(*limits, may_lower, task.trend, task.nesting)


@dataclass(frozen=True)
class Problem:
    """The rows, the loss and the limits of a search, and the quantities that follow from them.

    This class is for labels. `Regression` overrides what differs for a numeric target.
    """

    engine: Engine
    loss: int
    language: Language
    budget: Budget
    truth: Masks
    """For each output, the rows that have its label."""
    rows: Masks
    """For each output, the rows that count in the loss."""
    positives: HostArray = field(default_factory=lambda: np.zeros(0))
    """For each output, the weight of the rows that count and have its label."""
    weights: HostArray = field(default_factory=lambda: np.zeros(0))
    """For each output, the weight of all the rows that count."""
    ridge_scale: float = 1.0
    """This multiplies every ridge. `RuleStatistics.ridge_scale` estimates it."""
    chance_scale: float = 1.0
    """On a narrow table, this multiplies every chance gain. See `RuleStatistics.chance_scale`."""
    precision: float = 1.0
    """This multiplies the loss. In a regression it grows as the noise variance falls."""

    def weighed(self) -> Search[Self]:
        """Return the problem with its ``positives`` and ``weights`` filled in."""
        covers = ([rows] for rows in self.rows.sets)
        counts = yield from together(map(weigh_sides, covers, self.truth.sets))
        positives, negatives = np.array(counts)[:, 0].T
        return replace(self, positives=positives, weights=positives + negatives)

    def among(self, rows: Rows) -> Search[Self]:
        """Restrict the problem to these rows. `min_rows` shrinks in proportion."""
        part = yield from replace(self, rows=self.rows.among(rows)).weighed()
        min_rows = self.language.min_rows * part.weights.max() / max(self.weights.max(), 1e-300)
        return replace(part, language=self.language._replace(min_rows=float(min_rows)))

    def sample(self, seed: int) -> Search[Self]:
        """Restrict the problem to enough rows to shortlist the rules. Small data is kept whole."""
        size = min(self.limit.size, self.limit.n_rules * (self.language.max_conditions or 6))
        needed = max(SAMPLED_MINORITY, SAMPLED_A_CONDITION * size)
        rarest = self.positives[self.positives > 0].min(initial=math.inf)
        one_in = min(self.minority / needed, rarest / SAMPLED_AN_OUTPUT)
        # A heavy row is taken or left whole, so heavy rows need a larger sample.
        fixed_point = self.engine.fixed_point
        one_in = int(one_in / max(fixed_point.heaviest * fixed_point.unit, 1))
        if one_in < 2:
            return self
        return (yield from self.among(self.engine.sample([self.engine.all_rows], seed, one_in)))

    @property
    def n_outputs(self) -> int:
        return len(self.weights)

    @property
    def minority(self) -> float:
        """The weight of the rows that a model without rules gets wrong."""
        if self.loss == SOFTMAX:
            return float(self.weights[0] - self.positives.max())
        wrong = np.minimum(self.positives, self.weights - self.positives).sum()
        return float(min(wrong, self.weights.max() / 2))

    @property
    def totals(self) -> Totals:
        return Totals(self.weights, self.positives, self.positives)

    @property
    def baseline(self) -> HostArray:
        """The intercepts of a model without rules."""
        return LOSSES[self.loss].baseline(self.totals)

    @cached_property
    def null_loss(self) -> float:
        """The loss of a model without rules."""
        return max(LOSSES[self.loss].null_loss(self.totals), 0.0) * self.precision

    @property
    def score_unit(self) -> float:
        """A backend holds weights as whole multiples of this."""
        return LOSSES[self.loss].score_unit

    @property
    def weight_unit(self) -> float:
        """The size of weight that is as strong as a log-odds of 1 is for classes."""
        return 1.0

    def with_noise_of(self, loss: float, n_rules: int) -> Self:
        """Estimate the noise again from a fit's loss. Classes have no noise to estimate."""
        return self

    def ridges(
        self, cover: Sums, total: Sums, gradient: HostArray, curvature: HostArray
    ) -> HostArray:
        """Compute the ridges of new rules, from their sums and their net derivatives."""
        return np.asarray(ridge(host_ln, self.prior, cover, total, np.where(gradient < 0, -1, 1)))

    def may_detour(self, size: int) -> bool:
        """Whether a full model of this size is worth growing to twice its limit and back."""
        return True

    def credibility(self, steps: HostArray) -> HostArray | float:
        """Return the share of its gain that counts, for a rule whose weight would move so far.

        For classes all of it does. `Regression` discounts the gains of a long-tailed target.
        """
        return 1.0

    def surprise(self, found: Proposals) -> HostArray:
        """Return each proposal's -ln(p-value) under the present model, by Chernoff's bound."""
        gradient, _, positives, weight = found.sums
        negatives = weight - positives
        sides = ((positives, positives - gradient), (negatives, negatives + gradient))
        nats = [n * host_ln((n + 1e-9) / (np.maximum(mean, 0) + 1e-9)) for n, mean in sides]
        return np.asarray(nats[0] + nats[1])

    def curvature_alone(self, sides: HostArray) -> float:
        """Return the curvature of so many positives and negatives, if one rule fits just them."""
        return float((sides + 1).prod() / (sides + 1).sum())

    def keeps_trends(self, conditions: Conjunction, sign: int) -> bool:
        """Whether a rule obeys `monotone`. A sum of rules does if each of them does."""
        for condition in conditions:
            if self.language.trend and isinstance(condition, ItemCondition):
                run = column_of(self.engine, condition)
                holds_above = condition.negated == bool(run and run.ordered)
                if self.language.trend(condition.item) * sign * (1 if holds_above else -1) < 0:
                    return False
        return True

    @cached_property
    def n_columns(self) -> int:
        """The number of columns, where each term counts as one."""
        return self.engine.n_items - sum(run.stop - run.start - 1 for run in self.engine.runs)

    @cached_property
    def narrowness(self) -> float:
        """This is 1 on a table of few columns, and falls to 0 on a large vocabulary.

        Most columns of a narrow table matter, while most terms must first show that they do. Many
        constants are interpolated between the two cases by this number.
        """
        return min(NARROW_COLUMNS / max(self.n_columns, 1), 1.0)

    @property
    def multiclass_factor(self) -> float:
        """Among many classes, a few rows that share one class are this much more evidence."""
        return math.sqrt(self.n_outputs) if self.loss == SOFTMAX else 1.0

    @property
    def _share_imagined(self) -> float:
        """The share of the imagined rows to use, so that they are at most a tenth of all rows."""
        return min(float(self.weights.max()) / 10 / TUNING.imagined_rows, 1.0)

    @property
    def small_data_factor(self) -> float:
        """This is 1, except on a tiny table, where it loosens the ridges."""
        return math.sqrt(max(self._share_imagined, 0.01))

    @cached_property
    def prior(self) -> Prior:
        """The constants from which `gains.ridge` computes a rule's ridge."""
        imagined = TUNING.imagined_rows + self.narrowness * TUNING.narrow_imagined_rows
        strength = TUNING.ridge_strength + self.narrowness * TUNING.narrow_ridge_strength
        return Prior(
            strength * self.small_data_factor * self.ridge_scale,
            TUNING.least_evidence + self.narrowness * TUNING.narrow_least_evidence,
            imagined * self._share_imagined / self.multiclass_factor,
            TUNING.imagined_rare / self.multiclass_factor,
        )

    @cached_property
    def n_choices(self) -> int:
        """The number of terms, categories and numeric columns."""
        bins = (run.known_stop - run.start - 1 for run in self.engine.runs if run.ordered)
        return max(self.engine.n_items - sum(bins), 2)

    @cached_property
    def full_naming_cost(self) -> float:
        """The nats that name one condition of all. The luckiest one gains about that by chance."""
        return ln(max(self.engine.n_items, 2) * self.n_outputs)

    @cached_property
    def naming_cost(self) -> float:
        """The `full_naming_cost`, lowered on small data to what a rule could pay."""
        return self.affordable(self.full_naming_cost)

    @cached_property
    def significance(self) -> float:
        """The merit that chance seldom reaches. It is half a naming cost, as ridges halve a gain.

        Among few conditions the ridges are looser, so the level is that of at least a thousand.
        """
        return self.affordable(max(self.full_naming_cost, ln(1000)) / 2)

    def affordable(self, cost: float) -> float:
        """Cap a cost at a share of the null loss, or no rule on little data could ever pay it."""
        parts = max(25 * math.sqrt(self.n_outputs), 5 * self.n_outputs)
        return max(min(cost, self.null_loss / parts), LEAST_PENALTY)

    @cached_property
    def conjunction_cost(self) -> float:
        """The chance gain of a further condition, in naming costs. It is less for few columns."""
        share = ln(4 * self.n_choices) / ln(max(self.engine.n_items, 2))
        return TUNING.conjunction_cost * min(share, 1)

    @property
    def chance_unit(self) -> float:
        """The nats of a `Rule.chance_gain` of 1. They are fewer on a table with little noise."""
        return self.naming_cost * (
            1 - self.narrowness * (1 - min(self.chance_scale, self.ridge_scale))
        )

    @property
    def size_cost(self) -> float:
        """What a condition must save to be worth reading. It is less among many classes."""
        share = TUNING.size_cost + self.narrowness * TUNING.narrow_size_cost
        return share * self.null_loss / self.multiclass_factor

    @property
    def first_penalty(self) -> float:
        """The penalty of the first phase. On a large table, significance alone admits too many."""
        return max(self.significance, self.narrowness * min(self.size_cost, self.naming_cost))

    @cached_property
    def limit(self) -> Budget:
        """The user's budget or, without one, the largest size that the learner would choose."""
        return Budget(size=self.most_size) if self.budget.is_open else self.budget

    @property
    def most_size(self) -> float:
        return max(MOST_SIZE, MOST_SIZE_AN_OUTPUT * self.n_outputs)

    def cost(self, sizes: HostArray) -> HostArray:
        """Return what rules of these sizes take of the budget, where a single condition takes 1."""
        n_rules, size = self.limit
        size_a_rule = size / max(n_rules, 1) if size < math.inf else math.inf
        return np.maximum(sizes / max(size_a_rule, 1), 1)

    def prices(self, sizes: HostArray, chance_gains: HostArray, penalty: float) -> HostArray:
        """Return the gains that rules need in order to enter at this penalty."""
        return np.asarray(chance_gains * self.chance_unit + penalty * self.cost(sizes))
