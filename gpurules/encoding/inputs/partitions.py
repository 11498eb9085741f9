"""Dask collections as futures of their partitions, and what those partitions hold."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HOST
from gpurules.backends.dask.tasks import Cluster, Future
from gpurules.encoding.inputs import Layout, Table, read_input
from gpurules.encoding.inputs.cells import is_partitioned, on_host
from gpurules.errors import InputError

ALIGN = "Take them from one Dask DataFrame, or give them the chunks of X."


@dataclass
class Blocks:
    """Partitions that are futures already, of any kind of data that a fit takes."""

    futures: list[Future]
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def to_delayed(self) -> list[Future]:
        """Hand them over, so that Dask can free them once they are encoded."""
        futures, self.futures = self.futures, []
        return futures


@dataclass(frozen=True)
class Source:
    """The partitions that a fit learns from."""

    cluster: Cluster
    futures: list[Future]


def partitions(cluster: Cluster, X: Any, y: Any, sample_weight: Any) -> list[list[Any]]:
    """For each of the three, a future a partition. One weight for all rows is repeated."""
    given = {"X": X, "y": y}
    if is_partitioned(sample_weight) or np.ndim(sample_weight):
        given["sample_weight"] = sample_weight
    for name, collection in given.items():
        if not is_partitioned(collection):
            raise InputError(
                f"X is a Dask collection, so {name} must be one too, with the same partitions, "
                f"not a {type(collection).__name__}."
            )
    futures = _computed(cluster, {name: whole_rows(own) for name, own in given.items()})
    n_partitions = len(futures["X"])
    for name, own in futures.items():
        if len(own) != n_partitions:
            raise InputError(f"X has {n_partitions} partitions, but {name} has {len(own)}. {ALIGN}")
    return [
        futures["X"],
        futures["y"],
        futures.get("sample_weight", [sample_weight] * n_partitions),
    ]


def whole_rows(collection: Any) -> Any:
    """An array whose blocks are not cut between columns."""
    if len(numblocks := getattr(collection, "numblocks", ())) > 2:
        raise InputError(f"Expected a 1D or 2D array, but it has shape {collection.shape}.")
    return collection.rechunk({1: -1}) if numblocks[1:] > (1,) else collection


def count_rows(partition: Any) -> int:
    return int(partition.shape[0]) if hasattr(partition, "shape") else len(partition)


def common_layout(layouts: Sequence[Layout]) -> Layout:
    for layout in layouts:
        if layout != layouts[0]:
            one, other = (
                f"{kind} ({names or width} columns)" for kind, width, names in (layouts[0], layout)
            )
            raise InputError(f"The partitions of X differ: one holds {one}, and another {other}.")
    return layouts[0]


def table_of(x: Any) -> Table:
    """On the host, where summaries are merged."""
    data = read_input(x)
    assert isinstance(data, Table)
    return data if data.device is HOST else Table(HOST, on_host(x))


@contextmanager
def in_partition(number: int) -> Iterator[None]:
    """Say where an error is, since its rows are counted from the partition's first."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None


def _computed(cluster: Cluster, collections: dict[str, Any]) -> dict[str, list[Future]]:
    """Collections of a kind are computed as one, so that a shuffle orders their rows alike."""
    futures = {name: own.to_delayed() for name, own in collections.items() if type(own) is Blocks}
    for is_frame in (True, False):
        names = [
            name
            for name, own in collections.items()
            if name not in futures and hasattr(own, "divisions") == is_frame
        ]
        persisted = cluster.client.persist([collections[name] for name in names]) if names else []
        for name, own in zip(names, persisted, strict=True):
            delayed = own.to_delayed(optimize_graph=False)
            futures[name] = cluster.client.compute(list(getattr(delayed, "flat", delayed)))
    return futures
