"""Dask collections to items. Rows stay on the workers, which merge exact summaries of them.

Nothing here decides what the single-machine encoder decides: it is given the summaries.
"""
