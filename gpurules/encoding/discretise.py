"""The two LUCS-KDD ways to cut a numeric column into a few intervals."""

import itertools
from typing import NamedTuple

import numpy as np

from gpurules.backends.device import Array, Device, HostArray
from gpurules.backends.matrix import Labels
from gpurules.encoding.sparse import holds
from gpurules.encoding.thresholds import shortest_near

_N_CELLS = 100
_SLACK = 0.001
"""How far a cut may move in order to be short, as a share of an interval's width."""


class _Division(NamedTuple):
    first_cell: int
    label: int
    counts: HostArray


def equal_width_cuts(device: Device, finite: Array, n_divisions: int) -> list[float]:
    return _even_cuts(*_extent(device, finite), n_divisions)


def class_aware_cuts(
    device: Device, values: Array, ticks: Array, labels: Labels, n_divisions: int
) -> list[float]:
    """Cut where the dominant class changes. Rows without a finite value must have 0 ticks."""
    xp = device.xp
    edges = _cell_edges(device, values[ticks > 0])
    if not edges:
        return []
    cell = xp.astype(xp.searchsorted(device.upload(np.array(edges)), values), xp.int64)
    rows, classes = device.upload(labels.rows), device.upload(labels.classes)
    counts = device.zeros((len(edges) + 1) * labels.n_classes, xp.int64)
    device.scatter_add(
        counts, xp.take(cell, rows) * labels.n_classes + classes, xp.take(ticks, rows)
    )
    divisions = _divisions(device.download(counts).reshape(-1, labels.n_classes), n_divisions)
    return [edges[division.first_cell - 1] for division in divisions[1:]]


def _extent(device: Device, finite: Array) -> tuple[float, float]:
    if finite.shape[0] == 0:
        return 0.0, 0.0
    low, high = device.download(device.xp.stack([device.xp.min(finite), device.xp.max(finite)]))
    return float(low), float(high)


def _even_cuts(low: float, high: float, n_parts: int) -> list[float]:
    width = high / n_parts - low / n_parts
    exact = (low * (1 - k / n_parts) + high * (k / n_parts) for k in range(1, n_parts))
    cuts = {shortest_near(cut, width * _SLACK) for cut in exact}
    return sorted(cut for cut in cuts if low <= cut < high)


def _cell_edges(device: Device, finite: Array) -> list[float]:
    low, high = _extent(device, finite)
    if high - low < _N_CELLS and holds(device, device.xp.all(finite == device.xp.floor(finite))):
        return sorted({low + k + 0.5 for k in range(int(high - low))})
    return _even_cuts(low, high, _N_CELLS)


def _divisions(counts: HostArray, limit: int) -> list[_Division]:
    """Join cells, given as class counts, into at most ``limit`` divisions."""
    labels = _dominant_classes(counts)
    divisions = _join_alike([_Division(k, labels[k], counts[k]) for k in range(len(counts))])
    while len(divisions) > limit:
        unions = [left.counts + right.counts for left, right in itertools.pairwise(divisions)]
        best = int(np.argmax([union.max() / union.sum() for union in unions]))
        joined = _Division(divisions[best].first_cell, int(unions[best].argmax()), unions[best])
        divisions = _join_alike([*divisions[:best], joined, *divisions[best + 2 :]])
    return divisions


def _dominant_classes(counts: HostArray) -> list[int]:
    """An empty or tied cell takes the class of the nearest clear one, the upper if in doubt."""
    most = counts.max(axis=1, keepdims=True)
    clear = np.flatnonzero(((counts == most).sum(axis=1) == 1) & (most[:, 0] > 0))[::-1]
    if len(clear) == 0:
        return [0] * len(counts)
    nearest = clear[np.abs(np.arange(len(counts))[:, None] - clear).argmin(axis=1)]
    return [int(label) for label in counts.argmax(axis=1)[nearest]]


def _join_alike(divisions: list[_Division]) -> list[_Division]:
    groups = (list(group) for _, group in itertools.groupby(divisions, lambda d: d.label))
    return [group[0]._replace(counts=np.sum([d.counts for d in group], axis=0)) for group in groups]
