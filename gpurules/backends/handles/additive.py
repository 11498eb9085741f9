"""An additive model as learners hold it."""

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.contract import AdditiveModel
from gpurules.backends.handles.rows import Rows

_keys = count()


class Masks:
    """Sets of rows, each stored as one mask: an array of the handles, and one of their literals."""

    def __init__(self, rows: Iterable[Rows]) -> None:
        stored = [own.stored() for own in rows]
        self.sets: HostArray = np.fromiter(stored, object, len(stored))
        self.literals = np.array([own.literals[0] for own in stored], np.int32)

    def among(self, rows: Rows) -> "Masks":
        narrowed = {own.literals: own for own in self.sets}  # often all are the same
        narrowed = {key: (own & rows).stored() for key, own in narrowed.items()}
        return Masks(narrowed[own.literals] for own in self.sets)

    def only(self, places: HostArray) -> "Masks":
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
    """The output and the rows of each rule of a model, by rising output."""

    def __init__(self, outputs: HostArray, masks: Masks) -> None:
        self._masks, self.key = masks, next(_keys)
        self.table = np.column_stack([outputs, masks.literals]).astype(np.int32)


class Additive(NamedTuple):
    """See `AdditiveModel`. Scores and points are whole numbers of the loss's ``score_unit``."""

    loss: int
    truth: Masks
    rows: Masks
    start: HostArray
    rules: Covers
    points: HostArray
    precision: float = 1.0
    """See `FixedPoint.precision`."""

    def packed(self, shift: int) -> AdditiveModel:
        outputs = (self.truth.literals, self.rows.literals, self.start.astype(np.int32))
        rules = (self.rules.table, self.points.astype(np.int32), self.rules.key)
        return AdditiveModel(self.loss, shift, *outputs, *rules)
