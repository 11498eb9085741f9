import warnings

import numpy as np
import pytest
import scipy.sparse as sp

from gpurules import (
    InputError,
    NegationRuleClassifier,
    RipperClassifier,
    RuleWarning,
    ZeroRClassifier,
)
from tests.estimators.samples import every_learner, quiet
from tests.every_backend import every_backend, running_on

pytestmark = quiet


@every_learner
@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([], [], "no rows|0 sample"),
        (["a b", "c d"], ["x"], "different lengths"),
        (["a b", "c d"], ["x", None], "missing"),
        (["a b", "c d"], [1.0, np.nan], "missing|NaN"),
        ("one string", ["x"], "string"),
    ],
)
def test_bad_data_is_named(Learner, X, y, cause):
    with pytest.raises(InputError, match=cause):
        Learner().fit(X, y)


@every_learner
def test_every_parameter_refuses_rubbish_by_name(Learner):
    for name in Learner().get_params():
        with pytest.raises(InputError, match=name):
            Learner(**{name: -1.5}).fit(["a bike", "a car"], ["x", "y"])


def test_an_unknown_strategy_lists_the_known_ones():
    with pytest.raises(InputError, match=r"unknown strategy 'up'.*UP-or-UN"):
        NegationRuleClassifier("up").fit(["a bike"], ["x"])


def test_a_learner_of_lists_refuses_multi_label_data():
    with pytest.raises(InputError, match="one label a row"):
        RipperClassifier().fit(["a bike", "a car"], [["x", "y"], []])


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (18 + np.arange(900) % 60, "a quantity"),
        (np.arange(50.0), "a quantity"),
        ([f"row{k}" for k in range(50)], "an identifier"),
    ],
)
def test_labels_that_do_not_look_like_classes_get_a_warning(y, cause):
    with pytest.warns(RuleWarning, match=f"different values.*{cause}"):
        ZeroRClassifier().fit(np.zeros((len(y), 1)), y)


@pytest.mark.parametrize("y", [np.arange(900) % 100, (18 + np.arange(900) % 60).astype(str)])
def test_many_real_classes_get_none(y):
    with warnings.catch_warnings(action="error"):
        ZeroRClassifier().fit(np.zeros((len(y), 1)), y)


@every_learner
def test_thousands_of_prices_are_refused(Learner):
    with pytest.raises(InputError, match=r"2,000 different values.*a quantity"):
        Learner().fit(np.zeros((9000, 1)), 500 * (np.arange(9000) % 2000))


def test_only_the_commonest_mistakes_are_named():
    y = np.repeat(np.arange(30), np.arange(30) + 1)
    (default,) = RipperClassifier().fit(np.zeros((len(y), 1)), y).rules_.defaults
    assert default.mistaken == tuple((k, k + 1) for k in range(19, 29))
    (zero_r,) = ZeroRClassifier().fit(np.zeros((len(y), 1)), y).rules_.defaults
    assert len(zero_r.mistaken) == 29


@every_backend
def test_an_untidy_sparse_matrix_is_read_rightly_and_left_alone(backend):
    rng = np.random.default_rng(0)
    indices, data = rng.integers(0, 9, 600), rng.choice([0, 1, 2], 600)
    untidy = sp.csr_array((data, indices, np.arange(0, 601, 6)), shape=(100, 9))
    before = [array.copy() for array in (untidy.data, untidy.indices, untidy.indptr)]
    tidy = untidy.toarray() != 0
    y = tidy[:, 0] & ~tidy[:, 1]
    with running_on(backend) as on:
        learner = NegationRuleClassifier(**on).fit(untidy, y)
    assert learner.rules_ == NegationRuleClassifier().fit(tidy, y).rules_
    assert np.array_equal(learner.predict(untidy), learner.predict(tidy))
    assert all(map(np.array_equal, before, (untidy.data, untidy.indices, untidy.indptr)))
