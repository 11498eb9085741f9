"""Single Python values, as they stand in lists and object arrays."""

import datetime
import decimal
from typing import Any

import narwhals as nw
import numpy as np

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.engine.selection import device_of
from gpurules.errors import InputError

_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


def is_missing(value: object) -> bool:
    """None, NaN, NaT or ``pandas.NA``."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    can_be_nan = float | np.floating | np.datetime64 | decimal.Decimal
    return isinstance(value, can_be_nan) and bool(value != value)


def is_partitioned(data: object) -> bool:
    """A Dask array, data frame, series or bag, told without importing Dask."""
    return hasattr(type(data), "to_delayed")


def on_host(data: Any) -> HostArray:
    """An array, column or frame of any library as a NumPy array."""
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
    """Microseconds since 1970 in UTC, which is how dates are binned and compared."""
    if not isinstance(moment, datetime.datetime):
        moment = datetime.datetime.combine(moment, datetime.time())
    offset = moment.utcoffset() or datetime.timedelta()
    return float((moment.replace(tzinfo=None) - _EPOCH - offset) // _MICROSECOND)


def from_microseconds(count: float) -> datetime.datetime:
    """The inverse of `to_microseconds`, held within the years that Python has."""
    try:
        return _EPOCH + int(count) * _MICROSECOND
    except OverflowError:
        return datetime.datetime.max if count > 0 else datetime.datetime.min
