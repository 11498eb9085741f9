"""The tokeniser's character tables, spelled out for engines whose own tables differ.

They are read off Polars, which does the tokenising, so they follow its version of Unicode.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from gpurules.backends.device import HostArray
from gpurules.rules.tokeniser import Tokeniser

Ranges = tuple[tuple[int, int], ...]

DOTTED_I = "İ"
"""The one letter whose lower case is two characters."""


class SigmaContext(NamedTuple):
    """Σ becomes ς after a cased letter and not before one. Ignorable characters do not count."""

    cased: Ranges
    ignorable: Ranges


@cache
def word_characters() -> Ranges:
    return _ranges(_every_character().str.contains(r"\w"))


@cache
def sigma_context() -> SigmaContext:
    cased, after_letter = (
        (start + _every_character() + "Σ").str.to_lowercase().str.ends_with("ς")
        for start in ("", "a")
    )
    return SigmaContext(_ranges(cased), _ranges(after_letter & ~cased))


@cache
def capitals() -> dict[str, str]:
    """For each character, the others whose lower case it is."""
    characters = _every_character()
    lowered = characters.str.to_lowercase()
    changed = lowered != characters
    found: dict[str, str] = defaultdict(str)
    for capital, small in zip(characters.filter(changed), lowered.filter(changed), strict=True):
        found[small] += capital
    return dict(found)


def stop_words(tokeniser: Tokeniser) -> list[str]:
    """Those that can occur: the rest are not words, or not in lower case."""
    spelled = [
        word for word in tokeniser.stop_words if not any("\ud800" <= c <= "\udfff" for c in word)
    ]
    words = pl.Series(sorted(spelled), dtype=pl.String)
    words = words.filter(words.str.contains(r"\A\w\w+\z"))
    return (
        words.filter(words == words.str.to_lowercase()) if tokeniser.lowercase else words
    ).to_list()


def escaped(code: int) -> str:
    """As the regular expressions of Python and PostgreSQL write a character."""
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def class_entries(ranges: Iterable[tuple[int, int]], escape: Callable[[int], str]) -> list[str]:
    """What stands between the brackets of a character class."""
    return [escape(low) + (f"-{escape(high)}" if high > low else "") for low, high in ranges]


@cache
def _every_character() -> pl.Series:
    text = _code_points().astype("<u4").tobytes().decode("utf-32-le")
    return pl.Series([text]).str.extract_all("(?s).").explode()


def _code_points() -> HostArray:
    return np.concatenate([np.arange(0xD800), np.arange(0xE000, 0x110000)])


def _ranges(chosen: pl.Series) -> Ranges:
    codes = _code_points()[chosen.to_numpy()]
    runs = np.split(codes, np.flatnonzero(np.diff(codes) > 1) + 1)
    return tuple((int(run[0]), int(run[-1])) for run in runs)
