"""A worker's share of the rows, on its own local backend."""

import pickle
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Labels, Run, Weights
from gpurules.backends.contract import AdditiveModel, Histogram, Jobs
from gpurules.backends.dask import counting, gradients
from gpurules.backends.dask.counts import Counts
from gpurules.backends.engine.selection import check_settings, open_backend
from gpurules.backends.engine.steps import Result, Steps
from gpurules.backends.reductions.gains import BestGains

Call = tuple[str, tuple[Any, ...]]
"""The name of a method, and its arguments."""
Conversation: TypeAlias = Steps[Call, Result]
"""Its steps are round trips, and the reply to a call has each shard's answer."""


class Piece(NamedTuple):
    """Consecutive rows as plain arrays on the host. See `ItemMatrix`, `Labels` and `Weights`."""

    offsets: HostArray
    items: HostArray
    labelled_rows: HostArray
    classes: HostArray
    units: HostArray
    values: HostArray


class Setup(NamedTuple):
    """What all shards agree on."""

    n_items: int
    runs: tuple[Run, ...]
    n_classes: int
    backend: str
    n_jobs: int | None
    memory_budget: int | None


def joined(pieces: Sequence[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    offsets, labelled_rows, n_entries, n_rows = [np.zeros(1, np.int64)], [], 0, 0
    for piece in pieces:
        offsets.append(piece.offsets[1:] + n_entries)
        labelled_rows.append(piece.labelled_rows + n_rows)
        n_entries, n_rows = n_entries + len(piece.items), n_rows + len(piece.units)
    _, items, _, classes, units, values = zip(*pieces, strict=True)
    return Piece(*map(np.concatenate, (offsets, items, labelled_rows, classes, units, values)))


def checksum(piece: Piece) -> int:
    total = 0
    for array in piece:
        total = zlib.crc32(np.ascontiguousarray(array).data, total)
    return total


class Shard:
    """A Dask actor. Its state is a function of its rows and of the updates that it has had."""

    def __init__(self, rows: Piece, gifts: Sequence[HostArray], setup: Setup) -> None:
        """``gifts`` are tables of masks that were made elsewhere, for `load`."""
        from distributed import get_worker

        check_settings(setup.backend, setup.n_jobs, setup.memory_budget)
        matrix = ItemMatrix(rows.offsets, rows.items, setup.n_items, setup.runs)
        labels = Labels(rows.labelled_rows, rows.classes, setup.n_classes, rows.values)
        n_jobs = setup.n_jobs or get_worker().state.nthreads
        settings = (setup.backend, n_jobs, setup.memory_budget)
        self.local = open_backend(matrix, labels, Weights(rows.units), *settings)
        self.checksum, self.gifts = checksum(rows), gifts
        self.in_run, self.wanted = self.local.layout.in_run, np.ones(setup.n_items, bool)

    def __del__(self) -> None:
        if hasattr(self, "local"):
            self.local.close()

    def step(self, position: int, updates: Sequence[bytes], questions: bytes) -> bytes:
        """Apply the updates, and then answer. ``position`` is this shard's among all of them.

        An error is returned, not raised, so that the client can tell it from a lost worker.
        """
        self.position = position
        try:
            with self.local.device.active():
                for calls in updates:
                    for name, arguments in pickle.loads(calls):
                        getattr(self if hasattr(self, name) else self.local, name)(*arguments)
                answers = [self._answer(*question) for question in pickle.loads(questions)]
        except Exception as error:
            return pickle.dumps(error)
        return pickle.dumps((self.checksum, answers), pickle.HIGHEST_PROTOCOL)

    # Updates. Those that are not here go to the local backend as they are.

    def restrict(self, packed: HostArray) -> None:
        """From now on, only these items offer conditions."""
        allowed = np.unpackbits(packed, count=self.local.n_items)
        self.local.restrict(self.local.device.upload(allowed))
        self.wanted = allowed.astype(bool) | self.in_run  # a threshold needs every bin below it

    def load(self, slot: int, gift: int, line: int) -> None:
        self.local.load(slot, self.gifts[gift][line], HOST)

    def sample(
        self, slot: int, literals: tuple[int, ...], seed: int, one_in: int, before: Sequence[int]
    ) -> None:
        self.local.sample(slot, literals, seed, one_in, before[self.position])

    # Questions. Those that are not here go to the local backend too.

    def _answer(self, name: str, arguments: tuple[Any, ...]) -> Any:
        if hasattr(self, name):
            return getattr(self, name)(*arguments)
        return self.local.device.download(getattr(self.local, name)(*arguments))

    def n_rows(self, slot: int) -> int:
        return int(np.bitwise_count(self.local.device.download(self.local.masks[slot, :])).sum())

    def count_gradients(self, model: AdditiveModel, covers: HostArray) -> list[Histogram]:
        return gradients.histograms(self.local, model, covers)

    def list_gradients(
        self, model: AdditiveModel, covers: HostArray, best: BestGains, shifts: HostArray
    ) -> gradients.Listed:
        return gradients.listed(self.local, model, covers, best, shifts[self.position])

    def row_minima(self, literal: int, items: HostArray, keys: HostArray) -> HostArray:
        """Only the items that have a key are given, and only the lowest keys are returned."""
        device, n_items = self.local.device, self.local.n_items
        by_item = np.full(n_items, n_items, np.int32)
        by_item[items] = keys
        flags = self.local.row_minima(literal, device.upload(by_item))
        return np.flatnonzero(device.download(flags))

    def count(self, jobs: Jobs, only_wanted: bool, n_terms: int | None) -> list[list[Counts]]:
        """For each job and group: the touched items, or with ``n_terms`` only the heaviest."""
        counted = counting.touched(self.local, jobs, self.wanted if only_wanted else None)
        if n_terms is None:
            return list(counted)
        return [[counting.thinned(own, n_terms, self.in_run) for own in job] for job in counted]
