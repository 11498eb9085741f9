"""Opens Dask collections as futures of their partitions, and checks that these agree."""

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
    """Partitions that are already futures on the cluster. They may hold any kind of input."""

    futures: list[Future]
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def to_delayed(self) -> list[Future]:
        """Give up the futures, so that Dask can free the partitions once they are encoded."""
        futures, self.futures = self.futures, []
        return futures


@dataclass(frozen=True)
class Source:
    """The partitions of a fit's ``X``, kept so that given rules can be tested on them."""

    cluster: Cluster
    futures: list[Future]


def partitions(cluster: Cluster, X: Any, y: Any, sample_weight: Any) -> list[list[Any]]:
    """Return a future for each partition of ``X``, of ``y`` and of ``sample_weight``.

    A weight that is None or a single number is repeated for each partition.
    """
    given = {"X": X, "y": y}
    if is_partitioned(sample_weight) or np.ndim(sample_weight):
        given["sample_weight"] = sample_weight
    for name, collection in given.items():
        if not is_partitioned(collection):
            raise InputError(
                f"X is a Dask collection, so {name} must be one too, with the same partitions, "
                f"not a {type(collection).__name__}."
            )
    futures = _computed(cluster, {name: whole_rows(data) for name, data in given.items()})
    n_partitions = len(futures["X"])
    for name, parts in futures.items():
        if len(parts) != n_partitions:
            raise InputError(
                f"X has {n_partitions} partitions, but {name} has {len(parts)}. {ALIGN}"
            )
    return [
        futures["X"],
        futures["y"],
        futures.get("sample_weight", [sample_weight] * n_partitions),
    ]


def whole_rows(collection: Any) -> Any:
    """Rechunk an array so that each block holds whole rows."""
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
    """Read a partition as a `Table` on the host, which is where summaries are merged."""
    data = read_input(x)
    assert isinstance(data, Table)
    return data if data.device is HOST else Table(HOST, on_host(x))


@contextmanager
def in_partition(number: int) -> Iterator[None]:
    """Name the partition in any `InputError`, since its rows count from the partition's start."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None


def _computed(cluster: Cluster, collections: dict[str, Any]) -> dict[str, list[Future]]:
    """Compute the frames together, and the arrays together, so that shuffles keep them aligned."""
    futures = {
        name: data.to_delayed() for name, data in collections.items() if type(data) is Blocks
    }
    for is_frame in (True, False):
        names = [
            name
            for name, data in collections.items()
            if name not in futures and hasattr(data, "divisions") == is_frame
        ]
        persisted = cluster.client.persist([collections[name] for name in names]) if names else []
        for name, data in zip(names, persisted, strict=True):
            delayed = data.to_delayed(optimize_graph=False)
            futures[name] = cluster.client.compute(list(getattr(delayed, "flat", delayed)))
    return futures
