"""A Dask collection as `Parts` for the encoding driver.

The rows stay on the workers. Each partition sends an exact summary of itself, and the code that
encodes local data decides from the merged summaries, so the items do not depend on the partitions.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

from gpurules.backends.arrays.device import HOST
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.dask.engine import Pieces
from gpurules.backends.dask.shards import Piece
from gpurules.backends.dask.tasks import Cluster, Future
from gpurules.encoding.encoded import Encoded
from gpurules.encoding.features import ColumnNames, Terms
from gpurules.encoding.inputs import Layout, read_input
from gpurules.encoding.inputs.partitions import (
    ALIGN,
    Source,
    common_layout,
    count_rows,
    in_partition,
    partitions,
)
from gpurules.encoding.inputs.sparse import Sparse
from gpurules.encoding.labels.partitioned import (
    agree_on_labels,
    agree_on_quantities,
    read_partition_quantities,
)
from gpurules.encoding.labels.unlabelled import (
    labelled_rows,
    report_unlabelled,
    require_labelled_row,
)
from gpurules.encoding.labels.weights import Labelled
from gpurules.encoding.options import Options
from gpurules.encoding.placement import Workers
from gpurules.encoding.tables.assembly import TableFeatures
from gpurules.encoding.tables.partitioned import agree_on_terms, encode_table
from gpurules.encoding.training import encode_parts
from gpurules.errors import InputError


class PartitionedData:
    """Training data on a cluster. ``targets`` and ``weights`` describe it, but hold no rows."""

    def __init__(
        self, X: Any, y: Any, sample_weight: Any, class_weight: Any, is_regression: bool = False
    ) -> None:
        self.cluster = cluster = Cluster()
        self.workers: Workers = cluster
        xs, ys, ws = partitions(cluster, X, y, sample_weight)
        if is_regression:
            ys = cluster.map(read_partition_quantities, range(len(ys)), ys)
        inspected = cluster.gather(cluster.map(_inspect, range(len(xs)), xs, ys))
        layouts = {number: layout for number, (layout, _) in enumerate(inspected) if layout}
        numbers, n_unlabelled = list(layouts), sum(n_rows for _, n_rows in inspected)
        require_labelled_row(n_unlabelled, len(numbers))
        if n_unlabelled:
            kept = cluster.map(labelled_rows, xs, ys, ws)
            xs, ys, ws = (cluster.map(itemgetter(k), kept) for k in range(3))
        if not numbers:
            raise InputError("There are no rows to learn from: y is empty.")
        self.layout = common_layout(list(layouts.values()))
        self.data, ys, ws = ([futures[number] for number in numbers] for futures in (xs, ys, ws))
        if is_regression:
            agreed = agree_on_quantities(cluster, numbers, ys, ws)
        else:
            agreed = agree_on_labels(cluster, numbers, ys, ws, class_weight)
        self.targets, self.weights, self.labelled = agreed
        report_unlabelled(n_unlabelled, self.targets)

    def encode(
        self, options: Options, feature_names: Iterable[str] | None, keep_source: bool
    ) -> tuple[Encoded, Pieces]:
        """Encode the data, once. Dask then frees the partitions, unless ``keep_source`` is set."""
        cluster = self.cluster
        try:
            encoded, matrices = encode_parts(self, options, feature_names)
            futures = cluster.map(_piece, matrices, self.labelled)
            if keep_source:
                encoded = replace(encoded, source=Source(cluster, self.data))
        finally:
            self.data, self.labelled = [], []
        matrix, n_classes = encoded.matrix, self.targets.labels.n_classes
        pieces = Pieces(cluster, futures, matrix.n_items, matrix.runs, n_classes, self.weights.unit)
        return encoded, pieces

    def map(self, work: Callable[..., Any], **same: Any) -> list[Future]:
        return self.cluster.map(_on_partition, self.data, self.labelled, call=partial(work, **same))

    def encode_documents(self, options: Options) -> tuple[Terms, list[Future]]:
        return agree_on_terms(self.cluster, self.data, self.labelled, options)

    def encode_table(
        self, tables: list[Future], names: ColumnNames, options: Options
    ) -> tuple[TableFeatures, list[Future]]:
        return encode_table(self.cluster, tables, self.labelled, names, options)


def _inspect(number: int, x: Any, y: Any) -> tuple[Layout | None, int]:
    """Return a partition's layout, and the number of its rows that have no label.

    The layout is None if no row is left, since the types of an empty partition are only a guess.
    """
    n_rows, n_labels = count_rows(x), count_rows(y)
    with in_partition(number):
        if n_rows != n_labels:
            raise InputError(f"X has {n_rows} rows and y has {n_labels}. {ALIGN}")
        n_left_out = labelled_rows(x, y, None).n_left_out if n_rows else 0
        return Layout.of(read_input(x)) if n_rows > n_left_out else None, n_left_out


def _on_partition(x: Any, labelled: Labelled, call: Callable[..., Any]) -> Any:
    """Run a step on one partition. A matrix comes back to the host, so that Dask can move it."""
    data = read_input(x)
    with data.device.active():
        result = call(data.canonical() if isinstance(data, Sparse) else data, labelled.weights)
        if isinstance(result, ItemMatrix) and result.device is not HOST:
            offsets, items = map(result.device.download, (result.offsets, result.items))
            return ItemMatrix(offsets, items, result.n_items)
    return result


def _piece(matrix: ItemMatrix, labelled: Labelled) -> Piece:
    labels, units = labelled.targets.labels, labelled.weights.units
    return Piece(matrix.offsets, matrix.items, labels.rows, labels.classes, units, labels.values)
