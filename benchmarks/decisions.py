"""Plain rules and operating points: ``python -m benchmarks.decisions [CASE ...]``."""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.learners import print_table
from gpurules import RuleClassifier, RuleWarning

Lines = Iterator[list[str]]


def _line(name: str, data: Split, label: object, **settings: Any) -> list[str]:
    model = RuleClassifier(**settings).fit(data.X_train, data.y_train)
    predicted = model.predict(data.X_test)
    is_right, is_given = predicted == data.y_test, predicted == label
    shares = (is_right, is_right[is_given], is_given[np.array(data.y_test) == label])
    spelled = ", ".join(f"{key}={value!r}" for key, value in settings.items())
    return [name, f"`{spelled}`", str(model.rules_.size), *(f"{s.mean():.1%}" for s in shares)]


def claims() -> Lines:
    table = pl.read_csv(datasets.folder() / "risk" / "fraud-claims.csv.gz")
    X, y = table.drop("FraudFound_P", "Year"), table["FraudFound_P"].to_numpy()
    data = datasets.Table(X, y, table["Year"].to_numpy()).split(1996)
    yield _line("fraud-claims", data, 1, voting=False, min_precision=0.1)


def imdb() -> Lines:
    data = datasets.corpus("imdb")
    labels = np.array(data.y_train), np.array(data.y_test)
    for negative, positive in (("neg", "pos"), ("unhappy", "happy")):
        y_train, y_test = (np.where(y == "neg", negative, positive) for y in labels)
        spelled = data._replace(y_train=y_train, y_test=y_test)
        yield _line(f"IMDB, {negative}", spelled, negative, voting=False, max_size=30)


def offensive() -> Lines:
    data = datasets.corpus("offensive")
    for precision in (0.8, 0.9):
        yield _line("offensive", data, "offensive", voting=False, min_precision=precision)


def recall() -> Lines:
    for name in datasets.RISK_TABLES:
        yield _line(name, datasets.risk_table(name).split(0), 1, min_recall=0.9)
    for name in ("screening-ace", "screening-nagtegaal"):
        yield _line(name, datasets.corpus(name), "yes", min_recall=0.9)


if __name__ == "__main__":
    warnings.simplefilter("always", RuleWarning)
    cases = {case.__name__: case for case in (claims, imdb, offensive, recall)}
    lines = (line for name in sys.argv[1:] or cases for line in cases[name]())
    print_table(["Data", "Settings", "Size", "Accuracy", "Precision", "Recall"], lines)
