"""The public data sets, from the folder in GPURULES_DATA (docs/data.md), and generated ones."""

import gzip
import json
import os
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import CountVectorizer

from gpurules.readers import read

TWELVE_TABLES = [
    "breast-cancer",
    "credit-g",
    "glass",
    "hypothyroid",
    "ionosphere",
    "kr-vs-kp",
    "segment",
    "soybean",
    "spambase",
    "tic-tac-toe",
    "vehicle",
    "vote",
]
RISK_TABLES = ["adult", "bank", "credit-g", "framingham", "fraud", "heloc"]
MORE_TABLES = ["phoneme", "lending", "electricity", "pendigits"]
REGRESSION_TABLES = ["abalone", "california", "concrete", "diamonds"]
IMDB = "text/imdb.jsonl.gz"


class Split(NamedTuple):
    X_train: Any
    y_train: np.ndarray
    X_test: Any
    y_test: np.ndarray
    terms: np.ndarray | None = None


class Table(NamedTuple):
    X: Any
    y: np.ndarray
    folds: np.ndarray

    def split(self, fold: int) -> Split:
        test = self.folds == fold
        return Split(self.X.filter(~test), self.y[~test], self.X.filter(test), self.y[test])


def folder() -> Path:
    if "GPURULES_DATA" not in os.environ:
        raise SystemExit("set GPURULES_DATA to the folder of public data sets (docs/data.md)")
    return Path(os.environ["GPURULES_DATA"])


def records(name: str) -> list[dict[str, Any]]:
    with gzip.open(folder() / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


@cache
def corpus(name: str) -> Split:
    """Raw text. Reuters has every story, and only its ten largest topics as labels."""
    documents = records(name if name in ("20newsgroups", "reuters") else f"text/{name}")
    if name == "reuters":
        topics = _largest_topics(documents)
        documents = [d | {"label": [t for t in d["labels"] if t in topics]} for d in documents]
    parts = ([d for d in documents if d["split"] == part] for part in ("train", "test"))
    return Split(*([d[field] for d in part] for part in parts for field in ("text", "label")))


def joined_halves(documents: pl.DataFrame, n_bytes: int) -> pl.DataFrame:
    """About so many bytes of new documents, with the columns ``text`` and ``label``.

    Each joins the first half of a random document's words to the second half of another's that
    has the same label. So the words are real, and the rows are not mere copies.
    """
    documents = documents.sort("label", maintain_order=True)
    words = pl.col("text").str.split(" ")
    middle = words.list.len() // 2
    halves = documents.select(
        first=words.list.head(middle).list.join(" "), second=words.list.slice(middle).list.join(" ")
    )
    rng, labels = np.random.default_rng(0), documents["label"].to_numpy()
    n_rows = round(n_bytes / documents["text"].str.len_bytes().mean())
    first = rng.integers(len(documents), size=n_rows)
    bounds = (np.searchsorted(labels, labels, side)[first] for side in ("left", "right"))
    text = halves["first"][first] + " " + halves["second"][rng.integers(*bounds)]
    return pl.DataFrame({"text": text, "label": documents["label"][first]})


def reviews(part: str) -> pl.DataFrame:
    """IMDB's ``train`` or ``test`` rows, with the columns ``text`` and ``label``."""
    rows = pl.read_ndjson(folder() / IMDB)
    return rows.filter(split=part).select("text", "label")


def generated_reviews(n_rows: int, n_words: int = 75_000) -> pl.DataFrame:
    """A stand-in for `reviews`: as long, in random words whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(0)
    letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz" * 100 + "AEIT'.," * 20 + "é"), 10**6)
    spelling, lengths = "".join(letters), np.log2(np.arange(n_words) + 8).astype(int) * 2 // 3
    words = pl.Series([spelling[12 * k : 12 * k + n] for k, n in enumerate(lengths)])
    labels = rng.integers(2, size=n_rows)
    rows = np.repeat(np.arange(n_rows), rng.integers(30, 400, n_rows))
    ranks = (n_words ** rng.random(len(rows))).astype(int) - 1
    # Outside the commonest words, the odd ones lean to one label and the even ones to the other.
    leans = (ranks > 100) & (rng.random(len(rows)) < 0.15)
    ranks = np.where(leans, ranks // 2 * 2 + labels[rows], ranks)
    tokens = pl.DataFrame({"row": rows, "text": words[ranks]})
    texts = tokens.group_by("row", maintain_order=True).agg(pl.col("text").str.join(" "))
    return pl.DataFrame({"text": texts["text"], "label": np.array(["neg", "pos"])[labels]})


def measurements(n_rows: int, width: int = 30) -> tuple[np.ndarray, np.ndarray]:
    """float32. The log odds are linear in eight columns, plus a conjunction and a product."""
    X, log_odds, rng = _measured(n_rows, width)
    return X, rng.random(n_rows) < 1 / (1 + np.exp(-log_odds))


def measured_quantity(n_rows: int, width: int = 30) -> tuple[np.ndarray, np.ndarray]:
    """The log odds of `measurements` as a target, with normal noise."""
    X, signal, rng = _measured(n_rows, width)
    return X, signal + rng.standard_normal(n_rows)


def _measured(n_rows: int, width: int) -> tuple[np.ndarray, np.ndarray, np.random.Generator]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, width)).astype(np.float32)
    linear, both = X[:, :8] @ rng.normal(size=8), (X[:, 8] > 0.5) & (X[:, 9] < 0)
    return X, linear / 2 + 1.5 * both + X[:, 10] * X[:, 11] / 2 - 1, rng


@cache
def risk_table(name: str) -> Table:
    return _with_folds(folder() / "risk" / f"{name}.csv.gz")


@cache
def more_table(name: str) -> Table:
    return _with_folds(folder() / "more-tables" / f"{name}.csv.gz")


@cache
def regression_table(name: str) -> Table:
    return _with_folds(folder() / "regression" / f"{name}.csv.gz")


def _with_folds(path: Path) -> Table:
    frame = pl.read_csv(path, null_values="NA", infer_schema_length=None)
    return Table(frame.drop("y", "fold"), frame["y"].to_numpy(), frame["fold"].to_numpy())


@cache
def newsgroups_matrix() -> Split:
    """20 Newsgroups, split by date: 11,314 training rows of 125,241 terms."""
    messages = records("20newsgroups")
    return _vectorised(messages, np.array([message["label"] for message in messages]))


@cache
def reuters_matrix() -> Split:
    """Reuters-21578, ModApte: every story, with a 0/1 column for each of the ten largest topics."""
    stories = records("reuters")
    topics = _largest_topics(stories)
    y = np.array([[topic in story["labels"] for topic in topics] for story in stories], int)
    return _vectorised(stories, y)


def _largest_topics(stories: list[dict[str, Any]]) -> list[str]:
    sizes = Counter(t for story in stories if story["split"] == "train" for t in story["labels"])
    return [topic for topic, _ in sizes.most_common(10)]


def _vectorised(documents: list[dict[str, Any]], y: np.ndarray) -> Split:
    train, test = (
        [row for row, document in enumerate(documents) if document["split"] == part]
        for part in ("train", "test")
    )
    vectoriser = CountVectorizer(binary=True, stop_words="english")
    X_train = vectoriser.fit_transform(documents[row]["text"] for row in train)
    X_test = vectoriser.transform(documents[row]["text"] for row in test)
    X_train.sort_indices()
    return Split(X_train, y[train], X_test, y[test], vectoriser.get_feature_names_out())


@cache
def table(name: str) -> Table:
    data = read(folder() / "tables" / f"{name}.arff", target="class" if name == "wine" else None)
    numbers = np.array([data.declared_classes.index(label) for label in data.y])
    return Table(data.X, np.array(data.y), fold_numbers(numbers))


def fold_numbers(class_numbers: np.ndarray, n_folds: int = 10) -> np.ndarray:
    """Rows are sorted by class, then by position, and dealt out in turn."""
    folds = np.empty(len(class_numbers), int)
    folds[np.argsort(class_numbers, kind="stable")] = np.arange(len(folds)) % n_folds
    return folds
