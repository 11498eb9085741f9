"""Numba's versions of the passes that test columns, and that match rules and tally their points.

This module imports Numba, so import it only where `placement.pay_for` returns True.
"""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HOST, Device, HostArray
from gpurules.backends.numba.intrinsics import bit_count, lowest_bit
from gpurules.backends.numba.kernels import ONE, compiled


class CompiledMatches(NamedTuple):
    """The matches of a block of rows, which are tallied straight from the masks."""

    masks: HostArray
    """The masks of the conditions, for all the rows."""
    first_word: int
    all_rows: HostArray
    """A mask of all the rows of the block."""
    n_rows: int
    conditions: HostArray
    """``[rules, longest]``: the numbers of each rule's conditions, padded with -1."""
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
    """Do what `Matches.tally` does, by joining each rule's masks in the scratch ``cover``."""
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


@compiled
def mark_present(
    offsets: HostArray,
    indices: HostArray,
    data: HostArray,
    wanted: HostArray,
    slot_of: HostArray,
    masks: HostArray,
) -> bool:
    """Set each entry's row in ``masks[slot_of[column] - 1]``, if ``wanted`` has its column's bit.

    Returns False if the array code must take over, because a negative entry may cancel a repeated
    one, or because an index or offset is out of range.
    """
    width, six, low_bits = np.uint64(len(slot_of)), np.uint64(6), np.uint64(63)
    for row in range(np.uint64(len(offsets) - 1)):
        stop = np.uint64(offsets[row + ONE])
        if stop > np.uint64(len(indices)) or stop > np.uint64(len(data)):
            return False
        for entry in range(np.uint64(offsets[row]), stop):
            column = np.uint64(np.int64(indices[entry]))
            if column >= width:
                return False
            if wanted[column >> six] >> (column & low_bits) & ONE:
                if data[entry] < 0:
                    return False
                if data[entry]:
                    masks[slot_of[column] - 1, row >> six] |= ONE << (row & low_bits)
    return True


@compiled
def mark_intervals(
    array: HostArray,
    first_row: int,
    stop_row: int,
    positions: HostArray,
    firsts: HostArray,
    lines: HostArray,
    intervals: HostArray,
    scratch: HostArray,
    masks: HostArray,
    n_missing: HostArray,
) -> None:
    """Test ranges on the columns of an array, and count each column's missing values.

    Column ``positions[c]`` has the tests from ``firsts[c]`` up to ``firsts[c + 1]``. Each test
    comes from `as_interval`, and fills one of the ``lines`` of the masks. The rows are copied
    through ``scratch[words, 64]``, so few at a time that they stay in the cache for all the
    columns.
    """
    flat = scratch.reshape(-1)
    for start in range(first_row, stop_row, len(flat)):
        n_rows = min(len(flat), stop_row - start)
        for column in range(len(positions)):
            cells = array[start:, positions[column]]
            for row in range(n_rows):
                flat[row] = cells[row]
            for word in range((n_rows + 63) // 64):
                values, rows = (
                    scratch[word],
                    ~np.uint64(0) >> np.uint64(max(64 * word + 64 - n_rows, 0)),
                )
                known = _within(values, -np.inf, np.inf) & rows
                n_missing[column] += bit_count(rows ^ known)
                for test in range(firsts[column], firsts[column + 1]):
                    inside = _within(values, intervals[test, 0], intervals[test, 1]) & rows
                    met = inside if intervals[test, 2] else np.uint64(0)
                    met |= known ^ inside if intervals[test, 3] else np.uint64(0)
                    met |= rows ^ known if intervals[test, 4] else np.uint64(0)
                    masks[lines[test], start // 64 + word] = met


@compiled
def _within(values: HostArray, low: float, high: float) -> np.uint64:
    word = np.uint64(0)
    for bit in range(np.uint64(len(values))):
        word |= np.uint64((low <= values[bit]) & (values[bit] <= high)) << bit
    return word
