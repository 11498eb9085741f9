"""The training and test rows of each fold. Nothing here is random."""

import heapq
import itertools
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Integral, Number, Real
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.encoding.inputs.cells import is_missing
from gpurules.errors import InputError
from gpurules.rules.rule import Label
from gpurules.rules.spelling import shown


class Folds(NamedTuple):
    """Fold ``k`` tests the rows with ``fold_of_row == k``. A row of fold -1 only trains."""

    fold_of_row: HostArray
    earlier_only: bool = False
    group_of_row: HostArray | None = None

    @property
    def n_folds(self) -> int:
        return int(self.fold_of_row.max()) + 1

    def rows(self, fold: int) -> tuple[HostArray, HostArray]:
        """The training rows, and the test rows."""
        test = self.fold_of_row == fold
        train = self.fold_of_row < fold if self.earlier_only else ~test
        if self.group_of_row is not None:
            train &= ~np.isin(self.group_of_row, self.group_of_row[test])
        if not train.any():
            raise InputError(
                f"fold {fold + 1} has no rows to learn from: every earlier row is in a group that "
                "it tests. Give only the groups, or only the times."
            )
        return np.flatnonzero(train), np.flatnonzero(test)


def make_folds(
    y: Any,
    folds: int,
    classes: Sequence[Label] | None = None,
    groups: Any = None,
    times: Any = None,
    stratified: bool = True,
) -> Folds:
    """Divide the rows. Too few groups, or too few distinct times, give fewer than ``folds``."""
    if not stratified:
        y = [0] * len(_to_list(y))
    if groups is None and times is None:
        return Folds(assign_folds(y, folds, classes))
    labels = _sorted_labels(y, folds)
    group_of_row = None if groups is None else _numbered(_column(groups, "group", len(labels)))
    if times is None:
        assert group_of_row is not None
        return Folds(_by_group(_numbered(labels), group_of_row, folds))
    return Folds(_by_time(_column(times, "time", len(labels)), folds), True, group_of_row)


def assign_folds(y: Any, folds: int, classes: Sequence[Label] | None = None) -> HostArray:
    """Deal the rows out in the order of their labels, which stratifies the folds."""
    labels = _sorted_labels(y, folds)
    declared = {(label,): k for k, label in enumerate(classes or ())}
    keys = [(declared.get(row, len(declared)), row) for row in labels]
    try:
        order = sorted(range(len(keys)), key=keys.__getitem__)
    except TypeError as error:
        raise InputError(f"the labels are of mixed types: {error}") from error
    fold_of_row = np.empty(len(order), dtype=np.int64)
    fold_of_row[order] = np.arange(len(order)) % folds
    return fold_of_row


def downloaded(values: Any) -> Any:
    """Copy a CuPy array or sparse matrix to the host, and leave anything else as it is."""
    return values.get() if type(values).__module__.startswith("cupy") else values


def _by_group(class_of_row: HostArray, group_of_row: HostArray, folds: int) -> HostArray:
    """Assign whole groups to folds, so that rare classes are spread evenly.

    Groups are sorted by the rarest class that they contain, and each goes to the fold that has so
    far got least of that class. Large groups go first, so that small ones can even out the folds.
    """
    sizes = np.bincount(group_of_row)
    if len(sizes) < 2:
        raise InputError("all rows are in one group, so none can be held out")
    rarity = np.argsort(np.argsort(np.bincount(class_of_row), stable=True))[class_of_row]
    rarest = np.full(len(sizes), rarity.max())
    np.minimum.at(rarest, group_of_row, rarity)
    n_rarest = np.bincount(group_of_row[rarity == rarest[group_of_row]])
    fold_of_group, totals = np.zeros(len(sizes), np.int64), Counter[int]()
    for _, alike in itertools.groupby(np.lexsort((-sizes, -n_rarest, rarest)), rarest.__getitem__):
        loads = sorted((0, totals[fold], fold) for fold in range(min(folds, len(sizes))))
        for group in alike:
            load, _, fold = loads[0]
            fold_of_group[group] = fold
            totals[fold] += int(sizes[group])
            heapq.heapreplace(loads, (load + int(n_rarest[group]), totals[fold], fold))
    return np.asarray(fold_of_group[group_of_row])


def _by_time(times: list[Any], folds: int) -> HostArray:
    """Cut the rows into ``folds + 1`` periods of similar size, keeping equal times together.

    The first period gets the number -1, since there is nothing earlier to learn from.
    """
    _, time_of_row, sizes = np.unique(_in_order(times), return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError("all rows have the same time, so none is later than another")
    ends, n_periods = np.cumsum(sizes), min(folds + 1, len(sizes))
    period_of_time, start = np.empty(len(sizes), np.int64), 0
    for period in range(n_periods):
        done, later = ends[start] - sizes[start], n_periods - period - 1
        ideal = done + (len(times) - done) / (later + 1)
        stop = start + 1 + int(np.abs(ends[start : len(sizes) - later] - ideal).argmin())
        period_of_time[start:stop], start = period, stop
    return np.asarray(period_of_time[time_of_row] - 1)


def _in_order(times: list[Any]) -> HostArray:
    """Read the times as numbers or dates. Words are refused: April would sort before January."""
    if all(isinstance(time, Real | Decimal) for time in times):
        return np.array(times)
    if all(isinstance(time, str) and time.isdecimal() for time in times):
        return np.array(list(map(int, times)))  # As a date, 20240105 would be a year.
    if not any(isinstance(time, Number) for time in times):
        with suppress(TypeError, ValueError), warnings.catch_warnings(action="ignore"):
            dates = np.array(times, "datetime64[us]")  # It warns as it turns an offset into UTC.
            if not np.isnat(dates).any():
                return dates
    raise InputError(f"the times, such as {shown(str(times[0]))}, must all be numbers or dates")


def _column(given: Any, name: str, n_rows: int) -> list[Any]:
    """Check that ``given`` has one group or time for each row, and return them."""
    if isinstance(given, str) or not hasattr(given, "__len__"):
        raise InputError(f"{name}s must hold the {name} of every row, not be {given!r}")
    if len(given) != n_rows:
        raise InputError(f"{name}s has {len(given)} rows, but y has {n_rows}")
    values = _to_list(downloaded(given))
    for row, value in enumerate(values):
        if _is_list(value):
            raise InputError(f"the {name} of row {row + 1} must be one value, not a list")
        if is_missing(value) or value == "":
            raise InputError(f"the {name} of row {row + 1} is missing")
    return values


def _numbered(values: list[Any]) -> HostArray:
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])


def _sorted_labels(y: Any, folds: int) -> list[tuple[Any, ...]]:
    """Return each row's labels as a sorted tuple, and check that there are rows for the folds."""
    if len(getattr(y, "shape", ())) == 2 and y.shape[1] > 1:
        matrix = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
        labels: list[tuple[Any, ...]] = [tuple(np.flatnonzero(row).tolist()) for row in matrix]
    else:
        values = _to_list(y)
        for row, value in enumerate(values):
            if not _is_list(value) and is_missing(value):
                raise InputError(f"the label of row {row + 1} is missing")
        labels = [tuple(sorted(v, key=str)) if _is_list(v) else (v,) for v in values]
    if not isinstance(folds, Integral) or not 2 <= folds <= len(labels):
        raise InputError(f"folds must be from 2 to the number of rows, {len(labels)}, not {folds}")
    return labels


def _to_list(y: Any) -> list[Any]:
    """Take one Python value per row from a sequence, an array, a Series or a one-column table."""
    if len(getattr(y, "shape", ())) == 2:
        if y.shape[1] != 1:
            raise InputError(f"there must be one value a row, not {y.shape[1]} columns")
        y = np.asarray(y)[:, 0]
    if isinstance(y, str) or not hasattr(y, "__len__"):
        raise InputError(f"y must hold the labels of every row, not be {y!r}")
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(y, method):
            return list(getattr(y, method)())
    return list(y)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | np.ndarray)
