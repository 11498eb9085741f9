"""Tables 4, 5 and 6 of Chua, Coenen and Malcolm (2010), beside the published cells."""

import itertools
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import f1_score

from benchmarks import datasets
from gpurules import NegationRuleClassifier, RuleWarning
from gpurules.readers import read

STRATEGIES = ["UP", "UN", "UP-UN-Ov", "UN-UP-Ov", "UP-or-UN"]

PUBLISHED = {
    "synthetic": [
        (4503, 3324, 1434),
        (6717, 2352, 192),
        (6825, 2316, 120),
        (6825, 2316, 120),
        (6717, 2352, 192),
    ],
    "20NGA": [(92.6, 62.7), (93.1, 63.0), (92.6, 62.7), (92.6, 61.3), (92.4, 63.7)],
    "20NGB": [(93.4, 66.6), (94.0, 70.8), (93.4, 66.6), (93.7, 67.3), (93.2, 68.0)],
    "anneal": [(96.7, 64.8), (97.0, 66.7), (97.6, 65.6), (96.4, 64.8), (97.5, 64.4)],
    "breast": [(78.8, 83.0), (77.2, 83.0), (92.6, 92.3), (92.6, 92.3), (85.5, 87.1)],
    "iris": [(90.2, 85.1), (96.7, 94.8), (95.1, 91.7), (95.3, 92.5), (96.9, 95.0)],
    "pima": [(51.4, 34.6), (73.3, 66.7), (70.7, 60.5), (72.1, 64.3), (66.1, 52.2)],
    "wine": [(91.0, 86.1), (87.6, 77.4), (89.5, 83.6), (90.6, 84.6), (89.7, 85.1)],
}
UCI_TABLES = ["anneal", "breast", "iris", "pima", "wine"]


def synthetic(strategy: str, backend: str = "auto") -> tuple[int, ...]:
    """Of all sets of three records over {a, b, c} and {x, y, z}: how many get 3, 2, 1 right."""
    learner = NegationRuleClassifier(strategy, min_coverage=0, min_laplace=0, backend=backend)
    feature_sets = list(itertools.product((0, 1), repeat=3))[1:]
    right: Counter[int] = Counter()
    kinds = itertools.product(feature_sets, "xyz")
    for records in itertools.combinations_with_replacement(kinds, 3):
        n_orders = len(set(itertools.permutations(records)))  # each counts, and gives these rules
        X, y = map(np.array, zip(*records, strict=True))
        right[int(np.sum(learner.fit(X, y).predict(X) == y))] += n_orders
    return right[3], right[2], right[1]


def one_against_rest(X: Any, labels: Any, **parameters: Any) -> tuple[float, float]:
    """Accuracy and F1 in percent: per class, pooled over ten folds, then averaged."""
    classes, numbers = np.unique(labels, return_inverse=True)
    truth = np.eye(len(classes), dtype=int)[numbers]
    folds, predicted = datasets.fold_numbers(numbers), np.empty_like(truth)
    for fold in range(10):
        train, test = folds != fold, folds == fold
        learner = NegationRuleClassifier(**parameters).fit(X[train], truth[train])
        predicted[test] = learner.predict(X[test])
    return 100 * np.mean(predicted == truth), 100 * f1_score(truth, predicted, average="macro")


def newsgroup_halves() -> Iterator[tuple[str, Any, list[str]]]:
    messages = datasets.records("20newsgroups")
    groups = sorted({message["label"] for message in messages})
    for name, half in (("20NGA", groups[:10]), ("20NGB", groups[10:])):
        own = [message for message in messages if message["label"] in half]
        # A term that is only in a fold's test rows is never counted, so this leaks nothing.
        X = CountVectorizer(binary=True, stop_words="english").fit_transform(m["text"] for m in own)
        yield name, X.sorted_indices(), [message["label"] for message in own]


def uci_table(name: str) -> list[tuple[float, float]]:
    (path,) = (datasets.folder() / "lucs").glob(f"{name}.*.num")
    data = read(path)
    return [one_against_rest(data.X, data.y, strategy=s, min_coverage=0) for s in STRATEGIES]


def show(name: str, measured: list[Any]) -> None:
    for source, cells in (("paper", PUBLISHED[name]), ("gpurules", measured)):
        texts = [" / ".join(str(round(number, 1)) for number in cell) for cell in cells]
        print(f"| {name}, {source} | {' | '.join(texts)} |", flush=True)


def heading(title: str) -> None:
    print(f"\n{title}\n\n| | {' | '.join(STRATEGIES)} |\n{'|---' * 6}|")


def main() -> None:
    warnings.simplefilter("ignore", RuleWarning)
    heading("Table 4: data sets with 3 / 2 / 1 records right")
    show("synthetic", [synthetic(strategy) for strategy in STRATEGIES])
    heading("Table 5: accuracy / F1")
    for name, X, labels in newsgroup_halves():
        show(name, [one_against_rest(X, labels, strategy=strategy) for strategy in STRATEGIES])
    heading("Table 6: accuracy / F1")
    for name in UCI_TABLES:
        show(name, uci_table(name))


if __name__ == "__main__":
    main()
