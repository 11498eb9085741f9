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

from gpurules.encoding.options import TextOptions
from gpurules.encoding.text import scanning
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


def fit_text(documents, weights=None, **parameters):
    return fit(documents, weights=weights, text=TextOptions.from_parameters(**parameters))


@given(DOCUMENTS, st.booleans(), st.sampled_from([None, "english"]), st.integers(1, 3), st.data())
def test_equals_count_vectorizer(monkeypatch, documents, lowercase, stop_words, ngrams, data):
    monkeypatch.setattr(scanning, "HOST_CHUNK", 200)
    documents, min_df = [*documents, "bike", "bike"], data.draw(st.integers(1, 2))
    settings = {"lowercase": lowercase, "stop_words": stop_words, "min_df": min_df}
    peer = CountVectorizer(binary=True, ngram_range=(1, ngrams), **settings)
    has = peer.fit_transform(documents).toarray()
    names = peer.get_feature_names_out().tolist()
    kept = [k for k, n in enumerate(names) if " " not in n or has[:, k].sum() > 1 or len(has) <= 20]
    kept.sort(key=lambda k: names[k].count(" "))
    encoded = fit_text(documents, analyzer="alphanumeric", ngrams=ngrams, **settings)
    assert terms(encoded) == [names[k] for k in kept]
    assert np.array_equal(dense(encoded), has[:, kept])
    assert_conditions_select_their_items(encoded, documents)


def test_newsgroups(data_dir):
    with gzip.open(data_dir / "20newsgroups.jsonl.gz") as lines:
        texts = [row["text"] for row in map(json.loads, lines) if row["split"] == "train"]
    matrix = fit_text(texts, analyzer="alphanumeric", stop_words="english").matrix
    # CountVectorizer has five terms more: it keeps superscript digits in words, and folds no forms.
    assert (matrix.n_rows, matrix.n_items, matrix.n_entries) == (11_314, 125_236, 1_159_002)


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
    assert terms(fit_text(documents, weights=[2, 1, 0], min_df=2)) == ["aa", "bb"]
    assert terms(fit_text(["", None], min_df=2, ngrams=3, prefixes=True)) == []


def test_words_come_before_prefixes_and_phrases():
    documents = ["Refund now", "refunds now", "refund, refunded", "refuse"]
    assert terms(fit_text(documents, ngrams=2, prefixes=True)) == [
        *["now", "refund", "refunded", "refunds", "refuse"],
        *["refund*", "refu*"],
        *["refund now", "refund refunded", "refunds now"],
    ]
    assert terms(fit_text(["refund refunds", "refund"], prefixes=True)) == ["refund", "refunds"]


def test_a_phrase_of_one_document_is_kept_only_among_few():
    documents = ["a b", "a b", "b c"]
    assert terms(fit_text(documents, ngrams=(2, 2))) == ["a b", "b c"]
    assert terms(fit_text(documents + ["d"] * 18, ngrams=2)) == ["a", "b", "c", "d", "a b"]


@pytest.mark.parametrize(
    ("name", "forbidden"),
    [
        ("Refund", {"refund", "refund*", "refu*", "no refund", "refund now"}),
        ("refund*", {"refund", "refunds", "refund*", "refu*", "no refund", "refund now"}),
        ("no refund", {"no refund"}),
        ("john", {"john's", "john's 北"}),
        ("北京市", {"北", "京", "市", "北京", "京市"}),
        ("now no refund", set()),
        ("...", set()),
        ("*", set()),
    ],
)
def test_a_name_stands_for_the_terms_that_would_let_it_back_in(name, forbidden):
    documents = ["no refund now", "refunds", "refuse", "John’s 北京市"]
    encoded = fit_text(documents, ngrams=2, prefixes=True)
    assert {terms(encoded)[item] for item in encoded.items_of(name)} == forbidden


def test_a_substring_stands_for_its_parts_and_for_what_holds_it():
    encoded = fit_text(["xabcx"], analyzer="char", ngrams=(2, 4))
    found = {terms(encoded)[item] for item in encoded.items_of("ABC")}
    assert found == {"ab", "bc", "abc", "xabc", "abcx"}


def test_stop_words_are_folded_and_parameters_checked():
    options = TextOptions.from_parameters(stop_words=iter(["The", "don’t"]), ngrams=[2, 3])
    assert (options.tokeniser.stop_words, options.ngrams) == ({"the", "don't"}, (2, 3))
    for name, values in {
        "lowercase": ["no"],
        "prefixes": [4],
        "analyzer": ["words", str.split],
        "stop_words": ["french", [1]],
        "ngrams": [0, 101, 1.5, "12", (2, 1), (0, 1), (1, 2, 3)],
        "min_df": [0, 0.5],
    }.items():
        for value in values:
            with pytest.raises(InputError, match=name):
                TextOptions.from_parameters(**{name: value})
    with pytest.raises(InputError, match="has no words"):
        TextOptions.from_parameters(analyzer="char", stop_words="english")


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
