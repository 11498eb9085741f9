"""The targets of association rules: mining beside mlxtend and a fit, and the classifier.

python -m benchmarks.mining [mushrooms] [newsgroups] [tables]

It runs on Numba with one thread, and times are CPU seconds. It exits with 1 if a target is missed.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import datasets, tables
from benchmarks.learners import ONE_THREAD, print_table
from gpurules import AssociationRuleClassifier, RuleClassifier, mine_rules

Targets = Iterator[tuple[str, str, bool]]
Counts = dict[tuple[frozenset[str], str], tuple[float, float]]
"""By a rule's items and label: the rows that it covers, and those that it is right on."""

EVERY_RULE = {"negation": False, "redundant": True, "top": None, **ONE_THREAD}


def least_seconds(*calls: Callable[[], object], times: int = 3) -> list[float]:
    """The best time of each call, taken in turns."""

    def seconds(call: Callable[[], object]) -> float:
        start = time.process_time()
        call()
        return time.process_time() - start

    return list(np.min([list(map(seconds, calls)) for _ in range(times)], axis=0))


def peak_megabytes(call: Callable[[], object]) -> float:
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def itemsets(one_hot: pd.DataFrame, min_support: float, max_conditions: int) -> pd.DataFrame:
    """The label is one more item of a set."""
    from mlxtend.frequent_patterns import fpgrowth

    return fpgrowth(one_hot, min_support, use_colnames=True, max_len=max_conditions + 1)


def rules_of_itemsets(found: pd.DataFrame, n_rows: int) -> Counts:
    rows = dict(zip(found["itemsets"], (found["support"] * n_rows).round(), strict=True))
    return {
        (items - {label}, label.removeprefix("type_")): (rows[items - {label}], right)
        for items, right in rows.items()
        for label in items & {"type_edible", "type_poisonous"}
        if len(items) > 1
    }


def agrees(expected: Counts, table: pd.DataFrame, **query: Any) -> bool:
    """On the one-hot columns, and on the table itself, whose one constant column is ignored."""

    def mined(X: pd.DataFrame, name: Callable[[Any], str]) -> Counts:
        return {
            (frozenset(map(name, r.conditions)), r.label): (r.covered, r.covered - r.errors)
            for r in mine_rules(X, table["type"], **query, **EVERY_RULE)
        }

    X = table.drop(columns="type")
    varying = {rule: own for rule, own in expected.items() if "veil_type_partial" not in rule[0]}
    return (
        mined(pd.get_dummies(X), lambda condition: condition.feature) == expected
        and mined(X, lambda condition: f"{condition.feature}_{condition.value}") == varying
    )


def mushrooms() -> Targets:
    table = pd.read_csv(datasets.folder() / "mushrooms.csv")
    query, one_hot = {"min_support": 0.01, "max_conditions": 4}, pd.get_dummies(table)
    X = one_hot.drop(columns=["type_edible", "type_poisonous"])
    own = partial(mine_rules, X, table["type"], **query, **EVERY_RULE)
    peer = partial(itemsets, one_hot, **query)
    expected = rules_of_itemsets(peer(), len(table))
    yield "the class rules of mlxtend", f"{len(expected):,} rules", agrees(expected, table, **query)
    ours, theirs = least_seconds(own, peer, times=2)
    measured = f"{theirs / ours:.0f} times: {ours:.2f} s against {theirs:.1f} s"
    yield "20 times faster than fpgrowth", measured, theirs >= 20 * ours
    ours, theirs = map(peak_megabytes, (own, peer))
    yield "in less memory", f"{ours:.0f} MB against {theirs:.0f} MB", ours < theirs


def newsgroups() -> Targets:
    X, labels = datasets.newsgroups_matrix()[:2]
    for group in np.unique(labels):
        fit = partial(RuleClassifier(**ONE_THREAD).fit, X, labels == group)
        own = partial(mine_rules, X, labels == group, top=100, max_conditions=3, **ONE_THREAD)
        mining, fitting = least_seconds(own, fit, times=2)
        measured = f"{mining / fitting:.1f} fits: {mining:.2f} s against {fitting:.2f} s"
        yield f"{group}: the top 100 in ten fits' time", measured, mining <= 10 * fitting


def twelve_tables() -> Targets:
    mean = tables.on_twelve_tables(AssociationRuleClassifier(**ONE_THREAD))["mean"]
    measured = f"{mean.accuracy:.1f}% with {mean.rules:.0f} rules, {mean.conditions:.0f} conditions"
    yield "at least 85% on the twelve tables", measured, mean.accuracy >= 85


PARTS = {"mushrooms": mushrooms, "newsgroups": newsgroups, "tables": twelve_tables}


def main(parts: Sequence[str]) -> int:
    if set(parts) - set(PARTS):
        raise SystemExit(__doc__)
    targets = [target for part in parts or PARTS for target in PARTS[part]()]
    lines = [[aim, measured, "yes" if met else "NO"] for aim, measured, met in targets]
    print_table(["Target", "Measured", "Met"], lines)
    return 0 if all(met for *_, met in targets) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
