"""The counts of a job on a cluster: what each shard sends, and what the client makes of it.

A shard may send only its heaviest terms. The client then knows some counts only within a range, and
must find out which of those terms could still win.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpurules.backends import scores
from gpurules.backends.arrays.device import HostArray
from gpurules.backends.contract import Histogram, Jobs, Layout
from gpurules.backends.reductions.conditions import BestConditions
from gpurules.backends.reference.local import LocalBackend

CELLS_A_PASS = 2**22
TOLERANCE = 1e-9


class Counts(NamedTuple):
    """What one shard counted in one group of a job: the touched items, or the heaviest of them."""

    item: HostArray
    counts: HostArray
    total: int
    unsent: int
    """The highest count that an unlisted term can have. Table columns are always listed."""

    @classmethod
    def narrowed(cls, item: HostArray, counts: HostArray, total: int, unsent: int) -> "Counts":
        """Use the smallest integer types that fit, so that less is sent."""
        item, counts = (a.astype(np.min_scalar_type(a.max(initial=0))) for a in (item, counts))
        return cls(item, counts, int(total), int(unsent))


class Sum(NamedTuple):
    """What all shards counted. An item's counts lie between ``counts`` and ``counts + slack``."""

    item: HostArray
    counts: HostArray
    """Both this and ``slack`` are ``[groups, len(item)]``."""
    slack: HostArray
    totals: HostArray
    unsent: HostArray
    """The slack of the items that no shard listed."""

    def histogram(self) -> Histogram:
        """The histogram of the items whose counts are known exactly."""
        item, counts = self.item, self.counts
        if self.unsent.any():
            known = np.flatnonzero(~self.slack.any(axis=0))
            item, counts = item[known], counts.take(known, axis=1)
        return Histogram(np.zeros_like(item), item, counts.T, self.totals[None, :])

    def ranges(self) -> tuple[HostArray, HostArray, HostArray]:
        """The indices of the items that are not known exactly, and their least and most counts.

        One more index, ``len(item)``, stands for any item that no shard listed.
        """
        places = np.flatnonzero(self.slack.any(axis=0))
        unsent = self.unsent[:, None]
        least = np.hstack([self.counts.take(places, axis=1), np.zeros_like(unsent)])
        most = least + np.hstack([self.slack.take(places, axis=1), unsent])
        return np.append(places, len(self.item)), least, np.minimum(most, self.totals[:, None])

    def with_exact(self, places: HostArray, by_shard: Sequence[HostArray]) -> "Sum":
        """Fill in exact counts in place, from each shard's ``[places, groups]``."""
        self.counts[:, places], self.slack[:, places] = np.sum(by_shard, axis=0).T, 0
        return self


def distinct(parts: Sequence[HostArray]) -> tuple[HostArray, HostArray]:
    """`np.unique` with ``return_inverse``, for the concatenation of some arrays of integers."""
    listed = np.concatenate(parts, dtype=np.int64, casting="unsafe")
    # A stable sort is quick here, because each part is sorted already.
    order = np.argsort(listed, kind="stable")
    is_new = np.diff(listed[order], prepend=-1) != 0
    place = np.empty_like(order)
    place[order] = np.cumsum(is_new) - 1
    return listed[order[is_new]], place


def add_up(by_shard: Sequence[Sequence[Counts]], in_run: HostArray) -> Sum:
    """Add up the groups of all the shards. ``in_run`` flags the items of table columns."""
    totals, unsent = np.array([[sent[2:] for sent in shard] for shard in by_shard]).sum(axis=0).T
    parts = [(group, sent) for shard in by_shard for group, sent in enumerate(shard)]
    item, place = distinct([sent.item for _, sent in parts])
    counts, slack = np.zeros((2, len(totals), len(item)), np.int64)
    start = 0
    for group, sent in parts:
        places, start = place[start : start + len(sent.item)], start + len(sent.item)
        counts[group][places] += sent.counts.astype(np.int64)
        if sent.unsent:
            slack[group][places] -= sent.unsent
    if unsent.any():
        slack += unsent[:, None]
        slack *= ~in_run[item]
    return Sum(item, counts, slack, totals, unsent)


def touched(backend: LocalBackend, jobs: Jobs, wanted: HostArray | None) -> Iterator[list[Counts]]:
    """Count each job's groups on a shard. If ``wanted`` is given, keep only the flagged items."""
    for part in jobs.parts(max(1, CELLS_A_PASS // max(jobs.n_groups * backend.n_items, 1))):
        job, item, counts, totals = map(backend.device.download, backend.histogram(jobs.part(part)))
        kept = counts != 0 if wanted is None else (counts != 0) & wanted[item][:, None]
        starts = np.searchsorted(job, np.arange(len(totals) + 1))
        for start, stop, by_group in zip(starts, starts[1:], totals, strict=False):
            lines = [start + np.flatnonzero(flags) for flags in kept[start:stop].T]
            yield [
                Counts.narrowed(item[at], counts[at, g], by_group[g], 0)
                for g, at in enumerate(lines)
            ]


def thinned(counts: Counts, size: int, in_run: HostArray) -> Counts:
    """Keep all the table columns, and at most the ``size`` heaviest terms."""
    is_term = ~in_run[counts.item]
    if np.count_nonzero(is_term) <= size:
        return counts
    unsent = np.partition(counts.counts[is_term], -size - 1)[-size - 1]
    kept = ~is_term | (counts.counts > unsent)
    return Counts(counts.item[kept], counts.counts[kept], counts.total, int(unsent))


def rivals_of_best(
    layout: Layout, best: BestConditions, job: int, counted: Sum, result: HostArray
) -> HostArray:
    """Find the terms, among those in `Sum.ranges`, that could beat the job's ``result``.

    Every kind of heuristic must have bounds. Its score then rises with the positives and falls with
    the negatives, so a term scores no more than the best corner of its range.
    """
    places, least, most = counted.ranges()
    total_p, total_n = counted.totals * best.unit
    high, low = np.stack([most[0], least[1]]), np.stack([least[0], most[1]])
    whole = counted.totals[:, None]
    corners = {scores.PRESENT: (high, low), scores.ABSENT: (whole - low, whole - high)}

    def scored(units: HostArray, heuristic: HostArray) -> HostArray:
        kind, _, prior_p, prior_total, min_p = heuristic
        p, n = units * best.unit
        result, at = np.full(len(p), -np.inf), np.flatnonzero((p > 0) & (p >= min_p))
        counts = scores.Contingency(p[at], n[at], total_p, total_n, prior_p, prior_total)
        result[at], _ = scores.kind_of(kind).formula(counts, layout.ln)
        return result

    could_win = np.zeros(len(places), bool)
    for heuristic, winner in zip(best.heuristics[job], result[2:].reshape(-1, 3), strict=True):
        offered = [pair for form, pair in corners.items() if int(heuristic[1]) & form]
        # A listed term scores at least its worst corner, which the winner must reach too.
        sure = np.hstack([winner[1:, None], *(worst[:, :-1] for _, worst in offered)])
        to_beat = max(scored(sure, heuristic).max(), 0) - TOLERANCE * total_p
        for corner, _ in offered:
            could_win |= scored(corner, heuristic) >= to_beat
    return np.asarray(places[could_win])
