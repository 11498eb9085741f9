"""What a model remembers of its fit, and thresholds that are set by a probability or by costs."""

import warnings
from dataclasses import replace
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpurules
from gpurules import InputError, RuleClassifier, RuleRegressor, RuleSet, RuleWarning
from gpurules.evaluation import report_html

ASKED = {"positive": "bad", "monotone": {"debt": 1, "owner": -1, "grade": 1}, "forbid": ["sex"]}
GRADES = pl.Enum(["top", "good", "fair", "poor"])


def loans(seed, n_rows=800, sign=1):
    rng = np.random.default_rng(seed)
    debt, sex, rank = *rng.normal(size=(2, n_rows)), rng.integers(0, 4, n_rows)
    owner = rng.random(n_rows) < 0.5
    grade = pl.Series(GRADES.categories.gather(rank), dtype=GRADES)
    X = pl.DataFrame({"debt": debt, "sex": sex, "owner": owner, "grade": grade})
    return X, sign * (debt - 2 * owner + rank - 0.5) + sex + rng.logistic(size=n_rows)


def fit(X, y, **options):
    return RuleClassifier(backend="numpy", max_size=12, **options).fit(X, y).rules_


def labelled(*arguments, **options):
    X, risk = loans(*arguments, **options)
    return X, np.where(risk > 0, "bad", "good")


@cache
def asked():
    return fit(*labelled(0), **ASKED)


def assert_monotone(score):
    X, _ = loans(9, 200)
    steps = [
        [X, X.with_columns(pl.col("debt") + 0.3)],
        [X.with_columns(owner=True), X.with_columns(owner=False)],
        [X.with_columns(grade=pl.lit(grade)) for grade in GRADES.categories],
    ]
    with warnings.catch_warnings(action="ignore"):  # Each batch lacks all grades but one.
        assert all((np.diff(list(map(score, rising)), axis=0) >= 0).all() for rising in steps)


def test_the_file_and_the_text_keep_what_was_asked(tmp_path):
    asked().save(tmp_path / "model.json")
    for rules in (gpurules.load(tmp_path / "model.json"), RuleSet.parse(str(asked()))):
        assert rules == asked()
        assert (rules.positive, dict(rules.monotone), list(rules.forbid)) == tuple(ASKED.values())
    assert {c.subject for rule in asked() for c in rule.conditions} == set(ASKED["monotone"])
    assert_monotone(lambda X: asked().predict_proba(X)[:, 0])


def test_scores_are_those_of_the_positive_class():
    rules, (X, y) = asked(), labelled(1, 50)
    bad = rules.predict_proba(X)[:, 0]
    found = duckdb.from_arrow(X.to_arrow()).select(rules.to_sql(output="probability")).fetchall()
    assert np.ravel(found) == pytest.approx(bad)
    assert gpurules.evaluate(rules, X, y).positive == "bad"
    assert str(rules.scorecard()) == str(rules.scorecard("bad")) != str(rules.scorecard("good"))
    assert rules.to_pmml() == rules.to_pmml(label="bad")
    assert "_LABEL = 'bad'" in rules.to_python()
    assert report_html(rules, X, y) == report_html(rules, X, y, label="bad")


def test_the_report_is_for_1_though_0_is_rarer():
    X, risk = loans(0, 200)
    y = (risk > -1).astype(int)
    assert report_html(rules := fit(X, y), X, y) == report_html(rules, X, y, label=1)


@pytest.mark.filterwarnings("ignore::gpurules.RuleWarning")
@pytest.mark.parametrize("sign", [1, -1])
def test_a_recount_and_an_update_keep_to_it_whatever_the_new_rows_say(sign):
    X, y = labelled(1, 400, sign)
    X = X.with_columns(pl.col("grade").cast(pl.String))
    for rules in (asked().recount(X, y, points=True), fit(X, y, start_from=asked())):
        assert (rules.positive, rules.monotone) == ("bad", asked().monotone)
        assert rules.size <= 12
        assert "sex" not in {c.subject for rule in rules for c in rule.conditions}
        assert_monotone(lambda X, rules=rules: rules.predict_proba(X)[:, 0])


@pytest.mark.filterwarnings("ignore::gpurules.RuleWarning")
def test_an_update_may_be_asked_otherwise_and_may_lack_the_columns():
    X, y = labelled(1)
    freed = fit(X, y, start_from=asked(), forbid=[], positive="good")
    assert (freed.forbid, dict(freed.monotone)["debt"]) == ((), -1)
    assert "sex" in {c.subject for rule in freed for c in rule.conditions}
    assert fit(X.drop("sex", "owner"), y, start_from=asked()).forbid == ("sex",)


def test_a_regressor_remembers_too():
    steering = {"monotone": ASKED["monotone"], "forbid": ["sex"], "backend": "numpy"}
    rules = RuleRegressor(max_size=12, **steering).fit(*loans(0)).rules_
    assert (rules.monotone, rules.forbid) == (asked().monotone, ("sex",))
    assert_monotone(rules.predict)
    assert_monotone(rules.recount(*loans(1, 300, -1), points=True).predict)


def test_a_rule_that_goes_both_ways_gets_no_points():
    rules = RuleSet.parse("debt IN (0, 1] => bad +3\nclasses: bad, good\nmonotone: debt +1")
    with pytest.warns(RuleWarning, match="no points for rule 1"):
        assert rules.recount(*labelled(0), points=True)[0].points == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("positive: c", "not one of the classes"),
        ("monotone: x +2", "monotone"),
        ("monotone: x +1, x -1", "one direction"),
    ],
)
def test_bad_settings_are_placed(line, cause):
    with pytest.raises(InputError, match=f"line 3.*{cause}"):
        RuleSet.parse(f"x > 1 => a +1\nclasses: a, b\n{line}")


@pytest.mark.parametrize("values", [["b", "a"], pd.Categorical([2, 1], [2, 1], ordered=True)])
def test_monotone_needs_an_order(values):
    X = pd.concat([pd.DataFrame({"x": values})] * 20)
    with pytest.raises(InputError, match="has no order"):
        fit(X, [0, 1] * 20, monotone={"x": 1})


def test_label_columns_keep_their_order_in_the_file_and_the_text(tmp_path):
    X, risk = loans(0, 200)
    rules = fit(X, pl.DataFrame({"risky": risk > 0, "owns": X["owner"]}))
    rules.save(tmp_path / "model.json")
    assert gpurules.load(tmp_path / "model.json") == RuleSet.parse(str(rules)) == rules


@given(st.data(), st.sampled_from([None, "good"]))
def test_a_threshold_gives_the_label_from_that_probability_on(data, label):
    X, _ = loans(1, 100)
    probabilities = asked().predict_proba(X)
    chances = probabilities[:, int(label == "good")]
    threshold = data.draw(st.floats(1e-6, 1 - 1e-6) | st.sampled_from(chances.tolist()))
    moved = asked().with_threshold(0.9, "good").with_threshold(threshold, label)
    assert np.array_equal(moved.predict(X) == (label or "bad"), chances >= threshold)
    assert np.array_equal(moved.predict_proba(X), probabilities)
    assert RuleSet.parse(str(moved)) == moved
    assert not moved.stale


def test_thresholds_and_costs_for_several_labels_a_row():
    X, risk = loans(0)
    Y = pl.DataFrame({"risky": risk > 0, "awful": risk > 2})
    chances = (rules := fit(X, Y)).predict_proba(X)
    moved = rules.with_threshold(0.7).with_threshold(0.1, "awful")
    assert np.array_equal(moved.predict(X), chances >= [0.7, 0.1])
    assert np.array_equal(fit(X, Y, costs={"awful": 9}).predict(X), chances > [0.5, 0.1])


@pytest.mark.parametrize(
    ("costs", "matrix"),
    [
        ({"bad": 5}, [[0, 5], [1, 0]]),
        ({("bad", "good"): 2, ("good", "bad"): 7, ("bad", "bad"): 0}, [[0, 2], [7, 0]]),
        ({"bad": 3, "good": 3}, [[0, 1], [1, 0]]),
    ],
)
def test_costs_give_the_label_of_least_expected_cost(costs, matrix):
    X, y = labelled(0)
    rules = fit(X, y, costs=costs, **ASKED)
    assert np.array_equal(chances := rules.predict_proba(X), asked().predict_proba(X))
    assert rules.predict(X).tolist() == [rules.classes[k] for k in (chances @ matrix).argmin(1)]
    assert not gpurules.drift(rules, X)


def test_costs_and_a_threshold_among_three_classes():
    X, risk = loans(0)
    y = np.digitize(risk, [-1, 2])
    rules = fit(X, y, costs={2: 6, "0": 0.5})
    prices = (chances := rules.predict_proba(X)) * [0.5, 1, 6]
    chosen = prices[np.arange(len(y)), rules.predict(X)]
    assert (chosen >= prices.max(axis=1) / np.exp(rules.scale)).all()
    assert (rules.predict(X) == 2).sum() > (chances.argmax(axis=1) == 2).sum()
    given = rules.with_threshold(0.2, 2).predict(X) == 2
    assert np.array_equal(given, chances[:, 2] / (chances[:, 2] + chances[:, :2].max(1)) >= 0.2)
    with pytest.warns(RuleWarning, match="only approximate"):
        fit(X, y, costs={(2, 0): 20})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"costs": 5}, "costs must be like"),
        ({"costs": {"bad": 0}}, "above 0"),
        ({"costs": {("bad", "bad"): 1}}, "no error"),
        ({"costs": {("bad",): 1}}, "must be a pair"),
        ({"costs": {"worse": 2}}, "costs names 'worse'"),
        ({"costs": {"bad": 2}, "min_recall": 0.9}, "leave out min_precision"),
        ({"costs": {"bad": 2}, "voting": False}, "class_weight"),
    ],
)
def test_bad_costs_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        fit(*labelled(0, 50), **options)


def test_what_has_no_threshold_is_refused():
    for rules, threshold, cause in [
        *((asked(), p, "between 0 and 1") for p in (0, 1, 50, "0.5", float("nan"))),
        (RuleSet.parse("x => a\nOTHERWISE => b"), 0.5, "a match decides"),
        (RuleSet.parse("x => +1\nSTART => 2"), 0.5, "add up to a number"),
        (RuleSet.parse("x => a +1\nclasses: a, b, c"), 0.5, "name the label"),
        (replace(asked(), abstain="unsure", leads=(("bad", 2),)), 0.5, "abstains"),
    ]:
        with pytest.raises(InputError, match=cause):
            rules.with_threshold(threshold)


def test_an_update_says_that_it_loses_a_threshold():
    with pytest.warns(RuleWarning, match="start_from had a threshold"):
        assert not fit(*labelled(1, 200), start_from=asked().with_threshold(0.2)).offsets
