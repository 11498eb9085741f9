"""The cells of one table column, from any library, as `Numbers` or as `Coded` values."""

import datetime
import decimal
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import narwhals as nw
import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.engine.selection import device_of
from gpurules.encoding.inputs.sparse import holds
from gpurules.encoding.strings.words import PADDING
from gpurules.errors import InputError

_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


Scale: TypeAlias = Literal["number", "boolean", "date"]
Plain: TypeAlias = str | bool | float | datetime.datetime

PLAIN_NUMBERS = {int, float, type(None)}
"""NumPy converts cells of these types straight to floats, with NaN for None."""


class CellTypeError(InputError, TypeError):
    """A cell holds an object that no rule can test. scikit-learn expects a TypeError."""


@dataclass(frozen=True)
class Numbers:
    """A column as float64 on the table's device, with NaN for missing. Dates are microseconds."""

    values: Array
    scale: Scale
    declared_real: bool = False
    """Whether a data frame stores it as floats, when it could have used an integer type."""
    are_durations: bool = False


@dataclass(frozen=True)
class Coded:
    """Row ``r`` holds ``values[codes[r]]``, or is missing if its code is -1."""

    codes: HostArray
    values: Sequence[Plain]
    order: Literal["none", "sorted", "declared", "ordered"] = "none"
    """Any value but "none" means a categorical dtype. Only "ordered" means that order matters."""
    ranking: Sequence[Plain] = ()
    """All the categories of a dtype that has an order, lowest first, even those that no row has."""

    def spread(self, per_value: Sequence[Any], missing: Any, dtype: Any) -> HostArray:
        """Give each row what ``per_value`` has for its value."""
        return np.array([*per_value, missing], dtype)[self.codes]

    def as_numbers(self) -> Numbers | None:
        """Return the column as `Numbers`, or None if it holds strings or mixes scales."""
        scales = {scale_of(value) for value in self.values} or {"number"}
        if len(scales) > 1 or not (scale := scales.pop()):
            return None
        return Numbers(self.spread(list(map(as_number, self.values)), np.nan, np.float64), scale)

    def renamed(self, values: Sequence[Plain | None]) -> "Coded":
        """Replace each distinct value by the one in ``values``, where None means missing."""
        number: dict[Plain | None, int] = {None: -1}
        codes = [number.setdefault(value, len(number) - 1) for value in values]
        kept = [value for value in number if value is not None]
        return replace(self, codes=self.spread(codes, -1, np.int64), values=kept)

    def without_blanks(self) -> tuple["Coded", tuple[str, ...]]:
        """Turn blank strings into missing values. Returns the blank strings that occurred, too."""
        blanks = {v for v in self.values if isinstance(v, str) and not v.strip(PADDING)}
        if not blanks:
            return self, ()
        return self.renamed([None if v in blanks else v for v in self.values]), tuple(
            sorted(blanks)
        )

    def within(self, rows: HostArray | slice) -> "Coded":
        """Keep only the values that these rows have. Any other value becomes missing."""
        seen = np.flatnonzero(np.bincount(self.codes[rows] + 1)[1:])
        if len(seen) == len(self.values):
            return self
        renumbered = np.full(len(self.values) + 1, -1)
        renumbered[seen] = np.arange(len(seen))
        values = [self.values[k] for k in seen.tolist()]
        return replace(self, codes=renumbered[self.codes], values=values)


Cells: TypeAlias = Numbers | Coded


def from_column(name: str, column: Any, device: Device, numbers_on: Device | None = None) -> Cells:
    """Convert a Narwhals series, or a 1-D array that is on ``device``.

    A numeric column on the host can be read straight onto another device, ``numbers_on``.
    """
    if numbers_on is not None and numbers_on is not device:
        return _uploaded(name, column, numbers_on)
    is_series = isinstance(column, nw.Series)
    return from_series(name, column) if is_series else from_array(name, column, device)


def holds_numbers(series: nw.Series[Any]) -> bool:
    """Whether the series' dtype alone shows that it will be read as `Numbers`."""
    return series.dtype.is_numeric() or series.dtype in (nw.Boolean, nw.Datetime, nw.Date)


def holds_sparse_numbers(column: Any) -> bool:
    """Whether a column has a sparse, real dtype of pandas, which Narwhals does not recognise."""
    dtype = getattr(column, "dtype", None)
    return hasattr(dtype, "fill_value") and column.dtype.subtype.kind in "biuf"


def is_portable(array: HostArray) -> bool:
    """Whether every device supports the array's dtype."""
    return array.dtype.isnative and (array.dtype.kind in "biu" or array.dtype.char in "fd")


def from_array(name: str, column: Array, device: Device) -> Cells:
    if device is HOST and column.dtype.kind == "M":
        counts = column.astype("datetime64[us]").astype(np.int64)
        return Numbers(np.where(np.isnat(column), np.nan, counts), "date")
    if device is HOST and column.dtype.kind not in "biufc":
        return _from_objects(name, list(column) if column.dtype.kind == "m" else column.tolist())
    xp = device.xp
    if xp.isdtype(column.dtype, "complex floating"):
        raise InputError(f"Complex data not supported in column {name!r}.")
    scale: Scale = "boolean" if column.dtype == xp.bool else "number"
    return Numbers(device.widened(column), scale)


def from_series(name: str, series: nw.Series[Any]) -> Cells:
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        scale: Scale = "boolean" if dtype == nw.Boolean else "number"
        return Numbers(_floats(series), scale, dtype.is_float())
    if dtype == nw.Datetime or dtype == nw.Date:
        return Numbers(_floats(series.dt.timestamp("us")), "date")
    if holds_sparse_numbers(native := series.to_native()):
        return Numbers(_floats(series), "boolean" if native.dtype.kind == "b" else "number")
    if dtype == nw.Categorical or dtype == nw.Enum:
        return _from_categorical(name, series)
    # pandas calls an object column a string column after a look at its first cells.
    if dtype == nw.String and str(getattr(native, "dtype", "")) != "object":
        return Coded(*factorise(series))
    return _from_objects(name, series.to_list())


def as_number(value: Plain) -> float:
    return to_microseconds(value) if isinstance(value, datetime.datetime) else float(value)


def scale_of(value: object) -> Scale | None:
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, datetime.datetime):
        return "date"
    return None if isinstance(value, str) else "number"


def _uploaded(name: str, column: Any, device: Device) -> Cells:
    """Upload a column in its stored type and widen it on the device, which moves fewer bytes."""
    is_series = isinstance(column, nw.Series)
    array = _as_stored(column) if is_series else column
    if array is not None and is_portable(array):
        scale: Scale = "boolean" if array.dtype.kind == "b" else "number"
        is_real = is_series and array.dtype.kind == "f"
        return Numbers(device.widened(device.upload(array)), scale, is_real)
    cells = from_column(name, column, HOST)
    return replace(cells, values=device.upload(np.asarray(cells.values)))


def _as_stored(series: nw.Series[Any]) -> HostArray | None:
    """Return the series as a NumPy array if it is stored as one, and otherwise None."""
    if series.implementation.is_pandas_like():
        is_array = isinstance(series.to_native().dtype, np.dtype)
    else:
        is_array = (
            series.dtype not in (nw.Decimal, nw.Int128, nw.UInt128) and not series.null_count()
        )
    return series.to_numpy() if is_array and not series.dtype.is_temporal() else None


def _floats(series: nw.Series[Any]) -> HostArray:
    if series.implementation.is_pandas_like():
        return np.asarray(series.to_native().to_numpy(dtype=np.float64, na_value=np.nan))
    if series.dtype.is_integer() and series.implementation.is_pyarrow():
        return series.to_numpy().astype(np.float64)  # Arrow's cast refuses to round large integers.
    return series.cast(nw.Float64).to_numpy()


def factorise(series: nw.Series[Any]) -> tuple[HostArray, list[Any]]:
    """Return each row's code and the distinct values. Narwhals has no such operation."""
    native = series.to_native()
    if series.implementation.is_polars():
        import polars as pl

        # `unique` would run on Polars' thread pool, which hangs in a forked process.
        if native.dtype == pl.Enum:
            values = native.dtype.categories
        else:
            categories = pl.Categories.random()
            native = native.cast(pl.String).cast(pl.Categorical(categories))
            values = categories.to_series()
        codes = np.nan_to_num(native.to_physical().cast(pl.Float64).to_numpy(), nan=-1)
        return codes.astype(np.int64), values.to_list()
    if series.implementation.is_pyarrow():
        encoded = native.dictionary_encode().combine_chunks()
        codes = encoded.indices.cast("int64").fill_null(-1)
        return codes.to_numpy(), encoded.dictionary.to_pylist()
    codes, values = native.factorize(sort=series.dtype != nw.String)
    return codes, values.tolist()


def _from_categorical(name: str, series: nw.Series[Any]) -> Coded:
    codes, values = factorise(series)
    is_polars = series.implementation.is_polars()
    # Every Polars Enum has an order, so the order says nothing about what the user meant.
    is_ordered = not is_polars and nw.is_ordered_categorical(series)
    # `factorise` drops the categories that no row has.
    if is_ordered and series.implementation.is_pandas_like():
        native = series.to_native().cat
        codes, values = native.codes.to_numpy(), native.categories.tolist()
    if not _have_one_scale(values):
        values = [None if is_missing(value) else str(value) for value in values]
    categories = number_objects(name, values)
    # The order of a Polars Categorical depends on what else the process has read.
    renumbered = np.append(categories.codes, -1)[codes]
    if is_polars and series.dtype == nw.Categorical:
        return Coded(renumbered, categories.values, "sorted")
    ranking = categories.values if is_ordered or is_polars else ()
    return Coded(renumbered, categories.values, "ordered" if is_ordered else "declared", ranking)


def _have_one_scale(categories: list[Any]) -> bool:
    """Whether the categories are all dates, or all numbers that a float holds exactly.

    Any others are read as text: long codes, mixed types, or the ranges of ``pandas.cut``.
    """
    known = [value for value in categories if not is_missing(value)]
    return all(isinstance(value, datetime.date) for value in known) or all(
        isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53)
        for value in known
    )


def _from_objects(name: str, cells: list[Any]) -> Cells:
    if set(map(type, cells)) <= PLAIN_NUMBERS:
        return Numbers(np.array(cells, np.float64), "number")
    coded = number_objects(name, cells)
    if (numbers := coded.as_numbers()) is None:
        return coded
    return replace(numbers, are_durations=any(isinstance(c, datetime.timedelta) for c in cells))


def number_objects(name: str, cells: list[Any]) -> Coded:
    number: dict[Plain | None, int] = {None: -1}
    codes = [
        number.setdefault(cell if type(cell) is str else _plain(name, cell), len(number) - 1)
        for cell in cells
    ]
    return Coded(np.array(codes, np.int64), [value for value in number if value is not None])


def _plain(name: str, cell: object) -> Plain | None:
    if is_missing(cell):
        return None
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    if isinstance(cell, datetime.time):
        return cell.replace(tzinfo=None).isoformat()
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, numbers.Real | decimal.Decimal) and not isinstance(cell, np.timedelta64):
        return float(cell)
    if isinstance(cell, datetime.date):
        return from_microseconds(to_microseconds(cell))
    if isinstance(cell, complex):
        raise InputError(f"Complex data not supported in column {name!r}.")
    remedy = "Decode" if isinstance(cell, bytes | bytearray) else "Convert"
    raise CellTypeError(
        f"Column {name!r} holds a {type(cell).__name__}, but each cell of the argument must be "
        f"a string, a number, a boolean or a date. {remedy} the column or drop it."
    )


def require_blank(device: Device, name: str, cells: Numbers, expected: str) -> None:
    """Refuse a column of the wrong type, unless it is empty and so its type is only a guess."""
    if not holds(device, device.xp.all(device.xp.isnan(cells.values))):
        raise wrong_type(name, f"{cells.scale}s", expected)


def wrong_type(name: str, found: str, expected: str) -> InputError:
    return InputError(f"Column {name!r} holds {found}, but the rules expect {expected}.")


def is_missing(value: object) -> bool:
    """Whether a single value is None, NaN, NaT or ``pandas.NA``."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    can_be_nan = float | np.floating | np.datetime64 | decimal.Decimal
    return isinstance(value, can_be_nan) and bool(value != value)


def is_partitioned(data: object) -> bool:
    """Whether this is a Dask array, data frame, series or bag. Dask is not imported to find out."""
    return hasattr(type(data), "to_delayed")


def on_host(data: Any) -> HostArray:
    """Convert an array, series or data frame of any library to a NumPy array."""
    if is_partitioned(data):
        raise InputError("y and sample_weight can be Dask collections only in a fit on a Dask X.")
    device = device_of(data)
    if device is not HOST:
        with device.active():
            return device.download(data)
    native = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(native, nw.Series | nw.DataFrame):
        return native.to_numpy()
    return np.asarray(data)


def to_microseconds(moment: datetime.date) -> float:
    """Count the microseconds since 1970 in UTC, which is how dates are binned and compared."""
    if not isinstance(moment, datetime.datetime):
        moment = datetime.datetime.combine(moment, datetime.time())
    offset = moment.utcoffset() or datetime.timedelta()
    return float((moment.replace(tzinfo=None) - _EPOCH - offset) // _MICROSECOND)


def from_microseconds(count: float) -> datetime.datetime:
    """Invert `to_microseconds`, clipping the result to the years that Python supports."""
    try:
        return _EPOCH + int(count) * _MICROSECOND
    except OverflowError:
        return datetime.datetime.max if count > 0 else datetime.datetime.min
