"""Applies rules and conditions to each partition of a Dask collection, on its worker."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.dask.engine import SpreadMasks
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding.inputs.cells import on_host
from gpurules.encoding.inputs.partitions import Source, count_rows, whole_rows
from gpurules.prediction.masks import evaluator
from gpurules.prediction.masks.evaluator import Truth
from gpurules.rules.conditions import Condition
from gpurules.rules.schema import Schema


def evaluate(X: Any, schema: Schema, conditions: Sequence[Condition], hardware: Hardware) -> Truth:
    """Test conditions on a fit's data. The masks of a `Source` stay on the workers."""
    if not isinstance(X, Source):
        return evaluator.evaluate(X, schema, conditions, hardware=hardware)
    masks = X.cluster.map(
        _masks, X.futures, schema=schema, conditions=conditions, hardware=hardware
    )
    return Truth(HOST, 0, SpreadMasks(masks))


def lazily(apply: Callable[[Any], Any], X: Any, blank: Any, columns: Sequence[Any]) -> Any:
    """Map ``apply`` over the partitions, and return a collection like ``X``, with its index.

    ``blank`` is the result for no rows. ``columns`` names the columns of a 2-D result.
    """
    blank = _as_array(blank)
    of_partition = partial(_applied, apply=apply, blank=blank)
    if hasattr(X, "divisions"):
        indexed = partial(_indexed, apply=of_partition, columns=list(columns))
        return X.map_partitions(indexed, meta=indexed(X._meta))
    if not hasattr(X, "numblocks"):
        return X.map_partitions(partial(_listed, apply=of_partition))
    import dask.array

    X = whole_rows(X)
    rows, result = "ij"[: X.ndim], "ik"[: blank.ndim]
    new_axes = {"k": blank.shape[1]} if blank.ndim == 2 else None
    return dask.array.blockwise(
        of_partition, result, X, rows, new_axes=new_axes, concatenate=True, meta=blank
    )


def _masks(
    x: Any, schema: Schema, conditions: Sequence[Condition], hardware: Hardware
) -> HostArray:
    truth = evaluator.evaluate(x, schema, conditions, hardware=hardware)
    return np.asarray(HOST.receive(truth.masks, truth.device))


def _applied(x: Any, apply: Callable[[Any], Any], blank: HostArray) -> HostArray:
    return _as_array(apply(x)) if count_rows(x) else blank


def _as_array(result: Any) -> HostArray:
    return np.fromiter(result, object, len(result)) if isinstance(result, list) else on_host(result)


def _indexed(x: Any, apply: Callable[[Any], HostArray], columns: list[Any]) -> Any:
    import pandas as pd

    if (result := apply(x)).ndim == 2:
        return pd.DataFrame(result, x.index, columns)
    return pd.Series(result, x.index, name="prediction")


def _listed(x: Any, apply: Callable[[Any], HostArray]) -> list[Any]:
    return list(apply(list(x)).tolist())
