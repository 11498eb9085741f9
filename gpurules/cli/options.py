"""The options that several commands share, and the way to declare a group of them.

A group is a dataclass whose fields are options. A command takes the group as one parameter, and
`with_groups` shows it to Typer field by field. Most groups are defined beside the code that uses
them: `TrainingData` and `LabelledData` in ``data``, `LearnerOptions` in ``learners``, and
`ClusterOptions` in ``cluster``.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import typer

from gpurules.readers.options import ReadOptions, flag


def option(metavar: str, meaning: str, *names: str, **limits: Any) -> Any:
    """An option that takes a value. It is named after its parameter unless ``names`` are given."""
    return typer.Option(*names, metavar=metavar, help=meaning, **limits)


def switch(name: str, meaning: str) -> Any:
    """An option that takes no value. Naming it stops Typer from adding a ``--no-`` form."""
    return typer.Option(name, help=meaning)


def output(metavar: str, meaning: str) -> Any:
    return option(metavar, meaning, "--output", "-o")


def setting(meaning: str) -> Any:
    return option("NAME=VALUE", f"{meaning} Repeatable.", "--set")


class Without(frozenset[str]):
    """In ``Annotated[Group, Without({"field"})]``, it names fields that a command lacks."""


DataFile = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="CSV, TSV, JSON Lines, Parquet, xlsx, fastText, ARFF or svmlight; a folder of text "
        "files; or - for standard input.",
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model, or rule text.")]
ModelOutput = Annotated[Path | None, output("MODEL", "Save the model here.")]
OtherTarget = Annotated[
    list[str] | None, option("COLUMN", "The column of labels, if not the model's own.")
]
Text = Annotated[str | None, option("COLUMN", "Learn from this column's documents alone.")]
OtherText = Annotated[
    str | None, option("COLUMN", "The column of documents, if not the model's own.")
]
Drop = Annotated[list[str] | None, option("COLUMN", "Leave a column out. Repeatable.")]
ScoredLabel = Annotated[
    str | None, option("LABEL", "The label to score. Of two, the positive one.", "--label")
]
Backend = Annotated[str, option("NAME", "auto, numpy, numba, cupy or cupy:N.")]
AsJson = Annotated[bool, switch("--json", "Print the unrounded figures as JSON.")]
UnlabelledReading = Annotated[ReadOptions, Without({"weight"})]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    """Which label's points are shown, and how they are scaled to a lender's score."""

    label: ScoredLabel = None
    base: Annotated[
        float | None, option("SCORE", "Scale the points, to this score at --odds. Usually 600.")
    ] = None
    odds: Annotated[
        float | None, option("X", "The odds against the label at --base: 50 unless given.")
    ] = None
    pdo: Annotated[
        float | None, option("POINTS", "The points that double those odds: 20 unless given.")
    ] = None


def given(values: dict[str, Any]) -> dict[str, Any]:
    """Keep the options that the user gave, so that the library's defaults apply to the rest."""
    return {name: value for name, value in values.items() if value is not None}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that Typer sees one option for each field of its groups."""
    parameters, call = _flattened(command, omitted=())

    @functools.wraps(command)
    def flat_command(**arguments: Any) -> None:
        call(arguments)

    flat_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat_command.__annotations__ = {p.name: p.annotation for p in parameters}
    return flat_command


def _flattened(
    function: Callable[..., Any], omitted: Collection[str]
) -> tuple[list[inspect.Parameter], Callable[[dict[str, Any]], Any]]:
    """List the options of a command or a group, with a function that calls it on their values."""
    hints = get_type_hints(function, include_extras=True)
    if function is ReadOptions:
        hints = {f.name: _reading_option(f, hints[f.name]) for f in dataclasses.fields(ReadOptions)}
    parameters, plain, groups = [], [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        kind, note = get_args(hints[name]) or (hints[name], ())
        if dataclasses.is_dataclass(kind) and callable(kind):
            fields, groups[name] = _flattened(kind, omitted=note)
            parameters += fields
        elif name not in omitted:
            plain.append(name)
            parameters.append(
                parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=hints[name])
            )

    def call(values: dict[str, Any]) -> Any:
        built = {name: build(values) for name, build in groups.items()}
        return function(**{name: values[name] for name in plain}, **built)

    return parameters, call


def _reading_option(field: dataclasses.Field[Any], hint: Any) -> Any:
    """The readers do not depend on Typer, so `ReadOptions` keeps its help texts as metadata."""
    meaning = field.metadata["help"]
    return Annotated[
        hint, typer.Option(flag(field.name), help=meaning, rich_help_panel="Reading the data")
    ]
