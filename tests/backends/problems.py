"""Random small problems with terms, categories, bins and missing values, as plain arrays."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.matrix import ItemMatrix, Labels, Run, Weights


class Problem(NamedTuple):
    matrix: ItemMatrix
    labels: Labels
    weights: Weights

    def dense(self):
        result = np.zeros((self.matrix.n_rows, self.matrix.n_items), bool)
        rows = np.repeat(np.arange(self.matrix.n_rows), np.diff(self.matrix.offsets))
        result[rows, self.matrix.items] = True
        return result


def random_problem(seed):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([1, 5, 40, 64, 130, 300]))
    blocks, runs, n_items = [], [], 0
    for _ in range(rng.integers(1, 5)):
        if rng.random() < 0.5:
            width, density = rng.choice([1, 6, 150]), rng.choice([0.01, 0.1, 0.6])
            block = rng.random((n_rows, width)) < density
        else:
            width = int(rng.choice([2, 3, 9, 70]))
            block = np.eye(width, dtype=bool)[rng.integers(0, width, n_rows)]
            runs.append(Run(n_items, n_items + width, rng.random() < 0.6, rng.random() < 0.5))
        blocks.append(block)
        n_items += block.shape[1]
    dense = np.hstack(blocks)
    offsets = np.concatenate([[0], np.cumsum(dense.sum(axis=1))]).astype(np.int64)
    items = np.concatenate([rng.permutation(np.flatnonzero(row)) for row in dense])
    n_classes = int(rng.integers(1, 5))
    units = rng.integers(0, rng.choice([2, 4, 2**30]), n_rows).astype(np.int32)
    units[0] = 1
    return Problem(
        ItemMatrix(offsets, items.astype(np.int32), n_items, tuple(runs)),
        Labels(np.arange(n_rows), rng.integers(0, n_classes, n_rows), n_classes),
        Weights(units, float(rng.choice([1.0, 2.0**-10]))),
    )
