"""The default learner: a sparse additive model of rules. See docs/rule-classifier.md.

`learning` is the entry. The rounds of `stepwise` take `candidates`, make a `selection` and `refit`.
"""
