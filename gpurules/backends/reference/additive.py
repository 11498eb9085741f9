"""The reference form of the operations on an additive model.

`Counted` numbers the rows that count in a model. `Scored` works out their scores, gradients and
curvatures. The functions after them sum these by pair of rules, and by item.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.backends.contract import LONGEST_MARGIN, AdditiveModel, Histogram, Layout
from gpurules.backends.losses import CERTAIN, LOSSES, SOFTMAX
from gpurules.backends.reference.histograms import HistogramBuilder, spans

MASK_BITS_A_PASS = 2**27
SCORES_A_PASS = 2**15
"""This keeps the temporary arrays of a pass in the cache."""
DENSE_FROM = 0.1
"""A matrix product beats listing pairs once the average rule covers this share of the rows."""
CELLS_A_PASS, FEWEST_ROWS_A_PRODUCT = 2**18, 2**11
ENTRIES_A_BATCH = 2**17
SUMS_A_PRODUCT = 2**22


def masks_of(device: Device, masks: Array, literals: HostArray) -> Array:
    """The rows of each literal, among those of positive weight."""
    flips = device.upload((-(literals[:, None] & 1)).astype(np.uint64))
    return (device.xp.take(masks, device.upload(literals >> 1), axis=0) ^ flips) & masks[0, :]


class Cells(NamedTuple):
    """The rows of each rule, as lists of indices into a flattened ``[outputs, counted rows]``."""

    key: int
    offsets: Array
    cells: Array


class Counted:
    """The rows that count in at least one output, numbered from 0.

    The work on a fold or a sample is then proportional to its size.
    """

    def __init__(
        self, device: Device, masks: Array, weights: Array, values: Array, model: AdditiveModel
    ) -> None:
        self.device, xp, self._n_rows = device, device.xp, weights.shape[0]
        self._literals = np.concatenate([model.rows, model.truth])
        self._masks = masks_of(device, masks, self._literals)
        self.is_shared = model.shared_rows is not None
        """Whether the same rows count in every output."""
        self._mask = xp.asarray((self._masks if self.is_shared else masks)[0, :], copy=True)
        (self.row,) = xp.nonzero(bits.unpack(device, self._mask, self._n_rows))
        self.size, n_outputs = self.row.shape[0], len(model.rows)
        self.truth = self.flags(self._masks[n_outputs:, :])
        self.targets = xp.astype(self.truth, xp.int32)
        self.targets *= values[self.row] if values.shape[0] else CERTAIN
        self.weight = xp.astype(weights[self.row], xp.int64)[None, :]
        """The rows' weights in each output, or one line for all. It is 0 if a row does not count.
        """
        if not self.is_shared:
            self.weight = self.weight * xp.astype(self.flags(self._masks[:n_outputs, :]), xp.int64)
        self.is_unweighted = bool(xp.all(self.weight == 1))
        self._cells: Cells | None = None

    def is_current(self, masks: Array) -> bool:
        """Whether the masks are unchanged. A slot may have been reused since this was made."""
        return bool(self.device.xp.all(masks_of(self.device, masks, self._literals) == self._masks))

    def flags(self, masks: Array) -> Array:
        """Unpack masks into booleans ``[masks, counted rows]``."""
        flags = bits.unpack(self.device, masks, self._n_rows)
        return flags if self.size == self._n_rows else self.device.xp.take(flags, self.row, axis=1)

    @cached_property
    def place(self) -> Array:
        """The number of each row of the data among the counted rows, if it is one of them."""
        place = self.device.zeros(self._n_rows, self.device.xp.int64)
        self.device.scatter(place, self.row, self.device.arange(self.size))
        return place

    @property
    def is_member(self) -> Array:
        """An int64 flag for each row of the data, which is 1 if the row counts."""
        xp = self.device.xp
        return xp.astype(bits.unpack(self.device, self._mask, self._n_rows), xp.int64)

    def cells(self, masks: Array, model: AdditiveModel) -> Cells:
        if self._cells is None or self._cells.key != model.key:
            self._cells = self._list_cells(masks, model)
        return self._cells

    def _list_cells(self, masks: Array, model: AdditiveModel) -> Cells:
        device, xp, step = self.device, self.device.xp, max(1, MASK_BITS_A_PASS // self._n_rows)
        narrowest = xp.int32 if len(model.start) * self.size < 2**31 else xp.int64
        lengths, cells = [device.zeros(1, xp.int64)], [device.zeros(0, narrowest)]
        for first in range(0, len(model.rules), step):
            output, literal = model.rules[first : first + step].T
            line, row = bits.members(device, masks_of(device, masks, literal) & self._mask)
            starts = xp.searchsorted(line, device.arange(len(literal) + 1))
            lengths.append(starts[1:] - starts[:-1])
            first_cell = xp.repeat(device.upload(output.astype(np.int64) * self.size), lengths[-1])
            cells.append(xp.astype(first_cell + xp.take(self.place, row), narrowest))
        return Cells(model.key, xp.cumulative_sum(xp.concat(lengths)), xp.concat(cells))


class Scored:
    """The scores and derivatives of the counted rows under one model."""

    def __init__(
        self, layout: Layout, masks: Array, counted: Counted, model: AdditiveModel
    ) -> None:
        self.layout, self.device, self.xp = layout, layout.device, layout.device.xp
        self.counted, self.model, self.cells = counted, model, counted.cells(masks, model)
        device, xp, shape = self.device, self.xp, counted.truth.shape
        points = xp.astype(device.upload(model.points[:, None]), xp.int64)
        scores = device.scatter_sums(*self.cells[1:], points, shape[0] * shape[1])
        self.scores = xp.astype(xp.reshape(scores, shape), xp.int32)
        self.scores += device.upload(model.start[:, None])

    def derive(self) -> None:
        """Set the weighted int64 ``gradients`` and ``curvatures`` by row, and the ``losses``."""
        device, xp, shift, loss = self.device, self.xp, self.model.shift, LOSSES[self.model.loss]
        self.gradients, self.curvatures = (
            xp.empty(self.scores.shape, dtype=xp.int64, device=device.place) for _ in range(2)
        )
        self.losses, table = device.zeros(self.scores.shape[0], xp.int64), device.upload(loss.table)
        for rows, _, weight in self._passes():
            scores, targets = self.scores[:, rows], self.counted.targets[:, rows]
            predicted, losses = loss.arrays(xp, self.layout.ln, table, scores, targets)
            gradient, curvature = loss.derivatives(predicted, xp.astype(targets, xp.int64))
            if shift or not self.counted.is_unweighted:
                # Shifting the absolute value rounds positive and negative gradients alike.
                gradient = xp.sign(gradient) * (xp.abs(gradient) * weight >> shift)
                curvature, losses = curvature * weight >> shift, losses * weight >> shift
            self.gradients[:, rows], self.curvatures[:, rows] = gradient, curvature
            self.losses += xp.sum(losses, axis=1)

    def derivatives(self, width: int) -> Array:
        """See `Backend.derivatives`."""
        device, xp, n_outputs, rules = self.device, self.xp, self.scores.shape[0], self.model.rules
        result = device.zeros((n_outputs + len(rules), 3 + width), xp.int64)
        for column, values in enumerate((self.gradients, self.curvatures)):
            result[:n_outputs, column] = xp.sum(values, axis=1)
            by_rule = device.gather_sums(*self.cells[1:], xp.reshape(values, (-1, 1)))
            result[n_outputs:, column] = by_rule[:, 0]
        result[:n_outputs, 2] = self.losses
        if width and len(rules):
            shared = overlaps(device, rules[:, 0], self.cells, self.curvatures, width)
            result[n_outputs:, 3:] = shared
        return result

    def margins(self, step: int) -> Array:
        """See `Backend.margins`."""
        device, xp, n_outputs = self.device, self.xp, self.scores.shape[0]
        width, output = 2 * LONGEST_MARGIN + 1, device.arange(n_outputs)[:, None]
        sums = device.zeros(n_outputs * 2 * width, xp.int64)
        for rows, truth, weight in self._passes():
            margin = xp.astype(self.scores[:, rows], xp.int64) // step
            if self.model.loss == SOFTMAX:
                # Among equal scores, the earlier class wins.
                standing = margin * n_outputs - output
                leads = standing == (first := xp.max(standing, axis=0))
                second = xp.max(xp.where(leads, -(2**62), standing), axis=0)
                margin = -((xp.where(leads, second, first) - standing) // n_outputs)
            column = xp.minimum(xp.maximum(margin + LONGEST_MARGIN, 0), width - 1)
            cell = (2 * output + xp.astype(~truth, xp.int64)) * width + column
            device.scatter_add(
                sums,
                xp.reshape(cell, (-1,)),
                xp.reshape(xp.broadcast_to(weight, cell.shape), (-1,)),
            )
        return xp.reshape(sums, (2 * n_outputs, width))

    def _passes(self) -> Iterator[tuple[slice, Array, Array]]:
        """Yield a slice of the rows at a time, with their truth and weight."""
        counted = self.counted
        step = max(64, SCORES_A_PASS // self.scores.shape[0])
        for start in range(0, counted.size, step):
            rows = slice(start, min(start + step, counted.size))
            yield rows, counted.truth[:, rows], counted.weight[:, rows]


def overlaps(
    device: Device, outputs: HostArray, cells: Cells, curvatures: Array, width: int
) -> Array:
    """The curvature that each rule shares with the rules of its block, as ``[rules, width]``.

    ``outputs`` has the output of each rule. See `Backend.derivatives`.
    """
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
    for number in np.unique(pass_of[~is_dense]):
        rules = np.flatnonzero(((pass_of == number) & ~is_dense)[group_of])
        _by_pairs(device, rules, cells, xp.reshape(curvatures, (-1,)), width, paired)
    return sums + xp.reshape(paired, (n_rules, width))


def _by_product(device: Device, lengths: HostArray, rows: Array, curvatures: Array) -> Array:
    xp, n_rules, n_rows = device.xp, len(lengths), curvatures.shape[0]
    flags = device.zeros(n_rules * n_rows, xp.bool)
    cells = xp.repeat(device.arange(n_rules) * n_rows, device.upload(lengths)) + rows
    device.scatter(flags, cells, device.full((), True, xp.bool))
    return shared_sums(device, xp.reshape(flags, (n_rules, n_rows)), curvatures)


def shared_sums(device: Device, flags: Array, values: Array) -> Array:
    """For each pair of lines of flags ``[masks, rows]``, sum the values of the rows in both."""
    xp, (n_masks, n_rows) = device.xp, flags.shape
    sums = device.zeros((n_masks, n_masks), xp.int64)
    step = max(FEWEST_ROWS_A_PRODUCT, CELLS_A_PASS // n_masks)
    for start in range(0, n_rows, step):
        # Sums of whole floats below 2**53 are exact in any order.
        rows = slice(start, min(start + step, n_rows))
        members, amounts = (xp.astype(a, xp.float64) for a in (flags[:, rows], values[rows]))
        sums += xp.astype((members * amounts) @ members.T, xp.int64)
    return sums


def _by_pairs(
    device: Device, rules: HostArray, cells: Cells, curvatures: Array, width: int, sums: Array
) -> None:
    """Add overlaps to ``sums``. Sorting by block and cell groups the rules that share a row."""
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
        one, other, block, amount = place[at], place[at + distance], first_cell[at], curvature[at]
        device.scatter_add(sums, block + one * width + other, amount)
        device.scatter_add(sums, block + other * width + one, amount)
        distance += 1
        at = at[shared[at + distance] == shared[at]]


def histograms_of_covers(
    builder: HistogramBuilder, scored: Scored, outputs: HostArray, covers: Array, most_jobs: int
) -> Iterator[tuple[slice, Histogram]]:
    """Yield histograms of gradients for a few jobs at a time, from the rows of their covers.

    ``covers`` has the jobs' masks, which lie within the rows of their outputs.
    """
    device, xp, counted = scored.device, scored.xp, scored.counted
    job, row = bits.members(device, covers)
    output, place = xp.take(device.upload(outputs.astype(np.int64)), job), counted.place[row]
    cell = output * counted.size + place
    weight = xp.take(xp.reshape(counted.weight, (-1,)), place if counted.is_shared else cell)
    gradient, curvature, truth = (
        xp.take(xp.reshape(array, (-1,)), cell)
        for array in (scored.gradients, scored.curvatures, counted.truth)
    )
    sums = xp.stack([gradient, curvature, weight * xp.astype(truth, xp.int64), weight], axis=1)
    starts = xp.searchsorted(job, device.arange(len(outputs) + 1))
    totals = device.gather_sums(starts, device.arange(job.shape[0]), sums)
    starts, first = device.download(starts), 0
    while first < len(outputs):
        fitting = np.searchsorted(starts, starts[first] + ENTRIES_A_BATCH / builder.mean_length) - 1
        stop = min(max(int(fitting), first + 1), first + most_jobs)
        part = slice(int(starts[first]), int(starts[stop]))
        key, counts = builder.add_up(job[part] - first, row[part], sums[part, :], stop - first)
        key_job = key // max(builder.n_items, 1)
        item = key - key_job * builder.n_items
        yield slice(first, stop), Histogram(key_job, item, counts, totals[first:stop, :])
        first = stop


def histograms_of_outputs(
    columns: tuple[Array, Array], scored: Scored, outputs: HostArray
) -> Iterator[tuple[slice, Histogram]]:
    """Yield histograms of gradients for jobs that cover all the counted rows.

    Their outputs must count the same rows, so that one pass over the columns serves many jobs.
    """
    device, xp, counted = scored.device, scored.xp, scored.counted
    item, weight = device.arange(columns[0].shape[0] - 1), counted.weight
    job, is_member = xp.zeros_like(item), counted.is_member[:, None]

    def by_item(by_row: Array) -> Array:
        """Sum ``[lines, counted rows]`` by item, into ``[items, lines]``."""
        return device.gather_sums(*columns, xp.take(by_row.T, counted.place, axis=0) * is_member)

    weights, step = by_item(weight), max(1, SUMS_A_PRODUCT // max(3 * item.shape[0], 1))
    for first in range(0, len(outputs), step):
        batch = device.upload(outputs[first : first + step])
        amounts = [xp.take(sums, batch, axis=0) for sums in (scored.gradients, scored.curvatures)]
        amounts.append(xp.astype(xp.take(counted.truth, batch, axis=0), xp.int64) * weight)
        by_row = xp.reshape(xp.stack(amounts, axis=1), (3 * batch.shape[0], counted.size))
        sums, totals = by_item(by_row), xp.sum(by_row, axis=1)[None, :]
        for k in range(batch.shape[0]):
            counts = xp.concat([sums[:, 3 * k : 3 * k + 3], weights], axis=1)
            total = [totals[:, 3 * k : 3 * k + 3], xp.sum(weight, axis=1, keepdims=True)]
            histogram = Histogram(job, item, counts, xp.concat(total, axis=1))
            yield slice(first + k, first + k + 1), histogram
