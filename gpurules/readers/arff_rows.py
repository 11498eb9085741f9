"""The data lines of an ARFF file, dense or sparse, as one list of entries."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gpurules.errors import InputError
from gpurules.readers.arff_header import QUOTES, TOKEN

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Entries:
    """Every value that is written out, in the file's order."""

    rows: Indices
    columns: Indices
    tokens: pl.Series
    """Still quoted, since ``?`` is missing and ``'?'`` is not."""
    lines: Indices
    """The line of each row."""
    weights: NDArray[np.float64] | None
    all_sparse: bool


def without_comments(numbered: Iterable[tuple[int, str]]) -> list[tuple[int, str]]:
    return [row for row in numbered if row[1].lstrip(", \t")[:1] not in ("%", "")]


def read_entries(numbered: list[tuple[int, str]], width: int) -> Entries:
    tokens, counts, lines = _tokenise(numbered)
    starts = np.cumsum(counts) - counts
    row_of = np.repeat(np.arange(len(lines)), counts)
    _refuse(tokens.is_in(QUOTES).to_numpy(), lines, row_of, "a quote is not closed")
    opens, closes = (tokens == "{").to_numpy(), (tokens == "}").to_numpy()

    ends = starts + counts
    weighted = (counts > 3) & closes[ends - 1] & opens[np.maximum(ends - 3, 0)]
    weights = _weights(tokens, ends - 2, weighted, lines)
    counts = counts - 3 * weighted
    sparse = opens[starts] & closes[starts + counts - 1]

    # What is left of a row without its weight and braces: values, or pairs of index and value.
    counts = counts - 2 * sparse
    offsets = np.arange(len(tokens)) - (starts + sparse)[row_of]
    inside = (offsets >= 0) & (offsets < counts[row_of])
    _refuse(inside & (opens | closes), lines, row_of, "a brace is out of place or not closed")
    _check_counts(counts, sparse, width, lines)

    at = np.flatnonzero(inside & (~sparse[row_of] | (offsets % 2 == 1)))
    rows, columns = row_of[at], offsets[at]
    paired = sparse[rows]
    columns[paired] = _indices(tokens.gather(at[paired] - 1), rows[paired], width, lines)
    return Entries(rows, columns, tokens.gather(at), lines, weights, bool(sparse.all()))


def _tokenise(numbered: list[tuple[int, str]]) -> tuple[pl.Series, Indices, Indices]:
    text = pl.Series([line for _, line in numbered], dtype=pl.String)
    if text.str.contains(r"""[ \t{}%'"]|,,|^,|,$""").any():
        tokens = text.str.extract_all(TOKEN)
        tokens = tokens.list.filter(~pl.element().str.starts_with("%"))
    else:
        tokens = text.str.split(",")
    counts = tokens.list.len().to_numpy().astype(np.int64)
    lines = np.array([number for number, _ in numbered])
    return tokens.explode().rechunk(), counts, lines


def _refuse(bad: Mask, lines: Indices, row_of: Indices, problem: str) -> None:
    if bad.any():
        raise InputError(f"line {lines[row_of[bad.argmax()]]}: {problem}")


def _weights(
    tokens: pl.Series, at: Indices, weighted: Mask, lines: Indices
) -> NDArray[np.float64] | None:
    if not weighted.any():
        return None
    weights = np.ones(len(lines))
    weights[weighted] = tokens.gather(at[weighted]).cast(pl.Float64, strict=False).to_numpy()
    bad = ~(np.isfinite(weights) & (weights >= 0))
    _refuse(bad, lines, np.arange(len(lines)), "the weight must be a number, zero or more")
    return weights


def _check_counts(counts: Indices, sparse: Mask, width: int, lines: Indices) -> None:
    unpaired = sparse & (counts % 2 == 1)
    _refuse(unpaired, lines, np.arange(len(lines)), "a sparse row needs pairs of index and value")
    if (wrong := ~sparse & (counts != width)).any():
        row = wrong.argmax()
        raise InputError(
            f"line {lines[row]} has {counts[row]} value(s) for {width} attribute(s); "
            "a value with spaces needs quotes, and a missing one is written ?"
        )


def _indices(tokens: pl.Series, rows: Indices, width: int, lines: Indices) -> Indices:
    indices: Indices = tokens.cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
    outside = (indices < 0) | (indices >= width)
    _refuse(outside, lines, rows, f"an index must be a whole number from 0 to {width - 1}")
    cells = np.sort(rows * width + indices)
    _refuse(cells[1:] == cells[:-1], lines, cells // width, "an index is repeated")
    return indices
