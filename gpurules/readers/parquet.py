"""Parquet, whose columns come typed."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import gettempdir

import polars as pl

from gpurules.encoding.strings.forms import DURATION
from gpurules.errors import InputError
from gpurules.files import scratch_file
from gpurules.readers import names
from gpurules.readers.dataset import Dataset, Request
from gpurules.readers.source import Source
from gpurules.readers.table import Table, conventions_for, to_dataset
from gpurules.rules.schema import Notation

BATCH_ROWS = 50_000
_PANDAS_INDEX = r"^__index_level_\d+__$"


def datasets(source: Source, request: Request) -> Iterator[Dataset]:
    request, conventions = request.with_targets(), conventions_for(request)
    start = 1
    with _on_disk(source) as path:
        for frame in _frames(path, request.in_batches):
            rows = pl.int_range(start, start + frame.height, eager=True)
            dataset = to_dataset(Table(_plain(frame), rows, unit="row"), request, conventions)
            timed = {names.clean(column.name) for column in frame if column.dtype == pl.Duration}
            notations = {
                name: notation.joined(Notation(written=(DURATION,))) if name in timed else notation
                for name, notation in dataset.notations.items()
            }
            yield replace(dataset, notations=notations)
            start += frame.height


@contextmanager
def _on_disk(source: Source) -> Iterator[Path]:
    """Parquet is read from its end, so a pipe or a compressed file is copied first."""
    if source.path is not None:
        yield source.path
        return
    with scratch_file(Path(gettempdir())) as copy:
        copy.touch(0o600, exist_ok=False)
        with copy.open("wb") as file:
            shutil.copyfileobj(source.file, file)
        yield copy


def _frames(path: Path, in_batches: bool) -> Iterator[pl.DataFrame]:
    try:
        # The path is made absolute, so that Polars cannot take it for a web address.
        scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        names.check_size(len(scan.collect_schema()))
        height = scan.select(pl.len()).collect().item()
        if height == 0:
            raise InputError("there are no rows")
        step = BATCH_ROWS if in_batches else height
        for start in range(0, height, step):
            yield scan.slice(start, step).drop(pl.selectors.matches(_PANDAS_INDEX)).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"the file is damaged, or is not Parquet ({cause})") from None


def _plain(frame: pl.DataFrame) -> pl.DataFrame:
    cleaned = [names.clean(name) for name in frame.columns]
    names.check_distinct(cleaned)
    return pl.DataFrame(dict(zip(cleaned, map(_plain_column, frame), strict=True)))


def _plain_column(column: pl.Series) -> pl.Series:
    """Convert a column to one of the types that the other formats give."""
    dtype = column.dtype
    if dtype.is_float() or dtype.is_decimal():
        return column.cast(pl.Float64).fill_nan(None)
    if dtype.is_integer():
        fitted = column.cast(pl.Int64, strict=False)
        return fitted if fitted.null_count() == column.null_count() else column.cast(pl.String)
    if dtype == pl.Datetime:
        return column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    if dtype == pl.Time:
        return column.dt.to_string("%H:%M:%S%.f")
    return column.cast(pl.String) if dtype == pl.Null else column
