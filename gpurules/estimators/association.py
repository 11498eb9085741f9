"""`AssociationRuleClassifier`."""

from dataclasses import KW_ONLY, dataclass, replace

from gpurules.backends.engine import Engine
from gpurules.backends.engine.selection import Effort
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.training import Encoded, Options
from gpurules.errors import InputError
from gpurules.estimators.base import RuleEstimator
from gpurules.estimators.parameters import check_count, check_flag, check_number
from gpurules.learners.mining.cover import CoverLearner
from gpurules.learners.mining.query import offered_codes
from gpurules.learners.search import Search
from gpurules.learners.theory import Theory

LONGEST_RULE = 12  # a rule is compared with each subset of its conditions


@dataclass(repr=False, eq=False)
class AssociationRuleClassifier(RuleEstimator):
    """A few mined rules that cover each class, and vote. It follows Antonie and Zaïane (2004).

    It also takes the parameters of `RuleEstimator`, with 16 as the default of ``max_bins``.

    Parameters
    ----------
    min_support : float
        A rule must be right on this share of all rows, not counting those of earlier rules.
    min_confidence : float
        This share of the rows that a rule covers must have its label, counted in the same way.
    max_conditions : int
        The most conditions in a rule, up to 12.
    max_features : int
        How many conditions each round of mining combines: those most correlated with the class.
    negation : bool
        Whether rules may use ``NOT term`` and ``!=``.
    """

    min_support: float = 0.0
    min_confidence: float = 0.0
    max_conditions: int = 3
    max_features: int = 32
    negation: bool = True
    _: KW_ONLY
    max_bins: int = 16

    def check_parameters(self) -> None:
        check_number("min_support", self.min_support, 0, 1)
        check_number("min_confidence", self.min_confidence, 0, 1)
        check_count("max_conditions", self.max_conditions)
        if self.max_conditions > LONGEST_RULE:
            raise InputError(
                f"max_conditions must be at most {LONGEST_RULE}, not {self.max_conditions}"
            )
        check_count("max_features", self.max_features)
        check_flag("negation", self.negation)
        super().check_parameters()

    def _effort(self) -> Effort:
        return Effort(counting=10 ** max(int(self.max_conditions) - 2, 0))

    def _encoding(self) -> Options:
        return replace(super()._encoding(), binary_is_presence=True)

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        limits = (self.max_conditions, self.max_features, self.min_support, self.min_confidence)
        return CoverLearner(engine, offered_codes(engine, self.negation), *limits).learn()
