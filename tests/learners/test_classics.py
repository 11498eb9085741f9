"""Known results of ZeroR, 1R, RIPPER, PART and the rules from trees."""

import numpy as np
import pandas as pd
import pytest

import gpurules
from benchmarks import datasets
from gpurules import (
    OneRClassifier,
    PartClassifier,
    RipperClassifier,
    TreeRulesClassifier,
    ZeroRClassifier,
)
from gpurules.learners.covering.ripper import Coding, Coverage
from gpurules.learners.trees import part
from gpurules.learners.trees.tree import estimated_errors
from gpurules.readers import read


@pytest.fixture(scope="module")
def mushrooms(data_dir):
    table = pd.read_csv(data_dir / "mushrooms.csv")
    return table.drop(columns="type"), table["type"]


def fitted(learner, name):
    table = datasets.table(name)
    return learner.fit(table.X, table.y).rules_


def weight_right(rules):
    return sum(rule.covered - rule.errors for rule in [*rules, *rules.defaults])


def test_zero_r_says_edible(mushrooms):
    learner = ZeroRClassifier().fit(*mushrooms)
    assert set(learner.predict(mushrooms[0])) == {"edible"}
    assert learner.predict_proba(mushrooms[0])[0] == pytest.approx([4209 / 8126, 3917 / 8126])


def test_one_r_gives_the_tutorials_summary(mushrooms):
    learner = OneRClassifier().fit(*mushrooms)
    assert {rule.conditions[0].feature for rule in learner.rules_} == {"odor"}
    assert weight_right(learner.rules_) == 8004
    summary = str(gpurules.evaluate(learner, *mushrooms)).split()
    assert {"(98.5229", "0.9704", "0.0148", "0.1215", "2.958", "24.323"} <= set(summary)


@pytest.mark.usefixtures("data_dir")
@pytest.mark.parametrize(
    ("name", "column", "right"),
    [
        ("iris", "petalwidth", 144),
        ("weather.numeric", "outlook", 10),
        ("contact-lenses", "tear-prod-rate", 17),
    ],
)
def test_one_r_fixtures(name, column, right):
    rules = fitted(OneRClassifier(), name)
    assert {c.feature for rule in rules for c in rule.conditions} == {column}
    assert weight_right(rules) == right
    if name == "iris":
        assert {c.value for rule in rules for c in rule.conditions} == {0.8, 1.75}


def test_the_prior_of_the_relative_errors_has_a_laplace_correction(data_dir):
    data = read(data_dir / "tables" / "contact-lenses.arff")
    summary = str(gpurules.evaluate(OneRClassifier().fit(data.X, data.y), data.X, data.y)).split()
    assert {"0.5", "0.1944", "0.441", "52.7933", "103.9561"} <= set(summary)


@pytest.mark.parametrize("seed", range(10))
def test_ripper_makes_no_error_on_mushrooms_with_8_to_10_rules(mushrooms, seed):
    learner = RipperClassifier(random_state=seed).fit(*mushrooms)
    assert learner.score(*mushrooms) == 1
    assert 8 <= len(learner.rules_) + 1 <= 10


def test_ripper_needs_negation_for_a_negated_concept():
    rng = np.random.default_rng(0)
    has = rng.random((300, 3)) < 0.5
    texts = [" ".join(np.array(["bike", "honda", "road"])[own]) for own in has]
    y = has[:, 0] & ~has[:, 1]
    (rule,) = RipperClassifier(negation=True).fit(texts, y).rules_
    assert {(c.feature, c.op) for c in rule.conditions} == {
        ("bike", "present"),
        ("honda", "absent"),
    }


def test_description_lengths():
    coding = Coding(116, 3916 / 8124)
    assert [coding.rule_bits(k) for k in range(4)] == pytest.approx(
        [0, 4.147220, 7.788167, 11.502273], abs=1e-6
    )
    outcomes = [Coverage(0, 0, 3916, 4208).with_rule(p, 0) for p in (0, 2160, 3916)]
    expected = [9596.155593, 5781.660614, 12.988152]
    assert [coding.data_bits(outcome) for outcome in outcomes] == pytest.approx(expected, abs=1e-6)
    assert Coding(1, 0.4).data_bits(Coverage(60, 10, 5, 25)) == pytest.approx(69.359070, abs=1e-6)


def test_estimated_errors():
    estimates = [estimated_errors(*leaf, 0.25) for leaf in [(6, 0), (16, 1), (14, 5)]]
    assert estimates == pytest.approx([1.237797, 2.475715, 6.761120], abs=1e-6)


def test_part_on_mushrooms(mushrooms):
    learner = PartClassifier().fit(*mushrooms)
    assert (len(learner.rules_) + 1, learner.score(*mushrooms)) == (13, 1)


@pytest.mark.usefixtures("data_dir")
@pytest.mark.parametrize(
    ("name", "count"), [("contact-lenses", 4), ("diabetes", 13), ("credit-g", 78)]
)
def test_part_finds_as_many_rules_as_weka(name, count, monkeypatch):
    monkeypatch.setattr(part, "RARE", 0)  # Weka's last leaf is always the default
    assert len(fitted(PartClassifier(max_bins=1000), name)) + 1 == count


@pytest.mark.usefixtures("data_dir")
def test_part_on_iris():
    rules = fitted(PartClassifier(), "iris")
    assert [(r.covered, r.errors) for r in [*rules, *rules.defaults]] == [(50, 0), (48, 1), (52, 3)]
    assert [str(c) for c in rules[1].conditions] == ["petalwidth <= 1.75", "petallength <= 4.95"]


def test_tree_rules_drop_the_conditions_that_only_the_tree_needed():
    X = np.random.default_rng(0).integers(0, 2, (400, 4)).astype(bool)
    y = (X[:, 0] & X[:, 1]) | (X[:, 2] & X[:, 3])
    rules = TreeRulesClassifier().fit(X, y).rules_
    found = {frozenset(c.feature for c in rule.conditions) for rule in rules if rule.label}
    assert found == {frozenset({"x0", "x1"}), frozenset({"x2", "x3"})}
    assert np.array_equal(rules.predict(X), y)


def test_a_tree_deeper_than_pythons_stack():
    texts = [f"word{k // 4}" for k in range(4400)] + [""] * 9000
    y = np.arange(len(texts)) < 4400
    assert TreeRulesClassifier(backend="numba").fit(texts, y).score(texts, y) == 1


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("repeats", [2, 3])
@pytest.mark.parametrize("related", [0, 0.25])
def test_one_r_does_not_memorise_rare_values(repeats, related, class_weight):
    rng = np.random.default_rng(0)
    customer = np.arange(1200) // repeats
    y = np.where(rng.random(1200) < related, customer % 2, rng.random(1200) < 0.5)
    signal = np.where(rng.random(1200) < 0.68, y, 1 - y)
    table = pd.DataFrame({"customer": [f"c{k}" for k in customer], "signal": signal})
    rules = OneRClassifier(class_weight=class_weight).fit(table, y).rules_
    assert {rule.conditions[0].feature for rule in rules} == {"signal"}


def test_one_r_takes_a_many_valued_column_that_does_predict():
    town = np.arange(300) // 3
    table = pd.DataFrame({"weak": town % 4 == 1, "town": [f"t{k}" for k in town]})
    assert OneRClassifier().fit(table, town % 2).score(table, town % 2) == 1


@pytest.mark.parametrize(
    "Learner", [ZeroRClassifier, OneRClassifier, RipperClassifier, PartClassifier]
)
@pytest.mark.parametrize("weight", [0.6, 1000])
def test_equal_weights_give_the_rules_of_none(Learner, weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3))
    y = X[:, 0] + rng.normal(size=150) > 0
    plain, weighted = (Learner().fit(X, y, w).rules_ for w in (None, np.full(150, weight)))
    assert [r.conditions for r in plain] == [r.conditions for r in weighted]
    assert weighted.class_totals == pytest.approx(np.bincount(y) * weight)


@pytest.mark.parametrize("Learner", [PartClassifier, TreeRulesClassifier])
@pytest.mark.parametrize("concept", ["u > 8", "u > 8 or v > 8", "u > 6 and v > 6", "c == 'k'"])
def test_a_row_of_new_gaps_does_not_get_the_rare_class(Learner, concept):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 10, (600, 2)), columns=["u", "v"])
    table["c"] = rng.choice(list("abk"), 600, p=[0.5, 0.4, 0.1])
    y = np.where(table.eval(concept), "rare", "usual")
    learner = Learner().fit(table, y)
    assert learner.score(table, y) == 1
    gaps = pd.DataFrame({"u": np.nan, "v": np.nan, "c": [None, "unseen"]})
    assert learner.predict(gaps).tolist() == ["usual", "usual"]


@pytest.mark.parametrize("Learner", [PartClassifier, TreeRulesClassifier])
@pytest.mark.parametrize("limit", [{}, {"max_conditions": 1}])
def test_rules_on_text_are_short_and_still_right(Learner, limit):
    texts = [f"word{k // 6}" for k in range(300)] + [""] * 700
    y = np.arange(1000) < 300
    learner = Learner(**limit).fit(texts, y)
    assert max(len(rule.conditions) for rule in learner.rules_) <= learner.max_conditions
    assert learner.score(texts, y) == 1


@pytest.mark.filterwarnings("ignore::gpurules.errors.RuleWarning")
@pytest.mark.parametrize("chances", [(0.1, 0.1), (0.25, 0.7), (0.02, 0.8)])
def test_tree_rules_give_probabilities_near_the_true_ones(chances):
    rng = np.random.default_rng(0)
    X = rng.random((4000, 1)) < 0.3
    y = rng.random(4000) < np.take(chances, X[:, 0])
    found = TreeRulesClassifier().fit(X, y).predict_proba([[False], [True]])[:, 1]
    assert found == pytest.approx(chances, abs=0.04)


def test_part_goes_on_when_the_first_terms_save_no_errors():
    texts = ["big"] * 300 + ["mixed"] * 200 + [""] * 200
    y = np.repeat([0, 1, 0, 1, 0], [300, 130, 70, 70, 130])
    learner = PartClassifier(max_conditions=1).fit(texts, y)
    assert learner.predict(["big", "mixed", ""]).tolist() == [0, 1, 0]
