"""svmlight and LUCS-KDD, the formats that identify a feature by a number.

A feature is named by its number as the file writes it. So a name means the same in every file,
whichever features occur and wherever counting starts.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gpurules.encoding.strings.conventions import Conventions
from gpurules.errors import InputError
from gpurules.printable import where_mentioned
from gpurules.readers import names
from gpurules.readers.cells import first
from gpurules.readers.dataset import DEFAULT_TARGET, Dataset, Request
from gpurules.readers.labels import labelled_rows
from gpurules.readers.names import resolve, shown
from gpurules.readers.source import Source

_DENSE = 0.1
"""From this share of cells on, a file is a table of measurements rather than counts of words."""
_EMPTY_ROW = " "
"""What scikit-learn writes for a multi-label row with neither labels nor features."""
_SIZES = r"\d+ \d+ \d+"
"""The first line of the extreme-classification data sets: rows, features and labels."""
_LABELS = r"^(?:[^\s:,]+(?:,\s*[^\s:,]+)*(?:\s|$))?"


@dataclass(frozen=True)
class Features:
    """The features that were read, as the coordinates and values of a sparse matrix."""

    n_rows: int
    names: list[str]
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    values: NDArray[np.float64]

    def as_matrix(self) -> Dataset:
        from scipy.sparse import csr_matrix

        present = self.values != 0
        places = self.rows[present], self.columns[present]
        X = csr_matrix((present[present], places), (self.n_rows, len(self.names)))
        return Dataset(X.astype(np.int8), self.names)

    def as_table(self) -> Dataset:
        names.check_size(len(self.names), self.n_rows)
        table = np.zeros((len(self.names), self.n_rows))
        table[self.columns, self.rows] = self.values
        return Dataset(pl.DataFrame(dict(zip(self.names, table, strict=True)), nan_to_null=True))


def features(
    prefix: str,
    counts: NDArray[np.int64],
    numbers: NDArray[np.int64],
    values: NDArray[np.float64],
    request: Request,
) -> Features:
    """Collect the entries of the model's features or, in training, of all the file's features.

    ``numbers`` and ``values`` hold the entries row by row, and ``counts`` how many each row has.
    """
    if request.text or "text" in (request.types or {}).values():
        raise InputError(f"the file has no text, only the features {prefix}1, {prefix}2, ...")
    if request.types is None:
        kept = np.setdiff1d(numbers, _numbers(prefix, list(request.drop)))
        if not len(kept):
            raise InputError("no feature is left to learn from")
    else:  # A feature that no row has is absent, not missing.
        kept = np.sort(_numbers(prefix, list(request.types)))
    wanted = np.isin(numbers, kept)
    rows = np.repeat(np.arange(len(counts)), counts)[wanted]
    columns = np.searchsorted(kept, numbers[wanted])
    named = [f"{prefix}{number}" for number in kept.tolist()]
    return Features(len(counts), named, rows, columns, values[wanted])


def _numbers(prefix: str, wanted: list[str]) -> NDArray[np.int64]:
    for name in wanted:
        if not re.fullmatch(prefix + "(0|[1-9][0-9]{0,17})", name):
            raise InputError(
                f"there is no column {names.shown(name)}{where_mentioned(name)}; the features are "
                f"named by the numbers in the file: {prefix}1, {prefix}2, ..."
            )
    return np.array([int(name.removeprefix(prefix)) for name in wanted], np.int64)


def svmlight(source: Source, request: Request) -> Iterator[Dataset]:
    """svmlight and LIBSVM have ``label qid:3 7:0.5 12:1 # comment`` on each line.

    scikit-learn's loader is not used, since it neither names a bad line nor reads in batches.
    """
    target = request.target_or(DEFAULT_TARGET)
    for batch in request.batches(_lines(source)):
        rows = pl.DataFrame(batch, {"line": pl.Int64, "text": pl.String}, orient="row")
        multi_label = request.multi_label or (
            target is not None and rows["text"].str.contains(",", literal=True).any()
        )
        rows = rows if multi_label else rows.filter(pl.col("text") != "")
        y, n_rows = None if target is None else _labels(rows, multi_label), len(rows)
        if y is not None:
            kept = labelled_rows(y, lambda row, lines=rows["line"]: f"line {lines[row]}")  # type: ignore[misc]
            rows, y = rows[kept], [y[row] for row in kept]
        found = _features(rows, request)
        dataset = found.as_table() if _are_numbers(found, request) else found.as_matrix()
        dataset = replace(dataset, target_conventions=Conventions())
        yield replace(dataset, y=y, target=target, unlabelled=n_rows - len(rows))


def _lines(source: Source) -> Iterator[list[tuple[int, str]]]:
    start = 1
    for block in source.text_blocks():
        lines = block.split("\n")[:-1]
        yield [
            (number, text)
            for number, line in enumerate(lines, start)
            if (text := line.partition("#")[0].strip()) or line == _EMPTY_ROW
            if number > 1 or not re.fullmatch(_SIZES, text)
        ]
        start += len(lines)


def _features(rows: pl.DataFrame, request: Request) -> Features:
    words = rows["text"].str.replace(_LABELS + r"\s*(?:qid:\S+)?", "").str.extract_all(r"\S+")
    counts = words.list.len().to_numpy().astype(np.int64)
    lines = np.repeat(rows["line"].to_numpy(), counts)
    pairs = words.explode().drop_nulls()
    index, value = pairs.str.splitn(":", 2).struct.unnest()
    numbers, values = index.cast(pl.Int64, strict=False), value.cast(pl.Float64, strict=False)
    if (bad := ~numbers.is_between(0, 10**18 - 1).fill_null(False) | values.is_null()).any():
        at = first(bad)
        raise InputError(f"line {lines[at]}: {shown(pairs[at])} is not a pair such as 12:0.5")
    _refuse_repeats(lines, numbers.to_numpy())
    return features("f", counts, numbers.to_numpy(), values.to_numpy(), request)


def _refuse_repeats(lines: Any, numbers: Any) -> None:
    if ((np.diff(numbers) <= 0) & (np.diff(lines) == 0)).any():  # Sorted rows have none.
        repeated = pl.DataFrame({"line": lines, "index": numbers}).is_duplicated()
        if repeated.any():
            at = first(repeated)
            raise InputError(f"line {lines[at]}: the index {numbers[at]} is repeated")


def _are_numbers(found: Features, request: Request) -> bool:
    """Whether rules are to compare the values, and not only ask which are there."""
    if np.isnan(found.values).any():
        return True
    if request.types is not None:
        return any(kind != "flag" for kind in request.types.values())
    if request.options.values is not None:
        return request.options.values == "numbers"
    dense = len(found.values) >= _DENSE * found.n_rows * len(found.names)
    return dense and not np.isin(found.values, (0, 1)).all()


def _labels(rows: pl.DataFrame, multi_label: bool) -> list[Any]:
    written = rows["text"].str.extract(_LABELS, 0).to_list()
    lists = {text: [*map(_label, text.replace(",", " ").split())] for text in set(written)}
    if multi_label:
        return [lists[text] for text in written]
    return [next(iter(lists[text]), None) for text in written]


def _label(text: str) -> str:
    """Labels are numbers here, so ``+1``, ``1`` and ``1.0`` are one class."""
    return re.sub(r"^\+?(-?\d+)(?:\.0*)?$", r"\1", text)


def lucs(source: Source, request: Request) -> Iterator[Dataset]:
    """LUCS-KDD has a row on each line, as item numbers, with the class last."""
    for lines in request.batches(source.numbered_lines()):
        rows = [_items(number, line) for number, line in lines]
        y = None
        if (target := request.target_or(DEFAULT_TARGET)) is not None:
            target = resolve([target], [DEFAULT_TARGET])[target]
            y = [str(row.pop()) for row in rows]
        items = np.fromiter(chain.from_iterable(rows), np.int64)
        counts = np.array([len(row) for row in rows])
        found = features("item", counts, items, np.ones(len(items)), request)
        yield replace(found.as_matrix(), y=y, target=target)


def _items(number: int, line: str) -> list[int]:
    words = line.split()
    for word in words:
        if not (word.isascii() and word.isdigit() and len(word) <= 18):
            raise InputError(f"line {number}: {shown(word)} is not an item number")
    return [int(word) for word in words]
