"""The settings of encoding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding.features import ColumnNames
from gpurules.encoding.text.options import TextOptions
from gpurules.errors import InputError, require_count


@dataclass(frozen=True)
class Options:
    text: TextOptions = field(default_factory=TextOptions)
    text_columns: tuple[str, ...] = ()
    """Columns of a table that hold documents, whether or not they look like it."""
    max_bins: int = 255
    discretise: Literal["equal-width", "class-aware"] | None = None
    """Cut each numeric column into at most ``n_divisions`` intervals, used as categories."""
    n_divisions: int = 5
    number_columns: tuple[str, ...] = ()
    """Columns of a table that hold measurements, whatever they look like."""
    finds_measurements: bool = True
    """Cut the measurements in a sparse matrix at thresholds."""
    binary_is_presence: bool = False
    """Read an array or frame of only 0 and 1 as its sparse matrix would be read.

    Among other columns, one of 0 and 1 gives ``== 0`` and ``== 1`` in place of thresholds.
    """
    orders_columns: bool = False
    """Number the items by the content of their columns, and not by position: see `order`."""
    reads_frequencies: bool = False
    """Keep the only column of what may be a frequency table, though no value of it repeats."""
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Columns to cut in the order of their dtype or, where that has none, in the one given."""
    hardware: Hardware = field(default_factory=Hardware)

    def __post_init__(self) -> None:
        require_count("max_bins", self.max_bins, 2)
        require_count("n_divisions", self.n_divisions, 2)
        for name in set(self.text_columns).intersection(self.number_columns):
            raise InputError(f"The column {name!r} cannot hold both text and numbers.")
        if self.discretise not in (None, "equal-width", "class-aware"):
            raise InputError(
                f'discretise must be "equal-width", "class-aware" or None, not {self.discretise!r}.'
            )

    def for_measurements(self, names: ColumnNames) -> "Options":
        return replace(self, number_columns=tuple(names.given or ()))

    @property
    def may_be_presence(self) -> bool:
        return self.binary_is_presence and not (self.text_columns or self.number_columns)
