"""Contributions, reasons and the scorecard's bins agree with each other, with `predict` and SQL."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit, softmax

from gpurules import InputError, RuleSet
from gpurules.prediction.attribution import Attribution
from gpurules.prediction.points import points_for
from gpurules.rules import Rule
from tests.evaluation.cards import TABLE_OF_CARD as TABLE
from tests.evaluation.cards import random_card
from tests.export.databases import run_duckdb, run_sqlite

Y = np.where(np.arange(len(TABLE)) % 3, "a", "b")


def meeting(rules, entry, column=None):
    """The rows of a line of the card, as the predictor finds them."""
    if not entry.conditions:
        return TABLE[column].is_not_null().to_numpy()
    rows = replace(rules, rules=(Rule(entry.conditions, "a", points=1),)).matches(TABLE).row
    return np.isin(np.arange(len(TABLE)), rows)


def shortfalls_caused_elsewhere(rules, label, names):
    """What each column loses by the favourable rules that fail only in other columns."""
    lost = np.zeros((len(TABLE), len(names)))
    for index, points in points_for(rules, label).of_rule.items():
        rule, share = rules[index], Attribution(rules).shares[index]
        columns = {condition.subject for condition in rule.conditions}
        for column in columns if points < 0 else ():
            tests = Rule(tuple(c for c in rule.conditions if c.subject == column), label)
            is_blameless = meeting(rules, tests) & ~meeting(rules, rule)
            lost[is_blameless, names.index(column)] -= points * rules.scale * share / len(columns)
    return lost


@pytest.mark.filterwarnings("ignore::gpurules.RuleWarning")
@pytest.mark.parametrize("seed", range(24))
def test_contributions_and_bins_add_up_to_what_sql_gives(seed):
    rules, label = random_card(seed), "ab"[seed % 2]
    if is_counted := seed % 3 > 0:
        rules = replace(rules.recount(TABLE, Y), offsets=(("a", seed % 5),))
    run = (run_duckdb, run_sqlite)[seed // 2 % 2]

    found = rules.contributions(TABLE, label)
    risks = expit(found.base + found.values.sum(axis=1))
    assert risks == pytest.approx(rules.predict_proba(TABLE)[:, seed % 2])
    assert risks == pytest.approx(run(rules, TABLE, output="probability", label=label))
    if is_counted:
        assert found.values.mean(axis=0) == pytest.approx(0, abs=1e-5)

    for output, scaled in [("points", {}), ("score", {"base": 500, "odds": 10, "pdo": 30})]:
        card = rules.scorecard(label, **scaled)
        lines = [(entry, meeting(rules, entry)) for entry in card.combinations]
        for column, bins in card.by_column.items():
            of_column = [(entry, meeting(rules, entry, column)) for entry in bins]
            assert (sum(rows for _, rows in of_column) == 1).all()
            lines += of_column
        totals = card.start[label] + sum(entry.points * rows for entry, rows in lines)
        assert totals == pytest.approx(card.score(TABLE), abs=1e-9)
        assert card.score(TABLE).tolist() == run(rules, TABLE, output=output, label=label, **scaled)
        is_given = card.score(TABLE) <= card.cut if scaled else totals >= card.cut
        assert (is_given == (rules.predict(TABLE) == label)).all()
        for entry, rows in lines if is_counted else ():
            rate = pytest.approx(np.mean(Y[rows] == label), abs=1e-4) if rows.any() else None
            assert (entry.share, entry.rate) == (pytest.approx(rows.mean(), abs=1e-5), rate)
    assert totals == pytest.approx(500 + 30 * np.log2((1 - risks) / risks / 10), abs=0.6)

    reasons = [list(why.reasons) for why in rules.explain(TABLE, label=label)]
    assert reasons == run(rules, TABLE, output="reasons", label=label)
    blame = found.values - shortfalls_caused_elsewhere(rules, label, found.names)
    for row, (codes, values) in enumerate(zip(reasons, blame, strict=True)):
        columns = [code.removeprefix("NOT ").split()[0] for code in codes]
        weights = [values[found.names.index(column)] for column in columns]
        assert weights == pytest.approx(sorted(values[values > 1e-6])[::-1][:3], abs=1e-5)
        for code, column in zip(codes, columns, strict=True):
            assert (code == f"{column} IS MISSING") == (TABLE[row, column] is None)
            if not code.endswith("IS NOT MISSING"):
                (rule,) = RuleSet.parse(f"{code} => a +1")
                assert meeting(rules, rule)[row]


def test_a_rule_of_several_columns_shares_its_points_equally():
    rules = RuleSet.parse("""
        x > 0 AND x <= 5 AND y > 0 => b +6  (covers 25, errors 5)
        y > 0 => a +1  (covers 50, errors 5)
        class totals: 50, 50
        scale: 0.5
    """)
    found = rules.contributions(pl.DataFrame({"y": [1, 1], "x": [1, 9]}))
    assert found.to_frame("polars").to_dict(as_series=False) == {
        "x": [1.125, -0.375],
        "y": [0.875, -0.625],
    }
    assert (found.base.tolist(), found.labels) == ([0.5, 0.5], ["b", "b"])


def test_a_reason_is_a_line_of_the_card_unless_only_a_combination_makes_it_one():
    rules = RuleSet.parse(
        "age > 60 => b +9\nage > 30 AND debt > 5 => b +20\nage > 70 AND debt > 9 => a +1"
    )
    rows = pl.DataFrame({"age": [65, 40], "debt": [7, 7]})
    assert [why.reasons for why in rules.explain(rows)] == [
        ("age > 60", "debt IN (5, 9]"),
        ("debt IN (5, 9]", "age IN (30, 60]"),
    ]
    assert "Reasons for b: age > 60; debt IN (5, 9]\n" in str(rules.explain(rows)[0])


def test_a_column_is_no_reason_where_only_another_column_fails_a_rule():
    rules = RuleSet.parse("income > 50 AND arrears <= 0 => a +8\nSTART => b +3")
    rows = pl.DataFrame({"income": [90, 10, 10, None, 90], "arrears": [2, 0, 2, 0, 0]})
    expected = [["arrears > 0"], ["income <= 50"], ["income <= 50", "arrears > 0"]]
    expected += [["income IS MISSING"], []]
    assert [list(why.reasons) for why in rules.explain(rows)] == expected
    assert run_sqlite(rules, rows, output="reasons") == expected

    flags = RuleSet.parse("NONE OF {x0, x1} => a +8\nSTART => b +3")
    assert flags.explain(np.array([[0, 1]]))[0].reasons == ("x1",)


def test_among_many_classes_each_row_has_its_best():
    rules = random_card(9, classes="abc")
    each = [rules.contributions(TABLE, label) for label in "abc"]
    logits = np.stack([found.base + found.values.sum(axis=1) for found in each], axis=1)
    assert softmax(logits, axis=1) == pytest.approx(rules.predict_proba(TABLE))
    best = rules.contributions(TABLE)
    assert best.labels == rules.predict(TABLE).tolist()
    assert best.labels == [why.reasons_for for why in rules.explain(TABLE)]
    assert set(replace(rules, positive="c").contributions(TABLE).labels) == {"c"}
    assert best.base + best.values.sum(axis=1) == pytest.approx(logits.max(axis=1))


def test_each_of_several_labels_has_its_log_odds():
    rules = random_card(9, ("vote", "matrix"))
    found = rules.contributions(TABLE, "a")
    risks = expit(found.base + found.values.sum(axis=1))
    assert risks == pytest.approx(rules.predict_proba(TABLE)[:, 0])


def test_a_regression_gives_amounts():
    rules = RuleSet.parse(
        "x > 0 => +2.5  (covers 4)\ny > 1 => -1  (covers 5)\nSTART => 7  (covers 10)"
    )
    found = rules.contributions(TABLE)
    assert found.base + found.values.sum(axis=1) == pytest.approx(rules.predict(TABLE))
    assert (found.base[0], found.labels) == (pytest.approx(7.5), None)
    assert rules.scorecard().score(TABLE).tolist() == rules.predict(TABLE).tolist()
    assert "x\n  +0.0  x <= 0\n  +2.5  x > 0\n" in str(rules.scorecard())


def test_terms_are_sparse_and_a_set_speaks_through_a_member():
    rules = RuleSet.parse(
        "ANY OF {bad, worst} AND NOT never => neg +4\nplot AND dull => neg +2\nSTART => pos +1"
    )
    found = rules.contributions(["the worst dull plot", "never bad", "bad, the worst", ""], "neg")
    assert found.names == ["bad", "worst", "never", "plot", "dull"]
    assert np.asarray(found).tolist() == [[0, 4, 0, 1, 1], [0] * 5, [4, 0, 0, 0, 0], [0] * 5]
    assert (found.values.nnz, found.base.tolist()) == (4, [-1] * 4)


def test_a_sparse_matrix_stays_sparse():
    rules = RuleSet.parse("x0 => b +3\nANY OF {x1, x2} => a +2\nscale: 0.5")
    X = np.array([[0, 0, 0], [1, 0, 1], [0, 1, 1]])
    dense, found = rules.contributions(X), rules.contributions(sparse.csr_array(X))
    assert found.values.toarray().tolist() == [[0, 0, 0], [1.5, 0, -1], [0, -1, 0]]
    assert np.ptp(dense.values - found.values, axis=0) == pytest.approx(0)
    assert dense.base + dense.values.sum(axis=1) == pytest.approx(found.values.sum(axis=1))


def test_no_rows_and_no_rules():
    assert random_card(1, classes="abc").contributions(TABLE[:0]).values.shape[0] == 0
    found = RuleSet.parse("START => a +2\nSTART => b +0").contributions(TABLE)
    assert (found.values.shape, found.base[0]) == ((len(TABLE), 0), -2)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: random_card(1, ("first", "single")).contributions(TABLE), "no points"),
        (lambda: random_card(1).contributions(TABLE, "c"), "no label"),
        (lambda: random_card(1).explain(TABLE, reasons=0), "at least 1"),
        (lambda: random_card(1).scorecard(pdo=0), "pdo must be a number"),
        (lambda: random_card(1).scorecard(base=math.nan), "base must be a number"),
        (lambda: random_card(1).scorecard(odds="50"), "odds must be a number"),
        (lambda: random_card(1).to_frame("excel"), "pandas, polars, pyarrow"),
    ],
)
def test_bad_requests(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
