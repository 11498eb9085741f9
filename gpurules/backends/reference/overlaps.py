"""Sums over the rows that two masks share, such as the curvature of neighbouring rules."""

import numpy as np

from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.backends.reference.counted import Cells
from gpurules.backends.reference.histograms import spans

DENSE_FROM = 0.1  # of the rows, for the average rule: from here a matrix product beats pairs
CELLS_A_PASS, FEWEST_ROWS_A_PRODUCT = 2**18, 2**11


def overlaps(
    device: Device, outputs: HostArray, cells: Cells, curvatures: Array, width: int
) -> Array:
    """``[rules, width]``: see `Backend.derivatives`. ``outputs`` has that of each rule."""
    xp, n_rules, n_rows = device.xp, len(outputs), curvatures.shape[1]
    sums, offsets = device.zeros((n_rules, width), xp.int64), device.download(cells.offsets)
    # A group is the rules of one block and one output.
    is_first = (np.arange(n_rules) % width == 0) | (np.diff(outputs, prepend=-1) != 0)
    first = np.flatnonzero(is_first)
    stop = np.append(first[1:], n_rules)[: len(first)]
    sizes = offsets[stop] - offsets[first]
    is_dense = sizes > np.maximum(DENSE_FROM * (stop - first) * n_rows, n_rows)
    for start, end in zip(first[is_dense].tolist(), stop[is_dense].tolist(), strict=True):
        output = int(outputs[start])
        rows = cells.cells[int(offsets[start]) : int(offsets[end])] - output * n_rows
        shared = _by_product(device, np.diff(offsets[start : end + 1]), rows, curvatures[output, :])
        sums[start:end, start % width : start % width + end - start] = shared

    pass_of = np.cumsum(sizes * ~is_dense) // CELLS_A_PASS
    group_of, paired = np.cumsum(is_first) - 1, device.zeros(n_rules * width, xp.int64)
    for own in np.unique(pass_of[~is_dense]):
        rules = np.flatnonzero(((pass_of == own) & ~is_dense)[group_of])
        _by_pairs(device, rules, cells, xp.reshape(curvatures, (-1,)), width, paired)
    return sums + xp.reshape(paired, (n_rules, width))


def _by_product(device: Device, lengths: HostArray, rows: Array, curvatures: Array) -> Array:
    xp, n_rules, n_rows = device.xp, len(lengths), curvatures.shape[0]
    flags = device.zeros(n_rules * n_rows, xp.bool)
    cells = xp.repeat(device.arange(n_rules) * n_rows, device.upload(lengths)) + rows
    device.scatter(flags, cells, device.full((), True, xp.bool))
    return shared_sums(device, xp.reshape(flags, (n_rules, n_rows)), curvatures)


def shared_sums(device: Device, flags: Array, values: Array) -> Array:
    """For each two lines of flags ``[masks, rows]``: the sum of the values of the rows in both."""
    xp, (n_masks, n_rows) = device.xp, flags.shape
    sums = device.zeros((n_masks, n_masks), xp.int64)
    step = max(FEWEST_ROWS_A_PRODUCT, CELLS_A_PASS // n_masks)
    for start in range(0, n_rows, step):
        # Sums of whole floats below 2**53 are exact in any order.
        some = slice(start, min(start + step, n_rows))
        members, amounts = (xp.astype(a, xp.float64) for a in (flags[:, some], values[some]))
        sums += xp.astype((members * amounts) @ members.T, xp.int64)
    return sums


def _by_pairs(
    device: Device, rules: HostArray, cells: Cells, curvatures: Array, width: int, sums: Array
) -> None:
    """Sorting by block and cell brings together the rules that share a row."""
    xp, rule = device.xp, device.upload(rules)
    cell_bits, place_bits = curvatures.shape[0].bit_length(), width.bit_length()
    start = cells.offsets[rule]
    lengths = cells.offsets[rule + 1] - start
    key = xp.astype(xp.take(cells.cells, spans(device, start, lengths)), xp.int64) << place_bits
    key += xp.repeat((rule // width << cell_bits + place_bits) + rule % width, lengths)
    key = xp.sort(key, stable=False)
    place, shared = key & (1 << place_bits) - 1, key >> place_bits
    curvature = xp.take(curvatures, shared & (1 << cell_bits) - 1)
    first_cell = (shared >> cell_bits) * (width * width)
    device.scatter_add(sums, first_cell + place * (width + 1), curvature)
    shared = xp.concat([shared, device.full(1, -1, xp.int64)])
    (at,), distance = xp.nonzero(shared[1:] == shared[:-1]), 1
    while at.shape[0]:
        one, other, block, own = place[at], place[at + distance], first_cell[at], curvature[at]
        device.scatter_add(sums, block + one * width + other, own)
        device.scatter_add(sums, block + other * width + one, own)
        distance += 1
        at = at[shared[at + distance] == shared[at]]
