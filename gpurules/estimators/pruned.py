"""The estimators that grow rules on some rows and prune them on others."""

import math
from dataclasses import dataclass

from numpy.random import RandomState

from gpurules.backends.engine import Engine
from gpurules.backends.engine.selection import Effort
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.training import Encoded
from gpurules.estimators.base import RuleEstimator
from gpurules.estimators.parameters import (
    check_count,
    check_flag,
    check_number,
    check_random_state,
    seed_from,
)
from gpurules.learners.covering.reduced_error import learn_irep, learn_rep
from gpurules.learners.covering.ripper import learn_ripper
from gpurules.learners.covering.sequential import Grower
from gpurules.learners.covering.swap1 import learn_swap1
from gpurules.learners.search import Search
from gpurules.learners.theory import Theory


@dataclass(repr=False, eq=False)
class PrunedRuleEstimator(RuleEstimator):
    """The base of the estimators that learn a list of rules class by class, rarest first.

    It also takes the parameters of `RuleEstimator`.

    Parameters
    ----------
    negation : bool
        Whether rules may use ``!=`` and ``NOT term``.
    max_conditions : int or None
        The most conditions in a rule.
    random_state : int, RandomState or None
        Seeds the splits into growing and pruning rows. None is 0. Each fit draws its seed anew
        from a ``RandomState``.
    """

    negation: bool = False
    max_conditions: int | None = None
    random_state: int | RandomState | None = 0

    def check_parameters(self) -> None:
        check_flag("negation", self.negation)
        check_count("max_conditions", self.max_conditions, optional=True)
        check_random_state(self.random_state)
        super().check_parameters()

    def _effort(self) -> Effort:
        return Effort(is_sequential=True)

    def _grower(self, engine: Engine) -> Grower:
        return Grower(engine, self.negation, self.max_conditions, seed_from(self.random_state))


@dataclass(repr=False, eq=False)
class RipperClassifier(PrunedRuleEstimator):
    """A short list of rules by RIPPER (Cohen, 1995), behaving like Weka's JRip.

    It also takes the parameters of `PrunedRuleEstimator` and `RuleEstimator`.

    Parameters
    ----------
    min_weight : float
        The least weight of positives that a condition must keep.
    n_optimisations : int
        How many times each rule is revisited.
    """

    min_weight: float = 2
    n_optimisations: int = 2

    def check_parameters(self) -> None:
        check_number("min_weight", self.min_weight, 0, math.inf)
        check_count("n_optimisations", self.n_optimisations, least=0)
        super().check_parameters()

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return learn_ripper(self._grower(engine), self.min_weight, self.n_optimisations)


@dataclass(repr=False, eq=False)
class RepClassifier(PrunedRuleEstimator):
    """A list of rules by reduced error pruning (Brunk and Pazzani, 1991).

    A class's rules overfit two thirds of the rows, and are then simplified together on the rest.
    It also takes the parameters of `PrunedRuleEstimator` and `RuleEstimator`.

    Parameters
    ----------
    min_coverage : float
        A rule stops growing before it covers less than this share of its class. That bounds the
        number of overfitted rules on large data. With 0 there is no bound, as published.
    """

    min_coverage: float = 0.001

    def check_parameters(self) -> None:
        check_number("min_coverage", self.min_coverage, 0, 1)
        super().check_parameters()

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return learn_rep(self._grower(engine), self.min_coverage)


@dataclass(repr=False, eq=False)
class IrepClassifier(PrunedRuleEstimator):
    """A list of rules by incremental reduced error pruning (Fürnkranz and Widmer, 1994).

    Each rule is pruned as soon as it is grown. It takes the parameters of `PrunedRuleEstimator`
    and `RuleEstimator`.
    """

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return learn_irep(self._grower(engine))


@dataclass(repr=False, eq=False)
class Swap1Classifier(PrunedRuleEstimator):
    """A list of rules by Swap-1 (Weiss and Indurkhya, 1993).

    Rules grow by swapping conditions as well as adding them. They are pruned by their weakest
    links, to the size that does best on held-out rows. It also takes the parameters of
    `PrunedRuleEstimator` and `RuleEstimator`.

    Parameters
    ----------
    min_coverage : float
        The least share of its class's uncovered rows that a rule of the covering set must cover.
    """

    min_coverage: float = 0.1

    def check_parameters(self) -> None:
        check_number("min_coverage", self.min_coverage, 0, 1)
        super().check_parameters()

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return learn_swap1(self._grower(engine), self.min_coverage)
