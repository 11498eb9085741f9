"""The shards as one: every step goes to all of them, and a lost one is rebuilt."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpurules.backends.dask.shard import Call, Setup, Shard
from gpurules.backends.dask.tasks import POLL, Cluster, Future, unrecoverable
from gpurules.errors import BackendError

MOST_LOSSES_A_STEP = 3  # a step that kills every worker it meets, as by its memory, must end


@dataclass
class Traffic:
    round_trips: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0
    bytes_to_replay: int = 0
    shards_rebuilt: int = 0


@dataclass
class _Member:
    rows: Future
    """Holding it keeps Dask's recipe for it. Dask does not recover an actor."""
    gifts: list[Future]
    future: Future = None
    actor: Any = None
    n_applied: int = 0
    checksum: int | None = None


class Shards:
    def __init__(self, cluster: Cluster, rows: Sequence[Future], setup: Setup) -> None:
        """``rows`` are futures of a `Piece` for each shard, in order."""
        self.cluster, self.setup, self.traffic = cluster, setup, Traffic()
        self._members = [_Member(own, []) for own in rows]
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
        """Hand each shard a table of masks, by starting it again. Returns the gift's number."""
        for member, gift in zip(self._members, gifts, strict=True):
            member.gifts.append(gift)
            _dismiss(member)
        return len(self._members[0].gifts) - 1

    def ask(self, questions: Sequence[Call]) -> list[tuple[Any, ...]]:
        """One round trip. For each question, the answer of each shard."""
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
            arguments = (member.rows, member.gifts, self.setup)  # Dask puts it where these are
            member.future = self.cluster.client.submit(Shard, *arguments, pure=False, actor=True)
        for member in missing:
            try:
                member.actor = self.cluster.fetch(member.future)
            except BackendError:
                raise
            except Exception as error:  # whatever reading the partitions raises now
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
        except RuntimeError:  # the news of its loss has only just come
            return None

    def _receive(self, member: _Member, pending: Any) -> bytes | None:
        """None if the shard was lost."""
        while pending is not None:
            try:
                return bytes(pending.result(timeout=POLL))
            except Exception as error:  # `Shard.step` raises none, so it is Dask's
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
        member.future.cancel()  # the actor's handle holds a future too, and lingers in cycles
    member.future, member.actor, member.n_applied = None, None, 0
