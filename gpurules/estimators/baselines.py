"""`ZeroRClassifier` and `OneRClassifier`."""

import math
from dataclasses import dataclass

from gpurules.backends.engine import Engine
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.training import Encoded
from gpurules.estimators.base import RuleEstimator
from gpurules.estimators.parameters import check_number
from gpurules.learners.decision_list import decision_list
from gpurules.learners.search import Search
from gpurules.learners.theory import Theory
from gpurules.learners.trees.one_r import learn_one_r


@dataclass(repr=False, eq=False)
class ZeroRClassifier(RuleEstimator):
    """Always the heaviest class: the score to beat. It takes the parameters of `RuleEstimator`."""

    _is_baseline = True

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return decision_list(engine, [], why_empty=None, estimate="add-one")


@dataclass(repr=False, eq=False)
class OneRClassifier(RuleEstimator):
    """A rule for each value of the one column, or term, that gets the most rows right.

    It also takes the parameters of `RuleEstimator`.

    Parameters
    ----------
    min_bucket : float
        The least weight of the majority class in an interval of a numeric column.
    """

    min_bucket: float = 6

    _is_baseline = True  # one column cannot separate three blobs

    def check_parameters(self) -> None:
        check_number("min_bucket", self.min_bucket, 0, math.inf)
        super().check_parameters()

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return learn_one_r(engine, self.min_bucket)
