"""Accuracy and size on twelve public tables, by ten-fold cross-validation.

python -m benchmarks.tables [LEARNER ...]
"""

import sys
import time
import warnings
from typing import Any, NamedTuple

import numpy as np

from benchmarks import datasets
from gpurules import RuleWarning
from gpurules.estimators import LEARNERS


class Result(NamedTuple):
    accuracy: float
    rules: float
    conditions: float
    seconds: float


def cross_validate(learner: Any, name: str) -> Result:
    """Accuracy in percent, pooled over the folds; the rest are means of the ten fits."""
    table, right, fits = datasets.table(name), 0, []
    for fold in range(10):
        data, start = table.split(fold), time.perf_counter()
        rules = learner.fit(data.X_train, data.y_train).rules_
        seconds = time.perf_counter() - start
        fits.append((len(rules), rules.size, seconds))
        right += np.sum(rules.predict(data.X_test) == data.y_test)
    return Result(100 * right / len(table.y), *np.mean(fits, axis=0))


def on_twelve_tables(learner: Any) -> dict[str, Result]:
    with warnings.catch_warnings(action="ignore", category=RuleWarning):
        results = {name: cross_validate(learner, name) for name in datasets.TWELVE_TABLES}
    return results | {"mean": Result(*np.mean(list(results.values()), axis=0))}


def main(names: list[str]) -> None:
    results = [on_twelve_tables(LEARNERS[name](backend="numba", n_jobs=1)) for name in names]
    print(f"| accuracy % (rules) | {' | '.join(names)} |\n{'|---' * (1 + len(names))}|")
    for table in results[0]:
        cells = [f"{own[table].accuracy:.1f} ({own[table].rules:.1f})" for own in results]
        print(f"| {table} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1:] or ["ripper", "part", "tree-rules"])
