"""`RuleClassifier`'s accuracy for its size, with one set of defaults and from raw text.

python -m benchmarks.accuracy [DATA ...]

It exits with 1 if a target is missed. `benchmarks.size_plot` adds the peers.
"""

import sys
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks import datasets
from benchmarks.datasets import Split
from gpurules import RuleClassifier, RuleWarning

BY_AUC = ("risk", "screening-ace", "screening-nagtegaal", "more-tables", *datasets.MORE_TABLES)
"""These are scored by AUC where they have two classes."""


class Target(NamedTuple):
    data: str
    max_size: int | None
    least_score: float
    most_size: float = np.inf
    most_log_loss: float = np.inf
    most_calibration_error: float = np.inf


TARGETS = [
    Target("imdb", 200, 87.0),
    Target("imdb", 2000, 90.2),
    Target("imdb", None, 89.0, 1500, most_calibration_error=3),
    Target("banking77", 2000, 86.3),
    Target("banking77", None, 86.5),
    Target("thucnews", 2000, 83.5),
    Target("thucnews", None, 82.0),
    Target("20newsgroups", 500, 72.0),
    Target("20newsgroups", 5000, 81.5),
    Target("20newsgroups", None, 77.5, 1700, most_calibration_error=3),
    Target("sst2", None, 78.0),
    Target("offensive", None, 80.0),
    Target("trec", None, 87.0),
    Target("reuters", None, 89.0, 900),
    Target("bibtex", None, 41.5),
    Target("delicious", None, 23.0),
    Target("screening-ace", None, 91.0),
    Target("screening-nagtegaal", None, 88.0),
    Target("risk", 5, 76.8),
    Target("risk", 10, 78.5),
    Target("risk", 20, 79.4),
    Target("risk", None, 79.7, 40, 0.375, 3),
    Target("more-tables", None, 88.0, 150),
    Target("phoneme", 300, 93.0),
    Target("twelve", None, 88.3, 60),
    Target("tic-tac-toe", None, 97.0),
]


class Result(NamedTuple):
    score: float
    """Per cent: accuracy, AUC or, with several labels a row, micro-F1."""
    size: float
    log_loss: float = np.nan
    calibration_error: float = np.nan

    def meets(self, target: Target) -> bool:
        too_high = (own > most for own, most in zip(self[1:], target[3:], strict=True))
        return self.score >= target.least_score and not any(too_high)


def splits_of(data: str) -> list[list[Split]]:
    """For each data set of that name, its folds."""
    if data == "risk":
        tables = map(datasets.risk_table, datasets.RISK_TABLES)
        return [[table.split(fold) for fold in range(3)] for table in tables]
    if data in ("more-tables", *datasets.MORE_TABLES):
        names = datasets.MORE_TABLES if data == "more-tables" else [data]
        return [[datasets.more_table(name).split(0)] for name in names]
    if data in ("twelve", *datasets.TWELVE_TABLES):
        tables = map(datasets.table, datasets.TWELVE_TABLES if data == "twelve" else [data])
        return [[table.split(fold) for fold in range(10)] for table in tables]
    return [[datasets.corpus(data)]]


def measure(data: str, max_size: int | None = None) -> Result:
    """The mean over the data sets."""
    with warnings.catch_warnings(action="ignore", category=RuleWarning):
        results = [_on_folds(folds, max_size, data in BY_AUC) for folds in splits_of(data)]
    return Result(*np.mean(results, axis=0))


def _on_folds(folds: Sequence[Split], max_size: int | None, by_auc: bool) -> Result:
    results, confidence, is_right = [], [], []
    for data in folds:
        model = RuleClassifier(max_size=max_size, backend="numba").fit(data.X_train, data.y_train)
        if isinstance(data.y_train[0], list):
            return Result(_micro_f1(data.y_test, model.predict(data.X_test)), model.rules_.size)
        said, y = model.predict_proba(data.X_test), np.array(data.y_test)
        confidence.append(said.max(axis=1))
        is_right.append(model.classes_[said.argmax(axis=1)] == y)
        score = (
            roc_auc_score(y, said[:, 1]) if by_auc and said.shape[1] == 2 else is_right[-1].mean()
        )
        is_known = np.isin(y, model.classes_)
        loss = log_loss(y[is_known], said[is_known], labels=model.classes_)
        results.append((100 * score, model.rules_.size, loss))
    means = np.average(results, axis=0, weights=[len(data.y_test) for data in folds])
    return Result(*means, calibration_error(np.concatenate(confidence), np.concatenate(is_right)))


def _micro_f1(truth: Any, given: Any) -> float:
    labels = MultiLabelBinarizer(sparse_output=True).fit([*truth, *given])
    return 100 * f1_score(labels.transform(truth), labels.transform(given), average="micro")


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """Per cent: the mean gap between confidence and accuracy, over ten bins of confidence."""
    gaps = np.bincount((confidence * 9.999).astype(int), confidence - is_right)
    return 100 * np.abs(gaps).sum() / len(confidence)


def main(names: Sequence[str]) -> int:
    print("| Data | max_size | Score | Size | Log-loss | Calibration error | Target | Met |")
    n_missed = 0
    for target in (own for own in TARGETS if own.data in names or not names):
        result = measure(target.data, target.max_size)
        n_missed += not result.meets(target)
        cells = [
            f"{own:{form}}" for own, form in zip(result, (".2f", ",.0f", ".3f", ".1f"), strict=True)
        ]
        cells = [*target[:2], *cells, target.least_score, "yes" if result.meets(target) else "NO"]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    return int(n_missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
