"""A table to items, column by column."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpurules.backends.arrays.dense import ByteMatrix
from gpurules.backends.arrays.device import HOST, Device, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Run
from gpurules.backends.arrays.threads import in_threads, thread_count
from gpurules.encoding import order, placement
from gpurules.encoding.encoded import Encoded
from gpurules.encoding.features import ColumnNames, RunFeature, Terms
from gpurules.encoding.inputs import Documents, Table, as_documents
from gpurules.encoding.inputs.cells import Cells, Numbers
from gpurules.encoding.inputs.sparse import row_blocks
from gpurules.encoding.inputs.uploads import Place, where_best
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.labels.weights import RowWeights
from gpurules.encoding.options import Options
from gpurules.encoding.tables.column_encoder import ColumnEncoder, Context
from gpurules.encoding.tables.summary import numbered
from gpurules.encoding.text.selection import encode_texts
from gpurules.rules.schema import Column, ColumnType, Notation

CONSTANT = "it does not tell rows apart"
CHARACTERS_A_CELL = 4
"""For `placement.pay_for`: a table of so many cells has Numba loaded for counting in any case."""
CELLS_A_BATCH, GPU_CELLS_A_BATCH = 2**19, 2**25
"""Short columns are binned together: on the host, as many as stay in the processor's cache."""
MOST_COLUMNS_A_BATCH = 512
"""The weights of all their cells are one running sum, which must fit an int64."""
GPU_BYTES_A_CELL = 160
"""While a batch is sorted and weighed, for each label that a row has."""
THREADS_FROM_CELLS = 2**19
CELLS_AT_ONCE, COLUMNS_A_THREAD = 2**28, 8
"""A thread needs about 30 bytes a row, so beyond so many cells only some columns are worked on."""


@dataclass
class TableFeatures:
    """What the columns have become so far."""

    kept: list[RunFeature | Terms] = field(default_factory=list)
    types: dict[str, ColumnType] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)
    notations: dict[str, Notation] = field(default_factory=dict)

    def add(self, name: str, feature: RunFeature | Terms | str) -> bool:
        """Take a column's feature, or the reason to ignore it. True if the column has items."""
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

    @property
    def sizes(self) -> list[int]:
        return [feature.n_items for feature in self.kept]

    @property
    def runs(self) -> tuple[Run, ...]:
        placed = zip(self.kept, itertools.accumulate(self.sizes, initial=0), strict=False)
        return tuple(f.run(start) for f, start in placed if isinstance(f, RunFeature))


def encode_table(
    table: Table, names: ColumnNames, targets: Targets, weights: RowWeights, options: Options
) -> Encoded:
    context = Context(table.width == 1, table.has_numbers, weights.may_be_counts)
    n_cells, hardware = table.n_rows * table.width, options.hardware
    numeric = [
        position
        for position in range(table.width)
        if table.holds_numbers(position) and names[position] not in options.text_columns
    ]
    bytes_a_cell = GPU_BYTES_A_CELL * max(-(-len(targets.labels.rows) // table.n_rows), 1)
    n_jobs = _thread_count(table, hardware.n_jobs)

    def encode_at(place: Place) -> Encoded:
        device, settings = place.device, (targets, weights.units, options, context)
        is_compiled = device is HOST and placement.pay_for(CHARACTERS_A_CELL * n_cells)
        encoder = ColumnEncoder(device, *settings, is_compiled=is_compiled)
        host_encoder = encoder if device is HOST else ColumnEncoder(HOST, *settings)

        def bin_columns(positions: Sequence[int], source: Iterator[Numbers]) -> list[Any]:
            cells = list(itertools.islice(source, len(positions)))
            columns = [Column(names[p], c.scale) for p, c in zip(positions, cells, strict=True)]
            return encoder.encode_numbers(columns, cells)

        def encode_on_host(positions: Sequence[int]) -> list[Any]:
            if positions[0] in is_numeric:
                return bin_columns(positions, place.numbers(table, positions))
            cells = table.cells(positions[0], name := names[positions[0]])
            result = cells if name in options.text_columns else host_encoder.encode(name, cells)
            if isinstance(result, Cells):
                return [as_documents(table.device, name, result)]
            return [result]

        size = _batch_size(place, targets, options, bytes_a_cell)
        batches = [numeric[first : first + size] for first in range(0, len(numeric), size)]
        is_numeric = set(numeric)
        tasks = [[position] for position in range(table.width) if position not in is_numeric]
        tasks += batches if device is HOST else []
        results = in_threads(encode_on_host, tasks, n_jobs)
        if device is not HOST:
            source = place.numbers(table, numeric)
            tasks, results = tasks + batches, results + [bin_columns(b, source) for b in batches]
            del source
        by_position = dict(zip(itertools.chain(*tasks), itertools.chain(*results), strict=True))
        del results
        features, blocks = TableFeatures(), []
        for position in range(table.width):
            name, result = names[position], by_position.pop(position)
            if isinstance(result, Documents):
                result = encode_documents(result, weights, options, name)
            feature, block = (result, None) if isinstance(result, str) else result
            if features.add(name, feature):
                blocks.append(device.upload(block) if isinstance(block, np.ndarray) else block)
        if options.orders_columns:
            keys = order.column_keys(device, blocks, targets.labels, weights.units, n_jobs)
            blocks = [blocks[at] for at in features.sort(keys, names)]
        matrix = side_by_side(device, table.n_rows, blocks, features.sizes, features.runs)
        described = (names, table.names, features.types, features.ignored, features.notations)
        return Encoded(matrix, features.kept, options.text.tokeniser, *described)

    # A column's items are held twice in the end, as bytes if all the columns have few of them.
    fit_bytes = len(numeric) == table.width and options.max_bins < ByteMatrix.WIDEST_RUN
    bytes_needed = (2 if fit_bytes else 8) * n_cells + bytes_a_cell * table.n_rows
    return where_best(encode_at, table, len(numeric), bytes_needed, hardware)


def _thread_count(table: Table, n_jobs: int | None) -> int:
    if table.device is not HOST or table.n_rows * table.width < THREADS_FROM_CELLS:
        return 1
    most = max(CELLS_AT_ONCE // table.n_rows, -(-table.width // COLUMNS_A_THREAD))
    return min(thread_count(n_jobs), most)


def _batch_size(place: Place, targets: Targets, options: Options, bytes_a_cell: int) -> int:
    if options.discretise:
        return 1
    # The class weights of the bins can be more numbers than the cells are.
    n_bins = min(int(options.max_bins), targets.n_rows)
    length = max(len(targets.labels.rows), targets.n_rows, n_bins * targets.labels.n_classes)
    size = (CELLS_A_BATCH if place.device is HOST else GPU_CELLS_A_BATCH) // length
    if place.device is not HOST:
        size = min(size, 1 + place.spare_bytes // 2 // (bytes_a_cell * targets.n_rows))
    return max(1, min(size, MOST_COLUMNS_A_BATCH))


def side_by_side(
    device: Device, n_rows: int, blocks: Sequence[Any], sizes: Sequence[int], runs: tuple[Run, ...]
) -> ItemMatrix:
    """A block is each row's item, on the device, or for text a matrix of them, on any device.

    Each numbers its items from 0. If a block is on a GPU, so is the result.
    """
    xp = device.xp
    if len(runs) < len(blocks):
        return _joined_lists(device, n_rows, blocks, sizes, runs)
    if 0 < max(sizes, default=0) <= ByteMatrix.WIDEST_RUN:
        cells = xp.stack([xp.astype(block, xp.uint8, copy=False) for block in blocks])
        return ByteMatrix(cells, runs, device)
    items = device.zeros((n_rows, len(runs)), xp.int32)
    for position, (block, run) in enumerate(zip(blocks, runs, strict=True)):
        items[:, position] = xp.astype(block, xp.int32) + run.start
    offsets = device.arange(n_rows + 1) * len(runs)
    return ItemMatrix(offsets, xp.reshape(items, (-1,)), sum(sizes), runs, device)


def _joined_lists(
    holder: Device, n_rows: int, blocks: Sequence[Any], sizes: Sequence[int], runs: tuple[Run, ...]
) -> ItemMatrix:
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
            own = lists[id(block)]
            for rows, entries in row_blocks(device, own, block.n_entries):
                size, starts = entries.stop - entries.start, own[rows] - entries.start
                shift = xp.take(filled[rows] - starts, numbered(device, starts, size))
                added = device.receive(block.items[entries], block.device)
                device.scatter(items, shift + device.arange(size), added + start)
            filled = filled + (own[1:] - own[:-1])
    return ItemMatrix(offsets, items, sum(sizes), runs, device)


def encode_documents(
    documents: Documents, weights: RowWeights, options: Options, column: str | None = None
) -> tuple[Terms, ItemMatrix]:
    terms, matrix = encode_texts(documents, weights.repeats, options.text, options.hardware)
    return Terms(terms, column), matrix
