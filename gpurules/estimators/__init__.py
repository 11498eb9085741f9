"""The scikit-learn faces of the learners."""

from gpurules.estimators.association import AssociationRuleClassifier
from gpurules.estimators.base import RuleEstimator
from gpurules.estimators.baselines import OneRClassifier, ZeroRClassifier
from gpurules.estimators.covering import RuleClassifier
from gpurules.estimators.mined import MinedRules
from gpurules.estimators.mining import mine_rules
from gpurules.estimators.negation import NegationRuleClassifier, OlexClassifier
from gpurules.estimators.pruned import (
    IrepClassifier,
    RepClassifier,
    RipperClassifier,
    Swap1Classifier,
)
from gpurules.estimators.selector import FeatureSelector
from gpurules.estimators.trees import PartClassifier, TreeRulesClassifier

LEARNERS: dict[str, type[RuleEstimator]] = {
    "covering": RuleClassifier,
    "negation": NegationRuleClassifier,
    "olex": OlexClassifier,
    "rep": RepClassifier,
    "irep": IrepClassifier,
    "ripper": RipperClassifier,
    "swap1": Swap1Classifier,
    "part": PartClassifier,
    "tree-rules": TreeRulesClassifier,
    "association": AssociationRuleClassifier,
    "oner": OneRClassifier,
    "zeror": ZeroRClassifier,
}
"""The estimators by their names on the command line."""

DEFAULT_LEARNER = "covering"

__all__ = [
    "DEFAULT_LEARNER",
    "LEARNERS",
    "AssociationRuleClassifier",
    "FeatureSelector",
    "IrepClassifier",
    "MinedRules",
    "NegationRuleClassifier",
    "OlexClassifier",
    "OneRClassifier",
    "PartClassifier",
    "RepClassifier",
    "RipperClassifier",
    "RuleClassifier",
    "RuleEstimator",
    "Swap1Classifier",
    "TreeRulesClassifier",
    "ZeroRClassifier",
    "mine_rules",
]
