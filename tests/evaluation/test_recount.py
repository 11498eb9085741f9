"""Edited rules: their counts are known to be stale, and can be renewed."""

import warnings
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import gpurules
from gpurules import Condition, InputError, RuleSet, RuleWarning
from tests.rules.models import rule_sets

AGES = pl.DataFrame({"age": [19] * 10 + [30] * 70 + [60] * 20})
FRAUD = ["yes"] * 8 + ["no"] * 92
STRICT = RuleSet.parse("age <= 20 => yes\nOTHERWISE => no").recount(AGES, FRAUD)


def loosened(how, folder):
    if how == "text":
        return RuleSet.parse(str(STRICT).replace("<= 20", "<= 40"))
    if how == "python":
        return replace(
            STRICT, rules=(replace(STRICT[0], conditions=(Condition("age", "<=", 40),)),)
        )
    STRICT.save(path := folder / "model.json")
    path.write_text(path.read_text().replace('"value": 20.0', '"value": 40'))
    return gpurules.load(path)


@pytest.mark.parametrize("how", ["text", "json", "python"])
def test_a_loosened_rule_loses_its_confidence_until_it_is_recounted(how, tmp_path):
    assert STRICT.predict_proba(AGES)[0, 1] == pytest.approx(9 / 12)
    with pytest.warns(RuleWarning, match=r"rule 1 \(age <= 40\) was edited"):
        probabilities = (edited := loosened(how, tmp_path)).predict_proba(AGES)
    assert probabilities[[0, 99], 1] == pytest.approx([0.5, 1 / 92], abs=1e-5)
    assert str(edited).splitlines()[0].endswith("# stale counts")
    edited.save(tmp_path / "again.json")
    with pytest.warns(RuleWarning, match="was edited"):
        assert gpurules.load(tmp_path / "again.json") == RuleSet.parse(str(edited)) == edited

    with warnings.catch_warnings(action="error"):
        renewed = RuleSet.parse(str(edited.recount(AGES, FRAUD)))
        assert renewed.predict_proba(AGES)[0, 1] == pytest.approx((8 + 2 * 0.08) / 82)
        assert renewed.predict(AGES)[0] == "yes"
        assert gpurules.evaluate(renewed, AGES, FRAUD).correct == 28


@given(rule_sets(), st.data())
def test_just_the_rule_that_is_edited_is_stale(model, data):
    with warnings.catch_warnings(action="error"):
        assert not RuleSet.parse(str(model)).stale
    turned = (replace(r, conditions=r.conditions[::-1], points=-r.points) for r in model)
    assert not replace(model, rules=tuple(turned)).stale
    if counted := [index for index, rule in enumerate(model) if rule.covered]:
        rules, index = list(model), data.draw(st.sampled_from(counted))
        more = (*rules[index].conditions, Condition("unheard of", "missing"))
        rules[index] = replace(rules[index], conditions=more)
        assert replace(model, rules=tuple(rules)).stale == {index}


def test_other_edits():
    text = str(STRICT)
    with pytest.warns(RuleWarning, match="added, removed or moved"):
        assert not RuleSet.parse(f"age > 50 => yes\n{text}").stale
    with pytest.warns(RuleWarning, match="a default was edited"):
        RuleSet.parse(text.replace("OTHERWISE => no", "OTHERWISE => yes"))
    with pytest.raises(InputError, match=r"line \d+: they are damaged"):
        RuleSet.parse(text.replace("checksums: ", "checksums: x"))
    assert not RuleSet.parse(text.replace("<= 20", "<= 40").replace("checksums", "#")).stale


def flags(seed, n_rows=400):
    rng = np.random.default_rng(seed)
    X = (rng.random((n_rows, 4)) < 0.4).astype(float)
    return X, X @ [[2, 0, 0], [0, 1.5, 0], [0, 0, 2], [-1, 1, 0]] + rng.gumbel(size=(n_rows, 3))


@pytest.mark.parametrize(
    ("learner", "several"),
    [
        ("RuleClassifier", False),
        ("RuleClassifier", True),
        ("NegationRuleClassifier", True),
        ("PartClassifier", False),
    ],
)
def test_the_training_rows_give_the_counts_of_the_fit(learner, several):
    X, utility = flags(0)
    y = (utility > 1.5).astype(int) if several else utility.argmax(axis=1)
    weights = np.arange(len(X)) % 3
    rules = getattr(gpurules, learner)(backend="numpy").fit(X, y, weights).rules_
    again = rules.recount(X, y, weights)
    assert len(rules)
    assert (again.rules, again.defaults) == (rules.rules, rules.defaults)
    assert again.class_totals == rules.class_totals


@pytest.mark.parametrize("end", ["START => no +1", "START => no +1\nlabels: lists"])
def test_a_weighted_sample_has_the_profile_of_its_population(end):
    rules = RuleSet.parse(f"age > 30 => yes +2\njob == a AND age <= 50 => yes +2\n{end}")
    sample = pl.DataFrame({"age": [20, 40, 60, None, 40], "job": ["a", "b", None, "c", "a"]})
    y = ["no", "yes", "no", "yes", "yes"]
    y = y if rules.label_form == "single" else [[label] for label in y]
    rows = np.repeat(np.arange(1000) % 5, weights := [9, 1, 4, 1, 2] * 200).tolist()
    population, labels = sample[rows], [y[row] for row in rows]
    weighted = rules.recount(pl.concat([sample] * 200), y * 200, weights)
    assert replace(weighted.profile, rows=len(rows)) == rules.recount(population, labels).profile
    assert not gpurules.drift(weighted, population)


def test_refitted_points_are_those_of_a_ridge_logistic_regression():
    X, utility = flags(1)
    y = (utility[:, 0] > utility[:, 1]).astype(int)
    rules = RuleSet.parse("x0 => 1 +1\nx1 => 0 +90\nx2 => 1 -7\nx3 => 1 +5\nscale: 0.01")
    refitted, peer = rules.recount(X, y, points=True), LogisticRegression(tol=1e-8).fit(X, y)
    signed = [rule.points * (1 if rule.label else -1) for rule in refitted]
    assert signed == pytest.approx(peer.coef_[0] * 100, abs=1)
    assert refitted.predict_proba(X) == pytest.approx(peer.predict_proba(X), abs=0.005)
    assert [rule.points for rule in rules.recount(X, y)] == [1, 90, -7, 5]


@pytest.mark.parametrize("labels", ["single", "matrix"])
def test_refitted_points_are_calibrated_with_more_labels(labels):
    X, utility = flags(2)
    has = utility > 1.5 if labels == "matrix" else utility == utility.max(axis=1, keepdims=True)
    y = has.astype(int) if labels == "matrix" else has.argmax(axis=1)
    text = f"x0 => 0 -9\nx1 => 1 +0\nx2 => 2 +50\nscale: 0.02\nlabels: {labels}"
    probabilities = RuleSet.parse(text).recount(X, y, points=True).predict_proba(X)
    for k, rows in enumerate((X == 1).T[:3]):
        assert probabilities[rows, k].mean() == pytest.approx(has[rows, k].mean(), abs=0.03)
    assert probabilities.mean(axis=0) == pytest.approx(has.mean(axis=0), abs=0.01)


def test_a_category_that_no_row_has_is_reported_and_its_rule_is_not_certain():
    X = pl.DataFrame({"make": ["Honda", "Ford", "Ford"]})
    rules = RuleSet.parse("make == Hondda => a\nOTHERWISE => b")
    with pytest.warns(RuleWarning, match=r'"Hondda" in "make".*is "Honda".*1 rule \(number 1\)'):
        rules = rules.recount(X, list("abb"))
    (probabilities,) = rules.predict_proba(pl.DataFrame({"make": ["Hondda"]}))
    assert probabilities == pytest.approx([1 / 3, 2 / 3])  # the classes' shares


def test_a_label_of_several_is_given_whatever_its_probability():
    rules = RuleSet.parse("x0 => a\ndecision: any")
    rules = rules.recount([[1]] * 8 + [[0]] * 18, [["a"]] + [[]] * 25)
    assert rules.predict([[1], [0]]) == [["a"], []]
    assert rules.predict_proba([[1], [0]])[:, 0] == pytest.approx([0.2, 0.05])


@pytest.mark.parametrize(
    ("y", "asked", "cause"),
    [
        (FRAUD[1:], {}, "99"),
        (["?"] * 100, {}, '"no", "yes"'),
        (FRAUD, {"points": True}, "no points"),
    ],
)
def test_bad_requests(y, asked, cause):
    with pytest.raises(InputError, match=cause):
        STRICT.recount(AGES, y, **asked)
