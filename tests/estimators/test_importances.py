import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel

from gpurules import (
    RipperClassifier,
    RuleClassifier,
    RuleRegressor,
    TreeRulesClassifier,
    ZeroRClassifier,
)

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(400, 5)), columns=list("abcde"))
TERMS = sparse.csr_array(RNG.random((400, 30)) < 0.2)


@pytest.mark.parametrize(
    "learner", [RuleClassifier, RuleRegressor, RipperClassifier, TreeRulesClassifier]
)
@pytest.mark.parametrize(
    ("X", "y", "planted"),
    [
        (TABLE, (TABLE.b > 0.3) | (TABLE.e < -0.5), [1, 4]),
        (TERMS, TERMS[:, [7, 20]].sum(axis=1) > 0, [7, 20]),
    ],
    ids=["table", "sparse"],
)
def test_selectors_find_the_planted_columns(learner, X, y, planted):
    model = learner(backend="numpy")
    for selector in (RFE(model, n_features_to_select=2, step=0.5), SelectFromModel(model)):
        assert selector.fit(X, y * 1).get_support(indices=True).tolist() == planted
    assert selector.estimator_.feature_importances_.sum() == pytest.approx(1)


def test_importances_follow_the_contributions():
    y = np.random.default_rng(1).random(400) < expit(3 * TABLE.a + 1.5 * TABLE.c)
    model = RuleClassifier(backend="numpy").fit(TABLE, y)
    mean_size = model.rules_.contributions(TABLE).to_frame().abs().mean()
    expected = mean_size.reindex(TABLE.columns, fill_value=0) / mean_size.sum()
    assert model.feature_importances_ == pytest.approx(expected.to_numpy(), abs=0.05)


def test_models_without_importances():
    with pytest.raises(NotFittedError):
        _ = RuleClassifier().feature_importances_
    with pytest.raises(AttributeError, match="contributions"):
        _ = RipperClassifier(backend="numpy").fit(["a b", "c"] * 9, [0, 1] * 9).feature_importances_
    assert not ZeroRClassifier(backend="numpy").fit(TABLE, TABLE.a > 0).feature_importances_.any()


def test_the_decision_function_is_the_log_odds():
    two, three = TABLE.a > 0.5, np.digitize(TABLE.a, [-0.5, 0.5])
    for y, link in [
        (two, lambda scores: expit(np.stack([-scores, scores], axis=1))),
        (three, lambda scores: softmax(scores, axis=1)),
        (np.stack([two, TABLE.b > 0], axis=1) * 1, expit),
    ]:
        model = RuleClassifier(backend="numpy", max_size=4).fit(TABLE, y)
        assert link(model.decision_function(TABLE)) == pytest.approx(model.predict_proba(TABLE))
    assert not hasattr(RuleClassifier(voting=False), "decision_function")


def test_the_decision_function_changes_sign_with_the_label():
    y = np.random.default_rng(1).random(400) < expit(2 * TABLE.a - 2)
    model = RuleClassifier(backend="numpy", max_size=3, min_recall=0.9).fit(TABLE, y)
    assert model.rules_.offsets
    assert ((model.decision_function(TABLE) > 0) == model.predict(TABLE)).all()
