"""Learners that take their rules from the splits of a tree."""
