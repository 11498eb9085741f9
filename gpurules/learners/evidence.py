"""How many independent observations a weight of 1 is. See "Copies and counts" in docs/inputs.md.

It is less than one where rows were copied, as by oversampling, and more where equal rows were
grouped and counted. Tests of significance need to know. Where the data could be either, its repeats
are taken as real observations, since finding no rules is the worse error.

The main clue is the *entropy* of the rows, the logarithm of the number of rows that are possible.
Where that is small, rows repeat by chance. Where it is large, a repeated row must be a copy.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.logarithm import ln
from gpurules.backends.engine import Engine
from gpurules.backends.requests import DistinctRows, Entropies, Sketch
from gpurules.encoding.encoded import Encoded
from gpurules.encoding.features import Flags, Terms
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.labels.weights import RowWeights, usual_parts
from gpurules.learners.search import Search, weigh_sides

SAMPLE_SIZE = 256
"""So many distinct rows of each class are examined."""
ENOUGH = 10
"""It takes so many distinct rows to show that a class was resampled, and so many expected pairs of
equal rows to show that their absence is no accident."""
FEW_KINDS = 100
"""Up to so many distinct rows, all repeated, are kinds of row and not a copied sample."""
SPARSEST_GRID, SPARSEST_TABLE = 5, 1.3
"""Repeats may be due to chance if one in so many possible rows occurs, in text and in a table."""
RICHNESS = 4
"""Rows never repeat naturally if their entropy is so many times that of such a grid."""
RESAMPLED = 3
"""A class was resampled if its rows repeat so many times as often as those of the largest."""
WORDS_A_NAME = 5
"""So many rare words of a row, such as a merchant's name, may carry just one piece of data."""


class Multiplicity(NamedTuple):
    """How often the distinct rows of a class occur, ignoring outliers such as a spam template."""

    median: int
    by_row: int
    """The median over the rows, where a distinct row counts as often as it occurs."""
    mean_by_row: float
    """The mean over the rows, which is Kish's design effect."""
    is_even: bool
    """Whether most of the distinct rows occur exactly ``median`` times."""

    @classmethod
    def of(cls, counts: HostArray) -> "Multiplicity":
        counts = np.sort(counts)
        median = int(counts[(len(counts) - 1) // 2])
        if counts[0] == counts[-1]:
            return cls(median, median, median, True)
        usual = counts * usual_parts(counts)
        by_row = int(counts[np.searchsorted(np.cumsum(usual), math.fsum(usual) / 2)])
        is_even = 2 * int(np.count_nonzero(counts == median)) > len(counts)
        return cls(median, by_row, max(math.fsum(usual * usual) / math.fsum(usual), 1), is_even)

    def is_poisson(self, copies: int) -> bool:
        """Whether the counts vary no more than in random draws from rows with so many copies."""
        return self.by_row - self.median <= math.sqrt(self.median * copies)


def evidence_factor(
    engine: Engine, encoded: Encoded, targets: Targets, weights: RowWeights
) -> Search[float]:
    """Return the factor that turns the engine's weights into independent observations."""
    classes, factors, is_known = engine.classes, weights.class_factors, True
    if targets.form != "single":
        # With several labels a row, class weights cannot be taken out of a sum of weights.
        is_known = len(set(factors)) <= 1
        classes, factors = [engine.all_rows], (max(factors),)
    (found,) = yield [Sketch(classes, SAMPLE_SIZE)]
    present = [k for k, sample in enumerate(found) if sample.n_distinct]
    samples, factor_of = [found[k] for k in present], np.take(factors, present)
    if not engine.n_items or not samples:
        return 1.0

    counts = [sample.n_rows for sample in samples]
    if weights.count_unit and is_known:
        sizes = factor_of * weights.count_unit / weights.scale
        counts = [np.rint(s.weights / size).clip(1) for s, size in zip(samples, sizes, strict=True)]
    copies = yield from _copies(engine, encoded, samples, counts)
    may_count = is_known and weights.may_be_counts
    is_grouped = may_count and (yield from _is_grouped(engine, encoded, samples))
    if not is_grouped and copies.max() == 1:
        return 1.0

    # As in Kish's formula, a class counts by its total weight times the weight of one row.
    sides = yield from weigh_sides([classes[k] for k in present], engine.all_rows)
    totals = np.array(sides)[:, 0]
    spreads = totals * factor_of
    if is_grouped:
        factor = weights.scale * math.fsum(totals) / math.fsum(spreads)
    else:
        factor = math.fsum(spreads) / math.fsum(spreads * copies)
    return engine.fixed_point.exact_factor(factor)


def _copies(
    engine: Engine, encoded: Encoded, samples: Sequence[DistinctRows], counts: Sequence[HostArray]
) -> Search[HostArray]:
    """Estimate, for each class, how many copies of each observation it holds.

    Oversampling either leaves the class with the most distinct rows as it is, or repeats all rows
    evenly or by random draws. Natural repeats vary more, or are rows that could be equal by chance.
    """
    classes = list(map(Multiplicity.of, counts))
    n_distinct = [sample.n_distinct for sample in samples]
    largest, total = classes[int(np.argmax(n_distinct))], math.fsum(n_distinct)
    is_text = any(isinstance(feature, Terms) for feature in encoded.features)
    copies, grid_entropy = np.ones(len(samples)), ln(SPARSEST_GRID * total)
    chance_entropy = grid_entropy if is_text else ln(SPARSEST_TABLE * total)
    if largest.by_row > 1 and _are_kinds(engine, total):
        return copies
    if largest.by_row > largest.median or not largest.is_even:
        # Lines of text that are drawn from a list of templates vary as a resampled table does.
        most = RICHNESS * grid_entropy if is_text or not largest.is_poisson(1) else chance_entropy
        if (yield from _entropy(engine, encoded, total, 2)) > most:
            return np.array([found.mean_by_row for found in classes])
    elif largest.is_poisson(largest.median):
        copies = np.minimum([float(found.median) for found in classes], largest.median)
        for k, found in enumerate(classes):
            if n_distinct[k] >= ENOUGH and found.is_poisson(largest.median):
                copies[k] = found.median if found.is_even else found.mean_by_row
        if copies.max() > 1 and (yield from _entropy(engine, encoded, total, 1)) > chance_entropy:
            return copies
    # However low the entropy, chance does not repeat one class's rows far more than the others'.
    is_resampled = [
        n >= ENOUGH and found.median >= RESAMPLED * largest.by_row and found.is_poisson(1)
        for n, found in zip(n_distinct, classes, strict=True)
    ]
    return np.where(is_resampled, [found.mean_by_row for found in classes], 1.0)


def _are_kinds(engine: Engine, n_distinct: float) -> bool:
    """Whether the distinct rows are few, or a column such as a product code names most of them."""
    most_categories = max(
        (run.stop - run.start for run in engine.runs if not run.ordered), default=0
    )
    return n_distinct <= FEW_KINDS or 4 * most_categories >= 3 * n_distinct


def _is_grouped(engine: Engine, encoded: Encoded, samples: Sequence[DistinctRows]) -> Search[bool]:
    """Whether no two rows of a class are equal, though chance would have made several equal."""
    if any(sample.n_rows.max() > 1 for sample in samples):
        return False
    sizes = np.array([sample.n_distinct for sample in samples])
    total = math.fsum(sizes)
    needed, n_within = min(ENOUGH, total / 8), math.fsum(sizes * (sizes - 1)) / 2
    # Rows that are equal across the classes show directly how often chance makes them so.
    _, n_classes = np.unique(np.concatenate([s.hashes for s in samples]), return_counts=True)
    n_across = (total * total - math.fsum(sizes * sizes)) / 2
    n_equal = int((n_classes * (n_classes - 1)).sum()) // 2
    if n_equal and n_equal * min(n_within / n_across, 1) >= max(needed, 1):
        return True
    n_seen = math.fsum(len(sample.hashes) * (sample.n_distinct - 1) / 2 for sample in samples)
    if n_seen <= needed:
        return False
    return (yield from _entropy(engine, encoded, total, 2)) <= ln(n_seen / needed)


def _entropy(engine: Engine, encoded: Encoded, n_distinct: float, fine_bins: int) -> Search[float]:
    """Estimate the logarithm of the number of possible rows.

    A column with about as many bins as it could have is a measurement, whose values are finer than
    its bins. Its entropy counts ``fine_bins`` times.
    """
    spans, shares, start = [], [], 0
    for feature in encoded.features:
        size, share = feature.n_items, 1.0
        if isinstance(feature, Terms):  # Prefixes and phrases only repeat what the words say.
            size = next((stop for stop in feature.vocabulary.starts if stop), 0)
        if isinstance(feature, Terms | Flags):
            share = 1 / WORDS_A_NAME if 2 * size >= n_distinct else 1.0
        elif (run := engine.run_of(start)) and run.ordered:
            share = fine_bins if 2 * size >= min(n_distinct, SAMPLE_SIZE) else 1.0
        spans.append((start, start + size))
        shares.append(share)
        start += feature.n_items
    (entropies,) = yield [Entropies(spans)]
    return math.fsum(entropies * shares)
