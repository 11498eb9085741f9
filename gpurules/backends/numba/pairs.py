"""`Backend.reduce_pairs` and `BestPairs` as compiled loops.

As in `derivatives.overlaps`, each row gets a bit for each mask, so one pass over a mask's rows
meets 32 other masks. A mask meets only those before it, so the work is least if the commonest come
first.
"""

import numpy as np

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.arrays.threads import ThreadPool
from gpurules.backends.contract import PairReduction
from gpurules.backends.numba import gains
from gpurules.backends.numba.derivatives import LANES
from gpurules.backends.numba.intrinsics import claim, local, spread, store, where
from gpurules.backends.numba.kernels import ONE, inlined, kernel
from gpurules.backends.numba.masks import list_rows
from gpurules.backends.reductions import screening
from gpurules.backends.reductions.screening import BestPairs, Cells

SUMS_A_PASS = 2**19
PAIRS_AN_ENTRY = 256
"""In one row, this many pairs take about as long as counting an entry."""

are_filled, cells, interaction_gain = map(
    inlined, (screening.are_filled, screening.cells, screening.interaction_gain)
)


def reduce_pairs(
    threads: ThreadPool,
    masks: HostArray,
    derived: HostArray,
    outputs: HostArray,
    literals: HostArray,
    reduction: PairReduction,
) -> HostArray:
    n_masks, n_rows = len(literals), derived.shape[1]
    step = min(max(1, SUMS_A_PASS // (2 * n_masks**2)), len(outputs))
    n_threads = threads.count_for(step * n_masks**2 * (n_rows / PAIRS_AN_ENTRY + 1))
    bits = np.zeros((-(-n_masks // LANES), n_rows), np.uint32)
    threads.split(
        lambda a, b: set_mask_bits(
            masks, literals, (a, b), bits, np.empty(64 * (b - a), np.uint32)
        ),
        masks.shape[1],
        n_masks * n_rows / 4,
    )
    room = np.zeros((step, 2, n_masks, n_masks), np.int64)

    def reduced(batch: HostArray) -> HostArray:
        sums, data = room[: len(batch)], (masks, literals, bits, derived, batch)
        n_taken, listed = np.zeros(1, np.int64), np.empty((n_threads, n_rows), np.uint32)
        threads.run(lambda k: sum_shared(*data, n_taken, listed[k], sums), n_threads)
        if not isinstance(reduction, BestPairs):
            return np.array(reduction(HOST, sums))
        lists = gains.Lists.of(np.arange(len(batch)), reduction.size, 0.0)
        choose(
            sums, reduction.unit, np.empty((2, n_masks), np.int64), np.empty(n_masks), *lists[1:]
        )
        codes = gains.best_of([lists], len(batch), reduction.size)[:, :, 0]
        return np.asarray(reduction.lines(HOST, sums, codes))

    return np.concatenate([reduced(outputs[k : k + step]) for k in range(0, len(outputs), step)])


@kernel
def set_mask_bits(
    masks: HostArray, literals: HostArray, words: tuple[int, int], bits: HostArray, rows: HostArray
) -> None:
    """Set each mask's bit in its rows between two words."""
    for place, literal in enumerate(literals):
        line, bit = bits[place // LANES], ONE << np.uint64(place % LANES)
        for row in rows[: list_rows(masks, literal, words, rows)]:
            line[row] |= bit


@kernel
def sum_shared(
    masks: HostArray,
    literals: HostArray,
    bits: HostArray,
    derived: HostArray,
    outputs: HostArray,
    n_taken: HostArray,
    listed: HostArray,
    sums: HostArray,
) -> None:
    """Claim lines of the sums, the longest first, and fill each in up to the diagonal."""
    shared = local((2, LANES), np.int64)
    while True:
        second = len(literals) - 1 - claim(n_taken)
        if second < 0:
            return
        rows = listed[: list_rows(masks, literals[second], (0, masks.shape[1]), listed)]
        for place, output in enumerate(outputs):
            pairs = derived[output]
            for first in range(0, second + 1, LANES):
                line = bits[first // LANES]
                both = gradients = spread(0, LANES)
                for row in rows:
                    both = where(line[row], both + pairs[row], both)
                    gradients = where(line[row], gradients + (pairs[row] >> 32), gradients)
                store(shared, 0, gradients)
                store(shared, LANES, both - (gradients << 32))
                for side in range(2):
                    for lane in range(min(LANES, second + 1 - first)):
                        sums[place, side, second, first + lane] = shared[side, lane]


@kernel
def choose(
    sums: HostArray,
    unit: float,
    alone: HostArray,
    line: HostArray,
    values: HostArray,
    found: HostArray,
    state: HostArray,
) -> None:
    """Put the codes of `BestPairs` in the lists of `gains`. ``alone`` and ``line`` are scratch."""
    settings, n_masks = local((gains.LEAST + 1,), np.float64), sums.shape[2]
    settings[gains.LEAST], g_alone, h_alone = -1.0, alone[0], alone[1]
    for output in range(len(sums)):
        gradients, curvatures = sums[output, 0], sums[output, 1]
        for mask in range(n_masks):
            g_alone[mask], h_alone[mask] = gradients[mask, 0], curvatures[mask, 0]
        for second in range(n_masks):
            # The gains have a loop of their own, so that it becomes vector code.
            for first in range(second):
                g = cells(gradients[second, first], g_alone[first], g_alone[second], g_alone[0])
                h = cells(curvatures[second, first], h_alone[first], h_alone[second], h_alone[0])
                gain = interaction_gain(_as_floats(g), _as_floats(h), unit)
                line[first] = gain if are_filled(h) else -1.0
            for first in range(second):
                if line[first] >= state[output, gains.BAR]:
                    pair = (second * n_masks + first, 0, 0, 0, 0)
                    best = (values[output], found[output], state[output])
                    gains.offer(settings, line[first], pair, *best)


@kernel
def _as_floats(sums: Cells) -> Cells:
    return Cells(float(sums.both), float(sums.first), float(sums.second), float(sums.neither))
