"""The engine, which is all that a learner sees of the data: sets of rows, and requests on them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.backends.arrays.matrix import ItemCondition, ItemSet, Run
from gpurules.backends.contract import Backend
from gpurules.backends.engine.batches import BATCHES, Batcher
from gpurules.backends.handles import ranking
from gpurules.backends.handles.ranking import Ranking
from gpurules.backends.handles.rows import MaskPool, Rows
from gpurules.backends.losses import FixedPoint
from gpurules.backends.requests import Request, shape_of


class Engine:
    """Turns requests into batched operations of whichever backend it has."""

    def __init__(self, backend: Backend, fixed_point: FixedPoint) -> None:
        self.backend, self.fixed_point = backend, fixed_point
        self.n_items, self.runs = backend.layout.n_items, backend.layout.runs
        self.in_run = backend.layout.in_run
        self.n_steps = self.n_forbidden = 0
        self.factor = 1.0
        """The factor by which `rescaled` has multiplied the weights."""
        self._pool = MaskPool(backend)
        self.masks_at_once = self._pool.masks_at_once
        """How many sets of rows a learner should hold in one step, where it has the choice."""
        self._batcher = Batcher(backend, self._pool, fixed_point)
        self.all_rows = self._pool.permanent(0)
        self.classes = [self._pool.permanent(1 + k) for k in range(backend.n_classes)]
        self.where: Callable[[ItemCondition | ItemSet], Rows] = self._pool.where
        """It returns the rows that satisfy a condition."""
        self.having: Callable[[int, int], Rows] = self._pool.having
        """Given (start, stop), it returns the rows that have an item in that range."""
        self.run_of: Callable[[int], Run | None] = self._pool.run_of
        """It returns the table column that an item belongs to, or None for a term."""

    def close(self) -> None:
        self._pool.close()
        self.backend.close()

    def cover(self, conditions: Iterable[ItemCondition | ItemSet]) -> Rows:
        """The rows that satisfy all the conditions."""
        rows = self.all_rows
        for condition in conditions:
            rows &= self.where(condition)
        return rows

    def sample(self, strata: Sequence[Rows], seed: int, one_in: int) -> Rows:
        """Draw one in ``one_in`` of the rows of each stratum. The seed fixes the draw."""
        samples = [self._pool.allocate() for _ in strata]
        self._pool.flush()
        for k, (stratum, sample) in enumerate(zip(strata, samples, strict=True)):
            # The k-th draw hashes ``seed + k``, so the seeds must lie far apart.
            stratum_seed = (seed * len(strata) + k) * 0x9E3779B97F4A7C15 % 2**62
            self.backend.sample(sample.literals[0] >> 1, stratum.literals, stratum_seed, one_in)
        return reduce(or_, samples)

    @contextmanager
    def rescaled(self, factor: float) -> Iterator[None]:
        """Multiply every row's weight by ``factor`` for a while. See `FixedPoint.exact_factor`."""
        before = self.factor, self.fixed_point, self._batcher
        self.factor *= factor
        self.fixed_point = self.fixed_point._replace(unit=self.fixed_point.unit * factor)
        self._batcher = Batcher(self.backend, self._pool, self.fixed_point)
        try:
            yield
        finally:
            self.factor, self.fixed_point, self._batcher = before

    def forbid(self, items: HostArray) -> None:
        """From now on, these items offer no conditions."""
        allowed = np.ones(self.n_items, np.uint8)
        allowed[items], self.n_forbidden = 0, self.n_forbidden + len(items)
        self.backend.restrict(self.backend.device.upload(allowed))

    def adopt(self, mask: Array, holder: Device) -> Rows:
        """Make a set of rows from a mask that was computed elsewhere."""
        rows = self._pool.allocate()
        self._pool.flush()
        self.backend.load(rows.literals[0] >> 1, mask, holder)
        return rows

    def rank(
        self, positives: Sequence[Rows], limit: int | None, score: str = "chi-square"
    ) -> list[Ranking]:
        """For each set of positives, rank its ``limit`` best items by one of `FEATURE_SCORES`."""
        stored = [rows.stored() for rows in positives]
        self._pool.flush()
        literals = [rows.literals[0] for rows in stored]
        return ranking.rank(self.backend, literals, limit, score, self.fixed_point.unit)

    def restrict(self, rankings: Sequence[Ranking]) -> None:
        """From now on, offer only the items that are in one of the rankings."""
        ranking.restrict(self.backend, rankings)

    def leading(self, ranked: Ranking, rows: Rows) -> Ranking:
        """Keep only the items that are the best-ranked item of at least one of the rows."""
        stored = rows.stored()
        self._pool.flush()
        return ranking.leading(self.backend, ranked, stored.literals[0])

    def answer(self, requests: Sequence[Request]) -> list[Any]:
        """Answer a step's requests, with one operation for each shape and one download in all."""
        if not requests:
            return []
        self.n_steps += 1
        # A sequential learner makes thousands of single requests a second, so they skip the
        # grouping.
        if len(requests) == 1:
            batch = BATCHES[type(requests[0])](self._batcher, requests)
            return list(batch.send(self.backend.fetch([next(batch)])[0]))

        by_shape: dict[tuple[type, Hashable], list[int]] = {}
        for position, request in enumerate(requests):
            by_shape.setdefault((type(request), shape_of(request)), []).append(position)
        batches = [
            BATCHES[kind](self._batcher, [requests[at] for at in positions])
            for (kind, _), positions in by_shape.items()
        ]
        results = self.backend.fetch([next(batch) for batch in batches])
        replies: list[Any] = [None] * len(requests)
        for positions, batch, result in zip(by_shape.values(), batches, results, strict=True):
            for position, reply in zip(positions, batch.send(result), strict=True):
                replies[position] = reply
        return replies
