"""The settings of encoding, which come from an estimator's parameters."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np

from gpurules.backends.engine.hardware import Hardware
from gpurules.errors import InputError, require_count
from gpurules.rules.tokeniser import Analyzer, Tokeniser, english_stop_words

MAX_NGRAMS = 100


@dataclass(frozen=True)
class TextOptions:
    """How a fit chooses its terms. A model keeps only the tokeniser."""

    tokeniser: Tokeniser = field(default_factory=Tokeniser)
    ngrams: tuple[int, int] = (1, 1)
    """The fewest and the most words of a term, or characters of a substring."""
    prefixes: bool = False
    min_df: int = 1
    """A term in fewer documents than this is left out."""

    @property
    def phrase_lengths(self) -> range:
        return range(max(self.ngrams[0], 2), self.ngrams[1] + 1)

    @classmethod
    def from_parameters(
        cls,
        *,
        analyzer: Any = "word",
        lowercase: Any = True,
        stop_words: Any = None,
        ngrams: Any = 1,
        prefixes: Any = False,
        min_df: Any = 1,
    ) -> "TextOptions":
        """Check an estimator's parameters. Stop words are folded as the documents will be."""
        if analyzer not in get_args(Analyzer):
            raise InputError(
                f'analyzer must be "word", "alphanumeric" or "char", not {analyzer!r}.'
            )
        for name, flag in (("lowercase", lowercase), ("prefixes", prefixes)):
            if not isinstance(flag, bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {flag!r}.")
        require_count("min_df", min_df, 1)
        tokeniser = Tokeniser(bool(lowercase), analyzer=analyzer, fold_forms=True)
        stopped = frozenset(tokeniser.fold(str(word)) for word in _stop_words(stop_words))
        if stopped and analyzer == "char":
            raise InputError('stop_words cannot be used with analyzer="char", which has no words.')
        return cls(
            replace(tokeniser, stop_words=stopped),
            _lengths(ngrams),
            bool(prefixes) and analyzer != "char",
            int(min_df),
        )


def _lengths(ngrams: Any) -> tuple[int, int]:
    pair = ngrams if isinstance(ngrams, tuple | list) else (1, ngrams)
    if len(pair) != 2:
        raise InputError(f"ngrams must be a number or (shortest, longest), not {ngrams!r}.")
    shortest, longest = pair
    require_count("ngrams", shortest, 1)
    require_count("ngrams", longest, 1)
    if shortest > longest:
        raise InputError(f"ngrams must be (shortest, longest), in that order, not {ngrams!r}.")
    if longest > MAX_NGRAMS:
        raise InputError(f"ngrams must be at most {MAX_NGRAMS}, not {longest}.")
    return int(shortest), int(longest)


def _stop_words(stop_words: object) -> Iterable[str]:
    if stop_words is None:
        return ()
    if isinstance(stop_words, str):
        if stop_words == "english":
            return english_stop_words()
    elif isinstance(stop_words, Iterable):
        words = list(stop_words)
        if all(isinstance(word, str) for word in words):
            return words
    raise InputError(f'stop_words must be "english", a list of words or None, not {stop_words!r}.')


@dataclass(frozen=True)
class Options:
    """How a fit encodes its data."""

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
    """Whether the measurements in a sparse matrix are found, and tested against thresholds."""
    binary_is_presence: bool = False
    """Whether an array or frame of only 0 and 1 is read as its sparse matrix would be.

    In a table with other columns too, a column of 0 and 1 then gives ``== 0`` and ``== 1`` in place
    of thresholds.
    """
    orders_columns: bool = False
    """Whether items are numbered by the content of their columns, and not by position. See
    `order`."""
    reads_frequencies: bool = False
    """Whether to keep the only column of a likely frequency table, though no value repeats."""
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Columns of ordered categories. The order given here applies if the dtype has none."""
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

    @property
    def may_be_presence(self) -> bool:
        return self.binary_is_presence and not (self.text_columns or self.number_columns)
