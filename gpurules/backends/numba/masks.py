"""Compiled loops that read and write masks of rows."""

from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.threads import ThreadPool, even_bounds
from gpurules.backends.contract import Jobs
from gpurules.backends.numba.intrinsics import bit_count, lowest_bit
from gpurules.backends.numba.kernels import MIXERS, ONE, bisect, kernel, mix

DENSE = 12
"""With more rows than this in a word, it is quicker to read all 64 weights."""


@kernel
def word_of(masks: HostArray, literal: int, word: int) -> Any:
    """One word of a literal's mask, without the rows of weight 0."""
    return (masks[literal >> 1, word] ^ np.uint64(-(literal & 1))) & masks[0, word]


@kernel
def list_rows(masks: HostArray, literal: int, words: tuple[int, int], rows: HostArray) -> int:
    """Write a literal's rows between two words to ``rows``, and return how many there are."""
    size = 0
    for word in range(*words):
        members = word_of(masks, literal, word)
        while members:
            rows[np.uint64(size)] = np.uint64(64 * word) + lowest_bit(members)
            members &= members - ONE
            size += 1
    return size


@kernel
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


@kernel
def combine(masks: HostArray, program: HostArray, first_word: int, stop_word: int) -> None:
    for line in range(len(program)):
        intersect(
            masks, program[line, 1:], first_word, masks[program[line, 0], first_word:stop_word]
        )


def weigh_covers(
    threads: ThreadPool, masks: HostArray, weights: HostArray, jobs: Jobs, only_count: bool
) -> HostArray:
    """See `Backend.weigh`. With ``only_count``, every row weighs 1."""
    (n_jobs, width), n_words = jobs.table.shape, masks.shape[1]
    work = n_jobs * n_words * (width / 4 if only_count else 8 * jobs.n_groups)
    n_threads, data = threads.count_for(work), (masks, weights, only_count, jobs.table)
    totals = np.empty((n_threads, n_jobs, jobs.n_groups), np.int64)
    cover = np.empty(n_words, np.uint64)
    if n_threads == 1:
        weigh(*data, 0, cover, totals[0])
        return np.asarray(totals[0])
    words = even_bounds(n_words, n_threads)
    threads.run(
        lambda k: weigh(*data, words[k], cover[words[k] : words[k + 1]], totals[k]), n_threads
    )
    return np.asarray(totals.sum(axis=0))


def cover_sizes(
    threads: ThreadPool, masks: HostArray, weights: HostArray, literals: HostArray
) -> HostArray:
    """The number of rows in the conjunction of each line of literals."""
    jobs = Jobs(np.ascontiguousarray(literals, np.int32), 1)
    return weigh_covers(threads, masks, weights, jobs, only_count=True)[:, 0]


@kernel
def weigh(
    masks: HostArray,
    weights: HostArray,
    only_count: bool,
    table: HostArray,
    first_word: int,
    cover: HostArray,
    totals: HostArray,
) -> None:
    """Fill in ``totals`` for ``len(cover)`` words from ``first_word`` on. ``cover`` is scratch."""
    n_groups = totals.shape[1]
    for job in range(len(table)):
        intersect(masks, table[job, n_groups:], first_word, cover)
        weight = weights[64 * first_word :]
        for group in range(n_groups):
            literal = table[job, group]
            mask, flip = masks[literal >> 1, first_word:], np.uint64(-(literal & 1))
            total = 0
            if only_count:
                for word in range(len(cover)):
                    total += bit_count(cover[word] & (mask[word] ^ flip))
            else:
                for word in range(len(cover)):
                    rows = cover[word] & (mask[word] ^ flip)
                    if bit_count(rows) > DENSE and word * 64 + 64 <= len(weight):
                        # Without a branch, this loop becomes vector code.
                        for bit in range(np.uint64(64)):
                            is_member = np.int64(rows >> bit & ONE)
                            total += weight[np.uint64(word * 64) + bit] & -is_member
                        continue
                    while rows:
                        total += weight[np.uint64(word * 64) + lowest_bit(rows)]
                        rows &= rows - ONE
            totals[job, group] = total


@kernel
def stratified_sample(mask: HostArray, seed: int, one_in: int, before: int) -> None:
    """Reduce a mask to its `sampling.stratified_sample`, in place."""

    def draw(stratum: int) -> int:
        hashed = np.int64(mix(np.uint64(stratum + seed), MIXERS) >> np.uint64(32))
        return int(hashed * one_in >> 32)

    stratum = before // one_in
    wanted, number = stratum * one_in + draw(stratum), before
    for word in range(len(mask)):
        rows, drawn = mask[word], np.uint64(0)
        stop = number + bit_count(rows)
        while wanted < stop:
            drawn |= np.uint64(wanted >= number) << np.uint64(wanted - number & 63)
            stratum += 1
            wanted = stratum * one_in + draw(stratum)
        kept = np.uint64(0)
        # Bit k of ``drawn`` stands for the word's k-th row.
        while drawn:
            kept |= (rows & -rows) * (drawn & ONE)
            rows, drawn = rows & rows - ONE, drawn >> ONE
        mask[word], number = kept, stop


@kernel
def sketch(sums: HostArray, weights: HostArray, cover: HostArray, lines: HostArray) -> None:
    """Make the `sampling.sketch` of a cover by insertion into ``lines``, which begin as padding."""
    last = len(lines) - 1
    for word in range(len(cover)):
        rows = cover[word]
        while rows:
            row = np.uint64(word * 64) + lowest_bit(rows)
            rows &= rows - ONE
            hashed = np.int64(mix(sums[row] + ONE, MIXERS) >> np.uint64(2))
            if hashed > lines[last, 0]:
                continue
            at = bisect(lines[:, 0], hashed)
            if lines[at, 0] != hashed:
                for k in range(last, at, -1):
                    for column in range(3):
                        lines[k, column] = lines[k - 1, column]
                lines[at, 0], lines[at, 1], lines[at, 2] = hashed, 0, 0
            lines[at, 1] += weights[row]
            lines[at, 2] += 1
