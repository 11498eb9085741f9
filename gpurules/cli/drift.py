"""``drift``."""

import json
from typing import Annotated

import typer

from gpurules.cli import options, terminal
from gpurules.cli.data import read_for_model, text_column
from gpurules.readers.options import ReadOptions

DRIFTED = 3


@options.reads_data
def drift(
    model: options.ModelFile,
    data: options.DataFile,
    text: options.OtherText = None,
    factor: Annotated[
        float, typer.Option(min=1, metavar="X", help="By how much a share's odds must change.")
    ] = 2.0,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print every comparison as JSON.")
    ] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Compare new data with a model's training data. The exit code is 3 if it has drifted."""
    from gpurules.evaluation.monitoring import drift_of_batches
    from gpurules.rule_set import load

    rules = load(model)
    batches = read_for_model(data, rules, text_column(rules, text, data), reading)
    found = drift_of_batches(batches, factor)
    terminal.result(json.dumps(found.to_dict(), ensure_ascii=False) if as_json else found)
    if found:
        raise typer.Exit(DRIFTED)
