"""The one representation of training data: a sparse 0/1 matrix of rows by items."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device, HostArray


class Run(NamedTuple):
    """The items ``start`` to ``stop - 1`` of one table column. A row has exactly one of them.

    If ``has_missing``, the last item stands for a missing value. The others are bins in rising
    order if ``ordered``, and categories if not.
    """

    start: int
    stop: int
    ordered: bool
    has_missing: bool

    @property
    def known_stop(self) -> int:
        return self.stop - self.has_missing


class ItemCondition(NamedTuple):
    """A test on one item.

    ================  =========================  ================================
    item              plain                      negated
    ================  =========================  ================================
    term              the row has it             the row lacks it
    category          equal                      known, and not equal
    bin               this bin or a lower one    known, and a higher bin
    missing value     missing                    (not used)
    ================  =========================  ================================
    """

    item: int
    negated: bool = False

    @classmethod
    def from_code(cls, code: int) -> "ItemCondition":
        """In arrays, a condition is the *code* ``2 * item + negated``."""
        return cls(code >> 1, code & 1 == 1)


class ItemSet(NamedTuple):
    """The row has any of these terms, or of these categories of one column.

    Negated, it has none of them, and a category must be known.
    """

    items: tuple[int, ...]
    negated: bool = False


@dataclass(eq=False, repr=False)
class ItemMatrix:
    """Row ``r`` has the items ``items[offsets[r]:offsets[r + 1]]``: distinct, in any order.

    Ties go to the lowest item. An item in no run is a term. Nothing writes to the arrays, so they
    may share memory with the user's data. The module `dense` has subclasses for dense data.
    """

    offsets: Array
    """A contiguous int64 array."""
    items: Array
    """A contiguous int32 array, exactly ``offsets[-1]`` long."""
    n_items: int
    runs: tuple[Run, ...] = ()
    device: Device = HOST

    @property
    def n_rows(self) -> int:
        return int(self.offsets.shape[0]) - 1

    @property
    def n_entries(self) -> int:
        return int(self.items.shape[0])

    def __sizeof__(self) -> int:
        """Dask goes by this size when it decides which results to move between workers."""
        return sum(getattr(value, "nbytes", 0) for value in vars(self).values())


@dataclass(frozen=True)
class Labels:
    """Row ``rows[i]`` has class ``classes[i]``. Both are int64.

    The pairs are distinct, and sorted by row.
    """

    rows: HostArray
    classes: HostArray
    n_classes: int
    values: HostArray = field(default_factory=lambda: np.zeros(0, np.int32))
    """Each row's int32 target in a regression, whose classes are then strata. Else empty."""

    @property
    def n_outputs(self) -> int:
        """How many scores an additive model gives a row."""
        return 1 if self.n_classes == 2 or len(self.values) else self.n_classes


@dataclass(frozen=True)
class Weights:
    """Fixed-point row weights: row ``r`` weighs ``units[r] * unit``.

    Sums of integers do not depend on their order, so every backend gets the same ones.
    """

    units: HostArray
    """Non-negative int32, with a sum under 2**53. A row of weight 0 is left out."""
    unit: float = 1.0
    """A power of two, so that converting a sum is exact."""
