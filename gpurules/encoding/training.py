"""The driver that turns training data of any kind into the item matrix.

`encode_parts` takes every decision, for data in any number of `Parts`. Data on this machine is a
single part, and `partitioned` supplies the parts of a Dask collection.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import attrgetter
from typing import Any, Protocol

import numpy as np

from gpurules.backends.arrays.device import HOST
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.encoding import matrices, order
from gpurules.encoding.encoded import Encoded
from gpurules.encoding.features import ColumnNames, Feature, Flags, Terms, runs_of
from gpurules.encoding.inputs import Layout, Table, read_input, require_distinct
from gpurules.encoding.inputs.sparse import Sparse
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.labels.weights import Labelled, RowWeights
from gpurules.encoding.options import Options
from gpurules.encoding.placement import Site, Workers
from gpurules.encoding.tables.assembly import TableFeatures
from gpurules.encoding.tables.local import encode_table
from gpurules.encoding.text.selection import encode_texts
from gpurules.errors import InputError

__all__ = ["Encoded", "Options", "Parts", "encode", "encode_parts"]


class Parts(Protocol):
    """Training rows in consecutive parts.

    Each list here, and each that a method returns, has an element for each part. On a cluster the
    elements are futures.
    """

    workers: Workers
    layout: Layout
    targets: Targets
    data: list[Any]
    labelled: list[Any]
    """The `Labelled` of each part."""

    def map(self, work: Callable[..., Any], **same: Any) -> list[Any]:
        """Call ``work`` with each part's `Table` or canonical `Sparse`, and its `RowWeights`."""

    def encode_documents(self, options: Options) -> tuple[Terms, list[Any]]:
        """Return the vocabulary of all the documents, and each part's `ItemMatrix`."""

    def encode_table(
        self, tables: list[Any], names: ColumnNames, options: Options
    ) -> tuple[TableFeatures, list[Any]]:
        """Return the features of a table with these parts' rows, and each part's matrix."""


def encode(
    X: Any,
    targets: Targets,
    weights: RowWeights,
    options: Options,
    feature_names: Iterable[str] | None = None,
) -> Encoded:
    """Encode data on this machine. Rows of weight 0 stay in the matrix, but decide nothing."""
    data = read_input(X)
    if data.n_rows != targets.n_rows:
        raise InputError(
            f"X and y have different lengths: X has {data.n_rows} rows and y has {targets.n_rows}."
        )
    layout = Layout.of(data)
    names_columns = options.text_columns or options.number_columns
    if isinstance(data, Table) and not names_columns and (sparse := data.as_sparse()):
        data, layout = sparse, layout._replace(kind="sparse")
    with data.device.active():
        data = data.canonical() if isinstance(data, Sparse) else data
        part = _SinglePart(data, layout, Labelled(targets, weights))
        encoded, (matrix,) = encode_parts(part, options, feature_names)
    return replace(encoded, matrix=matrix)


def encode_parts(
    parts: Parts, options: Options, feature_names: Iterable[str] | None
) -> tuple[Encoded, list[Any]]:
    """Return an `Encoded` whose matrix has no rows, and the `ItemMatrix` of each part."""
    names = _column_names(parts, options, feature_names)
    features: list[Feature]
    table = TableFeatures()
    if names is None:
        terms, part_matrices = parts.encode_documents(options)
        features = [terms]
    elif part_matrices := _as_flags(parts, names, options):
        flags = Flags(names)
        if parts.layout.kind == "sparse" and options.finds_measurements:
            flags, table, part_matrices = _with_measurements(parts, names, part_matrices, options)
        if options.orders_columns:
            flags, part_matrices = _in_content_order(parts, flags, part_matrices)
        features = [flags, *table.kept]
    else:
        table, part_matrices = parts.encode_table(parts.data, names, options)
        features = list(table.kept)
    n_items = sum(feature.n_items for feature in features)
    no_rows = ItemMatrix(np.zeros(1, np.int64), np.zeros(0, np.int32), n_items, runs_of(features))
    columns = names, parts.layout.names, table.types, table.ignored, table.notations
    return Encoded(no_rows, features, options.text.tokeniser, *columns), part_matrices


def _as_flags(parts: Parts, names: ColumnNames, options: Options) -> list[Any]:
    """Return each part's matrix if all the columns are flags, and otherwise an empty list."""
    if parts.layout.kind == "table" and not options.may_be_presence:
        return []
    flags = parts.map(matrices.encode_flags, names=names)
    return flags if all(parts.workers.gather(parts.workers.map(bool, flags))) else []


def _with_measurements(
    parts: Parts, names: ColumnNames, flags: list[Any], options: Options
) -> tuple[Flags, TableFeatures, list[Any]]:
    """Take the measurements out of a sparse matrix, and bin them like the columns of a table."""
    workers = parts.workers
    columns = matrices.find_measurements(
        lambda work, **same: workers.gather(parts.map(work, **same))
    )
    if not len(columns):
        return Flags(names), TableFeatures(), flags
    measured_names = tuple(names[position] for position in columns.tolist())
    table, measured = parts.encode_table(
        parts.map(lambda matrix, _: matrix.dense_columns(columns)),
        ColumnNames(len(columns), measured_names),
        replace(options, number_columns=measured_names),
    )
    rest = Flags(names, columns.tolist())
    runs = runs_of([rest, *table.kept])
    joined = workers.map(matrices.beside_flags, flags, measured, columns=columns, runs=runs)
    return rest, table, joined


def _in_content_order(
    parts: Parts, flags: Flags, part_matrices: list[Any]
) -> tuple[Flags, list[Any]]:
    """Number the flags by what their columns hold, unless the matrix is too large to copy."""
    workers = parts.workers
    n_entries = sum(workers.gather(workers.map(attrgetter("n_entries"), part_matrices)))
    if max(n_entries, flags.n_items) > order.MOST_ENTRIES:
        return flags, part_matrices
    keys = workers.gather(workers.map(order.flag_keys, part_matrices, parts.labelled))
    flags = order.sorted_flags(flags, np.sum(keys, axis=0))
    return flags, workers.map(order.renumbered, part_matrices, item_at=flags.item_at)


class _SinglePart:
    """Data on this machine, as `Parts`."""

    def __init__(self, data: Any, layout: Layout, labelled: Labelled) -> None:
        self.workers: Workers = Site()
        self.layout, self.data, self.labelled = layout, [data], [labelled]
        self.targets, self._weights = labelled

    def map(self, work: Callable[..., Any], **same: Any) -> list[Any]:
        return [work(self.data[0], self._weights, **same)]

    def encode_documents(self, options: Options) -> tuple[Terms, list[Any]]:
        repeats = self._weights.repeats
        vocabulary, matrix = encode_texts(self.data[0], repeats, options.text, options.hardware)
        return Terms(vocabulary), [matrix]

    def encode_table(
        self, tables: list[Any], names: ColumnNames, options: Options
    ) -> tuple[TableFeatures, list[Any]]:
        table = tables[0] if isinstance(tables[0], Table) else Table(HOST, tables[0])
        return encode_table(table, names, self.labelled[0], options)


def _column_names(
    parts: Parts, options: Options, feature_names: Iterable[str] | None
) -> ColumnNames | None:
    """Name the columns, and check every name that the user gave. Documents have none."""
    layout = parts.layout
    named = {"text_columns": options.text_columns, "number_columns": options.number_columns}
    for parameter in named:
        if named[parameter] and layout.kind != "table":
            raise InputError(f"{parameter} names columns of a table, but X is no table.")
    if layout.kind == "documents":
        if feature_names is not None:
            raise InputError("feature_names cannot be used with documents: terms name themselves.")
        return None
    if layout.width == 0:
        raise InputError(
            f"X has 0 feature(s) (shape=({parts.targets.n_rows}, 0)) while a minimum of 1 is "
            "required."
        )
    given = layout.names if feature_names is None else _checked_names(feature_names, layout)
    names = ColumnNames(layout.width, given)
    for parameter in named:
        for name in named[parameter]:
            if names.position(name) is None:
                raise InputError(f"{parameter} names {name!r}, but there is no such column.")
    return names


def _checked_names(feature_names: Iterable[str], layout: Layout) -> list[str]:
    if isinstance(feature_names, str) or not isinstance(feature_names, Iterable):
        raise InputError(f"feature_names must be a list of strings, not {feature_names!r}.")
    names = list(feature_names)
    if len(names) != layout.width:
        raise InputError(f"feature_names has {len(names)} names, but X has {layout.width} columns.")
    if not all(isinstance(name, str) for name in names):
        raise InputError("feature_names must hold only strings.")
    require_distinct("feature_names", names)
    if layout.names is not None and names != layout.names:
        raise InputError("feature_names differs from the table's own names. Rename its columns.")
    return [str(name) for name in names]
