"""Turns each column of a table into bins, categories or terms.

`column_encoder` decides what a column becomes, with the help of `identifiers`, and of `binning`,
which works from a `summary` of the sorted values. `local` runs it on this machine and `partitioned`
on a cluster. Both hand their columns to `assembly`, which makes the matrix.
"""
