"""The model: predict, print, parse, save and load."""

from gpurules.encoding.condition import Condition
from gpurules.rules.rule import Rule
from gpurules.rules.rule_set import RuleSet

__all__ = ["Condition", "Rule", "RuleSet"]
