"""Learners that take their rules from the splits of a tree: PART, C4.5's rules, and 1R."""
