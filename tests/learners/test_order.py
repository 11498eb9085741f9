"""The rules of `RuleClassifier` do not depend on the order of the columns."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from gpurules import RuleClassifier
from gpurules.backends.arrays.dense import BitMatrix
from gpurules.encoding import order
from tests.estimators.samples import mixed_table, quiet

pytestmark = quiet

either_kind = pytest.mark.parametrize("voting", [True, False])


def with_ties(rng, n_rows=120):
    """These columns of 0 and 1 differ, but all have the same counts in each class."""
    y = np.arange(n_rows) % 2
    X = np.zeros((n_rows, 30), int)
    for column in X.T:
        column[rng.choice(np.flatnonzero(y), 20, replace=False)] = 1
        column[rng.choice(np.flatnonzero(1 - y), 2, replace=False)] = 1
    return X, y


@either_kind
@pytest.mark.parametrize("seed", range(3))
def test_a_frame_of_any_types_with_equal_columns(voting, seed):
    X, y = mixed_table(seed)
    X = X.join(X.add_prefix("twin of "))
    model = RuleClassifier(voting=voting).fit(X, y)
    shuffled = X.sample(frac=1, axis=1, random_state=seed)
    assert len(model.rules_) > 0
    assert RuleClassifier(voting=voting).fit(shuffled, y).rules_.rules == model.rules_.rules


FORMS = {
    "flags": lambda X: X,
    "numbers": lambda X: 2.5 * X,
    "sparse": scipy.sparse.csr_array,
    "beside a measurement": lambda X: scipy.sparse.csr_array(np.c_[np.arange(len(X)) % 7 - 9, X]),
    "bits": lambda X: np.c_[X, np.ones((len(X), BitMatrix.FEWEST_ITEMS), int)],
}


@either_kind
@pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
def test_ties_among_columns_without_names(voting, form):
    rng = np.random.default_rng(0)
    (X, y), new = with_ties(rng), rng.integers(0, 2, (300, 30)) * rng.integers(0, 2, (300, 30))
    found = [
        RuleClassifier(voting=voting, max_size=4).fit(form(X[:, at]), y).predict(form(new[:, at]))
        for at in (np.arange(30), rng.permutation(30), rng.permutation(30))
    ]
    assert len(set(found[0])) == 2
    assert (found == found[0]).all()


@pytest.mark.parametrize("is_sparse", [True, False])
def test_equal_flags_go_by_name_and_can_be_forbidden(is_sparse):
    y = np.arange(60) % 3 == 0
    X = np.c_[y, np.arange(60) % 2, y, y]
    for names in (list("bzac"), list("czba")):
        data = scipy.sparse.csr_array(X) if is_sparse else pd.DataFrame(X, columns=names)
        for forbid, expected in ((None, "a"), (["a"], "b")):
            rules = RuleClassifier(forbid=forbid).fit(data, y, feature_names=names).rules_
            assert {c.subject for rule in rules for c in rule.conditions} == {expected}


def test_ties_ignore_the_order_of_rows_and_take_weights_as_repeats():
    rng = np.random.default_rng(1)
    (X, y), counts = with_ties(rng, 80), np.tile([1, 1, 2, 2], 20)
    rows = rng.permutation(np.repeat(np.arange(80), counts))
    for data in (X, 2.5 * X):
        weighted = RuleClassifier(max_size=4).fit(data, y, counts).rules_
        assert weighted.rules == RuleClassifier(max_size=4).fit(data[rows], y[rows]).rules_.rules


def test_a_large_matrix_is_not_copied(monkeypatch):
    monkeypatch.setattr(order, "MOST_ENTRIES", 100)
    X, y = with_ties(np.random.default_rng(2))
    X = scipy.sparse.csr_array(X)
    with RuleClassifier()._here(X, y, None, None) as (encoded, *_):
        assert np.shares_memory(encoded.matrix.items, X.indices)
