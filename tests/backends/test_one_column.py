"""1R's choice of a column equals a slow and obvious computation."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gpurules.backends.reductions.splits import MANY_VALUES
from gpurules.backends.requests import Tabulate
from tests.backends.problems import random_problem
from tests.backends.test_contract import BruteForce
from tests.every_backend import engine_on, every_backend


def in_buckets(table, run, min_bucket):
    joined, head = {}, None
    for item, own in table.items():
        is_later_bin = head is not None and run.ordered and item < run.known_stop
        if is_later_bin and (
            max(joined[head]) < min_bucket or joined[head].argmax() == own.argmax()
        ):
            joined[head] = joined[head] + own
        else:
            head, joined[item] = item, own
    return joined


def right_if_left_out(own, totals):
    """A value's majority rows count if they still win with one row fewer."""
    label, others = own.argmax(), own.copy()
    others[label] = 0
    lead = max(own[label] - 1, 0) - others.max()
    rival = others.argmax() if others.any() else totals.argmax()
    return own[label] * (lead > 0 or (lead == 0 and totals[label] >= totals[rival]))


@every_backend
@given(seed=st.integers(0, 2**32), min_bucket=st.sampled_from([0.0, 2.0, 6.0]))
def test_the_column_that_gets_most_right_is_chosen(backend, seed, min_bucket):
    problem = random_problem(seed)
    brute = BruteForce(problem)
    by_item = np.array(
        [[brute.weights[has & c].sum() for c in brute.classes] for has in brute.dense.T]
    )
    totals = np.array([brute.weights[c].sum() for c in brute.classes])
    columns = []
    for item, own in enumerate(by_item):
        run = brute.run_of(item)
        if run is None and 0 < own.sum() < totals.sum():
            columns.append((own.max() + (totals - own).max(), {item: own}))
        elif run and item == run.start:
            table = {k: by_item[k] for k in range(run.start, run.stop) if by_item[k].any()}
            table = in_buckets(table, run, min_bucket)
            many = not run.ordered and run.stop - run.start >= MANY_VALUES
            right = sum(right_if_left_out(v, totals) if many else v.max() for v in table.values())
            columns += [(right, table)] * (len(table) > 1)
    _, best = max(columns, key=lambda column: column[0], default=(0, {}))
    with engine_on(backend, problem) as engine:
        assert engine.answer([Tabulate(min_bucket)]) == [{k: v.tolist() for k, v in best.items()}]
