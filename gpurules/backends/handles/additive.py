"""The handles from which a learner builds an additive model."""

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.contract import AdditiveModel
from gpurules.backends.handles.rows import Rows

_keys = count()


class Masks:
    """Sets of rows that are each stored as one mask, with arrays of their handles and literals."""

    def __init__(self, rows: Iterable[Rows]) -> None:
        stored = [handle.stored() for handle in rows]
        self.sets: HostArray = np.fromiter(stored, object, len(stored))
        self.literals = np.array([handle.literals[0] for handle in stored], np.int32)

    def among(self, rows: Rows) -> "Masks":
        """Intersect each set with these rows."""
        # The sets are often all the same, so each distinct one is intersected only once.
        narrowed = {handle.literals: handle for handle in self.sets}
        narrowed = {key: (handle & rows).stored() for key, handle in narrowed.items()}
        return Masks(narrowed[handle.literals] for handle in self.sets)

    def only(self, places: HostArray) -> "Masks":
        """Select the sets at these indices."""
        return self._of(self.sets[places], self.literals[places])

    def joined(self, others: "Masks") -> "Masks":
        return self._of(
            np.append(self.sets, others.sets), np.append(self.literals, others.literals)
        )

    @classmethod
    def _of(cls, sets: HostArray, literals: HostArray) -> "Masks":
        masks = cls.__new__(cls)
        masks.sets, masks.literals = sets, literals
        return masks


class Covers:
    """The output and the rows of each rule of a model, sorted by output."""

    def __init__(self, outputs: HostArray, masks: Masks) -> None:
        self._masks, self.key = masks, next(_keys)
        self.table = np.column_stack([outputs, masks.literals]).astype(np.int32)


class Additive(NamedTuple):
    """An `AdditiveModel` that holds handles in place of literals, and so keeps its masks alive.

    Intercepts and points are whole numbers of the loss's ``score_unit``.
    """

    loss: int
    truth: Masks
    rows: Masks
    start: HostArray
    rules: Covers
    points: HostArray
    precision: float = 1.0
    """A factor on the loss and its derivatives: see `FixedPoint.precision`."""

    def packed(self, shift: int) -> AdditiveModel:
        outputs = (self.truth.literals, self.rows.literals, self.start.astype(np.int32))
        rules = (self.rules.table, self.points.astype(np.int32), self.rules.key)
        return AdditiveModel(self.loss, shift, *outputs, *rules)
