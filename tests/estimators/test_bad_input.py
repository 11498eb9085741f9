import numpy as np
import pytest
import scipy.sparse as sp

from gpurules import InputError, NegationRuleClassifier, RipperClassifier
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
