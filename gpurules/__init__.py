"""Readable if-then rules, with negation, from text and tables."""
