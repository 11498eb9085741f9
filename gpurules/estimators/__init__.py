"""The scikit-learn faces of the learners."""

from gpurules.estimators.base import RuleEstimator
from gpurules.estimators.baselines import OneRClassifier, ZeroRClassifier
from gpurules.estimators.negation import NegationRuleClassifier
from gpurules.estimators.pruned import RipperClassifier
from gpurules.estimators.trees import PartClassifier, TreeRulesClassifier

LEARNERS: dict[str, type[RuleEstimator]] = {
    "negation": NegationRuleClassifier,
    "ripper": RipperClassifier,
    "part": PartClassifier,
    "tree-rules": TreeRulesClassifier,
    "oner": OneRClassifier,
    "zeror": ZeroRClassifier,
}
"""The estimators by their names on the command line."""

DEFAULT_LEARNER = "negation"

__all__ = [
    "DEFAULT_LEARNER",
    "LEARNERS",
    "NegationRuleClassifier",
    "OneRClassifier",
    "PartClassifier",
    "RipperClassifier",
    "RuleEstimator",
    "TreeRulesClassifier",
    "ZeroRClassifier",
]
