"""The settings of encoding."""

from dataclasses import dataclass, field
from typing import Literal

from gpurules.errors import InputError, require_count
from gpurules.rules.tokeniser import Tokeniser


@dataclass(frozen=True)
class Options:
    tokeniser: Tokeniser = field(default_factory=Tokeniser)
    min_df: int = 1
    """A term in fewer documents than this is left out."""
    max_bins: int = 255
    discretise: Literal["equal-width", "class-aware"] | None = None
    """Cut each numeric column into at most ``n_divisions`` intervals, used as categories."""
    n_divisions: int = 5
    binary_is_presence: bool = False
    """Read an array or frame of only 0 and 1 as its sparse matrix would be read.

    Among other columns, one of 0 and 1 gives ``== 0`` and ``== 1`` in place of thresholds.
    """

    def __post_init__(self) -> None:
        require_count("min_df", self.min_df, 1)
        require_count("max_bins", self.max_bins, 2)
        require_count("n_divisions", self.n_divisions, 2)
        if self.discretise not in (None, "equal-width", "class-aware"):
            raise InputError(
                f'discretise must be "equal-width", "class-aware" or None, not {self.discretise!r}.'
            )
