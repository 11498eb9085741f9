"""Readable if-then rules, with negation, from text and tables."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpurules.errors import BackendError, InputError, RuleWarning
    from gpurules.estimators import (
        AssociationRuleClassifier,
        FeatureSelector,
        IrepClassifier,
        MinedRules,
        NegationRuleClassifier,
        OlexClassifier,
        OneRClassifier,
        PartClassifier,
        RepClassifier,
        RipperClassifier,
        RuleClassifier,
        RuleRegressor,
        Swap1Classifier,
        TreeRulesClassifier,
        ZeroRClassifier,
        mine_rules,
    )
    from gpurules.evaluation import cross_validate, diff, drift, evaluate
    from gpurules.rule_set import RuleSet, load
    from gpurules.rules import Condition, Rule

__all__ = [
    "AssociationRuleClassifier",
    "BackendError",
    "Condition",
    "FeatureSelector",
    "InputError",
    "IrepClassifier",
    "MinedRules",
    "NegationRuleClassifier",
    "OlexClassifier",
    "OneRClassifier",
    "PartClassifier",
    "RepClassifier",
    "RipperClassifier",
    "Rule",
    "RuleClassifier",
    "RuleRegressor",
    "RuleSet",
    "RuleWarning",
    "Swap1Classifier",
    "TreeRulesClassifier",
    "ZeroRClassifier",
    "cross_validate",
    "diff",
    "drift",
    "evaluate",
    "load",
    "mine_rules",
]

# Lightest first: loading a model and predicting should not wait for scikit-learn.
_HOMES = ("errors", "rules", "rule_set", "evaluation", "estimators")


def __getattr__(name: str) -> object:
    if name in __all__:
        for home in _HOMES:
            if hasattr(module := import_module(f"gpurules.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'gpurules' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
