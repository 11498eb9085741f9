"""`min_precision`, `min_recall` and `positive`."""

import numpy as np
import pytest

from gpurules import RuleClassifier, RuleWarning
from tests.learners.planted import graded, two_classes

either_way = pytest.mark.parametrize("voting", [True, False])


@either_way
@pytest.mark.parametrize("form", ["two", "many", "multi-label"])
def test_min_precision_holds_on_new_rows_and_costs_only_recall(voting, form):
    def in_form(X, y):
        return X, {"two": y == 1, "many": y, "multi-label": y[:, None] == [1, 2]}[form]

    X, y = graded(1, 20_000)
    recalls = []
    for target in (0.8, 0.9):
        model = RuleClassifier(min_precision=target, voting=voting).fit(*in_form(*graded(0, 8000)))
        assert min(model.held_out_precision_.values()) >= target
        given = model.predict(X)[:, 0] == 1 if form == "multi-label" else model.predict(X) == 1
        assert np.mean(y[given] == 1) >= target - 0.03
        recalls.append(np.mean(given[y == 1]))
    assert recalls[0] > recalls[1] > 0.2


@either_way
def test_a_precision_that_cannot_be_met_is_reported(voting):
    texts, y = two_classes(0, noise=0.2)
    with pytest.warns(RuleWarning, match=r"min_precision=0.99 cannot be met.*: x reaches 0\.[789]"):
        model = RuleClassifier(min_precision=0.99, voting=voting, max_rules=3).fit(texts, y)
    assert model.held_out_precision_["x"] < 0.99


@pytest.mark.parametrize("labels", [("No", "Yes"), ("false", "true"), (-1, 1), (0.0, 1.0)])
def test_min_precision_is_that_of_yes_even_where_it_is_the_majority(labels):
    X, y = graded(0, 2000)
    model = RuleClassifier(min_precision=0.8).fit(X, np.where(y == 1, *labels))
    assert list(model.held_out_precision_) == [labels[1]]
