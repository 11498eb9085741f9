"""What a reader is asked for, and what it returns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from gpurules.errors import InputError
from gpurules.readers.options import ReadOptions

if TYPE_CHECKING:
    import numpy as np
    import polars as pl
    from numpy.typing import NDArray
    from scipy.sparse import csr_matrix

    from gpurules.rules.schema import ColumnType

OWN_TARGET = "class"
"""The name of the labels in a format that has no column names."""
FOLDER_TEXT = "text"
"""The name of a folder's documents."""

T = TypeVar("T")


@dataclass(frozen=True)
class Dataset:
    """The rows of a file, with their labels and weights where it has them."""

    X: pl.DataFrame | csr_matrix
    feature_names: list[str] | None = None
    """The columns of a matrix; a data frame names its own."""
    y: list[Any] | None = None
    """A label, or a list of labels, for each row."""
    weights: NDArray[np.float64] | None = None
    target: str | None = None
    """The name of the label column, as the file spells it."""
    declared_classes: list[str] | None = None
    text_column: str | None = None
    """The column of documents, where they are all that there is to learn from."""
    files: list[str] | None = None
    """For a folder, each row's file within it."""
    kept: Mapping[str, pl.Series] | None = None
    """Columns that are passed through to a command's output."""


@dataclass(frozen=True)
class Request:
    target: str | None
    text: Sequence[str]
    drop: Sequence[str]
    types: Mapping[str, ColumnType] | None
    options: ReadOptions
    labelled: bool = False
    multi_label: bool = False
    in_batches: bool = False

    @property
    def names(self) -> list[str]:
        """The columns that the file must have."""
        target = [] if self.target is None else [self.target]
        return [*target, *self.text, *(self.types or ())]

    def target_or(self, conventional: str) -> str | None:
        """A format's own class column is the target in training, but not in prediction."""
        needed = self.labelled or self.types is None
        return conventional if self.target is None and needed else self.target

    def batches(
        self, blocks: Iterable[list[T]], if_none: str = "the file is empty"
    ) -> Iterator[list[T]]:
        """The blocks that have rows or, unless batches are asked for, all of the rows as one."""
        found = False
        for block in blocks if self.in_batches else [list(chain.from_iterable(blocks))]:
            if block:
                found = True
                yield block
        if not found:
            raise InputError(if_none)
