import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import paper
from gpurules import NegationRuleClassifier, RuleWarning
from gpurules.learners.covering.negation import STRATEGIES

pytestmark = pytest.mark.filterwarnings("ignore::gpurules.errors.RuleWarning")
UNFILTERED = {"min_coverage": 0, "min_laplace": 0}


def described(rules):
    return [([(c.op, c.feature) for c in rule.conditions], rule.label) for rule in rules]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_papers_table_2_needs_negation(strategy):
    learner = NegationRuleClassifier(strategy, **UNFILTERED)
    learner.fit([[1, 1, 0], [1, 1, 1], [1, 0, 1]], list("xyz"), feature_names=list("abc"))
    b_and_not_c = ([("present", "b"), ("absent", "c")], "x")
    assert (b_and_not_c in described(learner.rules_)) == (strategy != "UP")


def test_a_rule_with_negation_from_raw_text():
    texts = ["Bike, ride!", "a bike seat", "BIKE", "bike Honda", "honda car", "the car", "car seat"]
    learner = NegationRuleClassifier("UN").fit(texts, list("xxxyyyy"))
    assert "bike AND NOT honda => x" in str(learner.rules_)
    assert learner.predict(["my bike", "my Honda bike"]).tolist() == ["x", "y"]


@given(seed=st.integers(0, 2**32), strategy=st.sampled_from(sorted(STRATEGIES)))
def test_a_un_step_loses_no_positive_and_a_up_step_ends_the_rule(seed, strategy):
    rng = np.random.default_rng(seed)
    X, y = rng.random((40, 12)) < 0.3, rng.integers(0, 2, 40)
    learner = NegationRuleClassifier(strategy, **UNFILTERED).fit(sp.csr_array(X), y)
    for label in (0, 1):
        rules = [rule for rule in learner.rules_ if rule.label == label]
        covered = np.zeros(40, bool)
        for rule in rules:
            holds = [X[:, int(c.feature[1:])] == (c.op == "present") for c in rule.conditions]
            covered |= np.all(holds, axis=0)
            steps = [c.op for c in rule.conditions[1:]]
            if "Ov" not in strategy and "present" in steps:
                assert steps.index("present") == len(steps) - 1
                assert rule.errors == 0
        assert covered[(y == label) & X.any(axis=1)].all()
        if strategy == "UN":  # no positive is lost, so no seed is needed twice
            assert len({rule.conditions[0] for rule in rules}) == len(rules)


def test_the_user_is_told_why_there_are_no_rules():
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        with pytest.warns(RuleWarning, match="min_laplace"):
            NegationRuleClassifier().fit(["same words"] * 4, list("xyxy"))
        with pytest.warns(RuleWarning, match="any feature"):
            NegationRuleClassifier(stop_words="english").fit(["the", "", "of"], list("xyx"))


@pytest.mark.parametrize(
    ("strategy", "expected"), [("UP", (6609, 2610, 42)), ("UP-or-UN", (6825, 2394, 42))]
)
def test_the_papers_table_4(strategy, expected):
    assert paper.synthetic(strategy, backend="numba") == expected


@pytest.mark.usefixtures("data_dir")
def test_the_papers_table_6_on_iris():
    expected = [(94.7, 92.9), (96.9, 95.4), (96.7, 95.1), (96.9, 95.4), (96.4, 94.8)]
    assert np.array(paper.uci_table("iris")) == pytest.approx(np.array(expected), abs=0.051)
