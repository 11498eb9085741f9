"""Finds the rows of a table that meet conditions. Only the tested columns are read."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.arrays.threads import in_threads
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding import placement
from gpurules.encoding.inputs import Documents, Table, as_documents
from gpurules.encoding.inputs.cells import (
    PLAIN_NUMBERS,
    Cells,
    Numbers,
    is_portable,
    number_objects,
)
from gpurules.encoding.inputs.spelled import in_prediction, naming_cells
from gpurules.encoding.inputs.uploads import numeric_columns, work_on_table
from gpurules.encoding.placement import Site
from gpurules.encoding.strings.conventions import Conventions
from gpurules.prediction.masks.comparison import Range, as_interval, compare
from gpurules.prediction.masks.terms import TermTests
from gpurules.rules.conditions import Condition
from gpurules.rules.schema import Column, Schema

SHARED_FROM_CELLS = 2**19
"""If fewer cells than this are tested, neither threads nor an upload are worth their cost."""
AT_ONCE_BELOW = 2**14
"""Below this many rows times conditions, all the ranges are tested in one step."""
ROWS_A_BLOCK, COMPILED_CELLS_A_BLOCK = 2**18, 2**20
"""A thread's share of an array. Array code needs long calls, during which the GIL is free."""
GPU_BYTES_A_ROW = 64
"""The GPU memory that it takes to test one column, beside that of the masks."""


class Gaps(NamedTuple):
    """The number of missing values in a block of a numeric column that was tested in place."""

    n_rows: int
    n_missing: int


Observer: TypeAlias = Callable[[Device, Column, Cells | Gaps | Documents], None]
"""A callback that is shown each column as it is read, so that nothing has to read it again.

Threads may show it several columns at once, and a column of numbers in parts.
"""


class ColumnTests(NamedTuple):
    """The conditions on one column, and their places among all the conditions."""

    column: Column
    term_places: list[int]
    terms: TermTests | None
    places: list[int]
    compared: list[Condition]
    categories: list[str]
    """The categories that the conditions name."""
    intervals: list[Range] | None
    """The ``compared`` conditions as ranges, if all are such and the numbers need no conversion."""

    @classmethod
    def of(cls, column: Column, conditions: Mapping[int, Condition], schema: Schema) -> Self:
        on_terms = {k: c for k, c in conditions.items() if c.column is not None}
        others = {k: c for k, c in conditions.items() if c.column is None}
        terms = TermTests(schema.tokeniser, list(on_terms.values())) if on_terms else None
        categories = [c.value for c in others.values() if isinstance(c.value, str)]
        found = list(filter(None, map(as_interval, others.values())))
        # The census needs the values of a column of percentages, and not only its gaps.
        is_plain = column.type in ("number", "flag") and not (
            column.notation.missing or column.notation.unit == "%"
        )
        intervals = found if is_plain and len(found) == len(conditions) else None
        compared = list(others.values())
        return cls(column, list(on_terms), terms, list(others), compared, categories, intervals)


class Ranges(NamedTuple):
    """The intervals of several columns, end to end."""

    names: list[str]
    counts: HostArray
    """How many intervals each column has."""
    places: HostArray
    intervals: HostArray

    @classmethod
    def of(cls, columns: Sequence[ColumnTests]) -> Self:
        intervals = [interval for tests in columns for interval in tests.intervals or ()]
        return cls(
            [tests.column.name for tests in columns],
            np.array([len(tests.places) for tests in columns], np.int64),
            np.array([place for tests in columns for place in tests.places], np.int64),
            np.array(intervals, float).reshape(-1, 5),
        )

    def met_by(self, values: HostArray) -> HostArray:
        """Test float64 ``[columns, rows]``, and return a boolean ``[intervals, rows]``."""
        values = np.repeat(values, self.counts, axis=0)
        low, high, inside, outside, missing = self.intervals.T[:, :, None]
        known = np.where((low <= values) & (values <= high), inside, outside)
        return np.asarray(np.where(np.isnan(values), missing, known), bool)


class TableTests:
    """A model's conditions, grouped by the column that they test."""

    def __init__(self, schema: Schema, conditions: Sequence[Condition]) -> None:
        self.schema, self.n_conditions = schema, len(conditions)
        columns = {column.name: column for column in schema.columns}
        self.notations = {name: column.notation for name, column in columns.items()}
        grouped: dict[str, dict[int, Condition]] = defaultdict(dict)
        for place, condition in enumerate(conditions):
            grouped[condition.subject][place] = condition
        self.by_column = {
            k: ColumnTests.of(columns[k], by_place, schema) for k, by_place in grouped.items()
        }
        self.ranges = Ranges.of([tests for tests in self.by_column.values() if tests.intervals])


class TableMasks:
    """Makes the masks for one table.

    In a large table, threads share the columns of numbers and of categories. In a small one, the
    calls cost more than the arithmetic, so all its ranges are tested at once.
    """

    def __init__(
        self,
        tests: TableTests,
        table: Table,
        position_of: Mapping[str, int],
        observe: Observer | None,
        hardware: Hardware,
    ) -> None:
        self._tests, self._by_column, self._table = tests, tests.by_column, table
        self._position_of, self._observer, self._hardware = position_of, observe, hardware
        self._conventions, self._observed = Conventions(remembered=tests.notations), set[str]()
        self._numeric, self._categories = list[str](), list[str]()
        if table.device is HOST and table.n_rows * len(self._by_column) >= SHARED_FROM_CELLS:
            for name, column_tests in self._by_column.items():
                kind = column_tests.column.type
                if kind != "text" and table.holds_numbers(position_of[name]):
                    self._numeric.append(name)
                elif kind == "category":
                    self._categories.append(name)
        is_shared, size = self._numeric or self._categories, table.n_rows * tests.n_conditions
        self._is_small = table.device is HOST and not is_shared and size < AT_ONCE_BELOW

    def find(self) -> tuple[Device, Array]:
        """Return a device, and on it a mask for each condition."""
        table, n_rows = self._table, self._table.n_rows
        # Joining the masks into those of sets needs up to three copies of them.
        n_bytes = 4 * self._tests.n_conditions * n_rows // 8 + GPU_BYTES_A_ROW * n_rows
        with naming_cells(for_rules=True):
            return work_on_table(self._find_at, table, len(self._numeric), n_bytes, self._hardware)

    def _find_at(self, site: Site) -> tuple[Device, Array]:
        self._site, device, n_rows = site, site.device, self._table.n_rows
        shape = self._tests.n_conditions, bits.word_count(n_rows)
        self._masks = device.zeros(shape, device.xp.uint64)
        # The host may be taking over from a GPU that ran out of memory.
        self._to_observe = self._by_column.keys() - self._observed
        tasks = [partial(self._test_column, name) for name in self._categories]
        tasks += self._tasks_of_numbers() if self._numeric else []
        in_threads(lambda task: task(), tasks, self._hardware.n_jobs if device is HOST else 1)
        # The other columns are read in turn, since one may show how another spells its numbers and
        # dates.
        shared = {*self._numeric, *self._categories}
        if self._is_small:
            shared = self._test_ranges()
        rest = (name for name in self._by_column if name not in shared)
        self._conventions.read_all({name: partial(self._test_column, name) for name in rest})
        return device, self._masks

    def _test_ranges(self) -> set[str]:
        """Test all the ranges at once. Returns the columns that held numbers, and so are done."""
        table, ranges = self._table, self._tests.ranges
        if (array := table.numeric_array) is not None:
            positions = [self._position_of[name] for name in ranges.names]
            are_numbers, values = [True] * len(positions), array[:, positions].T.astype(np.float64)
        else:
            columns = list(map(self._as_numbers, ranges.names))
            are_numbers, blank = [column is not None for column in columns], [None] * table.n_rows
            values = np.array(
                [blank if column is None else column for column in columns], np.float64
            )
            values = values.reshape(len(columns), table.n_rows)
        self._mark(ranges.places, ranges.met_by(values))
        counts = zip(ranges.names, np.isnan(values).sum(axis=1).tolist(), strict=True)
        n_missing = dict(itertools.compress(counts, are_numbers))
        for name, count in n_missing.items():
            self._observe(HOST, name, Gaps(table.n_rows, count))
        return set(n_missing)

    def _mark(self, places: Sequence[int] | HostArray, met: HostArray) -> None:
        """Set the masks of a small table from a boolean ``[places, rows]``."""
        octets = np.packbits(met, axis=1, bitorder="little")
        self._masks.view(np.uint8)[places, : octets.shape[1]] = octets

    def _as_numbers(self, name: str) -> Sequence[float | None] | HostArray | None:
        objects = self._table.as_objects(position := self._position_of[name])
        if objects is not None and set(map(type, objects)) <= PLAIN_NUMBERS:
            return objects
        cells = self._table.cells(position, name)
        return cells.values if isinstance(cells, Numbers) and cells.scale != "date" else None

    def _tasks_of_numbers(self) -> list[partial[None]]:
        """Divide the tests on numeric columns into tasks: a frame by column, an array by rows."""
        names, n_rows, array = self._numeric, self._table.n_rows, self._table.numeric_array
        if self._site.device is not HOST:
            return [partial(self._test_numbers, names, slice(0, n_rows))]
        is_compiled = placement.pay_for(n_rows * len(names))
        plain = [name for name in names if is_compiled and self._by_column[name].intervals]
        if array is None:
            return [partial(self._test_series, name, name in plain) for name in names]
        # The columns of an array share cache lines, so it is divided by rows.
        tasks = []
        if plain and is_portable(array) and array.dtype != bool:
            mark = self._marker(array, plain, [self._position_of[name] for name in plain])
            blocks = bits.row_slices(n_rows, COMPILED_CELLS_A_BLOCK // len(plain))
            tasks, names = [partial(mark, rows) for rows in blocks], sorted({*names} - {*plain})
        blocks = bits.row_slices(n_rows, ROWS_A_BLOCK) if names else []
        return tasks + [partial(self._test_numbers, names, rows) for rows in blocks]

    def _marker(
        self, array: HostArray, names: list[str], positions: list[int]
    ) -> Callable[[slice], None]:
        """Return a function that tests these columns in a block of rows, by a compiled pass."""
        from gpurules.prediction.kernels import mark_intervals

        _, counts, places, intervals = Ranges.of([self._by_column[name] for name in names])
        tests = (np.array(positions), np.append(0, np.cumsum(counts)), places, intervals)

        def mark(rows: slice) -> None:
            n_missing, scratch = np.zeros(len(names), np.int64), np.zeros((16, 64))
            mark_intervals(array, rows.start, rows.stop, *tests, scratch, self._masks, n_missing)
            for name, count in zip(names, n_missing.tolist(), strict=True):
                self._observe(HOST, name, Gaps(rows.stop - rows.start, count))

        return mark

    def _test_series(self, name: str, tests_intervals: bool) -> None:
        (cells,) = numeric_columns(self._site, self._table, [self._position_of[name]])
        if tests_intervals and cells.scale == "number":
            self._marker(cells.values[:, None], [name], [0])(slice(0, self._table.n_rows))
        else:
            self._test(name, cells, HOST)

    def _test_numbers(self, names: list[str], rows: slice) -> None:
        positions = [self._position_of[name] for name in names]
        found = numeric_columns(self._site, self._table.of_rows(rows), positions)
        for name, cells in zip(names, found, strict=True):
            self._test(name, cells, self._site.device, bits.words_of(rows))

    def _test_column(self, name: str) -> None:
        table, position = self._table, self._position_of[name]
        objects = table.as_objects(position)
        if objects and set(map(type, objects)) == {str}:
            self._test(name, number_objects(name, objects), HOST)
        else:
            self._test(name, table.cells(position, name), table.device)

    def _test(self, name: str, cells: Cells, holder: Device, words: slice = slice(None)) -> None:
        """Test the cells, which are on ``holder``, and fill in these ``words`` of the masks."""
        device, tests = self._site.device, self._by_column[name]
        if tests.terms:
            source, found = tests.terms.masks(as_documents(holder, name, cells), self._hardware)
            found = device.receive(found, source)
            for slot, place in enumerate(tests.term_places):
                self._masks[place, words] = found[slot, :]
        if tests.compared:
            column, schema = tests.column, self._tests.schema
            cells = in_prediction(
                holder, column, cells, tests.categories, schema, self._conventions
            )
            met = compare(holder, column, cells, tests.compared)
            if self._is_small:
                self._mark(tests.places, np.array(list(met)))
            else:
                for place, rows in zip(tests.places, met, strict=True):
                    self._masks[place, words] = device.receive(bits.pack(holder, rows), holder)
        self._observe(holder, name, cells)

    def _observe(self, holder: Device, name: str, cells: Cells | Gaps) -> None:
        column = self._by_column[name].column
        if self._observer and name in self._to_observe and column.type != "flag":
            self._observer(holder, column, cells)
            self._observed.add(name)
