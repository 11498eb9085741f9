"""1R (Holte, 1993): the one column whose values best predict the class."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from gpurules.backends.arrays.matrix import ItemCondition, Run
from gpurules.backends.engine import Engine
from gpurules.backends.requests import Tabulate
from gpurules.learners.search import Search, weigh_classes
from gpurules.learners.theory import ItemRule, Theory, default_rule, heaviest, majority_rule


def learn_one_r(engine: Engine, min_bucket: float) -> Search[Theory]:
    (totals,) = yield from weigh_classes(engine, [engine.all_rows])
    (table,) = yield [Tabulate(float(min_bucket))]

    def left_by(parts: Sequence[Sequence[float]]) -> list[float]:
        """Return each class's weight outside these parts of the rows."""
        return [total - sum(part[k] for part in parts) for k, total in enumerate(totals)]

    if not table:
        rules = []
    elif run := engine.run_of(min(table)):
        rules = column_rules(run, table)
    else:
        ((term, having),) = table.items()
        rules = [
            majority_rule((ItemCondition(term),), having),
            majority_rule((ItemCondition(term, negated=True),), left_by([having])),
        ]
    default = default_rule(left_by([rule.by_class for rule in rules]), totals)
    return Theory(rules, [default], estimate="certain", why_empty="no column tells classes apart")


def column_rules(run: Run, table: Mapping[int, Sequence[float]]) -> list[ItemRule]:
    """Make a rule for each value or interval, and one for missing values if there are any."""
    buckets = [item for item in table if run.ordered and item < run.known_stop]
    intervals = [list(alike) for _, alike in groupby(buckets, lambda b: heaviest(table[b]))]
    rules = []
    for position, interval in enumerate(intervals):
        above = [ItemCondition(interval[0] - 1, negated=True)] if position else []
        at_most = [ItemCondition(later[0] - 1) for later in intervals[position + 1 : position + 2]]
        # If there is just one interval, its rows are left to the default.
        if above or at_most:
            by_class = [sum(weights) for weights in zip(*(table[b] for b in interval), strict=True)]
            rules.append(majority_rule((*above, *at_most), by_class))
    values = sorted(table.keys() - buckets)
    return rules + [majority_rule((ItemCondition(value),), table[value]) for value in values]
