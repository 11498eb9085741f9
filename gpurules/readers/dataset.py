"""What a reader is asked for, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gpurules.readers.options import ReadOptions

if TYPE_CHECKING:
    import numpy as np
    import polars as pl
    from numpy.typing import NDArray
    from scipy.sparse import csr_matrix

    from gpurules.encoding.schema import ColumnType


@dataclass(frozen=True)
class Dataset:
    X: pl.DataFrame | csr_matrix
    feature_names: list[str] | None = None
    """The columns of a matrix; a data frame names its own."""
    y: list[Any] | None = None
    """A label, or a list of labels, for each row."""
    weights: NDArray[np.float64] | None = None
    target: str | None = None
    """The name of the label column, as the file spells it."""
    declared_classes: list[str] | None = None


@dataclass(frozen=True)
class Request:
    target: str | None
    text: Sequence[str]
    drop: Sequence[str]
    types: Mapping[str, ColumnType] | None
    options: ReadOptions
    in_batches: bool = False

    @property
    def names(self) -> list[str]:
        """The columns that the file must have."""
        target = [] if self.target is None else [self.target]
        return [*target, *self.text, *(self.types or ())]

    def target_or(self, conventional: str) -> str | None:
        """A format's own class column is the target in training, but not in prediction."""
        return conventional if self.target is None and self.types is None else self.target
