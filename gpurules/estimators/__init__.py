"""The scikit-learn faces of the learners."""

from gpurules.estimators.base import RuleEstimator
from gpurules.estimators.negation import NegationRuleClassifier

LEARNERS: dict[str, type[RuleEstimator]] = {"negation": NegationRuleClassifier}
"""The estimators by their names on the command line."""

DEFAULT_LEARNER = "negation"

__all__ = ["DEFAULT_LEARNER", "LEARNERS", "NegationRuleClassifier", "RuleEstimator"]
