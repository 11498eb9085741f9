"""`RuleClassifier(voting=False)`."""

import numpy as np
import pytest

from gpurules import RuleClassifier, RuleSet
from tests.estimators.samples import mixed_table, quiet
from tests.learners.planted import WANTED, planted_text, spelled, terms_of, two_classes


@pytest.mark.parametrize("seed", range(3))
def test_planted_rules_come_back_first(seed):
    model = RuleClassifier(voting=False).fit(*two_classes(seed))
    assert set(spelled(rule for rule in model.rules_ if rule.label == "x")[:3]) == set(WANTED)
    assert len(model.rules_) <= 3
    texts, y = two_classes(seed + 10, noise=0)
    assert model.score(texts, y) > 0.995


def test_planted_rules_come_back_for_each_label():
    texts, truth, noise = planted_text(0)
    model = RuleClassifier(voting=False).fit(texts, truth ^ noise)
    for label, wanted in enumerate(WANTED):
        assert wanted in spelled(rule for rule in model.rules_ if rule.label == label)
    assert (model.predict(texts) == truth).mean() > 0.995


@quiet
def test_noise_gets_few_rules_unless_there_is_a_budget_for_them():
    texts, y = two_classes(0, n_rows=1500, noise=0.5)
    assert len(RuleClassifier(voting=False).fit(texts, y).rules_) <= 5
    assert len(RuleClassifier(max_rules=40, voting=False).fit(texts, y).rules_) == 40


@pytest.mark.parametrize(("max_rules", "max_conditions"), [(1, 1), (2, 2), (7, 1), (30, 2)])
def test_caps_hold(max_rules, max_conditions):
    for X, y in (mixed_table(1, 400), two_classes(1, n_rows=800)):
        rules = RuleClassifier(max_rules, max_conditions, voting=False).fit(X, y).rules_
        assert len(rules) <= max_rules
        assert all(len(rule.conditions) <= max_conditions for rule in rules)


def test_without_negation_nothing_speaks_against_a_label():
    texts, truth, _ = planted_text(0, n_rows=1000)
    rules = RuleClassifier(negation=False, voting=False).fit(texts, truth).rules_
    assert {c.op for rule in rules for c in rule.conditions} == {"present"}
    assert min(rule.points for rule in rules) >= 0


def test_the_search_goes_round_what_is_forbidden():
    table, y = mixed_table(0, 400)
    assert "size" in terms_of(RuleClassifier(voting=False).fit(table, y).rules_)
    rules = RuleClassifier(forbid=["size", "note"], voting=False).fit(table, y).rules_
    assert terms_of(rules) & {"size", "note", "copy of size"} == {"copy of size"}


@pytest.mark.parametrize("form", ["text", "rule set", "rules", "path"])
def test_initial_rules_come_first_and_decide(form, tmp_path):
    text = "w0 AND w1 => other\nride AND bike AND NOT honda => x\nw2 AND w3 AND w4 => x"
    whole = RuleSet.parse(text + "\nOTHERWISE => other")
    (tmp_path / "mine.txt").write_text(text)
    initial = {"text": text, "rule set": whole, "rules": list(whole), "path": tmp_path / "mine.txt"}
    texts, y = two_classes(0)
    model = RuleClassifier(initial_rules=initial[form], voting=False).fit(texts, y)
    assert [(r.conditions, r.label) for r in model.rules_[:3]] == [
        (r.conditions, r.label) for r in whole
    ]
    assert set(spelled(r for r in model.rules_[3:] if r.label == "x")[:2]) == set(WANTED[1:])
    rows = np.unique(whole.matches(texts).row)
    assert (model.predict(texts) == whole.predict(texts))[rows].all()
    assert RuleSet.parse(str(model.rules_)) == model.rules_


def test_an_exact_xor_is_learned():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 50)
    assert RuleClassifier(voting=False).fit(X, X[:, 0] ^ X[:, 1]).score(X, X[:, 0] ^ X[:, 1]) == 1
