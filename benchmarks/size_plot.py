"""Score against size: `RuleClassifier`, the small models that rival it, and the large ones.

python -m benchmarks.size_plot docs/accuracy.svg

It needs `pip install imodels`. No peer is tuned.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks import accuracy, datasets
from benchmarks.backends import save
from benchmarks.datasets import Split

PANELS = {
    "imdb": ("IMDB: accuracy", [50, 200, 700, 2000]),
    "banking77": ("Banking77: accuracy", [500, 1000, 2000, 4000]),
    "risk": ("Six risk tables: mean AUC", [5, 10, 20]),
}
LASSO_C = {"imdb": [0.003, 0.01, 0.04, 0.15], "banking77": [0.1, 0.3, 1, 5], "risk": [3, 10, 30]}
FASTER_RISK = {5: 76.2, 10: 77.8}
"""Recorded for version 0.1.10, on the same folds and deciles: it does not run on NumPy 2."""
Point = tuple[str, float | None, float]
"""A model, its size unless it is far too large to read, and its score."""


def own_points(data: str) -> Iterator[Point]:
    for max_size in [*PANELS[data][1], None]:
        score, size, *_ = accuracy.measure(data, max_size)
        yield "RuleClassifier" if max_size else "its default size", size, score


def text_peers(name: str) -> Iterator[Point]:
    """Both have words and pairs. The lasso is of each class against the rest."""
    data = datasets.corpus(name)
    terms = CountVectorizer(ngram_range=(1, 2), binary=True, min_df=2)
    X, X_test = terms.fit_transform(data.X_train), terms.transform(data.X_test)
    for C in LASSO_C[name]:
        lasso = OneVsRestClassifier(_lasso(C)).fit(X, data.y_train)
        size = sum(np.count_nonzero(own.coef_) for own in lasso.estimators_)
        yield "lasso", size, 100 * lasso.score(X_test, data.y_test)
    linear = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC())
    yield "LinearSVC", None, 100 * linear.fit(*data[:2]).score(data.X_test, data.y_test)


def table_peers() -> Iterator[Point]:
    from imodels import FIGSClassifier
    from lightgbm import LGBMClassifier

    folds = [fold for table in accuracy.splits_of("risk") for fold in table]
    numbers, flags = ([_as_numbers(fold, cut) for fold in folds] for cut in (False, True))

    def point(name: str, splits: list[Split], fit: Callable[[Split], Any]) -> Point:
        sizes, scores = zip(*map(fit, splits), strict=True)
        aucs = [roc_auc_score(own.y_test, said) for own, said in zip(splits, scores, strict=True)]
        return name, sizes[0] and float(np.mean(sizes)), 100 * float(np.mean(aucs))

    def lasso(data: Split, strength: float) -> Any:
        model = _lasso(10 * strength / len(data.y_train)).fit(*data[:2])
        return max(np.count_nonzero(model.coef_), 1e-9), model.decision_function(data.X_test)

    def figs(data: Split, size: int) -> Any:
        return size, FIGSClassifier(max_rules=size).fit(*data[:2]).predict_proba(data.X_test)[:, 1]

    def lightgbm(data: Split) -> Any:
        model = LGBMClassifier(
            n_estimators=200, max_depth=4, learning_rate=0.05, verbose=-1, n_jobs=1
        )
        return None, model.fit(*data[:2]).predict_proba(data.X_test)[:, 1]

    yield point("LightGBM", numbers, lightgbm)
    yield from (point("lasso", flags, lambda d, C=C: lasso(d, C)) for C in LASSO_C["risk"])
    yield from (point("FIGS", numbers, lambda d, k=k: figs(d, k)) for k in (5, 10, 20))
    yield from (("FasterRisk", size, score) for size, score in FASTER_RISK.items())


def _lasso(C: float) -> LogisticRegression:
    return LogisticRegression(
        l1_ratio=1, C=C, solver="liblinear", intercept_scaling=10, random_state=0
    )


def _as_numbers(data: Split, at_deciles: bool) -> Split:
    """A 0/1 column a category, and the median for a missing number."""
    n_rows = len(data.y_train)
    frame = pd.concat([data.X_train.to_pandas(), data.X_test.to_pandas()], ignore_index=True)
    frame = pd.get_dummies(frame, dtype=float).astype(float)
    X = frame.fillna(frame[:n_rows].median()).to_numpy()
    if at_deciles:
        cuts = np.quantile(X[:n_rows], np.arange(1, 10) / 10, axis=0, method="lower").T
        X = np.hstack([x[:, None] <= np.unique(own) for x, own in zip(X.T, cuts, strict=True)])
        X = X[:, X[:n_rows].std(axis=0) > 0].astype(float)
    return Split(X[:n_rows], data.y_train, X[n_rows:], data.y_test)


def draw(points: dict[str, list[Point]], path: Path) -> None:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    styles = {"RuleClassifier": "C0o-", "its default size": "C0*", "lasso": "C1s--"}
    styles |= {"FIGS": "C2^--", "FasterRisk": "C3D--"}
    for axes, (data, found) in zip(figure.subplots(1, len(points)), points.items(), strict=True):
        for name, style in styles.items():
            if line := [point[1:] for point in found if point[0] == name]:
                size = 12 if "*" in style else 4
                axes.plot(*zip(*line, strict=True), style, markersize=size, label=name)
        for name, _, score in (point for point in found if point[1] is None):
            axes.axhline(score, color="grey", linestyle=":")
            axes.text(
                0.02, score, name, transform=axes.get_yaxis_transform(), color="grey", va="bottom"
            )
        axes.set(title=PANELS[data][0], xlabel="size, in conditions", xscale="log")
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_xticks(PANELS[data][1])
        axes.margins(0.08, 0.12)
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("per cent")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(styles))
    save(figure, path)


def main(path: Path) -> None:
    warnings.simplefilter("ignore")
    points: dict[str, list[Point]] = {data: [] for data in PANELS}
    for data, found in points.items():
        for own in (own_points(data), table_peers() if data == "risk" else text_peers(data)):
            for point in own:
                print(data, *point, flush=True)
                found.append(point)
    draw(points, path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
