"""Scores of a model and its rules on labelled rows, and the reasons for its predictions."""

from gpurules.evaluation.diffing.comparing import diff
from gpurules.evaluation.diffing.difference import Diff, Predictions, RuleChange
from gpurules.evaluation.explaining.contributions import Contributions
from gpurules.evaluation.explaining.explain import explain
from gpurules.evaluation.explaining.explanation import Explanation
from gpurules.evaluation.explaining.rule_scoring import score_rules
from gpurules.evaluation.explaining.rule_table import AmountScore, AmountTable, RuleScore, RuleTable
from gpurules.evaluation.metrics.regression import RegressionSummary
from gpurules.evaluation.metrics.scoring import cross_validate, evaluate
from gpurules.evaluation.metrics.summary import ClassScore, Summary
from gpurules.evaluation.monitoring import Comparison, Drift, drift
from gpurules.evaluation.pages.report import report_html
from gpurules.evaluation.scorecard import Scorecard

__all__ = [
    "AmountScore",
    "AmountTable",
    "ClassScore",
    "Comparison",
    "Contributions",
    "Diff",
    "Drift",
    "Explanation",
    "Predictions",
    "RegressionSummary",
    "RuleChange",
    "RuleScore",
    "RuleTable",
    "Scorecard",
    "Summary",
    "cross_validate",
    "diff",
    "drift",
    "evaluate",
    "explain",
    "report_html",
    "score_rules",
]
