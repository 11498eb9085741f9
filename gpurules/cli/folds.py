"""The options of ``cv`` and ``compare`` that make the folds, and the columns that they name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpurules.cli.data import read_labelled
from gpurules.errors import InputError
from gpurules.readers import Dataset, ReadOptions

if TYPE_CHECKING:
    from gpurules.evaluation.metrics.splitting import Folds

Count = Annotated[int, typer.Option(min=2, metavar="N", help="The number of folds.")]
Group = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="Keep rows with the same value in one fold. No rule may use it."
    ),
]
Time = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="Test only on rows later than the training rows. No rule may use it."
    ),
]


def read_in_folds(
    path: Path,
    target: Sequence[str] | None,
    text: str | None,
    reading: ReadOptions,
    *,
    drop: Sequence[str],
    texts: Sequence[str],
    folds: int,
    group: str | None,
    time: str | None,
    is_quantity: bool | None,
) -> tuple[Dataset, Folds]:
    """The data to learn from, without the columns ``group`` and ``time``, and its folds."""
    from gpurules.evaluation.metrics.splitting import make_folds

    read = partial(read_labelled, path, target, reading=reading, is_quantity=is_quantity)
    named = [name for name in (group, time) if name is not None]
    if not named or (text is not None and texts):  # The latter is refused there.
        dataset = read(text, drop=drop, texts=texts)
        return dataset, make_folds(
            dataset.y, folds, dataset.declared_classes, stratified=not dataset.is_quantity
        )
    for name in {*(target or ()), text, *texts}.intersection(named):
        raise InputError(f"the column {name!r} cannot make the folds: it is the target or a text")
    # A group is read as it is spelled, so that 007 is not 7.
    spelled = [name for name in (text, group) if name is not None and name != time]
    drop = [name for name in drop if name not in named]
    dataset = read(None, drop=drop, texts=[*texts, *spelled])
    groups, times = (None if name is None else _column(dataset, name) for name in (group, time))
    frame: Any = dataset.X
    rest = frame.drop({column.name for column in (groups, times) if column is not None})
    if not rest.width:
        raise InputError("no column is left to learn from")
    dataset = replace(dataset, X=rest if text is None else rest[text])
    return dataset, make_folds(
        dataset.y, folds, groups=groups, times=times, stratified=not dataset.is_quantity
    )


def _column(dataset: Dataset, name: str) -> Any:
    from gpurules.readers.names import resolve

    frame: Any = dataset.X
    if not hasattr(frame, "columns"):
        raise InputError("--group and --time name a column of a table, but the data is no table")
    return frame[resolve([name], frame.columns)[name]]
