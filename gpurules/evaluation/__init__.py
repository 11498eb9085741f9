"""Scores of a model and its rules on labelled rows, and the reasons for its predictions."""

from gpurules.evaluation.explaining.explanation import Explanation
from gpurules.evaluation.explaining.reasons import explain
from gpurules.evaluation.explaining.rule_scoring import score_rules
from gpurules.evaluation.explaining.rule_table import RuleScore, RuleTable
from gpurules.evaluation.metrics.folds import cross_validate
from gpurules.evaluation.metrics.scoring import evaluate
from gpurules.evaluation.metrics.summary import ClassScore, Summary
from gpurules.evaluation.pages.report import report_html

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
