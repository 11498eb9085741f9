"""Compiled loops for masks and counts. They release the GIL, and allocate nothing large."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from gpurules.backends.device import HostArray

Function = TypeVar("Function", bound=Callable[..., Any])

ONE = np.uint64(1)
UNTRACKED = -1


def compiled(function: Function) -> Function:
    try:
        return cast(Function, numba.njit(function, cache=True, nogil=True, error_model="numpy"))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(Function, numba.njit(function, nogil=True, error_model="numpy"))


def _lowest_bit(context: Any, word: Any) -> Any:
    never_zero = ir.Constant(ir.IntType(1), 1)
    return word(word), lambda _, builder, __, args: builder.cttz(args[0], never_zero)


def _bit_count(context: Any, word: Any) -> Any:
    return numba.int64(word), lambda _, builder, __, args: builder.ctpop(args[0])


lowest_bit, bit_count = intrinsic(_lowest_bit), intrinsic(_bit_count)


@compiled
def transpose(
    offsets: HostArray, items: HostArray, column_offsets: HostArray, column_rows: HostArray
) -> None:
    """A counting sort. ``column_offsets`` starts as zeros, with one spare element at the end."""
    for entry in range(len(items)):
        column_offsets[items[entry] + 2] += 1
    for item in range(2, len(column_offsets)):
        column_offsets[item] += column_offsets[item - 1]
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            column_rows[column_offsets[items[entry] + 1]] = row
            column_offsets[items[entry] + 1] += 1


@compiled
def mark(
    masks: HostArray, ranges: HostArray, column_offsets: HostArray, column_rows: HostArray
) -> None:
    for line in range(len(ranges)):
        mask = masks[ranges[line, 0]]
        for word in range(len(mask)):
            mask[word] = 0
        for entry in range(column_offsets[ranges[line, 1]], column_offsets[ranges[line, 2]]):
            row = np.uint32(column_rows[entry])
            mask[row >> 6] |= ONE << np.uint64(row & 63)


@compiled
def intersect(masks: HostArray, literals: HostArray, first_word: int, cover: HostArray) -> None:
    """Fill ``cover`` with the literals' conjunction, from ``first_word`` on."""
    mask = masks[0, first_word:]
    for word in range(len(cover)):
        cover[word] = mask[word]
    for literal in literals:
        if literal:
            mask, flip = masks[literal >> 1, first_word:], np.uint64(-(literal & 1))
            for word in range(len(cover)):
                cover[word] &= mask[word] ^ flip


@compiled
def combine(masks: HostArray, program: HostArray) -> None:
    for line in range(len(program)):
        intersect(masks, program[line, 1:], 0, masks[program[line, 0]])


@compiled
def size_of(cover: HostArray) -> int:
    size = 0
    for word in range(len(cover)):
        size += bit_count(cover[word])
    return size


@compiled
def weigh(
    masks: HostArray,
    weights: HostArray,
    only_count: bool,
    table: HostArray,
    cover: HostArray,
    totals: HostArray,
) -> None:
    """With ``only_count``, every row weighs one tick."""
    n_groups = totals.shape[1]
    for job in range(len(table)):
        intersect(masks, table[job, 1 + n_groups :], 0, cover)
        weight = weights[table[job, 0]]
        for group in range(n_groups):
            literal = table[job, 1 + group]
            mask, flip = masks[literal >> 1], np.uint64(-(literal & 1))
            total = 0
            if only_count:
                for word in range(len(cover)):
                    total += bit_count(cover[word] & (mask[word] ^ flip))
            else:
                for word in range(len(cover)):
                    rows = cover[word] & (mask[word] ^ flip)
                    while rows:
                        total += weight[np.uint64(word * 64) + lowest_bit(rows)]
                        rows &= rows - ONE
            totals[job, group] = total


@compiled
def count(
    offsets: HostArray,
    items: HostArray,
    masks: HostArray,
    weights: HostArray,
    job: HostArray,
    first_word: int,
    cover: HostArray,
    counts: HostArray,
    touched: HostArray,
    totals: HostArray,
) -> int:
    """Add one job's rows, in ``len(cover)`` words from ``first_word``, to all-zero ``counts``.

    A cell is ``item * n_groups + group``. Returns how many cells are listed in ``touched``, or
    UNTRACKED for a cover so large that scanning every cell is cheaper than keeping the list.
    """
    n_groups = len(totals)
    intersect(masks, job[1 + n_groups :], first_word, cover)
    track = size_of(cover) * (len(items) / (len(offsets) - 1)) < len(counts) / 2
    stride, n_touched = np.uint64(n_groups), np.uint64(0)
    for group in range(n_groups):
        literal = job[1 + group]
        mask, flip = masks[literal >> 1, first_word:], np.uint64(-(literal & 1))
        total = 0
        for word in range(len(cover)):
            rows = cover[word] & (mask[word] ^ flip)
            while rows:
                row = np.uint64((first_word + word) * 64) + lowest_bit(rows)
                rows &= rows - ONE
                weight = weights[job[0], row]
                total += weight
                start, stop = np.uint64(offsets[row]), np.uint64(offsets[row + ONE])
                if not track:
                    for entry in range(start, stop):
                        counts[items[entry] * stride + np.uint64(group)] += weight
                elif weight:
                    for entry in range(start, stop):
                        cell = items[entry] * stride + np.uint64(group)
                        # Written always and kept if new: a branch here would be unpredictable.
                        touched[n_touched] = cell
                        n_touched += np.uint64(counts[cell] == 0)
                        counts[cell] += weight
        totals[group] = total
    return np.int64(n_touched) if track else UNTRACKED  # type: ignore[return-value]


@compiled
def list_touched(counts: HostArray, touched: HostArray) -> int:
    n_touched = 0
    for cell in range(len(counts)):
        touched[n_touched] = cell
        n_touched += counts[cell] != 0
    return n_touched


@compiled
def absorb(counts: HostArray, other: HostArray) -> None:
    """Move another thread's counts into these."""
    for cell in range(len(counts)):
        counts[cell] += other[cell]
        other[cell] = 0


@compiled
def leaders(
    offsets: HostArray, items: HostArray, cover: HostArray, places: HostArray, leads: HostArray
) -> None:
    for word in range(len(cover)):
        rows = cover[word]
        while rows:
            row = np.uint64(word * 64) + lowest_bit(rows)
            rows &= rows - ONE
            lowest = len(places)
            for entry in range(offsets[row], offsets[row + ONE]):
                lowest = min(lowest, places[items[entry]])
            leads[lowest] = 1
