"""A partitioned sparse matrix whose measurements are cut like the columns of a table."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.dask.tasks import Cluster, Future
from gpurules.encoding import matrices as measurements
from gpurules.encoding.features import ColumnNames
from gpurules.encoding.inputs import read_input
from gpurules.encoding.labels.partitioned import Labelled
from gpurules.encoding.options import Options
from gpurules.encoding.tables.local import TableFeatures
from gpurules.encoding.tables.partitioned import Entries, encode_table


def find_measurements(cluster: Cluster, xs: list[Future], labelled: list[Future]) -> HostArray:
    def over_parts(function: Callable[..., Any], **given: Any) -> list[Any]:
        own = partial(function, **given)
        return list(cluster.gather(cluster.map(_on_part, xs, labelled, call=own)))

    return measurements.find_measurements(over_parts)


def with_measurements(
    cluster: Cluster,
    xs: list[Future],
    labelled: list[Future],
    flags: list[Future],
    names: ColumnNames,
    columns: HostArray,
    options: Options,
) -> tuple[TableFeatures, list[Future]]:
    """The measurements' features, and each partition's `Entries` of the whole matrix."""
    dense = cluster.map(_dense, xs, columns=columns)
    own = ColumnNames(len(columns), [names[position] for position in columns.tolist()])
    table, entries = encode_table(
        cluster, dense, labelled, own, replace(options, number_columns=tuple(own.given or ()))
    )
    sizes = names.width, sum(table.sizes)
    return table, cluster.map(_joined, flags, entries, columns=columns, sizes=sizes)


def _on_part(x: Any, labelled: Labelled, call: Callable[..., Any]) -> Any:
    data: Any = read_input(x)
    with data.device.active():
        return call(data.canonical(), labelled.weights.units)


def _dense(x: Any, columns: HostArray) -> Any:
    data: Any = read_input(x)
    with data.device.active():
        return measurements.dense_columns(data, columns).source


def _joined(flags: Entries, own: Entries, columns: HostArray, sizes: tuple[int, int]) -> Entries:
    matrix = measurements.beside_flags(
        ItemMatrix(*flags, sizes[0]), columns, ItemMatrix(*own, sizes[1])
    )
    return matrix.offsets, matrix.items
