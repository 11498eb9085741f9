"""`votes.Votes` as compiled loops, which visit only the rows whose points change."""

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.numba_kernels import ONE, compiled, intersect, lowest_bit
from gpurules.backends.votes import CERTAIN, LONGEST_LEAD


@compiled
def add(
    masks: HostArray, awards: HostArray, cover: HostArray, points: HostArray, changed: HostArray
) -> None:
    """Add each line's points to its cover, and the cover to the mask ``changed``."""
    for award in awards:
        intersect(masks, award[2:], 0, cover)
        own = points[award[0]]
        for word in range(len(cover)):
            rows = cover[word]
            changed[word] |= rows
            while rows:
                own[np.uint64(word * 64) + lowest_bit(rows)] += award[1]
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
    # A word's rows go together, so that each class's cache lines are fetched once.
    rows, lead, unit = np.empty(64, np.uint64), np.empty(64, np.int64), np.empty(64, np.float64)
    odds = np.empty((len(points), 64), np.int64)
    for word in range(first_word, stop_word):
        left, size = changed[word], 0
        while left:
            rows[size] = np.uint64(word * 64) + lowest_bit(left)
            left, size = left & left - ONE, size + 1
        if size and not multi_label:
            for k in range(size):
                lead[k], unit[k] = points[0, rows[k]], 0.0
            for label in range(1, len(points)):
                for k in range(size):
                    lead[k] = max(lead[k], points[label, rows[k]])
            for label in range(len(points)):
                for k in range(size):
                    odds[label, k] = table[
                        np.uint64(min(lead[k] - points[label, rows[k]], LONGEST_LEAD))
                    ]
                    unit[k] += odds[label, k]  # exact: the sum is far below 2**53
            for k in range(size):
                unit[k] = CERTAIN / unit[k]
        for label in range(len(points) if size else 0):
            truth = masks[1 + label, word]
            for k in range(size):
                row = rows[k]
                if multi_label:
                    chance = table[min(max(points[label, row] + LONGEST_LEAD, 0), len(table) - 1)]
                else:
                    chance = int(odds[label, k] * unit[k] + 0.5)
                residual = CERTAIN - chance if truth >> (row & np.uint64(63)) & ONE else chance
                weights[1 + label, row] = residual * weights[0, row] >> shift
