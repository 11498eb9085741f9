"""Decides what one column of a table becomes: bins, categories, text or nothing."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.dense import ByteMatrix
from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.encoding.features import (
    Bins,
    Categories,
    Intervals,
    Ranks,
    RunFeature,
    YesOrNo,
    date_between,
    number_between,
)
from gpurules.encoding.inputs.cells import Cells, Coded, Numbers, Plain, from_microseconds, scale_of
from gpurules.encoding.inputs.spelled import in_training
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.options import Options
from gpurules.encoding.strings.forms import DURATION, with_gaps
from gpurules.encoding.strings.words import PADDING, literal_categories
from gpurules.encoding.tables.binning import bin_starts, class_aware_gaps, equal_width_cuts
from gpurules.encoding.tables.identifiers import (
    is_free_text,
    is_identifier,
    is_numbered_id,
    is_row_number,
    length_of,
    mostly_rare,
    repeat_often,
    repeats_at_random,
    share_words,
)
from gpurules.encoding.tables.summary import LabelledRows, Summary
from gpurules.errors import InputError
from gpurules.rules.limits import MAX_MEMBERS
from gpurules.rules.schema import Column, Notation

_IDENTIFIER = "it is an identifier"


class Context(NamedTuple):
    """What the rest of the table says about a column."""

    is_alone: bool
    beside_numbers: bool
    may_be_counted: bool = False
    """Whether the sample weights may be the counts of a frequency table."""


@dataclass(frozen=True)
class ColumnEncoder:
    """Turns a column into its feature and each row's item.

    A row of weight 0 may hold a value that has no item, so it may be given any item of the run.
    """

    device: Device
    targets: Targets
    units: HostArray
    options: Options
    context: Context
    copies: HostArray | None = None
    """How many equal rows each row stands for, if not one. Its ``units`` are their total."""
    is_compiled: bool = False

    @cached_property
    def labelled(self) -> LabelledRows:
        kind = LabelledRows
        if self.is_compiled:
            from gpurules.encoding.tables.compiled import CompiledRows

            kind = CompiledRows
        return kind(self.device, self.units, self.targets.labels, self.targets.form != "single")

    def encode(self, name: str, cells: Cells) -> tuple[RunFeature, Array] | Coded | str:
        """Return the column's feature and each row's item.

        Free text is returned as its cells, for the text encoder. For a column that is to be
        ignored, such as an identifier, the result is the reason.
        """
        if isinstance(cells, Numbers):
            notation = Notation(written=(DURATION,) * cells.are_durations)
            return self._numbers(Column(name, cells.scale, notation=notation), cells)
        cells, blanks = cells.within(self._counted).without_blanks()
        is_number, all_counts = name in self.options.number_columns, self._counts(cells)
        if not is_number and (ranking := self._ranking(name, cells)):
            if all(isinstance(value, str) for value in ranking):
                return self._coded(name, cells, all_counts, blanks, tuple(map(str, ranking)))
            if ranking == sorted(ranking) and (numbers := cells.as_numbers()):
                return self._numbers(
                    Column(name, numbers.scale), replace(numbers, declared_real=True)
                )
        if is_number or (cells.order == "none" and cells.values):
            if numbers := cells.as_numbers():
                return self._numbers(with_gaps(Column(name, numbers.scale), blanks), numbers)
            counts = all_counts[1:]
            if not is_number:
                _require_one_type(name, cells.values)
                if is_free_text(counts, np.fromiter(map(length_of, cells.values), np.int8)):
                    return cells
            # If other columns are stored as numbers, these digits were left as strings on purpose.
            are_codes = self.context.beside_numbers and repeat_often(counts)
            if read := in_training(name, cells, counts, is_number=is_number, are_codes=are_codes):
                return self._numbers(with_gaps(read[0], blanks), read[1])
        return self._coded(name, cells, all_counts, blanks)

    def _ranking(self, name: str, cells: Coded) -> list[Plain]:
        """Return the column's categories from the lowest, or none if they have no order to use."""
        asked = self.options.orders.get(name)
        if self.options.discretise or (cells.order != "ordered" and asked is None):
            return []
        given = cells.ranking if cells.order == "ordered" else asked or cells.ranking
        ranking = [value for value in given if not isinstance(value, str) or value.strip(PADDING)]
        return ranking if set(cells.values) <= set(ranking) and len(ranking) <= MAX_MEMBERS else []

    @cached_property
    def _counted(self) -> HostArray | slice:
        """An index of the rows that have weight."""
        return slice(None) if self.units.all() else self.units > 0

    def _known(self, cells: Coded) -> tuple[HostArray, HostArray, HostArray]:
        """Return the codes, classes and copies of the rows that have both weight and a value."""
        known = (self.units > 0) & (cells.codes >= 0)
        copies = np.broadcast_to(1 if self.copies is None else self.copies, len(known))
        return cells.codes[known], self.targets.labels.classes[known], copies[known]

    def _counts(self, cells: Coded) -> HostArray:
        """Count the rows whose value is missing, and then the rows of each value."""
        copies = None if self.copies is None else self.copies[self._counted]
        counts = np.bincount(cells.codes[self._counted] + 1, copies, len(cells.values) + 1)
        return counts.astype(np.int64)

    def encode_numbers(
        self, columns: Sequence[Column], cells: Sequence[Numbers]
    ) -> list[tuple[RunFeature, Array] | str]:
        """Bin several numeric columns in the same passes. With ``discretise``, give only one."""
        xp, options = self.device.xp, self.options
        lines = [numbers.values for numbers in cells]
        summary = self.labelled.summarise(xp.stack(lines) if lines[1:] else lines[0][None, :])
        starts = bin_starts(summary, 2 if options.discretise else options.max_bins)
        first_bins = np.searchsorted(starts, summary.bounds)
        edges = np.split(summary.edges(starts), first_bins[1:-1], axis=1)
        features = [
            self._feature(summary, k, column, cells[k].declared_real, edges[k])
            for k, column in enumerate(columns)
        ]
        numbers = np.arange(len(starts)) - first_bins[summary.column_of(starts)]
        if isinstance(features[0], Intervals):
            cuts = self.device.upload(np.array(features[0].cuts, np.float64))
            above = self.device.download(xp.searchsorted(summary.values, cuts, side="right"))
            starts, numbers = np.append(0, above), np.arange(len(above) + 1)
        last = np.array([0 if isinstance(f, str) else max(f.n_items - 1, 0) for f in features])
        dtype = np.uint8 if last.max() < ByteMatrix.WIDEST_RUN else np.int32
        items = summary.items(starts, numbers.astype(dtype), last.astype(dtype))
        return [f if isinstance(f, str) else (f, items[k, :]) for k, f in enumerate(features)]

    def _numbers(self, column: Column, cells: Numbers) -> tuple[RunFeature, Array] | str:
        return self.encode_numbers([column], [cells])[0]

    def _feature(
        self, summary: Summary, k: int, column: Column, declared_real: bool, edges: HostArray
    ) -> RunFeature | str:
        """Return the feature of column ``k`` of the summary, or the reason to ignore the column."""
        first, stop = summary.cell_bounds[k : k + 2].tolist()
        n_distinct = int(summary.bounds[k + 1] - summary.bounds[k])
        has_missing, is_number = stop - first < self.labelled.n_counted, column.type == "number"
        may_be_whole = is_number and (edges == np.floor(edges)).all()
        if may_be_whole and column.name not in self.options.number_columns:
            n_rows = stop - first
            if self.copies is not None:
                n_rows = int(self.copies[summary.cells[first:stop] % len(self.copies)].sum())
            known = cache(partial(summary.known, k))
            evidence = self.device, column.name, known, n_distinct, n_rows
            if is_numbered_id(*evidence):
                return _IDENTIFIER
            could_count = not (declared_real or has_missing or self.context.is_alone)
            if could_count and is_row_number(*evidence):
                return "it numbers the rows"
        if column.type == "boolean" or n_distinct < 2:
            return Categories(column, has_missing, [_plain(column, v) for v in edges[0].tolist()])
        if self.options.discretise:
            return Intervals(column, has_missing, self._cuts(column, summary))
        may_be_flag = self.options.binary_is_presence and is_number and n_distinct == 2
        kind = YesOrNo if may_be_flag and edges[0].tolist() == [0, 1] else Bins
        return kind(column, has_missing, edges)

    def _coded(
        self,
        name: str,
        cells: Coded,
        counts: HostArray,
        blanks: tuple[str, ...],
        ranking: tuple[str, ...] = (),
    ) -> tuple[RunFeature, Array] | Coded | str:
        """Encode a column of categories, unless it turns out to be text, an identifier or noise."""
        values = cells.values
        has_missing, counts = bool(counts[0]), counts[1:]
        may_be_text = is_identifier(counts) or (cells.order == "none" and mostly_rare(counts))
        if may_be_text and share_words(values):
            return cells
        # The only column of a frequency table lists each value once, however often it occurs.
        is_key = self.context.is_alone and self.context.may_be_counted
        if is_identifier(counts) and not (is_key and self.options.reads_frequencies):
            return _IDENTIFIER
        may_be_noise = self.targets.form == "single" and not ranking
        if may_be_noise and repeats_at_random(counts, partial(self._known, cells)):
            return "its values are rare, and unrelated to the class"
        order = list(range(len(values)))
        if ranking:
            rank: dict[Plain, int] = {value: n for n, value in enumerate(ranking)}
            order.sort(key=lambda k: rank[values[k]])
        elif cells.order in ("none", "sorted"):
            order.sort(key=values.__getitem__)
        # Numbered categories are compared as numbers, so that 3, 3.0 and "3" all match later.
        literal = literal_categories(v for v in ranking or values if isinstance(v, str))
        notation = Notation(blanks, literal, order=ranking)
        scale = scale_of(values[0]) if values else None
        column = Column(name, scale) if scale else Column(name, "category", notation=notation)
        items = np.append(np.argsort(order), len(values) - 1 + has_missing)
        items = items.astype(np.uint8 if items.max() < ByteMatrix.WIDEST_RUN else np.int32)
        kind = Ranks if ranking else Categories
        return kind(column, has_missing, [values[k] for k in order]), items.take(cells.codes)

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
