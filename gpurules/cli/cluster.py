"""Running a command on a Dask cluster, where a worker reads each file as one partition."""

from __future__ import annotations

import glob
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from gpurules.cli.options import option
from gpurules.errors import InputError, RuleWarning
from gpurules.readers import Dataset

if TYPE_CHECKING:
    import polars as pl

    from gpurules.backends.dask.tasks import Cluster, Future
    from gpurules.rules.schema import Notation

FILES_AHEAD_PER_WORKER = 2
_ALL_EMPTY = "there are no rows in any of the files"
_NO_ROWS = (": there are no rows", ": the file is empty")


class _Contents(NamedTuple):
    """What the client needs to know about a file that a worker has read."""

    n_rows: int
    types: dict[str, Any]
    """For a table, each column's Polars type, or None where it has no value to show one."""
    empty: Dataset
    """The file's data set with the rows taken out."""


@dataclass(frozen=True, kw_only=True)
class ClusterOptions:
    scheduler: Annotated[
        str | None, option("ADDRESS", "Run on this Dask cluster. DATA is a quoted pattern.")
    ] = None
    workers: Annotated[
        int | None, option("N", "Run on N worker processes here. DATA is a quoted pattern.")
    ] = None

    def __post_init__(self) -> None:
        if self.scheduler is not None and self.workers is not None:
            raise InputError("give either --scheduler or --workers, not both")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers must be at least 1, not {self.workers}")

    @property
    def is_wanted(self) -> bool:
        return self.scheduler is not None or self.workers is not None

    def connection(self) -> AbstractContextManager[Cluster | None]:
        if not self.is_wanted:
            return nullcontext()
        from gpurules.backends.dask.tasks import connected

        return connected(self.scheduler, self.workers)

    def files(self, data: Path) -> list[Path]:
        """List the files to read. On a cluster, ``data`` is a pattern, sorted by name."""
        if not self.is_wanted:
            return [data]
        found = [data] if data.exists() else map(Path, glob.glob(str(data), recursive=True))  # noqa: PTH207
        # A worker may have another working directory, so it needs absolute paths.
        if files := sorted(path.absolute() for path in found if path.is_file()):
            return files
        raise InputError(
            f"{data} matches no file; a cluster reads a quoted pattern, such as 'data/*.parquet'"
        )

    @contextmanager
    def dataset(self, files: Sequence[Path], read: Callable[[Path], Dataset]) -> Iterator[Dataset]:
        """Read the files, here or on the workers. The cluster stays up until the block ends."""
        with self.connection() as cluster:
            yield read(files[0]) if cluster is None else _read_on_workers(cluster, files, read)


def _read_on_workers(
    cluster: Cluster, files: Sequence[Path], read: Callable[[Path], Dataset]
) -> Dataset:
    """Join all the files into one data set, whose ``X`` and ``y`` stay on the workers."""
    from gpurules.encoding.inputs.partitions import Blocks
    from gpurules.readers.labels import as_numbers

    results = cluster.map(_on_a_worker, files, work=partial(_read, read=read))
    datasets = cluster.map(itemgetter(0), results)
    found = {}
    described = cluster.gather(cluster.map(_described, results))
    for file, dataset, (contents, notes) in zip(files, datasets, described, strict=True):
        _warn(notes)
        if contents is not None:
            found[file] = dataset, contents
    if not found:
        raise InputError(_ALL_EMPTY)
    datasets, contents = map(list, zip(*found.values(), strict=True))
    types = _common_types(dict(zip(found, contents, strict=True)))
    n_rows = sum(file.n_rows for file in contents)
    # Some files may have only whole numbers, where another shows the target to be a quantity.
    if is_quantity := any(file.empty.is_quantity for file in contents):
        datasets = cluster.map(as_numbers, datasets)
    X: Any = Blocks(cluster.map(_conformed, datasets, types=types), n_rows)
    y: Any = Blocks(cluster.map(attrgetter("y"), datasets), n_rows)
    parts: list[Dataset] = [file.empty for file in contents]
    if any(part.weights is not None for part in parts):
        weights: Any = Blocks(cluster.map(attrgetter("weights"), datasets), n_rows)
        parts[0] = replace(parts[0], weights=weights)
    unlabelled = sum(part.unlabelled for part in parts)
    first = replace(parts[0], is_quantity=is_quantity)
    return replace(first, X=X, y=y, unlabelled=unlabelled, notations=_common_notations(parts))


def in_order(cluster: Cluster, files: Sequence[Path], work: Callable[[Path], Any]) -> Iterator[Any]:
    """Yield the result for each file that has rows. To bound memory, few files are begun early."""
    ahead = FILES_AHEAD_PER_WORKER * len(cluster.workers())
    begun: list[Future] = []
    n_results = 0
    for position in range(len(files)):
        begun += cluster.map(
            _on_a_worker, files[position + len(begun) : position + ahead], work=work
        )
        result, notes = cluster.fetch(begun.pop(0))
        _warn(notes)
        if result is not None:
            n_results += 1
            yield result
    if not n_results:
        raise InputError(_ALL_EMPTY)


def _on_a_worker(file: Path, work: Callable[[Path], Any]) -> tuple[Any, list[str]]:
    """Return the result, or None for a file without rows, and the warnings for the client."""
    with warnings.catch_warnings(record=True, action="always", category=RuleWarning) as caught:
        try:
            return work(file), [f"{file}: {note.message}" for note in caught]
        except InputError as error:
            # Programs that write a table in parts often leave empty ones.
            if str(error).endswith(_NO_ROWS):
                return None, []
            raise


def _warn(notes: Sequence[str]) -> None:
    for note in notes:
        warnings.warn(note, RuleWarning, stacklevel=2)


def _read(file: Path, read: Callable[[Path], Dataset]) -> Dataset:
    dataset = read(file)
    if hasattr(dataset.X, "tocsr"):
        raise InputError(
            f"{file}: a cluster cannot learn from this format; use Parquet or JSON Lines"
        )
    return dataset


def _described(result: tuple[Dataset | None, list[str]]) -> tuple[_Contents | None, list[str]]:
    dataset, notes = result
    if dataset is None:
        return None, notes
    columns = dataset.X.get_columns() if dataset.text_column is None else []
    types = {column.name: column.dtype if column.count() else None for column in columns}
    weights = None if dataset.weights is None else dataset.weights[:0]
    empty = replace(dataset, X=dataset.X[:0], y=None, weights=weights)
    return _Contents(len(dataset.X), types, empty), notes


def _common_notations(parts: Sequence[Dataset]) -> dict[str, Notation]:
    common: dict[str, Notation] = {}
    for name, notation in (pair for part in parts for pair in part.notations.items()):
        common[name] = common.get(name, notation).joined(notation)
    return common


def _common_types(contents: dict[Path, _Contents]) -> dict[str, Any]:
    """Reconcile the types that were inferred from each file alone, or refuse if they conflict."""
    import polars as pl

    types: dict[str, Any] = {}
    shown_by: dict[str, Path] = {}
    for file, found in contents.items():
        for name, dtype in found.types.items():
            if (held := types.get(name)) is None:
                types[name], shown_by[name] = dtype, file
            elif dtype is not None and dtype != held:
                if dtype.is_numeric() and held.is_numeric():
                    types[name] = pl.Float64
                elif {dtype.base_type(), held.base_type()} <= {pl.Date, pl.Datetime}:
                    types[name] = pl.Datetime("us")
                elif {dtype.base_type(), held.base_type()} <= {pl.String, pl.Categorical}:
                    types[name] = pl.String
                else:
                    raise InputError(
                        f"the column {name!r} is {held} in {shown_by[name]}, but {dtype} in "
                        f"{file}; give --categories, --numbers or --drop with that column"
                    )
    return types


def _conformed(dataset: Dataset, types: dict[str, Any]) -> pl.DataFrame | pl.Series:
    """Cast a file's table to the common types. A column that it lacks is filled with nulls."""
    import polars as pl

    if dataset.text_column is not None:
        return dataset.X
    frame = dataset.X

    def column(name: str) -> pl.Series:
        has_values = name in frame and frame[name].count()
        values = frame[name] if has_values else pl.repeat(None, len(frame), eager=True)
        return values.cast(types[name] or pl.String)

    return pl.DataFrame({name: column(name) for name in types})
