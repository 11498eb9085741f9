"""Training data of any kind to the item matrix."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.encoding import order
from gpurules.encoding.encoded import Encoded
from gpurules.encoding.features import ColumnNames, Flags
from gpurules.encoding.inputs import Documents, Table, read_input, require_distinct
from gpurules.encoding.inputs.sparse import Sparse
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.labels.weights import RowWeights
from gpurules.encoding.matrices import beside_flags, dense_columns, encode_binary, find_measurements
from gpurules.encoding.options import Options
from gpurules.encoding.tables.local import encode_documents, encode_table
from gpurules.errors import InputError

__all__ = ["Encoded", "Options", "encode"]


def encode(
    X: Any,
    targets: Targets,
    weights: RowWeights,
    options: Options,
    feature_names: Iterable[str] | None = None,
) -> Encoded:
    """Encode ``X`` where it lives. Rows of weight 0 stay in the matrix, but decide nothing."""
    encoded = _encode(X, targets, weights, options, feature_names)
    matrix, features = encoded.matrix, encoded.features
    if options.orders_columns and (flags := order.sortable_flags(features, matrix.n_entries)):
        with matrix.device.active():
            keys = order.flag_keys(matrix, targets.labels, weights.units)
            flags = order.sorted_flags(flags, keys)
            matrix = order.renumbered(matrix, flags.item_at)
        return replace(encoded, matrix=matrix, features=[flags, *features[1:]])
    return encoded


def _encode(
    X: Any,
    targets: Targets,
    weights: RowWeights,
    options: Options,
    feature_names: Iterable[str] | None,
) -> Encoded:
    data = read_input(X)
    if data.n_rows != targets.n_rows:
        raise InputError(
            f"X and y have different lengths: X has {data.n_rows} rows and y has {targets.n_rows}."
        )
    require_table(options, isinstance(data, Table))
    if isinstance(data, Documents):
        require_no_names(feature_names)
        terms, matrix = encode_documents(data, weights, options)
        return Encoded(matrix, [terms], options.text.tokeniser)
    given = data.names if isinstance(data, Table) else None
    names = column_names(data.n_rows, data.width, given, feature_names)
    require_columns(options, names)
    if isinstance(data, Table) and not (options.text_columns or options.number_columns):
        data = data.as_sparse() or data
    with data.device.active():
        if isinstance(data, Sparse):
            canonical = replace(data, n_jobs=options.hardware.n_jobs).canonical()
            encoded = _encode_matrix(canonical, names, targets, weights, options)
            return replace(encoded, column_names=given)
        if options.may_be_presence and (binary := encode_binary(data, names, weights)):
            return Encoded(binary, [Flags(names)], options.text.tokeniser, names, data.names)
        return encode_table(data, names, targets, weights, options)


def _encode_matrix(
    matrix: Sparse, names: ColumnNames, targets: Targets, weights: RowWeights, options: Options
) -> Encoded:
    def over_parts(function: Callable[..., Any], **given: Any) -> list[Any]:
        return [function(matrix, weights.units, **given)]

    flags = ItemMatrix(matrix.offsets, matrix.items(), matrix.width, device=matrix.device)
    if not (options.finds_measurements and len(columns := find_measurements(over_parts))):
        return Encoded(flags, [Flags(names)], options.text.tokeniser, names)
    own = ColumnNames(len(columns), [names[position] for position in columns.tolist()])
    dense = dense_columns(matrix, columns)
    table = encode_table(
        dense, own, targets, weights, replace(options, number_columns=tuple(own.given or ()))
    )
    features = [Flags(names, columns.tolist()), *table.features]
    joined = beside_flags(flags, columns, table.matrix)
    return replace(table, matrix=joined, features=features, names=names)


def require_table(options: Options, is_table: bool) -> None:
    for parameter in ("text_columns", "number_columns"):
        if getattr(options, parameter) and not is_table:
            raise InputError(f"{parameter} names columns of a table, but X is no table.")


def require_columns(options: Options, names: ColumnNames) -> None:
    for parameter in ("text_columns", "number_columns"):
        for name in getattr(options, parameter):
            if names.position(name) is None:
                raise InputError(f"{parameter} names {name!r}, but there is no such column.")


def require_no_names(feature_names: Iterable[str] | None) -> None:
    if feature_names is not None:
        raise InputError("feature_names cannot be used with documents: terms name themselves.")


def column_names(
    n_rows: int, width: int, own: list[str] | None, feature_names: Iterable[str] | None
) -> ColumnNames:
    """``own`` are the names that a data frame came with."""
    if width == 0:
        raise InputError(
            f"X has 0 feature(s) (shape=({n_rows}, 0)) while a minimum of 1 is required."
        )
    if feature_names is None:
        return ColumnNames(width, own)
    if isinstance(feature_names, str) or not isinstance(feature_names, Iterable):
        raise InputError(f"feature_names must be a list of strings, not {feature_names!r}.")
    names = list(feature_names)
    if len(names) != width:
        raise InputError(f"feature_names has {len(names)} names, but X has {width} columns.")
    if not all(isinstance(name, str) for name in names):
        raise InputError("feature_names must hold only strings.")
    require_distinct("feature_names", names)
    if own is not None and names != own:
        raise InputError("feature_names differs from the table's own names. Rename its columns.")
    return ColumnNames(width, [str(name) for name in names])
