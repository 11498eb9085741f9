"""Scores, tables and differences of regression models, against scikit-learn and plain sums."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from gpurules import (
    InputError,
    RuleRegressor,
    RuleSet,
    RuleWarning,
    cross_validate,
    diff,
    drift,
    evaluate,
    load,
)
from gpurules.evaluation import report_html, score_rules
from tests.evaluation.pages import HOSTILE, Page

TEXT = """\
size > 0 => +100.5
size > 1 AND colour == red => +40
colour == blue => -30.25
size > 9 => +7
START => 500"""
RULES = RuleSet.parse(TEXT)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=400), "colour": rng.choice(["red", "blue"], 400)})
    return X, RULES.predict(X) + rng.normal(2, 10, 400), rng.integers(0, 4, 400)


def rmse(rules, X, y, weights=None):
    return metrics.root_mean_squared_error(y, rules.predict(X), sample_weight=weights)


def test_the_scores_are_scikit_learns(rows):
    X, y, weights = rows
    summary, predicted = evaluate(RULES, X, y, weights), RULES.predict(X)
    figures = json.loads(json.dumps(summary.to_dict()))
    for name in ("root_mean_squared_error", "mean_absolute_error"):
        expected = getattr(metrics, name)(y, predicted, sample_weight=weights)
        assert figures[name] == pytest.approx(expected)
    assert summary.r2 == pytest.approx(metrics.r2_score(y, predicted, sample_weight=weights))
    assert summary.mean_residual == pytest.approx(np.average(y - predicted, weights=weights))
    assert (summary.total, summary.rules, summary.conditions) == (weights.sum(), 4, 5)
    assert f"{summary.root_mean_squared_error:.5g}" in str(summary)


@pytest.mark.parametrize("factor", [1e-200, 1e-9, 1e200])
def test_the_unit_changes_only_the_errors(rows, factor):
    X, y, _ = rows
    usual = evaluate(RULES, X, y)
    scaled = evaluate(replace(RULES, scale=RULES.scale * factor), X, y * factor)
    assert scaled.r2 == pytest.approx(usual.r2)
    assert scaled.root_mean_squared_error / factor == pytest.approx(usual.root_mean_squared_error)
    assert f"{scaled.mean_absolute_error:.5g}" in str(scaled)


def test_missing_and_constant_targets(rows):
    X, y, _ = rows
    gappy = evaluate(RULES, X, np.where(np.arange(400) < 10, np.nan, y))
    assert gappy == replace(evaluate(RULES, X[10:], y[10:]), unlabelled=10)
    assert evaluate(RULES, X, np.full(400, 0.1)).r2 is None
    with pytest.raises(InputError, match="nothing to evaluate"):
        evaluate(RULES, X, np.full(400, np.nan))
    assert evaluate(RULES, X, ["N/A"] * 10 + [f"${value:,}" for value in y[10:]]) == gappy
    with pytest.raises(InputError, match="infinity in row 0"):
        evaluate(RULES, X, np.full(400, np.inf))
    with pytest.raises(InputError, match="X has 400 rows, but y has 399"):
        evaluate(RULES, X, y[1:])


def test_a_rule_is_scored_by_the_model_without_it(rows):
    X, y, weights = rows
    table, residuals = score_rules(RULES, X, y, weights), y - RULES.predict(X)
    for k, score in enumerate(table):
        without = replace(RULES, rules=RULES.rules[:k] + RULES.rules[k + 1 :])
        rise = rmse(without, X, y, weights) - rmse(RULES, X, y, weights)
        assert score.contribution == pytest.approx(rise)
        first = replace(RULES, rules=RULES.rules[: k + 1])
        assert table.curve[k + 1] == pytest.approx(rmse(first, X, y, weights))
    blue = np.flatnonzero((X["colour"] == "blue") & (weights > 0))
    assert table[2].covered == weights[blue].sum()
    assert table[2].mean_residual == pytest.approx(
        np.average(residuals[blue], weights=weights[blue])
    )
    assert table[2].examples == tuple(blue[np.argsort(-abs(residuals[blue]))[:3]])
    assert (table[3].covered, table[3].mean_target, table[3].examples) == (0, None, ())
    assert json.loads(json.dumps(table.to_dict()))["rules"][2]["amount"] == -30.25
    assert "colour == blue => -30.25" in str(table)
    shifted = score_rules(RuleSet.parse(TEXT.replace("500", "1000000500")), X, y + 1e9, weights)
    assert f"{table[0].mean_target + 1e9:.1f}" in str(shifted)


def test_a_diff_names_the_amounts_and_the_rule_behind_each_row(rows):
    X, y, _ = rows
    old = RuleSet.parse(TEXT.replace("+100.5", "+70").replace("colour == blue => -30.25\n", ""))
    found = diff(old, RULES, X, y)
    (reweighted,), (added,), changed = found.reweighted, found.added, found.predictions
    assert (reweighted.old_points, reweighted.new_points, found.unchanged) == (70, 100.5, 2)
    is_large, is_blue = X["size"] > 0, X["colour"] == "blue"
    assert (reweighted.rows, added.rows) == (is_large.sum(), (is_blue & ~is_large).sum())
    assert changed.changed == tuple(np.flatnonzero(is_large | is_blue))
    assert changed.scores == pytest.approx((rmse(old, X, y), rmse(RULES, X, y)))
    assert changed.mean_change == pytest.approx((RULES.predict(X) - old.predict(X)).mean())
    assert changed.largest_change == 30.5
    assert "The new model is better (p < 0.001)" in str(found)
    assert "The new model is worse" in str(diff(RULES, old, X, y))
    assert "+70  +100.5  1  size > 0\n" in str(found)
    assert json.loads(json.dumps(found.to_dict()))["predictions"]["p_value"] < 0.001


def test_a_diff_sees_the_start_and_refuses_a_classifier(rows):
    assert not diff(RULES, RULES, *rows[:2])
    (change,) = diff(RULES, RuleSet.parse(TEXT + ".01"), rows[0]).changes
    assert (change.is_default, change.new_points, change.rows) == (True, 500.01, 400)
    with pytest.raises(InputError, match="one model predicts labels and the other a number"):
        diff(RULES, RuleSet.parse("size > 0 => a\nOTHERWISE => b"))


def test_the_amounts_of_an_explanation_add_up_to_the_prediction(rows):
    X = rows[0]
    for why, predicted in zip(RULES.explain(X), RULES.predict(X), strict=True):
        data = json.loads(json.dumps(why.to_dict()))
        total = data["start"] + sum(rule["amount"] for rule in data["matched"])
        assert total == data["prediction"] == predicted
    parts = RULES.contributions(X)
    assert parts.base + parts.values.sum(axis=1) == pytest.approx(RULES.predict(X))
    ratings = RuleSet.parse("fun => +0.25\ngreat AND NOT dull => +1\nslow => -1.25\nSTART => 3")
    assert str(ratings.explain(["great fun, but slow and dull"])[0]).splitlines() == [
        "Prediction: 2",
        "Amounts:",
        "      3  START",
        "  -1.25  rule 3: slow",
        "  +0.25  rule 1: fun",
        "Words: fun, slow",
        "Blocked:",
        "    rule 2: great AND NOT dull => +1  (by dull)",
    ]


def test_the_report_has_the_scores_the_charts_and_the_largest_errors(rows):
    X, y, weights = rows
    page, summary = Page(report_html(RULES, X, y, weights, examples=2)), evaluate(RULES, *rows)
    assert {"Predicted against actual", "Residuals", "Largest errors"} < set(page.texts("h2"))
    assert {f"{summary.r2:.3f}", f"{summary.mean_absolute_error:.4g}"} < set(page.texts("dd"))
    assert [row[2] for row in page.rows() if len(row) == 7] == [
        "Amount",
        *(r.outcome() for r in RULES),
    ]
    worst = np.argsort(-abs(y - RULES.predict(X)) * (weights > 0))[:2] + 1
    assert [text.split("predicted")[0] for text in page.texts("article")] == [
        f"Row {k}" for k in worst
    ]
    assert not Page(report_html(RULES, X, y, examples=0)).find("article")
    with pytest.raises(InputError, match="have no labels"):
        report_html(RULES, X, y, label="red")


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (-1e100, 0), (1, 1e12), (0, 3), (0, 0)])
def test_the_charts_hold_targets_of_any_size(rows, factor, shift):
    X, y, _ = rows
    rules = RuleSet.parse(f"size > 0 => {100 * factor:+g}\nSTART => {500 * factor + shift:.13g}")
    page = Page(report_html(rules, X, y * factor + shift))
    cells = page.find("rect", "cell")
    assert all(0 <= float(cell[side].removesuffix("%")) <= 100 for cell in cells for side in "xy")
    assert len(cells) > (40 if factor else 2)
    for chart in page.find("figure", "chart"):
        marks = chart["children"][0]["children"]
        ticks = [mark["text"] for mark in marks if mark.get("text-anchor") == "end"]
        assert len(set(ticks)) == len(ticks) > 1
        assert max(map(len, ticks)) <= 8


def test_pages_show_amounts_and_escape_text():
    rules = RuleSet.parse("fun => +0.25 (covers 2)  # <script>x</script>\nSTART => 3 (covers 9)")
    assert Page(rules._repr_html_()).rows()[::2] == [
        ["#", "If", "Amount", "Covers"],
        ["2", "START", "+3", "9"],
    ]
    page = Page(
        report_html(
            rules, [f"fun {text}" for text in HOSTILE], np.arange(len(HOSTILE)), examples=99
        )
    )
    assert (len(page.find("script")), page.find("img")) == (1, [])
    assert len(page.find("article")) == len(HOSTILE)


LOOSE = "size > 0 => +1\nsize > 1 AND colour == red => +1\ncolour == blue => +1\nSTART => 0"


def test_recount_renews_the_covers_and_what_drift_compares(rows, tmp_path):
    X, y, weights = rows
    with pytest.warns(RuleWarning, match=r"no row is left for 1 rule \(number 4\)"):
        counted = RULES.recount(X, y, weights)
    assert (counted[0].covered, counted.defaults[0].covered) == (
        weights @ (X["size"] > 0),
        weights.sum(),
    )
    assert (counted.predict(X) == RULES.predict(X)).all()
    counted.save(tmp_path / "model.json")
    moved = X.assign(size=X["size"] + 1)
    assert not drift(counted, X)
    assert {"score", "rule"} <= {
        c.kind for c in drift(load(tmp_path / "model.json"), moved).drifted
    }
    as_text = RuleSet.parse(str(counted))
    assert drift(as_text, moved).drifted[0].subject == "size > 0"
    assert not drift(as_text, X)


@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (1e-9, 0), (-1e40, 0), (1, 1e15)])
def test_refitted_amounts_are_least_squares_in_few_digits(rows, factor, shift):
    X, y, weights = rows
    rules = RuleSet.parse(LOOSE).recount(X, y * factor + shift, weights, points=True)
    design = np.ones((len(y), 4))
    design[:, :3] = np.transpose(
        [X["size"] > 0, (X["size"] > 1) & (X["colour"] == "red"), X["colour"] == "blue"]
    )
    best = np.linalg.lstsq(design * weights[:, None] ** 0.5, y * weights**0.5)[0]
    least = metrics.root_mean_squared_error(y, design @ best, sample_weight=weights)
    found = evaluate(rules, X, y * factor + shift, weights).root_mean_squared_error
    assert found / abs(factor) < least * 1.002
    assert max(abs(rule.points) for rule in rules) < 2000
    assert RuleSet.parse(str(rules)) == rules


def test_a_refit_is_exact_without_noise_and_keeps_to_monotone(rows):
    X = rows[0]
    refitted = RuleSet.parse(LOOSE).recount(X, RULES.predict(X), points=True)
    assert [r.amount for r in refitted.rules + refitted.defaults] == [100.5, 40, -30.25, 500]
    falling = RuleSet.parse(LOOSE + "\nmonotone: size -1").recount(X, rows[1], points=True)
    assert [rule.amount for rule in falling][:2] == [0, 0]
    assert falling[2].amount < 0
    for rules in (LOOSE, "START => 0\ninput: columns"):
        constant = RuleSet.parse(rules).recount(X, np.full(len(X), 0.1), points=True)
        assert set(constant.predict(X)) == {0.1}


def test_cross_validation_pools_folds_that_go_by_position(rows):
    X, y, _ = rows
    learner, predicted = RuleRegressor(max_size=4, backend="numpy"), np.empty(len(y))
    for test in (np.arange(len(y)) % 3 == fold for fold in range(3)):
        predicted[test] = learner.fit(X[~test], y[~test]).predict(X[test])
    summary = cross_validate(learner, X, y, 3)
    assert summary.r2 == pytest.approx(metrics.r2_score(y, predicted))
    assert summary.r2 > 0.9
    with pytest.warns(RuleWarning, match="left out"):
        gappy = cross_validate(learner, X, [None, *y[1:]], 3, groups=np.arange(len(y)) // 7)
    assert (gappy.total, gappy.unlabelled) == (399, 1)
