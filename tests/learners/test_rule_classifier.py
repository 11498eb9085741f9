"""`RuleClassifier`: what it learns, and how it is steered."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from gpurules import InputError, RuleClassifier, RuleSet
from gpurules.bench.corpora import generate
from tests.estimators.samples import matched, mixed_table, quiet
from tests.every_backend import every_backend, running_on
from tests.learners.planted import WANTED, plain, planted_text, spelled, terms_of, two_classes


@pytest.mark.parametrize("seed", range(3))
def test_planted_rules_come_back_with_nothing_after_them(seed):
    model = RuleClassifier().fit(*two_classes(seed))
    assert len(model.rules_) == 3
    assert set(spelled(rule for rule in model.rules_ if rule.label == "x")) == set(WANTED)
    texts, y = two_classes(seed + 10, noise=0)
    assert model.score(texts, y) > 0.995


def test_planted_rules_come_back_for_each_label():
    texts, truth, noise = planted_text(0)
    model = RuleClassifier().fit(texts, truth ^ noise)
    for label, wanted in enumerate(WANTED):
        assert wanted in spelled(rule for rule in model.rules_ if rule.label == label)
    assert (model.predict(texts) == truth).mean() > 0.995


def test_planted_rules_come_back_among_many_classes():
    corpus = generate(200_000, 5000, 4, mean_length=40, noise=0.02)
    rules = RuleClassifier().fit(corpus.to_scipy(), corpus.labels).rules_
    assert np.mean(rules.predict(corpus.to_scipy()) == corpus.labels) > 0.97


@quiet
@every_backend
@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"max_size": 12},
        {"forbid": ["x3"], "max_rules": 9, "initial_rules": "x5 AND NOT x6 => 1"},
    ],
)
def test_the_same_rules_on_every_backend(backend, multi_label, settings):
    corpus = generate(3000, 200, 3, mean_length=12, noise=0.1)
    X, rng = corpus.to_scipy(), np.random.default_rng(0)
    y = corpus.labels[:, None] == np.arange(3) if multi_label else corpus.labels
    weights = rng.choice([0, 0.3, 1, 2.5], len(y))
    expected = RuleClassifier(**settings, backend="numpy").fit(X, y, weights).rules_
    with running_on(backend) as on:
        assert RuleClassifier(**settings, **on).fit(X, y, weights).rules_ == expected
    assert len(expected) > 4


@every_backend
def test_the_same_size_is_chosen_on_every_backend(backend):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.integers(0, 4, 6000), "b": rng.choice(list("pqr"), 6000)})
    X["c"], X["d"] = rng.integers(0, 9, (2, 6000))
    y = rng.random(len(X)) < expit(X.a - 2 + (X.b == "p") * (X.c > 3))
    expected = RuleClassifier(max_conditions=1, backend="numpy").fit(X, y).rules_
    with running_on(backend) as on:
        assert RuleClassifier(max_conditions=1, **on).fit(X, y).rules_ == expected
    assert len(expected) > 3


@pytest.mark.parametrize("multi_label", [False, True])
def test_probabilities_are_calibrated(multi_label):
    rng = np.random.default_rng(0)
    X = rng.random((24_000, 12)) < 0.3
    chance = expit(X @ rng.normal(size=(12, 2)) * 1.2 - 0.5)
    y = rng.random(chance.shape) < chance
    y = y if multi_label else y[:, 0]
    model = RuleClassifier().fit(X[:4000], y[:4000])
    said = model.predict_proba(X[4000:])[:, 1]
    happened = y[4000:, 1] if multi_label else y[4000:]
    tenth = (said * 10).astype(int)
    assert np.abs(np.bincount(tenth, said - happened)).sum() / len(said) < 0.03


def test_points_are_small_whole_numbers_that_add_up_to_the_prediction():
    table, y = mixed_table(0, 400)
    model = RuleClassifier().fit(table, y)
    totals = pd.DataFrame({start.label: [start.points] * len(y) for start in model.rules_.defaults})
    for rule, rows in zip(model.rules_, matched(model.rules_, table), strict=True):
        assert isinstance(rule.points, int)
        assert 0 < rule.points < 50
        totals[rule.label] += rows * rule.points
    assert (totals.idxmax(axis=1) == model.predict(table)).all()


@quiet
def test_noise_gets_few_rules_unless_there_is_a_budget_for_them():
    texts, y = two_classes(0, n_rows=1500, noise=0.5)
    assert len(RuleClassifier().fit(texts, y).rules_) <= 2
    assert len(RuleClassifier(max_rules=40).fit(texts, y).rules_) == 40


def test_a_handful_of_documents_is_enough():
    texts, y = ["bike ride", "my bike", "honda engine", "new engine"], list("aabb")
    assert RuleClassifier().fit(texts, y).predict(["a bike", "an engine"]).tolist() == ["a", "b"]


def test_one_rule_is_enough_for_a_very_rare_class():
    X = np.random.default_rng(0).random((40_000, 3))
    y = X[:, 1] > 0.999
    assert (RuleClassifier(max_rules=1).fit(X, y).predict(X) == y).all()


@quiet
@pytest.mark.parametrize(("max_rules", "max_conditions"), [(1, 1), (2, 2), (7, 1), (30, 2)])
def test_caps_hold(max_rules, max_conditions):
    for X, y in (mixed_table(1, 400), two_classes(1, n_rows=800)):
        rules = RuleClassifier(max_rules, max_conditions).fit(X, y).rules_
        assert len(rules) <= max_rules
        assert all(len(rule.conditions) <= max_conditions for rule in rules)


def test_without_negation_nothing_speaks_against_a_label():
    texts, truth, _ = planted_text(0, n_rows=1000)
    rules = RuleClassifier(negation=False).fit(texts, truth).rules_
    assert {c.op for rule in rules for c in rule.conditions} == {"present"}
    assert min(rule.points for rule in rules) >= 1


def test_the_search_goes_round_what_is_forbidden():
    table, y = mixed_table(0, 400)
    assert "size" in terms_of(RuleClassifier().fit(table, y).rules_)
    rules = RuleClassifier(forbid=["size", "note"]).fit(table, y).rules_
    assert terms_of(rules) & {"size", "note", "copy of size"} == {"copy of size"}


def test_a_forbidden_word_is_forbidden_in_any_case_and_in_phrases():
    texts = ["red Bike lane", "red bike lane open", "red car lane", "car park"] * 10
    model = RuleClassifier(forbid="BIKE", ngrams=2).fit(texts, list("aabb") * 10)
    assert terms_of(model.rules_)
    assert not any("bike" in term for term in terms_of(model.rules_))


def test_a_forbidden_column_must_exist():
    table, y = mixed_table(0)
    with pytest.raises(InputError, match="no such column; did you mean 'colour'"):
        RuleClassifier(forbid=["color"]).fit(table.drop(columns="note"), y)


@pytest.mark.parametrize("form", ["text", "rule set", "rules", "path"])
@pytest.mark.parametrize("learner", [RuleClassifier, plain])
def test_initial_rules_come_first_and_decide(learner, form, tmp_path):
    text = "w0 AND w1 => other\nride AND bike AND NOT honda => x\nw2 AND w3 AND w4 => x"
    whole = RuleSet.parse(text + "\nOTHERWISE => other")
    (tmp_path / "mine.txt").write_text(text)
    initial = {"text": text, "rule set": whole, "rules": list(whole), "path": tmp_path / "mine.txt"}
    texts, y = two_classes(0)
    model = learner(initial_rules=initial[form]).fit(texts, y)
    assert [(r.conditions, r.label) for r in model.rules_[:3]] == [
        (r.conditions, r.label) for r in whole
    ]
    assert set(spelled(r for r in model.rules_[3:] if r.label == "x")[:2]) == set(WANTED[1:])
    rows = np.unique(whole.matches(texts).row)
    assert (model.predict(texts) == whole.predict(texts))[rows].all()
    assert RuleSet.parse(str(model.rules_)) == model.rules_


def test_initial_rules_keep_their_points_and_their_thresholds():
    table, y = mixed_table(0, 400)
    model = RuleClassifier(initial_rules="size > 4.321 AND colour != red => x +9").fit(table, y)
    first, rows = model.rules_[0], matched(model.rules_, table)[0]
    assert (first.conditions[0].value, first.points) == (4.321, 9)
    assert (first.covered, first.errors) == (rows.sum(), (y[rows] != "x").sum())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"initial_rules": "sise > 3 => x"}, "there is no column 'sise'"),
        ({"initial_rules": "size > 3 => w"}, "y has no such label; it has x, y, z"),
        ({"initial_rules": "colour > 3 => x"}, "does not suit the category column"),
        ({"initial_rules": "size > 3 => x\nsize >"}, "initial_rules: line 2"),
        ({"initial_rules": "note HAS the => x", "stop_words": "english"}, "stop word"),
        ({"initial_rules": 3}, "must be a RuleSet"),
        ({"initial_rules": "size > 3 => x +2", "voting": False}, "have points"),
        ({"initial_rules": ["size > 3 => x", "ok == True => y"], "max_rules": 1}, "max_rules is 1"),
        ({"forbid": [3]}, "forbid must be a list"),
        ({"min_precision": 90}, "from 0 to 1"),
    ],
)
def test_bad_steering_names_its_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        RuleClassifier(**settings).fit(*mixed_table(0))


@pytest.mark.parametrize("max_rules", [None, 10])
@pytest.mark.parametrize("most", [300_000, 10**6, 10**9])
def test_a_few_exceptions_among_very_many_rows_do_not_set_rules_against_each_other(max_rules, most):
    X, y = [[0], [0], [0], [1], [1]], [0, 1, 1, 0, 1]
    model = RuleClassifier(max_rules).fit(X, y, sample_weight=[most, 1, 2, 5000, 5000])
    assert model.predict_proba([[0], [1]])[:, 1] == pytest.approx([0, 0.5], abs=0.1)


@pytest.mark.parametrize(("n_common", "n_rare"), [(10_000, 5), (10**6, 20)])
def test_a_tiny_clean_class_beside_huge_ones_is_predicted(n_common, n_rare):
    words = ["aa", "bb", "cc"]
    rows, counts = [*words, "cc", "cc"], [n_common, n_common, n_rare - 3, 2, 1]
    model = RuleClassifier().fit(rows, rows, sample_weight=counts)
    assert model.predict(words).tolist() == words


def test_an_exact_xor_is_learned():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 50)
    assert RuleClassifier().fit(X, X[:, 0] ^ X[:, 1]).score(X, X[:, 0] ^ X[:, 1]) == 1


@pytest.mark.parametrize("points", [60, 100, 300])
def test_the_learner_corrects_an_initial_rule_with_many_points(points):
    X = np.random.default_rng(0).integers(0, 2, (2000, 4))
    model = RuleClassifier(initial_rules=f"x0 => 1 +{points}").fit(X, X[:, 0] & X[:, 1])
    assert model.score(X, X[:, 0] & X[:, 1]) == 1


@quiet
def test_balancing_the_classes_does_not_turn_noise_into_evidence():
    texts, _ = two_classes(0, n_rows=2000)
    y = np.random.default_rng(1).random(len(texts)) < 0.1
    assert len(RuleClassifier(class_weight="balanced").fit(texts, y).rules_) <= 10
