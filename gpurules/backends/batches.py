"""Requests of one shape, packed into a backend's tables, and its numbers unpacked into replies."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from gpurules.backends import ranking
from gpurules.backends.device import Array, HostArray
from gpurules.backends.jobs import NO_CONDITION, Jobs
from gpurules.backends.layout import NONE
from gpurules.backends.matrix import ItemCondition
from gpurules.backends.reference.backend import ArrayBackend
from gpurules.backends.requests import (
    Best,
    BestSplit,
    Candidate,
    Choice,
    Margins,
    Page,
    Shortlist,
    Split,
    Tabulate,
    Weigh,
)
from gpurules.backends.rows import Rows, padded

MASK_BITS_A_BATCH = 2**27


class Batch(Protocol):
    """Making one may queue work on masks, which must be done before it runs."""

    def run(self) -> Array:
        """A 2-D int64 array on the device."""

    def replies(self, result: HostArray) -> list[Any]: ...


class WeighBatch:
    def __init__(self, backend: ArrayBackend, requests: Sequence[Weigh]) -> None:
        self.backend, self.requests = backend, requests
        self.tick = backend.tick
        self.groups = [[rows.stored() for rows in request.groups] for request in requests]

    def run(self) -> Array:
        backend, n_groups = self.backend, len(self.groups[0])
        lines = []
        for request, groups in zip(self.requests, self.groups, strict=True):
            head = (request.weights, *[rows.literals[0] for rows in groups])
            lines += [head + cover.literals for cover in request.covers]
        if not lines:
            return backend.device.zeros((0, n_groups), backend.xp.int64)
        jobs = Jobs(padded(lines), n_groups)
        self.tick = backend.tick_of(jobs)
        limit = max(1, MASK_BITS_A_BATCH // (backend.n_rows * n_groups))
        if len(lines) <= limit:
            return backend.weigh(jobs)
        return backend.xp.concat([backend.weigh(jobs.part(at)) for at in _parts(len(lines), limit)])

    def replies(self, result: HostArray) -> list[list[list[float]]]:
        weights = (result * self.tick).tolist()
        if len(self.requests) == 1:
            return [weights]
        lines = iter(weights)
        return [[next(lines) for _ in request.covers] for request in self.requests]


class BestBatch:
    def __init__(self, backend: ArrayBackend, requests: Sequence[Best]) -> None:
        self.backend, self.requests = backend, requests
        self.positives = [request.positives.stored() for request in requests]

    def run(self) -> Array:
        jobs = _two_sided(self.requests, self.positives)
        best, limit = self.backend.best, self.backend.batch_limit(2)
        self.tick = self.backend.tick_of(jobs)
        fields = [field for request in self.requests for h in request.heuristics for field in h]
        heuristics = np.array(fields, np.float64).reshape(len(jobs.table), -1, 5)
        if len(jobs.table) <= limit:
            return best(jobs, heuristics)
        parts = [best(jobs.part(at), heuristics[at]) for at in _parts(len(jobs.table), limit)]
        return self.backend.xp.concat(parts)

    def replies(self, result: HostArray) -> list[Choice]:
        tick, choices = self.tick, []
        for line in result.tolist():
            candidates: list[Candidate | None] = []
            for at in range(2, len(line), 3):
                code, p, n = line[at : at + 3]
                if code == NO_CONDITION:
                    candidates.append(None)
                else:
                    condition = ItemCondition(code >> 1, code & 1 == 1)
                    candidates.append(Candidate(condition, p * tick, n * tick))
            choices.append(Choice(line[0] * tick, line[1] * tick, candidates))
        return choices


class ShortlistBatch:
    def __init__(self, backend: ArrayBackend, requests: Sequence[Shortlist]) -> None:
        self.backend, self.requests = backend, requests
        self.positives = [request.positives.stored() for request in requests]

    def run(self) -> Array:
        jobs = _two_sided(self.requests, self.positives)
        self.tick = self.backend.tick_of(jobs)
        smoothing = np.array([request.smoothing for request in self.requests], np.float64)
        return self.backend.shortlist(jobs, smoothing, max(r.listing for r in self.requests))

    def replies(self, result: HostArray) -> list[list[Candidate]]:
        return [
            [
                Candidate(ItemCondition(item), p * self.tick, n * self.tick)
                for item, p, n in line.reshape(-1, 3)[: request.listing.size].tolist()
                if item != NONE
            ]
            for request, line in zip(self.requests, result, strict=True)
        ]


class MarginBatch:
    def __init__(self, backend: ArrayBackend, requests: Sequence[Margins]) -> None:
        self.backend, self.rows = backend, [rows.stored() for rows in requests[0].rows]

    def run(self) -> Array:
        return self.backend.margins(np.array([rows.literals[0] for rows in self.rows], np.int32))

    def replies(self, result: HostArray) -> list[list[list[list[float]]]]:
        return [(result * self.backend.tick).reshape(len(self.rows), 2, -1).tolist()]


class PageBatch:
    def __init__(self, backend: ArrayBackend, requests: Sequence[Page]) -> None:
        self.backend, self.requests = backend, requests

    def run(self) -> Array:
        return ranking.pages(self.backend, self.requests)

    def replies(self, result: HostArray) -> list[list[int]]:
        return [page[page < self.backend.n_items].tolist() for page in result]


class SplitBatch:
    def __init__(self, backend: ArrayBackend, requests: Sequence[BestSplit]) -> None:
        self.backend, self.requests = backend, requests

    def run(self) -> Array:
        jobs = _by_class(self.backend, [request.cover.literals for request in self.requests])
        return self.backend.best_split(jobs, self.requests[0].rules)

    def replies(self, result: HostArray) -> list[Split | None]:
        return [None if line[0] == NONE else Split(*line) for line in result.tolist()]


class TableBatch:
    def __init__(self, backend: ArrayBackend, requests: Sequence[Tabulate]) -> None:
        self.backend, self.requests = backend, requests

    def run(self) -> Array:
        return self.backend.tabulate(_by_class(self.backend, [(0,)]), self.requests[0].min_bucket)

    def replies(self, result: HostArray) -> list[dict[int, list[float]]]:
        result = result[result[:, 0] != NONE]
        weights = (result[:, 1:] * self.backend.tick).tolist()
        return [dict(zip(result[:, 0].tolist(), weights, strict=True))] * len(self.requests)


BATCHES: dict[type, Callable[[ArrayBackend, Any], Batch]] = {
    Weigh: WeighBatch,
    Best: BestBatch,
    Shortlist: ShortlistBatch,
    Margins: MarginBatch,
    Page: PageBatch,
    BestSplit: SplitBatch,
    Tabulate: TableBatch,
}


def _two_sided(requests: Sequence[Best | Shortlist], positives: Sequence[Rows]) -> Jobs:
    lines = [
        (request.weights, rows.literals[0], rows.literals[0] ^ 1, *request.cover.literals)
        for request, rows in zip(requests, positives, strict=True)
    ]
    return Jobs(padded(lines), 2)


def _by_class(backend: ArrayBackend, covers: Sequence[tuple[int, ...]]) -> Jobs:
    head = tuple(range(0, 2 * backend.n_classes + 1, 2))  # the weights' slot 0, then the classes
    return Jobs(padded([head + cover for cover in covers]), backend.n_classes)


def _parts(n_jobs: int, limit: int) -> list[slice]:
    return [slice(first, first + limit) for first in range(0, n_jobs, limit)]
