"""What an additive model is fitted to, and what its rules may say."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
from gpurules.learners.additive import constants
from gpurules.learners.counting import weigh_sides
from gpurules.learners.search import Search, together


class Language(NamedTuple):
    negation: bool
    """Whether a rule may lack a term or a category."""
    against: bool
    """Whether it may lower its output's score."""
    max_conditions: int | None
    trend: Callable[[int], int] | None = None
    """By item: +1 or -1 if the score must rise or fall with its column, else 0."""


@dataclass(frozen=True)
class Problem:
    """An *output* has a score for each row: it is a class or a label, or the second of two."""

    engine: Engine
    loss: int
    language: Language
    truth: Masks
    rows: Masks
    positives: HostArray
    weights: HostArray
    """By output: the weight of its rows, as ``positives`` is of those where it is true."""
    stiffness: float = 1.0
    """Multiplies every ridge."""

    @classmethod
    def of(
        cls, engine: Engine, loss: int, language: Language, truth: Masks, rows: Sequence[Rows]
    ) -> Search["Problem"]:
        counts = yield from together(map(weigh_sides, ([own] for own in rows), truth.sets))
        positives, negatives = np.array(counts)[:, 0].T
        return cls(engine, loss, language, truth, Masks(rows), positives, positives + negatives)

    def sample(self, size: float, seed: int) -> Search["Problem"]:
        """With as many of the rows as it takes to choose a model of this size."""
        needed = max(constants.LEAST_MINORITY, constants.MINORITY_A_CONDITION * size)
        rarest = self.positives[self.positives > 0].min(initial=math.inf)
        one_in = min(self.minority / needed, rarest / constants.LEAST_POSITIVES)
        # A heavy row would be taken or left whole.
        fixed_point = self.engine.fixed_point
        one_in = int(one_in / max(fixed_point.heaviest * fixed_point.unit, 1))
        if one_in < 2:
            return self
        return (yield from self.among(self.engine.sample([self.engine.all_rows], seed, one_in)))

    def among(self, rows: Rows) -> Search["Problem"]:
        own = list(self.rows.among(rows).sets)
        return (yield from Problem.of(self.engine, self.loss, self.language, self.truth, own))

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
    def n_columns(self) -> int:
        """Each term counts as one."""
        runs = self.engine.runs
        return max(self.engine.n_items - sum(run.stop - run.start - 1 for run in runs), 1)

    @property
    def chance_unit(self) -> float:
        """Where the ridges could be loosened, the rows are less noisy than their curvature says."""
        return self.naming_cost * min(self.stiffness, 1.0)

    @property
    def trust(self) -> float:
        return min(constants.TRUSTED_COLUMNS / self.n_columns, 1.0)

    @property
    def rivalry(self) -> float:
        """Among many classes, a few rows that all have one of them say more."""
        return math.sqrt(self.n_outputs) if self.has_rivals else 1.0

    @cached_property
    def prior(self) -> Prior:
        strength, least_evidence, rows, rare = constants.PRIOR
        share = min(constants.MOST_IMAGINED * float(self.weights.max()) / rows, 1.0)
        strength += self.trust * constants.TRUSTED_STRENGTH
        return Prior(
            strength * math.sqrt(max(share, 0.01)) * self.stiffness,
            least_evidence + self.trust * constants.TRUSTED_EVIDENCE,
            rows * share / self.rivalry,
            rare / self.rivalry,
        )

    @cached_property
    def log_odds(self) -> HostArray:
        """The scores of a model without rules."""
        others = self.positives.max() if self.has_rivals else self.weights - self.positives
        return np.array([ln(odds) for odds in ((self.positives + 0.5) / (others + 0.5)).tolist()])

    @cached_property
    def null_loss(self) -> float:
        sides = [self.positives] + [self.weights - self.positives] * (not self.has_rivals)
        pairs = (pair for side in sides for pair in zip(side, self.weights, strict=True))
        return float(sum(part * ln(whole / part) for part, whole in pairs if part))

    @cached_property
    def naming_cost(self) -> float:
        """What it takes to name a condition, which is about the most that chance can gain."""
        choices = max(self.engine.n_items, 2) * self.n_outputs
        affordable = min(ln(choices), constants.MOST_NAMING_COST * self.null_loss)
        return max(affordable, constants.LEAST_PENALTY)
