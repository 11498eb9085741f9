"""Rows that agree in a value and in their labels, each group shown by its first row.

The encoder decides the same from the groups and their sizes as from the rows. The groups of
several partitions are simply put end to end.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import Labels
from gpurules.encoding.targets import Targets


class Groups(NamedTuple):
    first: HostArray
    """The first row of each, rising."""
    of_row: HostArray
    copies: HostArray
    targets: Targets


def patterns_of(targets: Targets) -> HostArray:
    """A number a row, equal where the rows have the same labels."""
    labels = targets.labels
    if targets.form == "single":
        return labels.classes
    flags = np.zeros((targets.n_rows, labels.n_classes // 8 + 1), np.uint8)
    bit = (1 << (labels.classes & 7)).astype(np.uint8)
    np.add.at(flags, (labels.rows, labels.classes >> 3), bit)
    return codes_of(flags.view(f"V{flags.shape[1]}")[:, 0])


def codes_of(values: HostArray) -> HostArray:
    """A number an element, equal where they are. NaN equals NaN."""
    return np.asarray(np.unique(values, return_inverse=True)[1])


def group(codes: HostArray, patterns: HostArray, targets: Targets) -> Groups:
    keys = codes * (patterns.max() + 1) + patterns
    _, first, of_row = np.unique(keys, return_index=True, return_inverse=True)
    is_first = np.zeros(len(keys), bool)
    is_first[first] = True
    number, labels = np.cumsum(is_first) - 1, targets.labels
    of_row = number[first].astype(np.min_scalar_type(len(first)))[of_row]
    shown = is_first[labels.rows]
    own = Labels(number[labels.rows[shown]], labels.classes[shown], labels.n_classes)
    shown_targets = Targets(targets.classes, own, targets.form, len(first))
    return Groups(np.flatnonzero(is_first), of_row, np.bincount(of_row), shown_targets)


def stacked(parts: Sequence[Targets]) -> Targets:
    """End to end. They must number their classes alike."""
    *starts, n_rows = itertools.accumulate((part.n_rows for part in parts), initial=0)
    rows = [part.labels.rows + start for part, start in zip(parts, starts, strict=True)]
    classes = np.concatenate([part.labels.classes for part in parts])
    labels = Labels(np.concatenate(rows), classes, parts[0].labels.n_classes)
    return Targets(parts[0].classes, labels, parts[0].form, n_rows)


def split_like(array: HostArray, lengths: Sequence[int]) -> list[HostArray]:
    """Undo putting parts of these lengths end to end."""
    return np.split(array, np.cumsum(lengths)[:-1])
