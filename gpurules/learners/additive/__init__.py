"""The default learner: a stepwise regression on rules, for `RuleClassifier` and `RuleRegressor`.

A row's score is an intercept plus the weights of the rules that it matches. There is one score for
each *output*: a class, a label, the second of two classes, or a numeric target. The search
minimises the loss, plus an L2 penalty on each weight (its *ridge*), plus a *price* for each rule.
All three are in nats.

Whether a rule is worth having is decided by four numbers:

- Its *gain* is the loss that a Newton step on its weight would save. That comes from the sums of
  the loss's gradient and curvature (second derivative) over its rows.
- Its *chance gain* is the gain that it can owe to luck, for being the best of many thresholds,
  categories or conjunctions that were tried.
- Its *cost* is what it takes of the budget: its number of conditions, or 1 under ``max_rules``.
  With both limits it lies between the two (`problem.Problem.cost`).
- Its *merit* is ``(gain - chance gain) / cost``.

A rule enters if its merit is above the current *penalty*. That is the same as saying that its gain
is above its price, ``chance gain + penalty * cost``. The model must also fit a *limit*, which is
the user's budget or, without one, a size that the search chooses.

The search goes in rounds (`stepwise.Stepwise.round`), each of which changes many rules:

1. Propose (`candidates`, `extensions`). The backend finds the single conditions of highest gain,
   and the best conditions to add to the model's rules. These join the model at a weight of 0. Only
   an *exception*, which cuts from a rule the rows that contradict it, takes over its weight.
2. Differentiate (`hessian`). One pass gives every rule's gradient, and the Hessian within blocks of
   rules that are likely to overlap. The next step needs no data besides these.
3. Select (`selection`). Candidates that can replace rules of the model enter first, and then others
   in order of merit. Each entry updates the gains of the rest, so near copies stay out.
4. Refit (`refit`). A few steps of L-BFGS move all the weights together.
5. Drop (`selection` again, on a new Hessian). The rules whose merit is now under 0.8 of the penalty
   leave, and then the weakest until the model fits the budget. The rest are refitted.

`stepwise.search` runs the rounds in two phases. In the first, the penalty is the level of
statistical significance. In the second it is lower, which admits *weak* rules, either to spend the
user's budget or because the data shows signs of many small effects (`inference`).

`learning` is the entry for classes, and `regression` for numbers. Before the search they set up a
`problem`, which has the loss and the formulas for ridges and prices, with constants from `tuning`.
The rules and weights so far are a `model`. After the search, `updating` brings in the rules of an
earlier model, `points` rounds the weights, and `thresholds` meets a precision or a recall.
"""
