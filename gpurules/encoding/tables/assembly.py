"""The encoded columns of a table, put side by side in one item matrix.

A column's *block* holds its items in the rows of one part, numbered from 0. It is an array with
each row's item or, for a text column, an `ItemMatrix`.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from gpurules.backends.arrays.dense import ByteMatrix
from gpurules.backends.arrays.device import HOST, Device, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Run
from gpurules.encoding import order
from gpurules.encoding.features import ColumnNames, RunFeature, Terms, runs_of
from gpurules.encoding.inputs.sparse import row_blocks
from gpurules.encoding.labels.weights import Labelled
from gpurules.encoding.options import Options
from gpurules.encoding.placement import Workers
from gpurules.encoding.tables.summary import numbered
from gpurules.rules.schema import ColumnType, Notation

Outcome: TypeAlias = RunFeature | Terms | str
"""A column's feature, or the reason why the column is ignored."""
Bundle: TypeAlias = dict[int, Any]
"""The blocks of several columns in one part, by the columns' positions."""

CONSTANT = "it does not tell rows apart"


@dataclass
class TableFeatures:
    """The features of a table's columns, and the reason why any of the columns are ignored."""

    kept: list[RunFeature | Terms] = field(default_factory=list)
    types: dict[str, ColumnType] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)
    notations: dict[str, Notation] = field(default_factory=dict)

    def add(self, name: str, feature: Outcome) -> bool:
        """Record what a column has become, and return whether it has any items."""
        if isinstance(feature, str):
            self.ignored[name] = feature
            return False
        self.types[name] = "text" if isinstance(feature, Terms) else feature.column.type
        if isinstance(feature, RunFeature):
            self.notations[name] = feature.column.notation
            if feature.n_items < 2:
                self.ignored[name] = CONSTANT
                return False
        self.kept.append(feature)
        return True

    def sort(self, keys: HostArray, names: ColumnNames) -> list[int]:
        """Put the features in the order of their `order.column_keys`, and return that order."""
        kept = [f.column.name if isinstance(f, RunFeature) else f.column or "" for f in self.kept]
        places: list[int] = order.by_key(keys, kept if names.given else None).tolist()
        self.kept = [self.kept[place] for place in places]
        return places


def assemble_table(
    workers: Workers,
    labelled: list[Any],
    outcomes: Mapping[int, Outcome],
    bundles: Sequence[list[Any]],
    names: ColumnNames,
    options: Options,
    device: Device = HOST,
    n_jobs: int = 1,
) -> tuple[TableFeatures, list[Any]]:
    """Return the features of a table, and each part's `ItemMatrix`.

    Each of the ``bundles`` is a list with a `Bundle` for each part.
    """
    features = TableFeatures()
    kept = [at for at in range(names.width) if features.add(names[at], outcomes[at])]
    if options.orders_columns:
        keys = workers.map(_keys, labelled, *bundles, kept=kept, device=device, n_jobs=n_jobs)
        kept = [kept[place] for place in features.sort(np.sum(workers.gather(keys), axis=0), names)]
    sizes, runs = [feature.n_items for feature in features.kept], runs_of(features.kept)

    def matrix_of(part: Labelled, *part_bundles: Bundle) -> ItemMatrix:
        return side_by_side(device, part.targets.n_rows, _blocks(part_bundles, kept), sizes, runs)

    return features, workers.map(matrix_of, labelled, *bundles)


def _keys(
    part: Labelled, *bundles: Bundle, kept: list[int], device: Device, n_jobs: int
) -> HostArray:
    blocks = _blocks(bundles, kept)
    return order.column_keys(device, blocks, part.targets.labels, part.weights.units, n_jobs)


def _blocks(bundles: Sequence[Bundle], positions: list[int]) -> list[Any]:
    by_position = {position: block for bundle in bundles for position, block in bundle.items()}
    return [by_position[position] for position in positions]


def side_by_side(
    device: Device, n_rows: int, blocks: Sequence[Any], sizes: Sequence[int], runs: tuple[Run, ...]
) -> ItemMatrix:
    """Join blocks into a matrix, which is on a GPU if any block is.

    The block of a text column may be on any device. The others must be on ``device``.
    """
    xp = device.xp
    if len(runs) < len(blocks):
        return joined_lists(device, n_rows, blocks, sizes, runs)
    if 0 < max(sizes, default=0) <= ByteMatrix.WIDEST_RUN:
        cells = xp.stack([xp.astype(block, xp.uint8, copy=False) for block in blocks])
        return ByteMatrix(cells, runs, device)
    items = device.zeros((n_rows, len(runs)), xp.int32)
    for position, (block, run) in enumerate(zip(blocks, runs, strict=True)):
        items[:, position] = xp.astype(block, xp.int32) + run.start
    offsets = device.arange(n_rows + 1) * len(runs)
    return ItemMatrix(offsets, xp.reshape(items, (-1,)), sum(sizes), runs, device)


def joined_lists(
    holder: Device, n_rows: int, blocks: Sequence[Any], sizes: Sequence[int], runs: tuple[Run, ...]
) -> ItemMatrix:
    """Join blocks of which some are matrices. ``holder`` is the device that has the others."""
    matrices = [block for block in blocks if isinstance(block, ItemMatrix)]
    device = next((d for d in (holder, *(m.device for m in matrices)) if d is not HOST), HOST)
    xp = device.xp
    with device.active():
        lists = {id(m): device.receive(m.offsets, m.device) for m in matrices}
        offsets = sum(lists.values(), device.arange(n_rows + 1) * (len(blocks) - len(matrices)))
        n_entries = n_rows * (len(blocks) - len(matrices)) + sum(m.n_entries for m in matrices)
        items, filled = device.zeros(n_entries, xp.int32), offsets[:-1]
        for block, start in zip(blocks, itertools.accumulate(sizes, initial=0), strict=False):
            if not isinstance(block, ItemMatrix):
                added = xp.astype(device.receive(block, holder), xp.int32)
                device.scatter(items, filled, added + start)
                filled = filled + 1
                continue
            block_offsets = lists[id(block)]
            for rows, entries in row_blocks(device, block_offsets, block.n_entries):
                size, starts = entries.stop - entries.start, block_offsets[rows] - entries.start
                shift = xp.take(filled[rows] - starts, numbered(device, starts, size))
                added = device.receive(block.items[entries], block.device)
                device.scatter(items, shift + device.arange(size), added + start)
            filled = filled + (block_offsets[1:] - block_offsets[:-1])
    return ItemMatrix(offsets, items, sum(sizes), runs, device)
