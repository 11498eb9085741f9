"""From per-item counts to each job's best condition: the array-API definition.

A condition's *code* is ``2 * item + negated``. The lowest code wins a tie.
"""

import math

from gpurules.backends import scores
from gpurules.backends.device import Array, Device, HostArray
from gpurules.backends.jobs import NO_CONDITION, Tally
from gpurules.backends.layout import NONE, Layout
from gpurules.backends.logarithm import ArrayLogarithm


class Chooser:
    def __init__(self, device: Device, layout: Layout, has_runs: bool) -> None:
        self.device, self.layout, self.has_runs = device, layout, has_runs
        self.ln = ArrayLogarithm(device)

    def choose(self, tally: Tally, heuristics: HostArray, tick: float) -> Array:
        """See `ArrayBackend.best`."""
        xp = self.device.xp
        plain, negated = self.sides(tally)
        # A bin's negated side starts at that bin, so it is the complement of the bin before.
        negated_code = 2 * tally.item + 1
        if self.has_runs:
            is_bin = self.layout.first_bin[tally.item] != NONE
            negated_code = xp.where(is_bin, negated_code - 2, negated_code)
        sides = [
            (scores.PLAIN_FORMS, 2 * tally.item, plain),
            (scores.NEGATED_FORMS, negated_code, negated),
        ]
        touched = (tally.counts[:, 0] | tally.counts[:, 1]) != 0
        forms = self.layout.forms[tally.item] * xp.astype(touched, xp.uint8)
        winners = [
            self._winners(tally, forms, sides, heuristics[:, h], tick)
            for h in range(heuristics.shape[1])
        ]
        return xp.concat([tally.totals, *winners], axis=1)

    def sides(self, tally: Tally) -> tuple[Array, Array]:
        """The counts that each item's plain and negated conditions keep."""
        xp = self.device.xp
        known = xp.take(tally.totals, tally.job, axis=0)
        if not self.has_runs or tally.item.shape[0] == 0:
            return tally.counts, known - tally.counts
        first_key = tally.job * self.layout.forms.shape[0]
        keys = first_key + tally.item
        running = xp.cumulative_sum(tally.counts, axis=0, include_initial=True)

        def sum_before(item: Array) -> Array:
            return xp.take(running, xp.searchsorted(keys, first_key + item), axis=0)

        missing_item = self.layout.missing_item[tally.item]
        missing = sum_before(missing_item + 1) - sum_before(missing_item)
        known = known - xp.where((missing_item != NONE)[:, None], missing, 0)
        first_bin = self.layout.first_bin[tally.item]
        is_bin = (first_bin != NONE)[:, None]
        lower = running[:-1, :] - sum_before(first_bin)
        plain = tally.counts + xp.where(is_bin, lower, 0)
        return plain, known - xp.where(is_bin, lower, tally.counts)

    def _winners(
        self,
        tally: Tally,
        forms: Array,
        sides: list[tuple[int, Array, Array]],
        heuristic: HostArray,
        tick: float,
    ) -> Array:
        """``[jobs, 3]``: the code and counts of each job's best condition under one heuristic."""
        device, xp = self.device, self.device.xp
        weight = self.weight
        kind, accepted = int(heuristic[0, 0]), int(heuristic[0, 1])
        prior_p, prior_total, min_p = (device.upload(heuristic[:, k].copy()) for k in (2, 3, 4))
        total_p, total_n = (weight(tally.totals[:, side], tick) for side in (0, 1))

        found = []
        for side_forms, code, counts in sides:
            if accepted & side_forms:
                (at,) = xp.nonzero((forms & (accepted & side_forms) != 0) & (counts[:, 0] > 0))
                found.append((tally.job[at], code[at], counts[:, 0][at], counts[:, 1][at]))
        job, code, p_ticks, n_ticks = (xp.concat(parts) for parts in zip(*found, strict=True))

        p, n = weight(p_ticks, tick), weight(n_ticks, tick)
        if kind == scores.GAIN:
            # An empty cover has no candidates, but must not divide by zero.
            before = scores.laplace(
                total_p, xp.where(total_p > 0, total_n, 1.0), prior_p, prior_total
            )
            improvement = scores.laplace(p, n, prior_p[job], prior_total[job]) / before[job]
            at = self._could_gain_most(job, p, improvement, min_p)
            job, code, p_ticks, n_ticks, p, n = (a[at] for a in (job, code, p_ticks, n_ticks, p, n))
        value, admitted = scores.score(
            self.ln, kind, (p, n, total_p[job], total_n[job]), (prior_p[job], prior_total[job])
        )
        (at,) = xp.nonzero(admitted & (p >= min_p[job]))
        at = at[arg_max_by_job(device, job[at], value[at], code[at], tally.totals.shape[0])]

        columns = []
        for empty, values in ((NO_CONDITION, code), (0, p_ticks), (0, n_ticks)):
            column = device.zeros(tally.totals.shape[0], xp.int64)
            device.scatter_add(column, job[at], values[at] - empty)
            columns.append(column + empty)
        return xp.stack(columns, axis=1)

    def _could_gain_most(self, job: Array, p: Array, improvement: Array, min_p: Array) -> Array:
        """Spares most candidates the logarithm, which lies between 1 - 1 / x and x - 1."""
        device, xp = self.device, self.device.xp
        at_most = p * (improvement - 1)
        at_least = xp.where(p >= min_p[job], at_most / improvement, 0.0)
        to_beat = device.zeros(min_p.shape[0], xp.float64)
        device.scatter_max(to_beat, job, at_least)
        return xp.nonzero(at_most >= (to_beat * (1 - 1e-9))[job])[0]

    def weight(self, ticks: Array, tick: float) -> Array:
        return self.device.xp.astype(ticks, self.device.xp.float64) * tick


def arg_max_by_job(device: Device, job: Array, value: Array, code: Array, n_jobs: int) -> Array:
    """The position of each job's highest value; of the lowest code among equals."""
    xp = device.xp

    def at_maximum(job: Array, value: Array) -> Array:
        highest = device.full(n_jobs, -math.inf, xp.float64)
        device.scatter_max(highest, job, value)
        return xp.nonzero(value == highest[job])[0]

    tied = at_maximum(job, value)
    return tied[at_maximum(job[tied], -xp.astype(code[tied], xp.float64))]
