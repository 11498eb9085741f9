"""Small data sets, and the same cut into partitions at chosen rows."""

import itertools

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import scipy.sparse

from gpurules.bench.corpora import generate

N_ROWS = 240
CUTS = {1: [], 2: [37], 7: [0, 1, 70, 70, 75, 201]}
"""By the number of partitions. The labels below are sorted, so most partitions lack a class."""


def documents(seed=0, n_terms=90):
    corpus = generate(12 * N_ROWS, n_terms, 3, mean_length=6, noise=0.05, seed=seed)
    order = np.argsort(corpus.labels[:N_ROWS], kind="stable")
    rows = corpus.to_scipy()[order].tolil().rows
    texts = pd.Series([" ".join(f"w{term}" for term in row) or None for row in rows], dtype="str")
    return texts, pd.Series(np.array(["ham", "spam", "eggs"])[corpus.labels[order]])


def table(seed=0):
    rng = np.random.default_rng(seed)
    texts, y = documents(seed)
    k = y.factorize()[0]

    def noisy(spread):
        return k + spread * rng.normal(size=N_ROWS)

    def picked(values, spread):
        return np.array(values)[np.clip(noisy(spread).round(), 0, len(values) - 1).astype(int)]

    X = pd.DataFrame(
        {
            "real": noisy(0.8),
            "gappy": np.where(rng.random(N_ROWS) < 0.2, np.nan, noisy(1).round(1)),
            "colour": picked(["red", "green", "blue", "black"], 1),
            "size": pd.Categorical(picked(["s", "m", "l"], 0.8), ["xs", "s", "m", "l"]),
            "flag": noisy(1) > 1,
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(noisy(1).round(2), "D"),
            "late": pd.Series([None] * 150 + list(picked(["a", "b", "c"], 1)[150:]), dtype=object),
            "note": texts,
            "user_id": rng.permutation(N_ROWS) // 2,
            "counter": np.arange(N_ROWS),
            "restarting": np.roll(np.arange(N_ROWS), 70),
            "code": [f"k{n}" for n in rng.permutation(N_ROWS)],
            "repeated": [f"r{n // 3}" for n in rng.permutation(N_ROWS)],
            "tags": [
                f"{a} {b}" for a, b in rng.choice([2 * c for c in "abcdefghijklmnopq"], (N_ROWS, 2))
            ],
            "constant": 1,
        }
    )
    return X, y


def cut(data, cuts):
    """The Dask collection of the same kind, with partitions that start at these rows."""
    n_rows = len(data) if isinstance(data, list) else data.shape[0]
    bounds = list(itertools.pairwise([0, *cuts, n_rows]))
    if isinstance(data, pd.Series | pd.DataFrame):
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_map(lambda own: data.iloc[slice(*own)], bounds, meta=data.iloc[:0])
    if isinstance(data, list):
        return db.from_delayed([dask.delayed(data[a:b], traverse=False) for a, b in bounds])
    chunks = (tuple(b - a for a, b in bounds), *data.shape[1:])
    return da.from_array(data, chunks, asarray=not scipy.sparse.issparse(data))


def assert_same_fit(estimator, X, y, cuts, **extras):
    """Returns the estimator, fitted on the cluster."""
    local = type(estimator)(**estimator.get_params() | {"backend": "numpy"}).fit(X, y, **extras)
    if "sample_weight" in extras:
        extras["sample_weight"] = cut(extras["sample_weight"], cuts)
    estimator.fit(cut(X, cuts), cut(y, cuts), **extras)
    assert estimator.backend_ == "dask"
    assert str(estimator.rules_) == str(local.rules_)
    assert estimator.rules_ == local.rules_
    assert estimator.ignored_columns_ == local.ignored_columns_
    assert list(getattr(estimator, "classes_", ())) == list(getattr(local, "classes_", ()))
    return estimator
