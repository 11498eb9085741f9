"""The estimators that read their rules off C4.5 trees."""

import math
from dataclasses import dataclass

from gpurules.backends.engine import Engine
from gpurules.backends.engine.selection import Effort
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.training import Encoded
from gpurules.estimators.base import RuleEstimator
from gpurules.estimators.parameters import check_count, check_number
from gpurules.learners.search import Search
from gpurules.learners.theory import Theory
from gpurules.learners.trees.part import learn_part
from gpurules.learners.trees.tree import TreeGrower
from gpurules.learners.trees.tree_rules import learn_tree_rules


@dataclass(repr=False, eq=False)
class TreeEstimator(RuleEstimator):
    """The base of the estimators that grow trees. It also takes the parameters of `RuleEstimator`.

    Parameters
    ----------
    min_weight : float
        A split needs two branches of at least this weight.
    confidence : float
        Of the pessimistic error estimate. Lower values prune more.
    max_conditions : int or None
        The most conditions in a rule.
    """

    min_weight: float = 2
    confidence: float = 0.25
    max_conditions: int | None = 12

    def check_parameters(self) -> None:
        check_number("min_weight", self.min_weight, 1e-6, math.inf)
        check_number("confidence", self.confidence, 1e-6, 0.5)
        check_count("max_conditions", self.max_conditions, optional=True)
        super().check_parameters()

    def _effort(self) -> Effort:
        return Effort(is_sequential=True)


@dataclass(repr=False, eq=False)
class PartClassifier(TreeEstimator):
    """A list of rules by PART (Frank and Witten, 1998): each is a leaf of a partial tree.

    It takes the parameters of `TreeEstimator` and `RuleEstimator`.
    """

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return learn_part(TreeGrower(engine, self.min_weight, self.confidence), self.max_conditions)


@dataclass(repr=False, eq=False)
class TreeRulesClassifier(TreeEstimator):
    """The paths of a pruned tree, simplified into rules that vote, in the manner of C5.0.

    It takes the parameters of `TreeEstimator` and `RuleEstimator`.
    """

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        grower = TreeGrower(engine, self.min_weight, self.confidence)
        return learn_tree_rules(grower, self.max_conditions)
