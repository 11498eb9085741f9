"""Weighing many conjunctions at once, by their masks or by the histograms of their prefixes."""

from collections.abc import Sequence

import numpy as np

from gpurules.backends.contract import Backend, Jobs, Pending
from gpurules.backends.device import HostArray
from gpurules.backends.losses import FixedPoint
from gpurules.backends.matrix import ItemCondition
from gpurules.backends.reductions.listed import ListedConditions
from gpurules.backends.rows import MaskPool, Rows

# How many conjunctions can be weighed for the cost of one histogram. It changes only the speed.
BY_WORDS, BY_ROWS = 256, 8


def weigh_conjunctions(
    backend: Backend,
    pool: MaskPool,
    fixed_point: FixedPoint,
    codes: HostArray,
    groups: Sequence[Rows],
) -> tuple[Pending, list[Rows]]:
    """``[conjunctions, groups]``, and the masks that must stay alive until it is fetched."""
    is_new = np.ones(len(codes) + 1, bool)
    is_new[1:-1] = (codes[1:, :-1] != codes[:-1, :-1]).any(axis=1)
    starts = np.flatnonzero(is_new)
    counts_words = fixed_point.heaviest == 1 and backend.name != "numpy"
    if len(codes) <= (BY_WORDS if counts_words else BY_ROWS) * (len(starts) - 1):
        used = _distinct(codes)
        if len(used) <= pool.masks_at_once:
            jobs, masks = _jobs(pool, codes, used, groups)
            return backend.weigh(jobs), masks
    prefixes = codes[starts[:-1], :-1]
    jobs, masks = _jobs(pool, prefixes, _distinct(prefixes), groups)
    return backend.reduce(jobs, ListedConditions(codes[:, -1], starts)), masks


def _distinct(codes: HostArray) -> HostArray:
    return np.flatnonzero(np.bincount(codes.ravel()))


def _jobs(
    pool: MaskPool, codes: HostArray, used: HostArray, groups: Sequence[Rows]
) -> tuple[Jobs, list[Rows]]:
    conditions = (pool.where(ItemCondition.from_code(code)) for code in used.tolist())
    masks = [rows.stored() for rows in (*groups, *conditions)]
    pool.flush()
    literals = [rows.literals[0] for rows in masks]
    literal_of = np.zeros(used.max(initial=0) + 1, np.int32)
    literal_of[used] = literals[len(groups) :]
    n_lines, length = codes.shape
    jobs = Jobs(np.zeros((n_lines, len(groups) + max(length, 1)), np.int32), len(groups))
    jobs.groups[:] = literals[: len(groups)]
    jobs.covers[:, :length] = literal_of[codes]
    return jobs, masks
