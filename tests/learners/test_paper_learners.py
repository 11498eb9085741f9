"""Olex, REP, IREP and Swap-1 give the rules of the slow reference, on every backend."""

from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurules import OlexClassifier, RepClassifier, RuleWarning, Swap1Classifier
from gpurules.estimators import LEARNERS
from gpurules.learners.covering import olex, reduced_error
from tests.estimators.samples import quiet
from tests.every_backend import every_backend, running_on
from tests.learners import reference_covering as reference
from tests.learners.reference_negation import laplace, ranked
from tests.learners.test_parity import as_reference

pytestmark = quiet
seeds = st.integers(0, 2**31)
SPLITTING = ["rep", "irep", "ripper", "swap1"]


def problem(seed, n_rows):
    """Three noisy classes: a 0/1 matrix, its rows as sets, the labels and whole weights."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 7)) < 0.45
    y = np.where(X[:, 0] & ~X[:, 1] | X[:, 2] & X[:, 3] & X[:, 4], 0, 1 + (X[:, 5] | X[:, 6]))
    y = np.where(rng.random(n_rows) < 0.15, rng.integers(0, 3, n_rows), y)
    rows = [frozenset(np.flatnonzero(row).tolist()) for row in X]
    return sp.csr_array(X), rows, y, rng.integers(1, 3, n_rows)


def assert_list_as_the_reference(name, seed, n_rows, on):
    X, rows, y, weights = problem(seed, n_rows)
    parameters = {"negation": seed % 2 == 0, "max_conditions": [None, None, 2][seed % 3]}
    if name != "irep":
        parameters["min_coverage"] = [0, 0.1, 0.1, 0.1, 0.3][seed % 5]
    records = list(zip(rows, y.tolist(), weights.tolist(), strict=True))
    expected = reference.decision_list(getattr(reference, name), records, seed, **parameters)
    # The reference scores every rule after every deletion.
    with mock.patch.object(reduced_error, "SHORTLIST", n_rows):
        rules = LEARNERS[name](**parameters, random_state=seed, **on).fit(X, y, weights).rules_
    assert [tuple(rule[0]) for rule in as_reference(rules)] == expected
    return expected


@pytest.mark.parametrize("name", ["rep", "irep", "swap1"])
@settings(max_examples=15)
@given(seed=seeds, n_rows=st.integers(1, 50))
def test_lists_of_any_size(name, seed, n_rows):
    assert_list_as_the_reference(name, seed, n_rows, {"backend": "numba"})


@every_backend
@pytest.mark.parametrize("name", ["rep", "irep", "swap1"])
def test_lists_on_every_backend(name, backend):
    with running_on(backend) as on:
        assert len(assert_list_as_the_reference(name, 6, 50, on)) > 1


@every_backend
@settings(max_examples=6)
@given(seed=seeds, max_features=st.sampled_from([None, 2]), negation=st.booleans())
def test_olex(backend, seed, max_features, negation):
    X, rows, y, _ = problem(seed, 40)
    labels = np.column_stack([y == 0, y == 1, y > 0, y < 0])
    sides = [[[rows[k] for k in np.flatnonzero(side)] for side in (own, ~own)] for own in labels.T]
    vocabulary = {term for side in sides for term in ranked(*side)[:max_features]}
    expected = []
    for label, own in enumerate(labels.T):
        examples = [(row, positive, 1) for row, positive in zip(rows, own, strict=True)]
        for rule in reference.olex(examples, vocabulary, negation):
            p, n = reference.covered([rule], examples)
            expected += [(list(rule), label, p + n, n)] if p + n else []
    expected.sort(key=lambda rule: -laplace(rule[2] - rule[3], rule[3]))
    with running_on(backend) as on:
        learner = OlexClassifier(max_features, negation, **on).fit(X, labels.astype(int))
    assert as_reference(learner.rules_) == expected


OLEX_TEXTS = ["wheat", "corn"] * 4 + ["wheat beer", "corn beer", "corn oil", "oil"]
OLEX_LABELS = [["grain"]] * 8 + [["drink"]] * 2 + [["fuel"]] * 2


def test_the_rules_of_a_category_share_its_negative_terms():
    rules = str(OlexClassifier().fit(OLEX_TEXTS, OLEX_LABELS).rules_)
    assert "wheat AND NOT beer AND NOT oil => grain" in rules
    assert "corn AND NOT beer AND NOT oil => grain" in rules


def test_olex_keeps_to_the_longest_rule_that_a_model_may_have():
    with mock.patch.object(olex, "MAX_CONDITIONS", 2):
        rules = OlexClassifier().fit(OLEX_TEXTS, OLEX_LABELS).rules_
    assert max(len(rule.conditions) for rule in rules) == 2


def test_a_swap_undoes_a_greedy_first_choice():
    # "decoy" is the best single condition, and the concept is "left AND right".
    kinds = {"decoy left right": 30, "left right": 30, "decoy left": 3, "decoy right": 3}
    kinds |= {"left": 90, "right": 90}
    texts = [text for text, times in kinds.items() for _ in range(times)]
    (rule,) = Swap1Classifier().fit(texts, ["left right" in text for text in texts]).rules_
    assert {condition.feature for condition in rule.conditions} == {"left", "right"}


@settings(max_examples=10)
@given(seed=seeds)
def test_with_a_shortlist_rep_still_ends_where_no_deletion_is_free(seed):
    X, rows, y, _ = problem(seed, 300)
    examples = [(row, label == 0, 1) for row, label in zip(rows, y, strict=True)]
    with mock.patch.object(reduced_error, "SHORTLIST", 2):
        learned = RepClassifier(negation=True, random_state=seed).fit(X, y == 0).rules_
    rules = [tuple(rule[0]) for rule in as_reference(learned)]

    def check(examples, split):
        cost, _ = reference.cheapest_deletion(rules, split(examples)[1], lambda r: [r[:-1]], False)
        assert cost > 0
        return []

    reference.decision_list(check, examples, seed)


@pytest.mark.parametrize("name", SPLITTING)
def test_a_random_state_object_seeds_the_splits(name):
    X, _, y, _ = problem(0, 200)
    first, again, *others = (
        LEARNERS[name](random_state=np.random.RandomState(seed)).fit(X, y).rules_
        for seed in (0, 0, 1, 2, 3)
    )
    assert first == again
    assert any(other != first for other in others)


@pytest.mark.parametrize("name", SPLITTING)
def test_negation_is_suggested_only_where_it_is_off(name):
    texts, y = ["note signed"] * 40 + ["note"] * 20, ["valid"] * 40 + ["void"] * 20
    with pytest.warns(RuleWarning, match="try negation=True"):
        LEARNERS[name]().fit(texts, y)
    assert "NOT signed => void" in str(LEARNERS[name](negation=True).fit(texts, y).rules_)
    with pytest.warns(RuleWarning, match="^(?!.*negation)no rules"):
        LEARNERS[name](negation=True).fit(["note"] * 60, y)
