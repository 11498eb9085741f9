"""The conditions of highest second-order gain, from histograms of gradients and curvatures.

The gain is the loss that a regularised Newton step saves, as in gradient boosting. In the formulas,
``total`` has the sums of a cover, and ``kept`` those of the rows that a condition keeps. They take
scalars or arrays. Their order of operations is part of the contract, so that every backend gets the
same bits.
"""

import math
from typing import NamedTuple

import numpy as np

from gpurules.backends import scores
from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.contract import NONE, Histogram, Layout
from gpurules.backends.losses import FixedPoint, Logarithm
from gpurules.backends.reductions.conditions import arg_max_by_job, sides, weight

GRADIENT, CURVATURE, POSITIVES, WEIGHT = range(4)
"""The groups of a histogram of gradients."""
TINY = 1e-9
SHORTLISTED_FROM = 4
"""A shortlist pays from this many items for each of its buckets."""


class Sums(NamedTuple):
    """The weighted sums over a set of rows, in one output."""

    gradient: Array
    curvature: Array
    positives: Array
    weight: Array


class Prior(NamedTuple):
    """The settings of `ridge`, which is ``strength / (least_evidence + evidence**2)``.

    The odds behind the evidence are smoothed with ``imagined_rows`` pseudo-rows. ``imagined_rare``
    adds more of them, the rarer the class is.
    """

    strength: float
    least_evidence: float
    imagined_rows: float
    imagined_rare: float


def ridge(ln: Logarithm, prior: Prior, kept: Sums, total: Sums, sign: Array) -> Array:
    """The L2 regularisation of a condition's points. It is weaker where the evidence is strong.

    The evidence is the log odds ratio of the kept rows against the rest of the cover. It counts
    only if it has the same ``sign`` as the points.
    """
    share = (total.positives + 0.5) / (total.weight + 1.0)
    imagined = prior.imagined_rows + prior.imagined_rare / (share * (1.0 - share))
    p, n = imagined * share, imagined * (1.0 - share)
    negatives = kept.weight - kept.positives
    other_negatives = total.weight - total.positives - negatives
    inside = (kept.positives + p) / (negatives + n)
    outside = (total.positives - kept.positives + p) / (other_negatives + n)
    evidence = ln(inside / outside)
    # This is 0 if the signs differ.
    evidence = (evidence + sign * abs(evidence)) / 2.0
    return prior.strength / (prior.least_evidence + evidence * evidence)


def net_of_total(kept: Sums, total: Sums) -> tuple[Array, Array]:
    """The gradient and curvature of the kept rows, after the cover has got its own intercept."""
    share = kept.curvature / (total.curvature + TINY)
    return kept.gradient - share * total.gradient, kept.curvature * (1.0 - share)


def gain(gradient: Array, curvature: Array) -> Array:
    """The loss that a Newton step saves, in nats.

    A third of the gradient is added to the curvature, as in Bernstein's inequality. This allows for
    the growth of the curvature along a long step.
    """
    return gradient * gradient / (2.0 * (curvature + abs(gradient) / 3.0))


def divides(kept: Array, whole: Array, least: int) -> Array:
    """Whether a condition keeps at least this weight of its cover, and leaves as much."""
    return (kept >= least) & (whole - kept >= least)


def split_gain(ln: Logarithm, prior: Prior, kept: Sums, total: Sums) -> Array:
    """The gain of giving the kept rows other points than the rest of their cover."""
    gradient, curvature = net_of_total(kept, total)
    sign = gradient / (abs(gradient) + 1e-300)
    return gain(gradient, curvature + ridge(ln, prior, kept, total, sign))


class BestGains(NamedTuple):
    """Finds each job's ``size`` conditions of highest `split_gain`, among those above ``least``.

    Each term, category and missing value offers one condition: that the row has it. An ordered
    column offers two: its best threshold with a positive net gradient, and its best other one. A
    threshold is "up to this bin" or, where values can be missing, also "above this bin". With
    ``against``, an "above" threshold competes with those of the opposite sign, so that a rising and
    a falling effect each get their best threshold.

    A job's line starts with NONE and the four sums of its cover. Each condition follows, the best
    first, as ``2 * item + negated`` and its four sums. The lowest code wins a tie. Unused places
    hold (NONE, 0, 0, 0, 0).
    """

    size: int
    least: float
    against: bool
    """Whether a term or category may have a net gradient that is not positive."""
    prior: Prior
    fixed_point: FixedPoint
    least_weight: float = 0.0
    """A condition is offered only if it keeps this weight of its cover, and leaves as much."""

    @property
    def least_units(self) -> int:
        """``least_weight`` in fixed-point units. It is at least 1, so neither side is empty."""
        return math.ceil(min(max(self.least_weight / self.fixed_point.unit, 1), 2**53))

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        device, xp, n_jobs = layout.device, layout.device.xp, histogram.totals.shape[0]
        job, code, counts = _offered(layout, self._shortlisted(layout, histogram), self.least_units)
        kept, total = self.sums(xp, counts), self.sums(xp, xp.take(histogram.totals, job, axis=0))
        gradient, curvature = net_of_total(kept, total)
        column = xp.astype(layout.first_bin[code >> 1], xp.int64)
        # The ridge only lowers a gain, so most conditions are spared its logarithm.
        may_pay = gain(gradient, curvature + TINY) > self.least
        if not self.against:
            may_pay &= (gradient > 0) | (column != NONE)
        (at,) = xp.nonzero(may_pay)
        kept, total = (Sums(*(values[at] for values in sums)) for sums in (kept, total))
        value = split_gain(layout.ln, self.prior, kept, total)
        at, value = at[value > self.least], value[value > self.least]

        is_kept = column[at] == NONE
        if layout.bin_runs.shape[0]:
            (cut,) = xp.nonzero(~is_kept)
            starts = xp.astype(layout.bin_runs[:, 0], xp.int64)
            contest = job[at[cut]] * starts.shape[0] + xp.searchsorted(starts, column[at[cut]])
            is_turned = code[at[cut]] & int(self.against) == 1
            contest = 2 * contest + xp.astype((gradient[at[cut]] > 0) != is_turned, xp.int64)
            n_contests = 2 * n_jobs * starts.shape[0]
            won = cut[arg_max_by_job(device, contest, value[cut], code[at[cut]], n_contests)]
            device.scatter(is_kept, won, device.full((), True, xp.bool))
        at, value = at[is_kept], value[is_kept]

        order = xp.argsort(code[at])
        order = order[xp.argsort(-value[order], stable=True)]
        at = at[order[xp.argsort(job[at[order]], stable=True)]]
        rank = device.arange(at.shape[0]) - xp.searchsorted(job[at], job[at])
        at, rank = at[rank < self.size], rank[rank < self.size]
        lines = device.zeros(n_jobs * self.size * 5, xp.int64)
        lines[::5] = NONE
        cells = ((job[at] * self.size + rank) * 5)[:, None] + device.arange(5)
        found = xp.concat([code[at][:, None], xp.take(counts, at, axis=0)], axis=1)
        device.scatter(lines, xp.reshape(cells, (-1,)), xp.reshape(found, (-1,)))
        covers = (device.full((n_jobs, 1), NONE, xp.int64), histogram.totals)
        return xp.concat([*covers, xp.reshape(lines, (n_jobs, 5 * self.size))], axis=1)

    def _shortlisted(self, layout: Layout, histogram: Histogram) -> Histogram:
        """Drop most of the terms and categories that cannot be among the best.

        A job's items are hashed into buckets, and the exact gain is computed only for the item with
        the highest upper bound in each. At least ``size`` conditions reach the ``size``th best of
        these gains, so an item whose bound is below it can go.
        """
        device, xp, (job, item, counts, totals) = layout.device, layout.device.xp, histogram
        n_jobs, n_buckets = totals.shape[0], 4 * self.size
        if item.shape[0] <= SHORTLISTED_FROM * n_jobs * n_buckets:
            return histogram

        def sums_at(at: Array) -> tuple[Sums, Sums]:
            kept, total = xp.take(counts, at, axis=0), xp.take(totals, job[at], axis=0)
            return self.sums(xp, kept), self.sums(xp, total)

        # A gain is less than 3/2 of the absolute net gradient. That is at most the item's absolute
        # gradient plus the cover's.
        slack = xp.abs(totals[:, GRADIENT])
        reach = xp.abs(counts[:, GRADIENT]) + (slack[job] if n_jobs > 1 else slack)
        reach = weight(xp, reach, 1.5 * scores.ROUNDING_ROOM * self.fixed_point.gradient_unit)
        is_plain = xp.take(layout.forms, item) == scores.PRESENT | scores.ABSENT
        (at,) = xp.nonzero(is_plain & (reach > self.least))
        kept, total = sums_at(at)
        gradient, curvature = net_of_total(kept, total)
        is_offered = divides(counts[:, WEIGHT][at], totals[:, WEIGHT][job[at]], self.least_units)
        if not self.against:
            is_offered &= gradient > 0
        bound = gain(gradient, curvature + TINY) * xp.astype(is_offered, xp.float64)

        bucket = job[at] * n_buckets + item[at] % n_buckets
        highest, values = (device.zeros(n_jobs * n_buckets, xp.float64) for _ in range(2))
        device.scatter_max(highest, bucket, bound)
        (leads,) = xp.nonzero(is_offered & (bound == highest[bucket]))
        exact = split_gain(layout.ln, self.prior, *sums_at(at[leads]))
        device.scatter_max(values, bucket[leads], exact)
        bar = xp.sort(xp.reshape(values, (n_jobs, n_buckets)), axis=1)[:, n_buckets - self.size]
        is_kept = ~is_plain
        device.scatter(is_kept, at[bound >= bar[job[at]]], device.full((), True, xp.bool))
        (at,) = xp.nonzero(is_kept)
        return Histogram(job[at], item[at], xp.take(counts, at, axis=0), totals)

    def sums(self, xp: Array, counts: Array) -> Sums:
        """Convert fixed-point integers ``[..., 4]`` to floats."""
        units = [self.fixed_point.gradient_unit] * 2 + [self.fixed_point.unit] * 2
        return Sums(*(weight(xp, counts[..., k], unit) for k, unit in enumerate(units)))


def _offered(layout: Layout, histogram: Histogram, least_units: int) -> tuple[Array, Array, Array]:
    """The job, code and sums of each allowed condition that `divides` its cover."""
    xp, (job, item, counts, totals) = layout.device.xp, histogram
    plain, negated = sides(layout, histogram)
    is_offered = (layout.forms[item] & scores.PLAIN_FORMS != 0) & (counts[:, WEIGHT] > 0)
    whole = totals[:, WEIGHT][job]
    (at,) = xp.nonzero(is_offered & divides(plain[:, WEIGHT], whole, least_units))
    found = [(job[at], 2 * item[at], xp.take(plain, at, axis=0))]
    if any(run.ordered and run.has_missing for run in layout.runs):
        above = negated - counts
        is_offered &= (layout.first_bin[item] != NONE) & (layout.missing_item[item] != NONE)
        (at,) = xp.nonzero(is_offered & divides(above[:, WEIGHT], whole, least_units))
        found.append((job[at], 2 * item[at] + 1, xp.take(above, at, axis=0)))
    job, code, sums = (xp.concat(parts) for parts in zip(*found, strict=True))
    return job, code, sums


class Recentred(NamedTuple):
    """Applies `BestGains` after adding ``added`` to the sums of the covers.

    A shard of a cluster uses it to net its gradients by the mean of all the shards.
    """

    best: BestGains
    added: HostArray
    """The four sums to add for each job, as int64 ``[jobs, 4]``."""

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        totals = histogram.totals + layout.device.upload(self.added[jobs])
        return self.best(layout, histogram._replace(totals=totals), jobs)


class SumsOf(NamedTuple):
    """Looks up the four sums of given (job, item) pairs, which a cluster asks of its shards.

    Each pair gets a line. The item NONE stands for the whole cover.
    """

    job: HostArray
    item: HostArray
    """Both arrays are int64. The pairs are distinct and sorted."""

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        device, xp, n_jobs = layout.device, layout.device.xp, histogram.totals.shape[0]
        wanted = slice(*np.searchsorted(self.job, [jobs.start, jobs.start + n_jobs]))
        job, item = device.upload(self.job[wanted] - jobs.start), device.upload(self.item[wanted])
        as_one = histogram._replace(item=histogram.job * layout.n_items + histogram.item)
        at = as_one.places(device, job * layout.n_items + item)
        sums = xp.take(histogram.padded_counts(device), at, axis=0)
        return xp.where((item == NONE)[:, None], xp.take(histogram.totals, job, axis=0), sums)
