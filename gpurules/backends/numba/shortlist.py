"""`MostUnbalanced` as compiled loops, which keep the best terms in a heap."""

from gpurules.backends import scores
from gpurules.backends.device import HostArray
from gpurules.backends.layout import NONE
from gpurules.backends.numba.counting import N_TOUCHED, NEVER, Least, Scratch, touched_items
from gpurules.backends.numba.kernels import compiled
from gpurules.backends.numba.tiers import Tiers
from gpurules.backends.reductions import shortlist

imbalance = compiled(shortlist.imbalance)

ROOM = 1 + 1e-9  # for rounding

Line = tuple[int, int, int]
"""An item, and its p and n."""


@compiled
def is_worse(merit: float, item: int, other_merit: float, other_item: int) -> bool:
    return merit < other_merit or (merit == other_merit and item > other_item)


@compiled
def sift(merits: HostArray, lines: HostArray, size: int, merit: float, line: Line) -> None:
    """Replace the root of a heap that has the worst on top."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            child += is_worse(
                merits[child + 1], lines[child + 1, 0], merits[child], lines[child, 0]
            )
        if is_worse(merit, line[0], merits[child], lines[child, 0]):
            break
        merits[at] = merits[child]
        for column in range(3):
            lines[at, column] = lines[child, column]
        at = child
    merits[at] = merit
    lines[at, 0], lines[at, 1], lines[at, 2] = line


@compiled
def choose(
    forms: HostArray,
    tiers: Tiers,
    tier: int,
    unit: float,
    either_side: bool,
    smoothing: float,
    scratch: Scratch,
    merits: HostArray,
    lines: HostArray,
) -> Least:
    """Add a tier's best terms to one job's heap, and leave the counts all zero."""
    if tier == 0:
        merits.fill(-1.0)
        lines.fill(NONE)
    item_at = tiers.item_at[tiers.starts[tier] : tiers.starts[tier + 1]]
    ps, ns = scratch.counts[0, : len(item_at)], scratch.counts[1, : len(item_at)]
    for side in range(2):
        own = ns if side else ps
        for at in touched_items(own, scratch.touched[side], scratch.sums[side, N_TOUCHED]):
            p, n = int(ps[at]), int(ns[at])
            ps[at] = ns[at] = 0
            # No merit exceeds the heavier side.
            if max(p, n * either_side) * unit * ROOM >= merits[0] and (
                p > n or either_side * n > p
            ):
                merit, item = imbalance(p * unit, n * unit, smoothing), int(item_at[at])
                if is_worse(merits[0], lines[0, 0], merit, item) and forms[item] & scores.PRESENT:
                    sift(merits, lines, len(merits), merit, (item, p, n))
    least = int(max(merits[0], 0.0) / unit / ROOM)
    return least, least if either_side else int(NEVER)
