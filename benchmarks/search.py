"""The default learner's search: its time on small tables, and whether it finds planted rules.

python -m benchmarks.search [tables] [planted]

Everything runs on one thread. It exits with 1 if a target is missed.
"""

import sys
import timeit
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from lightgbm import LGBMClassifier

from benchmarks import datasets
from gpurules import RuleClassifier
from gpurules.bench.corpora import RULES_A_CLASS, generate

N_CLASSES = 20


def seconds(fit: Callable[[], object]) -> float:
    """The best of three fits, after one that warms up."""
    return min(timeit.repeat(fit, number=1, repeat=4)[1:])


def tables() -> Iterator[tuple[str, bool]]:
    """A default fit takes at most twice the time of LightGBM with 200 trees."""
    rules = RuleClassifier(backend="numba", n_jobs=1)
    trees = LGBMClassifier(n_estimators=200, learning_rate=0.05, n_jobs=1, verbose=-1)
    for name in datasets.MORE_TABLES:
        X, y, *_ = datasets.more_table(name).split(0)
        X = X.to_pandas(strings_to_categorical=True)
        ours, theirs = (seconds(partial(model.fit, X, y)) for model in (rules, trees))
        yield f"{name}: {ours:.2f} s, and LightGBM {theirs:.2f} s", ours <= 2 * theirs


def planted() -> Iterator[tuple[str, bool]]:
    """A budget of as many rules as were planted in 10^8 entries is filled with just those."""
    corpus = generate(10**8, 10**6, N_CLASSES)
    model = RuleClassifier(RULES_A_CLASS * N_CLASSES, backend="numba", n_jobs=1)
    taken = seconds(partial(model.fit, corpus.to_scipy(), corpus.labels))
    found = {(rule.label, frozenset(map(str, rule.conditions))) for rule in model.rules_}
    wanted = {
        (label, frozenset([f"x{a}", f"x{b}", f"NOT x{c}"]))
        for label, rules in enumerate(corpus.planted)
        for a, b, c in rules
    }
    yield f"planted: {len(found & wanted)} of {len(wanted)} rules in {taken:.1f} s", found == wanted


def main(names: Sequence[str]) -> int:
    n_missed = 0
    for case in (case for case in (tables, planted) if case.__name__ in names or not names):
        for measured, is_met in case():
            print(measured if is_met else f"{measured}: MISSED", flush=True)
            n_missed += not is_met
    return int(n_missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
