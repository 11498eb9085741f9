"""Encodes the columns of a table on this machine, on threads or on a GPU."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpurules.backends.arrays.dense import ByteMatrix
from gpurules.backends.arrays.device import HOST
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.arrays.threads import in_threads, thread_count
from gpurules.encoding import placement
from gpurules.encoding.features import ColumnNames, Terms
from gpurules.encoding.inputs import Documents, Table, as_documents
from gpurules.encoding.inputs.cells import Cells
from gpurules.encoding.inputs.uploads import numeric_columns, work_on_table
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.labels.weights import Labelled
from gpurules.encoding.options import Options
from gpurules.encoding.placement import Site
from gpurules.encoding.tables.assembly import Bundle, Outcome, TableFeatures, assemble_table
from gpurules.encoding.tables.column_encoder import ColumnEncoder, Context
from gpurules.encoding.text.selection import encode_texts
from gpurules.rules.schema import Column

CHARACTERS_A_CELL = 4
"""For `placement.pay_for`, a cell is as much work as this many characters."""
CELLS_A_BATCH, GPU_CELLS_A_BATCH = 2**19, 2**25
"""Short columns are binned together. On the host, a batch stays in the processor's cache."""
MOST_COLUMNS_A_BATCH = 512
"""The weights of all the cells of a batch form one running sum, which must fit an int64."""
GPU_BYTES_A_CELL = 160
"""The memory that a cell needs while its batch is sorted and weighed, for each label of its row."""
THREADS_FROM_CELLS = 2**19
CELLS_AT_ONCE, COLUMNS_A_THREAD = 2**28, 8
"""A thread needs about 30 bytes a row, so a very long table gets only one for every 8 columns."""


def encode_table(
    table: Table, names: ColumnNames, labelled: Labelled, options: Options
) -> tuple[TableFeatures, list[ItemMatrix]]:
    """Return the features of the table, and a list that holds its one matrix."""
    (targets, weights), hardware = labelled, options.hardware
    context = Context(table.width == 1, table.has_numbers, weights.may_be_counts)
    n_cells, n_jobs = table.n_rows * table.width, _thread_count(table, hardware.n_jobs)
    numeric = [
        position
        for position in range(table.width)
        if table.holds_numbers(position) and names[position] not in options.text_columns
    ]
    bytes_a_cell = GPU_BYTES_A_CELL * max(-(-len(targets.labels.rows) // table.n_rows), 1)

    def encode_columns(site: Site) -> dict[int, Any]:
        """Return, by position, the result of `ColumnEncoder`, or a text column's `Documents`."""
        device, settings = site.device, (targets, weights.units, options, context)
        is_compiled = device is HOST and placement.pay_for(CHARACTERS_A_CELL * n_cells)
        encoder = ColumnEncoder(device, *settings, is_compiled=is_compiled)
        host_encoder = encoder if device is HOST else ColumnEncoder(HOST, *settings)

        size = _batch_size(site, targets, options, bytes_a_cell)

        def bin_columns(positions: Sequence[int]) -> list[Any]:
            source, results = numeric_columns(site, table, positions), list[Any]()
            for batch in _in_batches(positions, size):
                cells = list(itertools.islice(source, len(batch)))
                columns = [Column(names[p], c.scale) for p, c in zip(batch, cells, strict=True)]
                results += encoder.encode_numbers(columns, cells)
                del cells  # The next batch must not have to fit beside this one.
            return results

        def encode_on_host(positions: Sequence[int]) -> list[Any]:
            if positions[0] in is_numeric:
                return bin_columns(positions)
            cells = table.cells(positions[0], name := names[positions[0]])
            result = cells if name in options.text_columns else host_encoder.encode(name, cells)
            if isinstance(result, Cells):
                return [as_documents(table.device, name, result)]
            return [result]

        is_numeric = set(numeric)
        tasks = [[position] for position in range(table.width) if position not in is_numeric]
        if device is HOST:
            # Neighbouring columns are read together, so long as that leaves every thread work.
            neighbours = min(len(numeric) // (3 * n_jobs), COLUMNS_A_THREAD)
            tasks += _in_batches(numeric, max(size, neighbours))
        results = in_threads(encode_on_host, tasks, n_jobs)
        if device is not HOST:
            tasks, results = [*tasks, numeric], [*results, bin_columns(numeric)]
        return dict(zip(itertools.chain(*tasks), itertools.chain(*results), strict=True))

    def encode_at(site: Site) -> tuple[TableFeatures, list[ItemMatrix]]:
        device, results = site.device, encode_columns(site)
        outcomes, blocks = dict[int, Outcome](), Bundle()
        for position in range(table.width):
            result = results.pop(position)
            if isinstance(result, Documents):
                vocabulary, matrix = encode_texts(result, weights.repeats, options.text, hardware)
                result = Terms(vocabulary, names[position]), matrix
            outcomes[position], block = (result, None) if isinstance(result, str) else result
            blocks[position] = device.upload(block) if isinstance(block, np.ndarray) else block
        part = [labelled], outcomes, [[blocks]]
        return assemble_table(Site(), *part, names, options, device, n_jobs)

    # In the end a column's items are held twice, as bytes if all the columns have few items.
    fit_bytes = len(numeric) == table.width and options.max_bins < ByteMatrix.WIDEST_RUN
    bytes_needed = (2 if fit_bytes else 8) * n_cells + bytes_a_cell * table.n_rows
    return work_on_table(encode_at, table, len(numeric), bytes_needed, hardware)


def _in_batches(positions: Sequence[int], size: int) -> list[list[int]]:
    return [list(positions[first : first + size]) for first in range(0, len(positions), size)]


def _thread_count(table: Table, n_jobs: int | None) -> int:
    if table.device is not HOST or table.n_rows * table.width < THREADS_FROM_CELLS:
        return 1
    most = max(CELLS_AT_ONCE // table.n_rows, -(-table.width // COLUMNS_A_THREAD))
    return min(thread_count(n_jobs), most)


def _batch_size(site: Site, targets: Targets, options: Options, bytes_a_cell: int) -> int:
    if options.discretise:
        return 1
    # With many classes, the bins' class weights can take more room than the cells.
    n_bins = min(int(options.max_bins), targets.n_rows)
    length = max(len(targets.labels.rows), targets.n_rows, n_bins * targets.labels.n_classes)
    size = (CELLS_A_BATCH if site.device is HOST else GPU_CELLS_A_BATCH) // length
    if site.device is not HOST:
        size = min(size, 1 + site.spare_bytes // 2 // (bytes_a_cell * targets.n_rows))
    return max(1, min(size, MOST_COLUMNS_A_BATCH))
