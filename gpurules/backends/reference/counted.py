"""The rows that count in an additive model, numbered on their own, and those of its rules."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.backends.contract import AdditiveModel
from gpurules.backends.losses import CERTAIN

MASK_BITS_A_PASS = 2**27


def masks_of(device: Device, masks: Array, literals: HostArray) -> Array:
    """The rows of each literal, among those of positive weight."""
    flips = device.upload((-(literals[:, None] & 1)).astype(np.uint64))
    return (device.xp.take(masks, device.upload(literals >> 1), axis=0) ^ flips) & masks[0, :]


class Cells(NamedTuple):
    """The counted rows of each rule, as places in a flattened ``[outputs, counted rows]``."""

    key: int
    offsets: Array
    cells: Array


class Counted:
    """The rows that count in some output. A fold or a sample then costs only what it holds."""

    def __init__(
        self, device: Device, masks: Array, weights: Array, values: Array, model: AdditiveModel
    ) -> None:
        self.device, xp, self._n_rows = device, device.xp, weights.shape[0]
        self._literals = np.concatenate([model.rows, model.truth])
        self._masks = masks_of(device, masks, self._literals)
        self.is_shared = bool((model.rows == model.rows[0]).all())
        """Whether the same rows count in every output."""
        self._mask = xp.asarray((self._masks if self.is_shared else masks)[0, :], copy=True)
        (self.row,) = xp.nonzero(bits.unpack(device, self._mask, self._n_rows))
        self.size, n_outputs = self.row.shape[0], len(model.rows)
        self.truth = self.flags(self._masks[n_outputs:, :])
        self.targets = xp.astype(self.truth, xp.int32)
        self.targets *= values[self.row] if values.shape[0] else CERTAIN
        self.weight = xp.astype(weights[self.row], xp.int64)[None, :]
        """A line an output, or one for all. It is 0 where the row does not count."""
        if not self.is_shared:
            self.weight = self.weight * xp.astype(self.flags(self._masks[:n_outputs, :]), xp.int64)
        self.is_unweighted = bool(xp.all(self.weight == 1))
        self._cells: Cells | None = None

    def is_current(self, masks: Array) -> bool:
        """A slot may have been used again since."""
        return bool(self.device.xp.all(masks_of(self.device, masks, self._literals) == self._masks))

    def flags(self, masks: Array) -> Array:
        """``[masks, counted rows]``."""
        flags = bits.unpack(self.device, masks, self._n_rows)
        return flags if self.size == self._n_rows else self.device.xp.take(flags, self.row, axis=1)

    @cached_property
    def place(self) -> Array:
        """For each of all the rows: its number among these, if it is one of them."""
        place = self.device.zeros(self._n_rows, self.device.xp.int64)
        self.device.scatter(place, self.row, self.device.arange(self.size))
        return place

    @property
    def is_member(self) -> Array:
        """int64 0 or 1, for each of all the rows."""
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
            own = xp.repeat(device.upload(output.astype(np.int64) * self.size), lengths[-1])
            cells.append(xp.astype(own + xp.take(self.place, row), narrowest))
        return Cells(model.key, xp.cumulative_sum(xp.concat(lengths)), xp.concat(cells))
