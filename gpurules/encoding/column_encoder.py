"""What one column of a table becomes: bins, categories, text or nothing."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from gpurules.backends.device import Array, Device, HostArray
from gpurules.encoding.binning import bin_starts
from gpurules.encoding.cells import Cells, Coded, Numbers, Plain, scale_of
from gpurules.encoding.columns import Bins, Categories, Intervals, RunFeature, YesOrNo
from gpurules.encoding.discretise import class_aware_gaps, equal_width_cuts
from gpurules.encoding.identifiers import (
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
from gpurules.encoding.options import Options
from gpurules.encoding.spelled import in_training
from gpurules.encoding.strings.words import literal_categories
from gpurules.encoding.summary import LabelledRows, Summary
from gpurules.encoding.targets import Targets
from gpurules.encoding.thresholds import date_between, number_between
from gpurules.encoding.values import from_microseconds
from gpurules.errors import InputError
from gpurules.rules.schema import Column, Notation

_IDENTIFIER = "it is an identifier"
_FIRST_VALUES_A_BIN = 16


class Context(NamedTuple):
    """What the rest of the table says about a column."""

    is_alone: bool
    beside_numbers: bool
    may_be_counted: bool = False
    """Whether the sample weights may be the counts of a frequency table."""


@dataclass(frozen=True)
class ColumnEncoder:
    """Gives a column's feature, with each row's item.

    A row of weight 0 may hold a value that has no item. It gets another of the run.
    """

    device: Device
    targets: Targets
    units: HostArray
    options: Options
    context: Context
    copies: HostArray | None = None
    """How many equal rows each row stands for, if not one. Its ``units`` are those of them all."""
    is_compiled: bool = False

    @cached_property
    def labelled(self) -> LabelledRows:
        upload, labels = self.device.upload, self.targets.labels
        units, rows, classes = map(
            upload, (self.units.astype(np.int64), labels.rows, labels.classes)
        )
        multi_label = self.targets.form != "single"
        kind = LabelledRows
        if self.is_compiled:
            from gpurules.encoding.kernels.numbers import CompiledRows

            kind = CompiledRows
        return kind(self.device, units, rows, classes, labels.n_classes, multi_label)

    def encode(self, name: str, cells: Cells) -> tuple[RunFeature, Array] | Coded | str:
        """For free text, its cells. For an identifier, the reason to ignore it."""
        if isinstance(cells, Numbers):
            return self._numbers(Column(name, cells.scale), cells)
        cells, blanks = cells.within(self.units > 0).without_blanks()
        is_number = name in self.options.number_columns
        if is_number or (cells.order == "none" and cells.values):
            if numbers := cells.as_numbers():
                return self._numbers(Column(name, numbers.scale), numbers)
            counts = self._counts(cells)[1:]
            if not is_number:
                _require_one_type(name, cells.values)
                if is_free_text(counts, np.fromiter(map(length_of, cells.values), np.int8)):
                    return cells
            # Whoever held other columns as numbers held these digits as strings on purpose.
            are_codes = self.context.beside_numbers and repeat_often(counts)
            if read := in_training(name, cells, counts, is_number=is_number, are_codes=are_codes):
                return self._numbers(*read)
        return self._coded(name, cells, blanks)

    @cached_property
    def _copies(self) -> HostArray:
        return np.broadcast_to(1 if self.copies is None else self.copies, len(self.units))

    def _counts(self, cells: Coded) -> HostArray:
        """The number of rows that are missing, and then of those with each value."""
        counted = self.units > 0
        counts = np.bincount(cells.codes[counted] + 1, self._copies[counted], len(cells.values) + 1)
        return counts.astype(np.int64)

    def _numbers(self, column: Column, cells: Numbers) -> tuple[RunFeature, Array] | str:
        device, xp, values = self.device, self.device.xp, cells.values
        missing, counted = xp.isnan(values), self.labelled.units > 0
        known = counted & ~missing
        has_missing = xp.nonzero(counted & missing)[0].shape[0] > 0
        in_order, summary = values[known], cache(lambda: self.labelled.summarise(values, known))
        cuts = self._distinct(in_order, summary)
        if column.type == "number" and column.name not in self.options.number_columns:
            n_rows = in_order.shape[0] if self.copies is None else int(self.copies[known].sum())
            evidence = device, column.name, in_order, cuts.shape[0], n_rows
            if is_numbered_id(*evidence):
                return _IDENTIFIER
            could_count = not (cells.declared_real or has_missing or self.context.is_alone)
            if could_count and is_row_number(*evidence):
                return "it numbers the rows"
        feature: RunFeature
        if column.type == "boolean" or cuts.shape[0] < 2:
            distinct = [_plain(column, value) for value in device.download(cuts).tolist()]
            feature = Categories(column, has_missing, distinct)
        elif self.options.discretise:
            feature = Intervals(column, has_missing, self._cuts(column, summary()))
            cuts = device.upload(np.array([*feature.cuts, np.inf]))
        elif cuts.shape[0] <= self.options.max_bins:
            kind = YesOrNo if self._is_yes_or_no(column, cuts) else Bins
            feature = kind(column, has_missing, device, xp.stack([cuts, cuts]))
        else:
            edges = summary().edges(bin_starts(summary(), self.options.max_bins))
            feature, cuts = Bins(column, has_missing, device, edges), edges[1, :]
        if feature.n_items < 2:
            return feature, None
        return feature, self.labelled.items(values, cuts[:-1], feature.n_items - 1)

    def _distinct(self, values: Array, summary: Callable[[], Summary]) -> Array:
        """If the first values show that the column needs a summary, it is sorted only for that."""
        xp, n_first = self.device.xp, _FIRST_VALUES_A_BIN * int(self.options.max_bins)
        is_long = values.shape[0] > n_first
        if is_long and xp.unique_values(values[:n_first]).shape[0] > self.options.max_bins:
            return summary().values
        return xp.sort(xp.unique_values(values), stable=False)

    def _is_yes_or_no(self, column: Column, distinct: Array) -> bool:
        may_be = self.options.binary_is_presence and column.type == "number"
        return (
            may_be and distinct.shape[0] == 2 and self.device.download(distinct).tolist() == [0, 1]
        )

    def _coded(
        self, name: str, cells: Coded, blanks: tuple[str, ...]
    ) -> tuple[RunFeature, Array] | Coded | str:
        values, counts, copies = cells.values, self._counts(cells), self._copies
        known = (self.units > 0) & (cells.codes >= 0)
        has_missing, counts = bool(counts[0]), counts[1:]
        may_be_text = is_identifier(counts) or (cells.order == "none" and mostly_rare(counts))
        if may_be_text and share_words(values):
            return cells
        # The only column of a frequency table lists each value once, however often it occurs.
        is_key = self.context.is_alone and self.context.may_be_counted
        if is_identifier(counts) and not (is_key and self.options.reads_frequencies):
            return _IDENTIFIER
        if self.targets.form == "single" and repeats_at_random(
            counts, cells.codes[known], self.targets.labels.classes[known], copies[known]
        ):
            return "its values are rare, and unrelated to the class"
        order = list(range(len(values)))
        if cells.order != "declared":
            order.sort(key=values.__getitem__)
        # Numbered categories are compared as numbers, so that 3, 3.0 and "3" all match later.
        notation = Notation(blanks, literal_categories(v for v in values if isinstance(v, str)))
        scale = scale_of(values[0]) if values else None
        column = Column(name, scale) if scale else Column(name, "category", notation=notation)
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
