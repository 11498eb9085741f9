"""Scores of a model on labelled rows."""

from gpurules.evaluation.folds import cross_validate
from gpurules.evaluation.scoring import evaluate
from gpurules.evaluation.summary import ClassScore, Summary

__all__ = ["ClassScore", "Summary", "cross_validate", "evaluate"]
