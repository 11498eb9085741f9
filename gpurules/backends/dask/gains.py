"""`BestGains` over all the shards, from the few terms that gain most in each.

`gain` is convex and homogeneous, so the gain of a sum is at most the sum of the gains. If every
shard nets its gradients by the mean of all the shards, they add up to the net gradient, and the net
curvatures to no more than the net curvature. A term therefore gains no more than the sum of its
gains in the shards, if each shard uses its share of the least ridge.

`reduced` runs on the client. `histograms` and `listed` run on the shards.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.contract import NONE, AdditiveModel, Backend, Histogram, Layout, Reduction
from gpurules.backends.dask.counts import distinct
from gpurules.backends.dask.tasks import Conversation
from gpurules.backends.engine.steps import together
from gpurules.backends.reductions.gains import (
    TINY,
    WEIGHT,
    BestGains,
    Recentred,
    Sums,
    SumsOf,
    gain,
    ridge,
    split_gain,
)

FEWEST_LISTED, LISTED_A_PLACE, WIDENING = 512, 32, 8
"""A shard lists 32 terms for each condition that a job wants, and at least 512.

If that leaves a doubt, it lists 8 times as many.
"""
TERMS_A_LISTED = 4
"""If the vocabulary is not this many times the length of a list, whole histograms are sent."""
TOLERANCE, ROUNDING = 1e-9, 1e-14
BEYOND_EVIDENCE = 1e12
"""A ``least_evidence`` this large makes the ridge constant, whatever the evidence."""


def reduced(
    layout: Layout, model: AdditiveModel, covers: HostArray, reduction: Reduction
) -> Conversation[HostArray]:
    """See `Backend.reduce_gradients`."""
    if isinstance(reduction, BestGains):
        size = max(FEWEST_LISTED, LISTED_A_PLACE * reduction.size)
        if _is_short(layout, size):
            return (yield from _by_lists(layout, model, covers, reduction, size))
    return (yield from _whole(layout, model, covers, reduction))


def _is_short(layout: Layout, size: int) -> bool:
    return size * TERMS_A_LISTED <= layout.n_items - sum(r.stop - r.start for r in layout.runs)


def _whole(
    layout: Layout, model: AdditiveModel, covers: HostArray, reduction: Reduction
) -> Conversation[HostArray]:
    """Add up the shards' whole histograms, and reduce them on the client."""
    (by_shard,) = yield [("count_gradients", (model, covers))]
    lines = []
    for job, parts in enumerate(zip(*by_shard, strict=True)):
        item, _, counts = _add_up([part.item for part in parts], [part.counts for part in parts])
        histogram = Histogram(np.zeros_like(item), item, counts, sum(part.totals for part in parts))
        lines.append(reduction(layout, histogram, slice(job, job + 1)))
    return np.concatenate(lines)


def _by_lists(
    layout: Layout, model: AdditiveModel, covers: HostArray, best: BestGains, size: int
) -> Conversation[HostArray]:
    """Search by lists, after a first trip for the sums of the covers and of the table columns."""
    jobs, items = np.arange(len(covers)), np.r_[NONE, np.flatnonzero(layout.in_run)]
    pairs = SumsOf(np.repeat(jobs, len(items)), np.tile(items, len(jobs)))
    (by_shard,) = yield [("reduce_gradients", (model, covers, pairs))]
    search = _Search(
        layout, model, covers, best, [sums.reshape(len(jobs), -1, 4) for sums in by_shard]
    )
    if not np.isfinite(search.slack):
        return (yield from _whole(layout, model, covers, best))
    return (yield from search.run(jobs, size, best.least))


class _Search:
    """The search for the best terms from the shards' lists."""

    def __init__(
        self,
        layout: Layout,
        model: AdditiveModel,
        covers: HostArray,
        best: BestGains,
        by_shard: Sequence[HostArray],
    ) -> None:
        """``by_shard`` has each shard's sums, as ``[jobs, 1 + items of table columns, 4]``."""
        self.layout, self.model, self.covers, self.best = layout, model, covers, best
        self.n_shards, sums = len(by_shard), np.sum(by_shard, axis=0)
        self.totals, self.columns = sums[:, 0], sums[:, 1:]
        total, unit = best.sums(np, self.totals), best.fixed_point.gradient_unit
        in_shard = best.sums(np, np.array([part[:, 0] for part in by_shard]))
        at_the_mean = total.gradient * ((in_shard.curvature + TINY) / (total.curvature + TINY))
        self.shifts = np.rint((at_the_mean - in_shard.gradient) / unit).astype(np.int64)

        # Half of the least ridge is shared out. The other half absorbs what rounding can add.
        purest = Sums(0.0, 0.0, total.positives, total.positives)
        half = float(ridge(np.log, best.prior, purest, total, 1.0).min()) / 2
        steepest = float(total.weight.max()) * best.fixed_point.precision
        error = self.n_shards * (unit + TINY + ROUNDING * steepest)
        self.slack = gain(error, half - error) if half > error else np.inf
        strength = half / self.n_shards * BEYOND_EVIDENCE
        self.prior = best.prior._replace(strength=strength, least_evidence=BEYOND_EVIDENCE)

    def run(self, jobs: HostArray, size: int, bar: float) -> Conversation[HostArray]:
        """Find the result lines of some jobs, given that no winner gains less than ``bar``."""
        n_items, covers = self.layout.n_items, self.covers[jobs]
        # A term that is light in each shard may be heavy enough in all, so the client weighs it.
        least = max(self._floor(bar), 0.0)
        in_shard = self.best._replace(size=size, least=least, prior=self.prior, least_weight=0.0)
        (lists,) = yield [("list_gradients", (self.model, covers, in_shard, self.shifts[:, jobs]))]
        keys, all_counts, excess, by_shard = zip(*lists, strict=True)
        key, place, counts = _add_up(keys, all_counts)
        job, unlisted = key // n_items, np.sum(by_shard, axis=0) + self.slack
        most = unlisted[job] + np.bincount(place, np.concatenate(excess), len(key))
        is_known = np.bincount(place, minlength=len(key)) == self.n_shards
        lines, bars = self._chosen(jobs, key[is_known], counts[is_known], bar)

        may_win = most * (1 + TOLERANCE) >= bars[job]
        if (rivals := may_win & ~is_known).any():
            pairs = SumsOf(job[rivals], key[rivals] % n_items)
            (exact,) = yield [("reduce_gradients", (self.model, covers, pairs))]
            counts[rivals] = np.sum(exact, axis=0)
            lines, bars = self._chosen(jobs, key[may_win], counts[may_win], bar)

        (doubts,) = np.nonzero(unlisted * (1 + TOLERANCE) >= bars)
        again = (self._again(jobs[[at]], WIDENING * size, bars[at]) for at in doubts)
        for at, line in zip(doubts, (yield from together(again)), strict=True):
            lines[at] = line[0]
        return lines

    def _again(self, job: HostArray, size: int, bar: float) -> Conversation[HostArray]:
        """Search one job again with longer lists, or else from whole histograms."""
        if self._floor(bar) > 0 and _is_short(self.layout, size):
            return self.run(job, size, bar)
        return _whole(self.layout, self.model, self.covers[job], self.best)

    def _floor(self, bar: float) -> float:
        """A term that gains no more than this in any shard falls short of the bar."""
        return float(bar * (1 - 2 * TOLERANCE) - self.slack) / self.n_shards

    def _chosen(
        self, jobs: HostArray, key: HostArray, counts: HostArray, bar: float
    ) -> tuple[HostArray, HostArray]:
        """Choose among some terms and all table columns, and return the lines and the new bars."""
        layout, best, totals = self.layout, self.best, self.totals[jobs]
        if layout.runs:
            columns = np.arange(len(jobs))[:, None] * layout.n_items + np.flatnonzero(layout.in_run)
            key, _, counts = _add_up([key, columns.ravel()], [counts, *self.columns[jobs]])
        histogram = Histogram(*np.divmod(key, layout.n_items), counts, totals)
        lines, bars = best(layout, histogram, slice(len(jobs))), np.full(len(jobs), float(bar))
        is_full = lines[:, -5] != NONE
        last, total = (best.sums(np, sums[is_full]) for sums in (lines[:, -4:], totals))
        bars[is_full] = np.maximum(split_gain(layout.ln, best.prior, last, total), bar)
        return lines, bars


def _add_up(
    keys: Sequence[HostArray], counts: Sequence[HostArray]
) -> tuple[HostArray, HostArray, HostArray]:
    """The distinct keys, the index among them of each given key, and the sums of their counts."""
    key, place = distinct(keys)
    sums = np.zeros((len(key), 4), np.int64)
    for group, values in zip(sums.T, np.concatenate(counts).T, strict=True):
        np.add.at(group, place, values)
    return key, place, sums


class Listed(NamedTuple):
    """The terms of highest gain in one shard's rows, for a batch of jobs."""

    key: HostArray
    """Each term's ``job * n_items + item``."""
    counts: HostArray
    excess: HostArray
    """Each term's gain, minus the ``unlisted`` of its job."""
    unlisted: HostArray
    """For each job, the most that any unlisted term gains."""


def histograms(backend: Backend, model: AdditiveModel, covers: HostArray) -> list[Histogram]:
    """Make a shard's histogram of gradients for each cover, on the host."""
    found = []

    def keep(layout: Layout, histogram: Histogram, _: slice) -> Array:
        job, item, counts, totals = map(layout.device.download, histogram)
        starts = np.searchsorted(job, np.arange(len(totals) + 1))
        for start, stop, total in zip(starts, starts[1:], totals, strict=False):
            at = start + np.flatnonzero(counts[start:stop, WEIGHT])
            only_job = np.zeros(len(at), np.int8)
            found.append(Histogram(only_job, item[at].astype(np.int32), counts[at], total[None]))
        return histogram.totals

    backend.reduce_gradients(model, covers, keep)
    return found


def listed(
    backend: Backend, model: AdditiveModel, covers: HostArray, best: BestGains, shifts: HostArray
) -> Listed:
    """List a shard's best terms, after adding ``shifts`` to the gradients of the covers."""
    layout, added = backend.layout, np.zeros((len(covers), 4), np.int64)
    # Without one more unit of weight, a term in all of this shard's rows would not be offered.
    added[:, 0], added[:, WEIGHT] = shifts, 1
    result = backend.reduce_gradients(model, covers, Recentred(best, added))
    lines = backend.device.download(result).reshape(len(covers), 1 + best.size, 5)
    job, rank = np.nonzero(lines[..., 0] != NONE)
    item, counts, totals = lines[job, rank, 0] >> 1, lines[job, rank, 1:], lines[job, 0, 1:]
    gains = split_gain(np.log, best.prior, best.sums(np, counts), best.sums(np, totals))
    unlisted = np.full(len(covers), float(best.least))
    unlisted[job[rank == best.size]] = gains[rank == best.size]
    at = ~layout.in_run[item]
    excess = gains - unlisted[job]
    return Listed((job * layout.n_items + item)[at], counts[at], excess[at], unlisted)
