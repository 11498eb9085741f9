import itertools
import pickle
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurules.prediction import matching
from gpurules.prediction.masks.evaluator import Evaluator, Truth
from gpurules.rule_set import RuleSet
from gpurules.rules import Condition
from gpurules.rules.schema import Column, Schema
from tests.cuda.devices import StrictDevice
from tests.rules.models import presence, rule_sets

FLAGS = Schema("columns", tuple(Column(f"x{i}", "flag", i) for i in range(4)), width=4)
flag_conditions = st.builds(Condition, st.sampled_from(["x0", "x1", "x2", "x3"]), presence)
models = rule_sets(st.just((FLAGS, flag_conditions)))
matrices = st.builds(
    lambda n_rows, seed: np.random.default_rng(seed).integers(0, 2, (n_rows, 4)),
    st.sampled_from([70, 1, 64, 200]),
    st.integers(0, 9),
)


def holds(rule, row):
    return all(bool(row[int(c.feature[1:])]) == (c.op == "present") for c in rule.conditions)


def read_by_hand(model, row):
    matching = [rule for rule in model if holds(rule, row)]
    if model.decision == "first":
        return [*matching, *model.defaults][0].label
    if model.decision == "any":
        given = [any(rule.label == label for rule in matching) for label in model.classes]
    else:
        voters = [*matching, *model.defaults]
        totals = [sum(r.points for r in voters if r.label == label) for label in model.classes]
        if model.label_form == "single":
            return model.classes[totals.index(max(totals))]
        given = [total > 0 for total in totals]
    if model.label_form == "matrix":
        return list(map(int, given))
    return list(itertools.compress(model.classes, given))


def as_list(predictions):
    return predictions if isinstance(predictions, list) else predictions.tolist()


@contextmanager
def in_small_blocks(limit):
    with mock.patch.object(matching, limit, 1):
        yield


@settings(max_examples=80)
@given(models, matrices, st.sampled_from(["BLOCK_CELLS", "BUSY_WORDS"]))
def test_predictions_are_what_a_reader_would_say(model, X, limit):
    expected = repr([read_by_hand(model, row) for row in X])
    pairs = [(i, r) for i, row in enumerate(X) for r, rule in enumerate(model) if holds(rule, row)]
    assert repr(as_list(model.predict(X))) == expected
    with in_small_blocks(limit):
        assert repr(as_list(model.predict(X))) == expected
        matches = model.matches(X)
    assert list(zip(matches.row, matches.rule, strict=True)) == pairs


@settings(max_examples=80)
@given(models, matrices)
def test_offsets_move_the_decision_and_not_the_probabilities(model, X):
    starts = tuple(replace(d, points=d.points - model.offset_of(d.label)) for d in model.defaults)
    unmoved = replace(model, defaults=starts, offsets=())
    np.testing.assert_array_equal(model.predict_proba(X), unmoved.predict_proba(X))
    assert as_list(model.predict(X)) == as_list(replace(model, offsets=()).predict(X))


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("OTHERWISE => b (covers 82, errors 2)\nclass totals: 5, 95", [0.155, 0.025]),
        ("OTHERWISE => NOT a (covers 82, errors 2)", [0.2, 3 / 84]),
    ],
)
def test_smoothed_probabilities_are_not_raised_to_favour_the_label(ending, expected):
    model = RuleSet.parse(f"x0 => a (covers 18, errors 15)\n{ending}\nestimate: smoothed")
    X = np.array([[1], [0]])
    np.testing.assert_allclose(model.predict_proba(X)[:, 0], expected)
    assert ["a" in labels for labels in model.predict(X)] == [True, False]


@settings(max_examples=80)
@given(models, matrices)
def test_predictions_follow_the_probabilities(model, X):
    if not model.predicts_likeliest:
        model = replace(model, offsets=(), estimate="laplace")
    proba = model.predict_proba(X)
    assert proba.shape == (len(X), len(model.classes))
    assert ((proba >= 0) & (proba <= 1)).all()
    if model.label_form == "single":
        np.testing.assert_allclose(proba.sum(axis=1), 1)
        assert model.predict(X).tolist() == [model.classes[i] for i in proba.argmax(axis=1)]
    else:
        np.testing.assert_array_equal(replace(model, label_form="matrix").predict(X), proba > 0.5)


@given(models, matrices)
def test_another_device_gives_the_same_and_keeps_the_result(model, X):
    device = StrictDevice()

    def on_device(*args, evaluate=Evaluator.evaluate):
        truth = evaluate(*args)
        return Truth(device, truth.n_rows, device.upload(truth.masks))

    with (
        mock.patch.object(Evaluator, "evaluate", on_device),
        in_small_blocks("BUSY_WORDS"),
    ):
        labels, proba, matches = model.predict(X), model.predict_proba(X), model.matches(X)
    expected = model.predict(X)
    if isinstance(expected, np.ndarray) and expected.dtype.kind in "biuf":
        labels = device.download(labels)
    assert as_list(labels) == as_list(expected)
    np.testing.assert_array_equal(device.download(proba), model.predict_proba(X))
    np.testing.assert_array_equal(device.download(matches.rule), model.matches(X).rule)


@pytest.mark.parametrize(
    ("counts", "estimate", "expected"),
    [
        ("(covers 10, errors 4: b 3, c 1)", "shares", [0.6, 0.3, 0.1]),
        ("(covers 10, errors 4: b 2)", "shares", [0.6, 0.3, 0.1]),
        ("(covers 10, errors 4: b 3, c 1)", "add-one", [7 / 13, 4 / 13, 2 / 13]),
        ("(covers 10, errors 4: b 3, c 1)", "laplace", [7 / 12, 2.5 / 12, 2.5 / 12]),
        ("(covers 10, errors 4)", "certain", [1, 0, 0]),
        ("", "add-one", [1, 0, 0]),
        ("(covers 10, errors 9: b 8, c 1)", "shares", [8 / 17, 8 / 17, 1 / 17]),
    ],
)
def test_estimates_of_the_first_match(counts, estimate, expected):
    model = RuleSet.parse(
        f"x0 => a {counts}\nOTHERWISE => b\nclasses: a, b, c\nestimate: {estimate}"
    )
    np.testing.assert_allclose(model.predict_proba(np.ones((1, 1))), [expected], atol=1e-5)


def test_any_match_takes_the_best_rule_else_the_rate_of_the_rest():
    model = RuleSet.parse(
        "x0 => a (covers 8, errors 2)\nx1 => a (covers 8, errors 0)\n"
        "OTHERWISE => NOT a (covers 18, errors 1)"
    )
    proba = model.predict_proba(np.array([[1, 0], [1, 1], [0, 0]]))
    np.testing.assert_allclose(proba, [[0.7], [0.9], [0.1]])


def test_points_become_probabilities():
    model = RuleSet.parse("x0 => a +3\nSTART => b +1\nscale: 0.5")
    X = np.ones((1, 1))
    odds = np.exp([1.5, 0.5])
    np.testing.assert_allclose(model.predict_proba(X), [odds / odds.sum()])
    each = replace(model, label_form="matrix").predict_proba(X)
    np.testing.assert_allclose(each, [1 / (1 + np.exp([-1.25, -0.25]))])


def test_a_pickle_holds_the_fields_alone():
    model = RuleSet.parse("bike => x\nOTHERWISE => y")
    before = pickle.dumps(model)
    assert model.predict(["A Bike", "a car"]).tolist() == ["x", "y"]
    assert pickle.dumps(model) == before
    assert pickle.loads(before) == model
    assert (len(model), list(model), model[-1].label) == (1, list(model.rules), "x")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["7", "b", "7.0", "nan", None], "abacz"), ([7, 8, None], "acz"), (["b", "c"], "bc")],
)
def test_a_number_matches_any_spelling_of_itself_among_categories(cells, expected):
    rules = RuleSet.parse("c == b => b\nc == 7 => a\nc != 7 => c\nOTHERWISE => z")
    assert "".join(rules.predict(pd.DataFrame({"c": cells}))) == expected


def test_a_model_that_is_only_a_default_takes_documents():
    assert RuleSet.parse("OTHERWISE => x").predict(["a doc", "another"]).tolist() == ["x", "x"]
