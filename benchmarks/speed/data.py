"""The data of each case. Each kind writes itself into a folder, for the contestants to load."""

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_selection import chi2

from benchmarks import datasets
from benchmarks.speed import storage
from gpurules.bench.corpora import generate
from gpurules.bench.timing import NOISE

MEAN_LENGTH = 112  # words: about 100 distinct terms a document
TEST_ROWS = 5000


@dataclass(frozen=True)
class Data:
    metric = "accuracy"

    def write(self, folder: Path) -> None:
        raise NotImplementedError


class Newsgroups(Data):
    def __str__(self) -> str:
        return "20 Newsgroups"

    def write(self, folder: Path) -> None:
        _save(folder, datasets.newsgroups_matrix())


@dataclass(frozen=True)
class Space(Data):
    """sci.space against the rest, on all terms or the best by chi-square."""

    top: int | None = None
    metric = "F1"

    def __str__(self) -> str:
        return f"sci.space, {'all' if self.top is None else f'top {self.top:,}'} terms"

    def write(self, folder: Path) -> None:
        X_train, y_train, X_test, y_test, _ = datasets.newsgroups_matrix()
        y_train, y_test = ((y == "sci.space").astype(int) for y in (y_train, y_test))
        if self.top is not None:
            best = np.sort(np.argsort(-chi2(X_train, y_train)[0], kind="stable")[: self.top])
            X_train, X_test = X_train[:, best], X_test[:, best]
            _write_arff(folder / "train.arff", X_train, y_train)
            _write_arff(folder / "test.arff", X_test, y_test)
        _save(folder, datasets.Split(X_train, y_train, X_test, y_test))


@dataclass(frozen=True)
class TopTerms(Data):
    """All classes of a corpus, on few enough terms for mlrl-seco to finish."""

    corpus: str
    top: int = 2000

    @property
    def metric(self) -> str:
        return "micro-F1" if self.corpus == "reuters" else "accuracy"

    def write(self, folder: Path) -> None:
        X_train, y_train, X_test, y_test, _ = getattr(datasets, f"{self.corpus}_matrix")()
        best = np.sort(np.argsort(-chi2(X_train, y_train)[0], kind="stable")[: self.top])
        _save(folder, datasets.Split(X_train[:, best], y_train, X_test[:, best], y_test))


@dataclass(frozen=True)
class Table(Data):
    """One fold. Weka gets the file's own lines."""

    name: str
    fold: int = 0

    def __str__(self) -> str:
        return self.name

    def write(self, folder: Path) -> None:
        table = datasets.table(self.name)
        _save(folder, table.split(self.fold))
        text = (datasets.folder() / "tables" / f"{self.name}.arff").read_text()
        header, body = re.split("(?im)^@data", text)
        rows = np.array([line for line in body.splitlines() if line.strip()[:1] not in "%"])
        is_test = table.folds == self.fold
        for part, chosen in (("train", ~is_test), ("test", is_test)):
            (folder / f"{part}.arff").write_text("\n".join([header, "@data", *rows[chosen], ""]))


@dataclass(frozen=True)
class Messages(Data):
    """The raw text of 20 Newsgroups."""

    copies: int = 1

    def __str__(self) -> str:
        return f"20 Newsgroups' text{f', {self.copies} times' * (self.copies > 1)}"

    def write(self, folder: Path) -> None:
        lines = [json.dumps(message["text"]) + "\n" for message in datasets.records("20newsgroups")]
        with (folder / "documents.jsonl").open("w") as file:
            file.writelines(lines * self.copies)


class Reviews(Data):
    def __str__(self) -> str:
        return "IMDB's text"

    def write(self, folder: Path) -> None:
        for part in ("train", "test"):
            texts, labels = datasets.reviews(part)
            storage.save(folder, part, texts.to_list(), np.array(labels, str))


@dataclass(frozen=True)
class JoinedReviews(Data):
    """IMDB's training reviews with their halves joined at random. The test rows are IMDB's own."""

    n_bytes: int

    def __str__(self) -> str:
        return f"{self.n_bytes / 1e6:g} MB of text"

    def write(self, folder: Path) -> None:
        joined = datasets.joined_halves(datasets.reviews("train"), self.n_bytes)
        for part, rows in (("train", joined), ("test", datasets.reviews("test"))):
            storage.save_documents(folder, part, rows)


@dataclass(frozen=True)
class Measurements(Data):
    n_rows: int
    width: int = 30
    metric = "AUC"

    def __str__(self) -> str:
        return f"{self.n_rows:,} rows of {self.width} numbers"

    @property
    def n_bytes(self) -> int:
        return 4 * self.n_rows * self.width

    def write(self, folder: Path) -> None:
        cut = self.n_rows
        X, y = datasets.measurements(cut + cut // 10, self.width)
        _save(folder, datasets.Split(X[:cut], y[:cut], X[cut:], y[cut:]))


@dataclass(frozen=True)
class Markers(Data):
    """uint8, with 30% ones. The class is ``(x0 AND NOT x1) OR (x2 AND x3)``."""

    width: int
    n_rows: int = 300

    def __str__(self) -> str:
        return f"{self.n_rows} rows of {self.width:,} 0/1 columns"

    @property
    def n_bytes(self) -> int:
        return self.n_rows * self.width

    def write(self, folder: Path) -> None:
        rng = np.random.default_rng(0)
        for part, n_rows in (("train", self.n_rows), ("test", self.n_rows // 3)):
            X = rng.integers(0, 10, (n_rows, self.width), np.uint8)
            np.less(X, 3, out=X.view(np.bool_))
            storage.save(folder, part, X, (X[:, 0] & ~X[:, 1]) | (X[:, 2] & X[:, 3]))


class Mushrooms(Data):
    def __str__(self) -> str:
        return "mushrooms.csv"

    def write(self, folder: Path) -> None:
        shutil.copyfile(datasets.folder() / str(self), folder / str(self))


@dataclass(frozen=True)
class Generated(Data):
    n_entries: int
    n_terms: int
    n_classes: int
    as_labels: bool = False
    """Whether the classes are given as the labels of a multi-label task."""

    def __str__(self) -> str:
        outputs = f"{self.n_classes} {'labels' if self.as_labels else 'classes'}"
        return f"{self.n_entries:,} entries, {self.n_terms:,} terms, {outputs}"

    @property
    def metric(self) -> str:
        return "micro-F1" if self.as_labels else "accuracy"

    def write(self, folder: Path) -> None:
        # A corpus's seed also plants its rules, so the test rows come from its own end.
        n_entries = self.n_entries + min(self.n_entries, TEST_ROWS * 100)
        corpus = generate(
            n_entries, self.n_terms, self.n_classes, mean_length=MEAN_LENGTH, noise=NOISE
        )
        X, y = corpus.to_scipy(), corpus.labels
        y = np.eye(self.n_classes, dtype=np.int8)[y] if self.as_labels else y
        cut = int(np.searchsorted(X.indptr, self.n_entries))
        _save(folder, datasets.Split(X[:cut], y[:cut], X[cut:], y[cut:]))


def _save(folder: Path, split: datasets.Split) -> None:
    storage.save(folder, "train", split.X_train, split.y_train)
    storage.save(folder, "test", split.X_test, split.y_test)


def _write_arff(path: Path, X: Any, y: np.ndarray) -> None:
    """Dense rows of nominal cells, on which JRip is quickest."""
    attributes = [f"@attribute x{column} {{0,1}}" for column in range(X.shape[1] + 1)]
    cells = np.column_stack([X.astype(np.int8).toarray(), y])
    header = "\n".join(["@relation terms", *attributes, "@data"])
    np.savetxt(path, cells, fmt="%d", delimiter=",", header=header, comments="")
