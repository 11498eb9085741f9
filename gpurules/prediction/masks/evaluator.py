"""Tests conditions on any kind of input, reading only what they mention."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.arrays.threads import in_threads
from gpurules.backends.engine.hardware import ANY_HARDWARE, Hardware
from gpurules.backends.engine.selection import device_of
from gpurules.encoding import placement
from gpurules.encoding.inputs import (
    Documents,
    Table,
    as_documents,
    holds_utf8,
    read_documents,
    read_input,
)
from gpurules.encoding.inputs.cells import is_portable
from gpurules.encoding.inputs.sparse import Sparse
from gpurules.errors import InputError
from gpurules.prediction.masks.tables import Observer, TableMasks, TableTests
from gpurules.prediction.masks.terms import TermTests, with_absences
from gpurules.printable import where_mentioned
from gpurules.rules.conditions import Condition, Missing
from gpurules.rules.schema import Column, Schema

ENTRIES_A_BLOCK, WORDS_A_BLOCK = 2**21, 2**18
"""A thread takes this many entries of a sparse matrix, or words of masks, at a time."""


class Truth(NamedTuple):
    """Which rows meet each condition."""

    device: Device
    n_rows: int
    masks: Array
    """``[conditions, words]`` of uint64: the rows that meet each condition."""
    is_uploaded: bool = False
    """Whether the data came to ``device`` from the host, where the answers then belong."""

    @property
    def home(self) -> Device:
        return HOST if self.is_uploaded else self.device


def evaluate(
    X: Any,
    schema: Schema,
    conditions: Sequence[Condition],
    hardware: Hardware = ANY_HARDWARE,
    observe: Observer | None = None,
) -> Truth:
    """Test conditions once. To test them on several inputs, keep an `Evaluator`."""
    return Evaluator(schema, conditions).evaluate(X, observe, hardware)


class Evaluator:
    """Holds conditions, and everything about them that can be prepared before the data comes.

    It keeps only host arrays that no call changes, so threads, forks and devices can share it.
    """

    def __init__(self, schema: Schema, conditions: Sequence[Condition]) -> None:
        members = Groups.of([condition.members for condition in conditions])
        self._schema, self._conditions = schema, members.conditions
        self._sets = None if members.conditions == tuple(conditions) else Sets(members)

    def evaluate(
        self, X: Any, observe: Observer | None = None, hardware: Hardware = ANY_HARDWARE
    ) -> Truth:
        """Find the rows of ``X`` that meet each condition.

        The work is done on the GPU that holds ``X``, or else where ``hardware`` says.
        """
        data, schema, conditions = read_input(X), self._schema, self._conditions
        with data.device.active():
            if schema.kind == "text":
                documents = documents_in(data, schema)
                device, masks = self._terms.masks(documents, hardware)
                if observe and conditions:
                    observe(HOST, Column(schema.text_column or "text", "text"), documents)
            elif isinstance(data, Sparse):
                device, masks = data.device, self._on_sparse(data, observe, hardware.n_jobs)
            elif isinstance(data, Table):
                device, masks = self._on_table(data, observe, hardware)
            elif data.n_rows == 0 or not (conditions or schema.width):
                shape = len(conditions), bits.word_count(data.n_rows)
                device, masks = HOST, np.zeros(shape, np.uint64)
            else:
                raise InputError(
                    "X is a list of documents, but the rules test the columns of a table or "
                    "matrix. Reshape your data to [X] if it is one row."
                )
        truth = Truth(device, data.n_rows, masks, device is not HOST and device_of(X) is HOST)
        if self._sets is None:
            return truth
        with device.active():
            return truth._replace(masks=_of_sets(truth, self._sets, hardware.n_jobs))

    @cached_property
    def _terms(self) -> TermTests:
        return TermTests(self._schema.tokeniser, self._conditions)

    @cached_property
    def _columns(self) -> TableTests:
        return TableTests(self._schema, self._conditions)

    @cached_property
    def _places(self) -> "_Places":
        return _Places(self._schema, self._conditions)

    def _on_table(
        self, table: Table, observe: Observer | None, hardware: Hardware
    ) -> tuple[Device, Array]:
        position_of = self._places.among(table.width, table.names)
        if all(self._is_on_flag):
            tested = self._places.mentioned
            if matrix := table.as_sparse([position_of[name] for name in tested]):
                flags = self._flags_at({name: position for position, name in enumerate(tested)})
                return HOST, _on_flags(matrix, flags, hardware.n_jobs)
        return TableMasks(self._columns, table, position_of, observe, hardware).find()

    def _on_sparse(self, matrix: Sparse, observe: Observer | None, n_jobs: int | None) -> Array:
        position_of = self._places.among(matrix.width, None)
        if (flags := self._flags) is not None:
            return _on_flags(matrix, flags, n_jobs)
        # Only the columns whose values are compared are made dense.
        device, (present, compared, order) = matrix.device, self._by_form
        names = sorted(compared._columns.by_column, key=position_of.__getitem__)
        dense = matrix.dense_columns(np.array([position_of[name] for name in names], np.int64))
        table = Table(HOST, dense, names)
        holder, found = compared._on_table(table, observe, Hardware("numpy", n_jobs))
        parts = [present._on_sparse(matrix, None, n_jobs), device.receive(found, holder)]
        return device.xp.take(device.xp.concat(parts), device.upload(order), axis=0)

    @cached_property
    def _is_on_flag(self) -> list[bool]:
        types = {column.name: column.type for column in self._schema.columns}
        return [types.get(condition.subject, "flag") == "flag" for condition in self._conditions]

    @cached_property
    def _flags(self) -> "_Flags | None":
        return self._flags_at(self._places.positions) if all(self._is_on_flag) else None

    def _flags_at(self, position_of: Mapping[str, int]) -> "_Flags":
        positions = [position_of[c.feature] for c in self._conditions]
        columns, slots = np.unique(np.array(positions, np.int64), return_inverse=True)
        # A flag is never missing, and the last slot stays empty.
        slots[[isinstance(c, Missing) for c in self._conditions]] = len(columns)
        return _Flags(columns, slots, np.array([c.negated for c in self._conditions], np.uint64))

    @cached_property
    def _by_form(self) -> tuple["Evaluator", "Evaluator", HostArray]:
        """Evaluators for the flags and for the rest, and the order that rejoins their masks."""
        present = [k for k, is_flag in enumerate(self._is_on_flag) if is_flag]
        compared = [k for k, is_flag in enumerate(self._is_on_flag) if not is_flag]
        return (
            Evaluator(self._schema, [self._conditions[k] for k in present]),
            Evaluator(replace(self._schema, width=None), [self._conditions[k] for k in compared]),
            np.argsort(present + compared),
        )


class _Flags(NamedTuple):
    """Conditions on whether a matrix has entries in these ``columns``. See `with_absences`."""

    columns: HostArray
    slots: HostArray
    negated: HostArray


class Groups(NamedTuple):
    """Groups of conditions as index arrays, so that one AND applies the n-th of every group."""

    conditions: tuple[Condition, ...]
    """The distinct conditions of all the groups."""
    order: HostArray
    """The groups, longest first, so that those with an n-th condition come before the rest."""
    levels: list[HostArray]
    """For each n, the number of the n-th condition of each group that has one, in ``order``."""

    @classmethod
    def of(cls, groups: Sequence[Sequence[Condition]]) -> "Groups":
        number: dict[Condition, int] = {}
        mentioned = [number.setdefault(c, len(number)) for group in groups for c in group]
        numbers = np.array(mentioned, dtype=np.int64)
        lengths = np.array(list(map(len, groups)), dtype=np.int64)
        order = np.argsort(-lengths, stable=True)
        starts = (np.cumsum(lengths) - lengths)[order]
        longer = (np.count_nonzero(lengths > n) for n in range(lengths.max(initial=0)))
        levels = [numbers[starts[:count] + n] for n, count in enumerate(longer)]
        return cls(tuple(number), order, levels)


class Sets:
    """Joins the masks of the members of sets.

    A negated set holds where all its members do. A plain set holds where any does, which by De
    Morgan's law is an AND of the complements, complemented.
    """

    def __init__(self, members: Groups) -> None:
        flips = [0 if condition.negated else 2**64 - 1 for condition in members.conditions]
        self._flips = np.array(flips, np.uint64)
        self._levels, self._places = members.levels, np.argsort(members.order)

    def __len__(self) -> int:
        return len(self._places)

    def from_members(self, device: Device, masks: Array) -> Array:
        """Return the mask of each set, from the ``masks`` of ``members.conditions``."""
        take, flips = device.xp.take, device.upload(self._flips)[:, None]
        first, *later = map(device.upload, self._levels)
        masks = masks ^ flips
        met = take(masks, first, axis=0)
        for level in later:
            met[: level.shape[0], :] &= take(masks, level, axis=0)
        return take(met ^ take(flips, first, axis=0), device.upload(self._places), axis=0)


def documents_in(data: Documents | Sparse | Table, schema: Schema) -> Documents:
    """Return the documents that a text model should read, which may be one column of a table."""
    if isinstance(data, Documents):
        return data
    if isinstance(data, Sparse) or data.numeric_array is not None:
        raise InputError("The rules were learned from text, but X is a matrix. Pass documents.")
    names, wanted = data.names or [], schema.text_column
    if wanted is not None and wanted in names:
        position = names.index(wanted)
    elif wanted is not None and names:
        raise _lacks([wanted], names)
    elif data.width == 1:
        position = 0
    else:
        raise InputError(
            f"The rules were learned from text, but X is a table of {data.width} columns. "
            "Pass the column that holds the documents."
        )
    name, column = names[position] if names else "x0", data.column(position)
    if isinstance(column, nw.Series) and holds_utf8(column):
        return read_documents(column)
    return as_documents(data.device, name, data.cells(position, name))


def _on_flags(matrix: Sparse, flags: _Flags, n_jobs: int | None) -> Array:
    """Return the masks of conditions on flags, from one pass over the matrix's entries."""
    device, xp, (columns, slots, negated) = matrix.device, matrix.device.xp, flags
    slot_of = device.zeros(matrix.width, xp.int32)
    numbers = xp.astype(device.arange(len(columns)) + 1, xp.int32)
    device.scatter_add(slot_of, device.upload(columns), numbers)
    n_entries, n_slots = matrix.indices.shape[0], len(columns) + 1
    is_compiled = device is HOST and is_portable(matrix.data) and placement.pay_for(n_entries)
    wanted = (
        bits.from_members(HOST, 0 * columns, columns, 1, matrix.width)[0]
        if is_compiled
        else slot_of > 0
    )

    def present_in(rows: slice) -> Array:
        n_rows = rows.stop - rows.start
        if is_compiled:
            from gpurules.prediction.kernels import mark_present

            present = np.zeros((n_slots, bits.word_count(n_rows)), np.uint64)
            arrays = matrix.offsets[rows.start : rows.stop + 1], matrix.indices, matrix.data
            if mark_present(*arrays, wanted, slot_of, present):
                return present
        hits = matrix.of_rows(rows).restricted(slot_of > 0 if is_compiled else wanted).canonical()
        slot = xp.astype(xp.take(slot_of, hits.indices), xp.int64) - 1
        return bits.from_members(device, slot, hits.rows(), n_slots, n_rows)

    def masks_of(rows: slice) -> Array:
        n_rows = rows.stop - rows.start
        return with_absences(device, n_rows, present_in(rows), slots, negated)

    step = matrix.n_rows * ENTRIES_A_BLOCK // max(n_entries, 1)
    return _by_blocks(device, (len(slots), matrix.n_rows), masks_of, step, n_jobs)


def _of_sets(truth: Truth, sets: Sets, n_jobs: int | None) -> Array:
    def masks_of(rows: slice) -> Array:
        return sets.from_members(truth.device, truth.masks[:, bits.words_of(rows)])

    step = 64 * WORDS_A_BLOCK // truth.masks.shape[0]
    return _by_blocks(truth.device, (len(sets), truth.n_rows), masks_of, step, n_jobs)


def _by_blocks(
    device: Device,
    shape: tuple[int, int],
    masks_of: Callable[[slice], Array],
    step: int,
    n_jobs: int | None,
) -> Array:
    """Make ``shape[0]`` masks of ``shape[1]`` rows.

    On the host, threads take ``step`` rows each.
    """
    n_masks, n_rows = shape
    if device is not HOST or n_rows <= step:
        return masks_of(slice(0, n_rows))
    masks = np.empty((n_masks, bits.word_count(n_rows)), np.uint64)
    blocks = bits.row_slices(n_rows, step)
    in_threads(
        lambda rows: np.copyto(masks[:, bits.words_of(rows)], masks_of(rows)), blocks, n_jobs
    )
    return masks


def column_positions(
    schema: Schema, conditions: Sequence[Condition], width: int, names: list[str] | None
) -> dict[str, int]:
    """Return the position in the input of each column that the conditions mention."""
    return _Places(schema, conditions).among(width, names)


class _Places:
    """Finds the tested columns in an input, by name if it has names and otherwise by position."""

    def __init__(self, schema: Schema, conditions: Sequence[Condition]) -> None:
        tested = {condition.subject for condition in conditions}
        self.schema, self.mentioned = schema, [c.name for c in schema.columns if c.name in tested]
        self.positions = {c.name: c.position for c in schema.columns if c.position is not None}
        self.last = max((self.positions.get(name, math.inf) for name in self.mentioned), default=-1)

    def among(self, width: int, names: list[str] | None) -> dict[str, int]:
        schema = self.schema
        if names is not None and not _only_positions_known(schema, width, names):
            found = {name: position for position, name in enumerate(names)}
            if lacking := [name for name in self.mentioned if name not in found]:
                raise _lacks(lacking, names)
            return found
        if schema.width is not None and width != schema.width:
            raise InputError(
                f"X has {width} features, "
                f"but RuleSet is expecting {schema.width} features as input."
            )
        if self.last >= width:
            name = next(name for name in self.mentioned if self.positions.get(name, width) >= width)
            raise InputError(
                f"X has no column names, so column {name!r}{where_mentioned(name)} cannot be "
                f"found among its {width}. Pass a table with named columns."
            )
        return self.positions


def _only_positions_known(schema: Schema, width: int, names: list[str]) -> bool:
    """Whether rules learned without column names meet a table that has names of its own."""
    return (
        width == schema.width
        and all(map(_is_unnamed, schema.columns))
        and not any(re.fullmatch("x[0-9]+", name) for name in names)
    )


def _is_unnamed(column: Column) -> bool:
    return column.name == f"x{column.position}"


def _lacks(lacking: list[str], names: list[str]) -> InputError:
    def listed(columns: list[str]) -> str:
        first = (f"{name!r}{where_mentioned(name)}" for name in columns[:10])
        return ", ".join(first) + (", ..." if len(columns) > 10 else "")

    return InputError(
        f"The rules need the missing column{'s' * (len(lacking) > 1)} {listed(lacking)}. "
        f"The data has {listed(names) or 'no columns'}."
    )
