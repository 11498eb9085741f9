"""What a worker times. Making a program loads its data and warms it up; only ``run`` is timed.

The peers' environment has no gpurules, so nothing here imports it at the top.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from benchmarks.speed import storage

WARM_UP_ROWS, WARM_UP_ONE_IN = 1000, 8
"""At least so many, since some kernels run only on large data."""
Report = dict[str, Any]


class Fit:
    """Fits an estimator of gpurules. Each peer overrides what it does differently."""

    package = "gpurules"

    def __init__(self, folder: Path, estimator: str, **parameters: Any) -> None:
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


class FitReleased(Fit):
    def __init__(self, folder: Path, source: str, **settings: Any) -> None:
        sys.path.insert(0, source)
        super().__init__(folder, **settings)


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


class Predicting(Fit):
    """Fits once, untimed, and times the prediction of the test rows."""

    def __init__(self, folder: Path, estimator: str, **parameters: Any) -> None:
        super().__init__(folder, estimator, **parameters)
        self.fit(self.X, self.y)
        self.X = self.prepared(storage.features(folder, "test"))
        self.run()

    def run(self) -> None:
        self.model.predict(self.X)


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
        from gpurules.encoding.text.options import TextOptions
        from gpurules.encoding.text.selection import encode_texts

        options = TextOptions.from_parameters(analyzer="alphanumeric", stop_words="english")
        return encode_texts(documents, np.ones(len(documents)), options)[1].n_items


class Vectorise(Tokenise):
    def count_terms(self, documents: list[str]) -> int:
        from sklearn.feature_extraction.text import CountVectorizer

        return CountVectorizer(binary=True, stop_words="english").fit_transform(documents).shape[1]


class FirstRun:
    """A whole Python process in the data's folder, with no compiled kernel in Numba's cache."""

    def __init__(self, folder: Path, arguments: list[str]) -> None:
        self.folder, self.command = folder, [sys.executable, *arguments]
        self.run()  # writes the bytecode, as installing does

    def run(self) -> None:
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            done = subprocess.run(
                self.command, cwd=self.folder, env=environment, capture_output=True, text=True
            )
        if done.returncode:
            raise RuntimeError(done.stderr)

    def report(self) -> Report:
        return {"peak_bytes": 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}
