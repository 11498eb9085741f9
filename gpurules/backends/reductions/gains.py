"""The conditions of highest second-order gain, from histograms of gradients and curvatures.

The formulas take scalars or arrays, and their order of operations is part of the contract.
"""

from typing import NamedTuple

from gpurules.backends import scores
from gpurules.backends.contract import Histogram
from gpurules.backends.device import Array
from gpurules.backends.layout import NONE, Layout
from gpurules.backends.losses import FixedPoint, Logarithm
from gpurules.backends.reductions.conditions import arg_max_by_job, sides, weight

GRADIENT, CURVATURE, POSITIVES, WEIGHT = range(4)
"""The groups of a histogram of gradients."""
TINY = 1e-9


class Sums(NamedTuple):
    """Of some rows, in one output."""

    gradient: Array
    curvature: Array
    positives: Array
    weight: Array


class Prior(NamedTuple):
    """See `ridge`."""

    strength: float
    least_evidence: float
    imagined_rows: float
    imagined_rare: float


def ridge(ln: Logarithm, prior: Prior, own: Sums, total: Sums, sign: Array) -> Array:
    """How tightly the points of some rows are held to 0: less, the more they say on their own.

    What they say is their log odds ratio against the other rows, if that has the points' sign.
    """
    share = (total.positives + 0.5) / (total.weight + 1.0)
    imagined = prior.imagined_rows + prior.imagined_rare / (share * (1.0 - share))
    p, n = imagined * share, imagined * (1.0 - share)
    negatives = own.weight - own.positives
    other_negatives = total.weight - total.positives - negatives
    inside = (own.positives + p) / (negatives + n)
    outside = (total.positives - own.positives + p) / (other_negatives + n)
    evidence = ln(inside / outside)
    evidence = (evidence + sign * abs(evidence)) / 2.0  # 0 if the signs differ
    return prior.strength / (prior.least_evidence + evidence * evidence)


def net_of_total(own: Sums, total: Sums) -> tuple[Array, Array]:
    """The gradient and curvature that are left once all the rows have moved together."""
    share = own.curvature / (total.curvature + TINY)
    return own.gradient - share * total.gradient, own.curvature * (1.0 - share)


def gain(gradient: Array, curvature: Array) -> Array:
    """The loss that a Newton step saves, in nats.

    The third, as in Bernstein's inequality, allows for the curvature that a long step meets.
    """
    return gradient * gradient / (2.0 * (curvature + abs(gradient) / 3.0))


def split_gain(ln: Logarithm, prior: Prior, own: Sums, total: Sums) -> Array:
    """The gain of giving some of the rows points of their own."""
    gradient, curvature = net_of_total(own, total)
    sign = gradient / (abs(gradient) + 1e-300)
    return gain(gradient, curvature + ridge(ln, prior, own, total, sign))


class BestGains(NamedTuple):
    """Each job's ``size`` conditions of highest `split_gain`, among those above ``least``.

    The conditions are: having a term, a category or a missing value; and for an ordered column,
    the best threshold whose net gradient is positive, and the best whose is not. A threshold is
    "up to this bin" or, where values can be missing, also "above it".

    A job's line has five numbers for the cover (NONE, and its four sums), and five for each
    condition, the best first: ``2 * item + negated``, and its sums. The lowest code wins a tie.
    The rest are (NONE, 0, 0, 0, 0).
    """

    size: int
    least: float
    against: bool
    """Whether a term or category may have a net gradient that is not positive."""
    prior: Prior
    fixed_point: FixedPoint

    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice) -> Array:
        device, xp, n_jobs = layout.device, layout.device.xp, histogram.totals.shape[0]
        job, code, counts = _offered(layout, histogram)
        own, total = self.sums(xp, counts), self.sums(xp, xp.take(histogram.totals, job, axis=0))
        gradient, curvature = net_of_total(own, total)
        column = xp.astype(layout.first_bin[code >> 1], xp.int64)
        # The ridge only lowers a gain, so most conditions are spared its logarithm.
        may_pay = gain(gradient, curvature + TINY) > self.least
        if not self.against:
            may_pay &= (gradient > 0) | (column != NONE)
        (at,) = xp.nonzero(may_pay)
        own, total = (Sums(*(values[at] for values in sums)) for sums in (own, total))
        value = split_gain(layout.ln, self.prior, own, total)
        at, value = at[value > self.least], value[value > self.least]

        is_kept = column[at] == NONE
        if layout.bin_runs.shape[0]:
            (cut,) = xp.nonzero(~is_kept)
            starts = xp.astype(layout.bin_runs[:, 0], xp.int64)
            contest = job[at[cut]] * starts.shape[0] + xp.searchsorted(starts, column[at[cut]])
            contest = 2 * contest + xp.astype(gradient[at[cut]] > 0, xp.int64)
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

    def sums(self, xp: Array, counts: Array) -> Sums:
        """From integers ``[..., 4]``."""
        units = [self.fixed_point.gradient_unit] * 2 + [self.fixed_point.unit] * 2
        return Sums(*(weight(xp, counts[..., k], unit) for k, unit in enumerate(units)))


def _offered(layout: Layout, histogram: Histogram) -> tuple[Array, Array, Array]:
    """The job, code and sums of each allowed condition that keeps some of its cover, not all."""
    xp, (job, item, counts, totals) = layout.device.xp, histogram
    plain, negated = sides(layout, histogram)
    is_offered = (layout.forms[item] & scores.PLAIN_FORMS != 0) & (counts[:, WEIGHT] > 0)
    (at,) = xp.nonzero(is_offered & (plain[:, WEIGHT] < totals[:, WEIGHT][job]))
    found = [(job[at], 2 * item[at], xp.take(plain, at, axis=0))]
    if any(run.ordered and run.has_missing for run in layout.runs):
        above = negated - counts
        is_offered &= (layout.first_bin[item] != NONE) & (layout.missing_item[item] != NONE)
        (at,) = xp.nonzero(is_offered & (above[:, WEIGHT] > 0))
        found.append((job[at], 2 * item[at] + 1, xp.take(above, at, axis=0)))
    job, code, sums = (xp.concat(parts) for parts in zip(*found, strict=True))
    return job, code, sums
