"""The classes and the fixed-point weights, agreed over all partitions."""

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


class _Summary(NamedTuple):
    """Of the groups of rows with one weight and the same labels."""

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
    """The whole's targets and weights, without their rows, and a `Labelled` for each partition."""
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
    """`agree_on_labels` for a regression. One worker sees all the distinct targets."""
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
    own = group(codes_of(given), patterns_of(targets), targets)
    return _Read(targets, own.of_row, _Summary(own.targets, given[own.first], own.copies))


def _agree(summaries: Sequence[_Summary], class_weight: Any) -> list[Any]:
    """The whole, and then for each partition its classes' numbers and its groups' weights."""
    parts, given, copies = zip(*summaries, strict=True)
    classes, numbers = _all_classes(parts)
    merged = stacked(list(map(_renumbered, parts, [classes] * len(parts), numbers)))
    none, all_copies = np.zeros(0, np.int64), np.concatenate(copies)
    whole = Targets(classes, Labels(none, none, len(classes)), merged.form, int(all_copies.sum()))
    doubt_about(require_labels(whole))  # an identifier is refused before it goes to the client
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
    own = [part.classes for part in parts]
    if len({classes.dtype for classes in own}) == 1:
        union = read_targets(np.concatenate(own))
    else:  # NumPy would turn numbers into text without a word
        union = read_targets([label for classes in own for label in classes.tolist()])
    return union.classes, split_like(union.labels.classes, list(map(len, own)))


def _renumbered(targets: Targets, classes: HostArray, numbers: HostArray) -> Targets:
    labels = Labels(targets.labels.rows, numbers[targets.labels.classes], len(classes))
    return replace(targets, classes=classes, labels=labels)


def _labelled(
    read: _Read, share: tuple[HostArray, RowWeights], whole: tuple[Targets, RowWeights]
) -> Labelled:
    (numbers, weights), (targets, _) = share, whole
    own = _renumbered(read.targets, targets.classes, numbers)
    return Labelled(own, _of_rows(weights, read.group_of_row))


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
