"""Score against the number of conditions: `RuleClassifier` at many budgets, and the peers."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from benchmarks import datasets
from benchmarks.backends import save
from benchmarks.learners import make, percent
from benchmarks.speed.arena import Arena
from benchmarks.speed.contestants import JRIP, PART, SECO, Contestant
from benchmarks.speed.data import Data, Table, TopTerms

BUDGETS = (
    [50, 100, 200, 500, 1000, 2000, 5000],
    [20, 50, 100, 200, 400, 1000],
    [5, 10, 20, 50, 200],
)
Point = tuple[str, float, float]
"""A peer, its conditions, and its score."""


def plot(measures: Mapping[str, Callable[[Any], Any]], path: Path) -> None:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    panels = figure.subplots(1, len(measures))
    with tempfile.TemporaryDirectory() as scratch:
        arena = Arena(Path(scratch), repeats=1, cap=600)
        peers = [_on_text(arena, "newsgroups"), _on_text(arena, "reuters"), _on_tables(arena)]
        for axes, title, budgets, points in zip(panels, measures, BUDGETS, peers, strict=True):
            _draw_own(axes, measures[title], budgets)
            for name, conditions, score in points:
                print(f"{title}: {name}, {conditions:,.0f} conditions, {score:.1f}%", flush=True)
                _draw_peer(axes, name, conditions, score)
            axes.set(title=title, xlabel="conditions", xscale="log")
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if budgets[-1] < 500 else (1,)))
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.margins(0.16, 0.12)
            axes.grid(alpha=0.3)
    panels[0].set_ylabel("per cent")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    save(figure, path)


def _draw_own(axes: Any, measure: Callable[[Any], Any], budgets: list[int]) -> None:
    for negation, style in ((True, "o-"), (False, "s--")):
        curve = [measure(make("covering", max_rules=n, negation=negation)) for n in budgets]
        coordinates = [r.conditions for r in curve], [r.accuracy for r in curve]
        axes.plot(*coordinates, style, markersize=4, label=f"RuleClassifier({negation=})")
    default = measure(make("covering"))
    axes.plot(default.conditions, default.accuracy, "*", markersize=12, label="its default size")


def _draw_peer(axes: Any, name: str, conditions: float, score: float) -> None:
    if conditions:
        axes.plot(conditions, score, "kD", markersize=4)
        axes.annotate(name, (conditions, score), (4, -13), textcoords="offset points", ha="center")
    else:
        axes.axhline(score, color="grey", linestyle=":")
        place = axes.get_yaxis_transform()
        axes.text(0.02, score, name, transform=place, color="grey", va="bottom")


def _on_text(arena: Arena, corpus: str) -> Iterator[Point]:
    data = getattr(datasets, f"{corpus}_matrix")()
    yield _outside(arena, SECO, [TopTerms(corpus)])
    tree = DecisionTreeClassifier(random_state=0).fit(data.X_train, data.y_train)
    depths = tree.tree_.compute_node_depths()[tree.tree_.children_left < 0] - 1
    yield "decision tree", depths.sum(), percent(tree, data)
    svc = OneVsRestClassifier(LinearSVC(C=0.1, random_state=0)).fit(data.X_train, data.y_train)
    yield "LinearSVC(C=0.1)", 0, percent(svc, data)


def _on_tables(arena: Arena) -> Iterator[Point]:
    folds = [Table(name, fold) for name in datasets.TWELVE_TABLES for fold in range(10)]
    return (_outside(arena, peer, folds) for peer in (JRIP, PART))


def _outside(arena: Arena, peer: Contestant, folds: list[Data]) -> Point:
    results = [arena.measure(peer, fold) for fold in folds]
    conditions, score = np.mean([(r.conditions, r.score) for r in results], axis=0)
    return peer.name, conditions, 100 * score
