import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import gpurules
from gpurules import NegationRuleClassifier
from gpurules.errors import InputError
from gpurules.evaluation.metrics.splitting import assign_folds

pytestmark = pytest.mark.filterwarnings("ignore::gpurules.errors.RuleWarning")

RANDOM = np.random.default_rng(0)
MATRIX = (RANDOM.random((60, 6)) < 0.4).astype(int)
LABELS = np.where(MATRIX[:, 0] ^ (RANDOM.random(60) < 0.2), "yes", "no")
TEXTS = [" ".join(f"w{k}" for k in np.flatnonzero(row)) for row in MATRIX]
LEARNER = NegationRuleClassifier(backend="numpy")


def test_rows_are_dealt_by_class_and_then_by_position():
    y = ["b", "a", "b", "a", "a"]
    assert assign_folds(y, 3).tolist() == [0, 0, 1, 1, 2]
    assert assign_folds(y, 3, classes=["b", "a"]).tolist() == [0, 2, 1, 0, 1]
    assert assign_folds([10, 9, 10], 3).tolist() == [1, 0, 2]


@given(st.lists(st.integers(0, 3), min_size=5), st.integers(2, 5))
def test_folds_are_even_in_size_and_in_every_class(y, folds):
    fold_of_row = assign_folds(y, folds)
    for rows in [slice(None), *(np.equal(y, label) for label in set(y))]:
        assert np.ptp(np.bincount(fold_of_row[rows], minlength=folds)) <= 1


def test_the_prior_is_reset_for_each_fold_and_the_sums_are_pooled():
    weights = np.arange(60) % 5 + 1
    fold_of_row, parts = assign_folds(LABELS, 3), []
    for fold in range(3):
        test = fold_of_row == fold
        model = NegationRuleClassifier(backend="numpy")
        model.fit(MATRIX[~test], LABELS[~test], sample_weight=weights[~test])
        parts.append(gpurules.evaluate(model, MATRIX[test], LABELS[test], weights[test]))
    pooled = gpurules.cross_validate(LEARNER, MATRIX, LABELS, 3, sample_weight=weights)
    errors = np.array([part.mean_absolute_error * part.total for part in parts])
    prior_errors = errors / [part.relative_absolute_error for part in parts]
    assert np.array_equal(pooled.confusion, np.sum([part.confusion for part in parts], axis=0))
    assert pooled.relative_absolute_error == pytest.approx(errors.sum() / prior_errors.sum())
    assert pooled.rules == pytest.approx(np.mean([part.rules for part in parts]))
    assert not hasattr(LEARNER, "rules_")


@pytest.mark.parametrize("form", [np.array, pl.Series, lambda v: pd.Series(v, range(60, 0, -1))])
def test_every_form_of_text_gives_the_same_summary(form):
    expected = gpurules.cross_validate(LEARNER, TEXTS, LABELS.tolist(), 3)
    assert gpurules.cross_validate(LEARNER, form(TEXTS), form(LABELS.tolist()), 3) == expected


def test_a_sparse_matrix_without_row_access_is_accepted():
    expected = gpurules.cross_validate(LEARNER, sparse.csr_array(MATRIX), LABELS, 3)
    assert gpurules.cross_validate(LEARNER, sparse.coo_matrix(MATRIX), LABELS, 3) == expected


def test_a_class_of_one_row_is_always_an_error():
    summary = gpurules.cross_validate(LEARNER, [*TEXTS, "rare"], [*LABELS.tolist(), "rare"], 3)
    (rare,) = (score for score in summary.per_class if score.label == "rare")
    assert (summary.total, rare.support, rare.recall) == (61, 1, 0)


def test_label_lists_and_a_label_matrix_score_alike():
    lists = [np.flatnonzero(row[:2]).tolist() for row in MATRIX]
    summary = gpurules.cross_validate(LEARNER, TEXTS, lists, 3)
    assert summary.micro_f1 == 1
    assert gpurules.cross_validate(LEARNER, TEXTS, MATRIX[:, :2], 3) == summary


def test_progress_rises_across_the_folds():
    reports = []
    gpurules.cross_validate(LEARNER, TEXTS, LABELS, 3, progress=reports.append)
    assert reports == sorted(reports)
    assert reports[0] <= 1 / 3
    assert 2 / 3 <= reports[-1] <= 1


@pytest.mark.parametrize(
    ("y", "folds", "cause"),
    [
        (["a", "b", "a"], 1, "folds must be"),
        (["a", "b", "a"], 4, "folds must be"),
        (["a", "b"], 2, "X has 3 rows, but y has 2"),
        (["a", None, "a"], 2, "row 2 is missing"),
        (["a", 1, "a"], 2, "mixed types"),
    ],
)
def test_bad_input_is_named(y, folds, cause):
    with pytest.raises(InputError, match=cause):
        gpurules.cross_validate(LEARNER, TEXTS[:3], y, folds)
