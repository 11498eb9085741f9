"""What a reader is asked for, and what it returns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from gpurules.errors import InputError
from gpurules.readers.names import positional
from gpurules.readers.options import ReadOptions

if TYPE_CHECKING:
    import numpy as np
    import polars as pl
    from numpy.typing import NDArray
    from scipy.sparse import csr_matrix

    from gpurules.encoding.strings.conventions import Conventions
    from gpurules.rules.model import Model
    from gpurules.rules.schema import ColumnType, Notation, Schema

DEFAULT_TARGET = "class"
"""The name of the labels in a format that has no column names."""
FOLDER_TEXT = "text"
"""The name of a folder's documents."""

T = TypeVar("T")


@dataclass(frozen=True)
class Dataset:
    """The rows of a file, with their labels and weights where it has them."""

    X: pl.DataFrame | csr_matrix
    feature_names: list[str] | None = None
    """The names of a matrix's columns. A data frame has its names in itself."""
    y: list[Any] | None = None
    """A label, or a list of labels, for each row."""
    weights: NDArray[np.float64] | None = None
    target: str | None = None
    """The name of the label column, as the file spells it."""
    target_conventions: Conventions | None = None
    """How the file writes numbers, if it could hold its labels only as text."""
    is_quantity: bool = False
    """Whether ``y`` has been read as the numbers that a regression model predicts."""
    declared_classes: list[str] | None = None
    text_column: str | None = None
    """The column of documents, where they are all that there is to learn from."""
    files: list[str] | None = None
    """If a folder was read, the path of each row's file within it."""
    notations: Mapping[str, Notation] = field(default_factory=dict)
    """How each column's values were written."""
    unlabelled: int = 0
    """How many rows were left out because they have no label."""
    encoding: str | None = None
    kept: Mapping[str, pl.Series] | None = None
    """Columns that are passed through to a command's output."""


@dataclass(frozen=True)
class Request:
    """What the caller wants from a file. The fields are described in `files.read`."""

    target: str | None
    text: Sequence[str]
    drop: Sequence[str]
    types: Mapping[str, ColumnType] | None
    options: ReadOptions
    labelled: bool = False
    multi_label: bool = False
    in_batches: bool = False
    indicators: Sequence[str] = ()
    """The columns of 0 and 1, one for each label, that are read in place of ``target``."""
    categories: Sequence[str] = ()
    """The columns that the file itself declares to hold categories."""
    model: Model | None = None

    @property
    def targets(self) -> list[str]:
        return list(self.indicators) if self.target is None else [self.target]

    @property
    def names(self) -> list[str]:
        """The columns that the file must have."""
        return [*self.targets, *self.text, *(self.types or ()), *self.weight]

    @property
    def weight(self) -> list[str]:
        """The column of weights, if there is one."""
        return [] if self.options.weight is None else [self.options.weight]

    @property
    def schema(self) -> Schema | None:
        return None if self.model is None else self.model.schema

    @property
    def needs_labels(self) -> bool:
        return self.labelled or self.types is None

    @property
    def keeps_empty_rows(self) -> bool:
        """A row of missing values needs a prediction, but it has no label to learn from."""
        return not (self.labelled or self.targets)

    @property
    def classes(self) -> set[str]:
        known = () if self.model is None else self.model.classes
        return {label for label in known if isinstance(label, str)}

    @property
    def missing_labels(self) -> tuple[str, ...]:
        """The spellings that stand for a missing label."""
        if self.options.missing is not None or self.model is None:
            return self.options.spellings_of_missing
        spellings = {word for c in self.model.schema.columns for word in c.notation.missing}
        return tuple(spellings - set(map(str, self.model.classes)))

    @cached_property
    def mentioned(self) -> dict[str, set[str]]:
        """The categories that the model names, by column."""
        found: dict[str, set[str]] = {}
        for member in (m for rule in self.model or () for c in rule.conditions for m in c.members):
            if isinstance(member.value, str):
                found.setdefault(member.subject, set()).add(member.value)
        return found

    def positional_names(self, width: int) -> list[str]:
        """The column names of a file without a header. New data may lack the target's column."""
        model, names = self.model, [positional(position) for position in range(width + 1)]
        if model is not None and model.schema.width == width and model.target in names:
            names.remove(model.target)
        return names[:width]

    def with_targets(self, declared: Sequence[str] = ()) -> Request:
        """The request with its targets filled in, if it needs labels and the user named none.

        They are then the columns that the file declares, or a column for each of a model's labels.
        """
        if self.targets or not (self.labelled or (declared and self.types is None)):
            return self
        if len(declared) == 1:
            return replace(self, target=declared[0])
        if indicators := declared or (self.multi_label and sorted(self.classes)):
            return replace(self, indicators=indicators)
        raise InputError("give --target, the column of labels")

    def target_or(self, conventional: str) -> str | None:
        """The target in a format with built-in labels. A plain prediction has none."""
        if self.indicators:
            raise InputError("this format has its own labels, so --target cannot be repeated")
        return conventional if self.target is None and self.needs_labels else self.target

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
