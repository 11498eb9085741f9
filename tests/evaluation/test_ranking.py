import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import gpurules
from gpurules import RuleSet
from gpurules.evaluation.metrics.ranking import Forecasts
from gpurules.evaluation.metrics.splitting import assign_folds
from gpurules.evaluation.pages.charts import Alerts
from tests.evaluation.test_folds import LABELS, LEARNER, MATRIX
from tests.evaluation.test_rule_scoring import UNSEEN, labelled_rows
from tests.rules.test_predict import models

pytestmark = pytest.mark.filterwarnings("ignore::gpurules.errors.RuleWarning")

X = np.random.default_rng(0).integers(0, 2, (200, 3))
RULES = "x0 => {0} +2\nx1 => {1} +3\nx2 => {2} +1\nSTART => {0} +0\ninput: text"
seeds = st.integers(0, 999)


def vote(*labels):
    model = RuleSet.parse(RULES.format(*labels))
    return model, [" ".join(f"x{k}" for k in np.flatnonzero(row)) for row in X]


@settings(max_examples=10)
@given(seeds)
def test_two_classes_score_as_in_scikit_learn(seed):
    (model, texts), rng = vote(0, 1, 1), np.random.default_rng(seed)
    y, weights = X[:, 1] & rng.integers(0, 2, 200), {"sample_weight": rng.integers(0, 4, 200) / 3}
    summary, p = gpurules.evaluate(model, texts, y, **weights), model.predict_proba(texts)
    assert summary.positive == 1
    assert summary.auc == pytest.approx(metrics.roc_auc_score(y, p[:, 1], **weights))
    expected = metrics.average_precision_score(y, p[:, 1], **weights)
    assert summary.average_precision == pytest.approx(expected)
    assert summary.log_loss == pytest.approx(metrics.log_loss(y, p, **weights))


@settings(max_examples=10)
@given(seeds)
def test_many_classes_score_as_in_scikit_learn(seed):
    (model, texts), rng = vote(0, 1, 2), np.random.default_rng(seed)
    y, weights = rng.integers(0, 3, 200), {"sample_weight": rng.random(200)}
    summary, p = gpurules.evaluate(model, texts, y, **weights), model.predict_proba(texts)
    assert summary.auc == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr", **weights))
    expected = metrics.average_precision_score(y, p, **weights)
    assert summary.average_precision == pytest.approx(expected)
    assert summary.log_loss == pytest.approx(metrics.log_loss(y, p, **weights))


@settings(max_examples=30)
@given(models, st.integers(0, 9))
def test_any_model_scores_as_in_scikit_learn_with_unseen_labels_and_unlabelled_rows(model, seed):
    X, y, weights = labelled_rows(model, seed)
    summary = gpurules.evaluate(model, X, y, weights)
    single, labels, weights = model.label_form == "single", [*model.classes, UNSEEN], weights[1:]
    has = np.array([[k in ([true] if single else true) for k in labels] for true in y[1:]])
    p = np.pad(model.predict_proba(X)[1:], ((0, 0), (0, 1)))
    for name, measure in [
        ("auc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
    ]:
        each = measure(has, p, sample_weight=weights, average=None)
        assert [getattr(score, name) for score in summary.per_class] == pytest.approx(each)
        whole = each[1] if single and len(model.classes) == 2 else each.mean()
        assert getattr(summary, name) == pytest.approx(whole)
    if not single:
        has, p, weights = has.ravel(), p.ravel(), weights.repeat(len(labels))
    assert summary.log_loss == pytest.approx(metrics.log_loss(has, p, sample_weight=weights))


def test_a_class_that_the_rows_lack_is_left_out_of_the_means():
    (model, texts), y = vote(0, 1, 2), X[:, 1] ^ (np.arange(200) % 5 == 0)
    summary, p = gpurules.evaluate(model, texts, y), model.predict_proba(texts)
    assert (summary.per_class[2].auc, summary.per_class[2].average_precision) == (None, None)
    each = [metrics.roc_auc_score(y == k, p[:, k]) for k in (0, 1)]
    assert summary.auc == pytest.approx(np.mean(each))
    assert summary.log_loss == pytest.approx(metrics.log_loss(y, p, labels=[0, 1, 2]))


def test_rows_of_one_class_have_no_auc():
    model, texts = vote(0, 1, 1)
    summary = gpurules.evaluate(model, texts, [0] * 200)
    figures = json.loads(json.dumps(summary.to_dict(), allow_nan=False))
    assert (figures["auc"], figures["average_precision"]) == (None, None)
    assert "\nAUC" not in str(summary)
    assert "\nLog-loss" in str(summary)


def test_cross_validation_ranks_the_rows_of_all_folds_together():
    split = PredefinedSplit(assign_folds(LABELS, 3))
    p = cross_val_predict(LEARNER, MATRIX, LABELS, cv=split, method="predict_proba")
    summary = gpurules.cross_validate(LEARNER, MATRIX, LABELS, 3, classes=["yes", "no"])
    assert summary.positive == "yes"
    assert summary.auc == pytest.approx(metrics.roc_auc_score(LABELS, p[:, 1]))
    assert summary.log_loss == pytest.approx(metrics.log_loss(LABELS, p))


@given(seeds, st.sampled_from([0.1, 1, 30]), st.sampled_from([1, None]), st.booleans())
def test_a_printed_threshold_raises_the_printed_alerts(seed, spread, column, multi_label):
    rng = np.random.default_rng(seed)
    p = np.exp(rng.integers(0, 9, (300, 3)) * spread)
    p /= p.sum(axis=1, keepdims=True)
    has, weights = rng.integers(0, 3, (300, 1)) == np.arange(3), rng.integers(1, 4, 300)
    alerts = Alerts(Forecasts(p, has, weights), column, multi_label)
    if column is None:
        eligible, positives = multi_label | (p.argmax(axis=1)[:, None] == np.arange(3)), has
    else:
        eligible = np.arange(3) == column
        positives = has & eligible
    for at in alerts.thresholds():
        raised = eligible & (p >= float(at.probability))
        n_alerts, hits = (weights @ raised).sum(), (weights @ (raised & has)).sum()
        assert at[1:] == (n_alerts, hits, hits / n_alerts, hits / (weights @ positives).sum())
    assert hits == (weights @ (eligible & has)).sum()
    assert alerts.curve()[-1][0] == at.recall


@pytest.mark.parametrize(("truth", "error"), [(1, 0), (0.5, 0.05)])
def test_calibration_shows_the_gap_to_the_true_rates(truth, error):
    p = np.linspace(0.01, 0.19, 100)
    weights = np.concatenate([truth * p, 1 - truth * p])
    forecasts = Forecasts(np.tile(p, 2)[:, None], np.arange(200)[:, None] < 100, weights)
    alerts = Alerts(forecasts, 0, False)
    assert len(alerts.bins) == 10
    assert [b.observed / b.predicted for b in alerts.bins] == pytest.approx([truth] * 10)
    assert alerts.calibration_error == pytest.approx(error)
