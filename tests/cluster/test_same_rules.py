"""A cluster gives the rules of one machine, whatever the partitions."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.feature_extraction.text import CountVectorizer

from gpurules import (
    NegationRuleClassifier,
    OneRClassifier,
    RipperClassifier,
    RuleClassifier,
    RuleRegressor,
    RuleWarning,
)
from gpurules.backends.engine import Engine
from gpurules.backends.requests import shape_of
from gpurules.encoding.partitioned import PartitionedData
from gpurules.estimators import LEARNERS
from gpurules.learners.additive import problem
from tests.cluster.data import CUTS, N_ROWS, assert_same_fit, cut, documents, table
from tests.encoding.helpers import conditions, fit
from tests.learners.test_order import with_ties

pytestmark = pytest.mark.usefixtures("client")
MAIN = ["additive", "negation", "ripper", "olex", "oner"]


@pytest.mark.parametrize("n_partitions", CUTS)
@pytest.mark.parametrize("learner", MAIN)
def test_the_main_learners(learner, n_partitions):
    X, y = table() if n_partitions == 7 or learner == "oner" else documents(n_terms=200)
    estimator = LEARNERS[learner](
        backend="numpy", **{"max_rules": 15} if learner == "additive" else {}
    )
    fitted = assert_same_fit(estimator, X, y, CUTS[n_partitions])
    assert len(fitted.rules_) > 1


@pytest.mark.parametrize("learner", sorted(set(LEARNERS) - set(MAIN)))
def test_the_other_learners(learner):
    X, y = table()
    fitted = assert_same_fit(
        LEARNERS[learner](backend="numpy"), X[["real", "colour"]][::3], y[::3], [30]
    )
    assert len(fitted.rules_) or learner == "zeror"


def test_ordered_categories_named_label_columns_and_the_profile():
    X, y = table()
    X = pd.DataFrame({"band": pd.qcut(X.real, 6, labels=list("fedcba")), "colour": X.colour})
    Y = pd.DataFrame({"spam": y == "spam", "eggs": y == "eggs"})
    estimator = RuleClassifier(backend="numpy", max_size=4)
    for labels in (y == "spam", Y):
        rules = assert_same_fit(estimator, X, labels, CUTS[7]).rules_
        assert rules.profile == estimator.fit(X, labels).rules_.profile
        assert 'order {"f", "e", "d", "c", "b", "a"}' in str(rules)
    assert rules.classes == ("spam", "eggs")


@pytest.mark.parametrize("is_sampled", [False, True])
def test_the_screen_for_pairs_the_sample_and_min_rows(is_sampled, monkeypatch):
    if is_sampled:
        for name in ("SAMPLED_MINORITY", "SAMPLED_A_CONDITION", "SAMPLED_AN_OUTPUT"):
            monkeypatch.setattr(problem, name, N_ROWS // 5 if name == "SAMPLED_MINORITY" else 0.01)
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (N_ROWS, 40))).add_prefix("c")
    y = (X.c4 ^ X.c31).to_numpy()
    fitted = assert_same_fit(RuleClassifier(backend="numpy", min_rows=5), X, y, CUTS[7])
    assert {c.subject for rule in fitted.rules_ for c in rule.conditions} == {"c4", "c31"}


def test_workers_on_numba_with_steering_and_a_precision():
    estimator = RuleClassifier(
        backend="numba", max_rules=12, min_precision=0.7, forbid=["w3"], min_df=3, ngrams=2
    )
    X, y = documents()
    weights = np.random.default_rng(0).integers(0, 3, N_ROWS)
    assert len(assert_same_fit(estimator, X, y, CUTS[7], sample_weight=weights).rules_) > 5


@pytest.mark.parametrize(
    "parameters",
    [{"ngrams": 3}, {"analyzer": "char", "ngrams": (2, 5)}, {"text_columns": ["note"]}],
)
def test_phrases_prefixes_and_substrings_are_counted_over_all_partitions(parameters):
    rng = np.random.default_rng(0)
    words = [
        "refund",
        "refunds",
        "refuse",
        "not",
        "好",
        "吃",
        "!",
        *(f"rare{k}" for k in range(200)),
    ]
    chances = 1 / np.arange(3, len(words) + 3)
    notes = [" ".join(rng.choice(words, 4, p=chances / chances.sum())) for _ in range(N_ROWS)]
    notes[::9] = [f"{note} 好 吃" for note in notes[::9]]
    X = pd.DataFrame({"note": notes}) if "text_columns" in parameters else pd.Series(notes)
    y = pd.Series(["refund" in note or "好 吃" in note for note in notes])
    estimator = RuleClassifier(backend="numpy", max_rules=4, **parameters)
    rules = assert_same_fit(estimator, X, y, CUTS[7]).rules_
    assert rules.size > 1
    assert rules.predict(X).tolist() == y.tolist()
    data = PartitionedData(cut(X, CUTS[7]), cut(y, CUTS[7]), None, None)
    spread, _ = data.encode(estimator._encoding(), None, keep_source=False)
    assert conditions(spread) == conditions(fit(X, **vars(estimator._encoding())))


def test_weights_whose_largest_lies_in_one_partition():
    X, y = table(1)
    weights = np.random.default_rng(0).random(N_ROWS)
    weights[:120], weights[-1] = 0, 40
    estimator = RuleClassifier(backend="numpy", max_rules=6, class_weight="balanced", max_bins=16)
    assert len(assert_same_fit(estimator, X, y, [120], sample_weight=weights).rules_)


@pytest.mark.parametrize("form", ["lists", "matrix"])
def test_several_labels_a_row(form):
    X, y = table()
    flags = np.column_stack([y == "ham", X["real"] > 1, X["flag"]]).astype(int)
    flags[:37] = 0
    labels = flags if form == "matrix" else [list(np.array(list("abc"))[f == 1]) for f in flags]
    estimator = RuleClassifier(backend="numpy", max_rules=6, max_bins=32, class_weight="balanced")
    assert len(assert_same_fit(estimator, X[["real", "note"]], labels, CUTS[2]).rules_)


@pytest.mark.parametrize("kind", ["sparse", "binary", "nearly binary", "bag"])
def test_arrays_and_bags(kind):
    texts, y = documents()
    X = vectors = CountVectorizer(binary=True).fit_transform(texts.fillna(""))
    if kind == "bag":
        X = texts.tolist()
    elif kind != "sparse":
        X = vectors.toarray()
        X[-1, 0] = 2 if kind == "nearly binary" else 1
    fitted = assert_same_fit(
        RuleClassifier(backend="numpy", max_rules=5), X, y.to_numpy(str), CUTS[7]
    )
    ops = {condition.op for rule in fitted.rules_ for condition in rule.conditions}
    assert ("present" in ops) == (kind != "nearly binary")


def test_an_array_in_blocks_of_columns():
    X = scipy.sparse.random(60, 9, 0.4, "csr", random_state=np.random.default_rng(0))
    y, names = X[:, 7].toarray()[:, 0] > 0, list("abcdefghi")
    blocks = da.from_array(X, (25, 4), asarray=False), da.from_array(y, 25)
    rules = NegationRuleClassifier(backend="numpy").fit(*blocks, feature_names=names).rules_
    assert rules == NegationRuleClassifier().fit(X, y, feature_names=names).rules_


def test_labels_stay_with_their_rows_through_a_shuffle():
    frame = pd.DataFrame({"key": np.arange(600) % 97, "x": np.arange(600) % 2})
    shuffled = dd.from_pandas(frame.assign(y=frame["x"]), 4).shuffle("key")
    rules = OneRClassifier(backend="numpy").fit(shuffled[["x"]], shuffled["y"]).rules_
    assert [rule.errors for rule in (*rules, *rules.defaults)] == [0] * (len(rules) + 1)


def test_a_step_is_one_round_trip(traffic, monkeypatch):
    shapes, answer = [], Engine.answer

    def recorded(self, requests):
        shapes.append(len({(type(request), shape_of(request)) for request in requests}))
        return answer(self, requests)

    monkeypatch.setattr(Engine, "answer", recorded)
    X, y = documents(n_terms=200)
    RuleClassifier(backend="numpy", max_rules=10).fit(cut(X, [120]), cut(y, [120]))
    assert max(shapes) > 1
    assert traffic[0].round_trips == len(shapes)


def test_the_client_receives_nothing_of_the_size_of_the_rows(client, monkeypatch, traffic):
    received, gather = [], client.gather

    def measured(futures, *arguments, **settings):
        results = gather(futures, *arguments, **settings)
        received.append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(client, "gather", measured)
    rng, n_rows = np.random.default_rng(0), 100_000
    words = rng.choice([2 * letter for letter in "abcdefghijklmnopqrstuvwxyz"], (4, n_rows))
    X = pd.DataFrame({"x": rng.random(n_rows), "text": list(map(" ".join, words.T))})
    X["code"] = np.char.add("k", np.arange(n_rows).astype(str))
    parts = [cut(data, [40_000]) for data in (X, X["x"] > 0.3, rng.random(n_rows))]
    rules = RipperClassifier(backend="numpy", max_bins=32).fit(*parts).rules_
    assert [condition.feature for rule in rules for condition in rule.conditions] == ["x"]
    assert 0 < sum(received) < n_rows / 8
    assert traffic[0].bytes_received / traffic[0].round_trips < n_rows / 80


@pytest.mark.parametrize("form", [np.asarray, lambda X: 2.5 * X, scipy.sparse.csr_matrix])
def test_columns_that_tie_are_put_in_the_same_order(form):
    X, y = with_ties(np.random.default_rng(0))
    assert_same_fit(RuleClassifier(max_size=4), form(X), y, CUTS[2])


def test_copies_and_counts_are_seen_across_partitions():
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(150, 4)), (3, 1))
    y = np.tile(X[:150, 0] + rng.normal(size=150) > 0, 3)
    assert len(assert_same_fit(RuleClassifier(), X, y, CUTS[7]).rules_) < 10
    codes, counts = pd.DataFrame({"sku": [f"s{k}" for k in range(50)]}), rng.integers(30, 90, 50)
    y, counts = pd.Series(y[:50]), pd.Series(counts)
    assert (
        len(assert_same_fit(RuleClassifier(), codes, y, CUTS[2], sample_weight=counts).rules_) > 0
    )


@pytest.mark.parametrize("data", [table, documents])
def test_a_regression_with_weights_and_missing_and_huge_targets(data):
    (X, labels), rng = data(), np.random.default_rng(0)
    y = pd.Series(10 * labels.factorize()[0] + rng.normal(size=N_ROWS))
    y[[0, 90]], y[200] = np.nan, 1e12
    weights = pd.Series(rng.integers(0, 3, N_ROWS) + (y > 1e6))
    with pytest.warns(RuleWarning, match="left out"):
        fitted = assert_same_fit(RuleRegressor(max_size=8), X, y, CUTS[7], sample_weight=weights)
    assert len(fitted.rules_) > 1
