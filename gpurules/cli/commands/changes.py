"""``diff`` and ``drift``, which show what has changed in a model and in its data."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpurules.cli import options, terminal
from gpurules.cli.data import LabelledData, aligned, column_types, read_for_model, text_column
from gpurules.cli.options import option, switch
from gpurules.errors import InputError
from gpurules.files import STANDARD_INPUT
from gpurules.readers import Dataset, ReadOptions, read

if TYPE_CHECKING:
    from gpurules.rule_set import RuleSet
    from gpurules.rules.schema import ColumnType

DRIFTED = 3
"""The exit code of ``drift`` when it finds any."""


def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="A saved model, or rule text.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The model that replaces it.")],
    data: Annotated[
        Path | None,
        typer.Argument(metavar="DATA", help="Rows to predict with both, with or without labels."),
    ] = None,
    target: options.OtherTarget = None,
    text: options.OtherText = None,
    top: Annotated[int, option("N", "List this many changes.", min=0)] = 20,
    every: Annotated[bool, switch("--all", "List every change.")] = False,
    as_json: Annotated[bool, switch("--json", "Print every change as JSON.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Show the rules that changed between two models and, on data, the predictions."""
    from gpurules.evaluation.diffing.comparing import diff_of_rules
    from gpurules.rule_set import load

    if data is None and (target or text or reading.weight):
        raise InputError("--target, --text and --weight name columns of a DATA file: give one")
    models = load(old), load(new)
    if data is None:
        found = diff_of_rules(*models)
    else:
        with _readable_twice(data) as path:
            (first, before), (second, after) = _read(path, models, target, text, reading)
        found = diff_of_rules(first, second, (before.X, after.X), after.y, after.weights)
    if as_json:
        terminal.json_result(found.to_dict())
    else:
        terminal.result(found.text(None if every else top))


def _read(
    path: Path,
    models: Sequence["RuleSet"],
    target: list[str] | None,
    text: str | None,
    reading: ReadOptions,
) -> list[tuple["RuleSet", Dataset]]:
    """Read the file once for each model, since they may give a column different types."""
    of_text = [model for model in models if model.schema.kind == "text"]
    named = next((m.schema.text_column for m in of_text if m.schema.text_column), None)
    texts = [
        text_column(m, text or m.schema.text_column or named, path) if m in of_text else None
        for m in models
    ]
    if not of_text:
        text_column(models[0], text)  # This refuses --text for models of a table.
    labels: Any = target or models[1].target or models[0].target
    labelled = partial(LabelledData, data=path, target=labels, reading=reading)
    pairs = list(zip(models, texts, strict=True))
    try:
        return [labelled(text=column).read_for(m) for m, column in pairs]
    except InputError as error:
        if target:
            raise
        unlabelled = [_without_labels(path, m, column, reading) for m, column in pairs]
        terminal.note(f"Comparing without labels: {str(error).removeprefix(f'{path}: ')}")
        return unlabelled


def _without_labels(
    path: Path, rules: "RuleSet", text: str | None, reading: ReadOptions
) -> tuple["RuleSet", Dataset]:
    types: dict[str, ColumnType] = column_types(rules) if text is None else {text: "text"}
    several = rules.label_form != "single"
    dataset = read(path, types=types, multi_label=several, options=reading, model=rules)
    return aligned(rules, dataset), Dataset(dataset.X if text is None else dataset.X[text])


@contextmanager
def _readable_twice(path: Path) -> Iterator[Path]:
    """Yield the path itself or, for a pipe, that of a temporary copy."""
    from gpurules.readers.source import open_source

    if path != STANDARD_INPUT and not path.is_fifo():
        yield path
        return
    with TemporaryDirectory() as folder:
        copy = Path(folder, "standard input" if path == STANDARD_INPUT else path.name)
        with open_source(path) as source, copy.open("wb") as file:
            shutil.copyfileobj(source.file, file)
        try:
            yield copy
        except InputError as error:
            raise InputError(str(error).replace(str(copy), copy.name)) from None


def drift(
    model: options.ModelFile,
    data: options.DataFile,
    text: options.OtherText = None,
    factor: Annotated[float, option("X", "By how much a share's odds must change.", min=1)] = 2.0,
    as_json: Annotated[bool, switch("--json", "Print every comparison as JSON.")] = False,
    *,
    reading: options.UnlabelledReading,
) -> None:
    """Compare new data with a model's training data. The exit code is 3 if it has drifted."""
    from gpurules.evaluation.monitoring import drift_of_batches
    from gpurules.rule_set import load

    found = drift_of_batches(read_for_model(data, load(model), text, reading), factor)
    terminal.text_or_json(found, as_json)
    if found:
        raise typer.Exit(DRIFTED)
