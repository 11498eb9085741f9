"""The search is exact, on every backend, and keeps to its limits."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurules import InputError, mine_rules
from gpurules.backends.contract import Backend
from gpurules.backends.engine import Engine, batches
from gpurules.learners.mining import miner
from gpurules.learners.mining.query import MEASURES
from tests.estimators.samples import quiet
from tests.every_backend import every_backend, running_on
from tests.mining.brute_force import as_brute_force, every_rule, problem

pytestmark = quiet
seeds = st.integers(0, 2**32)
AS_TEXT = {"text_columns": ["note"]}
# Thresholds are sums of powers of two, so that floats and fractions agree on them.
queries = st.fixed_dictionaries(
    {
        "negation": st.sampled_from([True, True, False]),
        "max_conditions": st.sampled_from([3, 2, 1]),
        "min_support": st.sampled_from([0, 0.0625, 0.25]),
        "min_confidence": st.sampled_from([0, 0.5, 1]),
    }
).flatmap(
    lambda query: st.sampled_from(
        [
            {"redundant": False},
            {"redundant": True},
            {"redundant": False, "min_improvement": 0.1 + 2**-30},
        ]
    ).map(lambda redundancy: query | redundancy)
)


def assert_as_brute_force(table, y, weights, query, **on):
    mined = mine_rules(table, y, top=None, sample_weight=weights, **query, **AS_TEXT, **on)
    table, y, weights = table[weights > 0], y[weights > 0], weights[weights > 0]
    sides = {(label, False): y == label for label in set(y)}
    if query["negation"] and len(sides) != 2:
        sides |= {(label, True): y != label for label in set(y)}
    expected = every_rule(table, sides, weights, **query)
    assert as_brute_force(mined, table) == expected
    return expected


@given(seed=seeds, query=queries, n_classes=st.integers(2, 3), heaviest=st.sampled_from([1, 3]))
@settings(max_examples=20)
def test_all_rules_are_those_of_brute_force(seed, query, n_classes, heaviest):
    table, y = problem(seed, n_classes=n_classes)
    weights = np.random.default_rng(seed).choice([0, 1, 1, 1, 1, heaviest, heaviest], len(y))
    assert_as_brute_force(table, y, weights, query)


@pytest.mark.parametrize("seed", range(2))
def test_a_long_rule_is_compared_with_every_subset(seed):
    table, y = problem(seed, n_rows=300, n_classes=2)
    query = {"negation": False, "max_conditions": 5, "redundant": False}
    expected = assert_as_brute_force(table, y, np.ones(len(y), int), query)
    assert max(len(conditions) for conditions, *_ in expected) == 5


@every_backend
@pytest.mark.parametrize("a_histogram_costs", [0, 10**6])
def test_every_backend_by_masks_and_by_histograms(backend, a_histogram_costs):
    table, y = problem(a_histogram_costs, n_rows=70)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    query = {"negation": True, "max_conditions": 3, "redundant": False, "min_support": 0.25}
    costs = dict.fromkeys(["BY_WORDS", "BY_ROWS"], a_histogram_costs)
    with running_on(backend) as on, mock.patch.multiple(batches, **costs):
        assert len(assert_as_brute_force(table, y, weights, query, **on)) > 50


@given(seed=seeds, query=queries, by=st.sampled_from(list(MEASURES)), top=st.integers(1, 60))
@settings(max_examples=25)
def test_the_top_rules_are_the_first_of_all(seed, query, by, top):
    table, y = problem(seed)
    weights = np.random.default_rng(seed).choice([1, 1, 0.3], len(y)) if seed % 2 else None
    query |= {"by": by, "sample_weight": weights, **AS_TEXT}
    everything = mine_rules(table, y, top=None, **query)
    with mock.patch.object(miner, "CANDIDATES_A_STEP", 500):  # so that it counts as large
        assert mine_rules(table, y, top=top, **query) == everything[:top]
    merits = everything[:top].to_dict()[by]
    assert merits == sorted(merits, reverse=True)


@given(seed=seeds, by=st.sampled_from(list(MEASURES)), many=st.sampled_from([1, 4096]))
@settings(max_examples=12)
def test_the_top_rules_of_skewed_terms_in_small_steps(seed, by, many):
    rng = np.random.default_rng(seed)
    X = rng.random((150, 22)) < 0.9 / np.arange(1, 23)
    y = (X[:, 3] | X[:, 7] | X[:, 9]) & ~X[:, 2] ^ (rng.random(150) < 0.1)
    query = {"max_conditions": 4, "by": by, "backend": "numba"}
    everything = mine_rules(sp.csr_array(X), y, top=None, **query)
    with (
        mock.patch.multiple(miner, CANDIDATES_A_STEP=300, MANY_PARTNERS=many),
        mock.patch.object(Backend, "mask_bytes", 150 * 80),
    ):
        assert mine_rules(X, y, top=30, **query) == everything[:30]


def test_each_label_of_multi_label_data_stands_alone():
    table, y = problem(0)
    Y = np.column_stack([y == "x", y != "y"])
    sides = {(k, against): Y[:, k] != against for k in range(2) for against in (False, True)}
    mined = mine_rules(table, Y.astype(int), top=None, **AS_TEXT)
    expected = every_rule(table, sides, np.ones(len(y), int), True, 2, False)
    assert as_brute_force(mined, table) == expected


def test_the_class_rules_of_mlxtend(data_dir):
    from benchmarks import mining

    pytest.importorskip("mlxtend")
    table = pd.read_csv(data_dir / "mushrooms.csv")
    expected = mining.rules_of_itemsets(mining.itemsets(pd.get_dummies(table), 0.2, 3), len(table))
    assert len(expected) > 1000
    assert mining.agrees(expected, table, min_support=0.2, max_conditions=3)


def test_a_vast_search_is_refused_after_counting_single_terms():
    rng = np.random.default_rng(0)
    X, y = sp.random_array((300, 40_000), density=0.02, random_state=rng), rng.integers(0, 2, 300)
    with (
        mock.patch.object(Engine, "answer", autospec=True, side_effect=Engine.answer) as answer,
        pytest.raises(
            InputError, match="max_candidates is 100,000,000: raise min_support, set top"
        ),
    ):
        mine_rules(X, y, top=None, backend="numpy")
    assert answer.call_count == 2


@pytest.mark.parametrize(("longest", "remedy"), [(2, "to 1"), (3, "to [12]")])
def test_too_many_rules_to_hold_are_refused(longest, remedy):
    with (
        mock.patch("gpurules.learners.mining.query.MOST_HELD", 100),
        pytest.raises(InputError, match=f"more than 100 rules.*max_conditions {remedy}"),
    ):
        mine_rules(*problem(0), top=None, redundant=True, max_conditions=longest, **AS_TEXT)
