"""Training data becomes the item matrix here, and items are turned back into conditions.

`training` is the driver. It reads ``X`` through `inputs`, and hands documents to `text`, the
columns of a table to `tables`, and sparse or 0/1 matrices to `matrices`. `labels` reads ``y`` and
the weights. `partitioned` lets the same driver run on a Dask collection.

The result is an `Encoded`: the matrix, and the `features` that say what its items stand for.
`strings` reads numbers and dates that are written as text, and `placement` chooses between the GPU
and the host.
"""
