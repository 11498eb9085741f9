"""Drift, the warnings of prediction, and what a model keeps for them."""

import json
import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpurules
from gpurules import InputError, RuleSet, RuleWarning, drift
from tests.every_backend import every_backend, running_on

OWN, OTHER = "Policy Holder", "Third Party"
TEXT = f'fault == "{OWN}" AND age <= 40 => yes +3\nmake IN {{Audi, Saab}} => yes +1\nSTART => no +4'


def claims(seed, n_rows=2000):
    rng = np.random.default_rng(seed)
    makes = rng.choice(["Ford", "Audi", "Saab"], n_rows, p=[0.7, 0.298, 0.002])
    age = np.where(rng.random(n_rows) < 0.05, np.nan, rng.integers(18, 80, n_rows))
    X = pl.DataFrame({"fault": rng.choice([OWN, OTHER], n_rows), "make": makes, "age": age})
    is_risky = (X["fault"] == OWN).to_numpy() & (age <= 40) & (makes != "Audi")
    return X, np.where(rng.random(n_rows) < np.where(is_risky, 0.8, 0.01), "yes", "no")


@cache
def counted():
    return RuleSet.parse(TEXT).recount(*claims(0))


def kinds(found):
    """Of the causes, which leaves out what follows for the predictions."""
    return {(c.kind, c.subject) for c in found.drifted if c.kind not in ("score", "label")}


def respelled(X, new):
    return X.with_columns(pl.col("fault").replace(OWN, new))


@settings(max_examples=25)
@given(seed=st.integers(1, 10**6), n_rows=st.sampled_from([1, 30, 300, 3000]))
def test_rows_like_those_of_training_raise_no_alarm(seed, n_rows):
    X, _ = claims(seed, n_rows)
    assert not drift(counted(), X)
    with warnings.catch_warnings(action="error"):
        counted().predict(X)


def test_a_respelled_category_is_named_with_the_rule_that_it_silences():
    found = drift(counted(), respelled(claims(1)[0], "PH"))
    rule = f'fault == "{OWN}" AND age <= 40'
    assert kinds(found) == {("vanished", "fault"), ("unseen", "fault"), ("rule", rule)}
    assert 'the nearest spelling is "PH"' in str(found)
    assert json.loads(json.dumps(found.to_dict()))["drifted"] is True


def test_more_missing_values_and_a_change_of_unit():
    X, _ = claims(1)
    gaps = X.with_columns(age=pl.when(pl.int_range(pl.len()) % 5 > 0).then("age"))
    assert kinds(drift(counted(), gaps)) == {("missing", "age")}
    assert not drift(counted(), gaps, factor=10)
    in_months = drift(counted(), X.with_columns(pl.col("age") * 12))
    assert [(one.kind, one.now) for one in in_months.drifted][-1] == ("rule", 0)


@pytest.mark.parametrize("printed", [False, True])
def test_prediction_warns_of_what_has_vanished(printed):
    rules, (X, y) = RuleSet.parse(str(counted())) if printed else counted(), claims(1)
    for apply in (rules.predict, rules.predict_proba, lambda X: gpurules.evaluate(rules, X, y)):
        with pytest.warns(RuleWarning, match=f'"{OWN}" in "fault".*is "Policyholders"'):
            apply(respelled(X, "Policyholders"))
        with pytest.warns(RuleWarning, match='no row has a value in "age"'):
            apply(X.with_columns(age=None))
    with pytest.warns(RuleWarning, match='is "policy_holder"'):
        rules.predict(respelled(X[:9], "policy_holder"))
    with warnings.catch_warnings(action="error"):
        rules.predict(X.filter(pl.col("make") != "Saab"))  # too rare to be missed
        rules.predict(X.filter(pl.col("fault") == OTHER)[:100])


def test_a_slip_of_the_pen_and_empty_documents_are_reported():
    with pytest.warns(RuleWarning, match='"Adui" in "make".*is "Audi"'):
        RuleSet.parse("make != Adui => a\nOTHERWISE => b").predict(claims(1)[0])
    with pytest.warns(RuleWarning, match="no row has a value"):
        RuleSet.parse("bike => a\nOTHERWISE => b").predict([None, ""] * 100)
    with pytest.warns(RuleWarning, match='initial_rules: .*"Adui".*is "Audi"'):
        gpurules.RuleClassifier(initial_rules="make == Adui => yes").fit(*claims(0, 200))


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(
    "learner", ["RuleClassifier", "RipperClassifier", "NegationRuleClassifier"]
)
def test_a_fit_keeps_the_true_shares_of_training(learner, class_weight, tmp_path):
    X, y = claims(0, 600)
    fitted = getattr(gpurules, learner)(backend="numpy", class_weight=class_weight).fit(X, y)
    fitted.rules_.save(tmp_path / "model.json")
    loaded = gpurules.load(tmp_path / "model.json")
    assert loaded.profile == fitted.rules_.profile
    found = drift(loaded, X)
    assert {one.kind for one in found.comparisons} - {"score"} == {
        "rule",
        "missing",
        "unseen",
        "label",
    }
    assert [c.training for c in found.comparisons] == pytest.approx(
        [c.now for c in found.comparisons], abs=1e-5
    )
    assert ("unseen", "fault") in kinds(drift(fitted, respelled(X, "PH")))


def test_documents_with_several_labels():
    notes, tags = ["red bike", "red wine", "old bike", "old wine"], [["r", "b"], ["r"], ["b"], []]
    fitted = gpurules.NegationRuleClassifier(backend="numpy").fit(notes * 50, tags * 50)
    assert not drift(fitted, notes * 50)
    assert ("rule", "bike") in kinds(drift(fitted, ["red bicycle", "old wine"] * 100))


def test_the_model_names_no_value_that_its_rules_do_not(tmp_path):
    X = pl.DataFrame({"doctor": ["Ames"] * 50 + ["Brandt"] * 49 + ["Czerny"]})
    rules = RuleSet.parse("doctor == Ames => a\nOTHERWISE => b").recount(X, list("ab" * 50))
    rules.save(tmp_path / "model.json")
    assert "Brandt" not in (tmp_path / "model.json").read_text()
    profile = rules.profile.columns["doctor"]
    assert (sorted(profile.categories.values()), profile.rare) == ([0.49, 0.5], 0.01)


def test_what_cannot_be_compared_is_refused():
    X, _ = claims(1, 50)
    with pytest.raises(InputError, match="run recount"):
        drift(RuleSet.parse(TEXT), X)
    with pytest.raises(InputError, match="no rows"):
        drift(counted(), X[:0])
    with pytest.raises(InputError, match="factor"):
        drift(counted(), X, factor=0.5)


def risks(seed, n_rows, shift=0.0):
    """Each column moves too little for its rules to drift, and all of them move the same way."""
    rng = np.random.default_rng(seed)
    X = rng.normal(shift, size=(n_rows, 5))
    return X, X.sum(axis=1) + rng.logistic(size=n_rows)


LEARNERS = {
    "two classes": ({"positive": "bad"}, lambda z: np.where(z > 0.5, "bad", "good")),
    "weighted": ({"class_weight": "balanced"}, lambda z: z > 2),
    "three classes": ({}, lambda z: np.digitize(z, [-1, 1])),
    "abstaining": ({"abstain": 9, "min_precision": 0.8}, lambda z: np.digitize(z, [-1, 1])),
    "several labels": ({}, lambda z: np.c_[z > 0, z > 2]),
    "given rules": ({"initial_rules": "x0 > 1.2345 => true"}, lambda z: z > 0),
    "plain": ({"voting": False}, lambda z: z > 0),
}


@pytest.mark.filterwarnings("ignore::gpurules.RuleWarning")
@pytest.mark.parametrize("learner", LEARNERS)
def test_the_score_and_the_labels_drift_though_no_rule_does(learner):
    (options, labels), (X, z) = LEARNERS[learner], risks(0, 3000)
    rules = (
        gpurules.RuleClassifier(backend="numpy", max_size=20, **options).fit(X, labels(z)).rules_
    )
    fitted, recounted = rules.profile.score, rules.recount(X, labels(z)).profile.score
    assert fitted.labels == pytest.approx(recounted.labels, abs=1e-5)
    if learner != "given rules":  # A fit counts all the scores of a rule that decides as one.
        assert np.allclose(fitted.scores, recounted.scores, atol=1e-5)
    for n_rows in (1, 20, 500, 50_000):
        assert not drift(rules, risks(n_rows, n_rows)[0])
    found = drift(rules, risks(1, 5000, shift=0.22)[0])
    assert "label" in {one.kind for one in found.drifted}


def test_many_rules_for_few_rows_widen_the_limit_on_the_score():
    def has_drifted(n_training, power):
        X = np.linspace(0, 1, n_training)[:, None]
        rules = RuleSet.parse(
            "".join(f"x0 > {n / 50} => 1 +1\n" for n in range(50)) + "classes: 0, 1"
        )
        found = drift(
            rules.recount(X, np.arange(n_training) % 2), np.linspace(0, 1, 2000)[:, None] ** power
        )
        return any(comparison.kind == "score" for comparison in found.drifted)

    assert [has_drifted(200, 0.5), has_drifted(200, 0.25), has_drifted(2000, 0.5)] == [0, 1, 1]


def test_the_stability_index_is_that_of_the_printed_bands():
    (X, z), later = risks(0, 3000), risks(1, 5000, shift=-0.2)[0]
    model = gpurules.RuleClassifier(backend="numpy", max_size=20)
    rules = replace(model.fit(X, np.where(z > 0, "bad", "good")).rules_, positive="bad")
    found = drift(rules, later)
    training, now = np.array([(band.training, band.now) for band in found.bands]).T
    assert found.psi == pytest.approx((now - training) @ np.log(now / training))
    assert f"Population stability index of the score: {found.psi:.3f}" in str(found)
    (score,) = (one for one in found.drifted if one.kind == "score")
    words, cut = score.subject.rsplit(" ", 1)
    assert words == "probability of bad below"
    assert score.now == pytest.approx((rules.predict_proba(later)[:, 0] < float(cut)).mean())
    assert not drift(rules, later, factor=5)


def test_a_new_threshold_is_no_drift_and_new_points_are_not_compared():
    X, z = risks(0, 3000)
    rules = gpurules.RuleClassifier(backend="numpy", max_size=20).fit(X, z > 0).rules_
    (label,) = (c for c in drift(rules.with_threshold(0.2), X).comparisons if c.kind == "label")
    assert label.training == pytest.approx(label.now, abs=1e-4)
    edited = replace(rules, rules=(replace(rules[0], points=50), *rules[1:]))
    assert "The predictions are not compared" in str(drift(edited, X))


@every_backend
def test_every_backend_counts_the_same_scores(backend):
    X, z = risks(0, 300)
    fit = gpurules.RuleClassifier(backend="numpy", max_size=4).fit
    with running_on(backend) as settings:
        found = gpurules.RuleClassifier(max_size=4, **settings).fit(X, np.digitize(z, [-1, 1]))
    assert found.rules_.profile == fit(X, np.digitize(z, [-1, 1])).rules_.profile


@pytest.mark.parametrize("n_rows", [2000, 40_000])
def test_a_regression_drifts_by_its_predictions(n_rows):
    X, z = risks(0, n_rows)
    X[:20, 0], z[:20] = 9, 3000  # One amount dwarfs the range of the other predictions.
    rules = gpurules.RuleRegressor(backend="numpy", max_size=20).fit(X, z).rules_
    found = drift(rules, X)
    assert len(found.bands) == len(drift(rules.recount(X, z), X).bands) > 3
    assert found.psi < 0.002
    assert not any(drift(rules, risks(n, n)[0]).drifted[:1] for n in (1, 20, 500))
    assert "score" in {one.kind for one in drift(rules, risks(1, 5000, shift=0.22)[0]).drifted}
