"""`RuleClassifier`'s accuracy: its targets, and a plot against size with the peers on it.

python -m benchmarks.accuracy [--plot docs/accuracy.svg]

The plot needs the peers, which `make peers` installs. It exits with 1 if a target is missed.
"""

import argparse
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import datasets, tables
from benchmarks.learners import make, on_text, print_table
from gpurules import RuleWarning

Target = tuple[str, str, str, bool]
"""The data and settings, what was measured, the target, and whether it was met."""

MEASURES = {
    "20 Newsgroups, accuracy": lambda model: on_text(model, datasets.newsgroups_matrix()),
    "Reuters, micro-F1": lambda model: on_text(model, datasets.reuters_matrix()),
    "Twelve tables, mean accuracy": lambda model: tables.on_twelve_tables(model)["mean"],
}
NEWSGROUPS, REUTERS, TABLES = MEASURES
SCORE_TARGETS = [  # the data, max_rules, the least score, and the most rules
    (NEWSGROUPS, 500, 66, 500),
    (NEWSGROUPS, None, 74, 2000),
    (NEWSGROUPS, 5000, 79, 5000),
    (REUTERS, None, 87, 400),
    (TABLES, None, 87.5, 30),
    (TABLES, 200, 88.5, 200),
]


def score_targets() -> Iterator[Target]:
    for data, max_rules, least, most_rules in SCORE_TARGETS:
        score, rules, conditions, _ = MEASURES[data](make("covering", max_rules=max_rules))
        yield (
            f"{data}, " + ("default" if max_rules is None else f"`max_rules={max_rules}`"),
            f"{score:.1f}% with {rules:,.0f} rules, {conditions:,.0f} conditions",
            f"{least}% with at most {most_rules:,}",
            score >= least and rules <= most_rules,
        )


def precision_target() -> Target:
    data = datasets.reuters_matrix()
    given = make("covering", min_precision=0.9).fit(data.X_train, data.y_train).predict(data.X_test)
    right = np.sum(given & data.y_test)
    precision, recall = right / given.sum(), right / data.y_test.sum()
    measured = f"{precision:.1%} at a recall of {recall:.1%}"
    return "Reuters, pooled precision, `min_precision=0.9`", measured, "88%", precision >= 0.88


def calibration_error(splits: Sequence[datasets.Split]) -> float:
    """The mean gap between confidence and accuracy, over ten bins of confidence."""
    confidence, right = [], []
    for data in splits:
        model = make("covering").fit(data.X_train, data.y_train)
        said = model.predict_proba(data.X_test)
        if data.y_test.ndim == 2:  # leave out the many labels that are plainly absent
            in_question = said > 0.05
            confidence.append(said[in_question])
            right.append(data.y_test[in_question])
        else:
            confidence.append(said.max(axis=1))
            right.append(model.predict(data.X_test) == data.y_test)
    said, happened = np.concatenate(confidence), np.concatenate(right)
    return np.abs(np.bincount((said * 9.999).astype(int), said - happened)).sum() / len(said)


def calibration() -> Iterator[Sequence[str]]:
    yield "20 Newsgroups", f"{calibration_error([datasets.newsgroups_matrix()]):.1%}"
    yield "Reuters", f"{calibration_error([datasets.reuters_matrix()]):.1%}"
    errors: dict[Any, float] = {
        name: calibration_error([datasets.table(name).split(fold) for fold in range(10)])
        for name in datasets.TWELVE_TABLES
    }
    worst = max(errors, key=errors.__getitem__)
    mean = np.mean(list(errors.values()))
    yield "Twelve tables", f"{mean:.1%} on average; {errors[worst]:.1%} on {worst}, the worst"


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore", RuleWarning)
    targets = [*score_targets(), precision_target()]
    lines = [[*cells, "yes" if met else "NO"] for *cells, met in targets]
    print_table(["Data and setting", "Measured", "Target", "Met"], lines)
    print_table(["Data", "Calibration error"], calibration())
    if options.plot:
        from benchmarks.size_plot import plot

        plot(MEASURES, options.plot)
    return 0 if all(met for *_, met in targets) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
