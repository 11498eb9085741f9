"""Faults that users have met in other rule learners, tested on every learner."""

import operator
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import gpurules
from gpurules import InputError, RuleSet, RuleWarning
from tests.estimators.samples import (
    every_learner,
    every_rule_learner,
    matched,
    mixed_table,
    quick,
    quiet,
)
from tests.every_backend import every_backend, running_on

pytestmark = quiet
seeds = st.integers(0, 2**32)
few = settings(max_examples=6)


def with_negation(Learner, **parameters):
    learner = quick(Learner, **parameters)
    return learner.set_params(negation=True) if hasattr(learner, "negation") else learner


@every_learner
@every_backend
@settings(max_examples=3)
@given(seed=seeds)
def test_the_same_rules_on_every_backend(Learner, backend, seed):
    table, y = mixed_table(seed, n_rows=70)
    weights = np.random.default_rng(seed).choice([0, 0.1, 1 / 3, 1, 2.5], len(y))
    with running_on(backend) as on:
        rules = with_negation(Learner, **on).fit(table, y, weights).rules_
    other = {"backend": "numba" if backend == "numpy" else "numpy", "memory_budget": 1}
    assert rules == with_negation(Learner, **other).fit(table, y, weights).rules_


@every_learner
@few
@given(seed=seeds)
def test_counts_equal_a_recount_and_predict_is_the_arg_max(Learner, seed):
    table, y = mixed_table(seed)
    weights = np.random.default_rng(seed).integers(1, 4, len(y)) / 4
    learner = with_negation(Learner).fit(table, y, weights)
    rules, unmatched = learner.rules_, np.ones(len(y), bool)
    as_list = rules.decision == "first" and rules.estimate != "laplace"
    for rule, rows in zip(rules, matched(rules, table), strict=True):
        counted = rows & unmatched if as_list else rows
        assert rule.covered == weights[counted].sum()
        assert rule.errors == weights[counted & (y != rule.label)].sum()
        unmatched &= ~rows
    for default in rules.defaults:
        assert default.covered == weights[unmatched].sum()
        assert default.errors == weights[unmatched & (y != default.label)].sum()
    fresh, _ = mixed_table(seed + 1)
    most_probable = learner.classes_[learner.predict_proba(fresh).argmax(axis=1)]
    assert np.array_equal(learner.predict(fresh), most_probable)


def read_printed_rules(text, row):
    """Applies printed rules on plain names, knowing nothing of gpurules."""
    comparisons = {"<=": operator.le, ">": operator.gt, "==": operator.eq, "!=": operator.ne}

    def holds(condition):
        if condition in ("OTHERWISE", "START"):
            return True
        if interval := re.fullmatch(r"(\w+) (==|!=|IN|NOT IN) \((\S+), (\S+)\]", condition):
            name, op, low, high = interval.groups()
            return (float(low) < row[name] <= float(high)) == (op in ("==", "IN"))
        name, op, value = condition.split()
        return comparisons[op](row[name], value if name == "colour" else float(value))

    votes = {}
    for body, label, points in re.findall(r"^(.+) => (\w+)(?: ([+-]\d+))?", text, re.MULTILINE):
        if all(map(holds, body.split(" AND "))):
            if not points:
                return label
            votes[label] = votes.get(label, 0) + int(points)
    return max(sorted(votes), key=votes.get)


@every_learner
@few
@given(seed=seeds, scale=st.sampled_from([1e-9, 1.0, 1e9]))
def test_the_printed_model_is_the_one_that_runs(Learner, seed, scale, tmp_path):
    table, y = mixed_table(seed)
    table = table[["size", "ratio"]].fillna(3) * scale
    table["colour"] = np.where(np.random.default_rng(seed).random(len(y)) < 0.8, y, "z")
    rules = with_negation(Learner).fit(table, y).rules_
    read = [read_printed_rules(str(rules), row) for row in table.to_dict("records")]
    assert read == rules.predict(table).tolist()
    rules.save(tmp_path / "model.json")
    assert RuleSet.parse(str(rules)) == rules == gpurules.load(tmp_path / "model.json")


@every_rule_learner
@pytest.mark.parametrize("low", [1e-9, 1.0, 1e9, -0.1, np.float32(0.1)])
def test_neighbouring_floats_are_told_apart(Learner, low):
    X = np.repeat([low, np.nextafter(low, np.inf, dtype=type(low))], 20)[:, None]
    y = np.repeat(["low", "high"], 20)
    assert np.array_equal(RuleSet.parse(str(Learner().fit(X, y).rules_)).predict(X), y)


@every_rule_learner
@pytest.mark.parametrize("labels", [("007", "7"), (False, True), (-1, 1), (3, 7)])
def test_labels_come_back_as_given(Learner, labels, tmp_path):
    X, y = np.repeat([[0.0], [5.0]], 20, axis=0), np.repeat(labels, 20)
    Learner().fit(X, y).rules_.save(tmp_path / "model.json")
    predicted = gpurules.load(tmp_path / "model.json").predict(X)
    assert predicted.dtype == y.dtype
    assert np.array_equal(predicted, y)


@every_learner
@few
@given(seed=seeds)
def test_a_weight_of_zero_equals_leaving_the_row_out(Learner, seed):
    table, y = mixed_table(seed)
    kept = np.random.default_rng(seed).random(len(y)) < 0.7
    expected = quick(Learner).fit(table[kept], y[kept]).rules_
    assert quick(Learner).fit(table, y, kept).rules_ == expected


@every_rule_learner
def test_weights_that_sum_to_one_still_give_rules(Learner):
    table, y = mixed_table(0, n_rows=200)
    assert len(Learner().fit(table, y, np.full(200, 1 / 200)).rules_) > 0


@every_learner
def test_class_weights_multiply_row_weights(Learner):
    table, y = mixed_table(0)
    weighted = quick(Learner, class_weight={"x": 3.5, "y": 1, "z": 1}).fit(table, y).rules_
    assert weighted == quick(Learner).fit(table, y, np.where(y == "x", 3.5, 1)).rules_
    assert weighted != quick(Learner).fit(table, y).rules_


@every_rule_learner
@pytest.mark.parametrize("kind", ["number", "category", "missing", "date", "text", "sparse"])
def test_a_one_column_concept_is_recovered(Learner, kind):
    rng = np.random.default_rng(0)
    y = rng.random(200) < 0.35
    noise = rng.random((200, 5)) < 0.5
    if kind == "text":
        X = [
            f"{'needle' * int(found)} hay{np.argmax(row)}"
            for found, row in zip(y, noise, strict=True)
        ]
    elif kind == "sparse":
        X = sp.csr_array(np.column_stack([noise, y]))
    else:
        X = pd.DataFrame(noise, columns=list("abcde"))
        X["id"] = [f"row{k}" for k in range(200)]
        X["concept"] = {
            "number": rng.integers(0, 9, 200) + 9 * y,
            "category": np.where(y, "c++", rng.choice(["AND", "[x]"], 200)),
            "missing": np.where(y, None, rng.choice(["free gift", "150p"], 200)),
            "date": np.datetime64("2020-01-01") + rng.integers(0, 9, 200) + 9 * y,
        }[kind]
    rules = Learner().fit(X, y).rules_
    assert np.array_equal(RuleSet.parse(str(rules)).predict(X), y)
    assert all(condition.feature != "id" for rule in rules for condition in rule.conditions)


@every_rule_learner
def test_the_user_is_told_why_there_are_no_rules(Learner):
    table = pd.DataFrame({"id": [f"row{k}" for k in range(40)], "same": 3.0})
    with pytest.warns(RuleWarning, match="no rules were found: .*'id' is ignored"):
        learner = Learner().fit(table, list("xxy" * 14)[:40])
    assert set(learner.predict(table)) == {"x"}


@every_learner
@few
@given(seed=seeds)
def test_limits_hold_in_the_final_model_and_no_condition_is_implied(Learner, seed):
    table, y = mixed_table(seed, n_rows=300)
    learner = quick(Learner)
    limits = {"max_conditions": 2, "negation": False}
    learner.set_params(**{name: limit for name, limit in limits.items() if hasattr(learner, name)})
    for rule in learner.fit(table, y).rules_:
        assert len(rule.conditions) <= getattr(learner, "max_conditions", np.inf)
        if hasattr(learner, "negation"):
            assert not {"absent", "!="} & {condition.op for condition in rule.conditions}
        bounds = [(c.feature, c.op) for c in rule.conditions if c.op in ("<=", ">", "==")]
        assert len(bounds) == len(set(bounds))


@every_learner
def test_three_hundred_classes_some_with_one_row(Learner):
    y = np.concatenate([np.arange(300), np.repeat(np.arange(10), 20)])
    X = sp.csr_array(np.eye(300)[y])
    learner = Learner().fit(X, y)
    assert learner.predict_proba(X).shape == (500, 300)
    assert np.allclose(learner.predict_proba(X).sum(axis=1), 1)
    if Learner.__name__ not in ("ZeroRClassifier", "OneRClassifier"):
        assert np.array_equal(learner.predict(X)[300:], y[300:])


@every_rule_learner
def test_the_number_line_has_no_gaps(Learner):
    x = np.arange(60.0)
    learner = Learner().fit(pd.DataFrame({"x": x, "c": ["a", "b"] * 30}), x >= 40)
    beyond = pd.DataFrame({"x": [-np.inf, -5, 1e300, np.inf, np.nan], "c": "unseen"})
    assert learner.predict(beyond)[:4].tolist() == [False, False, True, True]
    assert not matched(learner.rules_, beyond)[:, 4].any()
    assert np.isfinite(learner.predict_proba(beyond)).all()


@every_rule_learner
def test_columns_are_matched_by_name(Learner):
    table, y = mixed_table(1)
    learner = quick(Learner).fit(table, y)
    assert np.array_equal(learner.predict(table.iloc[:, ::-1]), learner.predict(table))
    needed = learner.rules_.schema.columns[0].name
    with pytest.raises(InputError, match=needed):
        learner.predict(table.drop(columns=needed))
