"""Scores of a whole model on labelled rows, and cross-validation."""
