"""A table to items, column by column."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from gpurules.backends.device import Array, Device, HostArray
from gpurules.backends.matrix import ItemMatrix, Weights
from gpurules.encoding.binning import bins_of
from gpurules.encoding.cells import Cells, Coded, Numbers, Plain, scale_of
from gpurules.encoding.columns import Bins, Categories, Intervals, RunFeature
from gpurules.encoding.comparison import as_documents
from gpurules.encoding.discretise import class_aware_gaps, equal_width_cuts
from gpurules.encoding.encoded import Encoded
from gpurules.encoding.features import ColumnNames, Terms
from gpurules.encoding.identifiers import (
    is_free_text,
    is_identifier,
    is_numbered_id,
    is_row_number,
    repeats_at_random,
    share_words,
)
from gpurules.encoding.inputs import Table
from gpurules.encoding.options import Options
from gpurules.encoding.presence import encode_documents
from gpurules.encoding.schema import Column, ColumnType
from gpurules.encoding.summary import LabelledRows, Summary
from gpurules.encoding.targets import Targets
from gpurules.encoding.thresholds import date_between, number_between
from gpurules.encoding.values import from_microseconds
from gpurules.errors import InputError

_IDENTIFIER = "it is an identifier"


def encode_table(
    table: Table, names: ColumnNames, targets: Targets, weights: Weights, options: Options
) -> Encoded:
    device, labels, multi_label = table.device, targets.labels, targets.form != "single"
    ticks = device.upload(weights.ticks.astype(np.int64))
    rows, classes = device.upload(labels.rows), device.upload(labels.classes)
    labelled = LabelledRows(device, ticks, rows, classes, labels.n_classes, multi_label)
    encoder = _ColumnEncoder(device, targets, weights, options, labelled, table.width == 1)
    features: list[RunFeature | Terms] = []
    blocks, ignored = [], {}
    types: dict[str, ColumnType] = {}
    for position in range(table.width):
        name = names[position]
        result = encoder.encode(name, table.cells(position, name))
        if isinstance(result, str):
            ignored[name] = result
            continue
        feature, block = result
        types[name] = "text" if isinstance(feature, Terms) else feature.column.type
        if isinstance(feature, RunFeature) and feature.n_items < 2:
            ignored[name] = "it does not tell rows apart"
        else:
            features.append(feature)
            blocks.append(block)
    matrix = _side_by_side(table, features, blocks)
    return Encoded(matrix, features, options.tokeniser, names, table.names, types, ignored)


@dataclass(frozen=True)
class _ColumnEncoder:
    """Gives a column's feature, with each row's item or, for text, a matrix of them.

    A row of weight 0 may hold a value that has no item. It gets another of the run.
    """

    device: Device
    targets: Targets
    weights: Weights
    options: Options
    labelled: LabelledRows
    is_only_column: bool

    def encode(self, name: str, cells: Cells) -> tuple[RunFeature | Terms, Array] | str:
        """For an identifier, the reason to ignore it."""
        if isinstance(cells, Coded):
            cells = cells.within(self.weights.ticks > 0)
            if cells.order == "none" and cells.values:
                cells = cells.as_numbers() or cells
        if isinstance(cells, Numbers):
            return self._numbers(Column(name, cells.scale), cells)
        return self._coded(name, cells)

    def _numbers(self, column: Column, cells: Numbers) -> tuple[RunFeature, Array] | str:
        device, xp, values = self.device, self.device.xp, cells.values
        missing, counted = xp.isnan(values), self.labelled.ticks > 0
        known = counted & ~missing
        has_missing = xp.nonzero(counted & missing)[0].shape[0] > 0
        in_order = values[known]
        cuts = xp.sort(xp.unique_values(in_order), stable=False)
        if column.type == "number":
            evidence = device, column.name, in_order, cuts.shape[0]
            if is_numbered_id(*evidence):
                return _IDENTIFIER
            could_count = not (cells.declared_real or has_missing or self.is_only_column)
            if could_count and is_row_number(*evidence):
                return "it numbers the rows"
        feature: RunFeature
        if column.type == "boolean" or cuts.shape[0] < 2:
            distinct = [_plain(column, value) for value in device.download(cuts).tolist()]
            feature = Categories(column, has_missing, distinct)
        elif self.options.discretise:
            summary = self.labelled.summarise(values, known)
            feature = Intervals(column, has_missing, self._cuts(column, summary))
            cuts = device.upload(np.array([*feature.cuts, np.inf]))
        elif cuts.shape[0] <= self.options.max_bins:
            feature = Bins(column, has_missing, device, xp.stack([cuts, cuts]))
        else:
            summary = self.labelled.summarise(values, known)
            edges = summary.edges(bins_of(summary, self.options.max_bins))
            feature, cuts = Bins(column, has_missing, device, edges), edges[1, :]
        if feature.n_items < 2:
            return feature, None
        items = xp.searchsorted(cuts[:-1], values)
        return feature, xp.astype(xp.where(missing, feature.n_items - 1, items), xp.int32)

    def _coded(self, name: str, cells: Coded) -> tuple[RunFeature | Terms, Array] | str:
        values, known = cells.values, (self.weights.ticks > 0) & (cells.codes >= 0)
        counts = np.bincount(cells.codes[self.weights.ticks > 0] + 1)
        has_missing, counts = bool(counts[0]), counts[1:]
        if cells.order == "none":
            _require_one_type(name, values)
        is_text = cells.order == "none" and is_free_text(values, counts)
        if is_text or is_identifier(counts):
            if not (is_text or share_words(values)):
                return _IDENTIFIER
            documents = as_documents(self.device, name, cells)
            return encode_documents(documents, self.weights, self.options, name)
        if self.targets.form == "single" and repeats_at_random(
            counts, cells.codes[known], self.targets.labels.classes[known]
        ):
            return "its values are rare, and unrelated to the class"
        order = list(range(len(values)))
        if cells.order != "declared":
            order.sort(key=values.__getitem__)
        # Numbered categories are compared as numbers, so that 3, 3.0 and "3" all match later.
        column = Column(name, (scale_of(values[0]) if values else None) or "category")
        items = np.append(np.argsort(order), len(values) - 1 + has_missing).astype(np.int32)
        return Categories(column, has_missing, [values[k] for k in order]), items[cells.codes]

    def _cuts(self, column: Column, summary: Summary) -> list[float]:
        n_divisions, is_date = self.options.n_divisions, column.type == "date"
        if self.options.discretise == "equal-width":
            cuts = equal_width_cuts(summary, n_divisions)
            return sorted({float(round(cut)) for cut in cuts}) if is_date else cuts
        gaps = class_aware_gaps(summary, n_divisions, self.labelled.multi_label)
        return list(itertools.starmap(date_between if is_date else number_between, gaps))


def _plain(column: Column, number: float) -> Plain:
    if column.type == "date":
        return from_microseconds(number)
    return bool(number) if column.type == "boolean" else number + 0.0


def _require_one_type(name: str, values: Sequence[Plain]) -> None:
    examples = {scale_of(value): value for value in values}
    if len(examples) > 1:
        raise InputError(
            f"Column {name!r} mixes values of different types, such as "
            f"{' and '.join(map(repr, examples.values()))}. Give it one type, "
            "with None or NaN for a missing value."
        )


def _side_by_side(
    table: Table, features: list[RunFeature | Terms], blocks: list[Any]
) -> ItemMatrix:
    device, xp = table.device, table.device.xp
    *starts, n_items = 0, *itertools.accumulate(feature.n_items for feature in features)
    placed = list(zip(features, blocks, starts, strict=True))
    runs = tuple(f.run(start) for f, _, start in placed if isinstance(f, RunFeature))
    if len(runs) < len(features):
        rows = scipy.sparse.hstack([_as_sparse(f, block) for f, block, _ in placed], format="csr")
        return ItemMatrix(
            rows.indptr.astype(np.int64), rows.indices.astype(np.int32), n_items, runs
        )
    items = device.zeros((table.n_rows, len(runs)), xp.int32)
    for position, (_, block, start) in enumerate(placed):
        items[:, position] = block + start
    offsets = device.arange(table.n_rows + 1) * len(runs)
    return ItemMatrix(offsets, xp.reshape(items, (-1,)), n_items, runs, device)


def _as_sparse(feature: RunFeature | Terms, block: HostArray | ItemMatrix) -> Array:
    if not isinstance(block, ItemMatrix):
        block = ItemMatrix(np.arange(len(block) + 1), block, feature.n_items)
    entries = np.ones(block.n_entries, np.bool_), block.items, block.offsets
    return scipy.sparse.csr_matrix(entries, shape=(block.n_rows, block.n_items))
