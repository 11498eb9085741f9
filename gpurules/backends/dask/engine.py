"""An engine on rows that lie in partitions on a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HOST, Device, HostArray
from gpurules.backends.arrays.matrix import Run
from gpurules.backends.dask.backend import DaskBackend
from gpurules.backends.dask.shards import Piece, Setup, Shards, joined
from gpurules.backends.dask.tasks import Cluster, Future
from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.backends.losses import FixedPoint


@dataclass
class Pieces:
    """An item matrix with its labels and weights, as a future of a `Piece` for each partition."""

    cluster: Cluster
    futures: list[Future]
    """No piece is empty of rows. An engine empties this list, so that Dask can free them."""
    n_items: int
    runs: tuple[Run, ...]
    n_classes: int
    unit: float


@dataclass(eq=False)
class SpreadMasks:
    """A future of ``[masks, words]`` for each partition. Index it like one table, for `adopt`."""

    futures: list[Future]

    def __getitem__(self, index: tuple[int, slice]) -> tuple["SpreadMasks", int]:
        return self, index[0]


class ClusterEngine(Engine):
    """Each worker gets one shard of consecutive partitions, as samples depend on row order."""

    backend: DaskBackend

    def __init__(
        self, pieces: Pieces, backend: str, n_jobs: int | None, memory_budget: int | None
    ) -> None:
        cluster, futures, pieces.futures = pieces.cluster, pieces.futures, []
        sizes = np.array(cluster.gather(cluster.map(_size_of, futures)))
        self._n_rows, n_entries, total_units, largest_units = sizes.T
        workers = cluster.workers()
        self._shares = _even_shares(n_entries + self._n_rows, len(workers))
        placed = zip(self._shares, workers, strict=False)
        rows = [cluster.submit(joined, futures[share], on=worker) for share, worker in placed]
        agreed = (pieces.n_items, pieces.runs, pieces.n_classes)
        shards = Shards(cluster, rows, Setup(*agreed, backend, n_jobs, memory_budget))
        most_rows = max(int(self._n_rows[share].sum()) for share in self._shares)
        fixed_point = FixedPoint(pieces.unit, int(total_units.sum()), int(largest_units.max()))
        super().__init__(DaskBackend(shards, most_rows, int(n_entries.sum())), fixed_point)
        self._gifts: dict[SpreadMasks, int] = {}

    def adopt(self, mask: tuple[SpreadMasks, int], holder: Device) -> Rows:
        (masks, line), shards, n_rows = mask, self.backend.shards, self._n_rows
        if masks not in self._gifts:
            self._gifts[masks] = shards.give(
                [
                    shards.cluster.submit(
                        _joined_masks, masks.futures[share], n_rows[share].tolist()
                    )
                    for share in self._shares
                ]
            )
        return super().adopt((self._gifts[masks], line), holder)


def _size_of(piece: Piece) -> tuple[int, int, int, int]:
    units = piece.units
    return len(units), len(piece.items), int(units.sum(dtype=np.int64)), int(units.max())


def _even_shares(loads: HostArray, n_shares: int) -> list[slice]:
    """Group partitions into at most ``n_shares`` even shares. Each goes where its middle falls."""
    share = ((np.cumsum(loads) - loads / 2) * n_shares / loads.sum()).astype(np.int64)
    bounds = np.flatnonzero(np.diff(share, prepend=-1, append=n_shares)).tolist()
    return list(map(slice, bounds, bounds[1:]))


def _joined_masks(tables: Sequence[HostArray], n_rows: Sequence[int]) -> HostArray:
    def line(number: int) -> HostArray:
        flags = [bits.unpack(HOST, t[number], n) for t, n in zip(tables, n_rows, strict=True)]
        return np.asarray(bits.pack(HOST, np.concatenate(flags)))

    return np.array([line(number) for number in range(len(tables[0]))])
