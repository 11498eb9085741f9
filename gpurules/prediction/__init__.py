"""Applies a model to data. `Predictor` takes every prediction through the same four steps.

1. `encoding.inputs` reads ``X`` as documents, a sparse matrix or a table.
2. `masks` tests each distinct condition, and gives a mask of the rows that meet it. It reads only
   the columns and terms that the rules mention, and shows them to the `census`, which warns of data
   that is unlike the training data.
3. `matching` joins the masks of each rule's conditions, a block of rows at a time.
4. `decisions` turns the matching rules into labels, points or probabilities.

Data goes down to `encoding` and `backends` only to be read and to run on a device, and neither
calls back. `partitioned` runs the four steps on each partition of a Dask collection, and `kernels`
has Numba's versions of steps 2 and 3.

The other modules describe a model's answers: its `points`, each column's `bins`, the `attribution`
of points to features, the `distribution` of scores, other `thresholds`, and the `equivalents` of a
condition.
"""
