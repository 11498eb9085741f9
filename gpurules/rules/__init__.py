"""The model as plain data, with its text and its file."""

from gpurules.rules.conditions import Condition
from gpurules.rules.model import Model
from gpurules.rules.rule import Rule

__all__ = ["Condition", "Model", "Rule"]
