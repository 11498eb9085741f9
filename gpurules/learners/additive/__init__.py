"""The default learner: a sparse additive model of rules. See docs/rule-classifier.md.

`learning` is the entry. `stepwise` has the search, whose rounds take `candidates`, choose among
them by `selection` on a `hessian`, and `refit` the weights. `points` rounds the result.
"""
