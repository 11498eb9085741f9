"""Agrees on the classes and the fixed-point weights over all the partitions of a Dask collection.

A partition sends a *group* for all its rows that have the same value and the same labels. The
encoders decide from the groups and their sizes exactly what they would from the rows, so one worker
can put the groups of all partitions end to end and run the local code on them.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import attrgetter, getitem
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import Labels
from gpurules.backends.dask.tasks import Cluster, Future
from gpurules.encoding.inputs.partitions import in_partition
from gpurules.encoding.labels.quantities import Distribution, TargetScale, read_quantities
from gpurules.encoding.labels.targets import Targets, doubt_about, read_targets, require_labels
from gpurules.encoding.labels.weights import Labelled, RowWeights, encode_weights, row_weights
from gpurules.errors import InputError


class Groups(NamedTuple):
    """The groups of one partition's rows. Each is represented by its first row."""

    first: HostArray
    """The first row of each group, in rising order."""
    of_row: HostArray
    copies: HostArray
    targets: Targets


class _Summary(NamedTuple):
    """A partition's groups of rows that have the same sample weight and the same labels."""

    targets: Targets
    given: HostArray
    copies: HostArray


class _Read(NamedTuple):
    targets: Targets
    group_of_row: HostArray
    summary: _Summary


def agree_on_labels(
    cluster: Cluster, numbers: list[int], ys: list[Future], ws: list[Any], class_weight: Any
) -> tuple[Targets, RowWeights, list[Future]]:
    """Return the overall targets and weights, without rows, and each partition's `Labelled`."""
    read = cluster.map(_read, numbers, ys, ws)
    summaries = cluster.map(attrgetter("summary"), read)
    agreed = cluster.submit(partial(_agree, class_weight=class_weight), summaries)
    whole, *shares = (cluster.submit(getitem, agreed, k) for k in range(1 + len(read)))
    labelled = cluster.map(_labelled, read, shares, [whole] * len(read))
    targets, weights = cluster.fetch(whole)
    return targets, weights, labelled


def read_partition_quantities(number: int, y: Any) -> HostArray:
    with in_partition(number):
        return read_quantities(y)


def agree_on_quantities(
    cluster: Cluster, numbers: list[int], ys: list[Future], ws: list[Any]
) -> tuple[Targets, RowWeights, list[Future]]:
    """Do as `agree_on_labels` does for a regression. One worker sees all the distinct targets."""
    in_one_stratum = cluster.map(partial(np.zeros_like, dtype=np.int8), ys)
    whole, weights, labelled = agree_on_labels(cluster, numbers, in_one_stratum, ws, None)
    joined = cluster.submit(Distribution.joined, cluster.map(_distribution, ys, labelled))
    scale = cluster.fetch(cluster.submit(TargetScale.of, joined))
    targets, weights = scale.encode(np.zeros(0), weights)
    labelled = cluster.map(_in_strata, ys, labelled, scale=scale)
    return replace(targets, n_rows=whole.n_rows), weights, labelled


def _distribution(y: HostArray, labelled: Labelled) -> Distribution:
    return Distribution.of(y, labelled.weights.repeats)


def _in_strata(y: HostArray, labelled: Labelled, scale: TargetScale) -> Labelled:
    return Labelled(*scale.encode(y, labelled.weights))


def _read(number: int, y: Any, sample_weight: Any) -> _Read:
    with in_partition(number):
        targets = read_targets(y)
        given = row_weights(sample_weight, targets.n_rows)
    groups = group(codes_of(given), patterns_of(targets), targets)
    return _Read(
        targets, groups.of_row, _Summary(groups.targets, given[groups.first], groups.copies)
    )


def _agree(summaries: Sequence[_Summary], class_weight: Any) -> list[Any]:
    """Return the overall targets and weights, then each partition's class numbers and weights."""
    parts, given, copies = zip(*summaries, strict=True)
    classes, numbers = _all_classes(parts)
    merged = stacked(list(map(_renumbered, parts, [classes] * len(parts), numbers)))
    none, all_copies = np.zeros(0, np.int64), np.concatenate(copies)
    whole = Targets(classes, Labels(none, none, len(classes)), merged.form, int(all_copies.sum()))
    # An identifier is refused here, before its many classes are sent to the client.
    doubt_about(require_labels(whole))
    weights = encode_weights(np.concatenate(given), class_weight, merged, all_copies)
    ends = np.cumsum([0, *map(len, given)])
    shares = [_of_rows(weights, slice(*pair)) for pair in pairwise(ends)]
    return [(whole, _of_rows(weights, slice(0))), *zip(numbers, shares, strict=True)]


def _of_rows(weights: RowWeights, rows: slice | HostArray) -> RowWeights:
    return replace(weights, units=weights.units[rows], repeats=weights.repeats[rows])


def _all_classes(parts: Sequence[Targets]) -> tuple[HostArray, list[HostArray]]:
    if len({(part.form, part.form == "matrix" and tuple(part.classes)) for part in parts}) > 1:
        raise InputError(
            "The partitions of y differ in form: each must hold one label a row, or lists of "
            "labels, or a 0/1 matrix with the same columns. Equally long lists of 0s and 1s are a "
            "matrix."
        )
    if parts[0].form == "matrix":
        return parts[0].classes, [np.arange(len(part.classes)) for part in parts]
    by_part = [part.classes for part in parts]
    if len({classes.dtype for classes in by_part}) == 1:
        union = read_targets(np.concatenate(by_part))
    else:  # NumPy would silently turn numbers into text.
        union = read_targets([label for classes in by_part for label in classes.tolist()])
    return union.classes, split_like(union.labels.classes, list(map(len, by_part)))


def _renumbered(targets: Targets, classes: HostArray, numbers: HostArray) -> Targets:
    labels = Labels(targets.labels.rows, numbers[targets.labels.classes], len(classes))
    return replace(targets, classes=classes, labels=labels)


def _labelled(
    read: _Read, share: tuple[HostArray, RowWeights], whole: tuple[Targets, RowWeights]
) -> Labelled:
    (numbers, weights), (targets, _) = share, whole
    renumbered = _renumbered(read.targets, targets.classes, numbers)
    return Labelled(renumbered, _of_rows(weights, read.group_of_row))


def patterns_of(targets: Targets) -> HostArray:
    """Number the rows, so that those with the same labels get the same number."""
    labels = targets.labels
    if targets.form == "single":
        return labels.classes
    flags = np.zeros((targets.n_rows, labels.n_classes // 8 + 1), np.uint8)
    bit = (1 << (labels.classes & 7)).astype(np.uint8)
    np.add.at(flags, (labels.rows, labels.classes >> 3), bit)
    return codes_of(flags.view(f"V{flags.shape[1]}")[:, 0])


def codes_of(values: HostArray) -> HostArray:
    """Number the elements, so that equal ones get the same number. NaN equals NaN here."""
    return np.asarray(np.unique(values, return_inverse=True)[1])


def group(codes: HostArray, patterns: HostArray, targets: Targets) -> Groups:
    """Group the rows that agree in both their code and their pattern of labels."""
    keys = codes * (patterns.max() + 1) + patterns
    _, first, of_row = np.unique(keys, return_index=True, return_inverse=True)
    is_first = np.zeros(len(keys), bool)
    is_first[first] = True
    number, labels = np.cumsum(is_first) - 1, targets.labels
    of_row = number[first].astype(np.min_scalar_type(len(first)))[of_row]
    shown = is_first[labels.rows]
    shown_labels = Labels(number[labels.rows[shown]], labels.classes[shown], labels.n_classes)
    shown_targets = Targets(targets.classes, shown_labels, targets.form, len(first))
    return Groups(np.flatnonzero(is_first), of_row, np.bincount(of_row), shown_targets)


def stacked(parts: Sequence[Targets]) -> Targets:
    """Put targets end to end. They must number their classes alike."""
    *starts, n_rows = itertools.accumulate((part.n_rows for part in parts), initial=0)
    rows = [part.labels.rows + start for part, start in zip(parts, starts, strict=True)]
    classes = np.concatenate([part.labels.classes for part in parts])
    labels = Labels(np.concatenate(rows), classes, parts[0].labels.n_classes)
    return Targets(parts[0].classes, labels, parts[0].form, n_rows)


def split_like(array: HostArray, lengths: Sequence[int]) -> list[HostArray]:
    """Split an array into consecutive parts of these lengths."""
    return np.split(array, np.cumsum(lengths)[:-1])
