"""What each constant of the default learner is worth: halve it, and double it.

python -m benchmarks.tuning [CONSTANT ...]

It fits some of the accuracy benchmark's data, and scores held-out fifths of their training rows,
so no test row has a say. A cell has the change in per cent of the log-loss, and of the size.
"""

import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import compress
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.accuracy import splits_of
from benchmarks.datasets import Split
from gpurules import RuleClassifier, RuleWarning
from gpurules.learners.additive.tuning import TUNING

GROUPS = {
    "text": (["sst2", "offensive", "trec", "screening-nagtegaal"], None),
    "tables": (["phoneme", "lending", "electricity", "credit-g", "vehicle", "soybean"], None),
    "tables, max_size=20": (["phoneme", "segment", "spambase", "kr-vs-kp"], 20),
}
N_FIFTHS = 2


def held_out(name: str) -> Iterator[Split]:
    X, y, *_ = splits_of(name)[0][0]
    fifth, y = np.random.default_rng(0).permutation(len(y)) % 5, np.array(y)

    def rows(is_taken: np.ndarray) -> tuple[Any, np.ndarray]:
        return list(compress(X, is_taken)) if isinstance(X, list) else X.filter(is_taken), y[
            is_taken
        ]

    return (Split(*rows(fifth != k), *rows(fifth == k)) for k in range(N_FIFTHS))


def measure(splits: Sequence[Split], max_size: int | None) -> np.ndarray:
    """The logarithms of the mean log-loss and of the size, averaged over the splits."""
    results = []
    for X, y, new, truth, _ in splits:
        model = RuleClassifier(max_size=max_size, backend="numba", n_jobs=1).fit(X, y)
        said = (model.predict_proba(new) * (model.classes_ == truth[:, None])).sum(axis=1)
        results.append((-np.log(said.clip(1e-4)).mean(), max(model.rules_.size, 1)))
    return np.log(results).mean(axis=0)


def main(names: Sequence[str]) -> None:
    warnings.simplefilter("ignore", RuleWarning)
    groups = [
        ([split for name in data for split in held_out(name)], max_size)
        for data, max_size in GROUPS.values()
    ]
    usual = [measure(*group) for group in groups]
    print("| Constant | Value |", " | ".join(GROUPS), "|")
    for name, value in asdict(TUNING).items():
        for factor in (0.5, 2) if name in names or not names else ():
            with mock.patch.dict(vars(TUNING), {name: type(value)(value * factor)}):
                changes = 100 * np.expm1(np.subtract([measure(*group) for group in groups], usual))
                cells = [f"{loss:+.1f}, {size:+.0f}" for loss, size in changes]
                print(f"| {name} | {getattr(TUNING, name):g} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
