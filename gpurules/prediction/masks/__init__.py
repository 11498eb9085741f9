"""Tests conditions on new data, and gives each a mask with a bit for every row that meets it.

`evaluator` finds the tested columns and chooses the way for the kind of input. `terms` searches
documents, and `tables` tests columns, with `comparison` for a column that came in another type than
the model's. The evaluator tests sparse matrices itself.
"""
