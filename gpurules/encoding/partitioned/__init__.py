"""Dask collections to items. Rows stay on the workers, which merge exact summaries of them.

Nothing here decides what the single-machine encoder decides: it is given the summaries.
"""

from collections.abc import Iterable
from operator import itemgetter
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Run
from gpurules.backends.dask.engine import Pieces
from gpurules.backends.dask.shards import Piece
from gpurules.backends.dask.tasks import Cluster, Future
from gpurules.encoding import order
from gpurules.encoding.encoded import Encoded
from gpurules.encoding.features import ColumnNames, Feature, Flags
from gpurules.encoding.inputs import partitions as collection
from gpurules.encoding.inputs import read_input
from gpurules.encoding.inputs.partitions import Look, Source
from gpurules.encoding.inputs.sparse import Sparse
from gpurules.encoding.labels.partitioned import (
    Labelled,
    agree_on_labels,
    agree_on_quantities,
    read_partition_quantities,
)
from gpurules.encoding.labels.unlabelled import labelled_rows, report_unlabelled, require_some_label
from gpurules.encoding.matrices import encode_binary, encode_sparse, shifted
from gpurules.encoding.options import Options
from gpurules.encoding.partitioned.measurements import find_measurements, with_measurements
from gpurules.encoding.tables.partitioned import Entries, agree_on_terms, encode_table
from gpurules.encoding.training import (
    column_names,
    require_columns,
    require_no_names,
    require_table,
)
from gpurules.errors import InputError


class PartitionedData:
    """Training data on a cluster. ``targets`` and ``weights`` describe it, and hold no rows."""

    def __init__(
        self, X: Any, y: Any, sample_weight: Any, class_weight: Any, is_regression: bool = False
    ) -> None:
        self.cluster = cluster = Cluster()
        xs, ys, ws = collection.partitions(cluster, X, y, sample_weight)
        if is_regression:
            ys = cluster.map(read_partition_quantities, range(len(ys)), ys)
        looks, unlabelled = zip(
            *cluster.gather(cluster.map(_look, range(len(xs)), xs, ys)), strict=True
        )
        numbers = [number for number, look in enumerate(looks) if look]
        require_some_label(sum(unlabelled), len(numbers))
        if any(unlabelled):
            kept = cluster.map(labelled_rows, xs, ys, ws)
            xs, ys, ws = (cluster.map(itemgetter(k), kept) for k in range(3))
        if not numbers:
            raise InputError("There are no rows to learn from: y is empty.")
        self._look = collection.common_look([looks[number] for number in numbers])
        self._xs, ys, ws = ([futures[number] for number in numbers] for futures in (xs, ys, ws))
        if is_regression:
            agreed = agree_on_quantities(cluster, numbers, ys, ws)
        else:
            agreed = agree_on_labels(cluster, numbers, ys, ws, class_weight)
        self.targets, self.weights, self._labelled = agreed
        report_unlabelled(sum(unlabelled), self.targets)

    def encode(
        self, options: Options, feature_names: Iterable[str] | None, keep_source: bool
    ) -> tuple[Encoded, Pieces]:
        """It can be called once. Dask then frees the partitions, unless they are to be kept."""
        cluster, xs, labelled, look = self.cluster, self._xs, self._labelled, self._look
        del self._xs, self._labelled
        features: list[Feature]
        described: tuple[Any, ...] = ()
        runs: tuple[Run, ...] = ()
        require_table(options, look.kind == "table")
        if look.kind == "documents":
            require_no_names(feature_names)
            terms, entries = agree_on_terms(cluster, xs, labelled, options)
            features = [terms]
        else:
            names = column_names(self.targets.n_rows, look.width, look.names, feature_names)
            require_columns(options, names)
            features, described = [Flags(names)], (names, look.names)
            if not (entries := self._as_flags(xs, labelled, options)):
                table, entries = encode_table(cluster, xs, labelled, names, options)
                features, runs = list(table.kept), table.runs
                described += (table.types, table.ignored, table.notations)
            elif look.kind == "sparse" and len(at := find_measurements(cluster, xs, labelled)):
                table, entries = with_measurements(
                    cluster, xs, labelled, entries, names, at, options
                )
                features = [Flags(names, at.tolist()), *table.kept]
                runs = shifted(table.runs, features[0].n_items)
                described += (table.types, table.ignored, table.notations)
        n_items = sum(feature.n_items for feature in features)
        if options.orders_columns and look.kind != "documents":
            n_entries = sum(cluster.gather(cluster.map(_n_entries, entries)))
            if flags := order.sortable_flags(features, n_entries):
                keys = cluster.gather(cluster.map(_flag_keys, entries, labelled, n_items=n_items))
                features[0] = flags = order.sorted_flags(flags, np.sum(keys, axis=0))
                entries = cluster.map(_renumbered, entries, n_items=n_items, item_at=flags.item_at)
        no_rows = ItemMatrix(np.zeros(1, np.int64), np.zeros(0, np.int32), n_items, runs)
        source = Source(cluster, xs) if keep_source else None
        encoded = Encoded(no_rows, features, options.text.tokeniser, *described, source=source)  # type: ignore[misc]
        futures = cluster.map(_piece, entries, labelled)
        agreed = (n_items, runs, self.targets.labels.n_classes, self.weights.unit)
        return encoded, Pieces(cluster, futures, *agreed)

    def _as_flags(self, xs: list[Future], labelled: list[Future], options: Options) -> list[Future]:
        """Each partition's `Entries` if all columns only say what is present, or else none."""
        if self._look.kind == "table" and not options.may_be_presence:
            return []
        names = ColumnNames(self._look.width, self._look.names)
        entries = self.cluster.map(_flags, xs, labelled, names=names)
        return entries if all(self.cluster.gather(self.cluster.map(bool, entries))) else []


def _look(number: int, x: Any, y: Any) -> tuple[Look | None, int]:
    """With the number of rows without a label. An empty partition's types are only a guess."""
    n_rows, n_labels = collection.length_of(x), collection.length_of(y)
    with collection.in_partition(number):
        if n_rows != n_labels:
            raise InputError(f"X has {n_rows} rows and y has {n_labels}. {collection.ALIGN}")
        n_left_out = labelled_rows(x, y, None).n_left_out if n_rows else 0
        return collection.look_at(x) if n_rows > n_left_out else None, n_left_out


def _flags(x: Any, labelled: Labelled, names: ColumnNames) -> Entries | None:
    data: Any = read_input(x)
    with data.device.active():
        is_sparse = isinstance(data, Sparse)
        matrix = encode_sparse(data) if is_sparse else encode_binary(data, names, labelled.weights)
    if matrix is None:
        return None
    return HOST.receive(matrix.offsets, matrix.device), HOST.receive(matrix.items, matrix.device)


def _n_entries(entries: Entries) -> int:
    return len(entries[1])


def _flag_keys(entries: Entries, labelled: Labelled, n_items: int) -> HostArray:
    matrix = ItemMatrix(*entries, n_items)
    return order.flag_keys(matrix, labelled.targets.labels, labelled.weights.units)


def _renumbered(entries: Entries, n_items: int, item_at: HostArray) -> Entries:
    matrix = order.renumbered(ItemMatrix(*entries, n_items), item_at)
    return matrix.offsets, matrix.items


def _piece(entries: Entries, labelled: Labelled) -> Piece:
    labels = labelled.targets.labels
    return Piece(*entries, labels.rows, labels.classes, labelled.weights.units, labels.values)
