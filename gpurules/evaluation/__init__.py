"""Scores of a model on labelled rows, and the reasons for its predictions."""

from gpurules.evaluation.explanation import Explanation, explain
from gpurules.evaluation.folds import cross_validate
from gpurules.evaluation.scoring import evaluate
from gpurules.evaluation.summary import ClassScore, Summary

__all__ = ["ClassScore", "Explanation", "Summary", "cross_validate", "evaluate", "explain"]
