"""What an additive model is fitted to, what its rules may say, and what they cost.

A rule enters if its gain is over ``chance * chance_unit + penalty * cost``. Gain and penalty are in
nats, and cost is in units of the budget. docs/rule-classifier.md defines the terms.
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
from gpurules.learners.task import Budget
from gpurules.learners.theory import Conjunction

LEAST_PENALTY = 0.05
"""Under a budget, a rule must gain this much."""
TRUSTED_COLUMNS = 40
MOST_SIZE, MOST_SIZE_AN_OUTPUT = 1400, 30
"""Without a budget, a model has at most so many conditions, whichever is more."""
SAMPLED_MINORITY, SAMPLED_A_CONDITION, SAMPLED_AN_OUTPUT = 2**14, 64, 256
"""A sample has so many rows outside the largest class, for each condition, and of each label."""


class Language(NamedTuple):
    """What a learned rule may say."""

    negation: bool
    """Whether a rule may lack a term or a category."""
    max_conditions: int | None
    min_rows: float
    against: bool
    """Whether a rule may lower its output's score."""
    trend: Callable[[int], int] | None
    """By item: +1 or -1 if the score must rise or fall with its column, else 0."""
    nesting: Nesting = FLAT


@dataclass(frozen=True)
class Problem:
    """An *output* has a score for each row. It is a class, a label, or the second of two.

    `Regression` overrides what depends on the target being a class.
    """

    engine: Engine
    loss: int
    language: Language
    budget: Budget
    truth: Masks
    rows: Masks
    """The rows that count in each output."""
    positives: HostArray = field(default_factory=lambda: np.zeros(0))
    weights: HostArray = field(default_factory=lambda: np.zeros(0))
    """The weight of each output's rows. ``positives`` is that of the rows where it is true."""
    stiffness: float = 1.0
    """This multiplies every ridge."""
    doubt: float = 1.0
    """On a table, this multiplies every chance gain."""
    precision: float = 1.0
    """This multiplies the loss. See `FixedPoint.precision`."""

    def weighed(self) -> Search[Self]:
        """The problem with its ``positives`` and ``weights`` filled in."""
        covers = ([rows] for rows in self.rows.sets)
        counts = yield from together(map(weigh_sides, covers, self.truth.sets))
        positives, negatives = np.array(counts)[:, 0].T
        return replace(self, positives=positives, weights=positives + negatives)

    def among(self, rows: Rows) -> Search[Self]:
        """The problem on some of the rows, where `min_rows` shrinks in proportion."""
        part = yield from replace(self, rows=self.rows.among(rows)).weighed()
        min_rows = self.language.min_rows * part.weights.max() / max(self.weights.max(), 1e-300)
        return replace(part, language=self.language._replace(min_rows=float(min_rows)))

    def sample(self, seed: int) -> Search[Self]:
        """The problem on as many of the rows as it takes to shortlist a model's rules."""
        size = min(self.limit.size, self.limit.n_rules * (self.language.max_conditions or 6))
        needed = max(SAMPLED_MINORITY, SAMPLED_A_CONDITION * size)
        rarest = self.positives[self.positives > 0].min(initial=math.inf)
        one_in = min(self.minority / needed, rarest / SAMPLED_AN_OUTPUT)
        # A heavy row would be taken or left whole.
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
        return LOSSES[self.loss].baseline(self.totals)

    @cached_property
    def null_loss(self) -> float:
        return max(LOSSES[self.loss].null_loss(self.totals), 0.0) * self.precision

    @property
    def score_unit(self) -> float:
        """A backend holds weights as whole multiples of this."""
        return LOSSES[self.loss].score_unit

    @property
    def weight_unit(self) -> float:
        """The weight that says as much as 1 does in log-odds."""
        return 1.0

    def after(self, loss: float, n_rules: int) -> Self:
        """The problem with the noise that such a fit suggests. Classes have none to estimate."""
        return self

    def ridges(
        self, cover: Sums, total: Sums, gradient: HostArray, curvature: HostArray
    ) -> HostArray:
        """The ridges of new rules, from their sums and their net derivatives."""
        return np.asarray(ridge(host_ln, self.prior, cover, total, np.where(gradient < 0, -1, 1)))

    def credibility(self, steps: HostArray) -> HostArray | float:
        """The share of its gain that counts, for a rule whose weight would move so far."""
        return 1.0

    def surprise(self, found: Proposals) -> HostArray:
        """Chernoff's bound, in nats, on how seldom each proposal would have so many positives."""
        gradient, _, positives, weight = found.sums
        negatives = weight - positives
        sides = ((positives, positives - gradient), (negatives, negatives + gradient))
        nats = [n * host_ln((n + 1e-9) / (np.maximum(mean, 0) + 1e-9)) for n, mean in sides]
        return np.asarray(nats[0] + nats[1])

    def curvature_alone(self, sides: HostArray) -> float:
        """The curvature that so many positives and negatives have under a rule of their own."""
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
        """Each term counts as one."""
        return self.engine.n_items - sum(run.stop - run.start - 1 for run in self.engine.runs)

    @cached_property
    def trust(self) -> float:
        """From 1 on a narrow table, where most columns matter, to 0 on a large vocabulary."""
        return min(TRUSTED_COLUMNS / max(self.n_columns, 1), 1.0)

    @property
    def rivalry(self) -> float:
        """Among many classes, a few rows that all have one of them say this much more."""
        return math.sqrt(self.n_outputs) if self.loss == SOFTMAX else 1.0

    @property
    def _share_imagined(self) -> float:
        """The imagined rows are at most a tenth of all, so that a tiny table speaks for itself."""
        return min(float(self.weights.max()) / 10 / TUNING.imagined_rows, 1.0)

    @property
    def smallness(self) -> float:
        """This loosens the ridges on a tiny table."""
        return math.sqrt(max(self._share_imagined, 0.01))

    @cached_property
    def prior(self) -> Prior:
        imagined = TUNING.imagined_rows + self.trust * TUNING.trusted_imagined_rows
        strength = TUNING.ridge_strength + self.trust * TUNING.trusted_ridge_strength
        return Prior(
            strength * self.smallness * self.stiffness,
            TUNING.least_evidence + self.trust * TUNING.trusted_least_evidence,
            imagined * self._share_imagined / self.rivalry,
            TUNING.imagined_rare / self.rivalry,
        )

    @cached_property
    def n_choices(self) -> int:
        """The number of terms, categories and numeric columns."""
        bins = (run.known_stop - run.start - 1 for run in self.engine.runs if run.ordered)
        return max(self.engine.n_items - sum(bins), 2)

    @cached_property
    def information(self) -> float:
        """It takes so many nats to name a condition, which is about the most that chance gains."""
        return ln(max(self.engine.n_items, 2) * self.n_outputs)

    @cached_property
    def naming_cost(self) -> float:
        return self.affordable(self.information)

    @cached_property
    def significance(self) -> float:
        """Chance seldom gives a rule this merit, since the ridges take about half of its gain.

        Among few conditions the ridges are looser, so the level is that of at least a thousand.
        """
        return self.affordable(max(self.information, ln(1000)) / 2)

    def affordable(self, cost: float) -> float:
        """A rule on little data could never pay the whole of a cost, least of all among many."""
        parts = max(25 * math.sqrt(self.n_outputs), 5 * self.n_outputs)
        return max(min(cost, self.null_loss / parts), LEAST_PENALTY)

    @cached_property
    def conjunction_cost(self) -> float:
        """The chance gain of a further condition, in naming costs. Fewer columns offer less."""
        share = ln(4 * self.n_choices) / ln(max(self.engine.n_items, 2))
        return TUNING.conjunction_cost * min(share, 1)

    @property
    def chance_unit(self) -> float:
        """The nats of a `Rule.chance` of 1. They are fewer on a table that shows little noise."""
        return self.naming_cost * (1 - self.trust * (1 - min(self.doubt, self.stiffness)))

    @property
    def size_cost(self) -> float:
        """What a condition must save to be worth reading. Each class needs rules of its own."""
        share = TUNING.size_cost + self.trust * TUNING.trusted_size_cost
        return share * self.null_loss / self.rivalry

    @property
    def first_penalty(self) -> float:
        """A rule must be significant, and a large table has more such than are worth reading."""
        return max(self.significance, self.trust * min(self.size_cost, self.naming_cost))

    @cached_property
    def limit(self) -> Budget:
        """The user's budget or, without one, the largest size that the learner would choose."""
        return Budget(size=self.most_size) if self.budget.is_open else self.budget

    @property
    def most_size(self) -> float:
        return max(MOST_SIZE, MOST_SIZE_AN_OUTPUT * self.n_outputs)

    def cost(self, sizes: HostArray) -> HostArray:
        """What rules of these sizes take of the budget, where a single condition takes 1."""
        n_rules, size = self.limit
        size_a_rule = size / max(n_rules, 1) if size < math.inf else math.inf
        return np.maximum(sizes / max(size_a_rule, 1), 1)

    def prices(self, sizes: HostArray, chances: HostArray, penalty: float) -> HostArray:
        """What rules must gain, at so much for each unit of cost."""
        return np.asarray(chances * self.chance_unit + penalty * self.cost(sizes))
