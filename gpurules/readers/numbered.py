"""Formats whose features are numbers. A feature is named by its number as the file writes it.

So a name means the same in every file, whichever features occur and wherever counting starts.
"""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gpurules.errors import InputError
from gpurules.readers import names
from gpurules.readers.dataset import Dataset, Request
from gpurules.rules.mention import where_mentioned


@dataclass(frozen=True)
class Features:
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
    """The model's features, else the file's, from the entries of rows of ``counts`` entries."""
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
