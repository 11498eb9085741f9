from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import gpurules
from gpurules import InputError
from gpurules.evaluation.metrics.splitting import make_folds
from tests.evaluation.test_folds import LABELS, LEARNER, MATRIX

pytestmark = pytest.mark.filterwarnings("ignore::gpurules.errors.RuleWarning")

rows = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 11)), min_size=5, max_size=60).filter(
    lambda pairs: len({key for _, key in pairs}) > 1
)
DAYS = [date(2024, 1, 1) + timedelta(days) for days in (40, 2, 300, 9)]


def splits(*arguments, **columns):
    folds = make_folds(*arguments, **columns)
    return [folds.rows(fold) for fold in range(folds.n_folds)]


@given(rows, st.integers(2, 5))
def test_each_row_is_tested_once_and_apart_from_its_group(pairs, folds):
    y, groups = np.transpose(pairs)
    found = splits(y, folds, groups=groups)
    assert len(found) == min(folds, len(set(groups)))
    assert sorted(np.concatenate([test for _, test in found])) == list(range(len(y)))
    for train, test in found:
        assert len(test) == len(y) - len(train) > 0
        assert not set(groups[train]) & set(groups[test])


def test_groups_share_out_the_rows_and_a_rare_class_evenly():
    rng = np.random.default_rng(0)
    groups, y = rng.integers(0, 600, 3000), rng.random(3000) < 0.02
    tests = [test for _, test in splits(y, 5, groups=groups)]
    assert np.ptp([y[test].sum() for test in tests]) <= 1
    assert np.ptp(list(map(len, tests))) < 60


@given(rows, st.integers(2, 5))
def test_a_fold_learns_from_all_earlier_rows_and_no_others(pairs, folds):
    y, times = np.transpose(pairs)
    found = splits(y, folds, times=times)
    assert len(found) == min(folds, len(set(times)) - 1)
    for train, test in found:
        assert train.tolist() == np.flatnonzero(times < times[test].min()).tolist()
    used = np.concatenate([found[0][0], *(test for _, test in found)])
    assert sorted(used) == list(range(len(y)))


def test_periods_are_about_equal():
    sizes = [(len(a), len(b)) for a, b in splits([0] * 100, 3, times=np.arange(100)[::-1])]
    assert sizes == [(25, 25), (50, 25), (75, 25)]


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        pl.Series(DAYS),
        pd.Series(pd.to_datetime(DAYS)),
        pd.Series(pd.to_datetime(DAYS).tz_localize("Asia/Tokyo")),
        np.array(DAYS, "datetime64[ns]"),
        [day.isoformat() for day in DAYS],
        ["2024-03", "2023-12", "2024-10", "2024-01"],
        [datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=h))) for h in (1, 5, -3, 2)],
        ["20240301", "19991231", "20241001", "20240105"],
        [40, 2, 300, 9.5],
        list(map(Decimal, (40, 2, 300, 9))),
    ],
)
def test_numbers_and_dates_of_any_type_are_put_in_order(times):
    assert make_folds([0] * 4, 3, times=times).fold_of_row.tolist() == [1, -1, 2, 0]


def test_with_both_a_fold_learns_from_earlier_rows_of_other_groups():
    found = splits([0] * 6, 2, groups=list("abacdc"), times=[1, 1, 2, 2, 3, 3])
    assert [train.tolist() for train, _ in found] == [[1], [0, 1, 2]]


def test_rules_that_only_recognise_a_group_fail_on_other_groups():
    groups = np.arange(120) // 6
    texts, y = [f"customer{group}" for group in groups], groups % 2
    assert gpurules.cross_validate(LEARNER, texts, y, 2).auc == 1
    assert gpurules.cross_validate(LEARNER, texts, y, 2, groups=groups).auc == 0.5


def test_only_later_rows_are_scored():
    summary = gpurules.cross_validate(LEARNER, MATRIX, LABELS, times=np.arange(60) >= 40)
    model = clone(LEARNER).fit(MATRIX[:40], LABELS[:40])
    assert summary == gpurules.evaluate(model, MATRIX[40:], LABELS[40:])


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"groups": "customer"}, "group of every row"),
        ({"groups": [1, 2]}, "groups has 2 rows, but y has 3"),
        ({"groups": [1, None, 2]}, "group of row 2 is missing"),
        ({"groups": [[1], [1, 2], [2]]}, "one value"),
        ({"groups": ["a"] * 3}, "one group"),
        ({"times": [1, np.nan, 2]}, "time of row 2 is missing"),
        ({"times": np.array(["2024", "NaT", "2025"], "datetime64[D]")}, "row 2 is missing"),
        ({"times": ["2024-01", "NaT", "2024-02"]}, "numbers or dates"),
        ({"times": ["Jan", "Apr", "Feb"]}, "numbers or dates"),
        ({"times": [DAYS[0], 3, 4]}, "numbers or dates"),
        ({"times": [7] * 3}, "same time"),
        ({"times": [1, 2, 3], "groups": [1] * 3}, "no rows to learn from"),
    ],
)
def test_bad_groups_and_times_are_named(columns, cause):
    with pytest.raises(InputError, match=cause):
        gpurules.cross_validate(LEARNER, MATRIX[:3], ["a", "b", "a"], 2, **columns)
