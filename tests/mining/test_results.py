"""What a user gets from mining, and can do with it."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from gpurules import AssociationRuleClassifier, InputError, RuleClassifier, RuleWarning, mine_rules
from tests.estimators.samples import matched, mixed_table
from tests.mining.brute_force import problem

TEXTS = ["red bike"] * 12 + ["honda bike"] * 6 + ["honda car"] * 8 + ["red wine"] * 9
TOPICS = ["cycle"] * 12 + ["motor"] * 14 + ["drink"] * 9


def test_the_measures_follow_their_definitions():
    table, y = mixed_table(0)
    mined = mine_rules(table, y, top=60)
    frame = mined.to_pandas()
    assert set(frame["against"]) == {False, True}
    for rows, line in zip(matched(mined, table), frame.itertuples(), strict=True):
        right = (y == line.label) != line.against
        confidence, prior = right[rows].mean(), right.mean()
        assert (line.covered, line.support) == (rows.sum(), pytest.approx((rows & right).mean()))
        assert (line.confidence, line.lift) == pytest.approx((confidence, confidence / prior))
        assert line.certainty_factor == pytest.approx((confidence - prior) / (1 - prior))
        assert line.correlation == pytest.approx(np.corrcoef(rows, right)[0, 1])
    assert mined.to_polars().to_dict(as_series=False) == frame.to_dict("list")


def test_the_p_value_is_fishers_times_the_size_of_the_search():
    line = mine_rules(TEXTS, TOPICS, label="motor").to_pandas().set_index("conditions").loc["honda"]
    n_rules = 2 * (10 + math.comb(10, 2))  # for and against, on five words and their absence
    fisher = fisher_exact([[14, 0], [0, 21]], alternative="greater").pvalue
    assert line["p_value"] == pytest.approx(fisher * n_rules, rel=1e-9)


def test_noise_gives_no_significant_rule():
    rng = np.random.default_rng(0)
    mined = mine_rules(rng.random((400, 40)) < 0.3, rng.integers(0, 2, 400), max_conditions=3)
    assert min(mined.to_dict()["p_value"]) > 0.05


def test_rules_for_and_against_a_label():
    mined = mine_rules(TEXTS, TOPICS, label="cycle", min_confidence=1)
    lines = [line.split("  ")[-1] for line in str(mined).splitlines()]
    assert {"bike AND NOT honda => cycle", "honda => NOT cycle"} <= set(lines)
    assert "honda => cycle -1  (covers 14, errors 14)" in map(str, mined)
    only_for = mine_rules(TEXTS, TOPICS, label="cycle", min_confidence=1, against=False)
    assert list(only_for) == [rule for rule in mined if not rule.points]


def test_one_of_two_classes_is_mined_against_only_when_it_is_named():
    y = np.array(TOPICS) == "cycle"
    assert {(rule.label, rule.points) for rule in mine_rules(TEXTS, y)} == {(False, 0), (True, 0)}
    for label in (True, np.True_, "True"):
        sides = {(rule.label, rule.points) for rule in mine_rules(TEXTS, y, label=label)}
        assert sides == {(True, 0), (True, -1)}


def test_it_is_a_sequence():
    mined = mine_rules(*problem(0), top=30)
    rules, frame = list(mined), mined.to_pandas()
    assert (len(rules), mined[-1], list(mined[5:1:-2])) == (30, rules[-1], rules[5:1:-2])
    chosen = frame["confidence"] > frame["confidence"].median()
    assert list(mined[chosen]) == [rules[k] for k in frame.index[chosen]] != []
    assert mined[frame.index[chosen]] == mined[chosen] != mined
    assert pickle.loads(pickle.dumps(mined)) == mined
    assert repr(mined).endswith("... and 10 more")
    with pytest.raises(IndexError):
        mined[30]


@pytest.mark.parametrize(("n_labels", "each"), [(3, 3), (12, 1)])
def test_the_default_list_has_the_best_for_and_against_every_label(n_labels, each):
    rng = np.random.default_rng(0)
    X, y = rng.random((200, 9)) < 0.5, rng.integers(0, n_labels, 200)
    mined, everything = mine_rules(X, y), mine_rules(X, y, top=None)
    best = everything.to_pandas().groupby(["label", "against"]).head(each)
    assert len(mined) == 2 * n_labels * each
    assert mined == everything[best.index]


def test_the_default_list_starts_a_fit():
    table, y = mixed_table(0)
    mined = mine_rules(table, y)
    learned = RuleClassifier(initial_rules=mined).fit(table, y).rules_
    assert len(mined) == 18
    assert [(r.conditions, r.label, r.covered, r.errors) for r in learned[:18]] == [
        (r.conditions, r.label, r.covered, r.errors) for r in mined
    ]


@pytest.mark.parametrize("X", [TEXTS, pd.DataFrame({"same": [1] * len(TEXTS)})])
def test_no_rules_is_an_empty_list_and_a_warning(X):
    with pytest.warns(RuleWarning, match="no rules were found"):
        mined = mine_rules(X, TOPICS, min_support=0.9)
    assert (list(mined), len(str(mined).splitlines()), mined.to_polars().shape) == ([], 1, (0, 10))


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"min_support": 5}, "min_support must be a number from 0 to 1"),
        ({"top": 0}, "top must be"),
        ({"by": "phi"}, "unknown by 'phi'.*correlation"),
        ({"max_conditions": 13}, "at most 12"),
        ({"label": "car"}, "no label 'car'; the labels are cycle, drink, motor"),
        ({"label": ["cycle"]}, "one label"),
        ({"against": "no"}, "against must be"),
        ({"redundant": True, "min_improvement": 0.1}, "needs redundant=False"),
        ({"min_lift": 2}, "no parameter 'min_lift'"),
        ({"ngrams": -1}, "ngrams"),
    ],
)
def test_a_bad_parameter_is_named(parameters, cause):
    with pytest.raises(InputError, match=cause):
        mine_rules(TEXTS, TOPICS, **parameters)


def test_the_classifier_finds_conjunctions_and_keeps_to_its_thresholds():
    rng = np.random.default_rng(0)
    X = rng.random((600, 8)) < 0.5
    y = X[:, 0] & X[:, 1] & ~X[:, 2] | X[:, 3] & X[:, 4]
    model = AssociationRuleClassifier().fit(X, y)
    found = {str(rule).split(" =>")[0] for rule in model.rules_ if rule.label}
    assert found == {"x3 AND x4", "x0 AND x1 AND NOT x2"}
    assert model.score(X, y) == 1
    y ^= rng.random(600) < 0.1
    rules = AssociationRuleClassifier(0.15, 0.85).fit(X, y).rules_
    assert len(rules) > 0
    assert all(r.covered - r.errors >= max(0.15 * 600, 0.85 * r.covered) for r in rules)
