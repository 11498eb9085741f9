"""A pandas frame of sparse columns, and documents that are bytes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

from gpurules import InputError, RipperClassifier, RuleClassifier
from gpurules.encoding.inputs import Table

NAMES = [f"sku{k}" for k in range(12)]
COUNTS = np.random.default_rng(0).poisson(0.3, (300, 12))
LABELS = (COUNTS[:, 0] > 0) & (COUNTS[:, 1] > 0)


@pytest.mark.parametrize("Learner", [RuleClassifier, RipperClassifier])
@pytest.mark.parametrize("dtype", [bool, int, np.float32])
def test_a_sparse_frame_is_its_matrix_and_no_column_is_made_dense(Learner, dtype, monkeypatch):
    dense = pd.DataFrame(COUNTS.astype(dtype), columns=NAMES)
    frame = dense.astype(pd.SparseDtype(dtype, dtype(0))).astype({"sku3": "Sparse[bool]"})
    matrix = sp.csr_array(frame.sparse.to_dense().to_numpy(dtype))
    expected = Learner(backend="numpy").fit(matrix, LABELS, feature_names=NAMES)
    assert expected.score(dense, LABELS) == 1
    monkeypatch.setattr(Table, "cells", None)
    model = Learner(backend="numpy").fit(frame, LABELS)
    assert model.rules_ == expected.rules_
    assert list(model.feature_names_in_) == NAMES
    assert model.score(frame.iloc[:, ::-1], LABELS) == 1
    assert model.equivalents(model.rules_[0].conditions[0], frame) == []


@pytest.mark.parametrize("fill", [0, 1, np.nan])
def test_sparse_columns_with_gaps_or_another_fill_are_read_as_dense_ones(fill):
    dense = pd.DataFrame(np.where(COUNTS == 2, np.nan, COUNTS), columns=NAMES)
    frame = dense.astype(pd.SparseDtype(float, fill))
    model = RipperClassifier().fit(frame, LABELS)
    assert model.rules_ == RipperClassifier().fit(dense, LABELS).rules_
    assert model.predict(frame).tolist() == model.predict(dense).tolist()


@pytest.mark.parametrize(
    "holder", [list, np.array, pd.Series, pl.Series, lambda texts: pd.DataFrame({"text": texts})]
)
def test_documents_as_bytes_get_the_advice_to_decode_them(holder):
    texts, y = ["a good film", "a dull film"] * 5, [1, 0] * 5
    X = holder([text.encode() for text in texts])
    with pytest.raises(InputError, match="Decode"):
        RipperClassifier().fit(X, y)
    with pytest.raises(InputError, match="Decode"):
        RipperClassifier().fit(texts, y).predict(X)
