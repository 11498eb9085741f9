from types import SimpleNamespace

import numpy as np

from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.encoding.labels.targets import encode_targets
from gpurules.encoding.labels.weights import encode_weights
from gpurules.encoding.training import Options, encode
from gpurules.prediction.masks.evaluator import evaluate


def fit(X, y=None, weights=None, names=None, **options):
    if y is None:
        y = np.arange(X.shape[0] if hasattr(X, "shape") else len(X)) % 2
    targets = encode_targets(y)
    return encode(X, targets, encode_weights(weights, None, targets), Options(**options), names)


def awkward_table(rng, n_rows):
    normal = rng.normal(size=n_rows)
    X = np.column_stack(
        [
            normal,
            np.round(normal * 30),
            normal.astype(np.float32),
            np.where(rng.random(n_rows) < 0.7, rng.choice([0.0, -0.0], n_rows), normal),
            1 + rng.integers(0, 500, n_rows) * 2.0**-52,  # they differ only in their last bits
            -rng.zipf(1.4, n_rows).astype(float),
            rng.choice([-np.inf, np.inf, 5e-324, *normal[:99]], n_rows),
            np.sort(np.round(normal, 1)),
            np.full(n_rows, np.nan),
        ]
    )
    X[rng.random(X.shape) < rng.choice([0, 0.1])] = np.nan
    return X


def dense(encoded):
    """The item matrix as booleans, after checking what `ItemMatrix` promises."""
    matrix = encoded.matrix
    offsets, items = map(matrix.device.download, (matrix.offsets, matrix.items))
    assert (offsets.dtype, items.dtype, offsets[-1]) == (np.int64, np.int32, len(items))
    assert items.flags.c_contiguous
    assert (items >= 0).all()
    has = np.zeros((matrix.n_rows, matrix.n_items), bool)
    has[np.repeat(np.arange(matrix.n_rows), np.diff(offsets)), items] = True
    assert has.sum() == len(items)
    for run in matrix.runs:
        assert (has[:, run.start : run.stop].sum(axis=1) == 1).all()
    return has


def conditions(encoded):
    return [encoded.condition(ItemCondition(item)) for item in range(encoded.matrix.n_items)]


def described(encoded):
    return [(c.feature, c.op, c.value) for c in conditions(encoded)]


def truth(X, schema, tests):
    device, n_rows, masks, _ = evaluate(X, schema, tests)
    words = device.download(masks)
    assert (words.dtype, words.shape) == (np.uint64, (len(tests), (n_rows + 63) // 64))
    flags = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
    assert not flags[:, n_rows:].any()
    return flags[:, :n_rows].tolist()


def assert_conditions_select_their_items(encoded, X):
    """Every condition, tested on the raw data, selects the rows that the engine counted."""
    has = dense(encoded)
    tests, expected = [], []
    for item in range(encoded.matrix.n_items):
        run = next((run for run in encoded.matrix.runs if run.start <= item < run.stop), None)
        known = has[:, run.start : run.known_stop].any(axis=1) if run else True
        is_missing = run and item == run.known_stop
        first = run.start if run and run.ordered and not is_missing else item
        plain = has[:, first : item + 1].any(axis=1)
        for negated in (False,) if is_missing else (False, True):
            tests.append(encoded.condition(ItemCondition(item, negated)))
            expected.append((known & ~plain if negated else plain).tolist())
    assert truth(X, encoded.schema(tests), tests) == expected


class DeviceMatrix(SimpleNamespace):
    """What a sparse matrix on a device offers."""

    def tocsr(self):
        return self

    @classmethod
    def of(cls, matrix, device):
        arrays = {k: device.upload(getattr(matrix, k)) for k in ("indptr", "indices", "data")}
        return cls(format="csr", shape=matrix.shape, **arrays)
