import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from gpurules.encoding import tokeniser as module
from gpurules.errors import InputError
from gpurules.rules.conditions import Condition
from gpurules.rules.schema import Schema
from gpurules.rules.tokeniser import Tokeniser
from tests.encoding.helpers import (
    assert_conditions_select_their_items,
    conditions,
    dense,
    fit,
    truth,
)

WORDS = ["the", "Bike", "bike", "a", "don't", "c++", "東京", "Éa", "x_1", "42", "\n", "zz,yy"]
DOCUMENTS = st.lists(st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join), max_size=70)


def terms(encoded):
    return [condition.feature for condition in conditions(encoded)]


@given(DOCUMENTS, st.booleans(), st.sampled_from([None, "english"]), st.integers(1, 3), st.data())
def test_equals_count_vectorizer(monkeypatch, documents, lowercase, stop_words, ngrams, data):
    monkeypatch.setattr(module, "_CHUNK_BYTES", 200)
    documents, min_df = [*documents, "bike", "bike"], data.draw(st.integers(1, 2))
    settings = {"lowercase": lowercase, "stop_words": stop_words}
    peer = CountVectorizer(binary=True, ngram_range=(1, ngrams), min_df=min_df, **settings)
    expected = peer.fit_transform(documents).toarray()
    tokeniser = Tokeniser.from_parameters(ngrams=ngrams, **settings)
    encoded = fit(documents, tokeniser=tokeniser, min_df=min_df)
    assert terms(encoded) == peer.get_feature_names_out().tolist()
    assert np.array_equal(dense(encoded), expected)
    assert_conditions_select_their_items(encoded, documents)


def test_newsgroups(data_dir):
    with gzip.open(data_dir / "20newsgroups.jsonl.gz") as lines:
        texts = [row["text"] for row in map(json.loads, lines) if row["split"] == "train"]
    matrix = fit(texts, tokeniser=Tokeniser.from_parameters(True, "english", 1)).matrix
    # CountVectorizer has three terms more: Python takes superscript digits for word characters.
    assert (matrix.n_rows, matrix.n_items, matrix.n_entries) == (11_314, 125_238, 1_159_002)


@pytest.mark.parametrize("form", [tuple, np.array, pd.Series, pl.Series, pa.array])
def test_forms_missing_documents_and_accents(form):
    encoded = fit(form(["Cafe\u0301 हिन्दी", None, "café"]))
    assert terms(encoded) == ["café", "हिन्दी"]
    assert dense(encoded).tolist() == [[1, 1], [0, 0], [1, 0]]
    assert (encoded.width, encoded.column_names) == (None, None)
    assert encoded.items_of("CAFÉ").tolist() == [0]
    assert encoded.items_of("tea").tolist() == []


def test_weights_count_as_copies():
    documents = ["aa bb", "bb cc", "dd cc"]
    assert terms(fit(documents, weights=[1, 0.1, 0])) == ["aa", "bb", "cc"]
    assert terms(fit(documents, weights=[2, 1, 0], min_df=2)) == ["aa", "bb"]
    assert terms(fit(["", None], min_df=2)) == []


def test_stop_words_are_folded_and_parameters_checked():
    assert Tokeniser.from_parameters(True, iter(["The"]), 1).stop_words == {"the"}
    for bad, cause in [
        (("no", None, 1), "lowercase"),
        ((True, "french", 1), "stop_words"),
        ((True, [1], 1), "stop_words"),
        ((True, None, 0), "ngrams"),
        ((True, None, (1, 2)), "ngrams"),
    ]:
        with pytest.raises(InputError, match=cause):
            Tokeniser.from_parameters(*bad)


def test_prediction_finds_the_documents():
    tests = [Condition("aa", "present"), Condition("zz", "absent")]
    schema = Schema("text", tokeniser=Tokeniser(), text_column="body")
    assert truth(pd.DataFrame({"n": [1, 2], "body": ["AA", None]}), schema, tests) == [
        [1, 0],
        [1, 1],
    ]
    assert truth(pl.DataFrame({"any": ["aa"]}), Schema("text"), tests) == [[1], [1]]
    assert truth([], schema, tests) == [[], []]
    assert truth(["aa"], schema, []) == []
    for X, cause in [
        ("aa", "single string"),
        (np.eye(2), "learned from text"),
        (pl.DataFrame({"title": ["aa"]}), "missing column 'body'"),
        ([["aa", "bb"]], "2 columns"),
        (["aa", 3], r"X\[1\]"),
        (["\ud800"], "Unicode"),
        ({"aa"}, "not set"),
    ]:
        with pytest.raises(InputError, match=cause):
            truth(X, schema, tests)
