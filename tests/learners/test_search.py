"""What the default learner's search finds: conjunctions, pairs, rare patterns and its size."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import log_loss

from gpurules import InputError, RuleClassifier
from gpurules.bench.corpora import generate
from gpurules.learners.additive import problem
from tests.estimators.samples import mixed_table, quiet
from tests.every_backend import every_backend, running_on
from tests.learners.planted import spelled, two_classes

pytestmark = quiet


def curved(seed, n_rows=2500):
    """The risk is smooth, and has interactions."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, rng.random(n_rows) < expit(2 * X[:, 0] * X[:, 1] + X[:, 2] ** 2 - 1 + X[:, 3])


@settings(max_examples=8)
@given(st.integers(0, 999), st.lists(st.booleans(), min_size=1, max_size=3), st.booleans())
def test_one_rule_with_negation_is_found_under_either_budget(seed, are_lacked, by_rules):
    rng = np.random.default_rng(seed)
    has, lacked = rng.random((3000, 40)) < np.r_[[0.5] * 6, [0.05] * 34], [False, *are_lacked]
    y = (has[:, : len(lacked)] != lacked).all(axis=1)
    budget = {"max_rules": 1} if by_rules else {"max_size": len(lacked)}
    X = scipy.sparse.csr_array(has)
    assert RuleClassifier(**budget).fit(X, y ^ (rng.random(3000) < 0.01)).score(X, y) == 1


@pytest.mark.parametrize(("n_classes", "seed"), [(10, 3), (20, 7)])
def test_a_budget_of_rules_is_filled_with_the_planted_ones(n_classes, seed):
    corpus = generate(3 * 10**6, 50_000, n_classes, noise=0.01, seed=seed)
    rules = RuleClassifier(3 * n_classes).fit(corpus.to_scipy(), corpus.labels).rules_
    planted = {frozenset([f"x{a}", f"x{b}", f"NOT x{c}"]) for a, b, c in np.vstack(corpus.planted)}
    assert set(spelled(rules)) == planted


@pytest.mark.parametrize("form", ["flags", "numbers", "text", "many classes"])
def test_an_exclusive_or_is_found_among_many_columns(form):
    numbers = np.random.default_rng(0).normal(size=(3000, 150))
    flags = numbers > 0
    y = (flags[:, 17] ^ flags[:, 140]) + 2 * flags[:, 3] * (form == "many classes")
    texts = [" ".join(f"w{k}x" for k in np.flatnonzero(row)) for row in flags]
    X = {"numbers": numbers, "text": texts}.get(form, flags)
    model = RuleClassifier(ngrams=1, prefixes=False).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.97


@every_backend
def test_the_screen_and_the_sample_give_the_same_rules_on_every_backend(backend, monkeypatch):
    monkeypatch.setattr(problem, "SAMPLED_MINORITY", 300)
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (2600, 30))
    y = X[:, 4] ^ X[:, 21] ^ (rng.random(len(X)) < 0.1)
    expected = RuleClassifier(max_size=6, backend="numpy").fit(X, y).rules_
    with running_on(backend) as on:
        assert RuleClassifier(max_size=6, **on).fit(X, y).rules_ == expected
    assert np.mean(expected.predict(X) == y) > 0.85


@pytest.mark.parametrize("budget", [{}, {"max_size": 20}, {"max_rules": 2}])
@pytest.mark.parametrize("form", ["flag", "category", "extreme value"])
def test_a_rare_certain_pattern_survives_the_sample(form, budget, monkeypatch):
    monkeypatch.setattr(problem, "SAMPLED_MINORITY", 500)
    monkeypatch.setattr(problem, "SAMPLED_A_CONDITION", 1)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((60_000, 3)) < 0.5, columns=list("abc"))
    is_rare = ~X.a & (rng.random(len(X)) < 0.001)
    y = is_rare | (rng.random(len(X)) < np.where(X.a, 0.9, 0.1))
    X["sign"] = {
        "flag": is_rare,
        "category": np.where(is_rare, "z", rng.choice(list("pqr"), len(X))),
        "extreme value": rng.normal(size=len(X)) + 20 * is_rare,
    }[form]
    assert RuleClassifier(**budget).fit(X, y).predict(X[is_rare]).all()


@pytest.mark.parametrize("seed", range(2))
def test_a_budget_is_spent_and_a_larger_one_fits_better(seed):
    X, y = curved(seed)
    budgets = [2, 6, 15, 40, 100, 200]
    models = [RuleClassifier(max_size=budget).fit(X, y) for budget in budgets]
    assert (np.diff([log_loss(y, model.predict_proba(X)) for model in models]) < 0).all()
    assert (np.array([model.rules_.size for model in models]) >= 0.9 * np.array(budgets)).all()


def test_the_seed_does_not_change_the_model():
    for X, y in (curved(0), two_classes(0, n_rows=1000)):
        assert RuleClassifier().fit(X, y).rules_ == RuleClassifier(random_state=5).fit(X, y).rules_


@pytest.mark.parametrize("n_columns", [20, 250])
def test_flags_of_noise_seldom_get_a_rule(n_columns):
    sizes = []
    for seed in range(8):
        X = np.random.default_rng(seed).random((1500, n_columns + 1)) < 0.5
        sizes.append(RuleClassifier().fit(X[:, 1:], X[:, 0]).rules_.size)
    assert np.median(sizes) <= 1


def test_lines_that_repeat_are_learned_down_to_the_rarest():
    rng = np.random.default_rng(0)
    names, labels = (
        ["".join(rng.choice(list("abcdefgh"), 8)) for _ in range(300)],
        rng.integers(0, 4, 300),
    )
    shares = 1 / np.arange(1, 301)
    seen, new = rng.choice(300, (2, 3000), p=shares / shares.sum())
    model = RuleClassifier().fit([f"paid to {names[k]}" for k in seen], labels[seen])
    assert model.score([f"paid to {names[k]}" for k in new], labels[new]) > 0.95


@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from([2, 15, 60]), st.booleans(), st.booleans())
def test_every_rule_covers_and_leaves_out_min_rows(seed, min_rows, is_text, is_sampled):
    X, y = two_classes(seed, n_rows=1500) if is_text else mixed_table(seed, 1500)
    with pytest.MonkeyPatch.context() as patch:
        if is_sampled:
            for name in ("SAMPLED_MINORITY", "SAMPLED_A_CONDITION", "SAMPLED_AN_OUTPUT"):
                patch.setattr(problem, name, 2)
        rules = RuleClassifier(min_rows=min_rows, max_size=30).fit(X, y).rules_
    assert len(rules)
    for rule in rules:
        assert rule.covered >= min_rows
        for negation in (condition for condition in rule.conditions if condition.negated):
            rest = tuple(condition for condition in rule.conditions if condition is not negation)
            n_rows = len(y)
            if rest:
                wider = replace(rule, conditions=rest)
                n_rows = len(replace(rules, rules=(wider,), checksums="").matches(X).row)
            assert n_rows - rule.covered >= min_rows


@pytest.mark.parametrize("min_rows", [0, 2.5, None])
def test_min_rows_must_be_a_count(min_rows):
    with pytest.raises(InputError, match="min_rows"):
        RuleClassifier(min_rows=min_rows).fit(*curved(0, 50))


@pytest.mark.parametrize(("n_classes", "n_each"), [(10, 4), (30, 5)])
def test_many_classes_of_a_few_rows_each_get_rules(n_classes, n_each):
    y = np.repeat(np.arange(n_classes), n_each)
    X = 10 * np.eye(n_classes)[y] + np.random.default_rng(0).random((len(y), n_classes))
    assert RuleClassifier().fit(X, y).score(X, y) > 0.9
