"""Reads ``y`` and the weights: class numbers, regression targets and fixed-point row weights."""
