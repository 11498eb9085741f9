"""Reads what a string stands for: a number, a date, a boolean, a category or a missing value.

Files, data frames, labels and weights all share this one reading. `numbers`, `dates` and `words`
read single strings. `parsing` reads a column with the `conventions` of its table, `columns` infers
a column's type, and `forms` records how its cells were written.

It is plain Python on a column's distinct strings, and starts no threads. The Python export embeds
the source of `numbers` and `dates`, so those two may import only the standard library.
"""
