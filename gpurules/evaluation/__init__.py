"""Scores of a model and its rules on labelled rows, and the reasons for its predictions."""

from gpurules.evaluation.explanation import Explanation, explain
from gpurules.evaluation.folds import cross_validate
from gpurules.evaluation.pages.report import report_html
from gpurules.evaluation.rule_scoring import score_rules
from gpurules.evaluation.rule_table import RuleScore, RuleTable
from gpurules.evaluation.scoring import evaluate
from gpurules.evaluation.summary import ClassScore, Summary

__all__ = [
    "ClassScore",
    "Explanation",
    "RuleScore",
    "RuleTable",
    "Summary",
    "cross_validate",
    "evaluate",
    "explain",
    "report_html",
    "score_rules",
]
