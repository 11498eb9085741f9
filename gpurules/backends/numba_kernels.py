"""Compiled loops for masks and counts. They release the GIL, and allocate nothing large."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from gpurules.backends import sampling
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


mix = compiled(sampling.mix)
MIXERS = tuple(map(np.uint64, sampling.MIXERS))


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
    weights: HostArray,
    cover: HostArray,
    group: HostArray,
    flip: np.uint64,
    first_word: int,
    counts: HostArray,
    touched: HostArray,
) -> tuple[int, int]:
    """Add the rows of ``cover & (group ^ flip)``, from ``first_word`` on, to all-zero ``counts``.

    Returns their weight and how many items are listed in ``touched``, which is UNTRACKED for so
    many rows that scanning all items afterwards is cheaper than keeping the list.
    """
    n_rows = 0
    for word in range(len(cover)):
        n_rows += bit_count(cover[word] & (group[word] ^ flip))
    track = n_rows * (len(items) / (len(offsets) - 1)) < len(counts)
    total, n_touched = 0, np.uint64(0)
    for word in range(len(cover)):
        rows = cover[word] & (group[word] ^ flip)
        while rows:
            row = np.uint64((first_word + word) * 64) + lowest_bit(rows)
            rows &= rows - ONE
            weight = weights[row]
            total += weight
            start, stop = np.uint64(offsets[row]), np.uint64(offsets[row + ONE])
            if not track:
                for entry in range(start, stop):
                    counts[items[entry]] += weight
            elif weight:
                for entry in range(start, stop):
                    # Written always and kept if new: a branch here would be unpredictable.
                    item = touched[n_touched] = items[entry]
                    before = counts[item]
                    n_touched += np.uint64(before == 0)
                    counts[item] = before + weight
    return total, np.int64(n_touched) if track else UNTRACKED  # type: ignore[return-value]


@compiled
def count_groups(
    offsets: HostArray,
    items: HostArray,
    masks: HostArray,
    weights: HostArray,
    job: HostArray,
    first_word: int,
    cover: HostArray,
    counts: HostArray,
    touched: HostArray,
    sums: HostArray,
) -> None:
    """Count one job, in ``len(cover)`` words. ``sums`` gets what `count` returns, by group."""
    n_groups = len(counts)
    intersect(masks, job[1 + n_groups :], first_word, cover)
    for g in range(n_groups):
        group, flip = masks[job[1 + g] >> 1, first_word:], np.uint64(-(job[1 + g] & 1))
        sums[g, 0], sums[g, 1] = count(
            offsets, items, weights[job[0]], cover, group, flip, first_word, counts[g], touched[g]
        )


@compiled
def touched_items(counts: HostArray, touched: HostArray, n_touched: int) -> HostArray:
    """The items whose count is not zero, listed now if `count` did not."""
    if n_touched == UNTRACKED:
        n_touched = 0
        for item in range(len(counts)):
            touched[n_touched] = item
            n_touched += counts[item] != 0
    return touched[:n_touched]


@compiled
def absorb(counts: HostArray, other: HostArray) -> None:
    """Move another thread's counts into these."""
    for group in range(counts.shape[0]):
        for item in range(counts.shape[1]):
            counts[group, item] += other[group, item]
            other[group, item] = 0


@compiled
def keep_one_in_each_hand(mask: HostArray, seed: int, hand_size: int, before: int) -> None:
    """`sampling.one_in_each_hand`, in place."""

    def draw(hand: int) -> int:
        hashed = np.int64(mix(np.uint64(hand + seed), MIXERS) >> np.uint64(32))
        return int(hashed * hand_size >> 32)

    hand = before // hand_size
    wanted, number = hand * hand_size + draw(hand), before
    for word in range(len(mask)):
        rows, kept = mask[word], np.uint64(0)
        stop = number + bit_count(rows)
        while wanted < stop:
            if wanted >= number:
                for _ in range(wanted - number):
                    rows &= rows - ONE
                kept, number = kept | ONE << lowest_bit(rows), wanted
            hand += 1
            wanted = hand * hand_size + draw(hand)
        mask[word], number = kept, stop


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
