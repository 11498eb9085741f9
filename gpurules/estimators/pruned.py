"""The estimators that grow rules on some rows and prune them on others."""

import math
from dataclasses import dataclass

from gpurules.backends.engine import Engine
from gpurules.encoding.targets import Targets
from gpurules.encoding.training import Encoded
from gpurules.estimators.base import RuleEstimator
from gpurules.estimators.parameters import check_count, check_flag, check_number
from gpurules.learners.ripper import learn_ripper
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
    random_state : int
        Seeds the splits into growing and pruning rows.
    """

    negation: bool = False
    max_conditions: int | None = None
    random_state: int | None = 0

    def check_parameters(self) -> None:
        check_flag("negation", self.negation)
        check_count("max_conditions", self.max_conditions, optional=True)
        check_count("random_state", self.random_state, least=0, optional=True)
        super().check_parameters()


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
        return learn_ripper(
            engine,
            self.negation,
            self.max_conditions,
            self.min_weight,
            self.n_optimisations,
            seed=int(self.random_state or 0),
        )
