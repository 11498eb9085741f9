"""`votes.Votes` as compiled loops, which visit only the rows whose points change."""

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.numba.kernels import ONE, compiled, intersect, lowest_bit
from gpurules.backends.votes import CERTAIN, LONGEST_LEAD

BLOCK = 192  # rows


@compiled
def add(
    masks: HostArray,
    awards: HostArray,
    first_word: int,
    cover: HostArray,
    points: HostArray,
    changed: HostArray,
) -> None:
    """From ``first_word`` on: add each line's points to its cover, and the cover to ``changed``."""
    for award in awards:
        intersect(masks, award[2:], first_word, cover)
        own = points[award[0]]
        for word in range(len(cover)):
            rows = cover[word]
            changed[first_word + word] |= rows
            while rows:
                own[np.uint64((first_word + word) * 64) + lowest_bit(rows)] += award[1]
                rows &= rows - ONE


@compiled
def write_residuals(
    masks: HostArray,
    changed: HostArray,
    first_word: int,
    stop_word: int,
    points: HostArray,
    table: HostArray,
    multi_label: bool,
    shift: int,
    weights: HostArray,
) -> None:
    """For the changed rows. They go in blocks, on which the compiler can use vector code."""
    rows, size = np.empty(BLOCK + 64, np.uint64), 0
    block = np.empty((len(points), BLOCK + 64), np.int32)
    for word in range(first_word, stop_word):
        left = changed[word]
        while left:
            rows[size] = np.uint64(word * 64) + lowest_bit(left)
            left, size = left & left - ONE, size + 1
        if size >= BLOCK or (size and word + 1 == stop_word):
            chances(points, table, multi_label, rows[:size], block)
            own_weights = weights[0][rows[:size]]
            for label in range(len(points)):
                chance, truth, residuals = block[label], masks[1 + label], weights[1 + label]
                for k in range(size):
                    row, residual = rows[k], np.int64(chance[k])
                    if truth[row >> np.uint64(6)] >> (row & np.uint64(63)) & ONE:
                        residual = CERTAIN - residual
                    residuals[row] = residual * own_weights[k] >> shift
            size = 0


@compiled
def chances(
    points: HostArray, table: HostArray, multi_label: bool, rows: HostArray, block: HostArray
) -> None:
    size = len(rows)
    lead, unit = np.full(size, -(2**15), np.int32), np.zeros(size)
    for label in range(len(points)):
        own, line = points[label], block[label]
        for k in range(size):
            line[k] = own[rows[k]]
        for k in range(size):
            lead[k] = max(lead[k], line[k])
    for line in block:
        if multi_label:
            for k in range(size):
                line[k] = table[np.uint32(min(max(line[k] + LONGEST_LEAD, 0), 2 * LONGEST_LEAD))]
        else:
            for k in range(size):
                line[k] = table[np.uint32(min(lead[k] - line[k], LONGEST_LEAD))]
            for k in range(size):
                unit[k] += line[k]  # exact: the sum is far below 2**53
    if not multi_label:
        for k in range(size):
            unit[k] = CERTAIN / unit[k]
        for line in block:
            for k in range(size):
                line[k] = np.int32(line[k] * unit[k] + 0.5)
