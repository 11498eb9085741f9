"""Every backend gives the rules of the slow reference."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from gpurules import NegationRuleClassifier
from gpurules.learners.covering.negation import STRATEGIES
from tests.every_backend import every_backend, running_on
from tests.learners import reference_negation as reference

pytestmark = pytest.mark.filterwarnings("ignore::gpurules.errors.RuleWarning")

N_COLUMNS = 7
AS_VECTORISER = {"analyzer": "alphanumeric", "stop_words": "english"}
row_sets = st.frozensets(st.integers(0, N_COLUMNS - 1))
parameters = st.fixed_dictionaries(
    {
        "strategy": st.sampled_from(sorted(STRATEGIES)),
        "max_features": st.sampled_from([None, 1, 3]),
        "max_conditions": st.sampled_from([5, 1, 2, None]),
        "min_coverage": st.sampled_from([0, 0.3]),
        "min_laplace": st.sampled_from([0, 0.6]),
    }
)


def matrix_of(rows):
    return sp.csr_array([[int(column in row) for column in range(N_COLUMNS)] for row in rows])


def as_reference(rules, feature=lambda name: int(name[1:])):
    return [
        (
            [(feature(c.feature), c.op == "absent") for c in r.conditions],
            r.label,
            r.covered,
            r.errors,
        )
        for r in rules
    ]


@every_backend
@given(
    records=st.lists(
        st.tuples(row_sets, st.sampled_from("xyz"), st.integers(1, 3)), min_size=1, max_size=30
    ),
    parameters=parameters,
    as_weights=st.booleans(),
)
def test_one_label_a_row(backend, records, parameters, as_weights):
    repeated = [(row, label) for row, label, times in records for _ in range(times)]
    rows, labels = map(list, zip(*repeated, strict=True))
    expected = reference.learn(
        rows, [{label} for label in labels], sorted(set(labels)), **parameters
    )
    with running_on(backend) as on:
        learner = NegationRuleClassifier(**parameters, **on)
        if as_weights:
            distinct, y, weights = zip(*records, strict=True)
            learner.fit(matrix_of(distinct), list(y), sample_weight=weights)
        else:
            learner.fit(matrix_of(rows), labels)
    assert as_reference(learner.rules_) == expected
    assert learner.predict(matrix_of(rows)).tolist() == reference.predict(
        expected, rows, labels, rows
    )


@every_backend
@given(
    records=st.lists(
        st.tuples(row_sets, st.frozensets(st.integers(0, 2))), min_size=1, max_size=30
    ),
    parameters=parameters,
)
def test_multi_label(backend, records, parameters):
    rows, label_sets = zip(*records, strict=True)
    expected = reference.learn(rows, label_sets, range(3), **parameters)
    y = np.array([[int(label in own) for label in range(3)] for own in label_sets])
    with running_on(backend) as on:
        learner = NegationRuleClassifier(**parameters, **on).fit(matrix_of(rows), y)
    assert as_reference(learner.rules_) == expected
    for row, predicted in zip(rows, learner.predict(matrix_of(rows)), strict=True):
        given_labels = {label for rule, label, _, _ in expected if reference.matches(rule, row)}
        assert set(np.flatnonzero(predicted)) == given_labels


@every_backend
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.usefixtures("data_dir")
def test_real_text(backend, strategy, messages):
    texts, labels, rows = messages
    expected = reference.learn(
        rows, [{label} for label in labels], sorted(set(labels)), strategy, 300
    )
    with running_on(backend) as on:
        learner = NegationRuleClassifier(strategy, max_features=300, **AS_VECTORISER, **on)
        learner.fit(texts, labels)
    assert len(expected) > 20
    assert as_reference(learner.rules_, feature=str) == expected


@pytest.fixture(scope="module")
def messages(data_dir):
    from sklearn.feature_extraction.text import CountVectorizer

    from benchmarks import datasets

    chosen = [m for m in datasets.records("20newsgroups") if m["label"].startswith("rec.")][::25]
    texts = [message["text"][:1500] for message in chosen]
    terms_of = CountVectorizer(stop_words="english").build_analyzer()
    return texts, [message["label"] for message in chosen], [set(terms_of(t)) for t in texts]
