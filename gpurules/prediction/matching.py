"""Joins the masks of conditions to find which rules match which rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.arrays.threads import in_threads
from gpurules.backends.cuda.coverage import Coverage
from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding import placement
from gpurules.prediction.masks.evaluator import Groups, Truth
from gpurules.rules.rule import Rule

BLOCK_CELLS = 1 << 21
"""The most mask words, and the most class scores, that one block of rows may need."""
GPU_BLOCK_CELLS, GPU_BYTES_A_CELL = 1 << 26, 64
CACHED_SCORES, CACHED_ROWS = 1 << 18, 1 << 16
"""A thread takes at most this many scores and rows at once, so that they stay in its cache."""
SHARED_FROM_BLOCKS = 4
BUSY_WORDS = 1 << 15
"""The most non-zero words to expand at once: each may become 64 pairs."""


class Matches(NamedTuple):
    """Rule number ``rule[i]`` matches row ``row[i]``: two int64 arrays on ``device``."""

    device: Device
    n_rows: int
    rule: Array
    row: Array

    def tally(
        self, columns: HostArray, n_columns: int, values: HostArray, highest: bool = False
    ) -> Array:
        """Add up the values of the matching rules, into an int64 ``[rows, n_columns]``.

        ``columns`` and ``values`` are int64, with an element for each rule. With ``highest``, the
        result is the maximum in place of the sum, and is at least 0.
        """
        device, xp, shape = self.device, self.device.xp, (self.n_rows, n_columns)
        cells = self.row * n_columns + device.upload(columns)[self.rule]
        matched = device.upload(values.astype(np.float64) if highest else values)[self.rule]
        results = device.zeros(self.n_rows * n_columns, matched.dtype)
        (device.scatter_max if highest else device.scatter_add)(results, cells, matched)
        return xp.reshape(xp.astype(results, xp.int64, copy=False), shape)


class Matched(Protocol):
    """The matches of a block of rows, in any form that can be tallied."""

    @property
    def device(self) -> Device: ...

    def tally(
        self, columns: HostArray, n_columns: int, values: HostArray, highest: bool = False
    ) -> Array:
        """See `Matches.tally`."""


class Downloaded(NamedTuple):
    """Matches that are tallied on their device, after which the tallies come to the host."""

    matched: Matched
    device: Device = HOST

    def tally(
        self, columns: HostArray, n_columns: int, values: HostArray, highest: bool = False
    ) -> HostArray:
        return self.matched.device.download(self.matched.tally(columns, n_columns, values, highest))


class Matcher:
    """Finds the rows that meet all of a rule's conditions, for every rule at once."""

    def __init__(self, rules: Sequence[Rule], n_classes: int) -> None:
        self.conditions, self._order, self._levels = Groups.of([rule.conditions for rule in rules])
        self._n_classes = max(n_classes, 1)

    def blocks(self, truth: Truth) -> Iterator[Matches]:
        """Yield the matches of one or more blocks of rows. Each block numbers its rows from 0."""
        for rows in bits.row_slices(truth.n_rows, self._rows_in(BLOCK_CELLS, BLOCK_CELLS)):
            yield from self._listed(truth, rows)

    def decide(self, truth: Truth, answer: Callable[[Matched], Array], hardware: Hardware) -> Array:
        """Call ``answer`` on each block of rows, and put the results end to end."""
        device = truth.device
        if device is HOST:
            return self._decide_on_threads(truth, answer, hardware.n_jobs)
        blocks: Iterator[Matched] = self.blocks(truth)
        # CUDA tallies the bits directly, so the host never waits.
        if isinstance(device, CudaDevice):
            n_cells = GPU_BLOCK_CELLS
            if hardware.memory_budget or truth.n_rows > self._rows_in(BLOCK_CELLS, BLOCK_CELLS):
                n_cells = min(n_cells, hardware.room_on(device) // GPU_BYTES_A_CELL)
            blocks = (
                Coverage(device, rows.stop - rows.start, self._covers(truth, rows), self._order)
                for rows in bits.row_slices(truth.n_rows, self._rows_in(n_cells, n_cells))
            )
        return truth.home.xp.concat(list(map(answer, blocks)))

    def matches(self, truth: Truth) -> Matches:
        """Return all the matches, sorted by row and then by rule."""
        xp = truth.device.xp
        n_rules = max(len(self._order), 1)
        keys, start = [], 0
        for block in self.blocks(truth):
            keys.append(xp.sort((block.row + start) * n_rules + block.rule))
            start += block.n_rows
        key = truth.home.receive(xp.concat(keys), truth.device)
        return Matches(truth.home, truth.n_rows, key % n_rules, key // n_rules)

    def _decide_on_threads(
        self, truth: Truth, answer: Callable[[Matched], HostArray], n_jobs: int | None
    ) -> HostArray:
        # A row takes about as long as counting 4 entries, and as long again for every 128 rules.
        is_compiled = placement.pay_for(truth.n_rows * (4 + len(self._order) // 32))

        def answers(rows: slice) -> HostArray:
            if is_compiled:
                return answer(self._compiled(truth, rows))
            parts = list(map(answer, self._listed(truth, rows)))
            return np.concatenate(parts) if parts[1:] else parts[0]

        step = min(self._rows_in(BLOCK_CELLS, CACHED_SCORES), CACHED_ROWS)
        blocks = bits.row_slices(truth.n_rows, step)
        if len(blocks) == 1:
            return answers(blocks[0])
        first = answers(slice(0, 1))
        results = np.empty((truth.n_rows, *first.shape[1:]), first.dtype)
        n_jobs = n_jobs if len(blocks) >= SHARED_FROM_BLOCKS else 1
        in_threads(lambda rows: np.copyto(results[rows], answers(rows)), blocks, n_jobs)
        return results

    def _rows_in(self, n_words: int, n_scores: int) -> int:
        """Return the most rows that need at most ``n_words`` of masks and ``n_scores`` scores."""
        return min(64 * n_words // max(len(self._order), 1), n_scores // self._n_classes)

    def _listed(self, truth: Truth, rows: slice) -> Iterator[Matches]:
        order = truth.device.upload(self._order)
        return _expand(truth.device, self._covers(truth, rows), order, rows.stop - rows.start)

    def _compiled(self, truth: Truth, rows: slice) -> Matched:
        from gpurules.prediction.kernels import CompiledMatches

        all_rows = _all_rows(HOST, 1, n_rows := rows.stop - rows.start)[0]
        return CompiledMatches(truth.masks, rows.start // 64, all_rows, n_rows, self._table)

    @cached_property
    def _table(self) -> HostArray:
        table = np.full((len(self._order), len(self._levels)), -1)
        for place, level in enumerate(self._levels):
            table[self._order[: len(level)], place] = level
        return table

    def _covers(self, truth: Truth, rows: slice) -> Array:
        """Return the mask of the rows that each rule matches, in `_order`."""
        device, masks = truth.device, truth.masks[:, bits.words_of(rows)]
        covers = _all_rows(device, len(self._order), rows.stop - rows.start)
        for level in self._levels:
            covers[: len(level), :] &= device.xp.take(masks, device.upload(level), axis=0)
        return covers


def _all_rows(device: Device, n_masks: int, n_rows: int) -> Array:
    masks = device.full((n_masks, bits.word_count(n_rows)), 2**64 - 1, device.xp.uint64)
    if n_rows % 64:
        masks[:, -1] = (1 << n_rows % 64) - 1
    return masks


def _expand(device: Device, covers: Array, order: Array, n_rows: int) -> Iterator[Matches]:
    """List the (rule, row) pairs of the masks, halving the rows while there could be too many."""
    half = covers.shape[1] // 2
    if half and int(device.xp.count_nonzero(covers)) > BUSY_WORDS:
        yield from _expand(device, covers[:, :half], order, 64 * half)
        yield from _expand(device, covers[:, half:], order, n_rows - 64 * half)
    else:
        cover, row = bits.members(device, covers)
        yield Matches(device, n_rows, order[cover], row)
