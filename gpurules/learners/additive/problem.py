"""What an additive model is fitted to, what its rules may say, and what they cost."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpurules.backends.additive import Masks
from gpurules.backends.device import HostArray
from gpurules.backends.engine import Engine
from gpurules.backends.logarithm import ln
from gpurules.backends.losses import SOFTMAX
from gpurules.backends.reductions.gains import Prior
from gpurules.backends.rows import Rows
from gpurules.learners.additive.tuning import TUNING
from gpurules.learners.budget import Budget
from gpurules.learners.counting import weigh_sides
from gpurules.learners.search import Search, together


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


@dataclass(frozen=True)
class Problem:
    """An *output* has a score for each row. It is a class, a label, or the second of two classes."""

    engine: Engine
    loss: int
    language: Language
    budget: Budget
    truth: Masks
    rows: Masks
    """The rows that count in each output."""
    positives: HostArray
    weights: HostArray
    """The weight of each output's rows. ``positives`` is that of the rows where it is true."""
    stiffness: float = 1.0
    """This multiplies every ridge."""
    doubt: float = 1.0

    @classmethod
    def of(
        cls,
        engine: Engine,
        loss: int,
        language: Language,
        budget: Budget,
        truth: Masks,
        rows: Sequence[Rows],
    ) -> Search["Problem"]:
        counts = yield from together(map(weigh_sides, ([cover] for cover in rows), truth.sets))
        p, n = np.array(counts)[:, 0].T
        return cls(engine, loss, language, budget, truth, Masks(rows), p, p + n)

    def among(self, rows: Rows) -> Search["Problem"]:
        """The problem on some of the rows, where `min_rows` shrinks in proportion."""
        settings = (self.engine, self.loss, self.language, self.budget, self.truth)
        part = yield from Problem.of(*settings, list(self.rows.among(rows).sets))
        min_rows = self.language.min_rows * part.weights.max() / max(self.weights.max(), 1e-300)
        return replace(part, language=self.language._replace(min_rows=float(min_rows)))

    def sample(self, seed: int) -> Search["Problem"]:
        """The problem on as many of the rows as it takes to shortlist a model's rules."""
        needed = max(TUNING.least_minority, TUNING.minority_a_condition * min(self.limit))
        rarest = self.positives[self.positives > 0].min(initial=math.inf)
        one_in = min(self.minority / needed, rarest / TUNING.least_positives)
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
    def has_rivals(self) -> bool:
        """Whether the outputs are classes, of which a row has one."""
        return self.loss == SOFTMAX

    @property
    def minority(self) -> float:
        """The weight of the rows that a model without rules gets wrong."""
        if self.has_rivals:
            return float(self.weights[0] - self.positives.max())
        wrong = np.minimum(self.positives, self.weights - self.positives).sum()
        return float(min(wrong, self.weights.max() / 2))

    @cached_property
    def baseline(self) -> HostArray:
        """The scores of a model without rules."""
        others = self.positives.max() if self.has_rivals else self.weights - self.positives
        return np.array([ln(odds) for odds in ((self.positives + 0.5) / (others + 0.5)).tolist()])

    @cached_property
    def null_loss(self) -> float:
        sides = [self.positives] + [self.weights - self.positives] * (not self.has_rivals)
        pairs = (pair for side in sides for pair in zip(side, self.weights, strict=True))
        return float(sum(part * ln(whole / part) for part, whole in pairs if part))

    # How tightly the weights are held.

    @cached_property
    def trust(self) -> float:
        """From 1 on a narrow table, where most columns matter, to 0 on a large vocabulary."""
        n_columns = self.engine.n_items - sum(run.stop - run.start - 1 for run in self.engine.runs)
        return min(TUNING.trusted_columns / max(n_columns, 1), 1.0)

    @property
    def rivalry(self) -> float:
        """Among many classes, a few rows that all have one of them say this much more."""
        return math.sqrt(self.n_outputs) if self.has_rivals else 1.0

    @cached_property
    def prior(self) -> Prior:
        share = min(TUNING.most_imagined * float(self.weights.max()) / TUNING.imagined_rows, 1.0)
        strength = TUNING.ridge_strength + self.trust * TUNING.trusted_strength
        return Prior(
            strength * math.sqrt(max(share, 0.01)) * self.stiffness,
            TUNING.least_evidence + self.trust * TUNING.trusted_evidence,
            TUNING.imagined_rows * share / self.rivalry,
            TUNING.imagined_rare / self.rivalry,
        )

    # What a rule must gain.

    @cached_property
    def naming_cost(self) -> float:
        """The nats that it takes to name a condition, which is about the most that chance gains."""
        choices = max(self.engine.n_items, 2) * self.n_outputs
        affordable = min(ln(choices), TUNING.most_naming_cost * self.null_loss)
        return max(affordable, TUNING.least_penalty)

    @property
    def chance_unit(self) -> float:
        """Where the ridges could be loosened, the rows are less noisy than their curvature says."""
        return self.naming_cost * min(self.doubt, self.stiffness ** TUNING.y1)

    @cached_property
    def worth(self) -> float:
        share = TUNING.size_cost + self.trust * TUNING.trusted_size_cost
        return share * self.null_loss / math.sqrt(math.sqrt(self.n_outputs) * self.rivalry)

    @cached_property
    def conjunction_cost(self) -> float:
        n = self.engine.n_items - sum(run.stop - run.start - 2 for run in self.engine.runs if run.ordered)
        return TUNING.conjunction_cost * (ln(max(n, 2)) / ln(max(self.engine.n_items, 2))) ** TUNING.y7

    @property
    def limit(self) -> Budget:
        """The user's budget or, without one, the size of the largest model that is readable."""
        most = max(TUNING.most_size, TUNING.most_size_an_output * self.n_outputs)
        return Budget(size=most) if self.budget.is_open else self.budget

    def cost(self, sizes: HostArray) -> HostArray:
        """What rules of these sizes take of the budget, where a single condition takes 1."""
        n_rules, size = self.limit
        if size == math.inf:
            return np.ones(sizes.shape)
        return np.maximum(sizes / max(size / max(n_rules, 1), 1), 1)
