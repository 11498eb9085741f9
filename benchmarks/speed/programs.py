"""What a worker times. Making a program loads its data and warms it up; only ``run`` is timed.

The peers' environment has no gpurules, so nothing here imports it at the top.
"""

import compileall
import json
import os
import random
import subprocess
import sys
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from benchmarks.speed import storage

WARM_UP_ROWS, WARM_UP_ONE_IN = 1000, 8
"""At least so many, since some kernels run only on large data."""
PUNCTUATION = ".,!?;:()'\"/<>"
Report = dict[str, Any]


class Fit:
    """Fits an estimator of gpurules. Each peer overrides what it does differently."""

    package = "gpurules"

    def __init__(
        self, folder: Path, estimator: str, source: str | None = None, **parameters: Any
    ) -> None:
        if source is not None:  # that of an earlier version
            sys.path.insert(0, source)
        self.folder, self.model = folder, resolve_name(estimator)(**parameters)
        X, self.y = storage.features(folder, "train"), storage.labels(folder, "train")
        step = min(max(1, len(self.y) // WARM_UP_ROWS), WARM_UP_ONE_IN)
        self.fit(self.prepared(X[::step]), self.y[::step])
        self.X = self.prepared(X)

    def run(self) -> None:
        self.fit(self.X, self.y)

    def report(self) -> Report:
        report = {"version": f"{self.package} {version(self.package)}", "size": self.size()}
        if storage.has(self.folder, "test"):
            predictions = self.predict(self.prepared(storage.features(self.folder, "test")))
            report["predictions"] = np.ravel(predictions).tolist()
        return report

    def prepared(self, X: Any) -> Any:
        """The data in the form that suits the learner best, so that it need convert nothing."""
        return X

    def fit(self, X: Any, y: np.ndarray) -> None:
        self.model.fit(X, y)

    def predict(self, X: Any) -> Any:
        return self.model.predict(X)

    def size(self) -> int:
        """Rules without the default, a tree's leaves, or a linear model's non-zero weights."""
        return len(self.model.rules_)


class FitFromParquet(Fit):
    """Reading the documents and their labels is timed too."""

    def __init__(self, folder: Path, **settings: Any) -> None:
        super().__init__(folder, **settings)
        del self.X

    def run(self) -> None:
        import polars as pl

        self.fit(*pl.read_parquet(self.folder / storage.DOCUMENTS.format("train")))


class FitProbabilities(Fit):
    def predict(self, X: Any) -> Any:
        return self.model.predict_proba(X)[:, 1]


class FitLightGbm(FitProbabilities):
    package = "lightgbm"

    def size(self) -> int:
        return sum(tree["num_leaves"] for tree in self.model.booster_.dump_model()["tree_info"])


class FitLinear(Fit):
    package = "scikit-learn"

    def prepared(self, X: Any) -> Any:
        return X.astype(np.float64)

    def size(self) -> int:
        return int(np.count_nonzero(self.model.coef_))


class FitTfidf(FitLinear):
    """From raw text, on words and pairs."""

    def prepared(self, X: Any) -> Any:
        return X

    def fit(self, X: Any, y: np.ndarray) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self.vectoriser = TfidfVectorizer(ngram_range=(1, 2))
        self.model.fit(self.vectoriser.fit_transform(X), y)

    def predict(self, X: Any) -> Any:
        return self.model.predict(self.vectoriser.transform(X))


class FitTree(Fit):
    package = "scikit-learn"

    def prepared(self, X: Any) -> Any:
        return X.astype(np.float32).tocsc()

    def size(self) -> int:
        return int(self.model.get_n_leaves())


class FitSeco(Fit):
    package = "mlrl-seco"

    def prepared(self, X: Any) -> Any:
        return X.astype(np.float32).tocsc()

    def fit(self, X: Any, y: np.ndarray) -> None:
        if y.dtype.kind == "U":  # it knows no classes, so each becomes a label; the rarest first
            classes, sizes = np.unique(y, return_counts=True)
            self.classes = classes[np.argsort(sizes, kind="stable")]
            y = y[:, None] == self.classes
        self.model.fit(X, y.astype(np.uint8).reshape(len(y), -1))

    def report(self) -> Report:
        bodies = [rule.body for rule in self.model.model_]
        report = super().report()
        if self.y.dtype.kind == "U":
            given = np.reshape(report["predictions"], (-1, len(self.classes)))
            first = np.where(given.any(axis=1), given.argmax(axis=1), -1)
            report["predictions"] = self.classes[first].tolist()
        return report | {"conditions": sum(len(list(b)) for b in bodies if hasattr(b, "__iter__"))}

    def size(self) -> int:
        return int(self.model.model_.get_num_used_rules()) - 1


class FitWittgenstein(Fit):
    package = "wittgenstein"

    def prepared(self, X: Any) -> Any:
        import pandas as pd

        return pd.DataFrame(X.astype(np.int8).toarray()).add_prefix("x")

    def fit(self, X: Any, y: np.ndarray) -> None:
        self.model.fit(X, y, pos_class=1)

    def size(self) -> int:
        return len(self.model.ruleset_.rules)


class FitFastText:
    """From a file that is tokenised beforehand, which is not timed."""

    def __init__(self, folder: Path, **settings: Any) -> None:
        import fasttext

        self.folder, self.path = folder, folder / "fasttext.txt"
        rows = list(zip(storage.labels(folder, "train"), self.tokenised("train"), strict=True))
        random.Random(0).shuffle(rows)  # fastText learns in the order of the file.
        with self.path.open("w", encoding="utf-8") as file:
            file.writelines(f"__label__{label} {text}\n" for label, text in rows)
        self.train = partial(fasttext.train_supervised, str(self.path), verbose=0, **settings)

    def run(self) -> None:
        self.model = self.train()

    def report(self) -> Report:
        labels, _ = self.model.predict(self.tokenised("test").to_list())
        predictions = [best.removeprefix("__label__") for (best,) in labels]
        return {"version": f"fasttext {version('fasttext')}", "predictions": predictions}

    def tokenised(self, part: str) -> Any:
        """In lower case, with punctuation apart from the words, as fastText's tutorial advises."""
        import polars as pl

        texts = pl.Series(storage.features(self.folder, part)).str.to_lowercase()
        return texts.str.replace_many(
            list(PUNCTUATION), [f" {mark} " for mark in PUNCTUATION]
        ).str.replace_all("\n", " ", literal=True)


class Predicting(Fit):
    """Fits once, untimed, and times the prediction of the test rows."""

    part = "test"

    def __init__(self, folder: Path, estimator: str, **parameters: Any) -> None:
        super().__init__(folder, estimator, **parameters)
        self.fit(self.X, self.y)
        self.X = self.prepared(storage.features(folder, self.part))
        self.run()

    def run(self) -> None:
        self.model.predict(self.X)


class PredictingTrainingRows(Predicting):
    """They are the large part of the data. The test rows are not scored."""

    part = "train"

    def report(self) -> Report:
        return {"size": self.size()}


class PredictingLinear(Predicting, FitLinear):
    pass


class Tokenise:
    """A list of documents to gpurules' item matrix."""

    def __init__(self, folder: Path) -> None:
        with (folder / "documents.jsonl").open() as lines:
            self.documents = [json.loads(line) for line in lines]
        self.count_terms(self.documents[:WARM_UP_ROWS])

    def run(self) -> None:
        self.n_terms = self.count_terms(self.documents)

    def report(self) -> Report:
        return {"size": self.n_terms}

    def count_terms(self, documents: list[str]) -> int:
        from gpurules.backends.engine.hardware import Hardware
        from gpurules.encoding.inputs.documents import Documents
        from gpurules.encoding.options import TextOptions
        from gpurules.encoding.text.selection import encode_texts

        options = TextOptions.from_parameters(analyzer="alphanumeric", stop_words="english")
        copies, hardware = np.ones(len(documents)), Hardware("numba", n_jobs=1)
        return encode_texts(Documents(documents), copies, options, hardware)[1].n_items


class Vectorise(Tokenise):
    def count_terms(self, documents: list[str]) -> int:
        from sklearn.feature_extraction.text import CountVectorizer

        return CountVectorizer(binary=True, stop_words="english").fit_transform(documents).shape[1]


class WholeRun:
    """A whole Python process in the data's folder, with gpurules from the folder ``source``."""

    def __init__(self, folder: Path, arguments: list[str], source: str) -> None:
        self.folder, self.command, self.source = folder, [sys.executable, *arguments], source
        self.peak_bytes = 0
        self.warm_up()

    def warm_up(self) -> None:
        self.run()

    def run(self, **variables: str) -> None:
        environment = os.environ | {"PYTHONPATH": self.source, **variables}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(self.command, cwd=self.folder, env=environment, **output) as process:
            printed = process.stdout.read()
            # Only this gives the memory of one child, without that of the run that compiled.
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(printed)
        self.peak_bytes = 1024 * usage.ru_maxrss

    def report(self) -> Report:
        return {"peak_bytes": self.peak_bytes}


class FirstRun(WholeRun):
    """With no compiled kernel in Numba's cache."""

    def warm_up(self) -> None:
        compileall.compile_dir(Path(self.source, "gpurules"), quiet=1)  # as installing does

    def run(self) -> None:
        with tempfile.TemporaryDirectory() as cache:
            super().run(NUMBA_CACHE_DIR=cache)
