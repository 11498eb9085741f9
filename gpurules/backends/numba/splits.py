"""`GainRatioSplit` as compiled loops, which visit only the counts that are not zero."""

import math

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.contract import NONE
from gpurules.backends.numba.counting import N_TOUCHED, TOTAL, touched_items
from gpurules.backends.numba.kernels import compiled, ln
from gpurules.backends.reductions.splits import GAIN_GRID, GAIN_SLACK, MOST_ROWS_A_SIDE

Entropy = tuple[HostArray, float]
"""A `Splitter`'s table of x ln x, which may be empty, and its scale."""

Score = tuple[int, int, int, int]
"""A split's item, its following bin, and two sums of x ln x.

The first sum is over the weights of its branches, and the second over those of their classes.
"""

ITEM, FOLLOWING, GAIN, SPLIT_INFORMATION, ORDINARY = range(5)


@compiled
def x_ln_x(entropy: Entropy, units: int) -> int:
    table, scale = entropy
    if len(table):
        return int(table[units])
    x = float(max(units, 1))
    return int(x * ln(x) * scale)


@compiled
def as_branch(entropy: Entropy, counts: HostArray, item: int) -> tuple[int, int]:
    """An item's weight, and the sum of x ln x over its classes."""
    weight, by_class = 0, 0
    for group in range(len(counts)):
        weight += counts[group, item]
        by_class += x_ln_x(entropy, counts[group, item])
    return weight, by_class


@compiled
def split_by_values(
    entropy: Entropy, counts: HostArray, start: int, stop: int, least: float
) -> Score:
    """Score a column of categories. Its item is NONE unless two branches weigh ``least``."""
    by_branch, by_class, n_heavy = 0, 0, 0
    for item in range(start, stop):
        weight, item_by_class = as_branch(entropy, counts, item)
        by_branch, by_class = by_branch + x_ln_x(entropy, weight), by_class + item_by_class
        n_heavy += weight >= least
    return start if n_heavy >= 2 else NONE, NONE, by_branch, by_class


@compiled
def split_at_best_cut(
    entropy: Entropy,
    counts: HostArray,
    totals: HostArray,
    run: HostArray,
    unit: float,
    min_weight: float,
    base: int,
) -> tuple[Score, int]:
    """Find the best cut of a numeric column, and count the cuts that were admissible."""
    start, stop, _, has_missing = run
    lower, upper = np.zeros(len(counts), np.int64), totals.copy()
    missing, by_class = 0, 0
    if has_missing:
        stop -= 1
        missing, by_class = as_branch(entropy, counts, stop)
        for group in range(len(counts)):
            upper[group] -= counts[group, stop]
    for group in range(len(counts)):
        by_class += x_ln_x(entropy, upper[group])
    below, known = 0, totals.sum() - missing
    divisor = float(known + missing) * entropy[1]
    least = max(min(known * unit * 0.1 / len(counts), MOST_ROWS_A_SIDE), min_weight)
    cut, following, best_by_branch, best_by_class = NONE, NONE, 0, 0
    highest, n_cuts = -math.inf, 0
    for item in range(start, stop):
        before = below
        for group in range(len(counts)):
            moved = counts[group, item]
            if moved:
                by_class -= x_ln_x(entropy, lower[group]) + x_ln_x(entropy, upper[group])
                lower[group] += moved
                upper[group] -= moved
                by_class += x_ln_x(entropy, lower[group]) + x_ln_x(entropy, upper[group])
                below += moved
        if below == before:
            continue
        if cut != NONE and following == NONE:
            following = item
        if min(below, known - below) * unit >= least:
            n_cuts += 1
            by_branch = (
                x_ln_x(entropy, below) + x_ln_x(entropy, known - below) + x_ln_x(entropy, missing)
            )
            gain = float(base - by_branch + by_class) / divisor
            if gain > highest:
                cut, following, best_by_branch, best_by_class, highest = (
                    item,
                    NONE,
                    by_branch,
                    by_class,
                    gain,
                )
    return (cut, following, best_by_branch, best_by_class), n_cuts


@compiled
def best_split(
    entropy: Entropy,
    runs: HostArray,
    unit: float,
    min_weight: float,
    many_values: float,
    counts: HostArray,
    touched: HostArray,
    sums: HostArray,
    by_term: HostArray,
    terms: HostArray,
    splits: HostArray,
    result: HostArray,
) -> None:
    """Fill in one job's result from what `count` left, and leave ``counts`` all zero.

    ``by_term`` must be all zero, and is left so. ``terms`` and ``splits`` are scratch, with a line
    for each item.
    """
    totals = sums[:, TOTAL].copy()
    total = totals.sum()
    whole, unsplit_by_class = x_ln_x(entropy, total), 0
    for group in range(len(totals)):
        unsplit_by_class += x_ln_x(entropy, totals[group])
    divisor = float(max(total, 1)) * entropy[1]

    def record(size: int, score: Score, penalty: float, ordinary: bool) -> int:
        item, following, by_branch, by_class = score
        splits[size, ITEM], splits[size, FOLLOWING] = item, following
        splits[size, ORDINARY] = ordinary
        splits[size, GAIN] = (
            float(whole - by_branch + by_class - unsplit_by_class) / divisor - penalty
        )
        splits[size, SPLIT_INFORMATION] = float(whole - by_branch) / divisor
        return size + (item != NONE)

    size = 0
    for run in runs:
        start, stop, ordered, _ = run
        if ordered:
            base = whole - unsplit_by_class
            score, n_cuts = split_at_best_cut(entropy, counts, totals, run, unit, min_weight, base)
            penalty = ln(float(max(n_cuts, 1))) / (max(total, 1) * unit)
            if record(size, score, penalty, True) > size and splits[size, GAIN] > 0:
                size += 1
        else:
            score = split_by_values(entropy, counts, start, stop, min_weight / unit)
            size = record(size, score, 0.0, stop - start < many_values)
        for group in range(len(counts)):
            for item in range(start, stop):
                counts[group, item] = 0

    n_terms = 0
    for group in range(len(counts)):
        unsplit = x_ln_x(entropy, totals[group])
        for item in touched_items(counts[group], touched[group], sums[group, N_TOUCHED]):
            having = counts[group, item]
            if having:
                counts[group, item], terms[n_terms] = 0, item
                n_terms += by_term[item, 0] == 0
                lacking = totals[group] - having
                by_term[item, 0] += having
                by_term[item, 1] += x_ln_x(entropy, having) + x_ln_x(entropy, lacking) - unsplit
    for item in terms[:n_terms]:
        having, by_class = by_term[item, 0], by_term[item, 1] + unsplit_by_class
        by_term[item, 0] = by_term[item, 1] = 0
        if min(having, total - having) * unit >= min_weight:
            by_branch = x_ln_x(entropy, having) + x_ln_x(entropy, total - having)
            size = record(size, (item, NONE, by_branch, by_class), 0.0, many_values > 0)
    result[0], result[1] = highest_gain_ratio(splits[:size])


@compiled
def highest_gain_ratio(splits: HostArray) -> tuple[int, int]:
    """Choose the best gain ratio among the splits with at least the average gain, as C4.5 does."""
    any_ordinary = splits[:, ORDINARY].any()
    gains, n_averaged = 0, 0
    for k in range(len(splits)):
        if splits[k, ORDINARY] or not any_ordinary:
            gains, n_averaged = gains + int(splits[k, GAIN] * GAIN_GRID), n_averaged + 1
    average = float(gains) / GAIN_GRID / max(n_averaged, 1)
    highest, item, following = -math.inf, NONE, NONE
    for k in range(len(splits)):
        gain = splits[k, GAIN]
        if gain >= average - GAIN_SLACK and gain * GAIN_GRID >= 1:
            ratio = gain / splits[k, SPLIT_INFORMATION]
            if ratio > highest or (ratio == highest and splits[k, ITEM] < item):
                highest, item, following = ratio, int(splits[k, ITEM]), int(splits[k, FOLLOWING])
    return item, following
