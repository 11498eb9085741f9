import json
from itertools import compress

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import gpurules
from gpurules import NegationRuleClassifier
from gpurules.errors import InputError
from gpurules.evaluation.metrics.classification import Outcomes, summarise
from gpurules.evaluation.metrics.ranking import Scored
from gpurules.evaluation.tables import figure

pytestmark = pytest.mark.filterwarnings("ignore::gpurules.errors.RuleWarning")

TEXTS = ["red bike", "red wine", "blue bike", "blue wine", "bike wine"] * 4
WORDS = st.lists(st.sampled_from(["red", "blue", "bike", "wine"]), max_size=3).map(" ".join)


def fitted(first="ride", second="drink"):
    return NegationRuleClassifier(backend="numpy").fit(TEXTS, [first, second] * 2 * 4 + [first] * 4)


def bikes(ride, drink):
    return NegationRuleClassifier(backend="numpy").fit(["bike", "wine"] * 5, [ride, drink] * 5)


def certain(matrix, classes):
    """The summary of a model that is always sure, tested on its own training rows."""
    outcomes = {
        ((true,), (predicted,)): matrix[i][j]
        for i, true in enumerate(classes)
        for j, predicted in enumerate(classes)
    }
    training = dict(zip(classes, map(sum, matrix), strict=True))
    truth, given = zip(*outcomes, strict=True)
    weights = np.array(list(outcomes.values()))
    sure = np.array([[label in labels for label in classes] for labels in given])
    scored = Scored(
        classes, sure[weights > 0], list(compress(truth, weights)), weights[weights > 0]
    )
    return summarise([Outcomes(training, 1, 1, False, 0, outcomes, scored)])


def figures(summary):
    return [
        figure(value)
        for value in (
            summary.kappa,
            summary.mean_absolute_error,
            summary.root_mean_squared_error,
            summary.relative_absolute_error,
            summary.root_relative_squared_error,
        )
    ]


def test_the_figures_of_one_rule_on_mushrooms():
    summary = certain([[4208, 0], [120, 3796]], ["edible", "poisonous"])
    assert figures(summary) == ["0.9704", "0.0148", "0.1215", "2.958", "24.323"]
    assert "8004 (98.5229 %)" in str(summary)


def test_the_prior_has_the_laplace_correction():
    summary = certain([[5, 0, 0], [4, 0, 0], [3, 0, 12]], ["soft", "hard", "none"])
    assert figures(summary) == ["0.5", "0.1944", "0.441", "52.7933", "103.9561"]


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.00005, "0.0001"), (2.00025, "2.0003"), (100.0, "100"), (0, "0"), (-1e-9, "0")],
)
def test_figures_round_half_up(value, text):
    assert figure(value) == text


@given(st.lists(st.tuples(WORDS, st.sampled_from(["drink", "new", "ride"]), st.integers(1, 4))))
def test_the_summary_equals_the_formulas_and_scikit_learn(rows):
    X, y, w = map(list, zip(*rows, ("bike", "new", 1), ("wine", "ride", 2), strict=True))
    model, classes = fitted(), ["drink", "ride", "new"]
    summary = gpurules.evaluate(model, X, y, sample_weight=w)
    predicted = model.predict(X)
    assert list(summary.classes) == classes
    matrix = metrics.confusion_matrix(y, predicted, labels=classes, sample_weight=w)
    assert np.array_equal(summary.confusion, matrix)
    assert summary.kappa == pytest.approx(metrics.cohen_kappa_score(y, predicted, sample_weight=w))
    scores = metrics.precision_recall_fscore_support(
        y, predicted, labels=classes, sample_weight=w, zero_division=0
    )
    ours = [(s.precision, s.recall, s.f1, s.support) for s in summary.per_class]
    assert np.allclose(ours, np.transpose(scores))
    macro = metrics.f1_score(y, predicted, average="macro", sample_weight=w)
    assert summary.macro_f1 == pytest.approx(macro)

    truth = np.array(y)[:, None] == np.array(classes)
    q = np.pad(model.predict_proba(X), ((0, 0), (0, 1)))
    prior = np.array([9, 13, 1]) / 23
    mae, prior_mae = (np.average(abs(p - truth).mean(axis=1), weights=w) for p in (q, prior))
    mse, prior_mse = (np.average(((p - truth) ** 2).mean(axis=1), weights=w) for p in (q, prior))
    assert summary.mean_absolute_error == pytest.approx(mae)
    assert summary.root_mean_squared_error == pytest.approx(mse**0.5)
    assert summary.relative_absolute_error == pytest.approx(100 * mae / prior_mae)
    assert summary.root_relative_squared_error == pytest.approx(100 * (mse / prior_mse) ** 0.5)


@pytest.mark.parametrize(
    ("trained", "given", "accuracy"),
    [
        ((-1, 1), ["-1", "1"], 1),
        ((3, 7), ["3.0", "7"], 1),
        ((True, False), ["TRUE", "false"], 1),
        (("3", "7"), [3, 7], 1),
        (("007", "8"), ["7", "8"], 0.5),
    ],
)
def test_labels_match_across_types_but_strings_only_exactly(trained, given, accuracy):
    assert gpurules.evaluate(bikes(*trained).rules_, ["bike", "wine"], given).accuracy == accuracy


@pytest.mark.parametrize("form", [list, pl.Series, pd.Series, lambda y: pd.array(y, "string")])
def test_unlabelled_rows_are_left_out(form):
    model = bikes("a", "b")
    summary = gpurules.evaluate(model, ["bike", "bike", "wine"], form(["a", None, "a"]))
    without = gpurules.evaluate(model, ["bike", "wine"], ["a", "a"])
    assert summary.to_dict() == without.to_dict() | {"unlabelled": 1}


@pytest.mark.parametrize("as_matrix", [False, True])
def test_multi_label_scores(as_matrix):
    def form(rows):
        return np.array([["a" in r, "b" in r] for r in rows], dtype=int) if as_matrix else rows

    X = ["bike", "wine", "bike wine", "red"]
    model = NegationRuleClassifier(backend="numpy")
    model.fit(X * 5, form([["a"], ["b"], ["a", "b"], []] * 5))
    summary = gpurules.evaluate(model, X, form([["a"], ["a", "b"], ["b", "a"], []]))
    assert summary.accuracy == 0.75
    assert summary.micro_f1 == pytest.approx(8 / 9)
    assert summary.macro_f1 == pytest.approx(0.9)
    assert summary.confusion is None
    assert "Micro F1" in str(summary)


def test_one_class_gives_valid_json():
    summary = certain([[5]], ["only"])
    assert (summary.kappa, summary.relative_absolute_error) == (1, None)
    assert json.loads(json.dumps(summary.to_dict(), allow_nan=False)) == summary.to_dict()


@pytest.mark.parametrize("classes", [3, 20, 300])
def test_many_classes_stay_legible(classes):
    matrix = np.eye(classes, dtype=int) * 400 + np.roll(np.eye(classes, dtype=int), 1, axis=1)
    matrix[2, 0] = 77
    lines = str(certain(matrix.tolist(), [f"topic {k}" for k in range(classes)])).splitlines()
    assert max(map(len, lines)) <= 120
    assert len(lines) <= classes + 40
    assert any(line.split()[:1] == ["77"] and "topic 2" in line for line in lines)


def test_labels_cannot_steer_a_terminal():
    text = str(certain([[1, 0], [0, 1]], ["\x1b[2J", "two\nlines"]))
    assert "\x1b" not in text
    assert r"'two\nlines'" in text


@pytest.mark.parametrize(
    ("y", "weights", "cause"),
    [
        (["a"], None, "X has 2 rows, but y has 1"),
        ([None, None], None, "nothing to evaluate"),
        (["a", "b"], [0, 0], "nothing to evaluate"),
        (["a", "b"], [1, -1], "negative weight"),
        (["a", "b"], [1], "2 rows"),
        ([["a"], ["b"]], None, "one label a row"),
    ],
)
def test_bad_input_is_named(y, weights, cause):
    with pytest.raises(InputError, match=cause):
        gpurules.evaluate(bikes("a", "b"), ["bike", "wine"], y, weights)


def test_an_unfitted_estimator_is_refused():
    with pytest.raises(InputError, match="fitted"):
        gpurules.evaluate(NegationRuleClassifier(), ["bike"], ["a"])


DOCUMENTS = ["bike", "wine", "bike wine", "red"] * 10
COLUMNS = {"ride": [1, 0, 1, 0] * 10, "drink": [0, 1, 1, 0] * 10}
MATRIX = np.transpose(list(COLUMNS.values()))
WITH_GAPS = [None if k == 4 else label for k, label in enumerate(COLUMNS["ride"])]
EVERY_Y = {
    "blanks": ["yes", "no", "yes", " "] * 10,
    "NaN": np.array(WITH_GAPS, float),
    "nulls": pl.Series(WITH_GAPS),
    "lists": [["ride"], ["drink"], ["ride", "drink"], []] * 10,
    "lists of 0 and 1": [[0], [1], [0, 1], []] * 10,
    "nested matrix": MATRIX.tolist(),
    "sparse": sp.csr_array(MATRIX),
    "frame": pl.DataFrame(COLUMNS),
    "frame with a gap": pd.DataFrame(COLUMNS | {"ride": pd.array(WITH_GAPS, "Int64")}),
}


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize("y", EVERY_Y.values(), ids=EVERY_Y)
@pytest.mark.parametrize("weights", [None, 2.0, ["1,5"] * 40, pl.Series([1, 2] * 20)])
def test_scores_and_recount_take_whatever_fit_took(y, weights):
    model = NegationRuleClassifier(backend="numpy").fit(DOCUMENTS, y, weights)
    assert model.score(DOCUMENTS, y, weights) == 1
    assert gpurules.evaluate(model, DOCUMENTS, y, weights).accuracy == 1
    recounted = model.rules_.recount(DOCUMENTS, y, weights)
    assert recounted.class_totals == pytest.approx(model.rules_.class_totals)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_label_columns_keep_their_names_and_their_order(frame):
    model = gpurules.RuleClassifier(backend="numpy").fit(DOCUMENTS, frame(COLUMNS))
    assert model.rules_.classes == ("ride", "drink")
    assert np.array_equal(model.predict(DOCUMENTS), MATRIX)
    assert (
        model.score(DOCUMENTS, MATRIX)
        == model.score(DOCUMENTS, frame(COLUMNS)[["drink", "ride"]])
        == 1
    )
    assert metrics.get_scorer("roc_auc")(model, DOCUMENTS, MATRIX) == 1
    with pytest.raises(InputError, match="no column for the label 'drink'"):
        model.score(DOCUMENTS, frame({"ride": COLUMNS["ride"], "drinks": COLUMNS["drink"]}))
