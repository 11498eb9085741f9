"""`RuleClassifier`: what it learns, and how it is steered."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from gpurules import InputError, RuleClassifier, RuleSet, RuleWarning
from gpurules.bench.corpora import generate
from tests.estimators.samples import matched, mixed_table, quiet
from tests.every_backend import every_backend, running_on

either_way = pytest.mark.parametrize("voting", [True, False])
PLANTED = [("bike", "ride", "honda"), ("orbit", "launch", "game"), ("goal", "ice", "cream")]


def planted_text(seed, n_rows=3000, noise=0.02):
    """Documents among a thousand other words, and whether each satisfies each planted rule."""
    rng = np.random.default_rng(seed)
    words = np.array([*np.ravel(PLANTED), *[f"w{k}" for k in range(1000)]])
    shares = np.concatenate([np.full(9, 0.3), np.minimum(0.3, 3 / np.arange(5, 1005))])
    has = rng.random((n_rows, len(words))) < shares
    truth = has[:, 0:9:3] & has[:, 1:9:3] & ~has[:, 2:9:3]
    return [" ".join(words[own]) for own in has], truth, rng.random(truth.shape) < noise


def two_classes(seed, **settings):
    texts, truth, noise = planted_text(seed, **settings)
    return texts, np.where(truth.any(axis=1) ^ noise[:, 0], "x", "other")


def spelled(rules):
    return [frozenset(map(str, rule.conditions)) for rule in rules]


def terms_of(rules):
    return {c.column or c.feature for rule in rules for c in rule.conditions}


WANTED = [frozenset([a, b, f"NOT {c}"]) for a, b, c in PLANTED]


@either_way
@pytest.mark.parametrize("seed", range(3))
def test_planted_rules_come_back_first(seed, voting):
    model = RuleClassifier(voting=voting).fit(*two_classes(seed))
    assert set(spelled(rule for rule in model.rules_ if rule.label == "x")[:3]) == set(WANTED)
    assert len(model.rules_) <= (10 if voting else 3)
    texts, y = two_classes(seed + 10, noise=0)
    assert model.score(texts, y) > 0.995


@either_way
def test_planted_rules_come_back_for_each_label(voting):
    texts, truth, noise = planted_text(0)
    model = RuleClassifier(voting=voting).fit(texts, truth ^ noise)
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
        {},
        {"voting": False, "max_rules": 12},
        {"min_precision": 0.8, "forbid": ["x3"], "max_rules": 9},
    ],
)
def test_the_same_rules_on_every_backend(backend, multi_label, settings):
    corpus = generate(3000, 200, 3, mean_length=12, noise=0.1)
    X, rng = corpus.to_scipy(), np.random.default_rng(0)
    y = corpus.labels[:, None] == np.arange(3) if multi_label else corpus.labels
    weights = rng.choice([0, 0.3, 1, 2.5], len(y))
    settings = settings | {"initial_rules": "x5 AND NOT x6 => 1"} if settings else settings
    expected = RuleClassifier(**settings, backend="numpy").fit(X, y, weights).rules_
    with running_on(backend) as on:
        assert RuleClassifier(**settings, **on).fit(X, y, weights).rules_ == expected
    assert len(expected) > 4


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
@either_way
def test_noise_gets_few_rules_unless_there_is_a_budget_for_them(voting):
    texts, y = two_classes(0, n_rows=1500, noise=0.5)
    assert len(RuleClassifier(voting=voting).fit(texts, y).rules_) <= 5
    assert len(RuleClassifier(max_rules=40, voting=voting).fit(texts, y).rules_) == 40


def test_a_handful_of_documents_is_enough():
    texts, y = ["bike ride", "my bike", "honda engine", "new engine"], list("aabb")
    assert RuleClassifier().fit(texts, y).predict(["a bike", "an engine"]).tolist() == ["a", "b"]


def test_one_rule_is_enough_for_a_very_rare_class():
    X = np.random.default_rng(0).random((40_000, 3))
    y = X[:, 1] > 0.999
    assert (RuleClassifier(max_rules=1).fit(X, y).predict(X) == y).all()


@either_way
@pytest.mark.parametrize(("max_rules", "max_conditions"), [(1, 1), (2, 2), (7, 1), (30, 2)])
def test_caps_hold(voting, max_rules, max_conditions):
    for X, y in (mixed_table(1, 400), two_classes(1, n_rows=800)):
        rules = RuleClassifier(max_rules, max_conditions, voting=voting).fit(X, y).rules_
        assert len(rules) <= max_rules
        assert all(len(rule.conditions) <= max_conditions for rule in rules)


@either_way
def test_without_negation_nothing_speaks_against_a_label(voting):
    texts, truth, _ = planted_text(0, n_rows=1000)
    rules = RuleClassifier(negation=False, voting=voting).fit(texts, truth).rules_
    assert {c.op for rule in rules for c in rule.conditions} == {"present"}
    assert min(rule.points for rule in rules) >= voting


@either_way
def test_the_search_goes_round_what_is_forbidden(voting):
    table, y = mixed_table(0, 400)
    assert "size" in terms_of(RuleClassifier(voting=voting).fit(table, y).rules_)
    rules = RuleClassifier(forbid=["size", "note"], voting=voting).fit(table, y).rules_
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


@either_way
@pytest.mark.parametrize("form", ["text", "rule set", "rules", "path"])
def test_initial_rules_come_first_and_decide(voting, form, tmp_path):
    text = "w0 AND w1 => other\nride AND bike AND NOT honda => x\nw2 AND w3 AND w4 => x"
    whole = RuleSet.parse(text + "\nOTHERWISE => other")
    (tmp_path / "mine.txt").write_text(text)
    initial = {"text": text, "rule set": whole, "rules": list(whole), "path": tmp_path / "mine.txt"}
    texts, y = two_classes(0)
    model = RuleClassifier(initial_rules=initial[form], voting=voting).fit(texts, y)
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
        ({"initial_rules": "note HAS the => x"}, "stop word"),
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


def graded(seed, n_rows):
    """Two scores, each of which makes its own class more likely than the class 0."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 20, (n_rows, 2))
    logits = np.column_stack([np.zeros(n_rows), (X - 14) * 0.8])
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


@either_way
@pytest.mark.parametrize("form", ["two", "many", "multi-label"])
def test_min_precision_holds_on_new_rows_and_costs_only_recall(voting, form):
    def in_form(X, y):
        return X, {"two": y == 1, "many": y, "multi-label": y[:, None] == [1, 2]}[form]

    X, y = graded(1, 20_000)
    recalls = []
    for target in (0.8, 0.9):
        model = RuleClassifier(min_precision=target, voting=voting).fit(*in_form(*graded(0, 8000)))
        assert min(model.held_out_precision_.values()) >= target
        given = model.predict(X)[:, 0] == 1 if form == "multi-label" else model.predict(X) == 1
        assert np.mean(y[given] == 1) >= target - 0.03
        recalls.append(np.mean(given[y == 1]))
    assert recalls[0] > recalls[1] > 0.2


@either_way
def test_a_precision_that_cannot_be_met_is_reported(voting):
    texts, y = two_classes(0, noise=0.2)
    with pytest.warns(RuleWarning, match=r"min_precision=0.99 cannot be met.*: x reaches 0\.[789]"):
        model = RuleClassifier(min_precision=0.99, voting=voting, max_rules=3).fit(texts, y)
    assert model.held_out_precision_["x"] < 0.99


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


@either_way
def test_an_exact_xor_is_learned(voting):
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 50)
    assert RuleClassifier(voting=voting).fit(X, X[:, 0] ^ X[:, 1]).score(X, X[:, 0] ^ X[:, 1]) == 1


@pytest.mark.parametrize("points", [60, 100, 300])
def test_the_learner_corrects_an_initial_rule_with_many_points(points):
    X = np.random.default_rng(0).integers(0, 2, (2000, 4))
    model = RuleClassifier(initial_rules=f"x0 => 1 +{points}").fit(X, X[:, 0] & X[:, 1])
    assert model.score(X, X[:, 0] & X[:, 1]) == 1


@pytest.mark.parametrize("labels", [("No", "Yes"), ("false", "true"), (-1, 1), (0.0, 1.0)])
def test_min_precision_is_that_of_yes_even_where_it_is_the_majority(labels):
    X, y = graded(0, 2000)
    model = RuleClassifier(min_precision=0.8).fit(X, np.where(y == 1, *labels))
    assert list(model.held_out_precision_) == [labels[1]]


@quiet
def test_balancing_the_classes_does_not_turn_noise_into_evidence():
    texts, _ = two_classes(0, n_rows=2000)
    y = np.random.default_rng(1).random(len(texts)) < 0.1
    assert len(RuleClassifier(class_weight="balanced").fit(texts, y).rules_) <= 10
