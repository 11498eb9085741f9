"""The model: predict, print, parse, save and load."""

from gpurules.encoding.condition import Condition
from gpurules.rules.rule import Rule
from gpurules.rules.rule_set import RuleSet
from gpurules.rules.storage import load

__all__ = ["Condition", "Rule", "RuleSet", "load"]
