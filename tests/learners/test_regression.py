"""`RuleRegressor`: what it finds, how it is steered, and what a target may be like."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurules import InputError, RuleClassifier, RuleRegressor, RuleSet, RuleWarning, evaluate
from gpurules.learners.additive import problem
from tests.every_backend import every_backend, running_on

seeds, few = st.integers(0, 2**32), settings(max_examples=8)


def prices(n_rows=600, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.random(n_rows).round(2),
            "age": rng.integers(0, 40, n_rows),
            "town": rng.choice(["Ayr", "Bath", "Cork"], n_rows),
            "junk": rng.normal(size=n_rows),
        }
    )
    y = 100 + 20 * (X["size"] > 0.5) - 7.5 * ((X.age > 20) & (X.town == "Bath"))
    return X, y.to_numpy() + noise * rng.normal(size=n_rows)


def reviews(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    words = np.array(["superb", "dull", *(f"w{k}" for k in range(150))])
    has = rng.random((n_rows, len(words))) < np.r_[0.3, 0.3, [0.05] * 150]
    y = 3 + 1.5 * has[:, 0] - has[:, 1] + 0.3 * rng.normal(size=n_rows)
    return [" ".join(rng.permutation(words[row])) for row in has], y


def fit(X, y, weights=None, **options):
    return RuleRegressor(**{"backend": "numpy"} | options).fit(X, y, weights).rules_


def conditions(rules):
    return [" AND ".join(sorted(map(str, rule.conditions))) for rule in rules]


def test_exact_steps_are_found_exactly():
    X, y = prices(noise=0)
    rules = fit(X, y)
    assert rules.size == 3
    assert rules.predict(X).tolist() == y.tolist()
    assert RuleSet.parse(str(rules)).predict(X).tolist() == y.tolist()


@few
@given(seed=seeds)
def test_amounts_are_near_the_truth_and_have_few_digits(seed):
    rules, (X, truth) = fit(*prices(seed=seed)), prices(noise=0, seed=1)
    assert rules.size <= 6
    assert rules.scale >= 0.01
    assert np.mean((rules.predict(X) - truth) ** 2) < 0.5


def test_text():
    rules = fit(*reviews(), prefixes=False)
    assert {str(rule.conditions[0]): round(2 * rule.amount) for rule in rules} == {
        "superb": 3,
        "dull": -2,
    }


@pytest.mark.parametrize("n_rows", [40, 1000])
@pytest.mark.parametrize("shape", ["normal", "exponential"])
def test_noise_gets_next_to_no_rules(n_rows, shape):
    sizes = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        with warnings.catch_warnings(action="ignore", category=RuleWarning):
            sizes.append(fit(rng.random((n_rows, 8)), getattr(rng, shape)(size=n_rows)).size)
    assert np.mean(sizes) <= 3


@few
@given(
    seed=seeds,
    shift=st.sampled_from([0, -37.25, 1e6]),
    factor=st.sampled_from([1e-12, 0.3, 7, 1e40, -1]),
)
def test_shifting_or_scaling_the_target_changes_only_the_amounts(seed, shift, factor):
    X, y = prices(300, noise=4, seed=seed)
    plain, moved = fit(X, y, max_size=12), fit(X, (y + shift) * factor, max_size=12)
    assert conditions(moved) == conditions(plain)
    assert moved.predict(X) / factor - shift == pytest.approx(plain.predict(X), abs=1)


@every_backend
@pytest.mark.parametrize("data", [prices, reviews])
def test_every_backend_gives_the_same_rules(backend, data, monkeypatch):
    for name in ("SAMPLED_A_CONDITION", "SAMPLED_AN_OUTPUT"):
        monkeypatch.setattr(problem, name, 0.01)
    monkeypatch.setattr(problem, "SAMPLED_MINORITY", 50)
    X, y = data(240)
    weights = np.random.default_rng(0).uniform(0.5, 1, len(y)) if data is reviews else None
    with running_on(backend) as on:
        rules = fit(X, y, weights, max_size=6, **on)
    assert len(rules) > 1
    expected = fit(X, y, weights, max_size=6)
    assert (str(rules), rules.profile) == (str(expected), expected.profile)


@few
@given(seed=seeds, huge=st.sampled_from([1e7, -1e15, 1e299]), n_huge=st.sampled_from([1, 3, 20]))
def test_huge_values_by_chance_leave_the_other_rows_as_they_were(seed, huge, n_huge):
    X, y = prices(seed=seed)
    y[:n_huge] = huge
    with pytest.warns(RuleWarning, match=f"left out {n_huge} rows? whose y is huge"):
        rules = fit(X, y)
    assert np.mean((rules.predict(X) - y)[n_huge:] ** 2) < 1.5


@pytest.mark.parametrize(("n_rows", "n_huge"), [(18, 1), (600, 1), (600, 8)])
@pytest.mark.parametrize("huge", [400, -2000, 1e12])
def test_a_few_strays_neither_drown_the_rules_nor_get_any(n_rows, n_huge, huge):
    X, y = prices(n_rows)
    clean = fit(X[n_huge:], y[n_huge:])
    y[:n_huge] = huge
    for refit in (lambda: fit(X, y), lambda: clean.recount(X, y, points=True)):
        with pytest.warns(RuleWarning, match=f"left out {n_huge} rows? whose y is huge") as caught:
            rules = refit()
        assert caught[0].filename == __file__
        assert np.mean((rules.predict(X) - clean.predict(X)) ** 2) < 1


@pytest.mark.parametrize("huge", [1e16, -1e200])
def test_no_amount_rounds_the_others_to_nothing(huge):
    X, y = prices()
    X.loc[:5, "town"], y[:6] = "Monaco", 1e7
    milder, y[:6] = fit(X, y), huge
    for refit in (lambda: fit(X, y), lambda: milder.recount(X, y, points=True)):
        with pytest.warns(RuleWarning, match="left out 6 rows.*round the others to nothing"):
            assert np.mean((refit().predict(X) - y)[6:] ** 2) < 1.5


@pytest.mark.parametrize("huge", [1e7, -1e12])
def test_huge_values_that_a_rule_tells_apart_are_predicted(huge):
    X, y = prices()
    X.loc[:5, "town"], y[:6] = "Monaco", huge * np.linspace(0.99, 1.01, 6)
    rules = fit(X, y, max_size=8)
    assert rules.size <= 8
    assert rules.predict(X)[:6] == pytest.approx(y[:6], rel=0.02)
    assert np.mean((rules.predict(X) - y)[6:] ** 2) < 1.5
    updated = fit(X, y, start_from=rules)
    assert updated.predict(X) == pytest.approx(rules.predict(X), rel=0.02)
    given = fit(X, y, initial_rules=f"town == Monaco => {huge:+}")
    assert given.predict(X) == pytest.approx(rules.predict(X), rel=0.02)
    refitted = rules.recount(X, 3 * y, points=True)
    assert refitted.predict(X) == pytest.approx(3 * rules.predict(X), rel=0.005)


@pytest.mark.parametrize("huge", [150, 1e7])
def test_the_scorecard_of_a_fit_has_the_mean_targets_of_a_recount(huge):
    (X, y), weights = prices(), np.arange(600) % 3 / 2
    X.loc[:9, "town"], y[:10] = "Monaco", huge
    rules = fit(X, y, weights)
    fitted, recounted = (
        [entry.rate for bins in model.scorecard().by_column.values() for entry in bins[:2]]
        for model in (rules, rules.recount(X, y, weights))
    )
    assert len(fitted) >= 2
    assert fitted == pytest.approx(recounted, rel=1e-5)


def test_the_score_reads_what_evaluate_does():
    X, y = prices(100)
    model = RuleRegressor(backend="numpy").fit(X, y * 1e200)
    assert model.score(X, y * 1e200) == evaluate(model, X, y * 1e200).r2 > 0.9
    assert model.score(X[:1], model.predict(X[:1])) == 1
    assert model.score(X, np.ones(100)) == 0
    with pytest.raises(InputError, match="X has 100 rows, but y has 99"):
        model.score(X, y[1:])


def test_a_long_tail_keeps_its_mean():
    X, rng = prices(3000)[0], np.random.default_rng(0)
    claims = (rng.random(3000) < 0.1 + 0.2 * X["size"]) * rng.lognormal(7, 1.5, 3000)
    assert fit(X, claims).predict(X).mean() == pytest.approx(claims.mean(), rel=0.05)


@pytest.mark.parametrize(
    "spell",
    [
        np.array,
        lambda y: [None if np.isnan(v) else v for v in y],
        lambda y: pd.Series(y, dtype="Float64"),
        lambda y: pl.Series(y, nan_to_null=True),
        np.ma.masked_invalid,
        lambda y: ["n/a" if np.isnan(v) else f"${v:,.2f}" for v in y],
    ],
)
def test_a_missing_target_is_left_out(spell):
    X, y = prices()
    y = np.where(np.arange(len(y)) < 9, np.nan, (20 * y).round(2))
    with pytest.warns(RuleWarning, match="left out 9 rows"):
        model = RuleRegressor(backend="numpy").fit(X, spell(y))
    assert str(model.rules_) == str(fit(X[9:], y[9:]))
    assert model.score(X, spell(y)) == model.score(X[9:], y[9:]) > 0.98


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([1, 2, np.inf, 4], "infinity in row 2"),
        ([1, 2, "-inf", 4], "inf"),
        ([1, 2, 3, 10**400], "float can hold"),
        ([-1.7e308, 2, 3, 1.7e308], "too large"),
        ([np.nan] * 4, "every label in y is missing"),
        (["low", "high", "low", "high"], "'y' holds '(low|high)'"),
        ([[1, 2]] * 4, "1d array"),
        ([[1], [1, 2], [], [3]], "must hold numbers"),
        (np.arange(4).astype("M8[D]"), "Dates and durations"),
        ([1.5, 2], "different lengths"),
    ],
)
def test_a_target_that_is_no_number_a_row_is_refused(y, cause):
    with pytest.raises(InputError, match=cause):
        fit(np.arange(8.0).reshape(4, 2), y)


@pytest.mark.parametrize("value", [0, 0.1, -1250, 123456.789, 3e-20])
def test_a_constant_target(value):
    X, _ = prices(50)
    with pytest.warns(RuleWarning, match="y has the same value"):
        assert fit(X, [value] * 50).predict(X).tolist() == [value] * 50


@few
@given(seed=seeds, max_size=st.integers(1, 15))
def test_the_limits_hold(seed, max_size):
    X, y = prices(300, noise=8, seed=seed)
    limits = {"min_rows": 25, "max_conditions": 2, "forbid": ["town"], "max_rules": 6}
    rules = fit(X, y, max_size=max_size, monotone={"junk": 1, "age": -1}, **limits)
    assert 0 < rules.size <= max_size
    assert len(rules) <= 6
    assert all(rule.covered >= 25 and len(rule.conditions) <= 2 for rule in rules)
    assert "town" not in "".join(conditions(rules))
    assert (rules.predict(X.assign(junk=X.junk + 0.5, age=X.age - 3)) >= rules.predict(X)).all()


def test_initial_rules_keep_their_amounts_and_the_rest_is_learned():
    X, y = prices(noise=0)
    rules = fit(X, y + 2500 * (X.town == "Ayr"), initial_rules="town == Ayr => +2500  # the view")
    assert str(rules[0]).startswith("town == Ayr => +2500 ")
    assert rules[0].comment == "the view"
    assert rules.predict(X) == pytest.approx(y + 2500 * (X.town == "Ayr"), abs=0.5)
    assert str(fit(X, y, initial_rules=list(fit(X, y))[:1])[0]) == str(fit(X, y)[0])


def test_the_two_kinds_of_model_do_not_mix():
    X, y = prices(100)
    with pytest.raises(InputError, match="needs amounts"):
        fit(X, y, start_from=RuleClassifier().fit(X, y > 110))
    with pytest.raises(InputError, match="needs RuleRegressor"):
        RuleClassifier(start_from=fit(X, y)).fit(X, y > 110)
    with pytest.raises(InputError, match="another unit"):
        fit(X, y, initial_rules="town == Ayr => +1e9")


@pytest.mark.parametrize("factor", [1, 1.5, 100])
def test_an_update_keeps_the_rules_and_follows_the_amounts(factor):
    old, (X, y) = fit(*prices(2000)), prices(400, seed=1)
    new = fit(X, factor * y, start_from=old)
    assert set(conditions(old)) <= set(conditions(new))
    assert np.mean((new.predict(X) / factor - y) ** 2) < 1.3


def test_an_update_keeps_the_amount_of_a_rule_without_new_rows():
    X, y = prices(2000)
    old = fit(X, y)
    is_kept = (X.town != "Bath") | (X.age <= 20)
    new = fit(X[is_kept], y[is_kept], start_from=old)
    assert new.predict(X) == pytest.approx(old.predict(X), abs=0.5)
