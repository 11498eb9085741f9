"""The arguments and options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import typer

from gpurules.readers.options import ReadOptions, flag

DataFile = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="CSV, TSV, JSON Lines, Parquet, xlsx, fastText, ARFF or svmlight; a folder of text "
        "files; or - for standard input.",
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model, or rule text.")]
Target = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN",
        help="The column of labels or, repeated, a column of 0 and 1 for each. fastText, ARFF, "
        "svmlight and folders need none.",
    ),
]
OtherTarget = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="The column of labels, if not the model's own."),
]
Text = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Learn from this column's documents alone.")
]
Texts = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Read this column of the table as text. Repeatable."),
]
OtherText = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The column of documents, if not the model's own."),
]
ScoredLabel = Annotated[
    str | None,
    typer.Option("--label", metavar="LABEL", help="The label to score. Of two, the positive one."),
]
Base = Annotated[
    float | None,
    typer.Option(metavar="SCORE", help="Scale the points, to this score at --odds. Usually 600."),
]
Odds = Annotated[
    float | None,
    typer.Option(metavar="X", help="The odds against the label at --base: 50 unless given."),
]
Pdo = Annotated[
    float | None,
    typer.Option(metavar="POINTS", help="The points that double those odds: 20 unless given."),
]
Drop = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Leave a column out. Repeatable.")
]
Learner = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The algorithm, such as ripper. To predict a number: regressor."
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Set a learner's parameter. Repeatable."),
]
InitialRules = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Keep the rules of this model or text as they are."),
]
StartFrom = Annotated[
    Path | None, typer.Option(metavar="MODEL", help="Update this model: refit it and add rules.")
]
Forbid = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A term or column that no rule may use. Repeatable."),
]
Backend = Annotated[str, typer.Option(metavar="NAME", help="auto, numpy, numba, cupy or cupy:N.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on this Dask cluster. DATA is a quoted pattern."),
]
Workers = Annotated[
    int | None,
    typer.Option(metavar="N", help="Run on N worker processes here. DATA is a quoted pattern."),
]


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Show the command's parameter ``reading`` to Typer as one option per field of ReadOptions."""
    reads_labels = "target" in inspect.signature(command).parameters
    fields = [f for f in dataclasses.fields(ReadOptions) if reads_labels or f.name != "weight"]

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        reading = ReadOptions(**{field.name: arguments.pop(field.name) for field in fields})
        command(**arguments, reading=reading)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    parameters = [*own, *map(_as_parameter, fields)]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options


def _as_parameter(field: dataclasses.Field[Any]) -> inspect.Parameter:
    option = typer.Option(
        flag(field.name), help=field.metadata["help"], rich_help_panel="Reading the data"
    )
    annotation = Annotated[get_type_hints(ReadOptions)[field.name], option]  # type: ignore[valid-type]
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(field.name, kind, default=field.default, annotation=annotation)
