"""Sets of rows that live on the device, and the algebra that learners write with them."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache, reduce
from operator import and_

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemCondition, ItemSet, Run
from gpurules.backends.contract import Backend

SHORTEST_QUEUE, MOST_MASKS = 256, 4096


class Rows:
    """A handle on a set of training rows: ``a & b``, ``a - b``, ``a | b`` and ``~a``.

    It is a conjunction of stored masks, so ``&`` costs nothing. The other operators queue work
    that the next request carries out. A mask's slot is used again once no handle needs it.
    """

    __slots__ = ("_keeps_alive", "_pool", "literals")

    def __init__(self, pool: "MaskPool", literals: tuple[int, ...], keeps_alive: object) -> None:
        self._pool, self.literals, self._keeps_alive = pool, literals, keeps_alive

    def __and__(self, other: "Rows") -> "Rows":
        # This is the set of all rows.
        if self.literals == (0,):
            return other
        return Rows(self._pool, self.literals + other.literals, (self, other))

    def __invert__(self) -> "Rows":
        stored = self if len(self.literals) == 1 else self.stored()
        # The complement refers to the slot's owner directly. A chain of handles would grow with
        # every complement.
        return Rows(self._pool, (stored.literals[0] ^ 1,), stored._keeps_alive or stored)

    def __sub__(self, other: "Rows") -> "Rows":
        other = other.stored()
        return self._pool.store((*self.literals, other.literals[0] ^ 1))

    def __or__(self, other: "Rows") -> "Rows":
        return ~(~self - other)

    def stored(self) -> "Rows":
        """The same rows as one mask, which pays for a set that is used many times."""
        return self if len(self.literals) == 1 else self._pool.store(self.literals)


class _Leased(Rows):
    """The handle that owns a slot, and frees it when deleted. Derived handles keep it alive."""

    __slots__ = ()

    def __del__(self) -> None:
        self._pool.released.append(self.literals[0] >> 1)


class MaskPool:
    """Hands out a backend's mask slots, and batches the work of filling them."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.masks_at_once = 8 * backend.mask_bytes // max(backend.n_rows, 1)
        self._n_slots = self._n_reserved = 1 + backend.n_classes
        self._free: list[int] = []
        self.released: list[int] = []
        self._ranges: list[tuple[int, int, int]] = []
        self._program: list[tuple[int, ...]] = []
        self._run_starts = [run.start for run in backend.layout.runs]
        # Cached masks and queued work hold on to slots, so neither may grow without bound.
        # Marking a term again may take a pass over all the entries, so more of those are kept.
        n_spare = min(self.masks_at_once // 4, MOST_MASKS)
        n_cached = max(n_spare if self._run_starts else min(4 * n_spare, MOST_MASKS), 16)
        self._queue_length = max(n_spare, SHORTEST_QUEUE)
        self.having = lru_cache(n_cached)(self._mark)
        self.where = lru_cache(n_cached)(self._where)
        self.run_of = lru_cache(2**14)(self._run_of)

    def close(self) -> None:
        # The caches refer back to the pool, and a cycle would keep device memory until the next
        # garbage collection.
        del self.having, self.where, self.run_of

    def permanent(self, slot: int) -> Rows:
        return Rows(self, (2 * slot,), None)

    def allocate(self) -> Rows:
        if len(self._program) >= self._queue_length:
            self.flush()
        if self._free:
            slot = self._free.pop()
        else:
            slot = self._n_slots
            self._n_slots += 1
        return _Leased(self, (2 * slot,), None)

    def store(self, literals: tuple[int, ...]) -> Rows:
        result = self.allocate()
        self._program.append((result.literals[0] >> 1, *literals))
        return result

    def flush(self) -> None:
        """Bring every mask up to date."""
        if self._n_slots > self._n_reserved:
            self._backend.reserve(self._n_slots)
            self._n_reserved = self._n_slots
        if self._ranges:
            self._backend.mark(np.array(self._ranges, np.int32))
            self._ranges.clear()
        if self._program:
            self._backend.combine(padded(self._program))
            self._program.clear()
        # Slots are freed only now, because the queued work may have read them.
        while self.released:
            self._free.append(self.released.pop())

    def _run_of(self, item: int) -> Run | None:
        index = bisect_right(self._run_starts, item) - 1
        runs = self._backend.layout.runs
        return runs[index] if index >= 0 and item < runs[index].stop else None

    def _where(self, condition: ItemCondition | ItemSet) -> Rows:
        if isinstance(condition, ItemSet):
            return self._where_any(*condition)
        item, negated = condition
        run = self.run_of(item)
        if run is None or item >= run.known_stop:
            rows = self.having(item, item + 1)
            return ~rows if negated else rows
        rows = self.having(run.start if run.ordered else item, item + 1)
        if negated and run.has_missing:
            return ~rows & ~self.having(run.known_stop, run.stop)
        return ~rows if negated else rows

    def _where_any(self, items: tuple[int, ...], negated: bool) -> Rows:
        runs = set(map(self.run_of, items))
        run = next(iter(runs), None)
        if len(runs) != 1 or (run and (run.ordered or max(items) >= run.known_stop)):
            raise ValueError(f"a set holds terms, or categories of one column, not {items}")
        none = reduce(and_, (~self.having(item, item + 1) for item in items)).stored()
        if negated and run and run.has_missing:
            return none & ~self.having(run.known_stop, run.stop)
        return none if negated else ~none

    def _mark(self, start: int, stop: int) -> Rows:
        rows = self.allocate()
        self._ranges.append((rows.literals[0] >> 1, start, stop))
        return rows


def padded(lines: Sequence[tuple[int, ...]]) -> HostArray:
    """Make an int32 table of the lines. Short lines are padded with the literal for all rows."""
    if len(lines) == 1:
        return np.array(lines, np.int32)
    width = max(map(len, lines))
    cells: list[int] = []
    for line in lines:
        cells += line
        cells += (0,) * (width - len(line))
    return np.array(cells, np.int32).reshape(-1, width)
