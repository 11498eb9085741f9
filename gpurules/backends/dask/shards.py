"""The shards of a fit on a cluster.

A `Shard` lives on a worker, and holds its share of the rows on a local backend. `Shards` lives on
the client. It sends every step to all the shards, and rebuilds a lost one by replaying the updates.
"""

import pickle
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Labels, Run, Weights
from gpurules.backends.contract import AdditiveModel, Histogram, Jobs
from gpurules.backends.dask.counts import Counts, thinned, touched
from gpurules.backends.dask.gains import Listed, histograms, listed
from gpurules.backends.dask.tasks import POLL, Call, Cluster, Future, unrecoverable
from gpurules.backends.engine.selection import check_settings, open_backend
from gpurules.backends.reductions.gains import BestGains
from gpurules.errors import BackendError

# Without a limit, a step that kills every worker, say by running out of memory, would never end.
MOST_LOSSES_A_STEP = 3


class Piece(NamedTuple):
    """Consecutive rows as plain arrays on the host. See `ItemMatrix`, `Labels` and `Weights`."""

    offsets: HostArray
    items: HostArray
    labelled_rows: HostArray
    classes: HostArray
    units: HostArray
    values: HostArray


class Setup(NamedTuple):
    """The settings that all the shards have in common."""

    n_items: int
    runs: tuple[Run, ...]
    n_classes: int
    backend: str
    n_jobs: int | None
    memory_budget: int | None


def joined(pieces: Sequence[Piece]) -> Piece:
    """Concatenate consecutive pieces."""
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

    # These are updates. An update without a method here goes straight to the local backend.

    def restrict(self, packed: HostArray) -> None:
        """From now on, only the items flagged in these packed bits offer conditions."""
        allowed = np.unpackbits(packed, count=self.local.n_items)
        self.local.restrict(self.local.device.upload(allowed))
        # A threshold needs the counts of every bin below it.
        self.wanted = allowed.astype(bool) | self.in_run

    def load(self, slot: int, gift: int, line: int) -> None:
        self.local.load(slot, self.gifts[gift][line], HOST)

    def sample(
        self, slot: int, literals: tuple[int, ...], seed: int, one_in: int, before: Sequence[int]
    ) -> None:
        self.local.sample(slot, literals, seed, one_in, before[self.position])

    # These are questions. A question without a method here goes to the local backend too.

    def _answer(self, name: str, arguments: tuple[Any, ...]) -> Any:
        if hasattr(self, name):
            return getattr(self, name)(*arguments)
        return self.local.device.download(getattr(self.local, name)(*arguments))

    def n_rows(self, slot: int) -> int:
        return int(np.bitwise_count(self.local.device.download(self.local.masks[slot, :])).sum())

    def count_gradients(self, model: AdditiveModel, covers: HostArray) -> list[Histogram]:
        return histograms(self.local, model, covers)

    def list_gradients(
        self, model: AdditiveModel, covers: HostArray, best: BestGains, shifts: HostArray
    ) -> Listed:
        return listed(self.local, model, covers, best, shifts[self.position])

    def row_minima(self, literal: int, items: HostArray, keys: HostArray) -> HostArray:
        """See `Backend.row_minima`. To send less, the keys and the result are lists, not tables."""
        device, n_items = self.local.device, self.local.n_items
        by_item = np.full(n_items, n_items, np.int32)
        by_item[items] = keys
        flags = self.local.row_minima(literal, device.upload(by_item))
        return np.flatnonzero(device.download(flags))

    def count(self, jobs: Jobs, only_wanted: bool, n_terms: int | None) -> list[list[Counts]]:
        """Count each job's groups. With ``n_terms``, send only that many of the heaviest terms."""
        counted = touched(self.local, jobs, self.wanted if only_wanted else None)
        if n_terms is None:
            return list(counted)
        return [[thinned(group, n_terms, self.in_run) for group in job] for job in counted]


@dataclass
class Traffic:
    """A record of what a fit has sent and received."""

    round_trips: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0
    bytes_to_replay: int = 0
    shards_rebuilt: int = 0


@dataclass
class _Member:
    """What the client knows of one shard."""

    rows: Future
    """Dask does not recover an actor. Holding this future keeps its recipe for the rows."""
    gifts: list[Future]
    future: Future = None
    actor: Any = None
    n_applied: int = 0
    checksum: int | None = None


class Shards:
    def __init__(self, cluster: Cluster, rows: Sequence[Future], setup: Setup) -> None:
        """``rows`` are futures of a `Piece` for each shard, in order."""
        self.cluster, self.setup, self.traffic = cluster, setup, Traffic()
        self._members = [_Member(piece, []) for piece in rows]
        self._log: list[bytes] = []
        self._queued: list[Call] = []

    def __len__(self) -> int:
        return len(self._members)

    def close(self) -> None:
        for member in self._members:
            _dismiss(member)
            member.rows.release()
        self._members, self._log = [], []

    def tell(self, name: str, *arguments: Any) -> None:
        """Queue an update. It travels with the next question."""
        self._queued.append((name, arguments))

    def give(self, gifts: Sequence[Future]) -> int:
        """Restart each shard with one more table of masks, and return that table's number."""
        for member, gift in zip(self._members, gifts, strict=True):
            member.gifts.append(gift)
            _dismiss(member)
        return len(self._members[0].gifts) - 1

    def ask(self, questions: Sequence[Call]) -> list[tuple[Any, ...]]:
        """Make one round trip, and return the answer of each shard to each question."""
        if self._queued:
            self._log.append(pickle.dumps(self._queued))
            self.traffic.bytes_to_replay += len(self._log[-1])
            self._queued = []
        message = pickle.dumps(list(questions))
        self.traffic.round_trips += 1
        answers: dict[int, list[Any]] = {}
        for _ in range(1 + MOST_LOSSES_A_STEP):
            self._start_missing()
            sent = {k: self._send(k, message) for k in range(len(self)) if k not in answers}
            for position, pending in sent.items():
                member = self._members[position]
                if (reply := self._receive(member, pending)) is None:
                    self.traffic.shards_rebuilt += 1
                    _dismiss(member)
                else:
                    answers[position] = self._opened(member, reply)
            if len(answers) == len(self):
                return list(zip(*(answers[k] for k in range(len(self))), strict=True))
        raise unrecoverable(f"one step lost its worker {1 + MOST_LOSSES_A_STEP} times in a row")

    def _start_missing(self) -> None:
        missing = [member for member in self._members if member.actor is None]
        for member in missing:
            # Dask puts the actor on the worker that has these arguments.
            arguments = (member.rows, member.gifts, self.setup)
            member.future = self.cluster.client.submit(Shard, *arguments, pure=False, actor=True)
        for member in missing:
            try:
                member.actor = self.cluster.fetch(member.future)
            except BackendError:
                raise
            # Reading the partitions again can raise any error.
            except Exception as error:
                if "Actor was lost" in str(error):
                    continue
                if self.traffic.shards_rebuilt:
                    raise unrecoverable(error) from error
                raise

    def _send(self, position: int, message: bytes) -> Any:
        member = self._members[position]
        if member.actor is None or member.future.status != "finished":
            return None
        updates = self._log[member.n_applied :]
        self.traffic.bytes_sent += len(message) + sum(map(len, updates))
        try:
            return member.actor.step(position, tuple(updates), message)
        # The client has only just learned that the actor was lost.
        except RuntimeError:
            return None

    def _receive(self, member: _Member, pending: Any) -> bytes | None:
        """Wait for a shard's reply. Return None if the shard was lost."""
        while pending is not None:
            try:
                return bytes(pending.result(timeout=POLL))
            # `Shard.step` never raises, so this error comes from Dask.
            except Exception as error:
                is_slow = isinstance(error, TimeoutError)
                if not is_slow or member.future.status != "finished":
                    break
        return None

    def _opened(self, member: _Member, reply: bytes) -> list[Any]:
        self.traffic.bytes_received += len(reply)
        opened = pickle.loads(reply)
        if isinstance(opened, Exception):
            raise opened
        checksum, answers = opened
        if member.checksum not in (None, checksum):
            raise unrecoverable("reading it again gave other rows")
        member.checksum, member.n_applied = checksum, len(self._log)
        return list(answers)


def _dismiss(member: _Member) -> None:
    if member.future is not None:
        # Releasing the future is not enough: the actor's handle holds one too, and lingers in
        # cycles.
        member.future.cancel()
    member.future, member.actor, member.n_applied = None, None, 0
