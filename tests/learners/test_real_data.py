"""A few of the benchmark's figures, with slack."""

import pandas as pd
import pytest

from benchmarks import accuracy, datasets
from gpurules import RuleClassifier

pytestmark = pytest.mark.usefixtures("data_dir")


@pytest.mark.parametrize(
    ("data", "max_size", "least"),
    [("thucnews", 2000, 82.5), ("screening-ace", None, 88), ("risk", 10, 78)],
)
def test_accuracy_for_the_size(data, max_size, least):
    result = accuracy.measure(data, max_size)
    assert result.score >= least
    assert result.size <= (max_size or 100)
    assert result.calibration_error < 5


def test_interactions_are_found(data_dir):
    game = datasets.table("tic-tac-toe").split(0)
    model = RuleClassifier(backend="numba").fit(game.X_train, game.y_train)
    assert model.score(game.X_test, game.y_test) >= 0.97
    assert model.rules_.size > 1.5 * len(model.rules_)
    X = pd.read_csv(data_dir / "mushrooms.csv")
    y = X.pop("type")
    model = RuleClassifier(backend="numba").fit(X, y)
    assert (model.score(X, y), model.rules_.size < 20) == (1, True)
