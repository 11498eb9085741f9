"""The backend contract, and its definition in the array API.

Tuned backends subclass this, replace the hot operations, and must give exactly the same numbers.
Every operation takes a whole batch as small host tables, and leaves its result on the device.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from gpurules.backends import bits, sampling
from gpurules.backends.device import HOST, Array, Device, HostArray
from gpurules.backends.jobs import Jobs, Tally
from gpurules.backends.layout import Layout
from gpurules.backends.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.one_column import best_column
from gpurules.backends.reference.choice import Chooser
from gpurules.backends.reference.tallying import Members, Tallier, spans
from gpurules.backends.shortlist import Listing, shortlist
from gpurules.backends.splits import SplitRules, Splitter
from gpurules.backends.votes import RESIDUAL_BITS, Votes, residual_shift

DEFAULT_BUDGET = 2**28


class ArrayBackend:
    name = "numpy"
    mask_growth = 4.0
    """On the host, memory costs nothing until it is written to."""
    cells_a_pass = 2**20
    """How many counts are scored at once. Small on a CPU, so that they stay in its cache."""

    def __init__(
        self,
        matrix: ItemMatrix,
        labels: Labels,
        weights: Weights,
        device: Device = HOST,
        memory_budget: int | None = None,
    ) -> None:
        self.device, self.xp = device, device.xp
        self.memory_budget = memory_budget or DEFAULT_BUDGET
        self.n_rows, self.n_items, self.runs = matrix.n_rows, matrix.n_items, matrix.runs
        self.n_classes, self.tick = labels.n_classes, weights.tick
        self.total_ticks = int(weights.ticks.sum(dtype=np.int64))
        self.residual_shift = residual_shift(int(weights.ticks.max()))
        self.offsets = device.receive(matrix.offsets, matrix.device)
        self.items = device.receive(matrix.items, matrix.device)
        self.layout = Layout.of(self.n_items, self.runs, device.upload)
        self.chooser = Chooser(device, self.layout, bool(self.runs))
        self.weights = device.upload(weights.ticks[None, :])
        self.masks = device.upload(_first_masks(labels, weights))

    def close(self) -> None:
        """Give back what the garbage collector would not."""

    def batch_limit(self, n_groups: int) -> int:
        """How many jobs of per-item counting fit the memory budget at once."""
        return max(1, self.memory_budget // (8 * n_groups * max(self.n_items, 1)))

    def tick_of(self, jobs: Jobs) -> float:
        """A batch counts either with the rows' own weights or with residuals, which are finer."""
        return (
            math.ldexp(self.tick, self.residual_shift - RESIDUAL_BITS)
            if jobs.table[0, 0]
            else self.tick
        )

    def reserve(self, n_slots: int) -> None:
        """Make room for masks up to this slot."""
        held, n_words = self.masks.shape
        if n_slots > held:
            grown = self.device.zeros((int(n_slots * self.mask_growth), n_words), self.xp.uint64)
            grown[:held, :] = self.masks
            self.masks = grown

    @cached_property
    def columns(self) -> tuple[Array, Array]:
        """The matrix by column: int64 offsets, and int32 rows in any order."""
        xp = self.xp
        order = xp.argsort(self.items, stable=False)
        offsets = xp.searchsorted(self.items[order], self.device.arange(self.n_items + 1))
        rows = xp.astype(self.device.arange(self.n_rows), xp.int32)
        return offsets, xp.repeat(rows, self.offsets[1:] - self.offsets[:-1])[order]

    def mark(self, ranges: HostArray) -> None:
        """For each int32 line (slot, start, stop): the mask of rows with an item in that range."""
        device, (column_offsets, column_rows) = self.device, self.columns
        start, stop = (column_offsets[device.upload(ranges[:, k].copy())] for k in (1, 2))
        line = self.xp.repeat(device.arange(len(ranges)), stop - start)
        rows = column_rows[spans(device, start, stop - start)]
        rows = self.xp.astype(rows, self.xp.int64)
        marked = bits.from_members(device, line, rows, len(ranges), self.n_rows)
        for k, slot in enumerate(ranges[:, 0].tolist()):
            self.masks[slot, :] = marked[k, :]

    def combine(self, program: HostArray) -> None:
        """For each int32 line (slot, literals...), in order: store the literals' conjunction."""
        for slot, *literals in program.tolist():
            result = self.masks[0, :]
            for literal in filter(None, literals):
                mask = self.masks[literal >> 1, :]
                result = result & (~mask if literal & 1 else mask)
            self.masks[slot, :] = result

    def weigh(self, jobs: Jobs) -> Array:
        """int64 ``[jobs, groups]``: the weight of each cover's rows in each group."""
        line, _, weight = self._members(jobs)
        return self._totals(jobs, line, weight)

    def tally(self, jobs: Jobs) -> Tally:
        """For each cover and item: the weight of the rows that have the item, by group."""
        line, _, weight = members = self._members(jobs)
        key, counts = self._tallier.count(members, len(jobs.table), jobs.n_groups)
        job = key // max(self.n_items, 1)
        return Tally(job, key - job * self.n_items, counts, self._totals(jobs, line, weight))

    def best(self, jobs: Jobs, heuristics: HostArray) -> Array:
        """The best condition to add to each cover, whose groups are its positives and negatives.

        ``heuristics`` is float64 ``[jobs, heuristics, 5]``, the fields of `scores.Heuristic`; kinds
        and forms are the same for all jobs. The result is int64 ``[jobs, 2 + 3 * heuristics]``:
        the cover's own two counts, then a (code, p, n) for each heuristic, or (NO_CONDITION, 0, 0).
        Only items that the cover touches offer conditions.
        """
        choose, tick = self.chooser.choose, self.tick_of(jobs)
        return self.xp.concat(
            [choose(tally, heuristics[at], tick) for at, tally in self._tallies(jobs)]
        )

    def shortlist(self, jobs: Jobs, smoothing: HostArray, listing: Listing) -> Array:
        """The terms whose positives and negatives are most out of balance in each cover.

        ``smoothing`` is float64 a job: see `shortlist.imbalance`. The result is int64, a line a
        job: an (item, p, n) for each term, the best first, and then NONE.
        """
        tick = self.tick_of(jobs)
        return self.xp.concat(
            [
                shortlist(self.chooser, tally, smoothing[at], listing, tick)
                for at, tally in self._tallies(jobs)
            ]
        )

    def weigh_items(self, job: Jobs, items: HostArray) -> Array:
        """int64 ``[items, 2]``: what `tally` counts for just these items, in one two-sided job."""
        device, tally = self.device, self.tally(job)
        at = tally.places(device, device.upload(items.astype(np.int64)))
        return self.xp.take(tally.padded_counts(device), at, axis=0)

    def best_split(self, jobs: Jobs, rules: SplitRules) -> Array:
        """The split that C4.5 makes of each cover, whose groups are the classes.

        The result is int64 ``[jobs, 2]``: a term, the first item of a column of categories, or the
        last bin below a cut; and for a cut, the first bin above it that has rows. Else NONE.
        """
        return self.xp.concat([self.splitter.best(t, rules) for _, t in self._tallies(jobs)])

    def tabulate(self, jobs: Jobs, min_bucket: float) -> Array:
        """For one job: int64 lines of an item, or NONE, and its count in each group.

        The items are those of the column, or the one term, that puts the most weight in the right
        group when it alone decides. See `Tabulate`.
        """
        return best_column(self.splitter, self.runs, self.tally(jobs), min_bucket, self.tick)

    def sample(
        self, slot: int, literals: tuple[int, ...], seed: int, one_in: int, before: int = 0
    ) -> None:
        """Store a random one in ``one_in`` of a cover's rows. See `sampling.one_in_each_hand`."""
        cover = self._conjunctions(np.array([literals], np.int32))[0, :]
        flags = bits.unpack(self.device, cover, self.n_rows)
        drawn = sampling.one_in_each_hand(self.device, flags, seed, one_in, before)
        self.masks[slot, :] = bits.pack(self.device, drawn)

    def start_votes(self, start: Sequence[int], multi_label: bool) -> None:
        """Give every row these points, and each class k its residuals in weight slot 1 + k."""
        self.votes = Votes(self.device, self.n_rows, start, multi_label, self.residual_shift)
        own = self.weights[0, :]
        self.weights = self.device.zeros((1 + self.n_classes, self.n_rows), self.xp.int32)
        self.weights[0, :] = own
        self.award(np.zeros((1, 3), np.int32))

    def award(self, awards: HostArray) -> None:
        """For each int32 line (class, points, literals...): add the points to the cover's rows."""
        self.votes.award(awards, self._conjunctions(awards[:, 2:]), self._classes, self.weights)

    def margins(self, literals: HostArray) -> Array:
        """The weight of the rows of each class's mask, by how many points the class has to spare.

        A class is predicted from a margin of 1 on. The result is int64, with a column for each
        margin from ``-LONGEST_LEAD`` to ``LONGEST_LEAD``, and two lines a class: the rows that
        have it, and the others.
        """
        judged = self._conjunctions(literals[:, None])
        return self.votes.margins(judged, self._classes, self.weights)

    def leaders(self, literal: int, places: Array) -> Array:
        """Which places are the lowest of some row of a mask.

        ``places`` is int32 an item, and ``n_items`` for an item that has none. The result is
        uint8 ``[n_items + 1]``, by place; its last element means nothing.
        """
        device, xp = self.device, self.xp
        _, row = bits.members(device, self._conjunctions(np.array([[literal]], np.int32)))
        negated_lowest = device.full(row.shape[0], -self.n_items, xp.float64)
        for part, lengths, items in self._tallier.entries(row):
            member = xp.repeat(device.arange(lengths.shape[0]) + part.start, lengths)
            device.scatter_max(negated_lowest, member, -xp.astype(places[items], xp.float64))
        leads = device.zeros(self.n_items + 1, xp.int64)
        lowest = xp.astype(-negated_lowest, xp.int64)
        device.scatter_add(leads, lowest, xp.ones_like(lowest))
        return xp.astype(leads > 0, xp.uint8)

    @cached_property
    def splitter(self) -> Splitter:
        return Splitter(self.chooser, self.n_items, self.runs, self.total_ticks, self.tick)

    @property
    def _tallier(self) -> Tallier:
        return Tallier(self.device, self.offsets, self.items, self.n_items)

    @property
    def _classes(self) -> Array:
        return self.masks[1 : 1 + self.n_classes, :]

    def _tallies(self, jobs: Jobs) -> Iterator[tuple[slice, Tally]]:
        step = max(1, self.cells_a_pass // max(jobs.n_groups * self.n_items, 1))
        for first in range(0, len(jobs.table), step):
            yield slice(first, first + step), self.tally(jobs.part(slice(first, first + step)))

    def _conjunctions(self, literals: HostArray) -> Array:
        """A coverage mask for each line of literals."""
        result = self.masks[0:1, :]
        for column in literals.T:
            masks = self.xp.take(self.masks, self.device.upload(column >> 1), axis=0)
            flip = self.device.upload((-(column & 1)).astype(np.uint64))
            result = result & (masks ^ flip[:, None])
        return result

    def _members(self, jobs: Jobs) -> Members:
        xp = self.xp
        n_lines, n_words = len(jobs.table) * jobs.n_groups, self.masks.shape[1]
        groups = self._conjunctions(jobs.groups.reshape(-1, 1))
        groups = xp.reshape(groups, (len(jobs.table), jobs.n_groups, n_words))
        lines = groups & self._conjunctions(jobs.covers)[:, None, :]
        line, row = bits.members(self.device, xp.reshape(lines, (n_lines, n_words)))
        first_weight = np.repeat(jobs.weight_slots.astype(np.int64) * self.n_rows, jobs.n_groups)
        weight = xp.reshape(self.weights, (-1,))[self.device.upload(first_weight)[line] + row]
        return Members(line, row, xp.astype(weight, xp.int64))

    def _totals(self, jobs: Jobs, line: Array, weight: Array) -> Array:
        totals = self.device.zeros(len(jobs.table) * jobs.n_groups, self.xp.int64)
        self.device.scatter_add(totals, line, weight)
        return self.xp.reshape(totals, (-1, jobs.n_groups))


def _first_masks(labels: Labels, weights: Weights) -> HostArray:
    n_rows = len(weights.ticks)
    classes = bits.from_members(HOST, labels.classes, labels.rows, labels.n_classes, n_rows)
    return np.concatenate([bits.pack(HOST, weights.ticks > 0)[None, :], classes])
