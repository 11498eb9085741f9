"""The learners. Each is a search that runs on the host, and asks an engine to count rows.

Each folder is a family of algorithms:

- `additive` is the default learner, a stepwise regression on rules whose points add up.
- `plain` is `RuleClassifier` with ``voting=False``, where a match decides.
- `covering` has RIPPER, IREP, REP, Swap-1, Olex and rule learning with negation.
- `trees` has PART, rules from a C4.5 tree, and 1R.
- `mining` finds class association rules, and makes a classifier of them.

The files beside them are shared. `search` says how a learner runs, `task` is what the default
learners are given, and `theory` is what every learner returns.

The same few words are used throughout. An *item* is a term, a category, a bin of a numeric column
or a missing value, and a `Run` is the items of one column. A rule's *cover* is the rows that it
matches. ``p`` is the total weight of the covered rows that have the rule's label, the *positives*,
and ``n`` that of the others, the *negatives*.
"""
