"""Matching and tallying in one compiled pass. This imports Numba: see `kernels.pay_for`."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HOST, Device, HostArray
from gpurules.backends.numba.intrinsics import lowest_bit
from gpurules.backends.numba.kernels import ONE, compiled


class CompiledMatches(NamedTuple):
    """The matches of a block of rows, which are never listed."""

    masks: HostArray
    """Of the conditions, for all the rows."""
    first_word: int
    all_rows: HostArray
    """The block's own mask."""
    n_rows: int
    conditions: HostArray
    """``[rules, longest]``: each rule's, filled up with -1."""
    device: Device = HOST

    def tally(
        self, columns: HostArray, n_columns: int, values: HostArray, highest: bool = False
    ) -> HostArray:
        """See `Matches.tally`."""
        results, cover = np.zeros((self.n_rows, n_columns), np.int64), self.all_rows.copy()
        block = (self.masks, self.first_word, self.all_rows, cover)
        tally(*block, self.conditions, columns, values, highest, results)
        return results


@compiled
def tally(
    masks: HostArray,
    first_word: int,
    all_rows: HostArray,
    cover: HostArray,
    conditions: HostArray,
    columns: HostArray,
    values: HostArray,
    highest: bool,
    results: HostArray,
) -> None:
    for rule in range(len(conditions)):
        for word in range(len(cover)):
            cover[word] = all_rows[word]
        for condition in conditions[rule]:
            if condition >= 0:
                mask = masks[condition, first_word:]
                for word in range(len(cover)):
                    cover[word] &= mask[word]
        column, value = np.uint64(columns[rule]), values[rule]
        for word in range(len(cover)):
            rows = cover[word]
            while rows:
                row = np.uint64(64 * word) + np.uint64(lowest_bit(rows))
                held = results[row, column]
                results[row, column] = (
                    (value if value > held else held) if highest else held + value
                )
                rows &= rows - ONE
