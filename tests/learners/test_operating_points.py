"""`min_precision`, `min_recall` and `positive`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from gpurules import InputError, RuleClassifier, RuleWarning
from gpurules.learners.operating_point import Outcome, Target
from gpurules.learners.plain.thresholds import Trial, best_trial
from tests.estimators.samples import quiet
from tests.every_backend import running_on
from tests.learners.planted import graded, two_classes

either_way = pytest.mark.parametrize("voting", [True, False])


def risks(seed, n_rows):
    """About one row in twelve is positive, and hardly any is likely to be."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 6, (n_rows, 3))
    return X, rng.random(n_rows) < expit(X @ [0.6, 0.4, 0] - 5.3)


@either_way
@pytest.mark.parametrize("form", ["two", "many", "multi-label"])
def test_min_precision_holds_on_new_rows_and_costs_only_recall(voting, form):
    def in_form(X, y):
        return X, {"two": y == 1, "many": y, "multi-label": y[:, None] == [1, 2]}[form]

    X, y = graded(1, 20_000)
    recalls = []
    for target in (0.8, 0.9):
        model = RuleClassifier(min_precision=target, voting=voting, max_size=16)
        model.fit(*in_form(*graded(0, 16_000)))
        assert min(model.held_out_precision_.values()) >= target
        given = model.predict(X)[:, 0] == 1 if form == "multi-label" else model.predict(X) == 1
        assert np.mean(y[given] == 1) >= target - 0.03
        recalls.append(np.mean(given[y == 1]))
    assert recalls[0] > recalls[1] > 0.2


@either_way
def test_a_precision_that_cannot_be_met_is_reported(voting):
    texts, y = two_classes(0, n_rows=800, noise=0.2)
    with pytest.warns(
        RuleWarning, match=r"min_precision=0.99 cannot be met.*: x reaches 0\.[6789]"
    ):
        model = RuleClassifier(min_precision=0.99, voting=voting, max_size=9, ngrams=1).fit(
            texts, y
        )
    assert model.held_out_precision_["x"] < 0.99


@pytest.mark.parametrize("labels", [("No", "Yes"), ("false", "true"), (-1, 1), (0.0, 1.0)])
def test_min_precision_is_that_of_yes_even_where_it_is_the_majority(labels):
    X, y = graded(0, 2000)
    model = RuleClassifier(min_precision=0.8, max_size=2).fit(X, np.where(y == 1, *labels))
    assert list(model.held_out_precision_) == [labels[1]]


@either_way
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_precision_is_in_real_rows_and_may_be_under_a_half(voting, class_weight):
    model = RuleClassifier(min_precision=0.18, voting=voting, class_weight=class_weight, max_size=6)
    X, y = risks(1, 20_000)
    given = model.fit(*risks(0, 5000)).predict(X)
    assert 0.16 < y[given].mean() < 0.26
    assert model.held_out_precision_[True] == pytest.approx(y[given].mean(), abs=0.04)
    assert given[y].mean() > 0.45


@either_way
def test_min_recall_holds_on_new_rows_and_costs_only_precision(voting):
    (X, y), precisions = risks(1, 20_000), []
    for target in (0.6, 0.9):
        model = RuleClassifier(min_recall=target, voting=voting, max_size=6).fit(*risks(0, 5000))
        assert model.held_out_recall_[True] >= target
        assert model.predict(X)[y].mean() >= target - 0.05
        precisions.append(y[model.predict(X)].mean())
    assert precisions[0] > precisions[1] > y.mean()


def test_a_target_leaves_the_probabilities_as_they_were():
    X, y = risks(0, 3000)
    usual, moved = (RuleClassifier(max_size=6, min_recall=own).fit(X, y) for own in (None, 0.9))
    np.testing.assert_array_equal(moved.predict_proba(X), usual.predict_proba(X))
    assert moved.predict(X).mean() > 0.3 > usual.predict(X).mean()
    refitted = moved.rules_.recount(X, y, points=True)
    assert refitted.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)
    assert refitted.predict(X).mean() > 0.3


@either_way
def test_with_few_positives_it_errs_towards_recall_and_says_so(voting):
    with pytest.warns(RuleWarning, match=r"errs towards recall.*too few positives.*True has 32,"):
        model = RuleClassifier(min_recall=0.8, voting=voting, max_size=3).fit(*risks(0, 300))
    assert model.held_out_recall_[True] > 0.87


@given(st.floats(0, 1), st.floats(1, 1e6))
def test_fewer_positives_must_show_more_recall(recall, positives):
    asked = Target(None, recall).required_recall
    assert 1 >= asked(positives / 2) >= asked(positives) >= asked(1e9) == recall


@either_way
def test_a_precision_out_of_reach_does_not_give_every_row_the_label(voting):
    X, y = np.zeros((200, 1)), np.arange(200) < 40
    with pytest.warns(RuleWarning) as caught:
        model = RuleClassifier(min_precision=0.9, voting=voting, backend="numpy").fit(X, y)
    assert any("True gets no row right" in str(warning.message) for warning in caught)
    assert not model.predict(X).any()


@pytest.mark.parametrize(
    ("right", "wrong", "expected"), [(505, 67, True), (5050, 670, False), (15, 2, False)]
)
def test_a_miss_is_noise_only_if_it_is_neither_significant_nor_maybe_large(right, wrong, expected):
    assert Target(0.9, None).is_within_noise(Outcome(right, wrong, 10**4, 10**4)) == expected


def test_a_near_miss_is_taken_only_for_much_more_recall():
    def trial(threshold, right, wrong):
        return Trial(threshold, Outcome(right, wrong, 4000, 8000), Outcome(right, 9, 4000, 8000))

    near_miss, far_miss = trial(0.8, 505, 67), trial(0.7, 900, 300)
    for right, threshold in ((250, 0.8), (480, 0.9)):
        trials = [trial(0.9, right, 15), near_miss, far_miss]
        assert best_trial(Target(0.9, None), trials).threshold == threshold


def test_a_low_precision_is_not_met_by_imagined_rows():
    assert Outcome(1, 11, 5, 50).precision < 0.1


@either_way
@pytest.mark.parametrize("classes", ["two", "many"])
def test_positive_names_the_class_whose_recall_is_wanted(voting, classes):
    X, y = graded(0, 1500)
    y = np.minimum(y, 1) if classes == "two" else y
    model = RuleClassifier(min_recall=0.97, positive="0", voting=voting, max_size=5).fit(X, y)
    assert list(model.held_out_recall_) == [0]
    assert np.mean(model.predict(X)[y == 0] == 0) >= 0.97


@quiet
def test_positive_names_the_class_that_monotone_speaks_of():
    X, y = risks(0, 2000)

    def uses_x0(**settings):
        return "x0" in str(RuleClassifier(max_size=4, **settings).fit(X, y).rules_[:])

    assert uses_x0(monotone={"x0": -1}, positive=False)
    assert not uses_x0(monotone={"x0": -1})


@pytest.mark.parametrize(
    ("settings", "y", "cause"),
    [
        ({"min_recall": 90}, "aab", "from 0 to 1"),
        ({"min_recall": 0.9}, "abc", "name it with positive="),
        ({"positive": "A"}, "aab", "no such label; it has a, b"),
        ({"positive": "a"}, [["a"], ["a"], ["b"]], "y is multi-label"),
        ({"min_recall": 0.9, "class_weight": "balanced"}, [["a"], ["a"], ["b"]], "leave it out"),
    ],
)
def test_a_bad_target_names_its_cause(settings, y, cause):
    with pytest.raises(InputError, match=cause):
        RuleClassifier(**settings).fit(["one", "two", "three"], list(y))


@quiet
@either_way
def test_the_same_operating_point_on_another_backend(voting):
    X, y = risks(0, 600)
    model = RuleClassifier(
        backend="numpy", min_recall=0.7, voting=voting, max_size=2, class_weight="balanced"
    )
    expected = model.fit(X, y).rules_, model.held_out_precision_
    with running_on("numba-2") as on:
        assert (model.set_params(**on).fit(X, y).rules_, model.held_out_precision_) == expected


@pytest.mark.parametrize("min_precision", [0.85, 0.9, 0.95])
def test_plain_rules_on_a_small_table_reach_a_precision_that_can_be_met(min_precision):
    X, y = load_breast_cancer(return_X_y=True)
    X, new, y, truth = train_test_split(X, 1 - y, train_size=200, random_state=0)
    given = RuleClassifier(voting=False, min_precision=min_precision).fit(X, y).predict(new) == 1
    assert given[truth == 1].mean() > 0.5
    assert truth[given].mean() >= min_precision - 0.05
