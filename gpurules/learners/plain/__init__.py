"""Plain rules, where a match decides, as in a search query. See docs/plain-rules.md.

Each label has a `Query`: a few rules, of which any gives a row the label. It is improved by a local
search, one `Edit` at a time. An edit is made only if it *pays*: its evidence, in nats, must exceed
a penalty for each condition that it adds.

- `learning` is the entry. It chooses the labels to describe, and puts their rules in one list.
- `stepwise` runs the rounds of additions and deletions, within the budget.
- `edits` finds a query's best addition and best deletion.
- `query` has a label's rules so far, and the objective that judges an edit.
- `clauses` rewrites rules, and gathers terms and categories into sets.
- `thresholds` meets `min_precision` and `min_recall` by cross-validation.
"""
