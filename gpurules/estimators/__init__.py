"""The scikit-learn estimators. Each checks its parameters, and makes one call into a learner.

- `base` has `fit` and `predict` for all of them. After a search, `naming` turns the learner's rules
  into a `RuleSet`, and `profiling` records what the training data was like.
- `classifier` and `regressor` are the default learners, and `stepwise` is what the two share. Their
  richer parameters are read by `initial_rules`, `updating` (``start_from``), `constraints`
  (``monotone``, ``forbid`` and ``positive``) and `decisions` (costs and targets).
- `classics` has the estimators of published algorithms, such as RIPPER and PART.
- `mining` has `mine_rules`, and `selector` has `FeatureSelector`.
"""

from typing import TYPE_CHECKING

from gpurules.estimators.base import RuleEstimator, RuleLearner
from gpurules.estimators.classics import (
    AssociationRuleClassifier,
    IrepClassifier,
    NegationRuleClassifier,
    OlexClassifier,
    OneRClassifier,
    PartClassifier,
    RepClassifier,
    RipperClassifier,
    Swap1Classifier,
    TreeRulesClassifier,
    ZeroRClassifier,
)
from gpurules.estimators.classifier import RuleClassifier
from gpurules.estimators.mining import MinedRules, mine_rules
from gpurules.estimators.regressor import RuleRegressor

if TYPE_CHECKING:
    from gpurules.estimators.selector import FeatureSelector

LEARNERS: dict[str, type[RuleEstimator]] = {
    "additive": RuleClassifier,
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

DEFAULT_LEARNER = "additive"
OTHER_NAMES = {"covering": "additive"}
"""Further names that the command line accepts."""

__all__ = [
    "DEFAULT_LEARNER",
    "LEARNERS",
    "OTHER_NAMES",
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
    "RuleLearner",
    "RuleRegressor",
    "Swap1Classifier",
    "TreeRulesClassifier",
    "ZeroRClassifier",
    "mine_rules",
]


def __getattr__(name: str) -> object:
    """Import the selector late, since it brings in parts of scikit-learn that no fit needs."""
    if name != "FeatureSelector":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gpurules.estimators.selector import FeatureSelector

    return FeatureSelector
