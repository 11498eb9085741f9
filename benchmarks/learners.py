"""Every learner with and without negation, the four feature scores, and the learners' targets.

python -m benchmarks.learners [targets] [newsgroups] [reuters] [tables] [scores] [--learner NAME]

Fits run on Numba with one thread, and times are CPU seconds. It exits with 1 if a target is missed.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils import get_tags

from benchmarks import datasets, tables
from benchmarks.datasets import Split
from benchmarks.neighbours import EvidenceNeighbours
from gpurules import FeatureSelector, RuleWarning
from gpurules.backends.reductions.feature_scores import FEATURE_SCORES
from gpurules.estimators import LEARNERS

ONE_THREAD = {"backend": "numba", "n_jobs": 1}
NEIGHBOURS = "k-nn"
VOCABULARY_SIZES = [10, 20, 50, 100, 200]


def make(name: str, **parameters: Any) -> Any:
    return LEARNERS[name](**ONE_THREAD, **parameters)


def variants(name: str) -> dict[str, Any]:
    """The learner by whether it may negate. Some have no choice."""
    if name == NEIGHBOURS:
        return {"no": EvidenceNeighbours(False), "yes": EvidenceNeighbours(True)}
    if "negation" in make(name).get_params():
        return {"no": make(name, negation=False), "yes": make(name, negation=True)}
    if name == "negation":
        return {"no": make(name, strategy="UP"), "yes": make(name)}
    return {"fixed": make(name)}


def seconds_to_fit(model: Any, data: Split) -> float:
    start = time.process_time()
    model.fit(data.X_train, data.y_train)
    return time.process_time() - start


def least_seconds(models: Sequence[Any], data: Split) -> list[float]:
    """The best of five fits of each model, taken in turns."""
    return list(np.min([[seconds_to_fit(m, data) for m in models] for _ in range(5)], axis=0))


def percent(model: Any, data: Split) -> float:
    """Micro-F1 on the test rows. With one label a row, that is the accuracy."""
    return 100 * f1_score(data.y_test, model.predict(data.X_test), average="micro")


def on_text(learner: Any, data: Split) -> tables.Result:
    if isinstance(learner, EvidenceNeighbours):
        seconds = seconds_to_fit(learner, data)
        return tables.Result(percent(learner, data), 0, 0, seconds)
    clone(learner).fit(data.X_train[:200], np.arange(200) % 3)  # loads the compiled loops
    if data.y_train.ndim == 2 and not get_tags(learner).classifier_tags.multi_label:
        model = OneVsRestClassifier(learner)
    else:
        model = clone(learner)
    seconds = seconds_to_fit(model, data)
    rules = [rule for part in getattr(model, "estimators_", [model]) for rule in part.rules_]
    n_conditions = sum(len(rule.conditions) for rule in rules)
    return tables.Result(percent(model, data), len(rules), n_conditions, seconds)


COMPARISONS: dict[str, tuple[str, Callable[[Any], tables.Result]]] = {
    "newsgroups": ("20 Newsgroups: accuracy", lambda m: on_text(m, datasets.newsgroups_matrix())),
    "reuters": ("Reuters: micro-F1", lambda m: on_text(m, datasets.reuters_matrix())),
    "tables": ("Twelve tables: mean accuracy", lambda m: tables.on_twelve_tables(m)["mean"]),
}


def print_table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for line in lines:
        print(f"| {' | '.join(line)} |", flush=True)


def compare_learners(names: Sequence[str], parts: Sequence[str]) -> None:
    titles = [COMPARISONS[part][0] for part in parts]

    def cell(part: str, learner: Any) -> str:
        if part == "tables" and isinstance(learner, EvidenceNeighbours):
            return ""  # it compares documents
        return "{:.1f} ({:.0f}, {:.0f}, {:.2f} s)".format(*COMPARISONS[part][1](learner))

    print("\nIn percent, with rules, conditions and the time of a fit in brackets.")
    print_table(
        ["Learner", "Negation", *titles],
        (
            [name, negation, *[cell(part, learner) for part in parts]]
            for name in names
            for negation, learner in variants(name).items()
        ),
    )


def selecting_bayes(negative_share: float, feature_score: str) -> Any:
    """Each class has its own selection and its own model, as Zheng and Srihari have it."""
    return OneVsRestClassifier(
        make_pipeline(
            OneClassSelector(50, feature_score, negative_share, **ONE_THREAD), BernoulliNB()
        )
    )


class OneClassSelector(FeatureSelector):
    """Selects for the class 1 alone: the class 0's best features would be negative ones."""

    def fit(self, X: Any, y: Any) -> "OneClassSelector":  # type: ignore[override]
        return super().fit(X, [[1] if label else [] for label in y])


def compare_scores() -> None:
    makers = {name: partial(make, name) for name in ("negation", "olex")} | {
        f"naive Bayes, 50 terms a class, {share:.0%} negative": partial(selecting_bayes, share)
        for share in (0, 0.5)
    }
    corpora = (datasets.newsgroups_matrix(), datasets.reuters_matrix())

    def cell(model: Any) -> str:
        return " / ".join(f"{percent(model.fit(d.X_train, d.y_train), d):.1f}" for d in corpora)

    print_table(
        ["20 Newsgroups accuracy / Reuters micro-F1, in percent", *FEATURE_SCORES],
        (
            [name, *[cell(maker(feature_score=score)) for score in FEATURE_SCORES]]
            for name, maker in makers.items()
        ),
    )


def olex_targets() -> Iterable[tuple[str, str, bool]]:
    data = datasets.reuters_matrix()
    X, y, cut = data.X_train, data.y_train, len(data.y_train) * 2 // 3
    trial = Split(X[:cut], y[:cut], X[cut:], y[cut:])
    olex = max(
        (make("olex", max_features=size) for size in VOCABULARY_SIZES),
        key=lambda olex: percent(olex.fit(trial.X_train, trial.y_train), trial),
    )
    # With its default C, LinearSVC does not converge here and takes several times as long.
    own, svms = least_seconds([olex, OneVsRestClassifier(LinearSVC(C=0.1, random_state=0))], data)
    f1, size = percent(olex, data), f"{olex.max_features} terms a topic, chosen on training rows"
    yield "olex: Reuters micro-F1 of at least 83%", f"{f1:.1f}% with {size}", f1 >= 83
    yield "olex: faster than ten LinearSVC(C=0.1)", f"{own:.3f} s against {svms:.3f} s", own < svms


def pruning_targets() -> Iterable[tuple[str, str, bool]]:
    names = ["rep", "irep", "swap1"]
    models = [make(name) for name in ["ripper", *names]]
    ripper, *times = least_seconds(models, datasets.table("adult").split(0))
    for name, own in zip(names, times, strict=True):
        accuracy = tables.on_twelve_tables(make(name))["mean"].accuracy
        yield f"{name}: at least 83% on the twelve tables", f"{accuracy:.1f}%", accuracy >= 83
        measured = f"{own / ripper:.1f} times: {own:.2f} s against {ripper:.2f} s"
        yield f"{name}: at most 10 times RIPPER's time on adult", measured, own <= 10 * ripper


def main(arguments: Sequence[str]) -> int:
    every_part = ["targets", *COMPARISONS, "scores"]
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(every_part)}; by default all")
    names = [*LEARNERS, NEIGHBOURS]
    parser.add_argument("--learner", action="append", choices=names, help="compare only these")
    chosen = parser.parse_args(arguments)
    parts = chosen.parts or every_part
    if unknown := set(parts) - set(every_part):
        parser.error(f"unknown part: {', '.join(unknown)}")
    warnings.simplefilter("ignore", RuleWarning)
    targets = [*olex_targets(), *pruning_targets()] if "targets" in parts else []
    if targets:
        lines = [[aim, measured, "yes" if met else "NO"] for aim, measured, met in targets]
        print_table(["Target", "Measured", "Met"], lines)
    if compared := [part for part in COMPARISONS if part in parts]:
        compare_learners(chosen.learner or names, compared)
    if "scores" in parts:
        compare_scores()
    return 0 if all(met for *_, met in targets) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
