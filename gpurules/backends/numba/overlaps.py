"""`reference.overlaps` as compiled loops.

Each row gets a bit for each rule of a block that has it. A rule then adds each of its rows'
curvatures to the lanes of those bits, and so meets all the rules before it in one pass.
"""

import math

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.losses import LOWER_HALF
from gpurules.backends.numba.derivatives import FIRST, FIRST_RULE, LITERAL, STOP
from gpurules.backends.numba.intrinsics import local
from gpurules.backends.numba.kernels import ONE, fill, kernel
from gpurules.backends.numba.rule_rows import AS_MASK, list_rows
from gpurules.backends.numba.vectors import spread, store, where

LANES = 32


def room_for(width: int, words: tuple[int, int]) -> HostArray:
    return np.empty((1 + math.ceil(width / LANES), 64 * (words[1] - words[0])), np.uint32)


@kernel
def overlaps(
    masks: HostArray,
    outputs: HostArray,
    rules: HostArray,
    listed: HostArray,
    words: tuple[int, int],
    derived: HostArray,
    sums: HostArray,
    room: HostArray,
) -> None:
    """Add to ``sums``, ``[rules, 3 + width]``, for the rows between two words."""
    width, first_row = sums.shape[1] - 3, 64 * words[0]
    of_mask, bits, shared = room[0], room[1:], local((LANES,), np.int64)
    for output in range(len(outputs) - 1):
        first, pairs = outputs[output, FIRST_RULE], derived[output]
        for rule in range(first, outputs[output + 1, FIRST_RULE]):
            first = max(first, rule - rule % width)
            if rules[rule, FIRST] == AS_MASK:
                rows = of_mask[: list_rows(masks, rules[rule, LITERAL], words, of_mask)]
            else:
                rows = listed[rules[rule, FIRST] : rules[rule, STOP]]
            if (rule - first) % LANES == 0:
                fill(bits[(rule - first) // LANES], 0)
            for earlier in range(first, rule + 1, LANES):
                own_bit = (
                    ONE << np.uint64(rule - earlier) if rule < earlier + LANES else np.uint64(0)
                )
                meet(rows, first_row, own_bit, bits[(earlier - first) // LANES], pairs, shared)
                for other in range(earlier, min(earlier + LANES, rule + 1)):
                    sums[rule, 3 + first % width + other - first] += shared[other - earlier]
                    if other != rule:
                        sums[other, 3 + rule % width] += shared[other - earlier]


@kernel
def meet(
    rows: HostArray,
    first_row: int,
    own_bit: np.uint64,
    bits: HostArray,
    pairs: HostArray,
    shared: HostArray,
) -> None:
    curvatures = spread(0, LANES)
    for row in rows:
        at = np.uint64(row - first_row)
        met = bits[at] | own_bit
        bits[at] = met
        curvatures = where(met, curvatures + (pairs[row] & LOWER_HALF), curvatures)
    store(shared, 0, curvatures)
