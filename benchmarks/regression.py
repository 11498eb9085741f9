"""`RuleRegressor` on four tables, on text beside a lasso, and against the clock beside LightGBM.

python -m benchmarks.regression [tables] [text] [speed]

It exits with 1 if a target is missed. ``speed`` needs lightgbm.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

from benchmarks import datasets
from gpurules import RuleRegressor

Checks = Iterator[tuple[str, bool]]
LEAST_R2 = {20: 0.740, 50: 0.775, None: 0.790}
MOST_DEFAULT_SIZE = 200


def tables() -> Checks:
    splits = {name: datasets.regression_table(name).split(0) for name in datasets.REGRESSION_TABLES}
    for max_size, least in LEAST_R2.items():
        scores, sizes = [], []
        for data in splits.values():
            model = RuleRegressor(max_size=max_size).fit(data.X_train, data.y_train)
            scores.append(model.score(data.X_test, data.y_test))
            sizes.append(model.rules_.size)
        each = ", ".join(map("{} {:.3f} ({})".format, splits, scores, sizes))
        is_met = np.mean(scores) >= least and max(sizes) <= MOST_DEFAULT_SIZE
        yield f"max_size={max_size}: mean R² {np.mean(scores):.4f}, goal {least}; {each}", is_met


def text() -> Checks:
    """The target is the log-odds that a TF-IDF logistic model gives each of IMDB's reviews."""
    data = datasets.corpus("imdb")
    teacher = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(data.X_train, data.y_train)
    y_train, y_test = map(teacher.decision_function, (data.X_train, data.X_test))
    terms = CountVectorizer(binary=True, ngram_range=(1, 2), min_df=20, dtype=np.float64)
    train, test = terms.fit_transform(data.X_train).tocsc(), terms.transform(data.X_test).tocsc()
    for size in (200, 1000):
        score = RuleRegressor(max_size=size).fit(data.X_train, y_train).score(data.X_test, y_test)
        lasso = _lasso_of_size(train, y_train, size)
        (kept,) = np.nonzero(lasso.coef_)
        refitted = LinearRegression().fit(train[:, kept], y_train).score(test[:, kept], y_test)
        peer = f"a lasso of {len(kept)}: {lasso.score(test, y_test):.3f}, refitted {refitted:.3f}"
        yield f"IMDB, max_size={size}: R² {score:.3f}; {peer}", score > refitted


def _lasso_of_size(X: Any, y: np.ndarray, size: int) -> Lasso:
    """The first lasso along a path that has at least so many terms."""
    lasso = Lasso(alpha=0.02, warm_start=True, tol=1e-3)
    while (n_terms := np.count_nonzero(lasso.fit(X, y).coef_)) < size:
        lasso.alpha *= min((n_terms / size) ** 0.7, 0.995)
    return lasso


def speed() -> Checks:
    from lightgbm import LGBMRegressor

    (X, y), n_rows = datasets.measured_quantity(1_100_000), 10**6
    rules = RuleRegressor(max_size=100, n_jobs=1)
    trees = LGBMRegressor(n_estimators=30, num_leaves=4, learning_rate=0.6, n_jobs=1, verbose=-1)
    runs = [[_seconds(m, X[:n_rows], y[:n_rows]) for m in (rules, trees)] for _ in range(4)]
    seconds = np.min(runs, axis=0)
    scores = [r2_score(y[n_rows:], model.predict(X[n_rows:])) for model in (rules, trees)]
    found = "{:.2f} s for R² {:.3f}; LightGBM {:.2f} s for {:.3f}".format(
        *np.ravel([seconds, scores], "F")
    )
    is_met = seconds[1] >= 3 * seconds[0] and scores[0] >= scores[1]
    yield f"10^6 x 30: {found}; {seconds[1] / seconds[0]:.2f} times faster, to reach 3", is_met


def _seconds(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


PARTS: dict[str, Callable[[], Checks]] = {"tables": tables, "text": text, "speed": speed}


def main(names: Sequence[str]) -> int:
    n_missed = 0
    for name in names or PARTS:
        for line, is_met in PARTS[name]():
            print("met:" if is_met else "MISSED:", line, flush=True)
            n_missed += not is_met
    return int(n_missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
