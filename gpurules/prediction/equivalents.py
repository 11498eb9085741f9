"""Finds the terms or 0/1 columns that are in exactly the same rows as a given one."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.encoding.features import ColumnNames, Feature, Flags, Terms
from gpurules.encoding.inputs import Documents, Table, as_documents, read_input
from gpurules.encoding.inputs.sparse import Sparse
from gpurules.encoding.labels.weights import unweighted
from gpurules.encoding.matrices import encode_flags
from gpurules.encoding.options import Options
from gpurules.encoding.text.selection import encode_texts
from gpurules.errors import InputError
from gpurules.prediction.masks.evaluator import column_positions, documents_in, evaluate
from gpurules.rules.conditions import Condition
from gpurules.rules.schema import Schema


def equivalents(
    condition: Condition, X: Any, schema: Schema, options: Options, names: ColumnNames | None
) -> list[Condition]:
    """Return the other conditions that select the same rows. ``names`` are those of training."""
    if not isinstance(condition, Condition) or condition.terms != (condition.feature,):
        raise InputError(
            "Equivalents are listed for a rule's condition on one term or one 0/1 column, "
            f"such as rules_[0].conditions[0], not for {condition!r}."
        )
    if schema.kind != "text" and all(c.name != condition.subject for c in schema.columns):
        raise InputError(f"No rule tests the column {condition.subject!r}.")
    present = condition.opposite() if condition.negated else condition
    truth = evaluate(X, schema, [present])
    mask = HOST.receive(truth.masks, truth.device).astype("<u8").view(np.uint8)
    rows = np.unpackbits(mask, count=truth.n_rows, bitorder="little").view(bool)
    data = read_input(X)
    with data.device.active():
        feature, matrix = _encoded(data, condition, schema, options, names)
    found = (feature.condition(item, condition.negated) for item in _in_just(rows, matrix).tolist())
    return [other for other in found if other != condition]


def _encoded(
    data: Documents | Sparse | Table,
    condition: Condition,
    schema: Schema,
    options: Options,
    names: ColumnNames | None,
) -> tuple[Feature, ItemMatrix]:
    weights, column = unweighted(data.n_rows), condition.column

    def as_terms(documents: Documents, column: str | None) -> tuple[Feature, ItemMatrix]:
        vocabulary, matrix = encode_texts(
            documents, weights.repeats, options.text, options.hardware
        )
        return Terms(vocabulary, column), matrix

    if names is None or isinstance(data, Documents):
        return as_terms(documents_in(data, schema), None)
    if isinstance(data, Table):
        if column is not None:
            position = column_positions(schema, [condition], data.width, data.names)[column]
            return as_terms(as_documents(data.device, column, data.cells(position, column)), column)
        if data.names is not None and names.given is not None:
            names = replace(names, width=data.width, given=data.names)
        data = data.as_sparse() or data
    if (matrix := encode_flags(data, weights, names)) is None:
        raise InputError("X holds values other than 0 and 1, unlike the training data.")
    return Flags(names), matrix


def _in_just(rows: HostArray, matrix: ItemMatrix) -> HostArray:
    """Return the items that are in all of these ``rows``, and in no other row."""
    offsets, items = (HOST.receive(a, matrix.device) for a in (matrix.offsets, matrix.items))
    inside = np.bincount(items[np.repeat(rows, np.diff(offsets))], minlength=matrix.n_items)
    anywhere = np.bincount(items, minlength=matrix.n_items)
    return np.flatnonzero((inside == rows.sum()) & (anywhere == inside))
