"""``--workers`` and ``--scheduler``: each file of a pattern is read by a worker, as a partition."""

from __future__ import annotations

import glob
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from gpurules.backends.dask.tasks import Cluster, Future, connected
from gpurules.errors import InputError, RuleWarning
from gpurules.readers import Dataset

if TYPE_CHECKING:
    import polars as pl

    from gpurules.rules.schema import Notation

FILES_AHEAD_A_WORKER = 2
_ALL_EMPTY = "there are no rows in any of the files"
_NO_ROWS = (": there are no rows", ": the file is empty")


class _Contents(NamedTuple):
    n_rows: int
    types: dict[str, Any]
    """For a table, each column's Polars type, or None where it has no value to show one."""
    described: Dataset
    """Without its rows."""


def wanted(scheduler: str | None, workers: int | None) -> AbstractContextManager[Cluster] | None:
    if scheduler is not None and workers is not None:
        raise InputError("give either --scheduler or --workers, not both")
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be at least 1, not {workers}")
    return None if scheduler is None and workers is None else connected(scheduler, workers)


def files_of(pattern: Path) -> list[Path]:
    """In the order of their names, which is that of the rows. Workers need absolute paths."""
    found = [pattern] if pattern.exists() else map(Path, glob.glob(str(pattern), recursive=True))  # noqa: PTH207
    if files := sorted(path.absolute() for path in found if path.is_file()):
        return files
    raise InputError(
        f"{pattern} matches no file; a cluster reads a quoted pattern, such as 'data/*.parquet'"
    )


def read_everywhere(
    cluster: Cluster, files: Sequence[Path], read: Callable[[Path], Dataset]
) -> Dataset:
    """One data set of all files. Its ``X`` and ``y`` stay on the workers."""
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
    n_rows = sum(own.n_rows for own in contents)
    # Some files may have only whole numbers, where another shows the target to be a quantity.
    if is_quantity := any(file.described.is_quantity for file in contents):
        datasets = cluster.map(as_numbers, datasets)
    X: Any = Blocks(cluster.map(_conformed, datasets, types=types), n_rows)
    y: Any = Blocks(cluster.map(attrgetter("y"), datasets), n_rows)
    parts: list[Dataset] = [own.described for own in contents]
    if any(part.weights is not None for part in parts):
        weights: Any = Blocks(cluster.map(attrgetter("weights"), datasets), n_rows)
        parts[0] = replace(parts[0], weights=weights)
    unlabelled = sum(own.unlabelled for own in parts)
    first = replace(parts[0], is_quantity=is_quantity)
    return replace(first, X=X, y=y, unlabelled=unlabelled, notations=_common_notations(parts))


def in_order(cluster: Cluster, files: Sequence[Path], work: Callable[[Path], Any]) -> Iterator[Any]:
    """The result for each file that has rows. Only a few files are begun ahead of the reader."""
    ahead = FILES_AHEAD_A_WORKER * len(cluster.workers())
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
    """The result, or None for a file without rows, and the warnings for the client to give."""
    with warnings.catch_warnings(record=True, action="always", category=RuleWarning) as caught:
        try:
            return work(file), [f"{file}: {note.message}" for note in caught]
        except InputError as error:
            if str(error).endswith(_NO_ROWS):  # programs that write in parts leave such files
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
    types = {own.name: own.dtype if own.count() else None for own in columns}
    weights = None if dataset.weights is None else dataset.weights[:0]
    described = replace(dataset, X=dataset.X[:0], y=None, weights=weights)
    return _Contents(len(dataset.X), types, described), notes


def _common_notations(parts: Sequence[Dataset]) -> dict[str, Notation]:
    common: dict[str, Notation] = {}
    for name, own in (pair for part in parts for pair in part.notations.items()):
        common[name] = common.get(name, own).joined(own)
    return common


def _common_types(contents: dict[Path, _Contents]) -> dict[str, Any]:
    """Each file's types are told from that file alone, and only numbers may be widened."""
    import polars as pl

    types: dict[str, Any] = {}
    shown_by: dict[str, Path] = {}
    for file, own in contents.items():
        for name, dtype in own.types.items():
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
    """A column that a file lacks is missing there, as when a line of JSON leaves a key out."""
    import polars as pl

    if dataset.text_column is not None:
        return dataset.X
    frame = dataset.X

    def column(name: str) -> pl.Series:
        has_values = name in frame and frame[name].count()
        values = frame[name] if has_values else pl.repeat(None, len(frame), eager=True)
        return values.cast(types[name] or pl.String)

    return pl.DataFrame({name: column(name) for name in types})
