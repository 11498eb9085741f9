"""Plain rules and operating points: ``python -m benchmarks.decisions [claims|imdb|recall ...]``."""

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

RISK_TABLES = ("adult", "bank", "credit-g", "framingham", "fraud", "heloc")
Lines = Iterator[list[str]]


def _table(name: str, target: str, is_test: pl.Expr, *dropped: str) -> Split:
    table = pl.read_csv(datasets.folder() / "risk" / f"{name}.csv.gz", infer_schema_length=None)
    train, test = table.filter(~is_test), table.filter(is_test)
    X_train, X_test = (own.drop(target, *dropped) for own in (train, test))
    return Split(X_train, train[target].to_numpy(), X_test, test[target].to_numpy())


def _text(name: str) -> Split:
    table = pl.read_ndjson(datasets.folder() / "text" / f"{name}.jsonl.gz")
    train, test = (table.filter(split=part) for part in ("train", "test"))
    return Split(train["text"], train["label"].to_numpy(), test["text"], test["label"].to_numpy())


def _line(name: str, data: Split, label: object, **settings: Any) -> list[str]:
    model = RuleClassifier(**settings).fit(data.X_train, data.y_train)
    predicted = model.predict(data.X_test)
    is_right, is_given = predicted == data.y_test, predicted == label
    shares = (is_right, is_right[is_given], is_given[data.y_test == label])
    spelled = ", ".join(f"{key}={value!r}" for key, value in settings.items())
    return [name, f"`{spelled}`", str(model.rules_.size), *(f"{s.mean():.1%}" for s in shares)]


def claims() -> Lines:
    data = _table("fraud-claims", "FraudFound_P", pl.col("Year") == 1996, "Year")
    yield _line("fraud-claims", data, 1, voting=False, min_precision=0.1)


def imdb() -> Lines:
    data = _text("imdb")
    for negative, positive in (("neg", "pos"), ("unhappy", "happy")):
        y_train, y_test = (np.where(y == "neg", negative, positive) for y in data[1:4:2])
        spelled = data._replace(y_train=y_train, y_test=y_test)
        yield _line(f"IMDB, {negative}", spelled, negative, voting=False, max_size=30)


def recall() -> Lines:
    for name in RISK_TABLES:
        yield _line(name, _table(name, "y", pl.col("fold") == 0, "fold"), 1, min_recall=0.9)
    for name in ("screening-ace", "screening-nagtegaal"):
        yield _line(name, _text(name), "yes", min_recall=0.9)


if __name__ == "__main__":
    warnings.simplefilter("always", RuleWarning)
    cases = {case.__name__: case for case in (claims, imdb, recall)}
    lines = (line for name in sys.argv[1:] or cases for line in cases[name]())
    print_table(["Data", "Settings", "Size", "Accuracy", "Precision", "Recall"], lines)
