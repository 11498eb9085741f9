"""The backend on a cluster. The shards count their rows, and the client adds and reduces."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpurules.backends.arrays import sampling
from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.contract import (
    AdditiveModel,
    Backend,
    Histogram,
    Jobs,
    Layout,
    PairReduction,
    Pending,
    Reduction,
)
from gpurules.backends.dask import gains
from gpurules.backends.dask.counts import Counts, Sum, add_up, rivals_of_best
from gpurules.backends.dask.shards import Shards
from gpurules.backends.dask.tasks import Call, Conversation
from gpurules.backends.engine.steps import together
from gpurules.backends.reductions.conditions import BestConditions

Rivals = Callable[[int, Sum, HostArray], HostArray]
"""Given a job's number, counts and result, it finds the items that could still win."""

LARGE_FROM_ENTRIES = 2**21
TERMS_SENT = 256
"""How many terms each shard of a large fit sends at first, for each group of a cover."""
WIDENING = 4
"""If that leaves a doubt, the shards are asked for this many times as many."""
SUMS_A_TRIP = 2**22


class DaskBackend(Backend):
    """Updates are queued, and the operations that have a result return a `Conversation`."""

    name = "dask"

    def __init__(self, shards: Shards, most_rows: int, n_entries: int) -> None:
        self.shards, self.n_rows, self.n_classes = shards, most_rows, shards.setup.n_classes
        self.device, self.layout = HOST, Layout(HOST, shards.setup.n_items, shards.setup.runs)
        self._is_large = n_entries >= LARGE_FROM_ENTRIES

    def close(self) -> None:
        self.shards.close()

    def reserve(self, n_slots: int) -> None:
        self.shards.tell("reserve", n_slots)

    def mark(self, ranges: HostArray) -> None:
        self.shards.tell("mark", ranges)

    def combine(self, program: HostArray) -> None:
        self.shards.tell("combine", program)

    def load(self, slot: int, mask: tuple[int, int], holder: Device) -> None:
        """``mask`` is the number of a table from `Shards.give`, and a line of that table."""
        self.shards.tell("load", slot, *mask)

    def sample(self, slot: int, literals: tuple[int, ...], seed: int, one_in: int) -> None:
        sizes: tuple[int, ...] = (0,)
        if len(self.shards) > 1:
            self.combine(np.array([(slot, *literals)], np.int32))
            sizes = self._ask("n_rows", slot)
        self.shards.tell(
            "sample", slot, literals, seed, one_in, np.cumsum([0, *sizes[:-1]]).tolist()
        )

    def restrict(self, allowed: HostArray) -> None:
        self.layout.forms[...] *= allowed
        self.shards.tell("restrict", np.packbits(self.layout.forms != 0))

    def weigh(self, jobs: Jobs) -> Conversation[HostArray]:
        return _summed("weigh", jobs)

    def derivatives(self, model: AdditiveModel, width: int) -> Conversation[HostArray]:
        return _summed("derivatives", model, width)

    def margins(self, model: AdditiveModel, step: int) -> Conversation[HostArray]:
        return _summed("margins", model, step)

    def reduce_gradients(
        self, model: AdditiveModel, covers: HostArray, reduction: Reduction
    ) -> Conversation[HostArray]:
        return gains.reduced(self.layout, model, covers, reduction)

    def reduce_pairs(
        self,
        model: AdditiveModel,
        outputs: HostArray,
        literals: HostArray,
        reduction: PairReduction,
    ) -> Conversation[HostArray]:
        lines, n_masks = [], len(literals)
        is_sent, step = np.tri(n_masks, dtype=bool), max(1, SUMS_A_TRIP // n_masks**2)
        for first in range(0, len(outputs), step):
            batch = outputs[first : first + step]
            (by_shard,) = yield [("reduce_pairs", (model, batch, literals, _lower_triangles))]
            for triangles in sum(by_shard[1:], by_shard[0]):
                sums = np.zeros((1, 2, n_masks, n_masks), np.int64)
                sums[0][:, is_sent] = triangles.reshape(2, -1)
                lines.append(reduction(HOST, sums))
        return np.concatenate(lines)

    def histogram(self, jobs: Jobs) -> Histogram:
        parts = [part.histogram() for part in self._sums(self._ask("count", jobs, False, None))]
        job = np.repeat(np.arange(len(parts)), [len(part.item) for part in parts])
        _, *columns = zip(*parts, strict=True)
        return Histogram(job, *map(np.concatenate, columns))

    def reduce(self, jobs: Jobs, reduction: Reduction) -> Conversation[HostArray]:
        """Large shards send only their heaviest terms, if the reduction can bound the others."""
        rivals: Rivals | None = None
        if isinstance(reduction, BestConditions) and all(kind.bounds for kind in reduction.kinds):
            rivals = partial(rivals_of_best, self.layout, reduction)
        only_wanted = isinstance(reduction, BestConditions)
        n_terms = TERMS_SENT if rivals and self._is_large else None
        (first,) = yield [("count", (jobs, only_wanted, n_terms))]
        return (yield from self._reduced(jobs, reduction, rivals, first))

    def sketch(self, literals: HostArray, size: int) -> Conversation[HostArray]:
        (by_shard,) = yield [("sketch", (literals, size))]
        return sampling.merged(by_shard, size)

    def row_minima(self, literal: int, keys: HostArray) -> HostArray:
        items = np.flatnonzero(keys != len(keys)).astype(np.int32)
        flags = np.zeros(len(keys) + 1, np.uint8)
        flags[np.concatenate(self._ask("row_minima", literal, items, keys[items]))] = 1
        return flags

    def fetch(self, results: Sequence[Pending]) -> list[HostArray]:
        """Run the conversations among the results side by side, so that they share round trips."""
        conversation = together(result for result in results if isinstance(result, Generator))
        try:
            calls = next(conversation)
            while True:
                calls = conversation.send(self.shards.ask(calls))
        except StopIteration as stop:
            answers = iter(stop.value)
        return [next(answers) if isinstance(result, Generator) else result for result in results]

    def _reduced(
        self, jobs: Jobs, reduction: Reduction, rivals: Rivals | None, first: Any
    ) -> Conversation[HostArray]:
        """Reduce the items that are fully known, and ask again while another could still win."""
        lines: dict[int, HostArray] = {}
        sums: Iterable[tuple[int, Sum]] = enumerate(self._sums(first))
        sizes = [TERMS_SENT] * len(jobs.table)
        while True:
            doubts, calls = [], list[Call]()
            for job, counted in sums:
                lines[job] = reduction(self.layout, counted.histogram(), slice(job, job + 1))
                if not (rivals and counted.unsent.any()):
                    continue
                if not len(places := rivals(job, counted, lines[job][0])):
                    continue
                one_job, listed = jobs.part([job]), places[places < len(counted.item)]
                doubts.append((job, counted, listed))
                if len(listed):
                    calls.append(("weigh_items", (one_job, counted.item[listed])))
                # Only a term that no shard has listed could still win.
                else:
                    sizes[job] *= WIDENING
                    calls.append(("count", (one_job, True, sizes[job])))
            if not doubts:
                return np.concatenate(list(lines.values()))
            answers = yield calls
            sums = [
                (job, counted.with_exact(at, answer) if len(at) else next(self._sums(answer)))
                for (job, counted, at), answer in zip(doubts, answers, strict=True)
            ]

    def _sums(self, by_shard: Iterable[Sequence[Sequence[Counts]]]) -> Iterator[Sum]:
        return (add_up(job, self.layout.in_run) for job in zip(*by_shard, strict=True))

    def _ask(self, name: str, *arguments: Any) -> tuple[Any, ...]:
        return self.shards.ask([(name, arguments)])[0]


def _summed(name: str, *arguments: Any) -> Conversation[HostArray]:
    """Ask every shard, and add up their answers."""
    (by_shard,) = yield [(name, arguments)]
    return np.asarray(np.sum(by_shard, axis=0))


def _lower_triangles(device: Device, sums: Array) -> Array:
    """Flatten each output's sums into a line, without the zeros above the diagonals."""
    places = device.upload(np.flatnonzero([np.tri(sums.shape[2], dtype=bool)] * 2))
    return device.xp.take(device.xp.reshape(sums, (sums.shape[0], -1)), places, axis=1)
