"""1R (Holte, 1993): the one column whose values best predict the class."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpurules.backends.engine import Engine
from gpurules.backends.matrix import ItemCondition, Run
from gpurules.backends.requests import Tabulate
from gpurules.learners.counting import weigh_classes
from gpurules.learners.search import Search
from gpurules.learners.theory import ItemRule, Theory, default_rule, heaviest, majority_rule


class Bucket(NamedTuple):
    """Neighbouring bins of a numeric column, up to the bin ``last``."""

    last: int
    by_class: Sequence[float]


def learn_one_r(engine: Engine, min_bucket: float) -> Search[Theory]:
    (totals,) = yield from weigh_classes(engine, [engine.all_rows])
    (table,) = yield [Tabulate()]

    def left_by(parts: Sequence[Sequence[float]]) -> list[float]:
        return [total - sum(part[k] for part in parts) for k, total in enumerate(totals)]

    def weight_right(rules: Sequence[ItemRule]) -> float:
        return sum(rule.p for rule in rules) + max(left_by([rule.by_class for rule in rules]))

    columns = {run.start: column_rules(run, table, min_bucket) for run in engine.runs}
    for item, having in table.items():
        if engine.run_of(item) is None and any(lacking := left_by([having])):
            columns[item] = [
                majority_rule((ItemCondition(item),), having),
                majority_rule((ItemCondition(item, negated=True),), lacking),
            ]
    rules = max((rules for _, rules in sorted(columns.items())), key=weight_right, default=[])
    default = default_rule(left_by([rule.by_class for rule in rules]), totals)
    return Theory(rules, [default], estimate="certain", why_empty="no column tells classes apart")


def column_rules(
    run: Run, table: Mapping[int, Sequence[float]], min_bucket: float
) -> list[ItemRule]:
    """A rule for each value or bucket, and one for missing values if there are any."""
    rules = []
    if run.ordered:
        bins = [Bucket(item, table[item]) for item in range(run.start, run.known_stop)]
        buckets = join(join(bins, min_bucket), 0)
        for position, bucket in enumerate(buckets):
            above = [ItemCondition(buckets[position - 1].last, negated=True)] if position else []
            at_most = [ItemCondition(bucket.last)] if bucket is not buckets[-1] else []
            if above or at_most:  # the rows of an only bucket are left to the default
                rules.append(majority_rule((*above, *at_most), bucket.by_class))
    values = range(run.known_stop if run.ordered else run.start, run.stop)
    return rules + [majority_rule((ItemCondition(v),), table[v]) for v in values if any(table[v])]


def join(parts: Sequence[Bucket], min_bucket: float) -> list[Bucket]:
    """The open bucket absorbs the next part if its majority is too small, or is the part's too."""
    buckets = list(parts[:1])
    for part in parts[1:]:
        held = buckets[-1].by_class
        if max(held) < min_bucket or heaviest(held) == heaviest(part.by_class):
            joined = [a + b for a, b in zip(held, part.by_class, strict=True)]
            buckets[-1] = Bucket(part.last, joined)
        else:
            buckets.append(part)
    return buckets
